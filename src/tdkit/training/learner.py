"""Value store × exploration × rule: the agent's half of a run, whoever steps the world."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdkit.errors import InputError, check_count, check_fits
from tdkit.jit import Memory, Record, Stream
from tdkit.methods import Method, parts
from tdkit.methods.schedules import schedule_part
from tdkit.methods.step import Step
from tdkit.values import DenseTable, State
from tdkit.values.gauge import Gauge
from tdkit.values.legal import Legal
from tdkit.worlds.world import TableWorld, World


class Learner(NamedTuple):
    values: DenseTable
    rule: Any
    behaviour: Any
    target: Any
    rng: Stream
    clock: Record
    now: Record  # the state that the agent is in, and the action that it has chosen there
    gamma: float
    looks_ahead: bool

    def begin(self, state: State) -> None:
        self.now.state, self.now.action = state, self._choose(state)

    def observe(self, reward: float, next_state: State, terminated: bool, last: bool) -> None:
        """Learn from a step and, unless it was the episode's last, choose the next action."""
        now, gamma = self.now, self.gamma
        self.clock.steps += 1
        action = self._choose(next_state) if self.looks_ahead and not terminated else now.action
        discount = 0.0 if terminated else gamma
        step = Step(
            now.state,
            now.action,
            reward,
            next_state,
            action,
            discount,
            gamma,
            terminated,
            self.target,
            self.rng,
        )
        self.rule.learn(self.values, step)
        if last:
            self.rule.end(self.values, step)
            self.clock.episodes += 1
        else:
            now.state = next_state
            now.action = action if self.looks_ahead else self._choose(next_state)

    def abandon(self) -> None:
        """Drop the episode in progress, as if a time limit had struck on the previous step."""
        state, action, gamma = self.now.state, self.now.action, self.gamma
        step = Step(state, action, 0.0, state, action, gamma, gamma, False, self.target, self.rng)
        self.rule.end(self.values, step)

    def _choose(self, state: State) -> Any:
        return self.behaviour.choose(self.values, state, self.rng)


@dataclass(frozen=True, eq=False)
class Setup:
    """All that decides how a run goes, apart from its number."""

    world: World
    method: Method
    gamma: float
    seed: int
    initial: Any = 0.0
    predicts: bool = False
    truth: np.ndarray | None = None  # when predicting: the exact values, or NaN where none counts

    @classmethod
    def checked(
        cls, world: World, method: Method, gamma: float | None, seed: int | None, initial: Any
    ) -> "Setup":
        if not method.controls and world.n_actions > 1:
            raise InputError(
                f"{method.name} predicts values and chooses no actions; use predict, or an Agent "
                "with action_space=1."
            )
        if seed is None:
            seed = int(np.random.default_rng().integers(2**53))
        seed, shape = check_count("seed", seed, 0, 2**128), (world.n_states, world.n_actions)
        table = f"A table of {shape[0]:,} states × {shape[1]:,} actions"
        check_fits(table, 16 * math.prod(shape), "use a world with fewer states or actions")
        return cls(world, method, world.discount(gamma), seed, _checked_initial(initial, shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self.world.n_states, self.world.n_actions

    def learner(self, memory: Memory) -> Learner:
        method = self.method
        clock = memory.record("clock", steps=np.int64, episodes=np.int64, until=np.int64)
        values = DenseTable.create(
            memory,
            np.broadcast_to(self.initial, self.shape),
            layers=self.layers,
            legal=self._fixed_legal or Legal.learned(memory, self.shape, self.layers),
            gauge=Gauge.create(memory, self.truth),
            alpha=schedule_part(method.settings["alpha"], clock),
            counts_states=parts.explores_by_visits(method),
            guarded=parts.is_users(method),
        )
        behaviour = parts.behaviour_part(method, clock, self.world.n_actions)
        return Learner(
            values,
            parts.rule_part(self._rule_class, method, memory, clock, values.q.shape[1:]),
            behaviour,
            parts.target_part(method, behaviour, self.shape),
            Stream.create(memory, "agent_rng", self.seed),
            clock,
            memory.record("now", state=np.uint64, action=np.int64),
            self.gamma,
            method.looks_ahead,
        )

    @property
    def layers(self) -> int:
        return 3 if self.method.has_twins else 1

    @cached_property
    def _rule_class(self) -> Any:
        return parts.rule_class(self.method)

    @cached_property
    def _fixed_legal(self) -> Legal | None:
        if isinstance(self.world, TableWorld):
            return Legal.fixed(self.world.model.legal, self.layers)
        return None


def _checked_initial(initial: Any, shape: tuple[int, int]) -> np.ndarray:
    """A copy that broadcasts to `shape`."""
    try:
        table = np.array(initial, float)
        # Minus infinity is how a table from another result marks illegal actions.
        table = np.where(table == -np.inf, 0, table) if table.ndim == 2 else table
        if np.isfinite(table).all() and table.shape in ((), shape[:1], shape, (shape[0], 1)):
            return table[:, None] if table.ndim == 1 else table
    except (TypeError, ValueError):
        pass
    raise InputError(f"initial must be finite: a number, or of shape {shape} or {shape[:1]}.")
