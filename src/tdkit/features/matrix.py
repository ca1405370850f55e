"""Features with real values, given as a row for each state."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tdkit.errors import InputError
from tdkit.features.base import Domain, FeatureSet
from tdkit.jit import u64
from tdkit.jit.memory import shared


@dataclass(frozen=True, eq=False)
class MatrixFeatures(FeatureSet):
    """What `Features(matrix)` makes."""

    matrix: np.ndarray

    dtype = "float64"
    real = True

    def __post_init__(self) -> None:
        try:
            matrix = np.asarray(self.matrix)
        except ValueError:
            raise InputError(
                "The rows of the features differ in length; make them equal."
            ) from None
        if matrix.dtype.kind not in "biuf":
            raise InputError(
                "Features takes a dense matrix of real numbers or a function of the state, "
                f"not this {type(self.matrix).__name__}."
            )
        if matrix.ndim != 2 or not matrix.size:
            raise InputError(
                f"The features have shape {matrix.shape}; give a row for each state and a column "
                "for each feature."
            )
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise not_finite(int(row), int(column), matrix[row])
        vars(self)["matrix"] = shared(matrix.astype(float))

    def fitted(self, domain: Domain) -> Self:
        rows = len(self.matrix)
        if domain.n_states and domain.n_states != rows:
            remedy = "transpose them" if domain.n_states == self.n_features else "give one for each"
            raise InputError(
                f"The features have {rows:,} rows, and the world has {domain.n_states:,} states; "
                f"{remedy}."
            )
        if not domain.n_states and domain.is_whole.tolist() != [True]:
            raise InputError(
                "A matrix of features needs numbered states, and these have no numbers; "
                "give Features a function that returns the values."
            )
        return self

    @property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.matrix == 0) | (self.matrix == 1)).all())

    @property
    def is_table(self) -> bool:
        return self.is_binary and max(self.matrix.sum(axis).max() for axis in (0, 1)) <= 1

    @property
    def n_numbers(self) -> int:
        return 1

    def __reduce__(self) -> tuple[object, ...]:
        """A copy must be read-only too, and what is cached is no part of it."""
        return MatrixFeatures, (self.matrix,)

    def coder(self) -> "_RowCoder":
        return _RowCoder(self.matrix.ravel(), len(self.matrix))

    def __repr__(self) -> str:
        return f"a matrix of {len(self.matrix):,} states × {self.n_features:,} features"


def read_matrix(path: Path) -> MatrixFeatures:
    """From a .npy file, or a .csv file of nothing but numbers."""
    try:
        with path.expanduser().open("rb") as file:
            is_text = path.suffix.lower() == ".csv"
            lines = file.read().decode("utf-8-sig").splitlines() if is_text else []
            matrix = (
                np.array([*filter(None, csv.reader(lines))], float) if is_text else np.load(file)
            )
    except OSError as error:
        raise InputError(f"Could not open {path} ({error.strerror}); check the name.") from None
    except (ValueError, EOFError):
        raise InputError(
            f"{path} is not a matrix of numbers; give a row for each state and a column for each "
            "feature, with no header."
        ) from None
    return MatrixFeatures(matrix)


def not_finite(state: object, feature: int, values: np.ndarray) -> InputError:
    what = "NaN" if np.isnan(values[feature]) else "infinite"
    return InputError(f"Feature {feature} of state {state!r} is {what}; make every feature finite.")


class _RowCoder(NamedTuple):
    """For a simulator whose state is a whole number."""

    entries: np.ndarray
    n_rows: int

    def fill(self, numbers: np.ndarray, out: np.ndarray) -> None:
        if not 0 <= numbers[0] < self.n_rows or numbers[0] != int(numbers[0]):
            raise ValueError("a state has no row in the matrix of features")
        for index in range(u64(len(out))):
            out[index] = self.entries[u64(numbers[0]) * u64(len(out)) + index]
