"""Testing an unfamiliar environment's `step` against its table `P`, by playing it."""

import math
from collections import Counter
from typing import Any

import numpy as np

from tdkit.mdp import MDP
from tdkit.worlds.gym_table import listed_start, read_table
from tdkit.worlds.numbering import MASK_KEY, Numbering

STEPS = 20_000
_EPISODE_STEPS = 200
_SCALARS = int, float, tuple, np.number, np.bool_


class Mismatch(Exception):
    """Why `P` cannot stand in for `step`, as the end of a sentence."""


def verified_model(env: Any, states: Numbering, actions: Numbering, masks: bool) -> MDP:
    """The model in `env.P`, if a trial of every reachable action bears it out."""
    trial = _Trial(env, states, actions, masks)
    start = listed_start(env)
    if start is None:
        if len(trial.starts) > 1:
            raise Mismatch("it starts at random and has no initial_state_distrib")
        [start] = trial.starts
    model = read_table(env.P, states, actions, start, trial.legal)
    comparisons = [(trial.starts, dict(enumerate(model.start)))]
    for state in trial.visited:
        for action in np.flatnonzero(trial.legal[state]).tolist():
            pair = state * actions.size + action
            comparisons.append((trial.outcomes.get(pair, Counter()), _listed(model, pair)))
    _compare(comparisons)
    source = np.repeat(np.arange(states.size), np.diff(model.offsets[:: actions.size]))
    onward = model.next_state[np.isin(source, list(trial.visited)) & ~model.terminated]
    if not trial.visited.issuperset([*np.flatnonzero(model.start), *onward]):
        raise Mismatch(f"{STEPS:,} steps were too few to check all of its table P")
    return model


class _Trial:
    """What the environment did under random legal actions."""

    def __init__(self, env: Any, states: Numbering, actions: Numbering, masks: bool) -> None:
        self.starts: Counter[Any] = Counter()
        self.outcomes: dict[int, Counter[Any]] = {}
        self.legal = np.ones((states.size, actions.size), bool)
        self.visited: set[int] = set()
        self._env, self._states, self._actions, self._masks = env, states, actions, masks
        self._insides: dict[Any, Any] = {}
        self._rng = np.random.default_rng(0)
        env.reset(seed=0)
        steps = 0
        while steps < STEPS:
            steps += self._play()

    def _play(self) -> int:
        state = self._arrive(*self._env.reset())
        self.starts[state] += 1
        for step in range(1, _EPISODE_STEPS + 1):
            choices = self.legal[state].nonzero()[0]
            action = int(choices[self._rng.integers(len(choices))])
            seen, reward, terminated, truncated, info = self._env.step(self._actions.value(action))
            if truncated:
                raise Mismatch("it truncates episodes by itself")
            pair = state * self._actions.size + action
            state = -1 if terminated else self._arrive(seen, info)
            self.outcomes.setdefault(pair, Counter())[state, float(reward)] += 1
            if terminated:
                return step
            inside = [value for value in vars(self._env).values() if isinstance(value, _SCALARS)]
            if self._insides.setdefault((pair, state, float(reward)), repr(inside)) != repr(inside):
                raise Mismatch("it remembers more than its observation shows")
        return _EPISODE_STEPS

    def _arrive(self, observation: Any, info: dict[str, Any]) -> int:
        state = self._states.checked_index(observation, "observation")
        if self._masks and MASK_KEY in info:
            mask = np.asarray(info[MASK_KEY], bool)
            changed = state in self.visited and not np.array_equal(mask, self.legal[state])
            if changed or mask.shape != self.legal[state].shape or not mask.any():
                raise Mismatch("its masks are not one fixed set of actions for each state")
            self.legal[state] = mask
        self.visited.add(state)
        return state


def _listed(model: MDP, pair: int) -> dict[Any, float]:
    chances: dict[Any, float] = {}
    for at in range(*model.offsets[pair : pair + 2]):
        key = -1 if model.terminated[at] else int(model.next_state[at]), float(model.reward[at])
        chances[key] = chances.get(key, 0) + model.probability[at]
    return chances


def _compare(comparisons: list[tuple[Counter[Any], dict[Any, float]]]) -> None:
    """One G-test of all the observed frequencies against the listed chances."""
    statistic = freedom = 0.0
    for counts, chances in comparisons:
        if any(not chances.get(outcome) for outcome in counts):
            raise Mismatch("its step does things that its table P does not list")
        total = counts.total()
        statistic += 2 * sum(n * math.log(n / total / chances[key]) for key, n in counts.items())
        freedom += sum(chance > 0 for chance in chances.values()) - 1
    if statistic > freedom + 6 * math.sqrt(2 * freedom) + 12:
        raise Mismatch("its step does not follow the probabilities in its table P")
    if not all(counts for counts, _ in comparisons):
        raise Mismatch(f"{STEPS:,} steps were too few to check all of its table P")
