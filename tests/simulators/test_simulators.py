import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from pytest import approx
from support import further, same_results

import tdkit as td
from tdkit.cli import main
from tdkit.methods import RULES

CONTROL = [
    rule
    for rule in RULES.values()
    if rule.controls and not rule.on_afterstates and rule.__module__.startswith("tdkit.methods")
]
SIDE = 24


def is_legal(cell, action):
    return action != cell % 3


def walk(cell, action):
    """A deterministic maze of SIDE × SIDE cells, large enough to make the table grow."""
    there = (cell * cell // 3 + cell + 131 * action + 1) % SIDE**2
    return there, (there % 7 - 4) / 2, there % 23 == 0


@td.simulator
class Maze(NamedTuple):
    n_actions: int = 3
    time_limit: int = 40

    state_bounds = 0, SIDE - 1

    def reset(self, rng):
        return 0, 1.0

    def legal(self, state, action):
        return is_legal(state[0] * SIDE + int(state[1]), action)

    def step(self, state, action, rng):
        there, reward, terminated = walk(state[0] * SIDE + int(state[1]), action)
        return (there // SIDE, there % SIDE), reward, terminated


def maze_outcomes(state, action):
    if Maze().legal(state, action):
        yield 1, *Maze().step(state, action, None)


TABLE = td.make(td.explore(maze_outcomes, (0, 1), 3, time_limit=40))


@td.simulator
class Gambler(NamedTuple):
    """A number for a state, unbounded above, and local lists and arrays."""

    stakes: tuple = (1, 2.5)
    odds: np.ndarray = np.array([0.4, 0.6])
    mode: str = "quit"

    gamma = 0.9

    @property
    def n_actions(self):
        return len(self.stakes)

    def reset(self, rng):
        return rng.integers(1, 4)

    def step(self, purse, action, rng):
        swings = [-1, 1]
        swings.append(rng.poisson(2))
        swing = swings[rng.choice(3, p=np.append(self.odds * 0.9, 0.1))]
        return (
            purse + swing,
            self.stakes[action] * swing,
            self.mode == "quit" and purse + swing <= 0,
        )


# Each of these keeps the same memory as another rule, and so meets a growing table as that does.
ALIKE = td.Sarsa, td.ExpectedSarsa, td.QLambda, td.TreeBackup
RULE_CASES = [further(rule, unless=rule not in ALIKE) for rule in CONTROL]


@pytest.mark.parametrize("rule", RULE_CASES, ids=lambda rule: rule.name)
def test_every_method_learns_what_it_does_on_the_same_world_as_a_table(rule, tmp_path):
    options = {"method": rule(epsilon=0.5), "runs": 3, "initial": 0.5}
    td.train(Maze(), steps=3001, **options).save(tmp_path / "maze.npz")
    ours = td.load(tmp_path / "maze.npz", world=Maze()).resume(steps=3001)
    theirs = td.train(TABLE, steps=6002, **options)
    assert len(ours.states) > 300
    rows = [TABLE.states.index(state) for state in ours.states]
    found = ~np.isnan(ours.q)
    assert np.array_equal(ours.q[found], theirs.q[:, rows][found])
    assert np.array_equal(ours.visits, theirs.visits[:, rows])
    np.testing.assert_allclose(ours.returns, theirs.returns)


def test_uncompiled_mode_gives_the_same_numbers():
    compiled = td.train(Gambler(), steps=3000, runs=2)
    plain = td.train(td.make(Gambler(), compiled=False), steps=3000, runs=2)
    assert compiled.states == plain.states
    assert np.array_equal(compiled.q, plain.q, equal_nan=True)
    assert compiled.gamma == 0.9


def test_threads_and_the_number_of_runs_do_not_matter():
    many, one = td.train(Gambler, steps=5000, runs=40, threads=2), td.train(Gambler, steps=5000)
    assert many.values(0).equals(one.values(0))


def test_a_continuing_task():
    result = td.train(td.make(Gambler, mode="stay"), steps=300_000)
    assert result.report.reasons == () or "barely" in result.report.reasons[0]
    best = td.evaluate(Gambler(mode="stay"), lambda purse: 1)
    assert best.interval[0] < 2.5 * (0.9 * 0.2 + 0.1 * 2) / (1 - 0.9) < best.interval[1]
    assert best.end_probability == 0


@pytest.mark.parametrize("kind", ["learned", "random", "noisy", "solved"])
def test_rollouts_and_prediction_agree_with_the_exact_model(kind):
    solved = td.solve(TABLE, 0.8).policy
    learned = td.train(Maze(), gamma=0.8, steps=2000).policy()
    policy = {"random": "random", "solved": solved}.get(kind, learned)
    epsilon = 0.3 * (kind == "noisy")
    exact = td.evaluate(TABLE, policy, 0.8, epsilon=epsilon, horizon=40)
    sampled = td.evaluate(Maze(), policy, 0.8, epsilon=epsilon, episodes=20_000)
    low, high = sampled.interval
    assert abs(sampled.start_value - exact.start_value) <= high - low + 1e-9 < 0.1
    if not epsilon:
        result = td.predict(Maze(), td.TD0, 0.8, policy=policy, steps=1_000_000)
        assert result.v[0, result.states.index((0, 1))] == approx(exact.start_value, abs=0.1)
        assert result.td_errors(2)["state"][0].to_list() == [0, 1]


def test_results_use_the_states_own_names(tmp_path):
    result = td.train(Maze(), steps=50)
    table, policy = result.values(), result.policy()
    assert [0, 1] in table["state"].to_list()
    assert policy.seen((0, 1.0))
    assert not policy.seen((99, 0))
    with pytest.warns(td.UnseenStateWarning):
        assert policy((99, 0)) == 1  # its first legal action
    assert policy(np.array([0.0, 1.0])) == policy([0, 1])
    policy.to_csv(tmp_path / "policy.csv")
    assert '"(0.0, 1.0)"' in (tmp_path / "policy.csv").read_text()
    with pytest.raises(td.InputError, match="not a valid state"):
        policy(3)


def test_a_saved_policy_works_without_the_simulator(tmp_path):
    result = td.train(Gambler(), steps=5000)
    result.save(tmp_path / "gambler.npz")
    loaded = td.load(tmp_path / "gambler.npz")
    with pytest.warns(td.UnseenStateWarning):
        assert [loaded.policy()(n) for n in range(9)] == [result.policy()(n) for n in range(9)]
    with pytest.raises(td.InputError, match="world="):
        loaded.resume(steps=1)
    with pytest.raises(td.InputError, match="mode=quit"):
        td.load(tmp_path / "gambler.npz", world=Gambler(mode="stay"))
    with pytest.raises(td.InputError, match="another world"):
        td.load(tmp_path / "gambler.npz", world=Maze())


@pytest.mark.parametrize("world", [Maze(), Gambler(), "tic-tac-toe"])
def test_a_simulator_is_a_gymnasium_environment(world):
    env = td.make(world).to_gymnasium()
    check_env(env.unwrapped, skip_render_check=True)
    observation, info = env.reset(seed=0)
    action = td.train(env.unwrapped, steps=99).policy()(observation)
    assert info["action_mask"][action]


@td.simulator
class Wanderer(NamedTuple):
    n_actions: int = 2

    def reset(self, rng):
        return rng.random()

    def step(self, state, action, rng):
        return rng.random(), 1.0, False


def test_a_table_that_cannot_grow_stops_clearly_and_keeps_the_work(monkeypatch):
    free = psutil.virtual_memory()._replace(available=10**7)
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "virtual_memory", lambda: free)
        with pytest.raises(td.InputError, match=r"Room for more than .* states") as caught:
            td.train(Wanderer(), steps=1_000_000, features=False)
    assert 100_000 < caught.value.result.steps[0] < 1_000_000
    assert same_results(
        caught.value.result.resume(), td.train(Wanderer(), steps=1_000_000, features=False)
    )


SOURCE = """
from typing import NamedTuple
import tdkit as td

@td.simulator
class Coin(NamedTuple):
    n_actions: int = 1
    prize: float = 1
    def reset(self, rng): return 0
    def step(self, state, action, rng): return 0, self.prize + {bonus}, True
"""


def test_the_command_takes_a_file_and_never_runs_its_old_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for bonus in 10, 20:
        Path("coin.py").write_text(SOURCE.format(bonus=bonus))
        line = "train coin.py:Coin --with prize=2 --steps 9 --out a.npz --plot a.png"
        assert main(line.split()) == 0
        assert td.load("a.npz").q.max() == 2 + bonus
    assert (
        main(["train", "coin.py:Coin", "--with", "prize=2", "--resume", "a.npz", "--steps", "9"])
        == 0
    )
    assert main(["evaluate", "coin.py:Coin", "a.npz", "--with", "prize=2"]) == 0
    assert main(["predict", "coin.py:Coin", "--steps", "9", "--plot", "b.png"]) == 0


@pytest.mark.parametrize("name", ["inventory", "admission"])
def test_the_examples_come_within_one_percent_of_their_optimum(name):
    learned, optimal, rule_of_thumb = runpy.run_path(
        str(Path(__file__).parents[2] / "examples" / f"{name}.py")
    )["main"]().values()
    assert 0.99 * optimal <= learned <= optimal + 1e-6
    assert rule_of_thumb < optimal


@td.simulator
class Bitboard(NamedTuple):
    n_actions: int = 2

    def reset(self, rng):
        return np.uint64(2**63 + 4), 0

    def step(self, state, action, rng):
        print("took", action)
        return (state[0] ^ np.uint64(action), 0), 1.0, False


def test_wide_integers_stay_exact_and_print_works(capsys):
    world = td.make(Bitboard())
    capsys.readouterr()
    result = td.train(world, steps=50)
    assert capsys.readouterr().out.count("took") == 50
    assert result.states == [(2**63 + 4, 0), (2**63 + 5, 0)]
    assert result.values()["state"].to_list() == [list(state) for state in result.states]


@td.simulator
class Scattered(NamedTuple):
    """Each episode starts somewhere new, and lasts one step."""

    n_actions: int = 2

    def reset(self, rng):
        return rng.integers(10**6)

    def step(self, state, action, rng):
        return state, rng.random(), True


def test_a_table_that_grows_as_an_episode_begins_does_not_change_the_run():
    whole = td.train(Scattered(), episodes=1000, features=False)
    assert whole.visits.any(axis=-1).all()  # no start was drawn and then dropped
    resumed = td.train(Scattered(), episodes=100, features=False).resume(episodes=900)
    assert np.array_equal(resumed.returns, whole.returns)


def test_a_table_grows_when_each_step_takes_a_whole_slice(monkeypatch):
    expected = td.train(Wanderer(), steps=2000, features=False)
    monkeypatch.setattr("tdkit.engine.pool._SLICE_SECONDS", 0)
    assert np.array_equal(td.train(Wanderer(), steps=2000, features=False).q, expected.q)
