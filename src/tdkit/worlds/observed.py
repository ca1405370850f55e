"""The numbering of the observations that have been seen."""

from collections.abc import Callable

import numpy as np

from tdkit.worlds.encoding import Encoding
from tdkit.worlds.numbering import Found, Observation


class Observed(Found):
    """In the order in which they first come."""

    def __init__(
        self, encoding: Encoding, keys: list[int], recall: Callable[[int], Observation]
    ) -> None:
        """`recall` gives the observation that a key stands for."""
        self._encoding, self._recall, self._keys = encoding, recall, list(dict.fromkeys(keys))
        self._numbers = {key: number for number, key in enumerate(self._keys)}
        self.numbers = np.fromiter(map(self._numbers.__getitem__, keys), np.intp, len(keys))

    @property
    def size(self) -> int:
        return len(self._keys)

    def index(self, value: Observation) -> int:
        return self._numbers[self._encoding.key(value)]

    def value(self, index: int) -> Observation:
        return self._recall(self._keys[index])

    def label(self, index: int) -> Observation:
        return self._encoding.label(self.value(index))

    def _choices(self) -> str:
        return f"it is not among the {self.size:,} that were seen"
