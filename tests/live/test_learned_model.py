"""The default for live environments: a learned model, its exploration, its grade and its limits."""

import functools
from collections import defaultdict

import gymnasium as gym
import minigrid.wrappers
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from support import random_mdp, teach

import tdkit as td
from tdkit.engine.learned.counts import Counts
from tdkit.engine.learned.markov import depends_on_time, is_aliased


class Simple(gym.Env):
    """`move` gives the next state, the reward and whether that is the end."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(400)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.time = self.last = 0
        return self.show(), {}

    def step(self, action):
        self.state, reward, ended = self.move(action, self.np_random.random())
        self.time, self.last = self.time + 1, action
        return self.show(), reward, ended, self.time == 200, {}

    def show(self):
        return self.state


class RiverSwim(Simple):
    def __init__(self, scale=1.0):
        self.scale = scale

    def move(self, action, luck):
        at = self.state
        if action == 0:
            return max(at - 1, 0), self.scale * 0.005 * (at == 0), False
        after = min(at + 1, 19) if luck < 0.35 else max(at - 1, 0) if luck > 0.95 else at
        return after, self.scale * (at == after == 19), False


class DeepSea(Simple):
    RIGHT = np.random.default_rng(0).integers(2, size=400)

    def move(self, action, luck):
        (row, column), right = divmod(self.state, 20), action == self.RIGHT[self.state]
        reward = right * ((column == 19) - 0.01 / 20)
        return 20 * min(row + 1, 19) + np.clip(column + 2 * right - 1, 0, 19), reward, row == 19


class Maze(Simple):
    """Sutton's maze, seen only through the walls around the cell. Many cells look alike."""

    ROWS = ".......#G", "..#....#.", "..#....#.", "..#......", ".....#...", "........."
    FREE = [(y, x) for y, row in enumerate(ROWS) for x, mark in enumerate(row) if mark != "#"]
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(8, len(self.FREE))
        return self.show(), {}

    def show(self):
        y, x = self.FREE[self.state]
        around = [(y + i, x + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        return sum((cell in self.FREE) << bit for bit, cell in enumerate(around))

    def move(self, action, luck):
        (y, x), (down, right) = self.FREE[self.state], [(-1, 0), (0, 1), (1, 0), (0, -1)][action]
        cell = y + down, x + right
        return self.FREE.index(cell) if cell in self.FREE else self.state, -1.0, cell == (0, 8)


class CloseCall(Simple):
    def move(self, action, luck):
        return 0, float(luck < 0.5 + 0.01 * action), True


class Switching(Simple):
    """A change of action costs, and no observation shows the last one."""

    def move(self, action, luck):
        return (
            int(luck < 0.5),
            (action == self.state) + 0.3 * action - 2 * (action != self.last),
            False,
        )


class Hurry(Simple):
    """The prize shrinks with the time, which no observation shows."""

    def move(self, action, luck):
        after = self.state + 1 if action else 0
        return after, (after == 5) * (1 - self.time / 200), after == 5


def counts_of(result, run=0):
    return Counts.of(result.training.checkpoint.arrays, run)


@pytest.mark.parametrize("seed", range(3))
def test_its_values_are_those_of_the_maximum_likelihood_model(seed):
    env, agent = (
        td.make(random_mdp(seed)).to_gymnasium(),
        td.Agent("prioritized-sweeping", 5, 3, 0.9),
    )
    (state, _), steps = env.reset(seed=seed), defaultdict(list)
    for _ in range(400):
        action = agent.act(state)
        after, reward, ended, _, _ = env.step(action)
        reward += env.np_random.normal()
        agent.observe(reward, after, ended)
        steps[state, action].append((reward, after, not ended))
        state = env.reset()[0] if ended else after
    patient = td.Agent(td.PrioritizedSweeping(planning=10**4), 5, 3, 0.9)
    for (state, action), tries in steps.items():
        for reward, after, goes_on in tries:
            teach(patient, [(state, action, reward, after)], terminated=not goes_on)
    q = np.zeros((5, 3))
    for _ in range(150):
        for pair, tries in steps.items():
            q[pair] = np.mean([r + 0.9 * on * q[after].max() for r, after, on in tries])
    assert len(steps) == 15
    assert patient.q == approx(q, abs=1e-6)
    assert agent.q == approx(q, abs=0.05)


def test_the_batch_of_example_6_4_gives_three_quarters():
    agent = td.Agent("prioritized-sweeping", 2, 1, gamma=1)
    for episode in [[(0, 0, 0, 1), (1, 0, 0, 1)], *[[(1, 0, 1, 1)]] * 6, [(1, 0, 0, 1)]]:
        teach(agent, episode)
    assert agent.q.ravel() == approx([0.75, 0.75])


def test_a_certain_world_is_solved_exactly_and_training_stops():
    result = td.train(td.make("CliffWalking-v1", live=True), gamma=1, runs=2, threads=1)
    assert result.method.name == "prioritized-sweeping"
    assert result.finished
    assert result.steps.tolist() == [20_000] * 2
    assert result.q[:, 36].max(axis=1) == approx([-13, -13])
    report = result.report
    assert (report.basis, report.shortfall, report.unexplored) == (
        "from the learned model",
        (0, 0),
        0,
    )
    assert (report.optimal_value, report.verdict) == (approx(-13), None)


def test_a_random_world_gets_more_steps_and_each_run_stops_by_itself(tmp_path):
    world = td.make(CloseCall())
    result, alone = td.train(world, runs=3, threads=1), td.train(world)
    assert len(set(result.steps)) > 1
    assert result.steps.max() == result.budget.total < 10**6
    assert np.array_equal(result.q[0], alone.q[0])
    assert np.isfinite(alone.returns).all()
    assert result.report.optimal_value == approx(0.51, abs=0.01)
    result.save(tmp_path / "saved.npz")
    loaded = td.load(tmp_path / "saved.npz", world=world)
    assert loaded.report.shortfall == result.report.shortfall
    assert (loaded.resume(steps=100, threads=1).steps == result.steps + 100).all()


def test_ctrl_c_leaves_an_open_budget_that_can_be_finished():
    def stop(share):
        if share > 0.005:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        td.train(td.make("CliffWalking-v1", live=True), progress=stop)
    stopped = caught.value.result
    assert not stopped.finished
    assert stopped.resume().steps[0] == 20_000


def test_a_budget_in_two_parts_learns_the_same():
    world = td.make(random_mdp(1), live=True)
    whole, parts = td.train(world, episodes=400), td.train(world, episodes=150).resume(episodes=250)
    assert np.array_equal(whole.q, parts.q)
    assert np.array_equal(whole.returns, parts.returns)


def test_the_grade_covers_the_truth():
    covered, widths = [], []
    for seed in range(12):
        model = random_mdp(seed, 8, 3)
        result = td.train(td.make(model, live=True), steps=1500, seed=seed)
        value, report = td.evaluate(model, result.policy()).start_value, result.report
        shortfall, (low, high) = td.solve(model).start_value - value, report.interval
        assert report.basis == "from the learned model"
        widths.append((high - low, report.shortfall[1]))
        covered.append((low <= value <= high, shortfall <= report.shortfall[1] + 1e-9))
    assert (np.sum(covered, axis=0) >= 10).all()
    assert (np.median(widths, axis=0) < (2.5, 1)).all()  # where a step pays about 1


def test_nothing_bounds_a_world_that_is_unexplored():
    report = td.train(DeepSea(), steps=300).report
    assert report.shortfall[1] == np.inf
    assert report.unexplored > 0.2
    assert "barely been tried" in " ".join(report.notes)


def test_it_finds_what_random_play_never_would():
    assert td.train(DeepSea(), gamma=1, steps=4000).report.policy_value == approx(0.99)
    river = td.train(RiverSwim(), steps=8000)
    assert river.policy().actions[:20].all()
    assert river.report.basis == "from the learned model"


def test_the_scale_of_the_rewards_changes_nothing():
    small, large = (td.train(RiverSwim(2.0**power), steps=1500) for power in (-20, 20))
    assert np.array_equal(small.visits, large.visits)


def test_one_hot_taxi():
    taxi = gym.wrappers.FlattenObservation(gym.make("Taxi-v4"))
    policy, rows = td.train(taxi, steps=7000).policy(), np.eye(500, dtype=int)
    actions = [policy(row) if policy.seen(row) else None for row in rows]
    best = td.solve("Taxi-v4")
    actions = [best.policy(n) if action is None else action for n, action in enumerate(actions)]
    assert len(policy.actions) == 400  # all that can be reached before the end
    assert td.evaluate("Taxi-v4", actions).start_value == approx(best.start_value)


@pytest.mark.parametrize(
    ("name", "steps"), [("Empty-5x5", 500), ("Empty-8x8", 1900), ("DoorKey-5x5", 15_000)]
)
def test_minigrid(name, steps):
    env = gym.make(f"MiniGrid-{name}-v0")
    if "Door" in name:
        env = minigrid.wrappers.FullyObsWrapper(env)
    policy = td.train(env, steps=steps).policy()
    for seed in range(100, 110):
        (observation, _), reward, is_over = env.reset(seed=seed), 0, False
        while not is_over:
            observation, reward, *endings, _ = env.step(policy(observation))
            is_over = any(endings)
        assert reward > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_states_are_not_mistaken_for_aliases(seed):
    world = td.make(random_mdp(seed, 3 + 10 * seed, 3, masked=True), live=True)
    assert not any(is_aliased(counts_of(td.train(world, steps=steps))) for steps in (100, 1900))


def test_observations_that_mislead_a_model_go_to_sarsa_lambda():
    result = td.train(Maze(), steps=60_000)
    assert result.method.name == "sarsa-lambda"
    assert "not states" in result.summary()["Chosen"]
    assert result.steps[0] == 45_000
    modelled = td.train(Maze(), "prioritized-sweeping", steps=45_000)
    assert result.report.policy_value > modelled.report.policy_value + 10


def test_a_model_of_poor_observations_is_kept_if_it_does_best_and_gives_no_grade():
    result = td.train(Switching(), steps=8000)
    assert "not states" in result.summary()["Chosen"]
    named = td.train(Switching(), "prioritized-sweeping", steps=2000).report
    assert (named.basis, named.optimal_value, named.shortfall[1]) == ("by rollouts", None, np.inf)
    assert "not states" in " ".join(named.notes)
    assert result.report.policy_value >= 0.95 * named.policy_value


def test_rewards_that_follow_a_hidden_clock_are_not_averaged_for_ever():
    result = td.train(Hurry())
    assert (result.method.name, result.steps[0]) == ("prioritized-sweeping", 20_000)
    assert result.report.basis == "by rollouts"
    assert result.report.policy_value == approx(0.99**4 * 0.98)


def test_a_hidden_clock_shows_in_a_few_rewards_and_noise_is_not_taken_for_one():
    class Noisy(Hurry):
        def move(self, action, luck):
            after, _, ended = super().move(action, luck)
            return after, ended * luck, ended

    few = counts_of(td.train(Hurry(), steps=150))
    assert 5 <= few.outcomes["count"][few.following == 0].sum() < 25
    assert depends_on_time(few)
    assert not any(depends_on_time(counts_of(td.train(Noisy(), steps=n))) for n in (150, 1500))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.PrioritizedSweeping(alpha=0.1), "leave alpha out"),
        (lambda: td.train(RiverSwim(), "prioritized-sweeping", "average"), "needs a discount"),
        (lambda: td.train("CartPole-v1", "prioritized-sweeping"), "a record for each state"),
    ],
)
def test_what_it_cannot_do_is_refused(call, message):
    with pytest.raises(td.InputError, match=message):
        call()


