"""The exact optimum of a world that has a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tdkit import mdp
from tdkit.files import PathLike
from tdkit.grading.explore import whole_model
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.stores import TableValues
from tdkit.tables.cells import cell
from tdkit.tables.html import summary_html
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.make import Source, make
from tdkit.worlds.numbering import Observation
from tdkit.worlds.world import World

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """With a horizon, `v` and `q` are those before the first step."""

    world: World
    gamma: mdp.Gamma
    horizon: int | None
    v: np.ndarray
    q: np.ndarray
    policy: Policy | TimedPolicy
    start_value: float
    # No entry of `v` is further than this from the truth. Under "average", or with a sampled
    # model, it is for `start_value`, and a sampling error in it holds with a confidence of 99.5%.
    error_bound: float
    method: str
    first_policy: Policy  # the policy; with a horizon, that of the first step
    samples: int  # for each state and action, if the model was sampled; otherwise 0

    @property
    def exact(self) -> bool:
        """False if the model was sampled from a simulator."""
        return not self.samples

    @property
    def states(self) -> list[Observation]:
        """What the entries of `v` and the rows of `q` stand for."""
        states = self.first_policy.values.table().states
        return [states.value(number) for number in range(states.size)]

    @property
    def basis(self) -> str | None:
        """A sampled model, in words."""
        return f"sampled on {self.samples:,} draws, so not exact" if self.samples else None

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The values with the policy, saved to `path` if it is given."""
        from tdkit.plots import plot_solution

        return plot_solution(self, path)

    def _repr_html_(self) -> str:
        facts = {"World": str(self.world), "Model": self.basis}
        facts |= {"Gamma": cell(self.gamma), "Horizon": cell(self.horizon)}
        facts["Start value"] = f"{cell(self.start_value)} ± {self.error_bound:.1g}"
        return summary_html(facts, self.first_policy.table())

    def __repr__(self) -> str:
        gamma = self.gamma
        if isinstance(gamma, float):
            gamma = np.format_float_positional(gamma, trim="-")  # near 1, every digit counts
        return (
            f"<Solution of {self.world.name} at gamma {gamma}: "
            f"start value {self.start_value:.6g} ± {self.error_bound:.1g}"
            + (f", {self.basis}>" if self.basis else ">")
        )


def solve(
    world: Source,
    gamma: mdp.Gamma | None = None,
    *,
    method: str = "auto",
    horizon: int | None = None,
    tolerance: float = 1e-9,
    epsilon: float = 0.0,
) -> Solution:
    """Find the optimal values and a policy that earns them.

    A simulator's model is derived from its `step`. It is an error if the values cannot be proved to
    within `tolerance`, or to three digits.

    Args:
        method: "auto", "value-iteration" or "policy-iteration".
        horizon: plan for this many steps. The policy then takes `(observation, t)`.
        tolerance: the error bound to aim for.
        epsilon: find the best policy that acts at random this often.
    """
    made = make(world)
    objective = made.objective(gamma)

    def best(model: mdp.MDP) -> mdp.Plan:
        return mdp.plan(
            model, objective, method=method, horizon=horizon, tolerance=tolerance, epsilon=epsilon
        ).checked()

    if model := made.model:
        plan, numbered = best(model), made
        first = Policy(made, TableValues(made, made.states, plan.q, _first_actions(plan)))
        samples = model.samples
    else:
        from tdkit.stores.filling import solved_values

        plan, states, legal, samples = _on_simulator(
            made := made.as_now(True), objective, horizon, best
        )
        first = Policy(made, solved_values(made, plan.q, legal, _first_actions(plan), states.keys))
        numbered = replace(made, states=states)
    policy = first if horizon is None else TimedPolicy(numbered, plan.actions)
    found = plan.v, plan.q, policy, plan.start_value, plan.error_bound, plan.method
    return Solution(made, objective.given, horizon, *found, first, samples)


def _first_actions(plan: mdp.Plan) -> np.ndarray:
    return plan.actions if plan.actions.ndim == 1 else plan.actions[0]


def _on_simulator(
    world: World, objective: mdp.Objective, horizon: int | None, best: Callable[[mdp.MDP], mdp.Plan]
) -> tuple[mdp.Plan, Keys, np.ndarray, int]:
    """The plan, the states and their legal actions in sorted order, and the number of samples."""
    from tdkit.grading.derived import sampling_errors, tail_error

    derived = whole_model(world, objective)
    plan = best(derived.model)
    [sampling] = sampling_errors(derived, [plan.start_value], lambda d: [best(d.model).start_value])
    error = plan.error_bound + sampling + tail_error(derived, objective, plan.v, horizon)
    keys, legal, samples = derived.keys, derived.model.legal, derived.samples
    del derived  # which is most of the memory
    order = (states := Keys.of(world, keys)).numbers.argsort()
    v, q, actions = plan.v[order], plan.q[order], plan.actions[..., order]
    return (
        replace(plan, v=v, q=q, actions=actions, error_bound=float(error)),
        states,
        legal[order],
        samples,
    )
