"""Features that are learned: the hidden layers of a small neural network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.features.base import Domain, FeatureSet

MOST_LAYERS, MOST_UNITS = 8, 1024


@dataclass(frozen=True)
class Network(FeatureSet):
    """A network that takes the numbers in a simulator's state. `WideTD` trains it.

    Attributes:
        hidden: how many units each hidden layer has.
    """

    hidden: Sequence[int] = (64, 64)
    _: KW_ONLY
    inputs: int | None = field(default=None, repr=False)  # the world says how many

    def __post_init__(self) -> None:
        sizes = np.atleast_1d(np.array(self.hidden, object)).tolist()
        if not 0 < len(sizes) <= MOST_LAYERS:
            raise InputError(
                f"hidden must give the sizes of 1 to {MOST_LAYERS} layers, such as (64, 64), "
                f"not {self.hidden!r}."
            )
        vars(self)["hidden"] = tuple(check_count("hidden", n, 1, MOST_UNITS) for n in sizes)

    def fitted(self, domain: Domain) -> Self:
        if (count := len(domain.low)) > MOST_UNITS:
            raise InputError(
                f"A Network takes a state of at most {MOST_UNITS:,} numbers, and this one has "
                f"{count:,}; reduce the state."
            )
        return replace(self, inputs=count)

    @property
    def n_features(self) -> int:
        return self.hidden[-1]

    @property
    def n_numbers(self) -> int:
        assert self.inputs is not None
        return self.inputs
