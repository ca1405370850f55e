"""What stands between the loop and a user's rule, whose mistakes must not corrupt memory."""

from typing import Any, NamedTuple

from tdkit.jit import Stream, i64, u64
from tdkit.jit.faithful.generator import Generator
from tdkit.methods.differential import Metered
from tdkit.methods.step import RulePart, Step
from tdkit.values import ActionValues, State, StorePart, Values
from tdkit.values.protocols import Rng

# A user's handle is the store's, with its generation from this bit up, so that an old one shows.
HANDLE_BITS = 40
_GENERATIONS = 2**20


class CheckedValues(NamedTuple):
    """The `q` of a user's rule: any store, with every index tested."""

    store: StorePart | Metered
    n_actions: int
    n_rows: int  # of weights
    has_twins: bool
    on_afterstates: bool

    def value(self, state: State, action: int) -> float:
        return self.store.value(self._pair(state, action), action)

    def best(self, state: State) -> float:
        return self.store.best(self._state(state))

    def greedy(self, state: State, rng: Rng) -> int:
        return self.store.greedy(self._state(state), rng)

    def ties(self, state: State) -> int:
        return self.store.ties(self._state(state))

    def n_legal(self, state: State) -> int:
        return self.store.n_legal(self._state(state))

    def nth_legal(self, state: State, index: int) -> int:
        if not 0 <= index < self.n_legal(state):
            raise IndexError("A rule asked for more legal actions than the state has.")
        return self.store.nth_legal(self._state(state), index)

    def number(self, state: State) -> int:
        return self.store.number(self._state(state))

    def state_visits(self, state: State) -> int:
        return self.store.state_visits(self._state(state))

    def move(self, state: State, action: int, target: float) -> None:
        self.store.move(self._pair(state, action), action, target)

    def twin(self, state: State, which: int) -> State:
        own = self._state(state)
        if not (self.has_twins and 0 <= which <= 1) or own % u64(3):  # a twin has none of its own
            raise IndexError("A rule that sets has_twins = True has twins 0 and 1.")
        return self.handle(self.store.twin(own, which))

    def move_twin(self, state: State, which: int, action: int, target: float) -> None:
        self.twin(state, which)
        self.store.move_twin(self._pair(state, action), which, action, target)

    def n_features(self, state: State) -> int:
        if self.on_afterstates:
            raise IndexError("On afterstates, a move has features and a state has none.")
        return self.n_weights(state, 0)

    def feature(self, state: State, index: int) -> int:
        """The row that holds the feature's weights."""
        self.n_features(state)
        return self.gradient(state, 0, index)[0]

    def n_weights(self, state: State, action: int) -> int:
        return self.store.n_weights(self._pair(state, action), action)

    def gradient(self, state: State, action: int, index: int) -> tuple[int, int, float]:
        if not 0 <= index < self.n_weights(state, action):
            raise IndexError("A rule asked for more features than the state has.")
        return self.store.gradient(self._state(state), action, index)

    def vector(self, state: State, action: int) -> Any:
        return self.store.vector(self._pair(state, action), action)  # type: ignore[union-attr]

    def step_share(self, state: State, action: int) -> float:
        return self.store.step_share(self._pair(state, action), action)

    def count_visit(self, state: State, action: int) -> None:
        self.store.count_visit(self._pair(state, action), action)

    def step_size(self, row: int, column: int) -> float:
        self._check_weight(row, column)
        return self.store.step_size(u64(row), u64(column))

    def nudge(self, row: int, column: int, amount: float) -> None:
        self._check_weight(row, column)
        self.store.nudge(u64(row), u64(column), amount)

    def handle(self, own: State) -> State:
        """The user's form of one of the store's own handles."""
        return i64(u64(own) | self._stamp(own))

    def _stamp(self, own: State) -> int:
        return u64(self.store.generation(own)) % u64(_GENERATIONS) << u64(HANDLE_BITS)

    def _state(self, state: State) -> State:
        own = u64(state) ^ self._stamp(u64(state) % u64(1 << HANDLE_BITS))
        if own >= u64(self.store.n_handles()):
            self.store.refuse_handle()
        return own

    def _pair(self, state: State, action: int) -> State:
        if u64(action) >= u64(self.n_actions):
            raise IndexError("A rule used an action that is out of range.")
        own = self._state(state)
        if not self.store.has_value(own, action):
            raise IndexError("A rule used an action that is not legal, and so has no afterstate.")
        return own

    def _check_weight(self, row: int, column: int) -> None:
        n_columns = 1 if self.on_afterstates else self.n_actions
        if u64(row) >= u64(self.n_rows) or u64(column) >= u64(n_columns):
            raise IndexError("A rule used a weight that does not exist.")


class CheckedChoice(NamedTuple):
    """The behaviour of a user's rule that has a `choose`."""

    rule: Any
    q: CheckedValues
    rng: Generator

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        chosen = self.rule.choose(self.q, self.q.handle(state), self.rng)
        for index in range(q.n_legal(state)):
            if chosen is not None and q.nth_legal(state, index) == chosen:
                return q.nth_legal(state, index)
        raise ValueError(
            "choose returned an action that is illegal in its state, or none; the legal actions "
            "are q.nth_legal(state, i) for each i below q.n_legal(state)"
        )


class Guard(NamedTuple):
    """Gives the rule a checked `q` and `rng` in place of the loop's, and plain integers."""

    rule: RulePart
    q: CheckedValues
    rng: Generator
    looks_ahead: bool

    def learn(self, q: Values, step: Step) -> None:
        self.rule.learn(self.q, Step(*self._numbers(step), step.policy, self.rng, step.rho))

    def end(self, q: Values, step: Step) -> None:
        self.rule.end(self.q, Step(*self._numbers(step), step.policy, self.rng, step.rho))

    def _numbers(self, step: Step) -> tuple[State, int, float, State, int, float, bool]:
        """Numba cannot return a whole step, which holds records."""
        state, action, reward, next_state, next_action, discount, terminated, _, _, _ = step
        state, next_state = self.q.handle(state), self.q.handle(next_state)
        next_action = next_action if self.looks_ahead else -1  # which `q` refuses
        return state, action, reward, next_state, next_action, discount, terminated
