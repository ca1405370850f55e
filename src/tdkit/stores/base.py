"""What every kind of store does, and what they have in common."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from tdkit.archive import Arrays
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.jit import Memory, Record
from tdkit.jit.rows import RowAllocator
from tdkit.mdp.approximation import Matrix, Residual
from tdkit.methods import Method, parts
from tdkit.methods.method import actor_name
from tdkit.stores.stochastic import StochasticValues, softmax
from tdkit.stores.value_function import AfterstateValues, TableValues, ValueFunction
from tdkit.values import StorePart
from tdkit.values.afterstates import Afterstates
from tdkit.values.gauge import Distance
from tdkit.values.legal import mask_of
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import World

# Picks some runs or, as a pair, one state of one run.
Index = int | slice | np.ndarray | tuple[int, int]
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Store(ABC):
    """Where the runs of one method on one world keep their estimates."""

    world: World
    method: Method
    initial: np.ndarray  # broadcasts to (rows, columns)
    truth: np.ndarray | None  # when predicting on a model
    symmetries: bool | None  # None unless its values are those of afterstates
    features: FeatureSet | None = None
    truth_keys: np.ndarray | None = None  # the states of `truth`, if they have no numbers
    residual: Residual | None = None  # what the error curve shows, if not the plain RMS error

    rows_are: ClassVar[str] = "states"

    @property
    def n_rows(self) -> int | None:
        """None if they are found on the way."""
        return self.world.n_states

    @cached_property
    def on_afterstates(self) -> bool:
        return self.symmetries is not None

    @property
    def columns(self) -> int:
        """How many values a row has."""
        return 1 if self.on_afterstates else self.world.n_actions

    @property
    def layers(self) -> int:
        """How many estimates of each value it keeps."""
        return 3 if self.method.has_twins else 1

    @property
    def per_step(self) -> int:
        """How many positions one step may look up."""
        return self.world.n_actions if self.on_afterstates else 1

    @property
    def has_table(self) -> bool:
        """Whether results can have a row for each state."""
        return True

    @property
    def is_dense(self) -> bool:
        """Whether each value depends on a whole column of weights, by the part's `vector`."""
        return False

    @cached_property
    def largest_initial(self) -> float:
        """The size of the largest value that a run can start with."""
        return float(max(self.initial.max(initial=0), -self.initial.min(initial=0)))

    @property
    def matrix(self) -> Matrix:
        """Each numbered state's features. In a table, it has one of its own."""
        from scipy.sparse import eye_array

        return eye_array(self.world.states.size, format="csr")

    @cached_property
    def distance(self) -> Distance | None:
        """The gauge of the error, unless the store has a way of its own."""
        return Distance.of(self.residual) if self.residual else None

    @property
    def reading_steps(self) -> int:
        """How many should pass between two readings of `distance`, for it to cost little."""
        if not self.distance:
            return 0
        return self.distance.rows.entries.size // (16 if self.distance.rows.is_dense else 512)

    def part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        """The compiled store, and the rows of its values or weights."""
        values, rows = self._part(memory, clock, rules)
        memory.bound("visits", 2**63)
        if self.symmetries is None:
            return values, rows
        if parts.needs_table(self.method):
            raise InputError(
                f"{self.method.name} keeps a table, which afterstates have no rows for; "
                "keep scalars or a tape, or learn action values."
            )
        memory.bound("moves", self._n_handles, "row")
        flags = {"symmetries": self.symmetries, "has_twins": self.method.has_twins}
        n_actions, dtype = self.world.n_actions, self.world.afterstate_dtype
        assert rules is not None
        assert dtype is not None
        keeps = parts.keeps_states(self.method)
        values = Afterstates.create(memory, clock, values, rules, n_actions, dtype, keeps, **flags)
        return values, rows

    def bound_handles(self, memory: Memory, names: list[str]) -> None:
        """Keep the states, actions and rows in these saved records within the store."""

        def n_handles(saved: Arrays) -> int:
            if self.on_afterstates:
                return max(1, (saved["moves"].shape[1] - 1) * self.layers + 1)
            return self._n_handles(saved)

        ends: dict[str, int | Callable[[Arrays], int]] = {"action": self.world.n_actions}
        ends["row"] = lambda saved: max(1, saved["q"].shape[1])
        memory.bound("now", n_handles, "state")
        if not self.method.is_custom:  # whose handles are checked as it uses them
            ends["state"] = ends["next_state"] = n_handles
        for name in names:
            for field in ends.keys() & (memory.arrays[name].dtype.names or ()):
                memory.bound(name, ends[field], field)

    def renew_masks(self, memory: Memory) -> None:
        """After the world has changed, forget what the old one called legal."""
        return

    def masked(self, values: np.ndarray, state: Observation) -> np.ndarray:
        """One state's row, with -inf for what the world calls illegal there."""
        legal = None if self.on_afterstates else self.world.legal_in(state)
        return values if legal is None else np.where(legal, values, -np.inf)

    def learned(self, memory: Memory) -> "Learned":
        """Views of the arrays that results are read from, in the form that files keep."""
        q, visits, layers = memory.arrays["q"], memory.arrays["visits"], self.layers
        by_estimate = len(visits), visits.shape[1] // layers, layers, visits.shape[2]
        arrays = {"values": q[:, ::layers], "visits": visits.reshape(by_estimate)}
        if "legal" in memory.arrays and not (self.features or self.on_afterstates):
            arrays["legal"] = memory.arrays["legal"][:, ::layers]
        if (actor := actor_name(self.method)) and self.columns > 1:
            arrays["preferences"] = self.unscaled(
                memory.arrays[f"rule.{actor}"][:, ::layers], memory
            )
        return Learned(self, arrays | self._more_learned(memory))

    def unscaled(self, weights: np.ndarray, memory: Memory) -> np.ndarray:
        """The (runs, features, columns) weights of the features as the user gave them."""
        return weights

    def recalled(self, arrays: Arrays) -> Arrays:
        """The memory of a store of one layer that holds one run's `arrays`, and learns no more."""
        return {"q": np.require(arrays["values"], requirements=["C", "W"])}

    def states(self, arrays: Arrays) -> Numbering:
        """What the state axis of a table of all runs stands for."""
        return self.world.states

    def aligned(self, learned: "Learned", table: np.ndarray, absent: float) -> np.ndarray:
        """For stores in which each run numbers the states in its own way."""
        return table

    def cells(self, arrays: Arrays, name: str, index: Index) -> np.ndarray:
        """The "values" or "visits" by state and action."""
        return arrays[name][index]

    def positions(self, memory: Memory) -> Callable[[Observation], int]:
        """For one run of a live world: what turns an observation into a position."""
        return lambda observation: self.world.states.checked_index(observation, "observation")

    def choice(self, learned: "Learned", state: Observation) -> tuple[np.ndarray, int]:
        if not self.has_table:
            values = learned.value_function(0).action_values(state)
            return values, int(values.argmax())
        place = 0, learned.states.checked_index(state, "observation")
        return learned.q(place), int(learned.actions(place))

    def value_function(self, run: "Learned") -> ValueFunction:
        """Of one run. With afterstates, it is a function of those."""
        return TableValues(self.world, self.world.states, *run.tabulated())

    @abstractmethod
    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]: ...

    def _n_handles(self, saved: Arrays) -> int:
        return max(1, saved["q"].shape[1] - self.layers + 1)

    def _more_learned(self, memory: Memory) -> Arrays:
        return {}


