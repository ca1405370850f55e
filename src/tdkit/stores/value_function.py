"""What one run has learned, as a function of the state."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.errors import InputError
from tdkit.stores.frames import (
    States,
    chance_columns,
    frame_of,
    labels,
    mean_under,
    rows_for,
    state_columns,
)
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.live.adapter import any_allowed
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.world import Mask, World

if TYPE_CHECKING:
    from tdkit.stores.base import Learned


class ValueFunction:
    """By itself it finds all actions equally good. Actions go by their numbers here."""

    world: World
    learned: "Learned | None" = None  # the one run that it is of, if compiled code can replay that
    source: object = None  # the user's code behind it
    asking_cost = 150  # of one state in `share_table`, in compiled steps of a simulator
    is_stochastic = False  # its `shares` may be any, and `best` is only the likeliest action

    def __init__(self, world: World) -> None:
        self.world = world

    @property
    def origin(self) -> "Learned | None":
        """The run that it is of, even if compiled code cannot replay it."""
        return self.learned

    def action_values(self, state: Observation) -> np.ndarray:
        """Illegal actions are -inf."""
        return np.zeros(self.world.n_actions)

    def seen(self, state: Observation) -> bool:
        """Whether the values here rest on any experience."""
        return True

    def guesses(self, state: Observation) -> bool:
        """Whether its choice here is arbitrary."""
        return not self.seen(state)

    def seen_table(self, states: Numbering) -> np.ndarray:
        """`seen` for each of `states`."""
        return np.array([self.seen(states.value(number)) for number in range(states.size)], bool)

    def value_table(self, states: Numbering) -> np.ndarray:
        """`action_values` for each of `states`."""
        return np.array([self.action_values(states.value(n)) for n in range(states.size)])

    def randomness(self, state: Observation) -> float:
        """The chance that a random legal action replaces the `best`."""
        return 0.0

    def table(self) -> "TableValues":
        """Each state's values, if the states can be listed."""
        raise too_many(self.world)

    def frame(self, states: States = None) -> "pl.DataFrame":
        """The greedy action and its value, for `states` or for all."""
        return self.table().frame(states)

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        """The first action of the highest value. `t` is the number of steps taken so far."""
        values = self.action_values(state)
        return best_allowed(values, int(values.argmax()), mask)

    def best_of_each(self, states: np.ndarray, masks: Mask) -> np.ndarray | None:
        """`best` for each row of a simulator's numbers, if that is quicker than one at a time."""
        return None

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        """The chance of each action, when not exploring."""
        if splits_ties:
            return _ties(self.action_values(state), mask)
        return 1.0 * (np.arange(self.world.n_actions) == self.best(state, mask))

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        """One action, with the chances of `shares`."""
        if splits_ties:
            return any_allowed(self.shares(state, mask, True) > 0, self.world.n_actions, rng)
        return self.best(state, mask, t)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        """`shares` for each of `states`, whose `legal` actions are known."""
        return np.array(
            [self.shares(states.value(n), legal[n], splits_ties) for n in range(len(legal))]
        )


