"""Settings that follow a schedule. A rule reads each one as a number: its value at this step."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.jit import Record, Stream
from tdkit.methods.step import Step
from tdkit.values import State, Values

VISITS = "visits_now_"  # the field of a rule's part that `Counting` fills in


def present_value(schedule: int, visits: int, of_pair: bool) -> property:
    """For a rule's part, given the places of those two among its fields."""

    def value(self: Any) -> float:
        return self[schedule].at(self[visits].pair if of_pair else self[visits].state)

    return property(value)


class Counting(NamedTuple):
    """Tells a rule's schedules how often the state and action at hand have been updated."""

    rule: Any
    now: Record
    visits: np.ndarray  # of each weight
    counts_pairs: bool

    def choose(self, q: Values, state: State, rng: Stream) -> int:
        self.now.state = q.state_visits(state)
        return self.rule.choose(q, state, rng)

    def learn(self, q: Values, step: Step) -> None:
        self._count(q, step)
        self.rule.learn(q, step)

    def end(self, q: Values, step: Step) -> None:
        self._count(q, step)
        self.rule.end(q, step)

    def _count(self, q: Values, step: Step) -> None:
        self.now.state = q.state_visits(step.state)
        if self.counts_pairs and q.n_weights(step.state, step.action):
            row, column, _ = q.gradient(step.state, step.action, 0)
            self.now.pair = self.visits[row, column]
