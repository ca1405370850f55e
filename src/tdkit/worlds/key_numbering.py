"""The numbering of the states that a simulator has been seen in."""

import bisect

import numpy as np

from tdkit.jit.forms import Form
from tdkit.jit.keys import fields_of, is_tuple, kinds_of, states_of
from tdkit.worlds.numbering import Found, Observation
from tdkit.worlds.world import World


class Keys(Found):
    """In sorted order, and found by bisection, so that millions of them need no dict."""

    def __init__(
        self, keys: np.ndarray, form: Form | None = None, names: tuple[str, ...] = ()
    ) -> None:
        """`numbers` gives the number of each of `keys`, which may repeat."""
        self.form = form or Form.plain(kinds_of(keys.dtype), is_tuple(keys.dtype))
        self.names = names  # of the numbers in a state, if each has one
        order = np.lexsort(_fields(keys)[::-1])
        ordered, is_first = keys[order], np.ones(len(keys), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        self.keys, self.numbers = ordered[is_first], np.empty(len(keys), np.intp)
        self.numbers[order] = is_first.cumsum() - 1

    @classmethod
    def of(cls, world: World, keys: np.ndarray, afterstates: bool = False) -> "Keys":
        """Whose values and tables are in the terms of the world's user."""
        return cls(keys, world.form(afterstates), world.part_names(afterstates))

    @property
    def size(self) -> int:
        return len(self.keys)

    def index(self, value: Observation) -> int:
        if self.form.names and isinstance(value, dict):
            value = self.form.read(value)
        fields = fields_of(value, self.keys.dtype)
        index = bisect.bisect_left(range(self.size), fields, key=self.keys.item)
        if index == self.size or self.keys.item(index) != fields:
            raise KeyError(value)
        return index

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each of many keys, or -1 for one that is not here."""
        if not self.size:
            return np.full(len(keys), -1)
        # Each field in turn becomes a digit of a code, which sorts as the keys do.
        ours, theirs, codes = np.zeros(self.size, np.int64), np.zeros(len(keys), np.int64), 1
        for own, other in zip(_fields(self.keys), _fields(keys), strict=True):
            levels = np.unique(own)
            if codes * len(levels) >= 2**62:
                used = np.unique(ours)
                ours, theirs, codes = _places(used, ours), _places(used, theirs), len(used)
            digit = _places(levels, other)
            theirs = np.where((digit < 0) | (theirs < 0), -1, theirs * len(levels) + digit)
            ours, codes = ours * len(levels) + levels.searchsorted(own), codes * len(levels)
        return _places(ours, theirs)

    def value(self, index: int) -> Observation:
        return self.form.shown(self.label(index))

    def label(self, index: int) -> Observation:
        return states_of(self.keys[index : index + 1])[0]

    def has_one_type(self) -> bool:
        """Whether `column` is exact. Mixed fields become floats, which hold 53 bits."""
        whole = [np.abs(f.astype(float)) for f in _fields(self.keys) if f.dtype.kind != "f"]
        return len(set(kinds_of(self.keys.dtype))) == 1 or all((w < 2**53).all() for w in whole)

    def column(self) -> np.ndarray:
        """All the states: one number each, or one row each."""
        fields = _fields(self.keys)
        return np.column_stack(fields) if is_tuple(self.keys.dtype) else fields[0]

    def _choices(self) -> str:
        return f"it is not among the {self.size:,} that were reached"


def _places(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = ordered.searchsorted(wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)


def _fields(keys: np.ndarray) -> list[np.ndarray]:
    return [keys[name] for name in keys.dtype.names or ()]
