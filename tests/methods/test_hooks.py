"""What a user's rule may do beside `learn`: choose, remember and take settings."""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import drive, further, random_mdp

import tdkit as td
from tdkit.cli import main
from tdkit.methods import RULES, Method

MODEL = random_mdp(3, masked=True)


@td.simulator
class Ring(NamedTuple):
    """It has enough states to make a table grow, and runs find them in different orders."""

    size: int = 150
    n_actions: int = 3

    def reset(self, rng):
        return rng.integers(self.size)

    def legal(self, state, action):
        return action != state % 3

    def step(self, state, action, rng):
        return (state + action + 1) % self.size, 1.0 * action, rng.random() < 0.1


@td.rule
class Surveyor:
    """Takes the legal action that it has tried least, and counts where each leads."""

    wrong: float = 0.0
    rotates: int = 1
    depth: int = 2
    epsilon: float = 1e-300  # so that one compiled loop serves every test
    bonus: float = td.setting(td.Decay(2, 0, steps=100), low=0)
    pace: float = td.PerVisit()
    offsets = np.array([0.5, 0.25])
    prices: np.ndarray = np.array([1, 10, 100])
    moves = td.memory.array("states", "actions", "states", dtype=int)
    tries = td.memory.table(int)
    bills = td.memory.array(("actions", "depth"))
    totals = td.memory.scalars(reward=float)
    days = td.memory.tape(state=int, action=int, alpha=float, bonus=float, pace=float)

    def choose(self, q, state, rng):
        best = q.nth_legal(state, 0)
        for index in range(q.n_legal(state) * self.rotates):
            if self.tries[state, q.nth_legal(state, index)] < self.tries[state, best]:
                best = q.nth_legal(state, index)
        return None if self.wrong == 99 else best + self.wrong

    def learn(self, q, step):
        self.tries[step.state, step.action] += 1
        self.moves[step.state, step.action, step.next_state] += not step.terminated
        self.bills[step.action, self.depth - 1] += self.prices[step.action]
        self.totals.reward += step.reward
        day = self.days.append()
        day.state, day.action, day.alpha = q.number(step.state), step.action, self.alpha
        day.bonus, day.pace = self.bonus + self.offsets[1], self.pace
        q.move(step.state, step.action, step.reward)


def are_even(tries, legal):
    spread = tries.max(-1) - np.where(legal, tries, 10**9).min(-1)
    return (spread <= 1).all() and not (tries * ~legal).any() and tries.max() > 3


@pytest.mark.parametrize("live", [False, further(True)])
def test_a_rule_chooses_and_its_memory_is_read_by_run(live):
    result = td.train(td.make(MODEL, live=live), Surveyor(), episodes=100, runs=3)
    memory, visits = result.memory, result.visits
    assert sorted(memory) == ["bills", "days", "moves", "totals", "tries"]
    assert np.array_equal(memory["tries"], visits)
    assert are_even(visits, MODEL.legal)
    assert memory["bills"].shape == (3, 3, 2)
    assert np.array_equal(memory["bills"][..., 1], visits.sum(axis=1) * [1, 10, 100])
    assert memory["totals"]["reward"] == pytest.approx(result.returns.sum(axis=1))
    assert [len(tape) for tape in memory["days"]] == result.steps.tolist()
    assert "settings" not in memory
    with pytest.raises(td.InputError, match="no memory called 'tris'; did you mean 'tries'"):
        memory["tris"]
    with pytest.raises(ValueError, match="read-only"):
        memory["tries"][0, 0, 0] = 1


@pytest.mark.further
def test_an_agent_does_the_same():
    agent = td.Agent(Surveyor(), 5, 3)
    returns = drive(agent, td.make(MODEL).to_gymnasium(), 100)
    assert are_even(agent.memory["tries"], MODEL.legal)
    assert agent.memory["totals"]["reward"] == pytest.approx(sum(returns))
    assert len(agent.memory["days"]) == agent.steps


