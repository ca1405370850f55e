"""A simulator as the compiled loop sees it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, Stream
from tdkit.jit.callback import Callback, call, mailbox
from tdkit.jit.directory import Directory, rows_of
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.keys import fetch, put, states_of
from tdkit.jit.memory import record_dtype
from tdkit.worlds.numbering import Observation
from tdkit.worlds.ratios import latest_ratio, ratios_in
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import Guide, Transition

if TYPE_CHECKING:
    from tdkit.worlds.simulated.world import SimulatorWorld


class Unguided(NamedTuple):
    def prepare(self) -> None:
        pass

    def action(self, given: int, rules: Rules, state: Observation, rng: Generator) -> int:
        return given


class Guided(NamedTuple):
    """Takes a fixed policy's action. Python is asked once for each state, so any policy will do."""

    directory: Directory
    answers: np.ndarray  # each is an action plus 1, or 0 until it has been asked for
    randomness: np.ndarray  # the chance of a random action in its place
    python: Callback
    states: np.ndarray
    chance: np.ndarray
    mask: np.ndarray
    epsilon: float

    @classmethod
    def create(
        cls, memory: Memory, clock: Record, guide: Guide, dtype: np.dtype
    ) -> "Guided | Drawn":
        directory = Directory.create(memory, "guide", clock, dtype)
        if guide.is_stochastic:
            return Drawn.create(memory, directory, guide, dtype)
        rows = rows_of(memory, "guide", directory)
        answers, randomness = rows.scratch(np.int32), rows.scratch(float)
        chance = mailbox(memory.runs, record_dtype(value=float))
        states, mask = mailbox(memory.runs, dtype), memory.scratch((guide.world.n_actions,), bool)

        def ask(*_: int) -> int:
            [state] = states_of(states[0])
            chance[0, 0] = guide.randomness(state)
            return guide.best(state, guide.world.legal_in(state))

        return cls(
            directory, answers, randomness, Callback(ask), states, chance, mask, guide.epsilon
        )

    def prepare(self) -> None:
        self.directory.prepare()

    def action(self, given: int, rules: Rules, state: Observation, rng: Generator) -> int:
        if self.epsilon > 0 and rng.stream.chance(self.epsilon):
            return self._any(rules, state, rng)
        number, _ = self.directory.find(state)
        if not self.answers[number]:
            put(self.states[0], state)
            self.answers[number] = call(self.python, 0, 0) + 1
            self.randomness[number] = self.chance[0].value
        if self.randomness[number] > 0 and rng.stream.chance(self.randomness[number]):
            return self._any(rules, state, rng)
        return self.answers[number] - 1

    def _any(self, rules: Rules, state: Observation, rng: Generator) -> int:
        rules.fill_mask(state, self.mask)
        while True:
            action = rng.stream.integers(len(self.mask))
            if self.mask[action]:
                return action


class Drawn(NamedTuple):
    """Draws from a fixed policy's probabilities. Python is asked once for each state."""

    directory: Directory
    totals: np.ndarray  # each state's cumulative probabilities, or 0 until they are asked for
    python: Callback
    states: np.ndarray
    answer: np.ndarray

    @classmethod
    def create(cls, memory: Memory, directory: Directory, guide: Guide, dtype: np.dtype) -> "Drawn":
        n_actions = guide.world.n_actions
        totals = memory.scratch((directory.keys.entries.shape[1], n_actions), float)
        states = mailbox(memory.runs, dtype)
        answer = mailbox(memory.runs, np.dtype([("totals", float, (n_actions,))]))

        def ask(*_: int) -> int:
            [state] = states_of(states[0])
            found = guide.probabilities(state, guide.world.legal_in(state)).cumsum()
            answer["totals"][0, 0] = found / found[-1]
            return 0

        return cls(directory, totals, Callback(ask), states, answer)

    def prepare(self) -> None:
        self.directory.prepare()

    def action(self, given: int, rules: Rules, state: Observation, rng: Generator) -> int:
        totals = self.totals[self.directory.find(state)[0]]
        if not totals[-1]:
            put(self.states[0], state)
            call(self.python, 0, 0)
            for action in range(len(totals)):
                totals[action] = self.answer[0].totals[action]
        draw, action = rng.stream.random(), 0
        while draw >= totals[action] and action + 1 < len(totals):
            action += 1
        return action


