"""The Fourier basis: cosines of the numbers in a state."""

import functools
import itertools
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.features.base import MOST_VALUES, Coder, Domain
from tdkit.features.ranges import MOST_NUMBERS, PerAxis, Ranged, plain, share_of_range
from tdkit.jit import u64
from tdkit.jit.memory import record_dtype, shared

_WAVE = record_dtype(parent=np.uint32, axis=np.uint32)


@dataclass(frozen=True, repr=False)
class Fourier(Ranged):
    """The features cos(π c · s), where s is the state with each number scaled to lie in 0 to 1.

    Sutton and Barto, section 9.5.2; Konidaris, Osentoski and Thomas (2011).

    Attributes:
        order: there is a feature for each c whose entries are whole numbers from 0 to this.
        coupling: the most entries of a c that are not 0; by default all.
        low, high, open: the range of each number, as for `Tiles`. By default, that of a simulator's
            own tiles.
    """

    order: int = 3
    _: KW_ONLY
    coupling: int | None = None
    low: PerAxis = None
    high: PerAxis = None
    open: PerAxis = None

    dtype = "float64"
    real = True

    def __post_init__(self) -> None:
        vars(self).update({n: plain(n, getattr(self, n)) for n in ("low", "high", "open")})
        vars(self)["order"] = check_count("order", self.order, 1, MOST_VALUES - 1)
        if self.coupling is not None:
            vars(self)["coupling"] = check_count("coupling", self.coupling, 1, MOST_NUMBERS)

    def fitted(self, domain: Domain) -> Self:
        own, known = self, domain.features
        if isinstance(known, Ranged) and self.low is None and self.high is None:
            is_open = known.open if self.open is None else self.open
            own = replace(self, low=known.low, high=known.high, open=is_open)
        low, high, is_open = own._ranges(domain, (domain.low == domain.high) / 2)
        own = replace(own, low=low, high=high, open=is_open)
        if own.n_features > MOST_VALUES:
            raise InputError(
                f"{self!r} makes {own.n_features:,} features of a state of {len(low)} numbers, and "
                f"the most is {MOST_VALUES:,}; lower the order, or give coupling=1 or 2."
            )
        return own

    @property
    def n_features(self) -> int:
        return _count(self.n_numbers, self.order, self._couplings)

    @property
    def n_room(self) -> int:
        return self.n_numbers + self.n_features

    @property
    def coefficients(self) -> np.ndarray:
        """(features, numbers): each feature's c, in ascending order."""
        found = []
        for count in self._couplings:
            entries = np.array([*itertools.product(range(1, self.order + 1), repeat=count)], int)
            for axes in itertools.combinations(range(self.n_numbers), count):
                found.append(np.zeros((len(entries), self.n_numbers), int))
                found[-1][:, axes] = entries
        return np.unique(np.concatenate(found), axis=0)

    @property
    def least_sizes(self) -> np.ndarray:
        """Each step is then divided by the length of c, as Konidaris and others advise."""
        return np.asarray(np.sqrt(np.linalg.norm(self.coefficients, axis=1).clip(min=1)))

    @property
    def weights_of_one(self) -> np.ndarray:
        return np.eye(1, self.n_features)[0]

    def coder(self) -> Coder:
        coefficients, waves = self.coefficients, np.zeros(self.n_features, _WAVE)
        numbers = {c.tobytes(): number for number, c in enumerate(coefficients)}
        waves["axis"] = (coefficients > 0).argmax(axis=1)
        parents = coefficients - np.eye(self.n_numbers, dtype=int)[waves["axis"]]
        waves["parent"][1:] = [numbers[c.tobytes()] for c in parents[1:]]
        return _FourierCoder(shared(self._axes()), shared(waves))

    def __str__(self) -> str:
        if not (spans := self._spans()):
            return repr(self)
        return f"Fourier basis of order {self.order}, {self.n_features:,} in all, over {spans}"

    @property
    def _couplings(self) -> range:
        return range(1 + min(self.coupling or MOST_NUMBERS, self.n_numbers))


@functools.cache  # a live environment asks at every step
def _count(n_numbers: int, order: int, couplings: range) -> int:
    return sum(math.comb(n_numbers, count) * order**count for count in couplings)


class _FourierCoder(NamedTuple):
    """Each c is its parent's with 1 added on an axis, so its wave is the parent's, turned."""

    axes: np.ndarray
    waves: np.ndarray

    def fill(self, numbers: np.ndarray, out: np.ndarray) -> None:
        n = u64(len(self.axes))
        for axis in range(n):
            angle = math.pi * share_of_range(self.axes[axis], numbers[axis], 1.0)
            numbers[axis], numbers[n + axis] = math.cos(angle), math.sin(angle)
        sines = numbers[n + n :]
        out[0], sines[0] = 1.0, 0.0
        for index in range(u64(1), u64(len(out))):
            parent, axis = self.waves[index].parent, self.waves[index].axis
            cosine, sine, x, y = out[parent], sines[parent], numbers[axis], numbers[n + axis]
            out[index], sines[index] = cosine * x - sine * y, sine * x + cosine * y
