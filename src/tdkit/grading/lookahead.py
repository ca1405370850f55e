"""An actor that tries each legal action on the same imagined draws before it takes one.

With learned values after one step this is one-step look-ahead. With several steps of a policy it
is the rollout algorithm (Tesauro and Galperin 1997; Sutton and Barto, section 8.10).
"""

from typing import NamedTuple

import numpy as np

from tdkit.grading.compiled_play import UNDECIDED, Kit
from tdkit.grading.play import Task
from tdkit.jit import Record, Stream, u64
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.keys import fetch, put
from tdkit.jit.memory import record_dtype
from tdkit.methods.exploration import FirstBest
from tdkit.values import StorePart
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import Rules

GREEDY, RANDOM = -1, -2


class Tactic(NamedTuple):
    """How to act. By default it is just as the learned policy does."""

    base: int = GREEDY  # or RANDOM, or an action to take always, or else the nearest legal one
    samples: int = 0  # trials of each action, each of which goes on with `base`
    depth: int = 0  # the steps of a trial
    bootstraps: bool = False  # a trial ends with the learned value of where it got to
    rate: float = 0.0  # under "average", what a unit of time is worth


TACTIC = record_dtype(**Tactic.__annotations__)


class Lookahead(NamedTuple):
    """Each turn takes one step of one trial. Its draws are its own, so it foresees nothing."""

    values: StorePart
    greedy: FirstBest
    rules: Rules
    tactic: Record
    clock: Record
    now: Record
    trial: Record
    root: Record  # the real state
    place: Record  # the imagined one
    mask: np.ndarray
    options: np.ndarray  # the root's legal actions, with the base policy's first
    totals: np.ndarray  # of each option's trials
    rng: Stream
    luck: Stream  # seeds each step of a trial
    imagined: Generator
    cost: int
    gamma: float
    masked: bool
    timed: bool
    restarts: bool

    @classmethod
    def create(cls, task: Task, tactic: np.ndarray, kit: Kit) -> "Lookahead":
        """`tactic` is one `TACTIC`, which may be changed between episodes."""
        memory, world = kit.memory, task.world
        assert kit.rules
        assert world.state_dtype
        counts = dict.fromkeys(["option", "n_options", "sample", "depth"], np.int64)
        return cls(
            kit.values,
            FirstBest(),
            kit.rules,
            tactic,
            kit.clock,
            kit.now,
            memory.record("trial", **counts, key=np.uint64, weight=float),
            memory.array("trial.root", (), world.state_dtype),
            memory.array("trial.place", (), world.state_dtype),
            memory.array("trial.mask", (world.n_actions,), bool, True),
            memory.array("trial.options", (world.n_actions,), np.int64),
            memory.array("trial.totals", (world.n_actions,), float),
            kit.rng,
            Stream.create(memory, "trial.luck", 0),
            Generator(Stream.create(memory, "trial.rng", 0)),
            kit.cost,
            task.objective.gamma,
            world.masked,
            world.timed,
            task.objective.is_average,
        )

    def prepare(self) -> None:
        self.values.prepare()

    def see(self, position: Observation) -> None:
        put(self.place, position)
        self.trial.depth, self.now.action = 0, UNDECIDED

    def think(self) -> None:
        tactic, trial = self.tactic, self.trial
        is_new = trial.depth == 0
        is_over = not is_new and trial.depth == tactic.depth
        action, value = 0, 0.0
        if tactic.bootstraps if is_over else tactic.base == GREEDY:
            self.values.forget()
            state = self.values.locate(fetch(self.place))
            action, value = (
                self.greedy.choose(self.values, state, self.rng),
                self.values.best(state),
            )
            self.clock.steps += self.cost
        if not is_over and (tactic.base != GREEDY or (is_new and tactic.samples > 0)):
            if self.masked:
                self.rules.fill_mask(fetch(self.place), self.mask)
            action = action if tactic.base == GREEDY else self._simple_choice(is_new)
        if is_new:
            if tactic.samples == 0 or self._list_options(action) == 1:
                self.now.action = action
                return
        elif is_over:
            self.totals[trial.option] += trial.weight * value
            trial.option += 1
            if trial.option == trial.n_options:
                trial.option, trial.sample, trial.key = 0, trial.sample + 1, self.rng.bits()
            if trial.sample == tactic.samples:
                self.now.action = self._best_option()
                return
        if is_new or is_over:
            put(self.place, fetch(self.root))
            trial.depth, trial.weight, self.luck.counter.word = 0, 1.0, trial.key
            action = self.options[trial.option]
        self._imagine(action)

    def _simple_choice(self, is_real: bool) -> int:
        count, wanted = len(self.mask), self.tactic.base
        while self.tactic.base == RANDOM and (wanted < 0 or not self.mask[wanted]):
            wanted = self.rng.integers(count) if is_real else self.luck.integers(count)
        for distance in range(count):
            if wanted >= distance and self.mask[wanted - distance]:
                return wanted - distance
            if wanted + distance < count and self.mask[wanted + distance]:
                return wanted + distance
        return wanted

    def _list_options(self, first: int) -> int:
        trial, count = self.trial, 1
        self.options[0] = first
        for action in range(len(self.mask)):
            self.totals[action] = 0.0
            if self.mask[action] and action != first:
                self.options[count] = action
                count += 1
        put(self.root, fetch(self.place))
        trial.option, trial.n_options, trial.sample, trial.key = 0, count, 0, self.rng.bits()
        return count

    def _best_option(self) -> int:
        best = 0
        for option in range(1, self.trial.n_options):
            best = option if self.totals[option] > self.totals[best] else best
        return self.options[best]

    def _imagine(self, action: int) -> None:
        trial, rng = self.trial, self.imagined
        rng.stream.counter.word = self.luck.bits()
        state, reward, terminated, duration = self.rules.step(fetch(self.place), action, rng)
        put(self.place, state)
        self.totals[u64(trial.option)] += trial.weight * (reward - self.tactic.rate * duration)
        self.now.largest_reward = max(self.now.largest_reward, abs(reward))
        trial.weight *= self.gamma**duration if self.timed else self.gamma
        trial.depth += 1
        self.clock.steps += 1
        if terminated and self.restarts:
            put(self.place, self.rules.reset(rng))
        elif terminated:  # a final state has no values to look up
            put(self.place, fetch(self.root))
            trial.depth, trial.weight = self.tactic.depth, 0.0