@dataclass(frozen=True, eq=False)
class Learned:
    """What some runs have learned. The first axis of each array is the run."""

    store: Store
    arrays: Arrays

    @property
    def runs(self) -> int:
        return len(self.arrays["values"])

    @cached_property
    def states(self) -> Numbering:
        return self.store.states(self.arrays)

    @cached_property
    def actor(self) -> "Learned | None":
        """If the policies are stochastic: the same runs, with their preferences for values."""
        arrays = dict(self.arrays)
        preferences = arrays.pop("preferences", None)
        return (
            None if preferences is None else Learned(self.store, arrays | {"values": preferences})
        )

    @property
    def weights(self) -> np.ndarray:
        if not self.store.features:
            raise InputError("Only features have weights; a table's values are in q or v.")
        return _read_only(self.arrays["values"])

    def visits(self, index: Index = ALL) -> np.ndarray:
        """Over all the estimates that the rule keeps."""
        visits = self.store.cells(self.arrays, "visits", index)
        return _read_only(visits[..., 0, :]) if visits.shape[-2] == 1 else visits.sum(axis=-2)

    def legal(self, index: Index = ALL) -> np.ndarray:
        """For a live world, what each state's latest mask allowed. It broadcasts like `q`."""
        if model := self.store.world.model:
            return model.legal
        return mask_of(self.arrays["legal"][index]) if "legal" in self.arrays else np.ones((), bool)

    def q(self, index: Index = ALL) -> np.ndarray:
        """In a live world, an action that some mask allowed and that was tried keeps its value."""
        q, legal = _read_only(self.store.cells(self.arrays, "values", index)), self.legal(index)
        if legal.all():
            return q
        return np.where(legal | (self.store.world.is_live and self.visits(index) > 0), q, -np.inf)

    def actions(self, index: Index = ALL) -> np.ndarray:
        """The first legal action of the highest value or, under an actor, preference."""
        if self.actor:
            return self.actor.actions(index)
        q, legal = self.store.cells(self.arrays, "values", index), self.legal(index)
        return np.asarray((q if legal.all() else np.where(legal, q, -np.inf)).argmax(axis=-1))

    def policies(self, index: Index = ALL) -> np.ndarray:
        """By state: the `actions` or, under an actor, each action's probability."""
        return (
            softmax(self.actor.q(index), self.legal(index)) if self.actor else self.actions(index)
        )

    def aligned(self, table: np.ndarray, absent: float) -> np.ndarray:
        """A table of all runs, arranged by `states`. `absent` stands where a run lacks a state."""
        return self.store.aligned(self, table, absent)

    def tabulated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first run's values, choices and visits, by state."""
        return self.q(0).copy(), self.actions(0), self.visits(0).sum(axis=-1)

    def choice(self, state: Observation) -> tuple[np.ndarray, int]:
        """The first run's values in one state and its choice there, without reading the others."""
        return self.store.choice(self, state)

    def checked_run(self, run: int) -> int:
        if not isinstance(run, int | np.integer) or not -self.runs <= run < self.runs:
            raise InputError(f"There is no run {run!r}; choose one from 0 to {self.runs - 1:,}.")
        return int(run) % self.runs

    def value_function(self, run: int) -> ValueFunction:
        run, store = self.checked_run(run), self.store
        one = Learned(store, {name: array[run : run + 1] for name, array in self.arrays.items()})
        values = store.value_function(one)
        if actor := one.actor:
            preferences = unmasked = store.value_function(actor)
            if store.world.is_live:  # with no visits, only the latest masks count
                unvisited = {"visits": np.zeros_like(actor.arrays["visits"])}
                unmasked = store.value_function(Learned(store, actor.arrays | unvisited))
            return StochasticValues(store.world, values, preferences, unmasked)
        if store.symmetries is None:
            return values
        return AfterstateValues(store.world, values, store.symmetries, one)

    def replay(self, world: World) -> tuple[Store, Memory]:
        """A store and its memory, in which the first run's values can be played on `world`."""
        method = Method(alpha=1, epsilon=0)  # one that asks the least of a store
        store = dataclasses.replace(
            self.store, world=world, method=method, truth=None, truth_keys=None, residual=None
        )
        return store, Memory(1, store.recalled(self.arrays))


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
