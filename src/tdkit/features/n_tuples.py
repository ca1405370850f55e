"""N-tuple networks: a weight for each way of filling each of a few groups of a board's cells."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.features.base import MOST_ACTIVE, MOST_FEATURES, Domain, FeatureSet, check_dtype
from tdkit.jit import u64
from tdkit.jit.layout import Fixed
from tdkit.jit.memory import aligned_zeros, shared
from tdkit.jit import vectors


@dataclass(frozen=True)
class NTuples(FeatureSet):
    """Each tuple of cells has a table of weights, which its symmetric copies share.

    Attributes:
        tuples: the numbers of the cells in each, such as [(0, 1, 2), (3, 4, 5)].
        values: a cell holds a whole number from 0 to `values` - 1.
        symmetries: "square" for the eight of a square board, or permutations of the cells.
        cells: how many the board has, if each of the state's numbers holds several. They are then
            its digits in base `values`, the lowest first.
    """

    tuples: Sequence[Sequence[int]]
    values: int
    _: KW_ONLY
    symmetries: str | Sequence[Sequence[int]] = ()
    cells: int | None = None
    dtype: str = "float32"
    numbers: int | None = None  # in a state

    reads = np.uint64

    def __post_init__(self) -> None:
        vars(self).update(
            tuples=_rows("tuples", self.tuples),
            values=check_count("values", self.values, 2, 2**16),
            cells=None if self.cells is None else check_count("cells", self.cells, 1, 1024),
            dtype=check_dtype(self.dtype),
        )
        if not (isinstance(self.symmetries, str) and self.symmetries == "square"):
            vars(self)["symmetries"] = _rows("symmetries", self.symmetries)
        if not self.tuples or self.n_features > MOST_FEATURES:
            raise InputError(
                f"The tuples need {self.n_features:,} weights; give at least one tuple, and make "
                f"them short enough for {MOST_FEATURES:,}."
            )

    def fitted(self, domain: Domain) -> Self:
        numbers = len(domain.low)
        cells = self.cells or numbers
        if not numbers or not domain.is_whole.all() or cells % numbers:
            raise InputError(
                f"N-tuples need a state of whole numbers that share its {cells} cells evenly; "
                "check cells, or use Tiles."
            )
        if (last := max(map(max, self.tuples))) >= cells:
            raise InputError(
                f"A tuple has cell {last}, but the cells are 0 to {cells - 1}; "
                "if one number holds several, say how many there are with cells=."
            )
        made = replace(self, cells=cells, numbers=numbers)
        check_count("The number of tuples, with their symmetries,", made.n_active, 1, MOST_ACTIVE)
        return made

    @property
    def n_features(self) -> int:
        return sum(self.values ** len(cells) for cells in self.tuples)

    @property
    def n_active(self) -> int:
        return len(self.tuples) * len(self._views())

    @property
    def n_numbers(self) -> int:
        return self.numbers or 0

    def coder(self) -> "_Network":
        n_cells, views = self.cells or 0, self._views()
        codes, base = self._codes()
        # A feature's number is a sum of multiples of the codes. The last row is where it starts.
        places = np.zeros((n_cells + 1, len(self.tuples), len(views)), np.uint32)
        for which, cells in enumerate(self.tuples):
            places[-1, which + 1 :] += self.values ** len(cells)
            for digit, cell in enumerate(cells):
                places[views[:, cell], which, np.arange(len(views))] += base**digit
        padded = aligned_zeros((n_cells + 1, self.n_active + -self.n_active % vectors.LANES), "u4")
        padded[:, : self.n_active] = places.reshape(n_cells + 1, -1)
        counts = self.n_numbers, n_cells // self.n_numbers, self.values, self.n_active
        return _Network(shared(padded), shared(codes), *map(Fixed, counts))

    def __str__(self) -> str:
        copies = f" in {len(self._views())} symmetries" if self.symmetries and self.cells else ""
        return f"{len(self.tuples)} n-tuples{copies}, with {self.n_features:,} weights"

    def _codes(self) -> tuple[np.ndarray, int]:
        """What each value of a cell counts as, and the base in which a tuple's are added up.

        Where it can, this interleaves the cells' bits. Boards that are alike then have their
        weights side by side, so that far fewer are missing from the processor's caches.
        """
        values, (length, *others) = np.arange(self.values), {*map(len, self.tuples)}
        if others or self.values.bit_count() > 1:
            return values.astype(np.uint32), self.values
        bits = np.arange(self.values.bit_length() - 1)
        return ((values[:, None] >> bits & 1) << length * bits).sum(axis=1, dtype=np.uint32), 2

    def _views(self) -> np.ndarray:
        """The distinct permutations, that which changes nothing among them."""
        cells = np.arange(self.cells or 0)
        views: Any = self.symmetries
        if views == "square":
            if (side := math.isqrt(len(cells))) ** 2 != len(cells):
                raise InputError(f"{len(cells)} cells make no square; give symmetries as a list.")
            boards = cells.reshape(side, side), cells.reshape(side, side).T
            views = [np.rot90(board, turns).ravel() for board in boards for turns in range(4)]
        if any(sorted(view) != cells.tolist() for view in views):
            raise InputError(f"Each symmetry must list the cells 0 to {len(cells) - 1}, once each.")
        return np.unique([cells, *views], axis=0)


class _Network(NamedTuple):
    places: np.ndarray
    codes: np.ndarray
    n_numbers: int
    digits: int  # in each number
    values: int
    n_active: int

    def fill(self, numbers: np.ndarray, out: np.ndarray) -> None:
        for first in range(0, self.n_active, vectors.LANES):
            total = vectors.load(self.places[self.n_numbers * self.digits], first)
            for index in range(self.n_numbers):
                rest = numbers[index]
                for digit in range(self.digits):
                    code, rest = self.codes[rest % u64(self.values)], rest // u64(self.values)
                    places = vectors.load(self.places[index * self.digits + digit], first)
                    total = vectors.plus_multiple(total, places, code)
                if rest:
                    raise ValueError("a cell is negative, or too large for the n-tuples' values")
            vectors.store(out, first, self.n_active - first, total)


def _rows(name: str, given: Any) -> tuple[tuple[int, ...], ...]:
    try:
        rows = tuple(tuple(check_count("A cell", cell, 0) for cell in row) for row in given)
        if all(rows):
            return rows
    except (TypeError, InputError):
        pass
    raise InputError(
        f"{name} must be lists of cell numbers, such as [(0, 1), (1, 0)], not {given!r}."
    )
