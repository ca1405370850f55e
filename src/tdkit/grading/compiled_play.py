"""Playing a fixed policy on a compiled world."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tdkit.engine.loop import Slice
from tdkit.engine.pool import advance_in_slices
from tdkit.grading.play import NEGLIGIBLE, STRETCH, Draws, Played, Task, TooMuchWork, continued
from tdkit.jit import Bundle, Memory, Record, Stream, close_run, kernel, open_run, u64
from tdkit.methods.exploration import (
    Behaviour,
    EpsilonGreedy,
    FirstBest,
    NoChoice,
    Perturbed,
    Softmax,
)
from tdkit.methods.schedules import Constant
from tdkit.policies.policy import Policy
from tdkit.stores import Store
from tdkit.values import StorePart
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import Rules
from tdkit.worlds.world import Dynamics, Mask

# Work is counted, not timed, so that a seed fixes the result. Its unit is one compiled step.
PYTHON_CALL = 300
_BATCH = 2**12  # stretches
_MOST_REMEMBERED = 2**18  # states that were met only in play
_ODD = u64(0x9E3779B97F4A7C15)


class Actor(Protocol):
    """Chooses `now.action`. While that is `UNDECIDED` it gets turns to think."""

    def prepare(self) -> None: ...

    def see(self, position: Observation) -> None: ...

    def think(self) -> None:
        """It may look up one state, since a store has room for no more between turns."""


UNDECIDED = -1


class Kit(NamedTuple):
    """What an actor on learned values is made from."""

    memory: Memory
    clock: Record  # its steps count work
    now: Record
    values: StorePart
    cost: int  # of looking up a state
    rules: Rules | None
    rng: Stream


class CompiledPlayer:
    """A learned policy chooses its actions in compiled code. Any other is asked in Python."""

    def __init__(
        self, task: Task, policy: Policy, seed: int, actor: Callable[[Kit], Actor] | None = None
    ) -> None:
        """`actor` takes the place of the greedy one, for a learned policy."""
        world, learned = task.world.as_now(False), policy.values.learned
        self._guide = _Counted(policy)
        if not (learned and world.plays_like(learned.store.world)):
            world, learned = world.following(self._guide), None
        world.check_code(
            *(learned.store.features, learned.store.symmetries) if learned else (None, None)
        )
        self.task, self.asks_python, self._world = task, not learned, world
        self.step_cost = 1 if world.compiled else PYTHON_CALL
        self._store: Store | None = None
        self._memory = Memory(1)
        if learned:
            self._store, self._memory = learned.replay(world)
        self._actor = actor or functools.partial(_Greedy.create, policy)
        # A seed of its own, so that the episodes are not those that the policy learned from.
        self._seed = seed + 2**128
        self._clock, self._rows = self._memory.clock(), np.zeros((1, _BATCH), STRETCH)
        flags = dict.fromkeys(["is_playing", "is_paired"], bool)
        counts = dict.fromkeys(["action", "age", "count"], np.int64)
        numbers = dict.fromkeys(["weight", "least_weight", "largest_reward"], float)
        self._now = self._memory.record("now", **counts, **numbers, **flags)
        self._rng = Stream.create(self._memory, "agent_rng", self._seed)
        self._learned_sizes = self._sizes()
        self._advance: Slice | None = None

    def play(self, draws: Draws, most: float = math.inf) -> Played:
        world, gamma, limit = self._world, self.task.objective.gamma, self.task.limit
        if not limit and gamma < 1 and not world.timed:
            limit = max(1000, math.ceil(math.log(NEGLIGIBLE, gamma or 0.5)))
        rows = draws.stretches(limit or world.episode_limit, NEGLIGIBLE * world.timed)
        now, before = self._now, self._work
        now["is_paired"], now["least_weight"] = draws.is_paired, draws.least_discount
        now["largest_reward"] = 0
        if draws.is_paired:  # so that nothing depends on what was played or given up before
            self._rng.counter["word"] = ~draws.keys[0]
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
            self._fill(batch, before + most)
        rows = rows if limit or draws.length else continued(rows, gamma)
        return Played(draws, rows, self._work - before, float(now["largest_reward"][0]))

    def _fill(self, batch: np.ndarray, most_work: float) -> None:
        def bind() -> Slice:
            # Parts that ran out of room, or were cut short by an error, are built again.
            play_slice = self._advance if self._clock["until"][0] else None
            self._advance = play_slice = play_slice or self._bind()

            def advance(run: int, runs: int, allowance: int) -> tuple[int, int]:
                self._clock["until"] = 0
                done, left = play_slice(run, runs, allowance)
                return done or self._work > most_work, left

            return advance

        now = self._now
        self._rows[0, : len(batch)], self._clock["episodes"] = batch, 0
        now["count"], now["action"], now["is_playing"] = len(batch), 0, False
        advance_in_slices(bind, 1)
        if self._work > most_work:
            raise TooMuchWork
        batch[:] = self._rows[0, : len(batch)]

    @property
    def _work(self) -> float:
        return self.step_cost * int(self._clock["steps"][0]) + self._guide.work

    def _sizes(self) -> dict[str, int]:
        memory = self._memory
        return {name: memory.used(name) for name in memory.arrays if name.endswith(".used")}

    def _bind(self) -> Slice:
        world, memory, clock, now = self._world, self._memory, self._clock, self._now
        for name, size in self._sizes().items():  # a state that is forgotten is found again
            if size > (learned := self._learned_sizes.get(name, 0)) + _MOST_REMEMBERED:
                memory.arrays[name]["size"] = learned
        rules, objective = world.rules(memory), self.task.objective
        actor: Actor = _Passive()
        if store := self._store:
            values, cost = store.part(memory, clock, rules)[0], _cost(store) // self.step_cost
            actor = self._actor(Kit(memory, clock, now, values, cost, rules, self._rng))
        rollout = _Rollout(
            world.dynamics(memory, clock, self._seed, rules, not objective.is_average),
            actor,
            clock,
            now,
            self._rows,
            Stream.create(memory, "luck", 0),
            objective.gamma,
            self.task.horizon or 0,
            world.timed,
            objective.is_average,
        )
        return Bundle(rollout).bind(_play_slice, 0, 0, 0)


def _cost(store: Store) -> int:
    """The work of finding one state's values."""
    weights = store.features.n_active * store.columns if store.features else 0
    return min(30, store.per_step * (1 + weights // 8))


class _Counted:
    """A policy that counts the work of the questions put to it."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.work = policy, 0.0
        self.world, self.epsilon, self.source = policy.world, policy.epsilon, policy.source
        self.matrix, self.draw, self.randomness = policy.matrix, policy.draw, policy.randomness
        self.is_stochastic = policy.is_stochastic
        width = len((self.world.state_dtype and self.world.state_dtype.names) or ())
        calls = max(1, width / 4) + self.world.masked * self.world.n_actions / 3
        self._cost = PYTHON_CALL * calls

    def best(self, observation: Observation, mask: Mask = None) -> int:
        self.work += self._cost
        return self._policy.best(observation, mask)

    def probabilities(self, observation: Observation, mask: Mask = None) -> np.ndarray:
        self.work += self._cost
        return self._policy.probabilities(observation, mask)


class _Greedy(NamedTuple):
    values: StorePart
    behaviour: Behaviour
    rng: Stream
    clock: Record
    now: Record
    cost: int

    @classmethod
    def create(cls, policy: Policy, kit: Kit) -> "_Greedy":
        behaviour: Behaviour = NoChoice()
        if policy.is_stochastic:  # whose values here are its preferences
            behaviour = Perturbed(Constant.of(policy.epsilon), Softmax(Constant.of(1)))
        elif policy.world.n_actions > 1:
            behaviour = (
                EpsilonGreedy(Constant.of(policy.epsilon)) if policy.epsilon else FirstBest()
            )
        return cls(kit.values, behaviour, kit.rng, kit.clock, kit.now, kit.cost)

    def prepare(self) -> None:
        self.values.prepare()

    def see(self, position: Observation) -> None:
        self.values.forget()  # nothing looks back
        self.now.action = self.behaviour.choose(self.values, self.values.locate(position), self.rng)
        self.clock.steps += self.cost

    def think(self) -> None:
        pass


class _Passive(NamedTuple):
    """For a world that follows the policy by itself."""

    def prepare(self) -> None:
        pass

    def see(self, position: Observation) -> None:
        pass

    def think(self) -> None:
        pass


class _Rollout(NamedTuple):
    world: Dynamics
    actor: Actor
    clock: Record
    now: Record
    rows: np.ndarray
    luck: Stream  # in paired play it seeds each step, so no step's draws depend on an earlier one's
    gamma: float
    horizon: int
    timed: bool
    restarts: bool  # a termination does not end the stretch

    def advance(self) -> None:
        if self.now.action == UNDECIDED:
            self.actor.think()
            return
        row = self.rows[u64(self.clock.episodes)]
        position = self._step(row) if self.now.is_playing else self._begin(row)
        if self.now.is_playing:
            self.actor.see(position)

    def _begin(self, row: Record) -> Observation:
        if self.now.is_paired:
            if row.opens and row.steps == 0:
                self.luck.counter.word = row.key
            self.world.reseed(self.luck.counter.word * _ODD)
        self.now.weight, self.now.age, self.now.is_playing = 1.0, 0, True
        return self.world.reset()

    def _step(self, row: Record) -> Observation:
        now = self.now
        if now.is_paired:
            self.world.reseed(u64(self.luck.bits()))
        position, reward, terminated, sign, score, duration = self.world.step(now.action)
        weight = now.least_weight if 0 <= now.weight < now.least_weight else now.weight
        row.discounted += weight * reward
        row.undiscounted += score
        row.time += duration
        if row.steps >= row.limit >> 1:
            row.late += weight * reward
            row.late_time += duration
            row.squares += reward * reward
        now.largest_reward = max(now.largest_reward, abs(reward))
        now.weight *= sign * (self.gamma**duration if self.timed else self.gamma)
        now.age += 1
        row.steps += 1
        row.terminated |= terminated
        self.clock.steps += 1
        is_spent = row.steps == row.limit or abs(now.weight) < row.faint
        if is_spent or (terminated and not self.restarts):
            self.clock.episodes += 1
        now.is_playing = not (terminated or now.age == self.horizon or (is_spent and row.closes))
        return position


@kernel
def _play_slice(bundle: Bundle, first: int, runs: int, allowance: int) -> tuple[int, int]:
    """Returns 1 once all the stretches are played, and how much of the allowance is left."""
    rollout: _Rollout = open_run(bundle, 0)
    clock, count = rollout.clock, rollout.now.count
    rollout.world.prepare()
    rollout.actor.prepare()
    clock.until = last = clock.steps + allowance
    while clock.steps < clock.until and clock.episodes < count:
        rollout.advance()
    is_short_of_room, left = clock.until == 0, last - clock.steps
    close_run(bundle, 0, rollout)
    return int(clock.episodes == count), max(left, int(is_short_of_room))
