"""Rules with real-valued features, each beside a NumPy loop on the same model and features.

The loops draw their random numbers in advance, work in place, and skip the traces when λ is 0.
Each is first fed the very steps of a run of tdkit's, and must end with the same weights.
"""

import math
import operator
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import tdkit as td
from benchmarks.timing import one_core, rates, show

STATES, ACTIONS, BRANCHES = 200, 4, 4
GAMMA, ALPHA, EPSILON = 0.9, 0.002, 0.1
OUR_STEPS, THEIR_STEPS, CHECKED_STEPS = 1_000_000, 20_000, 2000

_rng = np.random.default_rng(0)
NEXT = _rng.integers(STATES, size=(STATES, ACTIONS, BRANCHES))
CHANCES = _rng.dirichlet(np.ones(BRANCHES), (STATES, ACTIONS))
REWARDS = _rng.normal(size=(STATES, ACTIONS))
TARGET = _rng.dirichlet(np.full(ACTIONS, 5), STATES)
BEHAVIOUR = (TARGET + 1 / ACTIONS) / 2


def model() -> td.MDP:
    state, action, _ = np.indices(NEXT.shape).reshape(3, -1)
    outcomes = state, action, NEXT.ravel(), CHANCES.ravel(), REWARDS[state, action]
    return td.MDP.from_outcomes(STATES, ACTIONS, *outcomes, start=0, gamma=GAMMA)


class Sampled:
    """The model, in lists, which Python reads faster than arrays."""

    def __init__(self) -> None:
        self.next, self.rewards = NEXT.tolist(), REWARDS.tolist()
        self.cuts = CHANCES.cumsum(axis=2)[..., :-1].tolist()
        self.action_cuts = BEHAVIOUR.cumsum(axis=1)[:, :-1].tolist()
        self.ratios = (TARGET / BEHAVIOUR).tolist()

    def draws(self) -> list[list[float]]:
        return np.random.default_rng(0).random((2, THEIR_STEPS)).tolist()

    def experience(self) -> Iterator[tuple[float, int, float]]:
        """The reward, the next state and the ratio of each step of the behaviour."""
        state, (following, rewards, cuts, action_cuts, ratios) = 0, vars(self).values()
        for first, second in zip(*self.draws(), strict=True):
            action = bisect(action_cuts[state], first)
            ahead = following[state][action][bisect(cuts[state][action], second)]
            yield rewards[state][action], ahead, ratios[state][action]
            state = ahead

    def luck(self) -> Iterator[tuple[float, float]]:
        return zip(*self.draws(), strict=True)

    def step(self, state: int, action: int, draw: float) -> tuple[int, float, int]:
        ahead = self.next[state][action][bisect(self.cuts[state][action], draw)]
        return action, self.rewards[state][action], ahead

    def next_action(self, drawn: int, _: float) -> int:
        return drawn


class Replayed:
    """Answers as `Sampled` does, with the steps that a run of `method` took."""

    def __init__(self, method: Any, features: np.ndarray) -> None:
        rule = type(method)

        @td.rule
        class Witness(rule):  # type: ignore[misc, valid-type]
            seen = td.memory.tape(action=int, reward=float, ahead=int, rho=float)
            own_learn = rule.learn

            def learn(self, q, step):
                entry = self.seen.append()
                entry.action, entry.ahead = step.action, q.number(step.next_state)
                entry.reward, entry.rho = step.reward, step.rho
                self.own_learn(q, step)

        settings = {name: getattr(method, name) for name in method.setting_names()}
        seen = ours(Witness(**settings), features, CHECKED_STEPS + 1).memory["seen"][0]
        self.steps, self.following = seen[:-1].tolist(), seen["action"][1:].tolist()

    def experience(self) -> list[tuple[float, int, float]]:
        return [step[1:] for step in self.steps]

    def luck(self) -> list[tuple[float, int]]:
        return [(0.5, index) for index in range(len(self.steps))]

    def step(self, state: int, action: int, index: int) -> tuple[int, float, int]:
        return self.steps[index][:3]

    def next_action(self, drawn: int, index: int) -> int:
        return self.following[index]


