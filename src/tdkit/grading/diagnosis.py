"""Plain reasons why learning fell short, each with its remedy."""

import numpy as np

from tdkit import mdp
from tdkit.engine.training import Training
from tdkit.grading.verdict import ends_less
from tdkit.methods.schedules import Decay, PerVisit, Schedule

FEW_VISITS = 10
_MUCH_LONGER = 100  # times the training so far, which is as much as advice can ask for
_LONG_TRIED = 100_000  # steps, before which a lack of progress says little
_HOPE_NEEDS_A_DISCOUNT = (  # under "average" only the differences between values count
    "To explore further, train with a gamma near 1 and optimistic initial values."
)


def explain(training: Training, model: mdp.MDP, short: np.ndarray, best: mdp.Plan) -> list[str]:
    """`short` marks the runs that fall short of the `best` plan."""
    if not training.setup.method.plays:
        return [_more_planning(training)]
    route = np.flatnonzero(mdp.reachable(model, best.actions))
    visits = training.learned.visits(short)[:, route, best.actions[route]]
    explore = _how_to_explore(training, model, route, visits, float(best.v[route].max()))
    notes = []
    if (unpaid := short & _unpaid(training)).any():
        notes.append(_no_reward(unpaid, explore))
        if unpaid.sum() == short.sum():
            return notes
    if not training.setup.objective.is_average:  # for which ending is no aim
        endless = np.zeros_like(short)
        endless[short] = ends_less(model, training.learned.policies(short), best.actions)
        if endless.any():
            notes.append(_never_ends(endless))
    if (rare := (visits < FEW_VISITS).mean()) > 0:
        notes.append(
            f"States were barely visited: on the optimal route, {percent(rare)} of the best "
            f"actions were tried under {FEW_VISITS} times. {explore}"
        )
    is_certain = len(model.reward) == model.legal.sum() and model.reward_std is None
    return notes if rare else [*notes, _unsettled(training, is_certain)]


def explain_live(training: Training, endless: np.ndarray, is_short: bool) -> list[str]:
    """For a world with no model. `endless` marks the runs whose policies ended no episode."""
    if not training.setup.method.plays:
        return [_more_planning(training)] * is_short
    if (unpaid := _unpaid(training)).any():
        return [_no_reward(unpaid, _stuck(training) or _explore_blindly(training))]
    if training.setup.learns_a_model:  # which gives its own account
        return []
    history, notes = training.history, []
    should_end = (history.episodes > history.cut).any() and not training.setup.objective.is_average
    if should_end and endless.any():
        notes += [_never_ends(endless), _unsettled(training)]
    visits = np.zeros(0) if training.setup.features else training.learned.visits().sum(axis=-1)
    if (rare := visits[visits < FEW_VISITS].sum() / max(1, visits.sum())) > 0.05:
        longer = "Train for longer, or share" if rare < 0.9 or _is_early(training) else "Share"
        notes.append(
            f"States were barely visited: {percent(rare)} of the steps were in states seen under "
            f"{FEW_VISITS} times. {longer} what is learned with features."
        )
    return notes or [_unsettled(training, is_blind=True)] * is_short


def left_out(baseline: str, error: Exception) -> str:
    """For one that failed only after training, which is no reason to lose the report."""
    return f"The baseline {baseline!r} is left out. {error}"


def cut_episodes(training: Training) -> list[str]:
    """A note, if episodes that should end were cut off."""
    world, history = training.setup.world, training.history
    is_average = training.setup.objective.is_average
    if world.time_limit or is_average or not (count := history.at_limit.sum()):
        return []
    if training.budget.unit == "steps" and count == history.episodes.sum():  # a continuing task
        return []
    return [
        f"The world has no time limit, and {count:,} episodes that had not ended after "
        f"{world.episode_limit:,} steps were cut off there. Set time_limit to change that."
    ]


def _more_planning(training: Training) -> str:
    return (
        f"{training.setup.method.name} stopped after {training.history.steps.mean():,.0f} steps. "
        "If you set that budget, raise it or leave it out; otherwise resume with more steps."
    )


def _unpaid(training: Training) -> np.ndarray:
    returns = np.nan_to_num(training.history.curves["returns"])
    return np.asarray(~returns.any(axis=1) & (training.history.reward == 0))


def _no_reward(runs: np.ndarray, remedy: str) -> str:
    return f"No reward was ever seen{_among(runs)}, so there was nothing to learn from. {remedy}"


