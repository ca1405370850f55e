"""Policies that take and give the environment's own observations and actions."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from tdkit import lazy_polars as pl
from tdkit.errors import InputError, UnseenStateWarning, check_count
from tdkit.files import PathLike
from tdkit.stores import ValueFunction
from tdkit.stores.frames import States, labels, state_columns
from tdkit.tables import write_table
from tdkit.tables.html import summary_html
from tdkit.worlds.live.adapter import any_allowed
from tdkit.worlds.masks import check_mask
from tdkit.worlds.numbering import Numbering, Observation, mask_within
from tdkit.worlds.world import Mask, World

if TYPE_CHECKING:
    from tdkit.policies.given import AnyPolicy


@dataclass(eq=False, repr=False)
class Policy:
    """Greedy over a value function, or drawn from an actor. As an array, it is its `actions`.

    With chance `epsilon` it takes a random legal action, and as in training it then breaks ties
    at random too.
    """

    world: World
    values: ValueFunction
    epsilon: float = 0.0
    rng: np.random.Generator | None = None  # for the draws that a call makes
    _has_warned: bool = field(default=False, init=False)

    def __call__(self, observation: Observation, mask: object = None) -> Observation:
        """The greedy action, or one that is drawn if it `is_stochastic`.

        Where states have no numbers, the first that it has not `seen` warns.
        An array of a simulator's states gives an array of actions, and takes a mask for each.
        """
        if (batch := _batch_in(observation, self.world)) is not None:
            return self._each(batch, mask)
        flags = self._flags(observation, mask)
        is_drawn = self.is_stochastic
        if (
            not is_drawn
            and (chance := self.randomness(observation))
            and self._rng.random() < chance
        ):
            legal = self.world.legal_in(observation) if flags is None else flags
            return self.world.actions.value(any_allowed(legal, self.world.n_actions, self._rng))
        if is_drawn:
            legal = self.world.legal_in(observation) if flags is None else flags
            best = self.values.draw(observation, legal, False, self._rng, 0)
        else:
            best = self.values.best(observation, flags)
        action = self.world.actions.value(best)
        # Among equal values the first action is taken, so most choices need no second look.
        is_plain = flags is None and not self.world.masked and self.world.afterstate_dtype is None
        may_guess = (
            not self._has_warned
            and not (best and is_plain and not is_drawn)
            and self.world.is_keyed
        )
        if may_guess and self.values.guesses(observation):
            self._has_warned = True
            warnings.warn(
                f"The policy has no experience of state {observation!r}, so its action there, "
                f"{action!r}, is arbitrary; give a rule for such states with "
                "policy.with_fallback(rule), or test them with policy.seen(state).",
                UnseenStateWarning,
                stacklevel=2,
            )
        return action

    def with_fallback(self, rule: "AnyPolicy") -> "Policy":
        """This policy where it has `seen` the state, and `rule` elsewhere.

        Args:
            rule: in any form that `evaluate` takes.
        """
        from tdkit.policies.fallback import WithFallback  # which is made of this class

        return Policy(
            self.world, WithFallback(self.world, self.values, rule), self.epsilon, self.rng
        )

    def probabilities(self, observation: Observation, mask: object = None) -> np.ndarray:
        """The chance of each action, in the order of their numbers."""
        flags = self._flags(observation, mask)
        shares = self.values.shares(observation, flags, self.epsilon > 0)
        legal = self.world.legal_in(observation) if flags is None else flags
        return self._explored(shares, np.ones(len(shares), bool) if legal is None else legal)

    def action_values(self, state: Observation) -> np.ndarray:
        """Each action's estimated value. Illegal actions are -inf."""
        return self.values.action_values(state)

    def seen(self, observation: Observation) -> bool:
        """Whether the policy has any experience of this state. If not, its action is a guess."""
        return self.values.seen(observation)

    @property
    def is_stochastic(self) -> bool:
        """Whether it draws its actions from an actor's `probabilities`."""
        return self.values.is_stochastic

    @property
    def actions(self) -> np.ndarray:
        """Each state's action number: the likeliest, if it `is_stochastic`."""
        return self.values.table().actions

    @property
    def v(self) -> np.ndarray:
        """Each state's estimated value."""
        return self.values.table().v

    def table(self, states: States = None) -> "pl.DataFrame":
        """The state, or its named parts, with action and value; if learned, with `seen` too.

        Where features stand for countless states, it is for `states`, or else for an even grid.
        """
        return self.values.frame(states)

    def to_csv(self, path: PathLike) -> None:
        """Write `table()`. A name that ends in .tsv, .xlsx or .parquet gives that format."""
        write_table(self.table(), path)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.actions, dtype, copy=copy)

    def __repr__(self) -> str:
        learned = self.values.origin
        features = f", from {learned.store.features}" if learned and learned.store.features else ""
        kind = "Stochastic policy" if self.is_stochastic else "Policy"
        return f"<{kind} for {self.world.name}{features}>"

    def _repr_html_(self) -> str | None:
        if (learned := self.values.origin) and not learned.store.has_table:
            return None
        return summary_html({"Policy for": self.world.name}, self.table())

    # What a world that follows it uses. Actions go by their numbers here.

    @property
    def source(self) -> object:
        """The user's code behind it, or None."""
        return self.values.source

    def randomness(self, observation: Observation) -> float:
        """The chance that a random fallback acts in this state."""
        return self.values.randomness(observation)

    def best(self, observation: Observation, mask: Mask = None) -> int:
        """The number of the greedy action."""
        return self.values.best(observation, mask)

    def draw(
        self, observation: Observation, mask: Mask, rng: np.random.Generator, t: int = 0
    ) -> int:
        """The number of an action that is drawn with its `probabilities`."""
        if self.epsilon and rng.random() < self.epsilon:
            return any_allowed(mask, self.world.n_actions, rng)
        return self.values.draw(observation, mask, self.epsilon > 0, rng, t)

    def matrix(self, legal: np.ndarray, states: Numbering | None = None) -> np.ndarray:
        """The `probabilities` in `states`, or in all, where the `legal` actions are allowed."""
        if self.epsilon == 1:
            return self._explored(np.zeros(legal.shape), legal)
        shares = self.values.share_table(states or self.world.states, legal, self.epsilon > 0)
        return self._explored(shares, legal)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return self.rng or np.random.default_rng(0)

    def _each(self, states: np.ndarray, given: object) -> np.ndarray:
        actions, masks = self.world.actions, None if given is None else np.asarray(given, bool)
        if masks is not None and masks.shape != (len(states), actions.size):
            raise InputError(
                f"The masks have shape {masks.shape}; give {(len(states), actions.size)}, which is "
                "a flag for each state and action."
            )
        if (best := self.values.best_of_each(states, masks)) is None:
            each = [None] * len(states) if masks is None else masks
            found = (self(tuple(state), mask) for state, mask in zip(states, each, strict=True))
            best = np.fromiter(map(actions.index, found), int)
        values = [actions.value(number) for number in range(actions.size)]
        is_uniform = len({(type(value), np.shape(value)) for value in values}) == 1
        return (np.array(values) if is_uniform else np.fromiter(values, object))[best]

    def _explored(self, shares: np.ndarray, legal: np.ndarray) -> np.ndarray:
        at_random = legal / legal.sum(axis=-1, keepdims=True)
        return np.asarray(self.epsilon * at_random + (1 - self.epsilon) * shares)

    def _flags(self, observation: Observation, mask: object) -> Mask:
        if mask is None and self.world.masked and self.world.model is None:
            mask = mask_within(observation)
        return None if mask is None else check_mask(mask, self.world.actions)


