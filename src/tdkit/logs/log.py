"""Episodes as flat arrays, whatever shape they came in."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask, spans, starts

# In place of a next state: the episode ends with this step, or the log stops before the step does.
END, OPEN = -1, -2
NO_ACTION = "(none)"  # the name of an empty action

ROW_ARRAYS = "state", "next_state", "reward", "action", "lasted", "time", "propensity"
EPISODE_ARRAYS = "weight", "first_time", "last_time"

Options = dict[str, Any]  # the keywords that were given to `read_log`, as a saved fit keeps them


@dataclass(frozen=True)
class Reading:
    """How a log was read."""

    source: str
    shape: str
    rows: int
    measure: str = "return"  # or "time" or "chance"
    unit: str | None = None
    options: Options = field(default_factory=dict)  # they read more files of the same kind
    chained: bool = True  # false for transitions that form no episodes
    filtered_rows: int = 0
    dropped_episodes: int = 0
    rows_after_ending: int = 0
    notes: tuple[str, ...] = ()
    dated: bool = False  # whether its times were dates, which `logs.reading.dates` gives back
    attributes: dict[str, str] = field(default_factory=dict)  # "numbers", "dates" or "categories"


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The rows of episode e are `offsets[e]:offsets[e + 1]`, and each is a step from a state.

    The last row of an unfinished episode holds only the state that it has reached.
    """

    reading: Reading
    state_names: pl.Series
    offsets: Ints
    state: Ints
    next_state: Ints
    reward: Floats
    weight: Floats  # how many episodes each one stands for
    keys: pl.Series | None = None
    first_time: Floats | None = None
    last_time: Floats | None = None
    action: Ints | None = None
    action_names: pl.Series | None = None
    # Where a step is recorded only once the next row is: how long that took, or -1 for no next row.
    lasted: Floats | None = None
    time: Floats | None = None  # of each row, in the reading's unit
    end_time: float | None = None  # when observation stopped, which `take` leaves as it is
    propensity: Floats | None = None  # the chance that each row's action had; 1 where it has none
    attributes: pl.DataFrame | None = None  # as known at each row: Float64 or String, with nulls

    @property
    def states(self) -> list[str]:
        """The names of the states, in the order of a fit's `v`."""
        return self.state_names.to_list()

    @property
    def n_states(self) -> int:
        return len(self.state_names)

    @cached_property
    def lengths(self) -> Ints:
        """The number of steps in each episode."""
        return np.diff(self.offsets)

    @cached_property
    def last_rows(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def unfinished(self) -> Mask:
        """Whether each episode is still open."""
        return self.next_state[self.last_rows] == OPEN

    @cached_property
    def open_rows(self) -> Ints:
        return self.last_rows[self.unfinished]

    @cached_property
    def row_weight(self) -> Floats:
        if (self.weight == 1).all():
            return np.broadcast_to(1.0, len(self.state))
        return np.repeat(self.weight, self.lengths)

    @property
    def arrays(self) -> dict[str, Any]:
        """Those of `ROW_ARRAYS` and `EPISODE_ARRAYS` that this log has."""
        named = {name: getattr(self, name) for name in (*ROW_ARRAYS, *EPISODE_ARRAYS)}
        return {name: array for name, array in named.items() if array is not None}

    def take(self, episodes: Ints) -> "Log":
        """Those episodes, in that order. The states keep their numbers."""
        lengths = self.lengths[episodes]
        rows = spans(self.offsets[episodes], lengths)
        taken = {n: a[rows if n in ROW_ARRAYS else episodes] for n, a in self.arrays.items()}
        keys = None if self.keys is None else self.keys.gather(episodes)
        attributes = None if self.attributes is None else self.attributes[rows]
        return replace(self, offsets=starts(lengths), keys=keys, attributes=attributes, **taken)

    def renumbered(self, numbers: Ints, names: pl.Series) -> "Log":
        """With state s called `names[numbers[s]]`."""
        new = np.append(numbers, [OPEN, END]).astype(np.int32)
        return replace(
            self, state=new[self.state], next_state=new[self.next_state], state_names=names
        )

    def compacted(self) -> "Log":
        """Without the states that no step starts from or carries on to."""
        used = np.zeros(self.n_states + 2, bool)
        for states in self.state[: 50 * self.n_states], self.state, self.next_state:
            used[states] = True
            if used[:-2].all():  # as the first rows usually show
                return self
        return self.renumbered(used[:-2].cumsum() - 1, self.state_names.filter(used[:-2]))

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, episodes: int | slice) -> "Log":
        return self.take(np.atleast_1d(np.arange(len(self))[episodes]))

    def __repr__(self) -> str:
        return (
            f"<Log of {self.reading.source}: {len(self):,} episodes "
            f"({self.unfinished.sum():,} unfinished), {self.n_states:,} states>"
        )


def sum_by(group: Ints, values: Floats, size: int = 0) -> Floats:
    """The total of `values` in each group, for at least `size` groups."""
    return np.bincount(group, values, size).astype(float, copy=False)


def following(state: Ints, offsets: Ints, finished: Mask | bool) -> Ints:
    """The next states of rows that follow one another."""
    next_state = np.roll(state, -1)
    next_state[offsets[1:] - 1] = np.where(finished, END, OPEN)
    return next_state