@dataclass(frozen=True, eq=False)
class TableValues(ValueFunction):
    """A row of action values for each state."""

    world: World
    states: Numbering
    q: np.ndarray
    actions: np.ndarray  # the choice in each state, which among equal values may matter
    visits: np.ndarray | None = None  # of each state, if the values were learned
    chances: np.ndarray | None = None  # to show, where `actions` are only the likeliest

    @property
    def v(self) -> np.ndarray:
        """The value of each state's choice."""
        if self.chances is not None:
            return mean_under(self.chances, self.q)
        return np.take_along_axis(self.q, self.actions[:, None], axis=1)[:, 0]

    def action_values(self, state: Observation) -> np.ndarray:
        return np.asarray(self.q[self.states.checked_index(state, "observation")])

    def seen(self, state: Observation) -> bool:
        number = self.states.checked_index(state, "observation")
        return self.visits is None or bool(self.visits[number])

    def table(self) -> "TableValues":
        return self

    def value_table(self, states: Numbering) -> np.ndarray:
        is_reordered = isinstance(states, Keys) and states is not self.states
        return super().value_table(states) if is_reordered else self.q

    def frame(self, states: States = None) -> "pl.DataFrame":
        actions = labels(self.world.actions).gather(self.actions)
        frame = pl.DataFrame(state_columns(self.states) | {"action": actions, "value": self.v})
        if self.visits is not None:
            frame = frame.hstack(pl.DataFrame({"visits": self.visits, "seen": self.visits > 0}))
        if self.chances is not None:
            frame = frame.with_columns(**chance_columns(self.world.actions, self.chances))
        return rows_for(frame, self.states, states)

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        number = self.states.checked_index(state, "observation")
        action = int(self.actions[number])
        return action if mask is None else best_allowed(self.q[number], action, mask)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        if isinstance(states, Keys) and states is not self.states:  # a simulator has its own order
            names = map(states.label, range(states.size))
            rows = [self.states.checked_index(name, "observation") for name in names]
            table = TableValues(self.world, states, self.q[rows], self.actions[rows])
            return table.share_table(states, legal, splits_ties)
        if splits_ties:
            return _ties(self.q, legal)
        stands = legal[np.arange(len(legal)), self.actions]
        actions = np.where(stands, self.actions, np.where(legal, self.q, -np.inf).argmax(axis=1))
        return 1.0 * (np.arange(legal.shape[1]) == actions[:, None])


@dataclass(frozen=True, eq=False)
class AfterstateValues(ValueFunction):
    """An action's value is its move's reward, plus the value of the position that it reaches."""

    world: World
    inner: ValueFunction  # of the afterstates
    symmetries: bool
    learned: "Learned"

    asking_cost = 4000

    def action_values(self, state: Observation) -> np.ndarray:
        values = np.full(self.world.n_actions, -np.inf)
        for action, after, reward in self.world.moves(state, self.symmetries):
            values[action] = reward + self.inner.action_values(after)[0]
        return values

    def seen(self, state: Observation) -> bool:
        return any(
            self.inner.seen(after) for _, after, _ in self.world.moves(state, self.symmetries)
        )

    def table(self) -> TableValues:
        return self.inner.table()

    def frame(self, states: States = None) -> "pl.DataFrame":
        """A table lists afterstates, which have no action. Features are asked about states."""
        if features := self.learned.store.features:
            return frame_of(self, states, features)
        return self.inner.frame(states).drop("action")


def best_allowed(values: np.ndarray, preferred: int, mask: Mask) -> int:
    """`preferred`, unless `mask` forbids it or allows a better action."""
    if mask is None:
        return preferred
    if not len(allowed := np.flatnonzero(mask)):
        raise InputError("The mask allows no action; allow at least one.")
    if (best := int(allowed[values[allowed].argmax()])) == preferred:
        return best
    # Within rounding, a solved policy's own choice is the one known not to walk in circles.
    stands = mask[preferred] and np.isclose(values[preferred], values[best], rtol=1e-9, atol=0)
    return preferred if stands else best


def draw_from(chances: np.ndarray, rng: np.random.Generator) -> int:
    """The number of one action."""
    totals = chances.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))


def too_many(world: World) -> InputError:
    """The error for a table of states that cannot be listed."""
    return InputError(
        f"The states of {world.name} are too many for a table; "
        "use weights, values(states=...) or a policy's action_values(state)."
    )


def _ties(values: np.ndarray, mask: Mask) -> np.ndarray:
    """Equal shares for the best of the allowed actions, along the last axis."""
    allowed = True if mask is None else mask
    best = allowed & (values == values.max(-1, keepdims=True, where=allowed, initial=-np.inf))
    return np.asarray(best / np.maximum(best.sum(axis=-1, keepdims=True), 1))
