"""What one run of prioritized sweeping has counted, as plain arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdkit.archive import Arrays
from tdkit.arrays import Floats, Ints
from tdkit.methods.swept_model import RESTART
from tdkit.values.legal import mask_of

_MODEL = "rule.model."
_STEPS_FOR_EACH_GAP = 10_000  # what so many steps leave untried is all but out of reach
_FEW_TRIES, _FEW_IF_CERTAIN = 10, 2
_FEW_STARTS = 0.01


@dataclass(frozen=True, eq=False)
class Counts:
    """States go by their nodes' numbers. The first node stands for the end of an episode."""

    nodes: np.ndarray
    pairs: np.ndarray
    outcomes: np.ndarray
    trail: np.ndarray  # the latest steps, oldest first
    following: Ints  # each outcome's node
    legal: np.ndarray  # (nodes, actions), by the latest masks
    masks_vary: bool

    @classmethod
    def of(cls, arrays: Arrays, run: int) -> "Counts":
        nodes, pairs, outcomes, trail = (
            arrays[f"{_MODEL}{name}.entries"][run, : arrays[f"{_MODEL}{name}.used"]["size"][run]]
            for name in ("nodes", "pairs", "outcomes", "trail")
        )
        now, numbers = arrays[f"{_MODEL}now"][run], arrays[f"{_MODEL}node_numbers"][run, :, 0]
        following = np.where(outcomes["discount"], numbers[outcomes["next_state"]], RESTART)
        legal = mask_of(arrays["legal"][run, nodes["state"]])
        legal[:1] = False
        trail = np.roll(trail, -int(now["trailed"]))
        masks_vary = bool(now["masks_vary"])
        return cls(nodes, pairs, outcomes, trail, following.astype(np.int64), legal, masks_vary)

    @property
    def steps(self) -> int:
        return int(self.pairs["count"].sum())

    @cached_property
    def tries(self) -> Ints:
        """(nodes, actions)."""
        tries = np.zeros(self.legal.shape, np.int64)
        tries[self.pairs["node"], self.pairs["action"]] = self.pairs["count"]
        return tries

    @cached_property
    def reward_variances(self) -> Floats:
        """Within each outcome."""
        mean_square = self.outcomes["reward_squares"] / self.outcomes["count"]
        variances = mean_square - self.outcomes["reward"] ** 2
        return np.where(variances > 1e-9 * mean_square, variances, 0.0)

    @property
    def moves_are_certain(self) -> bool:
        """Whether no action has led to two different states."""
        return len(self.outcomes) == len(self.pairs)

    @property
    def is_certain(self) -> bool:
        return self.moves_are_certain and not self.reward_variances.any()

    @property
    def is_paid(self) -> bool:
        return bool(self.outcomes["reward_squares"].any())

    @cached_property
    def open_actions(self) -> np.ndarray:
        """The legal ones, except in states where episodes are only ever cut off."""
        is_open = self.tries.any(axis=1) | (self.nodes["arrivals"] == 1)
        return np.asarray(self.legal & is_open[:, None])

    @cached_property
    def barely_tried(self) -> int:
        """How many of those have been tried too seldom to show what they do."""
        few = _FEW_IF_CERTAIN if self.moves_are_certain else _FEW_TRIES
        return int((self.tries[self.open_actions] < few).sum())

    @property
    def unseen_starts(self) -> float:
        """The chance that an episode starts in a state that is new, by how often the latest did."""
        found, episodes = self.nodes["first_start"], self.nodes["starts"][:1].sum()
        return float((found > 1).any() and (1 + (found > episodes / 2).sum()) / (1 + episodes / 2))

    @property
    def is_explored(self) -> bool:
        has_gaps = self.barely_tried > self.steps // _STEPS_FOR_EACH_GAP
        return self.steps > 0 and not has_gaps and self.unseen_starts <= _FEW_STARTS
