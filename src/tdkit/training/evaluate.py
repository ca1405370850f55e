"""What a policy earns: exactly where there is a model, and by rollouts where there is not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit import mdp
from tdkit.errors import InputError, check_count, check_number
from tdkit.stats import mean_interval
from tdkit.training.policy import Policy, TimedPolicy, labels
from tdkit.training.rollouts import Chooser, roll_out
from tdkit.worlds.make import Source, make
from tdkit.worlds.numbering import check_mask, mask_within
from tdkit.worlds.world import LiveWorld, TableWorld, World

if TYPE_CHECKING:
    import polars as pl

AnyPolicy = Policy | TimedPolicy | Callable[[Any], Any] | np.ndarray | list[Any] | str


@dataclass(frozen=True, eq=False)
class Evaluation:
    world: World
    gamma: float
    start_value: float
    end_probability: float  # that an episode terminates; if sampled, before it is cut off
    v: np.ndarray | None = None  # only if exact
    interval: tuple[float, float] | None = None  # 95%, only if sampled
    episodes: int | None = None  # how many were sampled

    def table(self) -> "pl.DataFrame":
        """Each state's exact value."""
        import polars as pl

        if self.v is None:
            raise InputError("Rollouts give no value for each state; use start_value.")
        return pl.DataFrame({"state": labels(self.world.states), "value": self.v})

    def __repr__(self) -> str:
        how = "exact"
        if self.interval:
            low, high = self.interval
            how = f"95% interval {low:.4g} to {high:.4g}, {self.episodes:,} episodes"
        return f"<Evaluation at gamma {self.gamma:g}: {self.start_value:.6g} ({how})>"


def evaluate(
    world: Source,
    policy: AnyPolicy,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    epsilon: float = 0.0,
    episodes: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """The expected discounted return of `policy` from the start.

    Args:
        policy: from a result or a solution; a function of the observation; an array of action
            numbers, or of probabilities for each state; or "random".
        horizon: count only this many steps. Rollouts also stop at the world's time limit.
        epsilon: take a random legal action this often. As in training, a policy that has values
            then breaks their ties at random too.
        episodes, seed: for rollouts.
    """
    made = make(world)
    gamma, epsilon = made.discount(gamma), check_number("epsilon", epsilon, 0, 1)
    horizon = None if horizon is None else check_count("horizon", horizon)
    if isinstance(policy, str):
        if policy != "random":
            raise InputError(f'The only policy with a name is "random", not {policy!r}.')
        epsilon = 1.0
    if isinstance(policy, Policy | TimedPolicy):
        _check_same_numbers(policy.world, made)
    if isinstance(policy, TimedPolicy):
        if epsilon or (horizon or 0) > len(policy.actions):
            raise InputError("A policy for a horizon takes no epsilon, and no longer horizon.")
        horizon = horizon or len(policy.actions)
    if isinstance(made, TableWorld):
        table, timed = _as_table(made, policy, epsilon), isinstance(policy, TimedPolicy)
        worth = mdp.evaluate(made.model, table, gamma, horizon=horizon, timed=timed)
        return Evaluation(made, gamma, worth.start_value, worth.end_probability, v=worth.v)
    assert isinstance(made, LiveWorld)
    episodes = None if episodes is None else check_count("episodes", episodes, 2)
    rng = np.random.default_rng(check_count("seed", seed, 0, 2**128))
    played = roll_out(made, chooser(made, policy, epsilon, rng), gamma, horizon, episodes, rng)
    mean, low, high = map(float, mean_interval(played.discounted))
    ended = float(played.terminated.mean())
    return Evaluation(
        made, gamma, mean, ended, interval=(low, high), episodes=len(played.terminated)
    )


def _check_same_numbers(own: World, other: World) -> None:
    if (own.n_states, own.n_actions) != (other.n_states, other.n_actions):
        raise InputError(f"The policy is for {own!r}, not {other!r}; evaluate it on its own world.")


def _as_table(world: TableWorld, policy: AnyPolicy, epsilon: float) -> Any:
    legal = world.model.legal
    if isinstance(policy, str):
        table = legal.argmax(axis=1)
    elif isinstance(policy, TimedPolicy):
        return policy.actions
    elif isinstance(policy, Policy) and epsilon:
        return mdp.epsilon_greedy(policy.q, legal, epsilon)
    elif isinstance(policy, Policy):  # as if called with each state's mask
        fallback = np.where(legal, np.nan_to_num(policy.q), -np.inf).argmax(axis=1)
        table = np.where(legal[np.arange(len(legal)), policy.actions], policy.actions, fallback)
    elif callable(policy):
        choices = (policy(world.states.value(state)) for state in range(world.n_states))
        table = np.array([world.actions.checked_index(choice, "action") for choice in choices])
    else:
        table = _checked_array(world, policy)
    if not epsilon:
        return table
    chances = np.arange(world.n_actions) == table[:, None] if table.ndim == 1 else table
    return (1 - epsilon) * chances + epsilon * legal / legal.sum(axis=1, keepdims=True)


def _checked_array(world: World, policy: Any) -> np.ndarray:
    shape = world.n_states, world.n_actions
    try:
        table = np.asarray(policy, float)
    except (TypeError, ValueError):
        table = np.zeros(0)
    if table.shape == shape[:1] and np.isin(table, np.arange(world.n_actions)).all():
        return table.astype(int)
    if table.shape == shape and (table >= 0).all() and np.allclose(table.sum(axis=1), 1):
        return table
    raise InputError(
        f"A policy must be a function, {shape[0]:,} action numbers from 0 to {shape[1] - 1}, "
        f"or probabilities of shape {shape} whose rows sum to 1."
    )


def chooser(
    world: LiveWorld, policy: AnyPolicy, epsilon: float, rng: np.random.Generator
) -> Chooser:
    """`policy` as a function of the observation, its mask and the time."""
    states, actions, decode = world.states, world.actions, world.actions.decoder()
    table = None if isinstance(policy, str) or callable(policy) else _checked_array(world, policy)

    def any_of(allowed: np.ndarray) -> Any:
        numbers = allowed.nonzero()[0]
        return decode(int(numbers[rng.integers(len(numbers))]))

    def choose(observation: Any, mask: Any, t: int) -> Any:
        if world.masks and mask is None:
            mask = mask_within(observation)
        if epsilon:
            allowed = np.ones(actions.size, bool) if mask is None else check_mask(mask, actions)
            if rng.random() < epsilon:
                return any_of(allowed)
            if isinstance(policy, Policy):
                q = policy.q[states.checked_index(observation, "observation")]
                return any_of(allowed & (q == q[allowed].max()))
        if isinstance(policy, TimedPolicy):
            return policy(observation, t)
        if isinstance(policy, Policy):
            return policy(observation, mask)
        if table is None:
            return policy(observation)  # type: ignore[operator]
        row = table[states.checked_index(observation, "observation")]
        return decode(int(row if table.ndim == 1 else rng.choice(len(row), p=row / row.sum())))

    return choose
