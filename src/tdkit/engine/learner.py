"""Value store × exploration × rule: the agent's half of a run, whoever steps the world."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.engine.curve import tally_of
from tdkit.engine.divergence import Watchdog
from tdkit.engine.ratios import Ratio, ratio_part
from tdkit.engine.setup import Setup
from tdkit.jit import Memory, Record, Stream
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.memory import record_dtype
from tdkit.methods import PerVisit, parts
from tdkit.methods.allocator import RuleAllocator
from tdkit.methods.differential import Differential, Metered, RewardRate
from tdkit.methods.exploration import Behaviour, TargetPolicy, without_branches
from tdkit.methods.guard import CheckedChoice, CheckedValues, Guard
from tdkit.methods.method import chooses
from tdkit.methods.names import reads_ratio
from tdkit.methods.step import RulePart, Step
from tdkit.values import State, StorePart
from tdkit.worlds.simulated.rules import Rules


class Learner(NamedTuple):
    """Acts and learns. The loop tells it what the world does."""

    values: StorePart
    rule: RulePart
    behaviour: Behaviour
    target: TargetPolicy
    ratio: Ratio
    rng: Stream
    clock: Record
    watchdog: Watchdog
    now: Record  # the state that the agent is in, and the action that it has chosen there
    gamma: float
    looks_ahead: bool
    in_stages: bool  # it is told when to `foresee` and to `act`, and does not choose as it observes
    foreseen: Record

    @classmethod
    def create(
        cls, setup: Setup, memory: Memory, rules: Rules | None, rate: RewardRate | None = None
    ) -> "Learner":
        """With a `rate`, the rule takes its differential form."""
        method, n_actions = setup.method, setup.world.n_actions
        clock = memory.clock()
        values, rows = setup.store.part(memory, clock, rules)
        n_active = setup.features.n_active if setup.features else 1
        allocator = RuleAllocator(
            rows,
            "rule",
            clock,
            setup.store.columns,
            n_active,
            method.settings,
            rate,
            setup.world.is_off_policy,
            setup.world.is_live,
            tally_of(memory),
            setup.store.is_dense,
            method.is_custom,
        )
        rule = choice = parts.rule_part(setup.rule_class, method, allocator)
        actor: Any = parts.actor_part(method, rule) if n_actions > 1 else None
        by_visits = isinstance(method.settings["alpha"], PerVisit)
        metered = Metered(values, rate, memory.arrays["visits"], by_visits) if rate else None
        rng = Stream.create(memory, "agent_rng", setup.seed)
        if method.is_custom:
            n_rows = rows.states * rows.layers
            q = CheckedValues(
                metered or values,
                n_actions,
                n_rows,
                method.has_twins,
                method.on_afterstates,
            )
            choice = CheckedChoice(rule, q, Generator(rng))
            rule = Guard(rule, q, Generator(rng), method.looks_ahead)
        if metered:
            follows_itself = method.is_on_policy or (method.looks_ahead and method.is_custom)
            # With features, errors have a mean of 0 only over all the steps.
            is_greedy = not (follows_itself or setup.features or n_actions == 1)
            expects = method.settings.get("target") is not None and reads_ratio(type(method))
            rule = Differential(
                rule, metered, method.looks_ahead, is_greedy, expects, n_actions == 1
            )
        behaviour = parts.behaviour_part(method, clock, n_actions)
        if actor:
            behaviour = parts.own_behaviour(method, actor, clock)
        target = parts.target_part(method, behaviour, (setup.world.states.size, n_actions))
        acting = without_branches(behaviour) if memory.in_lanes else behaviour
        if chooses(method) and not setup.predicts:
            acting = parts.own_behaviour(method, choice, clock)
        return cls(
            values,
            rule,
            acting,
            target,
            ratio_part(setup, rows, target, behaviour),
            rng,
            clock,
            Watchdog.create(setup, memory, clock),
            memory.record("now", state=np.uint64, action=np.int64),
            setup.gamma,
            method.looks_ahead,
            memory.in_lanes,
            memory.scratch((), record_dtype(action=np.int64)),
        )

    def is_waiting(self) -> bool:
        """Whether it has to `restart` before it can `begin`."""
        return False

    def restart(self, state: State) -> None:
        pass

    def begin(self, state: State) -> None:
        """Choose an episode's first action."""
        is_put_off = self.in_stages and not self.looks_ahead
        self.now.state, self.now.action = state, 0 if is_put_off else self._choose(state)
        if self.looks_ahead:
            self.ratio.chosen(self.values, state, self.now.action)

    def foresee(self, state: State, ended: bool) -> None:
        """Before it observes a step, make the choice that its rule needs."""
        if self.in_stages and self.looks_ahead:
            word, clock = self.rng.counter.word, self.clock
            clock.steps += 1  # as schedules will see it
            action = self._choose(state)  # even after an ending, which then undoes the draws
            clock.steps -= 1
            self.foreseen.action = self.now.action if ended else action
            self.rng.counter.word = word if ended else self.rng.counter.word

    def act(self) -> None:
        """After it has observed a step or begun an episode, make any choice that is still due."""
        if self.in_stages and not self.looks_ahead:
            self.now.action = self._choose(self.now.state)

    def observe(
        self, reward: float, duration: float, state: State, sign: float, ended: bool, last: bool
    ) -> None:
        """Learn from a step to `state` and, unless it was the episode's last, choose an action.

        `sign` is -1 if the turn has passed to an opponent, and `ended` means terminated.
        """
        # Where a world has no durations, the compiler sees the constant and drops the power.
        gamma = self.gamma if duration == 1 else self.gamma**duration
        now, discount = self.now, 0.0 if ended else sign * gamma
        rho = self.ratio.of(self.values, now.state, now.action)
        self.clock.steps += 1
        if self.watchdog.is_on:
            self.watchdog.note_duration(duration)
            self.watchdog.note_reward(reward)
            self.watchdog.note_reward(self.values.largest_known_reward(now.state))
            self.watchdog.note_value(self.values.value(now.state, now.action))
        action = now.action
        if self.looks_ahead and self.in_stages:
            action = self.foreseen.action
        elif self.looks_ahead and not ended:
            action = self._choose(state)
        if self.looks_ahead and not ended:
            self.ratio.chosen(self.values, state, action)
        step = Step(
            now.state,
            now.action,
            reward,
            state,
            action,
            discount,
            ended,
            self.target,
            self.rng,
            rho,
        )
        self.rule.learn(self.values, step)
        if last:
            self.rule.end(self.values, step)
            self.conclude()
        else:
            is_settled = self.looks_ahead or self.in_stages
            now.state, now.action = state, action if is_settled else self._choose(state)

    def conclude(self) -> None:
        """Count the episode whose last step it has just observed."""
        self.values.forget()
        self.clock.episodes += 1

    def abandon(self) -> None:
        """Drop the episode in progress, as if a time limit had struck on the previous step."""
        state, action, gamma = self.now.state, self.now.action, self.gamma
        step = Step(state, action, 0.0, state, action, gamma, False, self.target, self.rng, 1.0)
        self.rule.end(self.values, step)
        self.values.forget()

    def rms_error(self) -> float:
        return self.values.rms_error()

    def _choose(self, state: State) -> int:
        return self.behaviour.choose(self.values, state, self.rng)