def test_memory_grows_with_the_states_of_a_simulator(tmp_path, monkeypatch):
    whole = td.train(Ring, Surveyor(), steps=6000, runs=3, threads=2)
    assert whole.states == list(range(150))
    assert are_even(whole.memory["tries"], np.arange(3) != np.arange(150)[:, None] % 3)
    _, state, action, there = np.nonzero(moves := whole.memory["moves"])
    assert np.array_equal(there, (state + action + 1) % 150)
    assert np.array_equal(moves.sum(axis=(1, 2, 3)), whole.steps - whole.episodes)

    (early := td.train(Ring, Surveyor(), steps=30, runs=3)).save(tmp_path / "early.npz")
    assert np.array_equal(early.memory["tries"], early.visits)  # each run lacks some states
    resumed = td.load(tmp_path / "early.npz", Ring).resume(steps=5970)
    assert np.array_equal(resumed.memory["moves"], moves)
    monkeypatch.delitem(RULES, "surveyor")
    td.load(tmp_path / "early.npz", Ring).save(tmp_path / "again.npz")
    assert np.array_equal(td.load(tmp_path / "again.npz").memory["moves"], early.memory["moves"])


@pytest.mark.parametrize("wrong", [1, -7, 0.5, 1e300, 99])
@pytest.mark.parametrize("world", [MODEL, further(Ring), further(td.make(MODEL, live=True))])
def test_an_illegal_choice_is_named(world, wrong):
    with pytest.raises(td.InputError, match="choose returned an action that is illegal"):
        td.train(world, Surveyor(wrong=wrong), steps=200)


def test_epsilon_replaces_some_of_its_choices():
    state = int(MODEL.legal.sum(axis=1).argmax())
    [days] = td.train(MODEL, Surveyor(epsilon=0.3, rotates=0), steps=50_000).memory["days"]
    actions, legal = days["action"][days["state"] == state], MODEL.legal[state]
    expected = 0.3 * legal / legal.sum() + 0.7 * (np.arange(3) == legal.argmax())
    assert np.bincount(actions, minlength=3) / len(actions) == pytest.approx(expected, abs=0.02)
    with pytest.raises(td.InputError, match="leave temperature out"):
        td.rule(type("First", (td.QLearning,), {"choose": Surveyor.choose}))(temperature=1)


def test_a_setting_follows_its_schedule(tmp_path):
    td.train(MODEL, Surveyor(alpha=td.PerVisit(3)), steps=60).save(tmp_path / "half.npz")
    [days] = td.load(tmp_path / "half.npz").resume(steps=90).memory["days"]
    assert days["bonus"] == pytest.approx(0.25 + np.maximum(0, 2 - np.arange(1, 151) / 50))
    same_state = np.tril(days["state"] == days["state"][:, None], -1)
    same_pair = same_state & (days["action"] == days["action"][:, None])
    assert days["pace"] == pytest.approx(1 / (1 + same_state.sum(axis=1)))
    assert days["alpha"] == pytest.approx(3 / (3 + same_pair.sum(axis=1)))


def test_an_array_is_copied_saved_and_swept(tmp_path):
    prices = np.array([2, 3, 5])
    method = Surveyor(prices=prices)
    prices[:] = 0
    td.train(MODEL, method, steps=50).save(tmp_path / "half.npz")
    result = td.load(tmp_path / "half.npz").resume(steps=50)
    assert np.array_equal(result.memory["bills"][0, :, 1], result.visits[0].sum(0) * [2, 3, 5])

    def bill(result):
        return result.memory["bills"].sum(axis=(1, 2))

    study = td.sweep(MODEL, Surveyor, steps=50, runs=2, prices=[[1] * 3, [4] * 3], measure=bill)
    assert sorted(study.table["mean"]) == [50, 200]


def learn(self, q, step):
    q.move(step.state, step.action, step.reward)


def ruled(**members):
    return td.rule(type("Mine", (), {"learn": learn} | members))


