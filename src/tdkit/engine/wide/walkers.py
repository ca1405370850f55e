"""Walkers: states of a simulator that follow a network's policy, and try every action on the way.

Each has a twin, which once took another action and has met the same draws ever since. Most of the
noise in their rewards is shared, so the difference between their values is learned precisely.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdkit.engine.divergence import Diverged
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory, Record, Stream, kernel, open_run
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.faithful.user_errors import raised
from tdkit.jit.keys import fetch, put
from tdkit.jit.memory import record_dtype
from tdkit.values.network import Layers, Perceptron
from tdkit.worlds.simulated.rules import Rules

SHARDS, PER_SHARD, LONGEST = 8, 32, 16  # the last is the most moves in one walk
MAIN, TWIN, NOBODY = 0, 1, 2
UNBORN = -1  # the age of a walker that is to begin an episode
FREE, STAY = -1, -2  # the habits that are not actions: to follow the policy, and not to move
LARGEST = 1e30  # a state with a larger number in it has run away
# An action's weight falls steeply with its gap, then more gently, and never to nothing.
_TAIL, _LEAST_WEIGHT = 0.03, 2e-4
KEPT = "The best policy so far is this error's .result."
_PARTING = 0.05  # the chance at each move that a twin makes way for a new one

WALKER = record_dtype(age=np.int64, habit=np.int64)  # a habit is an action to keep to
# Of a walker or its twin at one move. `heir` says which of the two carries on from its greedy try.
VISIT = record_dtype(value=float, greedy=np.int64, heir=np.int64, is_last=bool, ran_away=bool)
# A move has one for each of the walker's actions, and then one for the twin's greedy action.
TRY = record_dtype(
    reward=float,
    duration=float,
    ahead=np.float32,  # the network's output for the value of the next state
    preference=np.float32,
    weight=np.float32,  # how much an error in its value matters
    child=np.int32,
    is_legal=bool,
    terminated=bool,
)


class Manner(NamedTuple):
    """How walkers walk. With one side, they have no twins, and try only their greedy actions."""

    sides: int
    temperature: float  # in the units of the network's preferences
    epsilon: float
    lifespan: int


GREEDY = Manner(1, 1.0, 0.0, 2**62)


class Log(NamedTuple):
    """What some walkers met. The axes are the walker, the move, and then the side or the try."""

    states: np.ndarray
    visits: np.ndarray
    tries: np.ndarray

    @classmethod
    def empty(cls, setup: Setup, walkers: tuple[int, int]) -> "Log":
        sides, tries = (*walkers, LONGEST, 2), (*walkers, LONGEST, setup.world.n_actions + 1)
        dtype = setup.world.state_dtype
        return cls(np.zeros(sides, dtype), np.zeros(sides, VISIT), np.zeros(tries, TRY))


class Walkers(NamedTuple):
    rules: Rules
    layers: Layers
    walkers: np.ndarray
    places: np.ndarray  # of each walker and its twin
    log: Log
    words: (
        np.ndarray
    )  # the seeds of each walker's draws at each move: for its step, and for a reset
    children: np.ndarray  # the next states that one move's tries reach
    values: np.ndarray  # of those
    mask: np.ndarray
    count: Record
    rng: Generator
    choices: Stream
    limit: int
    restarts: bool  # a termination leads to the start of a new episode

    def begin(self, i: int, move: int, sides: int) -> None:
        """Note where walker `i` and its twin are, and put them before the network."""
        if self.walkers[i].age == UNBORN:
            self.rng.stream.counter.word = self.words[i, move, 1]
            put(self.places[i, MAIN], self.rules.reset(self.rng))
            put(self.places[i, TWIN], fetch(self.places[i, MAIN]))
            self.walkers[i].age = 0
        for side in range(sides):
            state, size = fetch(self.places[i, side]), 0.0
            put(self.log.states[i, move, side], state)
            self.layers.put(sides * i + side, state)
            for number in self.layers.numbers:
                size += abs(number)
            if math.isnan(size):
                raise ValueError("a state holds NaN")
            self.log.visits[i, move, side].ran_away = size > LARGEST

    def look(self, i: int, move: int, side: int, sides: int) -> None:
        """Try the greedy action or, for a walker that has a twin, every legal one."""
        state, row, n = fetch(self.places[i, side]), sides * i + side, len(self.mask)
        visit, tries, greedy = self.log.visits[i, move, side], self.log.tries[i, move], -1
        self.rules.fill_mask(state, self.mask)
        for action in range(n):
            preference = self.layers.output(row, 1 + action)
            if self.mask[action] and (
                greedy < 0 or preference > self.layers.output(row, 1 + greedy)
            ):
                greedy = action
            if side == MAIN:
                tries[action].preference, tries[action].is_legal = preference, self.mask[action]
        visit.value, visit.greedy = self.layers.output(row, 0), greedy
        is_wide = side == MAIN and sides == 2
        for action in range(0 if is_wide else greedy, n if is_wide else greedy + 1):
            if self.mask[action]:
                tried = tries[action if side == MAIN else n]
                self.rng.stream.counter.word = self.words[i, move, 0]
                after, tried.reward, ends, tried.duration = self.rules.step(state, action, self.rng)
                tried.terminated = ends and not self.restarts
                self.count.steps += 1
                put(self.children[self.count.children], after)
                if self.restarts and ends:
                    self.rng.stream.counter.word = ~self.words[i, move, 1]
                    put(self.children[self.count.children], self.rules.reset(self.rng))
                tried.child = self._kept_child()

    def _kept_child(self) -> int:
        """Actions often lead to the same state, which the network need see only once."""
        last = self.count.children
        if last and fetch(self.children[last]) == fetch(self.children[last - 1]):
            return last - 1
        self.count.children += 1
        return last

    def rival(self, i: int, move: int, manner: Manner) -> int:
        """Weigh the actions by how near they come to the best, and draw one of the others."""
        tries, greedy = self.log.tries[i, move], self.log.visits[i, move, MAIN].greedy
        rival, total = greedy, 0.0
        for action in range(len(self.mask)):
            tried = tries[action]
            if tried.is_legal:
                gap = (tries[greedy].preference - tried.preference) / manner.temperature
                nearness = 1 / (1 + gap * gap)
                tried.weight = _LEAST_WEIGHT + nearness * (nearness + _TAIL) / (1 + _TAIL)
                if action != greedy:
                    total += (odds := tried.weight + manner.epsilon)
                    if self.choices.random() * total < odds:
                        rival = action
        return rival

    def branch(self, i: int, move: int, manner: Manner) -> tuple[int, int]:
        """The tries that the walker and its twin go on from."""
        visits, tries, habit = (
            self.log.visits[i, move],
            self.log.tries[i, move],
            self.walkers[i].habit,
        )
        greedy, own, rival = visits[MAIN].greedy, len(self.mask), self.rival(i, move, manner)
        explores = self.choices.random() < manner.epsilon
        if habit >= 0 and tries[habit].is_legal:
            explores, rival = (True, habit) if habit != greedy else (False, rival)
        visits[MAIN].heir = visits[TWIN].heir = TWIN if explores else MAIN
        if explores:
            return rival, greedy
        has_met = fetch(self.children[tries[own].child]) == fetch(
            self.children[tries[greedy].child]
        )
        if has_met or tries[own].terminated or self.choices.random() < _PARTING:
            return greedy, rival
        visits[TWIN].heir = TWIN
        return greedy, own

    def go(self, i: int, move: int, main: int, twin: int, lifespan: int) -> None:
        walker, visits, tries = self.walkers[i], self.log.visits[i, move], self.log.tries[i, move]
        if walker.habit == STAY:
            visits[MAIN].heir = visits[TWIN].heir = NOBODY
            return
        twin = main if tries[twin].terminated else twin
        put(self.places[i, MAIN], fetch(self.children[tries[main].child]))
        put(self.places[i, TWIN], fetch(self.children[tries[twin].child]))
        walker.age += 1
        is_last = tries[main].terminated or walker.age == self.limit or visits[MAIN].ran_away
        visits[MAIN].is_last = is_last
        if is_last or walker.age >= lifespan:
            walker.age, visits[MAIN].heir, visits[TWIN].heir = UNBORN, NOBODY, NOBODY

    def look_ahead(self, walkers: int, move: int) -> None:
        """Ask the network about the children."""
        for first in range(0, self.count.children, 2 * PER_SHARD):
            rows = min(2 * PER_SHARD, self.count.children - first)
            for row in range(rows):
                self.layers.put(row, fetch(self.children[first + row]))
            self.layers.evaluate(rows, 1)
            for row in range(rows):
                self.values[first + row] = self.layers.output(row, 0)
        for i in range(walkers):
            for index in range(len(self.mask) + 1):
                tried = self.log.tries[i, move, index]
                tried.ahead = 0 if tried.terminated else self.values[tried.child]


@kernel
def _walk(bundle: Bundle, walkers: int, first: int, last: int, seed: int, manner: Manner) -> int:
    """Returns the number of steps."""
    shard: Walkers = open_run(bundle, 0)
    shard.choices.counter.word, sides = seed, manner.sides
    for move in range(first, last):
        for i in range(walkers):
            shard.begin(i, move, sides)
        shard.layers.evaluate(sides * walkers, 1 + len(shard.mask))
        shard.count.children = 0
        for i in range(walkers):
            for side in range(sides):
                shard.look(i, move, side, sides)
            main = twin = shard.log.visits[i, move, MAIN].greedy
            if sides == 2:
                main, twin = shard.branch(i, move, manner)
            shard.go(i, move, main, twin, manner.lifespan)
        if sides == 2:
            shard.look_ahead(walkers, move)
    return int(shard.count.steps)


class Shard:
    """A fixed share of the walkers, for one thread at a time."""

    def __init__(
        self, setup: Setup, network: Perceptron, walkers: np.ndarray, places: np.ndarray, log: Log
    ) -> None:
        world, memory, children = setup.world, Memory(1), PER_SHARD * log.tries.shape[-1]
        rules = world.rules(memory)
        assert rules is not None
        self.walkers, self.places, self.log = walkers, places, log
        self._words = np.zeros((PER_SHARD, LONGEST, 2), np.uint64)
        part = Walkers(
            rules,
            network.part(2 * PER_SHARD),
            walkers[None],
            places[None],
            Log(*(array[None] for array in log)),
            self._words[None],
            memory.scratch((children,), places.dtype),
            memory.scratch((children,), np.float32),
            memory.scratch((world.n_actions,), bool),
            memory.record("count", steps=np.int64, children=np.int64),
            Generator(Stream(memory.record("world", word=np.uint64))),
            Stream(memory.record("choices", word=np.uint64)),
            world.time_limit or 0,
            setup.objective.is_average,
        )
        self._walk: Callable[..., int] = Bundle(part).bind(_walk, 0, 0, 0, 0, GREEDY)

    def walk(self, walkers: int, moves: range, manner: Manner, rng: np.random.Generator) -> int:
        """Fill the log for the first so many walkers, and return the number of steps."""
        self._words[:] = rng.bit_generator.random_raw(self._words.shape)
        try:
            return self._walk(
                walkers, moves.start, moves.stop, rng.bit_generator.random_raw() >> 1, manner
            )
        except Exception as error:
            failure = raised(error)
        if isinstance(failure, InputError) and re.search(
            r"\b(NaN|nan|OverflowError)\b", str(failure)
        ):
            raise Diverged(f"{failure} {KEPT}")
        raise failure
