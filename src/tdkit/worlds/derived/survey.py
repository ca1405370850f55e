"""A model of a simulator that grows a state at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory
from tdkit.jit.directory import Directory, rows_of
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.faithful.user_errors import raised
from tdkit.jit.keys import states_of
from tdkit.jit.random import stream_keys
from tdkit.mdp import MDP
from tdkit.mdp.model.shared import SharedRows
from tdkit.worlds.derived import surveyor
from tdkit.worlds.derived.replay import Points, Replay
from tdkit.worlds.derived.rows import Rows
from tdkit.worlds.derived.surveyor import Surveyor, survey_slice
from tdkit.worlds.world import World

_COORDINATES = 16
_SLICE_STEPS, _PYTHON_SLICE_STEPS = 2**20, 2**10
_NO_ORDER, _ALL_ACTIONS = np.zeros(0, np.int64), np.zeros((1, 0), bool)


class TooLarge(InputError):
    """A simulator has no model within the limits. The message is only the cause."""

    def __init__(self, cause: str, steps: int = 0) -> None:
        super().__init__(cause)
        self.steps = steps  # that were spent in finding out


class NeedsSamples(Exception):
    """A draw is continuous, or there are too many sequences of draws."""


class Limits(NamedTuple):
    states: int
    outcomes: int
    steps: int


class Draws(NamedTuple):
    """How a row is made: from a tree of draws for each of some sample points."""

    points: Points
    lists: bool  # False samples discrete draws too

    @classmethod
    def exact(cls) -> "Draws":
        none = np.zeros((1, 0))
        return cls(Points(none, none, stream_keys(0, "survey", np.arange(1))), True)

    @classmethod
    def sampled(cls, count: int, lists: bool, seeds: range) -> "Draws":
        """An independent set of `count` evenly spread points for each of the `seeds`."""
        from scipy.special import ndtri
        from scipy.stats import qmc

        sets = [qmc.Sobol(_COORDINATES, seed=seed).random(count) for seed in seeds]
        uniforms = np.concatenate(sets) + 2.0**-31  # they have 30 bits, and must not be 0
        words = [stream_keys(seed, "survey", np.arange(count)) for seed in seeds]
        return cls(Points(uniforms, ndtri(uniforms), np.concatenate(words)), lists)

    @property
    def samples(self) -> int:
        return len(self.points.seeds)


class _Labels(Sequence):
    """States, for an error to name one of."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, number: Any) -> Any:
        return states_of(self._keys[[number]])[0]


