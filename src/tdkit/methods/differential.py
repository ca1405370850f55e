"""The differential form of any rule, which learns values for the average reward.

The rule is handed a discount of 1, and the reward less the reward rate times the step's duration.
The rate follows the rule's own errors, as in Wan, Naik and Sutton (2021), so it is that of the
policy which the rule learns about, whatever is done meanwhile.
"""

from typing import NamedTuple

import numpy as np

from tdkit.archive import Arrays
from tdkit.jit import Memory, Record
from tdkit.methods.step import RulePart, Step
from tdkit.values import State, StorePart, Values
from tdkit.values.protocols import Rng, SchedulePart

# A step's weight in the rate is about this over the number of steps, so early mistakes fade fast.
_RECENCY = 10.0
# Values that keep moving need a rate that keeps up. A faster one would act like a discount.
_SHARE_OF_ALPHA = 0.01
# Leaving out exploring steps lets noisy values creep upwards, so it is kept for extreme cases.
_FAR_LONGER = 4.0


class Ratio(NamedTuple):
    """Reward over time, as two running means. It therefore suits any scale of either."""

    means: Record

    @classmethod
    def create(cls, memory: Memory, name: str) -> "Ratio":
        return cls(memory.record(name, reward=float, time=float, weight=float))

    def add_step(self, weight: float, reward: float, time: float) -> None:
        means = self.means
        means.weight = weight
        means.reward += weight * (reward - means.reward)
        means.time += weight * (time - means.time)

    def add_error(self, error: float) -> None:
        """To the reward of the latest step."""
        self.means.reward += self.means.weight * error

    def over(self, duration: float) -> float:
        """What that time would earn."""
        return self.means.reward * (duration / self.means.time) if self.means.time > 0 else 0.0

    def at_most_over(self, duration: float) -> float:
        """The same, but a step longer than all that it remembers gets no more than that earned."""
        time = max(self.means.time, self.means.weight * duration)
        return self.means.reward * (duration / time) if time > 0 else 0.0


class RewardRate(NamedTuple):
    """Moves by one error of the rule's at each step, so that their mean comes to 0.

    The errors count alike, whatever their step sizes, or each rarely seen state would jolt it.
    """

    working: Ratio  # the one that rules are charged
    reported: Ratio  # the same over a longer past, if alpha stays large
    now: Record
    alpha: SchedulePart

    @classmethod
    def create(cls, memory: Memory, alpha: SchedulePart) -> "RewardRate":
        # `waited` counts the steps since the rule last moved a value, and `depth` is the most that
        # it has waited: the n of an n-step rule.
        counts = dict.fromkeys(
            ["waited", "depth", "counted", "greedy_steps", "exploring_steps"], np.int64
        )
        numbers = dict.fromkeys(["duration", "charge", "error", "nudged", "longest"], float)
        numbers |= dict.fromkeys(
            ["usual_error", "usual_nudges", "greedy_time", "exploring_time"], float
        )
        flags = dict.fromkeys(["has_error", "is_own", "is_aside"], bool)
        now = memory.record(
            "rate.step", None, state=np.uint64, action=np.int64, **counts, **numbers, **flags
        )
        working, reported = (Ratio.create(memory, f"rate.{n}") for n in ("working", "reported"))
        return cls(working, reported, now, alpha)

    def charge(self, state: State, action: int, explores: bool) -> float:
        """Begin to learn from a step. Returns what its time would earn at the rate."""
        now, steps = self.now, self.now.counted
        now.state, now.action, now.is_aside = state, action, self._is_aside(explores)
        now.waited, now.longest = now.waited + 1, max(now.longest, now.duration)
        if now.is_aside:
            now.charge = self.working.over(now.duration)
            return now.charge
        now.charge, now.counted = self.working.at_most_over(now.duration), steps + 1
        most = 1 / max(1, now.depth)  # or the rate would overshoot before its effect was heard
        weight = min(_RECENCY / (_RECENCY + steps), most)
        self.reported.add_step(weight, now.charge, now.duration)
        weight = min(max(weight, _SHARE_OF_ALPHA * self.alpha.at(steps)), most)
        self.working.add_step(weight, now.charge, now.duration)
        return now.charge

    def rare_charge(self) -> float:
        """For the longest step so far, if that is far longer than most. It can dwarf any reward."""
        is_rare = self.now.longest > _FAR_LONGER * self.working.means.time
        return self.working.over(self.now.longest) if is_rare else 0.0

    def hear(self, state: State, action: int, error: float) -> None:
        """Of several errors, keep the first for the step's own pair, or else the first of all."""
        now = self.now
        is_own = state == now.state and action == now.action
        if not now.has_error or (is_own and not now.is_own):
            now.error, now.has_error, now.is_own = error, True, is_own

    def settle(self, one_step_error: float) -> None:
        """Move by the error that was heard, or else by the nudges."""
        now = self.now
        if now.has_error:
            now.depth = max(now.depth, now.waited)
            error, now.waited, now.has_error = now.error * now.waited / max(1, now.depth), 0, False
            if not now.is_aside:
                self.working.add_error(error)
                self.reported.add_error(error)
        elif not (now.depth or now.is_aside):
            self.working.add_error(self._nudges_as_error(one_step_error))
            self.reported.add_error(one_step_error)
        now.nudged = 0.0

    def _is_aside(self, explores: bool) -> bool:
        """Whether to leave out a step that is no part of the policy being learned.

        Its own value absorbs its errors, so where such steps are long they only slow the rate down.
        Only earlier steps decide that, since this one's duration says something of its error.
        """
        now = self.now
        are_long = (
            now.exploring_time * now.greedy_steps
            > _FAR_LONGER * now.greedy_time * now.exploring_steps
        )
        if explores:
            now.exploring_steps += 1
            now.exploring_time += now.duration
        else:
            now.greedy_steps += 1
            now.greedy_time += now.duration
        return explores and are_long and now.depth <= 1

    def _nudges_as_error(self, one_step_error: float) -> float:
        """Their sum, on the scale of the errors. Unless its mean is 0, all the values drift."""
        now, weight = self.now, self.working.means.weight
        now.usual_error += weight * (abs(one_step_error) - now.usual_error)
        now.usual_nudges += weight * (abs(now.nudged) - now.usual_nudges)
        return (
            now.nudged / now.usual_nudges * now.usual_error if now.usual_nudges else one_step_error
        )


