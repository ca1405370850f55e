"""Learning for the average reward, and with durations, against answers worked out by hand."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from support import Corridor, random_mdp, same_results

import tdkit as td
from tdkit.methods.planners import ModelPlanning

HOURS, INCOME = (40, 40, 100, 200), (10, 8, 3, 2)
BEST = [0, 0, 1, 1, 1]  # a cycle earns 400 + 320 - 100 in 100 hours
RELATIVE = np.array([0, -152, -224, -224, -672])  # each reward less 6.2 an hour, summed to wear 0


def overhaul(money=1.0, hour=1.0, ends=False):
    """Run a machine, or overhaul it. If it `ends`, an overhaul terminates, into a useless state."""
    runs = [(w, 0, w + 1, HOURS[w] * INCOME[w], False, HOURS[w]) for w in range(4)]
    bills = [(-100, 20)] * 4 + [(-300, 60)]
    repairs = [(w, 1, 4 * ends, bill, ends, hours) for w, (bill, hours) in enumerate(bills)]
    state, action, after, reward, terminated, hours = map(
        np.array, zip(*runs, *repairs, strict=True)
    )
    outcomes = state, action, after, 1, money * reward, terminated
    return td.MDP.from_outcomes(5, 2, *outcomes, duration=hour * hours, start=0, gamma="average")


def exploring_rate(epsilon):
    """Of the best policy when it acts at random that often: a cycle's reward over its time."""
    reach, reward, time = 1.0, 0.0, 0.0
    for wear in range(4):
        runs = epsilon / 2 if BEST[wear] else 1 - epsilon / 2
        reward += reach * (runs * HOURS[wear] * INCOME[wear] - (1 - runs) * 100)
        time += reach * (runs * HOURS[wear] + (1 - runs) * 20)
        reach *= runs
    return (reward - 300 * reach) / (time + 60 * reach)


def relative(result):
    v = result.q[0].max(axis=1)
    return v - v[0]


def feed(agent, *steps):
    for state, reward, after, terminated, duration in steps:
        agent.act(state)
        agent.observe(reward, after, terminated, duration=duration)


@pytest.mark.parametrize("rule", [td.QLearning, td.DoubleQLearning, td.DynaQ, td.QLambda])
def test_off_policy_rules_learn_the_optimum_while_they_explore(rule):
    result = td.train(overhaul(), rule, steps=50_000)
    assert result.reward_rate == approx([6.2])
    assert result.q[0].argmax(axis=1).tolist() == BEST
    assert relative(result) == approx(RELATIVE, abs=0.01)
    assert result.returns[0, 50:].mean() < 6.1  # what it earns meanwhile


@pytest.mark.parametrize("method", [td.Sarsa(), td.NStepSarsa(), td.NStepSarsa(n=20)])
def test_on_policy_rules_learn_the_rate_of_their_own_policy(method):
    steady = type(method)(**method.settings | {"epsilon": td.Decay(0.2, 0.2, steps=1)})
    result = td.train(overhaul(), steady, steps=2_000_000)
    assert result.reward_rate == approx([exploring_rate(0.2)], rel=0.01)


@pytest.mark.parametrize(("money", "hour"), [(2.0**-30, 2.0**10), (2.0**30, 2.0**-20)])
def test_the_units_of_reward_and_time_change_nothing(money, hour):
    plain, scaled = (
        td.train(w, "q-learning", steps=300) for w in (overhaul(), overhaul(money, hour))
    )
    assert np.array_equal(scaled.q, money * plain.q)
    assert scaled.reward_rate == plain.reward_rate * money / hour


@pytest.mark.parametrize("rule", [td.QLearning, td.DynaQ, td.QLambda])
def test_long_exploring_steps_do_not_hold_the_rate_back(rule):
    """Brief jobs pay 1 and 3 in turn, and either can give way to a holiday."""
    state, action = np.divmod(np.arange(10), 2)
    reward, hours = np.where(action, 0, 1 + 2 * (state % 2)), np.where(action, 1000, 0.001)
    after = np.where(state < 2, 1 - state, 0)
    legal = np.arange(10).reshape(5, 2) != 8
    model = td.MDP.from_outcomes(
        5, 2, state, action, after, 1, reward, duration=hours, start=0, legal=legal
    )
    result = td.train(model, rule, "average", steps=100_000, runs=20)
    assert result.reward_rate == approx(2000, rel=1e-3)


def test_a_step_that_terminates_leads_to_the_start():
    result = td.train(overhaul(ends=True), "q-learning", steps=50_000)
    assert result.reward_rate == approx([6.2])
    assert relative(result) == approx(RELATIVE, abs=0.01)
    by_episode = td.train(overhaul(ends=True), "q-learning", episodes=2000)
    assert by_episode.is_rate
    assert np.median(by_episode.returns) == approx(6.2)


