"""Any form in which a user gives a policy, made into a `Policy`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType

import numpy as np

from tdkit.errors import InputError, check_number
from tdkit.jit.identity.origins import is_ours
from tdkit.mdp.model.checks import SUM_TOLERANCE
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.stores import ValueFunction
from tdkit.stores.value_function import draw_from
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
    """A function gives the action or each action's probability. An illegal one is a mistake."""

    def __init__(self, world: World, function: Callable[..., object], timed: bool = False) -> None:
        super().__init__(world)
        self._function, self._timed = function, timed
        self.source = function if isinstance(function, FunctionType | functools.partial) else None

    @functools.cached_property
    def is_stochastic(self) -> bool:  # type: ignore[override]
        """A simulator's compiled code has to know beforehand, so a first state is tried."""
        with contextlib.suppress(Exception):  # any fault shows again when the policy is used
            starts = self.world.sample(1, False) if self.world.form() else []
            return bool(starts) and isinstance(self._answer(starts[0], None), np.ndarray)
        return False

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        if isinstance(answer := self._answer(state, mask, t), int):
            return answer
        if self.world.form() and not self.is_stochastic:
            raise InputError(
                "The policy gives probabilities only in some states; give them in every state."
            )
        return int(answer.argmax())

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        if isinstance(answer := self._answer(state, mask), int):
            return 1.0 * (np.arange(self.world.n_actions) == answer)
        return answer

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        answer = self._answer(state, mask, t)
        return answer if isinstance(answer, int) else draw_from(answer, rng)

    def share_table(self, states: Numbering, legal: np.ndarray, splits_ties: bool) -> np.ndarray:
        table = np.zeros(legal.shape)
        for number in range(len(legal)):
            if isinstance(answer := self._answer(states.value(number), None), int):
                table[number, answer] = 1
            else:
                table[number] = answer
        return _Tabulated(self.world, table).share_table(states, legal, False)

    def _answer(self, state: Observation, mask: Mask, t: int = 0) -> int | np.ndarray:
        """An action's number, or a row of probabilities."""
        world, state = self.world, self.world.shown(state)
        given = self._function(state, t) if self._timed else self._function(state)
        try:
            action = int(world.actions.index(given))
        except (LookupError, TypeError, ValueError, OverflowError):
            if (row := _numbers(given)).shape != (world.n_actions,):
                return world.actions.checked_index(given, "action")  # which says what is wrong
            if not (row.min() >= 0 and abs(row.sum() - 1) <= SUM_TOLERANCE):
                raise _not_probabilities(state, row) from None
            for action in () if mask is None else np.flatnonzero(row).tolist():
                allowed(world, action, state, mask)
            return np.asarray(row / row.sum())
        return allowed(world, action, state, mask)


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


def _numbers(given: object) -> np.ndarray:
    """Empty if it is no array of numbers."""
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        return np.zeros(0)


def _not_probabilities(state: object, row: np.ndarray) -> InputError:
    return InputError(
        f"The policy's probabilities for state {state!r} sum to {row.sum():g}; give ones that are "
        "not negative, and sum to 1."
    )


def _checked_array(world: World, policy: object) -> np.ndarray:
    shape = world.states.size, world.n_actions
    table = _numbers(policy)
    if table.shape == shape[:1] and np.isin(table, np.arange(world.n_actions)).all():
        return table.astype(int)
    if table.shape == shape:
        if model := world.model:  # what is done after the end makes no difference
            unused = model.at_rest(or_ending=True) & ~table.any(axis=1)
            any_action = model.legal / model.legal.sum(axis=1, keepdims=True)
            table = np.where(unused[:, None], any_action, table)
        faulty = ~((table >= 0).all(axis=1) & np.isclose(table.sum(axis=1), 1))
        for state in np.flatnonzero(faulty)[:1].tolist():
            raise _not_probabilities(world.states.label(state), table[state])
        return table
    raise InputError(
        f"A policy must be a function, {shape[0]:,} action numbers from 0 to {shape[1] - 1}, "
        f"or probabilities of shape {shape} whose rows sum to 1."
    )
