"""Plain reasons why learning fell short, each with its remedy."""

import numpy as np

from tdkit import mdp
from tdkit.training import curve
from tdkit.training.curve import Budget
from tdkit.training.estimates import Estimates

FEW_VISITS = 10


def explain(
    estimates: Estimates, budget: Budget, model: mdp.MDP, short: np.ndarray, best: np.ndarray
) -> list[str]:
    """`short` marks the runs that fall short of the optimal actions `best`."""
    if (unpaid := short & _unpaid(estimates, budget)).any():
        notes = [_no_reward(unpaid)]
        if unpaid.sum() == short.sum():
            return notes
    else:
        notes = []
    ending = mdp.end_probabilities(model, np.vstack([best, estimates.actions(short)]))
    endless = np.zeros_like(short)
    endless[short] = ending[1:] < ending[0] - 1e-6
    if endless.any():
        notes.append(_never_ends(endless))
    route = np.flatnonzero(mdp.reachable(model, best))
    visits = estimates.visits(short)[:, route, best[route]]
    if (rare := (visits < FEW_VISITS).mean()) > 0:
        notes.append(
            f"States were barely visited: on the optimal route, {_percent(rare)} of the best "
            f"actions were tried under {FEW_VISITS} times. Train for longer, or explore more."
        )
    return notes if rare else [*notes, _unsettled(estimates)]


def explain_live(estimates: Estimates, budget: Budget, endless: np.ndarray) -> list[str]:
    if (unpaid := _unpaid(estimates, budget)).any():
        return [_no_reward(unpaid)]
    arrays, notes = estimates.memory.arrays, []
    can_end = (arrays["clock"]["episodes"] > arrays["tally"]["cut"]).any()
    if can_end and endless.any():
        notes += [_never_ends(endless), _unsettled(estimates)]
    if estimates.setup.features:
        return notes
    visits = estimates.visits(slice(None)).sum(axis=-1)
    if (rare := visits[visits < FEW_VISITS].sum() / max(1, visits.sum())) > 0.05:
        notes.append(
            f"States were barely visited: {_percent(rare)} of the steps were in states seen under "
            f"{FEW_VISITS} times. Train for longer, or share what is learned with features."
        )
    return notes


def cut_episodes(estimates: Estimates, budget: Budget) -> list[str]:
    world, arrays = estimates.setup.world, estimates.memory.arrays
    if world.time_limit or not (count := arrays["tally"]["at_limit"].sum()):
        return []
    if budget.unit == "steps" and count == arrays["clock"]["episodes"].sum():  # a continuing task
        return []
    return [
        f"The world has no time limit, and {count:,} episodes that had not ended after "
        f"{world.episode_limit:,} steps were cut off there. Set time_limit to change that."
    ]


def _unpaid(estimates: Estimates, budget: Budget) -> np.ndarray:
    returns = np.nan_to_num(curve.read(estimates.memory, budget, "returns"))
    return np.asarray(~returns.any(axis=1) & (estimates.memory.arrays["tally"]["earned"] == 0))


def _no_reward(runs: np.ndarray) -> str:
    return (
        f"No reward was ever seen{_among(runs)}, so there was nothing to learn from. "
        "Train for longer, or explore further with optimistic initial values."
    )


def _never_ends(runs: np.ndarray) -> str:
    return f"The greedy policy goes in circles{_among(runs)}: it never ends some episodes."


def _unsettled(estimates: Estimates) -> str:
    method = estimates.setup.method
    if estimates.setup.features:
        return "The features may be too coarse for a better policy. Refine them, or train longer."
    if method.learns_its_behaviour and isinstance(method.epsilon or method.temperature, float):
        return (
            "An on-policy method learns the best policy for its own exploration, which is not the "
            "optimal one. Let epsilon decay, or use q-learning."
        )
    if isinstance(method.alpha, float):
        return (
            "The values have not settled. Train for longer, and leave alpha out so that it "
            "decays: a constant one keeps them noisy in a random world."
        )
    if method.learns_its_behaviour:
        return "On-policy learning is slow to leave a safe route. Train longer, or use q-learning."
    or_discount = ", or use a gamma below 1" if estimates.setup.gamma == 1 else ""
    return f"The values have not settled. Train for longer{or_discount}."


def _among(runs: np.ndarray) -> str:
    return "" if len(runs) == 1 else f" in {runs.sum():,} of {len(runs):,} runs"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
