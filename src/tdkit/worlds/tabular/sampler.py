"""Stepping a finite model in compiled code."""

import weakref
from typing import NamedTuple

import numpy as np

from tdkit.archive import Arrays
from tdkit.jit import Memory, Record, Stream, u64
from tdkit.jit.layout import Fixed
from tdkit.jit.memory import record_dtype, shared
from tdkit.mdp import MDP
from tdkit.worlds.ratios import latest_ratio
from tdkit.worlds.tabular.alias_table import AliasTable
from tdkit.worlds.world import Transition

# `ending` is twice the next position, plus 1 if it terminates, so that lanes get all in one load.
_OUTCOME = record_dtype(reward=float, ending=np.int64)
_SPAN = record_dtype(first=np.uint32, count=np.uint32)
_WIDEST, _SMALL = 16, 2**16  # slots for a pair, and in all


class Tables(NamedTuple):
    """A model, arranged for drawing from.

    Where it wastes little, every pair has the same number of slots. A step then finds its slots
    by arithmetic, and does not wait for memory to say where they are.
    """

    spans: np.ndarray
    width: int  # that number of slots, or 0 if `spans` says
    outcomes: np.ndarray
    positions: np.ndarray  # apart from the outcomes, because each step waits for this one
    noise: np.ndarray
    durations: np.ndarray
    moves: AliasTable
    starts: np.ndarray
    openings: AliasTable
    n_starts: int
    noisy: bool
    timed: bool
    ratios: np.ndarray

    @classmethod
    def create(cls, model: MDP, ends_at_rest: bool, ratios: np.ndarray | None) -> "Tables":
        width, offsets, source, chance = _slots(model)
        spans = np.zeros((0 if width else model.n_states, model.n_actions), _SPAN)
        if not width:
            spans["first"].flat[:], spans["count"].flat[:] = offsets[:-1], np.diff(offsets)
        moves, owners = AliasTable.create(chance, offsets)
        source = source[owners]
        outcomes, positions = np.zeros(len(source), _OUTCOME), model.next_state[source]
        outcomes["reward"] = model.reward[source]
        terminated = model.terminated[source]
        if ends_at_rest:
            terminated |= model.at_rest()[positions]
        outcomes["ending"] = positions * 2 + terminated
        noise = np.zeros(0) if model.reward_std is None else model.reward_std[source]
        starts = np.flatnonzero(model.start)
        openings, owners = AliasTable.create(model.start[starts], np.array([0, len(starts)]))
        return cls(
            shared(spans),
            Fixed(width),
            shared(outcomes),
            shared(positions.astype(np.uint32)),
            shared(noise),
            shared(np.zeros(0) if model.duration is None else model.duration[source]),
            moves,
            shared(starts[owners].astype(np.uint32)),
            openings,
            len(starts),
            bool(noise.any()),
            model.duration is not None,
            shared(np.zeros(0) if ratios is None else ratios[source]),
        )


def _slots(model: MDP) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The width, each pair's offset, and each slot's outcome and probability."""
    counts = np.diff(model.offsets)
    width, total = int(counts.max()), len(model.reward)
    if width > _WIDEST or width * len(counts) > max(2 * total, _SMALL):
        return 0, model.offsets, np.arange(total), model.probability
    # An outcome that fills several slots shares its probability among them.
    counts = np.maximum(counts, 1)[:, None]
    nth = np.arange(width) % counts
    source = (model.offsets[:-1, None] + nth).clip(max=total - 1)
    chance = model.probability[source] / ((width - nth - 1) // counts + 1)
    chance[~model.legal.ravel()] = 1 / width
    return width, np.arange(len(counts) + 1) * width, source.ravel(), chance.ravel()


_TABLES: weakref.WeakKeyDictionary[MDP, dict[bool, Tables]] = weakref.WeakKeyDictionary()


class Sampler(NamedTuple):
    """The world as the compiled loop sees it."""

    tables: Tables
    place: Record
    rng: Stream
    in_lanes: bool
    latest: Record  # the step's importance ratio
    is_off_policy: bool

    @classmethod
    def create(
        cls,
        memory: Memory,
        model: MDP,
        seed: int,
        ends_at_rest: bool,
        ratios: np.ndarray | None = None,
    ) -> "Sampler":
        """With `ends_at_rest`, entering a state that nothing leaves or pays in ends the episode."""
        tables = _TABLES.setdefault(model, {})
        if ends_at_rest not in tables:
            tables[ends_at_rest] = Tables.create(model, ends_at_rest, ratios)
        place = memory.record("place", position=np.uint64)
        memory.bound("place", model.n_states, "position")

        def takes_legal_actions(saved: Arrays) -> bool:
            playing = saved["clock"]["steps"] > saved["tally"]["began"]
            is_legal = model.legal[saved["place"]["position"], saved["now"]["action"]]
            return bool(is_legal[playing].all())

        memory.require(takes_legal_actions)
        rng = Stream.create(memory, "world_rng", seed)
        latest = (
            memory.scratch((), record_dtype(rho=float)) if ratios is None else latest_ratio(memory)
        )
        return cls(tables[ends_at_rest], place, rng, memory.in_lanes, latest, ratios is not None)

    def prepare(self) -> None:
        pass

    def reseed(self, key: np.uint64) -> None:
        self.rng.counter.word = key

    def reset(self) -> int:
        tables = self.tables
        index = tables.openings.draw(u64(0), u64(tables.n_starts), tables.starts, self.rng)
        self.place.position = tables.starts[index]
        return self.place.position

    def step(self, action: int) -> Transition:
        tables, position = self.tables, self.place.position
        if tables.width:
            pair = position * u64(tables.spans.shape[1]) + u64(action)
            index = pair * u64(tables.width)
            if tables.width > 1:
                index = tables.moves.draw(index, u64(tables.width), tables.positions, self.rng)
        else:
            span = tables.spans[position, u64(action)]
            index = tables.moves.draw(u64(span.first), u64(span.count), tables.positions, self.rng)
        outcome = tables.outcomes[index]
        reward = outcome.reward
        if tables.noisy and tables.noise[index] > 0:
            reward += tables.noise[index] * self.rng.standard_normal()
        if self.is_off_policy:
            self.latest.rho = tables.ratios[index]
        packed = u64(outcome.ending) >> u64(1)
        self.place.position = packed if self.in_lanes else u64(tables.positions[index])
        if tables.width and tables.moves.is_large:  # while the agent looks up its action
            first = self.place.position * u64(tables.spans.shape[1] * tables.width)
            tables.moves.anticipate(first, tables.positions)
        duration = tables.durations[index] if tables.timed else 1.0
        return self.place.position, reward, outcome.ending & 1 != 0, 1.0, reward, duration
