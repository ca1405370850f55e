"""What a policy earns: exactly where there is a model, and by rollouts where there is not."""

from dataclasses import dataclass, replace

import numpy as np

from tdkit import lazy_polars as pl
from tdkit import mdp
from tdkit.errors import InputError, check_count
from tdkit.grading.explore import whole_model
from tdkit.grading.play import Task
from tdkit.grading.rollouts import NO_LIMIT, doubts, player_of, roll_out, summarised
from tdkit.policies.given import AnyPolicy, as_policy
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.stores.frames import state_columns
from tdkit.worlds.make import Source, make
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.world import World


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` finds."""

    world: World
    gamma: mdp.Gamma
    start_value: float  # under "average", the reward per unit of time
    end_probability: float  # that an episode terminates; if sampled, before it is cut off
    v: np.ndarray | None = None  # only from a model
    # 95% by rollouts, if it is finite. On a simulator's model, it holds all of the model's error.
    interval: tuple[float, float] | None = None
    episodes: int | None = None  # how many were sampled; under "average", replications
    notes: tuple[str, ...] = ()  # what the numbers leave unsaid
    samples: int = 0  # for each state, if the model was sampled
    reached: Numbering | None = None  # a simulator's states

    @property
    def exact(self) -> bool:
        """Whether it is from an exact model."""
        return self.v is not None and not self.samples

    @property
    def states(self) -> list[Observation]:
        """What the entries of `v` stand for. For a simulator, those that the policy reaches."""
        states = self.reached or self.world.states
        return [states.value(number) for number in range(states.size)]

    @property
    def basis(self) -> str:
        """Where the numbers come from, in words."""
        if self.episodes:
            return f"from {self.episodes:,} rollouts"
        return f"from a model sampled on {self.samples:,} draws" if self.samples else "exact"

    def table(self) -> "pl.DataFrame":
        """Each state's value, from a model."""
        if self.v is None:
            raise InputError("Rollouts give no value for each state; use start_value.")
        return pl.DataFrame(state_columns(self.reached or self.world.states) | {"value": self.v})

    def __repr__(self) -> str:
        objective = mdp.Objective.of(self.gamma)
        how = self.basis if self.episodes is None else "some episodes never end"
        if self.interval and self.samples:
            how = f"± {self.interval[1] - self.start_value:.1g}, {how}"
        elif self.interval and self.episodes:
            low, high = self.interval
            unit = "replications" if objective.is_average else "episodes"
            how = f"95% interval {low:.6g} to {high:.6g}, {self.episodes:,} {unit}"
        line = f"<Evaluation at gamma {objective}: {self.start_value:.6g} ({how})>"
        return "\n".join([line, *self.notes])


def evaluate(
    world: Source,
    policy: AnyPolicy,
    gamma: mdp.Gamma | None = None,
    *,
    horizon: int | None = None,
    epsilon: float = 0.0,
    episodes: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """The expected discounted return of `policy` from the start, or its long-run reward.

    Args:
        policy: from a result or a solution; a function or dict of the observation; an array of
            action numbers, or of probabilities for each state; or "random".
        gamma: a discount, or "average" for the long-run reward per unit of time.
        horizon: count only this many steps. Without a table, the time limit does so too. Under
            "average", an episode starts again after so many steps.
        epsilon: take a random legal action this often. As in training, a policy that has values
            then breaks their ties at random too.
        episodes, seed: for rollouts, which `episodes` asks for even where a simulator's model is
            cheap to derive. Under "average", `episodes` counts replications.
    """
    made = make(world)
    objective, given = made.objective(gamma), as_policy(made, policy, epsilon)
    horizon = None if horizon is None else check_count("horizon", horizon)
    if timed := policy if isinstance(policy, TimedPolicy) else None:
        if epsilon or (horizon or 0) > len(timed.actions):
            raise InputError("A policy for a horizon takes no epsilon, and no longer horizon.")
        horizon = horizon or len(timed.actions)
    if model := made.model:
        table = timed.actions if timed else given.matrix(model.legal)
        worth = mdp.evaluate(model, table, objective, horizon=horizon, timed=bool(timed))
        return replace(_from_model(made, objective, worth), samples=model.samples)
    episodes = None if episodes is None else check_count("episodes", episodes, 2)
    seed, task = check_count("seed", seed, 0, 2**128), Task(made, objective, horizon)
    if made.form() and (timed or not (episodes or made.continuous or made.features)):
        found = _on_simulator(made.as_now(False), timed or given, objective, horizon)
        if found:
            return found
    played = roll_out(player_of(task, given, seed), seed, episodes)
    (mean, interval), ended = summarised(played.samples), float(played.ended.mean())
    notes = tuple(doubts(task, [played], mean))
    return Evaluation(made, objective.given, mean, ended, None, interval, len(played.draws), notes)


def _from_model(world: World, objective: mdp.Objective, worth: mdp.Worth) -> Evaluation:
    value, ended = worth.start_value, worth.end_probability
    notes = (NO_LIMIT,) * (objective.can_be_unbounded and not np.isfinite(value))
    return Evaluation(world, objective.given, value, ended, worth.v, notes=notes)


def _on_simulator(
    world: World, policy: Policy | TimedPolicy, objective: mdp.Objective, horizon: int | None
) -> Evaluation | None:
    """None if rollouts have to do it."""
    from tdkit.grading.derived import follow_cheaply, follow_in_time

    if world.time_limit and not objective.is_average:
        horizon = min(horizon or world.time_limit, world.time_limit)
    if isinstance(policy, TimedPolicy):
        derived, worth, error = follow_in_time(
            whole_model(world, objective), policy, objective, horizon
        )
    elif found := follow_cheaply(world, policy, objective, horizon):
        derived, worth, error = found
    else:
        return None
    value = worth.start_value
    return replace(
        _from_model(world, objective, worth),
        v=worth.v[derived.order],
        interval=(value - error, value + error) if np.isfinite(value) else None,
        samples=derived.samples,
        reached=derived.states,
    )
