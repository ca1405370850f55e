"""A policy that a rule learns: the softmax of preferences, which are a second set of weights."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdkit.jit import Record, u64
from tdkit.jit.memory import record_dtype
from tdkit.methods.allocator import RuleAllocator
from tdkit.methods.schedules import is_scaled
from tdkit.methods.traces import Traces
from tdkit.methods.weights import DenseWeights, SecondWeights
from tdkit.values import State, Values
from tdkit.values.protocols import Rng

if TYPE_CHECKING:
    from tdkit.methods.dense_traces import DenseTraces

_MEMORY = 1000  # steps over which the size of the errors is averaged


class Actor(NamedTuple):
    """π(a | s) is in proportion to exp(preference of a), over the legal actions."""

    preferences: SecondWeights | DenseWeights
    traces: "Traces | DenseTraces"
    chances: np.ndarray  # of the legal actions of the state at hand, in their order
    errors: Record
    filled: Record  # the state that `chances` are for, and the step on which they were worked out
    clock: Record
    reuses: bool  # a user's rule may change the preferences unseen
    is_scaled: bool  # features count as of length 1, and errors as of their usual size

    @classmethod
    def create(cls, allocator: RuleAllocator) -> "Actor":
        memory, name, columns = allocator.rows.memory, allocator.name, allocator.n_columns
        wide = allocator._replace(
            name=f"{name}.traces", n_active=allocator.n_active * columns, settings={}
        )
        return cls(
            allocator.weights(),
            Traces.create(wide),
            memory.scratch((columns,), float),
            memory.record(f"{name}.errors", squared=float, count=np.int64),
            memory.scratch((), record_dtype(state=np.uint64, step=np.int64)),
            allocator.clock,
            not allocator.is_custom,
            is_scaled(allocator.settings.get("beta", 0.0)),
        )

    def choose(self, q: Values, state: State, rng: Rng) -> int:
        self.filled.step = 0  # the handle or its mask may be new
        left, last = rng.random(), self._fill(q, state) - 1
        for index in range(last):
            left -= self.chances[u64(index)]
            if left < 0:
                return q.nth_legal(state, index)
        return q.nth_legal(state, last)

    def probability(self, q: Values, state: State, action: int) -> float:
        for index in range(self._fill(q, state)):
            if q.nth_legal(state, index) == action:
                return self.chances[u64(index)]
        return 0.0

    def expected(self, q: Values, state: State) -> float:
        """The mean of the state's action values under π."""
        total = 0.0
        for index in range(self._fill(q, state)):
            total += self.chances[u64(index)] * q.value(state, q.nth_legal(state, index))
        return total

    def reinforce(self, q: Values, state: State, action: int, amount: float) -> None:
        """Move the weights by `amount` times ∇ ln π(action | state)."""
        amount *= self._share(q, state, action)
        for index in range(self._fill(q, state)):
            other = q.nth_legal(state, index)
            score = (other == action) - self.chances[u64(index)]
            self.preferences.add(q, state, other, amount * score)
        self.filled.step = 0

    def mark(self, q: Values, state: State, action: int, size: float) -> None:
        """Add `size` times ∇ ln π(action | state) to the traces."""
        size *= self._share(q, state, action)
        for index in range(self._fill(q, state)):
            other = q.nth_legal(state, index)
            self.traces.add(q, state, other, size * ((other == action) - self.chances[u64(index)]))

    def spread(self, error: float, decay: float) -> None:
        """Move the weights by `error` times the traces, then fade the traces."""
        if self.is_scaled:
            errors = self.errors
            errors.count = min(errors.count + 1, _MEMORY)
            errors.squared += (error * error - errors.squared) / errors.count
            error = error / math.sqrt(errors.squared) if errors.squared else 0.0
        self.traces.add_to(self.preferences, error)  # type: ignore[arg-type]
        self.traces.scale(decay)
        self.filled.step = 0

    def clear(self) -> None:
        self.traces.clear()

    def _share(self, q: Values, state: State, action: int) -> float:
        if not self.is_scaled:
            return q.step_share(state, action)
        squares = 0.0
        for index in range(q.n_weights(state, action)):
            squares += q.gradient(state, action, index)[2] ** 2
        return 1 / squares if squares else 0.0

    def _fill(self, q: Values, state: State) -> int:
        """Work out `chances`, and return how many they are."""
        chances, count, most, total = self.chances, q.n_legal(state), -math.inf, 0.0
        filled, step = self.filled, self.clock.steps + 1
        if self.reuses and filled.step == step and filled.state == u64(state):
            return count
        filled.state, filled.step = u64(state), step
        self.preferences.list_values(q, state, chances)
        for index in range(u64(count)):
            most = max(most, chances[index])
        for index in range(u64(count)):
            chances[index] = 1.0 if chances[index] == most else math.exp(chances[index] - most)
            total += chances[index]
        if not total >= 1:
            raise ValueError("one of the actor's preferences is NaN")
        for index in range(u64(count)):
            chances[index] /= total
        return count
