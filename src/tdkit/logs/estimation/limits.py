"""The values that a log's states could possibly have."""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Mask
from tdkit.logs.log import END, Log


class Limits(NamedTuple):
    """The range of a return, as far as the kind of reward shows it."""

    least: float
    most: float

    @staticmethod
    def of(log: Log) -> "Limits":
        least, most = log.reward.min(), log.reward.max()
        if least >= -1 and most <= 1 and log.reading.measure != "time":
            won_or_lost = np.count_nonzero(abs(log.reward[log.last_rows]) == 1)
            if np.count_nonzero(log.reward) == won_or_lost:
                return Limits(min(0, least), 1)
        return Limits(0 if least >= 0 else -np.inf, 0 if least < 0 >= most else np.inf)

    @property
    def is_chance(self) -> bool:
        """Whether an episode pays only 0 or 1, at its end."""
        return self == (0, 1)

    @property
    def tail(self) -> int:
        """1 or -1 if the range is open only upwards or only downwards, and otherwise 0."""
        return int(np.isinf(self.most)) - int(np.isinf(self.least))

    def clip(self, values: Floats) -> Floats:
        return values.clip(self.least, self.most) + 0.0  # never -0.0


def terminals(log: Log) -> Mask:
    """The states that end an episode by definition, so that nothing can follow them."""
    options = log.reading.options
    ending = np.full(log.n_states, bool(options.get("terminal") and not options.get("next_state")))
    if ending.any():
        ending[log.state[(log.next_state != END) | (log.reward != 0)]] = False
    return ending