def typed(kind, *default):
    return ruled(__annotations__={"x": kind}, **dict(zip(["x"], default, strict=False)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ruled(tries=td.memory.table), "Mine.tries lacks brackets"),
        (lambda: td.memory.table("many"), "float, int or bool, not 'many'"),
        (lambda: td.memory.table((3, 4)), "use td.memory.array"),
        (lambda: td.memory.array(3, dtype=object), "float, int or bool"),
        (lambda: td.memory.array(3, -1), "Each axis"),
        (lambda: td.memory.array(), "Give the array a shape"),
        (lambda: td.memory.scalars(total=0.0), "starts at 0"),
        (lambda: td.memory.scalars(float), "Name each number"),
        (lambda: td.memory.tape(), "Name each number"),
        (lambda: td.memory.tape(name=str), "float, int or bool"),
        (lambda: td.train(MODEL, ruled(m=td.memory.array("stats"))), "has an axis 'stats'"),
        (lambda: td.train(MODEL, ruled(m=td.memory.array(10**7, 10**7))), "GB of memory"),
        (lambda: td.train(MODEL, Surveyor(depth=0)), "depth must be"),
        (lambda: td.train(MODEL, Surveyor, features=td.Bins(2)), "for each state"),
        (lambda: td.train(MODEL, typed(float)), "no default for x"),
        (lambda: typed(dict, {}), "x of Mine is a dict"),
        (lambda: typed(int, 1)(x=td.PerVisit()), "whole number"),
        (lambda: typed(float, 1.0)(x=[1, 2]), "finite number"),
        (lambda: typed(str, "a")(x=1), "must be text"),
        (lambda: typed(list, [1])(x=[[1], [2, 3]]), "array of numbers"),
        (lambda: Surveyor(prices=1), "array of numbers"),
        (lambda: Surveyor(prices=[1, np.nan]), "Each entry of prices"),
        (lambda: Surveyor(bonus=-1), "at least 0"),
        (lambda: td.SarsaLambda(cutoff=td.PerVisit()), "cutoff must be a number"),
        (lambda: td.setting(1, least=0), "no 'least'"),
        (lambda: ruled(choose=lambda self, q, state: 0), r"choose\(self, q, state, rng\)"),
        (lambda: ruled(end=staticmethod(learn)), r"end\(self, q, step\)"),
        (lambda: ruled(__init__=lambda self: None), "Nothing would call Mine.__init__"),
        (lambda: ruled(__post_init__=lambda self: None), "must call super"),
        (lambda: td.rule(learn), "no class"),
    ],
)
def test_a_faulty_declaration_is_named(mistake, message):
    with pytest.raises(td.InputError, match=message):
        mistake()


@pytest.mark.further
def test_a_rule_reads_text():
    def by_mood(self, q, step):
        q.move(step.state, step.action, 1.0 if self.mood == "calm" else 2.0)

    rule = ruled(learn=by_mood, mood="calm", __annotations__={"mood": str})
    assert td.train(MODEL, rule(alpha=1), steps=1).q.max() == 1


def test_memory_may_come_from_a_plain_base():
    base = type("Counts", (), {"tries": td.memory.table(int)})
    for name in "One", "Other":
        rule = td.rule(type(name, (base,), {"learn": learn}))
        assert "tries" in [field.name for field in dataclasses.fields(rule)]


@pytest.mark.further
def test_writing_to_a_setting_is_named():
    def scribble(self, q, step):
        self.tries[0] = 1

    with pytest.raises(td.InputError, match=r"array that is a constant.*td\.memory"):
        td.train(MODEL, ruled(learn=scribble, tries=np.zeros(2)), steps=1)


def test_the_manual_names_all_that_the_built_in_rules_use():
    manual = (Path(__file__).parents[2] / "docs" / "own-rules.md").read_text("utf-8")
    rules = [rule for rule in RULES.values() if rule.__module__.startswith("tdkit.methods")]
    code = "".join(map(inspect.getsource, rules))
    parts = r"\b(?:q|step|step\.policy|memory|self\.(?:traces|model|actor|h|window))\.(\w+)"
    used = set(re.findall(parts, code))
    used |= {name for rule in rules for name in vars(rule) if name in Method.__annotations__}
    assert len(used) > 30
    assert used - set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", manual)))) == set()


@pytest.mark.further
def test_the_command_gives_a_setting_that_has_no_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "import tdkit as td", "@td.rule", "class Paid:", "  pay: list"
    body = "  def learn(self, q, step): q.move(step.state, step.action, self.pay[1])"
    Path("paid.py").write_text("\n".join([*lines, body]))
    rule = ["train", "cliff", "--steps", "9", "--method", "paid.py:Paid", "--out", "a.npz"]
    assert main(rule) == 2
    assert main([*rule, "--alpha", "1", "--set", "pay=[5,7]"]) == 0
    assert main([*rule, "--resume", "a.npz"]) == 0
    assert td.load("a.npz").q.max() == 7


@pytest.mark.further
def test_a_rule_cannot_reach_outside_the_swept_model():
    def choose(self, q, state, rng):
        return int(self.model.hoped_for(state, 10**9) > 0)

    with pytest.raises(td.InputError, match="out of range"):
        td.train(
            MODEL, td.rule(type("Far", (td.PrioritizedSweeping,), {"choose": choose})), steps=1
        )