class Survey:
    """A state is *found* when a step reaches it, and *expanded* when its own rows are written."""

    def __init__(self, world: World, gamma: float, draws: Draws, limits: Limits) -> None:
        """Outcomes that differ only in duration merge in a way that is right for this `gamma`."""
        self.world, self.draws, self.limits = world, draws, limits
        self._memory = memory = Memory(1)
        self._clock = memory.clock()
        counts = dict.fromkeys(["done", "most", "pairs"], np.int64)
        self._job = memory.record("job", None, **counts, cut=float, is_sampled=bool)
        rows = min(limits.outcomes, limits.states * world.n_actions)
        self._rows = Rows.create(memory, rows, limits.outcomes, gamma, world.timed)
        self._replay = Replay.create(memory, draws.points, draws.lists, True)
        self._slice: Callable[..., int] | None = None
        self._start: tuple[Ints, Floats] | None = None

    @property
    def steps(self) -> int:
        return int(self._clock["steps"][0])

    @property
    def n_found(self) -> int:
        return self._memory.used("found.used")

    @property
    def n_expanded(self) -> int:
        return int(self._rows.used["pairs"][0]) // self.world.n_actions

    @property
    def n_pairs(self) -> int:
        return int(self._job["pairs"][0])

    @property
    def keys(self) -> np.ndarray:
        """The states that are found, in that order."""
        return np.asarray(self._memory.arrays["found.entries"][0, : self.n_found])

    @property
    def legal(self) -> Mask:
        return np.asarray(self._memory.arrays["legal"][0, : self.n_found])

    @property
    def cut(self) -> float:
        """The most chance that any row has lost to the cutting of tails."""
        return float(self._job["cut"][0])

    @property
    def is_sampled(self) -> bool:
        return bool(self._job["is_sampled"][0])

    def begin(self) -> Iterator[None]:
        """Find the states that `reset` gives."""
        if self._start is None:
            yield from self.expand(np.array([surveyor.START]))
            rows = self._rows
            count, first = rows.offsets[0, 1], rows.patterns[0, 0]
            chances = rows.shares["probability"][0, first : first + count]
            self._start = rows.targets[0, :count].copy(), chances.copy()
            rows.used["pairs"] = rows.used["rows"] = rows.used["targets"] = 0

    def expand(self, order: Ints | None = None, wanted: Mask | None = None) -> Iterator[None]:
        """These states, or else all that can be reached. It yields many times a second.

        Raises:
            TooLarge, NeedsSamples: with the states that were finished still in place.
        """
        numbers = _NO_ORDER if order is None else order.astype(np.int64)
        flags = np.zeros((max(1, len(numbers)), 0), bool) if wanted is None else wanted.copy()
        self._job["done"] = self.n_expanded if order is None else 0
        self._job["most"] = self.limits.steps
        allowance = _SLICE_STEPS if self.world.compiled else _PYTHON_SLICE_STEPS
        while True:
            advance = self._slice = self._slice or self._bind()
            try:
                status = advance(numbers, flags, allowance)
            except Exception as error:
                raise raised(error) from None
            if status == surveyor.NEEDS_ROOM:
                self._slice = None
            self._check(status)
            if status == surveyor.DONE:
                return
            yield

    def model(self, order: Ints | None = None, outside: int = 0) -> MDP:
        """Of the states that were expanded in this `order`. Other states count as `outside`."""
        if self._start is None or self.n_expanded < len(self._start[0]):
            raise TooLarge("not even its first states could be expanded")
        rows, n_states, n_actions = self._rows, self.n_expanded, self.world.n_actions
        offsets = rows.offsets[0, : rows.used["rows"][0] + 1]
        targets, (starts, chances) = rows.targets[0, : offsets[-1]], self._start
        keys = self.keys
        if order is not None:
            place = np.full(len(keys), outside, np.int32)
            place[order] = np.arange(n_states)
            targets, starts, keys = place[targets], place[starts], keys[order]
        shares = rows.shares[0, : rows.used["shares"][0]]
        names = ["probability", "reward", "terminated"] + ["duration"] * self.world.timed
        model = SharedRows.of(
            rows.has_row[0, : n_states * n_actions].reshape(n_states, n_actions),
            offsets,
            targets,
            rows.patterns[0, : len(offsets) - 1],
            {name: shares[name].copy() for name in names},
            np.bincount(starts, chances, n_states).astype(float),
        )
        actions = self.world.actions
        model._set(
            state_names=_Labels(keys), action_names=[*map(actions.label, range(actions.size))]
        )
        return model

    def targets(self) -> Ints:
        """The found state of each outcome."""
        return np.asarray(self._rows.targets[0, : self._rows.used["targets"][0]])

    def _check(self, status: int) -> None:
        limits = self.limits
        if self.n_found > min(limits.states, limits.outcomes // self.world.n_actions):
            raise TooLarge(
                f"more than {min(limits.states, self.n_found - 1):,} states can be reached"
            )
        if status == surveyor.TOO_MANY_OUTCOMES:
            size = f"{len(self.targets()):,} outcomes"
            raise TooLarge(f"its first {self.n_expanded:,} states already have {size}")
        if status == surveyor.TOO_MANY_STEPS:
            raise TooLarge(f"listing its outcomes takes more than {limits.steps:,} calls of step")
        if status == surveyor.NEEDS_SAMPLES:
            raise NeedsSamples

    def _bind(self) -> Callable[..., int]:
        memory, world = self._memory, self.world
        rules, dtype = world.rules(memory), world.state_dtype
        assert rules
        assert dtype is not None
        found = Directory.create(memory, "found", self._clock, dtype)
        rows = rows_of(memory, "found", found)
        per_state = rows.array("legal", world.n_actions, bool), rows.scratch(np.int32)
        records = memory.scratch((), dtype), self._clock, self._job

        def bind() -> Callable[..., int]:
            rng = Generator(self._replay)
            parts = Surveyor(
                rules, rng, found, *per_state, self._rows, *records, self.draws.samples
            )
            return Bundle(parts).bind(survey_slice, _NO_ORDER, _ALL_ACTIONS, 0)

        try:
            return bind()
        except InputError:
            self._replay = Replay.create(memory, self.draws.points, self.draws.lists, False)
            return bind()