def td_lambda(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    x, (w, z) = rows[0], np.zeros((2, len(rows[0])))
    for reward, state, rho in world.experience():
        ahead = rows[state]
        error = reward + GAMMA * w.dot(ahead) - w.dot(x)
        if lam:
            z *= rho * GAMMA * lam
            z += rho * x
            w += ALPHA * error * z
        else:
            w += ALPHA * error * rho * x
        x = ahead
    return w


def tdc(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    x, (w, h, z) = rows[0], np.zeros((3, len(rows[0])))
    for reward, state, rho in world.experience():
        ahead = rows[state]
        error, estimate = reward + GAMMA * w.dot(ahead) - w.dot(x), h.dot(x)
        if lam:
            z *= GAMMA * lam
            z += x
            z *= rho
            change = ALPHA * error * z
            w += change
            w -= ALPHA * GAMMA * (1 - lam) * z.dot(h) * ahead
            h += change
            h -= ALPHA * estimate * x
        else:
            w += ALPHA * rho * error * x
            w -= ALPHA * rho * GAMMA * estimate * ahead
            h += ALPHA * (rho * error - estimate) * x
        x = ahead
    return w


def emphatic_td(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    x, (w, z), follow_on = rows[0], np.zeros((2, len(rows[0]))), 1.0
    for reward, state, rho in world.experience():
        ahead = rows[state]
        error = reward + GAMMA * w.dot(ahead) - w.dot(x)
        if lam:
            z *= rho * GAMMA * lam
            z += rho * (lam + (1 - lam) * follow_on) * x
            w += ALPHA * error * z
        else:
            w += ALPHA * error * rho * follow_on * x
        x, follow_on = ahead, 1 + GAMMA * rho * follow_on
    return w


def v_trace(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    x, (w, z) = rows[0], np.zeros((2, len(rows[0])))
    for reward, state, rho in world.experience():
        ahead = rows[state]
        z += x
        w += ALPHA * rho * (reward + GAMMA * w.dot(ahead) - w.dot(x)) * z
        z *= GAMMA * lam * min(1.0, rho)
        x = ahead
    return w


def retrace(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    state, (w, z), target = 0, np.zeros((2, ACTIONS, len(rows[0]))), list(TARGET)
    chances = TARGET.tolist()
    for first, second in world.luck():
        x = rows[state]
        values = w.dot(x).tolist()
        best = max(values)
        action = int(first / EPSILON * ACTIONS) if first < EPSILON else values.index(best)
        action, reward, ahead = world.step(state, action, second)
        taken = EPSILON / ACTIONS + (values[action] == best) * (1 - EPSILON) / values.count(best)
        z *= GAMMA * lam * min(1.0, chances[state][action] / taken)
        z[action] += x
        w += ALPHA * (reward + GAMMA * target[ahead].dot(w.dot(rows[ahead])) - values[action]) * z
        state = ahead
    return w.T


def actor_critic(world: Any, rows: list[np.ndarray], lam: float) -> np.ndarray:
    """The critic's weights and the actor's are one array, and so are their traces."""
    state, action, (w, z) = 0, 0, np.zeros((2, 2 * ACTIONS, len(rows[0])))
    errors, actor_traces = np.zeros((2 * ACTIONS, 1)), z[ACTIONS:]

    def look(x: np.ndarray) -> tuple[list[float], list[float], float]:
        found = w.dot(x).tolist()
        values, odds = found[:ACTIONS], list(map(math.exp, found[ACTIONS:]))
        total = sum(odds)
        chances = [each / total for each in odds]
        return values, chances, sum(map(operator.mul, values, chances))

    for first, second in world.luck():
        x = rows[state]
        action, reward, ahead = world.step(state, action, second)
        (values, chances, mean), (next_values, next_chances, next_mean) = look(x), look(rows[ahead])
        next_action = world.next_action(bisect(list(accumulate(next_chances[:-1])), first), second)
        chances[action] -= 1
        z *= GAMMA * lam
        z[action] += x
        actor_traces -= np.multiply.outer(chances, x)
        errors[:ACTIONS] = ALPHA * (reward + GAMMA * next_values[next_action] - values[action])
        errors[ACTIONS:] = ALPHA * (reward + GAMMA * next_mean - mean)
        w += errors * z
        state, action = ahead, next_action
    return w[:ACTIONS].T


CASES = {
    "TD(0)": (td.TD0(alpha=ALPHA), td_lambda),
    "TD(λ), λ = 0.8": (td.TDLambda(alpha=ALPHA), td_lambda),
    "TDC, λ = 0": (td.TDC(alpha=ALPHA, lam=0), tdc),
    "TDC, λ = 0.8": (td.TDC(alpha=ALPHA), tdc),
    "Emphatic TD, λ = 0": (td.EmphaticTD(alpha=ALPHA, lam=0), emphatic_td),
    "Emphatic TD, λ = 0.8": (td.EmphaticTD(alpha=ALPHA), emphatic_td),
    "Retrace in predict": (td.Retrace(alpha=ALPHA), v_trace),
    "Retrace in train": (td.Retrace(alpha=ALPHA, epsilon=EPSILON, target=TARGET), retrace),
    "Actor-critic": (td.ActorCritic(alpha=ALPHA, beta=ALPHA, trace="accumulating"), actor_critic),
}
WORLD = td.make(model())


def ours(method: Any, features: np.ndarray, steps: int) -> Any:
    options = {"features": td.Features(features), "steps": steps, "threads": 1}
    if method.controls and not (isinstance(method, td.Retrace) and method.epsilon is None):
        return td.train(WORLD, method, **options)
    return td.predict(WORLD, method, policy=TARGET, behaviour=BEHAVIOUR, **options)


def compare(name: str, method: Any, loop: Callable[..., np.ndarray], size: int) -> None:
    features = np.random.default_rng(size).normal(size=(STATES, size)) / np.sqrt(size)
    theirs = partial(loop, rows=list(features), lam=method.settings.get("lam", 0))
    expected = ours(method, features, CHECKED_STEPS).weights[0].squeeze()
    np.testing.assert_allclose(theirs(Replayed(method, features)), expected, rtol=0, atol=1e-10)
    world = Sampled()

    def in_numpy() -> int:
        theirs(world)
        return THEIR_STEPS

    rate = rates({"ours": lambda: ours(method, features, OUR_STEPS).steps[0], "NumPy": in_numpy})
    times = ", ".join(f"{who} {1e9 / each:,.0f} ns" for who, each in rate.items())
    show(f"{name}, {size} features, over NumPy", rate["ours"] / rate["NumPy"], 30, times)


def main() -> None:
    with one_core(), threadpool_limits(1):  # or idle threads of BLAS would count as work
        for size in 8, 64:
            for name, (method, loop) in CASES.items():
                compare(name, method, loop, size)


if __name__ == "__main__":
    main()