def _how_to_explore(
    training: Training, model: mdp.MDP, route: np.ndarray, visits: np.ndarray, top: float
) -> str:
    """`visits` count each short run's tries of the best action in each state of the `route`."""
    limit = training.setup.world.time_limit
    if limit and (mdp.fewest_steps(model)[route] >= limit).any():
        return (
            f"The time limit of {limit:,} steps ends each episode before it can get there, "
            "however long you train; raise time_limit."
        )
    if stuck := _stuck(training):
        return stuck
    # The actions tried under so many times are those that the last such stretch of training won.
    untried, lately = (visits == 0).sum(), ((visits > 0) & (visits < _MUCH_LONGER)).sum()
    if untried > lately and not _is_early(training):
        remedy = f"Start from optimistic values, such as initial={top + abs(top):.3g}."
        return (
            "Random exploration has all but stopped getting further, so longer training will do "
            f"little. {_HOPE_NEEDS_A_DISCOUNT if training.setup.objective.is_average else remedy}"
        )
    return "Train for longer, or explore more."


def _explore_blindly(training: Training) -> str:
    """For a world whose rewards are out of sight."""
    if training.setup.learns_a_model:
        return "Train for longer, or pay a reward for progress."
    visits = None if training.setup.features else training.learned.visits()
    is_advancing = _is_early(training) or (visits is not None and (visits == 1).mean() > 0.1)
    if training.setup.objective.is_average:
        return f"{'Longer training may find one. ' * is_advancing}{_HOPE_NEEDS_A_DISCOUNT}"
    if is_advancing:
        return "Train for longer, or explore further with optimistic initial values."
    return "Explore further with optimistic initial values, or pay a reward for progress."


def _stuck(training: Training) -> str | None:
    """The remedy, if a schedule has come to 0 so that more steps teach nothing new."""
    settings, clock = training.setup.method.settings, training.history
    for name in "alpha", "epsilon", "temperature":
        level = settings.get(name)
        if isinstance(level, Decay):
            done = clock.steps >= level.steps if level.steps else clock.episodes >= level.episodes
            level = level.end if done.all() else None
        explores_by_hope = name != "alpha" and _is_early(training)
        if level == 0 and not explores_by_hope:
            return f"With {name} at 0, longer training will do little. Keep {name} above 0."
    return None


def _is_early(training: Training) -> bool:
    world, steps = training.setup.world, training.history.steps.mean()
    return bool(steps < max(_LONG_TRIED, _MUCH_LONGER * (world.n_states or 0) * world.n_actions))


def _never_ends(runs: np.ndarray) -> str:
    return f"The greedy policy goes in circles{_among(runs)}: it never ends some episodes."


def _unsettled(training: Training, is_certain: bool = False, is_blind: bool = False) -> str:
    """`is_certain`: each action has just one outcome. `is_blind`: the best route is not known."""
    method = training.setup.method
    if training.setup.features:
        if _is_early(training):
            return (
                "Training was short, or the features too coarse. Train for longer, or refine them."
            )
        return "The features may be too coarse for a better policy. Refine them."
    if stuck := _stuck(training):
        return stuck
    if training.learned.actor:
        return (
            "The actor has not settled, or it settled too early. Train for longer, and if that "
            "changes little, give it a smaller step size, or use q-learning."
        )
    if method.learns_its_behaviour and _floor(method.epsilon or method.temperature) > 0.01:
        return (
            "An on-policy method learns the best policy for its own exploration, which is not the "
            "optimal one. Let epsilon decay, or use q-learning."
        )
    if is_certain and not method.learns_its_behaviour:
        is_safe = method.alpha != 1 and not training.setup.objective.is_average
        faster = ", or give alpha=1, since nothing here is random" * is_safe
        return f"The values have not settled. Train for longer{faster}."
    if _floor(method.alpha) > 0.01 and not _is_early(training):
        return (
            "The values have not settled, because an alpha that stays large keeps them noisy in a "
            "random world. Leave alpha out, so that it decays."
        )
    if _floor(method.alpha) > 0.01:
        return "The values have not settled. Leave alpha out so that it decays, and train longer."
    if method.learns_its_behaviour:
        return "On-policy learning is slow to leave a safe route. Use q-learning."
    if is_blind:
        return (
            "Either the values have not settled, or exploration does not reach what pays. Train "
            "for longer, and if that changes nothing, try another method."
        )
    or_discount = ", or use a gamma below 1" if training.setup.objective.can_be_unbounded else ""
    return f"The values have not settled. Train for longer{or_discount}."


def _floor(schedule: Schedule | None) -> float:
    """Where a schedule that the user gave ends up."""
    return schedule.end if isinstance(schedule, Decay | PerVisit) else schedule or 0.0


def _among(runs: np.ndarray) -> str:
    return "" if len(runs) == 1 else f" in {runs.sum():,} of {len(runs):,} runs"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