def test_a_time_limit_only_cuts():
    result = td.train(td.make(overhaul(), time_limit=7), "q-learning", steps=50_000)
    assert result.reward_rate == approx([6.2])


@pytest.mark.parametrize("steps", range(100, 104))
def test_a_saved_run_resumes_exactly_even_between_episodes(steps, tmp_path):
    world = overhaul(ends=True)
    first = td.train(world, "q-learning", steps=steps)
    first.save(tmp_path / "r.npz")
    loaded, whole = td.load(tmp_path / "r.npz"), td.train(world, "q-learning", steps=steps + 50)
    assert (loaded.gamma, loaded.is_rate, loaded.reward_rate) == (
        "average",
        True,
        first.reward_rate,
    )
    resumed = loaded.resume(steps=50)
    assert np.array_equal(resumed.q, whole.q)
    assert (resumed.reward_rate, resumed.steps) == (whole.reward_rate, whole.steps)


@td.rule
class OwnSarsa:
    looks_ahead = is_on_policy = True

    def learn(self, q, step):
        ahead = step.discount * q.value(step.next_state, step.next_action)
        q.move(step.state, step.action, step.reward + ahead)


@pytest.mark.parametrize("method", [td.NStepSarsa(n=1), td.SarsaLambda(lam=0), OwnSarsa()])
def test_rules_that_come_to_sarsa_learn_as_it_does(method):
    sarsa, other = (td.train(overhaul(ends=True), m, steps=500) for m in (td.Sarsa(), method))
    assert other.q == approx(sarsa.q)
    assert other.reward_rate == approx(sarsa.reward_rate)


def test_one_unit_of_time_for_each_step_is_the_same_as_no_durations():
    plain, timed = (
        td.train(random_mdp(0, **options), "q-learning", 0.9, steps=2000)
        for options in ({}, {"duration": 1})
    )
    assert same_results(plain, timed)


def test_a_live_run_carries_its_last_step_over_a_resume():
    whole = td.train(Corridor(), "q-learning", "average", episodes=2000)
    halves = td.train(Corridor(), "q-learning", "average", episodes=1000).resume(episodes=1000)
    assert same_results(whole, halves)
    assert whole.reward_rate == approx([1 / 3])


def test_access_control_finds_the_textbooks_rate():
    """Sutton and Barto's example 10.2. The optimum comes from relative value iteration, below."""
    pays, outcomes = (1, 2, 4, 8), []
    for free, kind, accepts in np.ndindex(11, 4, 2):
        busy = 10 - free + (taken := int(accepts and free > 0))
        for done, following in np.ndindex(busy + 1, 4):
            chance = math.comb(busy, done) * 0.06**done * 0.94 ** (busy - done) / 4
            after = 4 * (10 - busy + done) + following
            outcomes.append((4 * free + kind, accepts, after, chance, taken * pays[kind]))
    state, action, after, chance, reward = map(np.array, zip(*outcomes, strict=True))
    v = np.zeros(44)
    for _ in range(2000):
        best = np.bincount(2 * state + action, chance * (reward + v[after])).reshape(44, 2).max(1)
        rate, v = best[0], best - best[0]
    model = td.MDP.from_outcomes(44, 2, state, action, after, chance, reward, start=40)
    result = td.train(model, "q-learning", "average", steps=10_000_000)
    assert result.reward_rate == approx([rate], rel=0.01)
    assert relative(result)[:24] == approx(v[:24], abs=0.5)  # more servers are seldom free


@pytest.mark.parametrize("features", [None, td.Bins(3)])
def test_a_periodic_chain_is_predicted_up_to_a_constant(features):
    ring = td.MDP.from_outcomes(3, 1, [0, 1, 2], 0, [1, 2, 0], 1, [6.0, 0, 0], start=0)
    found = td.predict(ring, gamma="average", steps=20_000, initial=100, features=features)
    assert found.reward_rate == approx([2], abs=1e-3)
    assert found.v[0] - found.v[0, 0] == approx([0, -4, -2], abs=1e-2)
    assert found.v[0] == approx(found.exact, abs=1e-2)
    assert found.rms_error[0, -1] < 1e-2
    early = td.predict(ring, gamma="average", steps=5, features=features)
    assert early.rms_error[0, -1] == approx(np.std(early.v[0] - early.exact), rel=1e-5)


