"""Stepping a finite model in compiled code."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, Stream, kernel, u64
from tdkit.jit.memory import record_dtype, shared
from tdkit.jit.random import wide_product
from tdkit.mdp import MDP

_OUTCOME = record_dtype(reward=float, position=np.uint32, terminated=bool)
_SPAN = record_dtype(first=np.uint32, count=np.uint32)
_ALIAS = record_dtype(threshold=np.uint64, other=np.uint64)


class Lottery(NamedTuple):
    """Walker's alias method: one draw picks a slot, then the slot's owner or its alias."""

    aliases: np.ndarray
    uniform: bool

    @classmethod
    def create(cls, probability: np.ndarray, offsets: np.ndarray) -> "Lottery":
        """One lottery for each span between `offsets`."""
        counts = np.diff(offsets)
        share = probability * np.repeat(counts, counts)
        if np.abs(share - 1).max() < 1e-14:
            return cls(shared(np.zeros(0, _ALIAS)), True)
        aliases, other = np.zeros(len(share), _ALIAS), np.arange(len(share))
        _pair_off(share, other, shared(offsets), np.zeros(counts.max(), np.int64))
        aliases["other"] = other
        aliases["threshold"] = share.clip(0, np.nextafter(1, 0)) * 2.0**64
        return cls(shared(aliases), False)

    def draw(self, first: Any, count: Any, rng: Stream) -> Any:
        slot, fraction = wide_product(rng.bits(), count)
        slot += u64(first)
        if self.uniform:
            return slot
        threshold, other = self.aliases[slot].threshold, self.aliases[slot].other
        return slot if fraction < threshold else other


@kernel
def _pair_off(share: np.ndarray, other: np.ndarray, offsets: np.ndarray, poor: np.ndarray) -> None:
    """Top up each slot whose share is under 1 from one whose share is over."""
    for span in range(len(offsets) - 1):
        waiting = 0
        for slot in range(offsets[span], offsets[span + 1]):
            poor[waiting] = slot
            waiting += share[slot] < 1
        for rich in range(offsets[span], offsets[span + 1]):
            while waiting > 0 and share[rich] >= 1:
                waiting -= 1
                other[poor[waiting]] = rich
                share[rich] -= 1 - share[poor[waiting]]
                if share[rich] < 1:
                    poor[waiting] = rich
                    waiting += 1


class Tables(NamedTuple):
    """A model, arranged for drawing from."""

    spans: np.ndarray
    outcomes: np.ndarray
    noise: np.ndarray
    moves: Lottery
    starts: np.ndarray
    openings: Lottery
    certain: bool  # one outcome for every pair, so the pair's number finds it
    noisy: bool

    @classmethod
    def create(cls, model: MDP) -> "Tables":
        counts = np.diff(model.offsets)
        spans = np.zeros(len(counts), _SPAN)
        spans["first"], spans["count"] = model.offsets[:-1], counts
        outcomes = np.zeros(len(model.reward), _OUTCOME)
        outcomes["reward"], outcomes["position"] = model.reward, model.next_state
        outcomes["terminated"] = model.terminated | _at_rest(model)[model.next_state]
        noise = np.zeros(0) if model.reward_std is None else model.reward_std
        if certain := bool(counts.max() == 1):
            by_pair = model.offsets[:-1].clip(max=len(outcomes) - 1)
            outcomes, noise = outcomes[by_pair], noise[by_pair] if len(noise) else noise
        starts = np.flatnonzero(model.start)
        return cls(
            shared(spans.reshape(model.legal.shape)),
            shared(outcomes),
            shared(noise),
            Lottery.create(model.probability, model.offsets),
            shared(starts.astype(np.uint32)),
            Lottery.create(model.start[starts], np.array([0, len(starts)])),
            certain,
            bool(noise.any()),
        )


def _at_rest(model: MDP) -> np.ndarray:
    """The states that nothing leaves and nothing pays in. Arrays often mark an ending this way."""
    first = model.offsets[:: model.n_actions]
    state = np.repeat(np.arange(model.n_states, dtype=np.int32), np.diff(first))
    idle = (model.next_state == state) & (model.reward == 0) & ~model.terminated
    if model.reward_std is not None:
        idle &= model.reward_std == 0
    return np.asarray(np.logical_and.reduceat(idle, first[:-1]))


_TABLES: weakref.WeakKeyDictionary[MDP, Tables] = weakref.WeakKeyDictionary()


class Sampler(NamedTuple):
    """The world as the compiled loop sees it."""

    tables: Tables
    place: Record
    rng: Stream

    @classmethod
    def create(cls, memory: Memory, model: MDP, seed: int) -> "Sampler":
        if model not in _TABLES:
            _TABLES[model] = Tables.create(model)
        place = memory.record("place", position=np.uint64)
        return cls(_TABLES[model], place, Stream.create(memory, "world_rng", seed))

    def reset(self) -> Any:
        starts = self.tables.starts
        self.place.position = starts[self.tables.openings.draw(0, len(starts), self.rng)]
        return self.place.position

    def step(self, action: int) -> tuple[Any, float, bool]:
        tables, position = self.tables, self.place.position
        if tables.certain:
            index = position * u64(tables.spans.shape[1]) + u64(action)
        else:
            span = tables.spans[position, u64(action)]
            index = tables.moves.draw(span.first, span.count, self.rng)
        outcome = tables.outcomes[index]
        reward = outcome.reward
        if tables.noisy and tables.noise[index] > 0:
            reward += tables.noise[index] * self.rng.standard_normal()
        self.place.position = outcome.position
        return self.place.position, reward, outcome.terminated
