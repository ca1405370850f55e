"""Any form in which a user gives a policy, made into a `Policy`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType

import numpy as np

from tdkit.errors import InputError, check_number
from tdkit.jit.identity.origins import is_ours
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.stores import ValueFunction
from tdkit.worlds.numbering import Listed, Numbering, Observation, hashable
from tdkit.worlds.world import Mask, World

Function = Callable[[Observation], object]
AnyPolicy = Policy | TimedPolicy | Function | Mapping | np.ndarray | list | str


def as_policy(world: World, given: AnyPolicy, epsilon: float = 0.0) -> Policy:
    """With chance `epsilon`, a random legal action replaces the given one."""
    epsilon, given = check_number("epsilon", epsilon, 0, 1), called_if_method(given)
    if isinstance(given, str):
        if given != "random":
            raise InputError(f'The only policy with a name is "random", not {given!r}.')
        return Policy(world, ValueFunction(world), 1.0)
    return Policy(world, _values(world, given), epsilon)


def called_if_method(policy: AnyPolicy) -> AnyPolicy:
    """`result.policy` with no brackets would otherwise take each state for a run's number."""
    if inspect.ismethod(policy) and is_ours(policy.__module__) and policy.__name__ == "policy":
        return policy()
    return policy


def _values(world: World, given: AnyPolicy) -> ValueFunction:
    if isinstance(given, Policy) and (
        given.values.origin or given.world.form() or not world.n_states
    ):
        # The two worlds share no numbering, so it goes by the states themselves.
        theirs, ours = given.world.actions, world.actions
        by_value = (
            isinstance(theirs, Listed) and isinstance(ours, Listed) and theirs.names != ours.names
        )
        if theirs.size == ours.size and not by_value:
            return given.values
        if given.is_stochastic:
            raise InputError(f"The policy is for {given.world!r}; use a world with its actions.")
        if by_value or not (given.values.origin and given.values.origin.store.features):
            return _Prescribed(world, lambda state: theirs.value(given.best(state)))
    if isinstance(given, Policy | TimedPolicy):
        has_other_states = given.world.n_states != world.n_states and not world.form()
        if has_other_states or given.world.n_actions != world.n_actions:
            raise InputError(f"The policy is for {given.world!r}; use it on its own world.")
        return given.values if isinstance(given, Policy) else _Prescribed(world, given, True)
    if isinstance(given, Mapping):
        return _Prescribed(world, functools.partial(_look_up, given))
    if "policy" in dir(given):
        raise InputError(f"A {type(given).__name__} is not a policy; pass its policy.")
    if callable(given):
        return _Prescribed(world, given)
    if not world.n_states:
        raise InputError("These states have no numbers; give a function of the state.")
    return _Tabulated(world, _checked_array(world, given))


class _Prescribed(ValueFunction):
    """A function names the action, so there are no ties, and an illegal one is a mistake."""

    def __init__(self, world: World, function: Callable[..., object], timed: bool = False) -> None:
        super().__init__(world)
        self._function, self._timed = function, timed
        self.source = function if isinstance(function, FunctionType | functools.partial) else None

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        state = self.world.shown(state)
        action = self._function(state, t) if self._timed else self._function(state)
        return allowed(self.world, self.world.actions.checked_index(action, "action"), state, mask)

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        return super().shares(state, mask, False)

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        return self.best(state, mask, t)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        actions = np.array([self.best(states.value(number)) for number in range(len(legal))])
        return _Tabulated(self.world, actions).share_table(states, legal, False)


class _Tabulated(ValueFunction):
    """An action number, or a row of probabilities, for each state."""

    def __init__(self, world: World, rows: np.ndarray) -> None:
        super().__init__(world)
        self._rows = rows

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        return allowed(self.world, int(self.shares(state, mask, False).argmax()), state, mask)

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        row = self._rows[self.world.states.checked_index(state, "observation")]
        return np.asarray(row if row.ndim else 1.0 * (np.arange(self.world.n_actions) == row))

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        row = self._rows[self.world.states.checked_index(state, "observation")]
        action = int(rng.choice(len(row), p=row / row.sum()) if row.ndim else row)
        return allowed(self.world, action, state, mask)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        rows = self._rows
        table = rows if rows.ndim == 2 else np.arange(legal.shape[1]) == rows[:, None]
        for state, action in np.argwhere((table > 0) & ~legal)[:1].tolist():
            allowed(self.world, action, states.label(state), legal[state])
        return table


def allowed(world: World, action: int, state: Observation, mask: Mask) -> int:
    """`action`, which a user's policy has chosen, unless it is illegal."""
    if mask is not None and not mask[action]:
        raise InputError(
            f"The policy takes action {world.actions.label(action)!r} in state {state!r}, "
            "where it is illegal; give it no chance there."
        )
    return action


def _look_up(policy: Mapping, state: Observation) -> object:
    if (key := hashable(state)) in policy:
        return policy[key]
    if isinstance(state, np.ndarray) and (flat := hashable(state.ravel())) in policy:
        return policy[flat]
    raise InputError(f"The policy has no action for state {key!r}; add one.")


def _checked_array(world: World, policy: object) -> np.ndarray:
    shape = world.states.size, world.n_actions
    try:
        table = np.asarray(policy, float)
    except (TypeError, ValueError):
        table = np.zeros(0)
    if table.shape == shape[:1] and np.isin(table, np.arange(world.n_actions)).all():
        return table.astype(int)
    if table.shape == shape:
        if model := world.model:  # what is done after the end makes no difference
            unused = model.at_rest(or_ending=True) & ~table.any(axis=1)
            any_action = model.legal / model.legal.sum(axis=1, keepdims=True)
            table = np.where(unused[:, None], any_action, table)
        faulty = ~((table >= 0).all(axis=1) & np.isclose(table.sum(axis=1), 1))
        for state in np.flatnonzero(faulty)[:1].tolist():
            raise InputError(
                f"The policy's probabilities for state {world.states.label(state)!r} sum to "
                f"{table[state].sum():g}; give ones that are not negative, and sum to 1."
            )
        return table
    raise InputError(
        f"A policy must be a function, {shape[0]:,} action numbers from 0 to {shape[1] - 1}, "
        f"or probabilities of shape {shape} whose rows sum to 1."
    )