@td.simulator
class Till(NamedTuple):
    """A fee of 3 leads to state 1, from which the way back costs 5. Staying pays 1."""

    n_actions: int = 2

    def reset(self, rng):
        return 0

    def move(self, state, action):
        return (0, -5.0) if state else (action, 3.0 if action else 1.0)

    def reply(self, after, rng):
        return after, rng.normal(0.5, 0.1), False


def test_a_moves_reward_counts_in_the_rate_of_afterstates():
    result = td.train(Till(), "afterstate-td", "average", steps=100_000)
    assert result.reward_rate == approx([1.5], abs=0.01)
    assert result.policy()(0) == 0


def test_an_agent_makes_the_updates_worked_by_hand():
    agent = td.Agent(td.TD0(alpha=0.5), 3, 1, "average", initial=[0, 0, 7])
    feed(agent, (0, 8, 1, False, 2))  # the error is 8, over 2 units of time
    assert (agent.q[0, 0], agent.reward_rate) == (4, 4)
    feed(agent, (1, 3, 2, True, 1))
    assert (agent.q[1, 0], agent.steps, agent.episodes) == (0, 2, 1)
    agent.act(0)  # the error is 3 - 4 + V(0) - V(1) = 3, and this step counts for 10/11
    assert (agent.q[1, 0], agent.steps, agent.episodes) == (1.5, 2, 1)
    assert agent.reward_rate == approx((8 + 10 * (4 + 3)) / (2 + 10 * 1))
    assert "gamma average" in repr(agent)


def test_steps_that_take_no_time_leave_the_rate_finite():
    agent = td.Agent(td.TD0(alpha=0.5), 3, 1, "average")
    feed(agent, (0, 5, 1, False, 0))
    assert agent.reward_rate == 0
    feed(agent, *[(1, 1, 0, False, 3), (0, 5, 1, False, 0)] * 500)
    assert agent.reward_rate == approx(2)


def test_an_agent_discounts_by_the_duration():
    agent = td.Agent(td.TD0(alpha=1), 3, 1, 0.5, initial=16)
    feed(agent, (0, 1, 1, False, 3), (1, 1, 2, False, 0), (2, 1, 0, False, 1))
    assert agent.q[:, 0].tolist() == [1 + 2, 1 + 16, 1 + 1.5]
    agent.act(0)
    for duration in -1, math.nan, math.inf, "long":
        with pytest.raises(td.InputError, match="duration must be a number of at least 0"):
            agent.observe(1, 1, False, duration=duration)
    assert agent.steps == 3
    with pytest.raises(td.InputError, match=r'at gamma 0\.5; use "average"'):
        _ = agent.reward_rate


def test_brief_steps_are_not_taken_for_divergence():
    agent = td.Agent(td.TDLambda(alpha=1, lam=0), 1, 1, 0.5)
    feed(agent, *[(0, 1, 0, False, 0.01)] * 3000)
    assert agent.policy().action_values(0) == approx([1 / (1 - 0.5**0.01)])


def test_dyna_q_averages_the_discounts_of_one_outcome():
    agent, rng = td.Agent(td.DynaQ(), 1, 1, 0.5), np.random.default_rng(0)
    feed(agent, *[(0, 1, 0, False, duration) for duration in rng.exponential(size=5000)])
    assert agent.q[0, 0] == approx(1 / (1 - 1 / (1 + math.log(2))), rel=0.03)
    assert agent._memory.used("rule.model.outcomes.used") == 1


def test_a_model_discounts_by_the_duration():
    result = td.train(overhaul(hour=0.05), "q-learning", 0.9, steps=50_000)
    assert result.q[0, 0, 0] == approx((400 + 0.9**2 * 320 - 0.9**4 * 100) / (1 - 0.9**5))


def test_values_that_run_away_are_still_caught():
    with pytest.raises(td.Diverged):
        td.train(overhaul(), td.SarsaLambda(lam=1, trace="accumulating"), steps=100_000)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: td.train("cliff", "monte-carlo", "average"), "use n-step-sarsa"),
        (lambda: td.predict("random-walk", "monte-carlo", "average"), "use n-step-td"),
        (lambda: td.sweep("cliff", ["sarsa", "monte-carlo"], "average"), "whole return"),
        (lambda: td.train("tic-tac-toe", "afterstate-td", "average"), "two players"),
        (lambda: td.make(overhaul(), live=True), "durations, which would be lost"),
        (lambda: td.Agent(ModelPlanning, 2, 2), "plans with a simulator"),
        (lambda: td.predict("random-walk", ModelPlanning), "is for control"),
        (lambda: td.sweep("cliff", ModelPlanning, alpha=0.1), "they have none"),
    ],
)
def test_what_makes_no_sense_is_refused(work, message):
    with pytest.raises(td.InputError, match=message):
        work()