CARDS = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]


def dealt(total, is_soft, card):
    total += card
    if card == 1 and not is_soft and total <= 11:
        return total + 10, True
    return (total - 10, False) if total > 21 and is_soft else (total, is_soft)


@functools.cache
def against_dealer(own, total, is_soft, cards):
    """`own` is 21.5 for a natural, which only ties with the dealer's own."""
    if total < 17:
        draws = ((dealt(total, is_soft, card), chance) for card, chance in CARDS)
        return sum(chance * against_dealer(own, *hand, cards + 1) for hand, chance in draws)
    is_natural = own == 21.5 and (total, cards) == (21, 2)
    return 0 if is_natural else 1 if total > 21 else np.sign(own - total)


def blackjack_value(policy):
    """Exactly, at gamma 0.99. Without a policy, it is the optimum."""

    @functools.cache
    def value(total, is_soft, shown, is_first):
        if total > 21:
            return -1 / 0.99
        stick = against_dealer(total + 0.5 * (is_first and total == 21), *dealt(0, False, shown), 1)
        hit = 0.99 * sum(p * value(*dealt(total, is_soft, c), shown, False) for c, p in CARDS)
        return (stick, hit)[policy((total, shown, int(is_soft)))] if policy else max(stick, hit)

    deals = ((a, b, c, p * q * r) for a, p in CARDS for b, q in CARDS for c, r in CARDS)
    return sum(p * value(*dealt(*dealt(0, False, a), b), c, True) for a, b, c, p in deals)


def test_blackjack_comes_within_three_thousandths_of_the_optimum():
    result, best = td.train("Blackjack-v1"), blackjack_value(None)
    assert best == approx(-0.043, abs=0.003)
    assert best - 0.003 < blackjack_value(result.policy()) <= best
    assert result.report.optimal_value == approx(best, abs=0.01)
