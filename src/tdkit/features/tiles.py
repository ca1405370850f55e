"""Grids over a continuous state: one, or several that overlap."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tdkit.errors import check_count
from tdkit.features.base import MOST_ACTIVE, MOST_FEATURES, Coder, Domain, check_dtype
from tdkit.features.ranges import PerAxis, Ranged, each, plain, share_of_range
from tdkit.jit import u64
from tdkit.jit.layout import Fixed
from tdkit.jit.memory import shared

_ALMOST_ONE = 1 - 2.0**-30
u32: Any = np.uint32


@dataclass(frozen=True, repr=False)
class Tiles(Ranged):
    """Tile coding: several grids, each shifted a little, with one active tile in each.

    Attributes:
        tilings: how many grids; by default 16, or 32 for a state of over four numbers.
        tiles: how many lie between `low` and `high`; by default 8, or fewer for a long state.
        low, high: by default the world's own bounds. What lies beyond joins the outer tiles.
        open: which numbers have no bounds. Half of their tiles lie between `low` and `high`, and
            the others grow without end. By default, that range is found by random play.
        limit: the most features. Beyond that, tiles share them by hashing.
    """

    tilings: int | None = None
    tiles: PerAxis = None
    _: KW_ONLY
    low: PerAxis = None
    high: PerAxis = None
    open: PerAxis = None
    limit: int = 2**20
    dtype: str = "float64"

    def __post_init__(self) -> None:
        checked = {"limit": check_count("limit", self.limit, 1, MOST_FEATURES)}
        if self.tilings is not None:
            checked["tilings"] = check_count("tilings", self.tilings, 1, MOST_ACTIVE)
        lists = {
            name: plain(name, getattr(self, name)) for name in ("tiles", "low", "high", "open")
        }
        vars(self).update(checked | lists, dtype=check_dtype(self.dtype))
        for count in np.ravel(self.tiles if self.tiles is not None else []).tolist():
            check_count("tiles", count, 1, 10**6)

    def fitted(self, domain: Domain) -> Self:
        n = len(domain.low)
        # With that margin, whole numbers lie in the middle of their tiles.
        low, high, is_open = self._ranges(domain, domain.is_whole / 2)
        usual = np.full(n, 8 if n <= 4 else 4 if n <= 8 else 2)
        usual = np.where(domain.is_whole & ~is_open, np.minimum(usual, np.ceil(high - low)), usual)
        tiles = each("tiles", self.tiles, usual).astype(int)
        tilings = self.tilings or (16 if n <= 4 else 32)
        return replace(self, tilings=tilings, tiles=tiles, low=low, high=high, open=is_open)

    @property
    def n_features(self) -> int:
        return min(self.limit, self._n_tiles)

    @property
    def n_active(self) -> int:
        return self.tilings or 1

    def coder(self) -> Coder:
        n, tilings, is_hashed = self.n_numbers, self.n_active, self._n_tiles > self.limit
        axes = self._axes(tiles=float, stride=np.uint32)
        axes["tiles"] = self.tiles
        if is_hashed:
            strides = [pow(0x2C9277B5, 2 * axis + 1, 2**32) for axis in range(n + 1)]
        else:
            strides = [math.prod(self._widths[axis:]) for axis in range(n + 1)]
        axes["stride"] = strides[1:]
        # Shifting by 1, 3, 5, ... steps keeps generalisation from favouring the diagonal.
        shifts = np.outer(2 * np.arange(n) + 1, np.arange(tilings)) % tilings / tilings
        firsts = (np.arange(tilings) * strides[0]).astype(np.uint32)
        arrays = shared(axes), shared(shifts), shared(firsts)
        return _TileCoder(*arrays, Fixed(n), Fixed(tilings), self.limit, is_hashed)

    def __str__(self) -> str:
        if not (spans := self._spans()) or type(self.tiles) is not tuple:
            return repr(self)
        grid = " × ".join(map(str, self.tiles))
        kind = f"{self.tilings} tilings of {grid} tiles" if self.n_active > 1 else f"{grid} bins"
        hashed = f", hashed to {self.limit:,}" if self._n_tiles > self.limit else ""
        return f"{kind}{hashed}, over {spans}"

    @property
    def _widths(self) -> list[int]:
        """A shifted grid needs one more tile to cover the range."""
        return [count + (self.n_active > 1) for count in self.tiles]

    @property
    def _n_tiles(self) -> int:
        return self.n_active * math.prod(self._widths)


class Bins(Tiles):
    """One grid, in which all the states of a bin share a value. `Bins(10)` has ten each way."""

    tilings = 1

    def __init__(self, tiles: PerAxis = None, *, tilings: int = 1, **options: Any) -> None:
        super().__init__(check_count("The tilings of Bins", tilings, 1, 1), tiles, **options)


class _TileCoder(NamedTuple):
    axes: np.ndarray
    shifts: np.ndarray
    firsts: np.ndarray
    n_numbers: int
    tilings: int
    limit: int
    is_hashed: bool

    def fill(self, numbers: np.ndarray, out: np.ndarray) -> None:
        for tiling in range(self.tilings):
            out[tiling] = self.firsts[tiling]
        for index in range(self.n_numbers):
            axis = self.axes[index]
            place, stride = (
                axis.tiles * share_of_range(axis, numbers[index], _ALMOST_ONE),
                axis.stride,
            )
            for tiling in range(self.tilings):
                out[tiling] += u32(np.int32(place + self.shifts[index, tiling])) * stride
        if self.is_hashed:
            for tiling in range(self.tilings):
                mixed = u32((out[tiling] ^ out[tiling] >> u32(15)) * u32(0x9E3779B1))
                out[tiling] = u64(mixed) * u64(self.limit) >> u64(32)
