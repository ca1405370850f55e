"""Whether a policy is near-optimal for the task as people score it, and not only at its gamma.

People score a task by its undiscounted return, within its time limit if it has one. A discount
that nobody chose must not decide the verdict, and no discount excuses a policy that never arrives.
"""

import contextlib

import numpy as np

from tdkit import mdp
from tdkit.errors import InputError
from tdkit.tables.cells import cell
from tdkit.worlds.world import World

NEAR = 0.01  # within this share of the best, a policy counts as near-optimal
_FARTHER_SIGHTED = 0.999, 0.9999, 1.0


def falls_short(values: np.ndarray, best: float, error_bound: float = 0.0) -> np.ndarray:
    return np.asarray(~(values >= best - NEAR * abs(best) - error_bound - 1e-12))


def ends_less(model: mdp.MDP, actions: np.ndarray, best: np.ndarray, by: float = 0) -> np.ndarray:
    """Which of the policies in `actions` end fewer episodes than `best` does, `by` this share."""
    [ideal], ending = (mdp.end_probabilities(model, each) for each in (best[None], actions))
    return np.asarray(ending < ((1 - by) * ideal if by else ideal - 1e-6))


def never_arrives(model: mdp.MDP, actions: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Which of the policies in `actions` end fewer episodes than `best` does, and lose by it."""
    lost = ends_less(model, actions, best, NEAR)
    if lost.any():
        [most], returns = (mdp.start_values(model, each, 1) for each in (best[None], actions[lost]))
        lost[lost] = np.isfinite(most) & falls_short(returns, most)
    return lost


class Score:
    """The task's own measure. Where returns have no bound, it is the long-run reward per step."""

    def __init__(self, world: World, model: mdp.MDP) -> None:
        self._model, self._limit, self._gamma, self._scale = model, world.time_limit, 1.0, 1.0
        self.name = "an undiscounted return"
        if self._limit:
            self.best = mdp.best_within(self._model, self._limit)
            self.name = "a return within the time limit"
            return
        try:
            self.best = mdp.plan(self._model, 1).checked().start_value
        except InputError:
            self._scale, self.name = 1 / world.episode_limit, "a reward per step"
            self._gamma = 1 - self._scale
            self.best = self._scale * mdp.plan(self._model, self._gamma).start_value

    def of(self, actions: np.ndarray) -> np.ndarray:
        """One score for each policy in (runs, states) `actions`."""
        values = mdp.start_values(self._model, actions, self._gamma, horizon=self._limit)
        return self._scale * values

    def explain(self, gamma: float, scores: np.ndarray, best: np.ndarray) -> str:
        """Why policies that are near-optimal at the default `gamma` have only these `scores`."""
        with np.errstate(invalid="ignore"):
            score = cell(float(scores.mean()))
        note = (
            f"The policy is within 1% only at gamma {gamma:g}, the default: it has {self.name} of "
            f"{score}, where {cell(self.best)} is possible."
        )
        if not falls_short(ceiling := self.of(best[None]), self.best)[0]:
            return f"{note} Give a gamma nearer 1, which tells such policies apart."
        note += " Longer training will not change that."
        better = None
        for other in _FARTHER_SIGHTED:
            with contextlib.suppress(InputError):  # at 1, values may have no bound
                reached = self.of(mdp.plan(self._model, other).actions[None])
                if falls_short(ceiling, reached[0])[0] and np.isfinite(reached[0]):
                    better, ceiling = other, reached
            if not (is_short := falls_short(ceiling, self.best)[0]):
                break
        if better:
            note += f" Give gamma={better:g}, whose best policy has {cell(float(ceiling[0]))}."
        if is_short and self._limit:
            note += f" Solve with gamma=1 and horizon={self._limit} for one that watches the clock."
        return note if better or self._limit else f"{note} Give a gamma nearer 1."
