"""What a value store offers to policies, to traces, to rules and to the loop."""

from typing import NewType, Protocol

import numpy as np

from tdkit.jit import Stream
from tdkit.jit.faithful.generator import Generator
from tdkit.worlds.numbering import Observation

State = NewType("State", int)  # a handle that only its store can interpret
Rng = Stream | Generator  # a user's rule gets the latter, which checks its arguments


class SchedulePart(Protocol):
    """A step size or a rate of exploration, as compiled code reads it."""

    def at(self, visits: int) -> float: ...

    def happens(self, visits: int, rng: Stream) -> bool:
        """True with the probability `at(visits)`."""


class ActionValues(Protocol):
    """What policies read. `best`, `greedy` and `ties` consider only the legal actions."""

    def value(self, state: State, action: int) -> float: ...

    def best(self, state: State) -> float: ...

    def greedy(self, state: State, rng: Rng) -> int:
        """An action of the largest value; ties are broken at random."""

    def ties(self, state: State) -> int:
        """How many actions have the largest value."""

    def n_legal(self, state: State) -> int: ...

    def nth_legal(self, state: State, index: int) -> int: ...

    def number(self, state: State) -> int:
        """The state's number in the world."""

    def state_visits(self, state: State) -> int: ...


class Weights(Protocol):
    """What traces use. Each weight has a row and a column, and a value depends on a few of them."""

    def n_weights(self, state: State, action: int) -> int: ...

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        """The row and column of one of those weights, and the value's derivative by it."""

    def step_share(self, state: State, action: int) -> float:
        """The part of alpha that each of those weights gets."""

    def count_visit(self, state: State, action: int) -> None: ...

    def step_size(self, row: int, column: int) -> float:
        """Alpha for one more update of a weight."""

    def nudge(self, row: int, column: int, amount: float) -> None: ...


class Values(ActionValues, Weights, Protocol):
    """A rule's `q`."""

    def move(self, state: State, action: int, target: float) -> None:
        """Take one step of size alpha towards `target`."""

    def twin(self, state: State, which: int) -> State:
        """The handle of estimate 0 or 1 of `state`, whose own values are the mean of the two."""

    def move_twin(self, state: State, which: int, action: int, target: float) -> None: ...


class StorePart(Values, Protocol):
    """What the loop uses as well. A store trusts its arguments; `CheckedValues` tests a user's."""

    def prepare(self) -> None:
        """Work out what is not saved. It is called each time that compiled code takes up a run."""

    def locate(self, position: Observation) -> State: ...

    def restrict(self, state: State, mask: np.ndarray) -> bool:
        """Allow only the actions in `mask` from now on. Returns whether that is news."""

    def forget(self) -> None:
        """Hear that an episode is over, so that no rule needs its handles."""

    def rms_error(self) -> float:
        """The distance from the true values, or 0 if they are unknown."""

    def relative_error(self) -> float:
        """The same, for values that matter only up to a constant."""

    def largest_known_reward(self, state: State) -> float:
        """The size of any reward that is part of the state's values before it has been earned."""

    def n_handles(self) -> int:
        """Every handle is below this."""

    def generation(self, state: State) -> int:
        """A number that changes when the handle is given to another state."""

    def refuse_handle(self) -> None:
        """Raise an IndexError that says which states a rule can use."""

    def has_value(self, state: State, action: int) -> bool: ...