def learned_rates(arrays: Arrays) -> np.ndarray:
    """Each run's reward per unit of time, from its memory. It is 0 until time has passed."""
    means = arrays["rate.reported"]
    return np.divide(means["reward"], means["time"], np.zeros(len(means)), where=means["time"] > 0)


class Metered(NamedTuple):
    """A rule's `q`, which tells the rate how far each value was from its target."""

    store: StorePart
    rate: RewardRate
    visits: np.ndarray  # of each weight
    by_visits: bool  # step sizes differ among the weights

    def move(self, state: State, action: int, target: float) -> None:
        self.rate.hear(state, action, target - self.store.value(state, action))
        self.store.move(state, action, target)

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        self.rate.hear(state, action, target - self.store.value(self.twin(state, which), action))
        self.store.move_twin(state, which, action, target)

    def nudge(self, row: int, column: int, amount: float) -> None:
        alpha = self.rate.alpha.at(max(0, self.visits[row, column] - 1)) if self.by_visits else 1.0
        self.rate.now.nudged += amount / alpha if alpha else 0.0
        self.store.nudge(row, column, amount)

    # The rest is the store's own.

    def value(self, state: State, action: int) -> float:
        return self.store.value(state, action)

    def best(self, state: State) -> float:
        return self.store.best(state)

    def greedy(self, state: State, rng: Rng) -> int:
        return self.store.greedy(state, rng)

    def ties(self, state: State) -> int:
        return self.store.ties(state)

    def n_legal(self, state: State) -> int:
        return self.store.n_legal(state)

    def nth_legal(self, state: State, index: int) -> int:
        return self.store.nth_legal(state, index)

    def number(self, state: State) -> int:
        return self.store.number(state)

    def state_visits(self, state: State) -> int:
        return self.store.state_visits(state)

    def twin(self, state: State, which: int) -> State:
        return self.store.twin(state, which)

    def n_weights(self, state: State, action: int) -> int:
        return self.store.n_weights(state, action)

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        return self.store.gradient(state, action, index)

    def vector(self, state: State, action: int) -> tuple[np.ndarray, int]:
        return self.store.vector(state, action)  # type: ignore[attr-defined]

    def step_share(self, state: State, action: int) -> float:
        return self.store.step_share(state, action)

    def count_visit(self, state: State, action: int) -> None:
        self.store.count_visit(state, action)

    def step_size(self, row: int, column: int) -> float:
        return self.store.step_size(row, column)

    def n_handles(self) -> int:
        return self.store.n_handles()

    def generation(self, state: State) -> int:
        return self.store.generation(state)

    def refuse_handle(self) -> None:
        self.store.refuse_handle()

    def has_value(self, state: State, action: int) -> bool:
        return self.store.has_value(state, action)


class Differential(NamedTuple):
    """Stands between the learner and the rule."""

    rule: RulePart
    q: Metered
    looks_ahead: bool
    is_greedy: bool  # it learns a table of the greedy policy's values
    expects: bool  # it learns about a target policy by importance sampling
    predicts: bool  # its values average over the actions, so each error counts by its ratio

    def learn(self, q: Values, step: Step) -> None:
        rate, error = self.q.rate, 0.0
        state, action, reward, next_state, next_action, _, _, policy, rng, rho = step
        explores = self.is_greedy and q.value(state, action) < q.best(state)
        reward -= rate.charge(state, action, explores)
        if not rate.now.depth:  # a rule with traces names no target
            if self.looks_ahead:
                ahead = q.value(next_state, next_action)
            else:
                ahead = policy.expected(q, next_state) if self.expects else q.best(next_state)
            error = (reward + ahead - q.value(state, action)) * (rho if self.predicts else 1.0)
        self.rule.learn(
            self.q,
            Step(state, action, reward, next_state, next_action, 1.0, False, policy, rng, rho),
        )
        rate.settle(error)

    def end(self, q: Values, step: Step) -> None:
        self.rule.end(self.q, step)
        self.q.rate.settle(0.0)
