"""A flat list of outcomes, on its way from the user's arrays into a model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdkit.arrays import Floats, Ints, Mask, first
from tdkit.errors import InputError, check_fits
from tdkit.mdp.model.checks import SUM_TOLERANCE, as_indices, as_mask, as_numbers, check_shape

BYTES_PER_OUTCOME = 130  # at the peak, while a model is built

Columns = tuple[ArrayLike | None, ...]  # as `MDP.from_outcomes` takes them, from `state` on


class Outcomes(NamedTuple):
    pair: Ints  # state * n_actions + action
    next_state: Ints
    probability: Floats
    reward: Floats
    terminated: Mask
    reward_std: Floats | None
    duration: Floats | None

    @staticmethod
    def checked(n_states: int, n_actions: int, columns: Columns) -> "Outcomes":
        """With the columns' types, lengths and indices checked."""
        state, action, next_state, probability, reward, terminated, reward_std, duration = columns
        count = as_numbers("state", state).size
        check_fits(f"{count:,} outcomes", BYTES_PER_OUTCOME * count, "use a smaller model")

        def column(name: str, values: object, dtype: type | None = None) -> np.ndarray:
            array = np.asarray(as_numbers(name, values), dtype)
            if array.ndim:
                check_shape(name, array, (count,), "one entry per outcome")
            return np.broadcast_to(array, count)

        def indices(name: str, values: object, limit: int) -> Ints:
            return as_indices(name, column(name, values), limit)

        return Outcomes(
            indices("state", state, n_states) * n_actions + indices("action", action, n_actions),
            indices("next_state", next_state, n_states).astype(np.int32),
            column("probability", probability, float),
            column("reward", reward, float),
            as_mask("terminated", column("terminated", 0 if terminated is None else terminated)),
            None if reward_std is None else column("reward_std", reward_std, float),
            None if duration is None else column("duration", duration, float),
        )

    def within(self, allowed: Mask, terminal: Mask) -> "Outcomes":
        """Those of the `allowed` pairs. Steps into and out of `terminal` states terminate."""
        kept = self._take((allowed & ~terminal[:, None]).ravel()[self.pair])
        kept = kept._replace(terminated=kept.terminated | terminal[kept.next_state])
        pair = np.flatnonzero(allowed & terminal[:, None])
        state, zeros = (pair // allowed.shape[1]).astype(np.int32), np.zeros(len(pair))
        endings = Outcomes(pair, state, zeros + 1, zeros, zeros == 0, zeros, zeros + 1)
        both: Any = zip(kept, endings, strict=True)
        return Outcomes._make(None if a is None else np.concatenate([a, b]) for a, b in both)

    def normalised(self, describe: Callable[[int], str]) -> "Outcomes":
        """The possible outcomes in order of pair, once their numbers have passed the checks."""

        def require(valid: Mask, values: np.ndarray, what: str, remedy: str) -> None:
            if not valid.all():
                at = first(~valid)
                where = describe(int(self.pair[at]))
                raise InputError(f"The {what} of {where} is {values[at]:.8g}; {remedy}.")

        chance, noise = self.probability, self.reward_std
        valid = (chance >= 0) & np.isfinite(chance)
        require(valid, chance, "probability of an outcome", "use numbers from 0 to 1")
        total = np.bincount(self.pair, chance)[self.pair]
        remedy = "make it 1, or exclude the action with legal= or the state with terminal="
        require(abs(total - 1) <= SUM_TOLERANCE, total, "sum of the probabilities", remedy)
        remedy = "use a finite number, or exclude the action with legal="
        require(np.isfinite(self.reward) | (chance == 0), self.reward, "reward", remedy)
        if noise is not None:
            valid = (noise >= 0) & np.isfinite(noise)
            require(valid, noise, "reward_std", "use a finite number of at least 0")
        if (time := self.duration) is not None:
            valid = ((time >= 0) & np.isfinite(time)) | (chance == 0)
            require(valid, time, "duration", "use a finite number of at least 0")
        possible = np.flatnonzero(chance)
        order = possible[np.argsort(self.pair[possible], kind="stable")]
        return self._replace(probability=chance / total)._take(order)

    def _take(self, which: Ints | Mask) -> "Outcomes":
        return Outcomes._make(None if column is None else column[which] for column in self)