def _batch_in(given: object, world: World) -> np.ndarray | None:
    """A row of numbers for each state, if `given` lists states of a simulator."""
    if not isinstance(given, np.ndarray | list) or not (form := world.form()):
        return None
    try:
        states = np.asarray(given)
    except ValueError:  # one state, of uneven parts
        return None
    count, one = len(form.elements), form.shape or (len(form.elements),) * bool(form.parts)
    if states.shape == one or not states.ndim or states.shape[1:] not in (one, (count,)):
        return None
    return states.reshape(len(states), count)


@dataclass(frozen=True, eq=False, repr=False)
class TimedPolicy:
    """An action for each state and each step of a limited time."""

    world: World
    actions: np.ndarray  # (horizon, states)

    def __call__(self, observation: Observation, t: int) -> Observation:
        """The action after `t` steps."""
        state = self.world.states.checked_index(observation, "observation")
        t = check_count("t", t, 0, len(self.actions) - 1)
        return self.world.actions.value(int(self.actions[t, state]))

    def table(self) -> "pl.DataFrame":
        """t, state and action."""
        t, state = np.indices(self.actions.shape).reshape(2, -1)
        states = {n: column.gather(state) for n, column in state_columns(self.world.states).items()}
        actions = labels(self.world.actions).gather(self.actions.ravel())
        return pl.DataFrame({"t": t, **states, "action": actions})

    def to_csv(self, path: PathLike) -> None:
        """Write `table()`, as any policy's is written."""
        write_table(self.table(), path)

    def __repr__(self) -> str:
        return f"<TimedPolicy for {self.world.name}, {len(self.actions):,} steps>"