class Weighed(NamedTuple):
    """Takes a behaviour's action, and notes its ratio. Python is asked once for each pair."""

    behaviour: Guided | Drawn
    directory: Directory
    ratios: np.ndarray
    python: Callback
    states: np.ndarray
    answer: np.ndarray
    latest: Record

    @classmethod
    def create(
        cls, memory: Memory, clock: Record, behaviour: Guide, target: Guide, dtype: np.dtype
    ) -> "Weighed":
        directory, world = Directory.create(memory, "weighed", clock, dtype), target.world
        shape = directory.keys.entries.shape[1], world.n_actions
        ratios = memory.scratch(shape, record_dtype(rho=float, is_known=bool))
        states, answer = mailbox(memory.runs, dtype), mailbox(memory.runs, record_dtype(rho=float))

        def ask(action: int, _: int) -> int:
            [state] = states_of(states[0])
            answer[0, 0] = ratios_in(state, world.legal_in(state), target, behaviour)[action]
            return 0

        guided = Guided.create(memory, clock, behaviour, dtype)
        return cls(guided, directory, ratios, Callback(ask), states, answer, latest_ratio(memory))

    def prepare(self) -> None:
        self.behaviour.prepare()
        self.directory.prepare()

    def action(self, given: int, rules: Rules, state: Observation, rng: Generator) -> int:
        action = self.behaviour.action(given, rules, state, rng)
        ratio = self.ratios[self.directory.find(state)[0], action]
        if not ratio.is_known:
            put(self.states[0], state)
            call(self.python, action, 0)
            ratio.rho, ratio.is_known = self.answer[0].rho, True
        self.latest.rho = ratio.rho
        return action


class Simulated(NamedTuple):
    rules: Rules
    guide: Weighed | Guided | Drawn | Unguided
    place: Record
    turn: Record  # whether the player to move is the one who moved second
    rng: Generator
    two_players: bool

    @classmethod
    def create(
        cls, memory: Memory, clock: Record, world: "SimulatorWorld", rules: Rules, seed: int
    ) -> "Simulated":
        dtype = world.state_dtype
        guide: Weighed | Guided | Drawn | Unguided = Unguided()
        if world.guide and world.target:
            guide = Weighed.create(memory, clock, world.guide, world.target, dtype)
        elif world.guide:
            guide = Guided.create(memory, clock, world.guide, dtype)
        place, turn = memory.array("place", (), dtype), memory.record("turn", second=bool)
        rng = Generator(Stream.create(memory, "world_rng", seed))
        return cls(rules, guide, place, turn, rng, world.two_players)

    def prepare(self) -> None:
        self.guide.prepare()

    def reseed(self, key: np.uint64) -> None:
        self.rng.stream.counter.word = key

    def reset(self) -> Observation:
        put(self.place, self.rules.reset(self.rng))
        self.turn.second = False
        return fetch(self.place)

    def step(self, action: int) -> Transition:
        rules, state = self.rules, fetch(self.place)
        action = self.guide.action(action, rules, state, self.rng)
        next_state, reward, terminated, duration = rules.step(state, action, self.rng)
        put(self.place, next_state)
        score, sign = -reward if self.two_players and self.turn.second else reward, 1.0
        goes_on = self.two_players and not terminated
        if goes_on and rules.player(fetch(self.place)) != rules.player(state):
            self.turn.second, sign = not self.turn.second, -1.0
        return fetch(self.place), reward, terminated, sign, score, duration
