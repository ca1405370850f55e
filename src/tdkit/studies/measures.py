"""The one number by which a run is judged."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdkit import mdp
from tdkit.engine.setup import Setup
from tdkit.errors import InputError, suggestion
from tdkit.grading.evaluate import evaluate
from tdkit.grading.solve import solve
from tdkit.jit.random import stream_keys
from tdkit.results.prediction import Prediction
from tdkit.results.result import Result
from tdkit.results.runs import Runs
from tdkit.stats.intervals import Moments
from tdkit.worlds.world import World

ROLLOUTS = 30  # for each run's policy, where there is no model


class Measure(NamedTuple):
    name: str
    meaning: str
    score: Callable[..., ArrayLike]  # from a result, one number for each of its runs
    sign: int = 1  # -1 if lower is better
    predicts: bool | None = None  # whether it is for prediction or for control; None for both
    discounted: bool = False  # then scores at different gammas cannot be compared
    of_rates: str | None = None  # its meaning where curves show rates, if it reads them
    gauged: str = "rms_error"  # the error that a prediction is to record

    def described(self, setup: Setup, is_rate: bool) -> str:
        meaning = self.of_rates if is_rate and self.of_rates else self.meaning
        return meaning.replace("per step", "per unit of time") if setup.world.timed else meaning

    def check(self, setup: Setup) -> None:
        world = setup.world
        if self.predicts is False and setup.predicts:
            raise InputError(f"Prediction learns no policy to have a {self.name}; use rms-error.")
        if self.predicts and setup.truth is None:
            raise InputError(
                f"{world.name} has no model, so no exact values to measure the error from; "
                "give a function of the result as the measure."
            )
        if self.gauged != "rms_error":
            setup.projection  # noqa: B018 (it raises without a model)
        if self.name == "regret":
            if not world.model and world.is_live:
                raise InputError(f"{world.name} has no model, so no known optimum; measure value.")
            _optimum(world, setup.objective.given)


def row_means(curves: np.ndarray) -> np.ndarray:
    """Over the last axis, leaving out the bins in which no episode ended."""
    moments = Moments.of(curves.T)
    return np.where(moments.size, moments.mean, np.nan).T


def _return(result: Runs) -> np.ndarray:
    return row_means(result.returns)


def _final_return(result: Runs) -> np.ndarray:
    return row_means(result.returns[:, -max(1, result.returns.shape[1] // 10) :])


def _reward(result: Runs) -> np.ndarray:
    history = result.training.history
    if not result.method.plays:  # its steps are not those of its policy, which the curve follows
        return row_means(result.returns if result.is_rate else result.returns / result.lengths)
    return history.reward / (result.steps if history.time is None else history.time)


def _value(result: Result) -> np.ndarray:
    world, gamma = result.world, result.gamma
    objective = result.training.setup.objective
    if world.model:
        return mdp.start_values(world.model, result.training.learned.policies(), objective)
    if world.form() and not world.continuous:
        from tdkit.grading.by_simulator import values_on_model

        if (values := values_on_model(result.training, _horizon(world, gamma))) is not None:
            return values
    numbers = result.training.checkpoint.first + np.arange(result.runs)
    worths = (
        evaluate(world, result.policy(run), gamma, episodes=ROLLOUTS, seed=seed)
        for run, seed in enumerate(stream_keys(result.seed, "grading", numbers).tolist())
    )
    return np.array([worth.start_value for worth in worths])


def _regret(result: Result) -> np.ndarray:
    optimum, error_bound = _optimum(result.world, result.gamma)
    regret = optimum - _value(result)
    return np.where(regret <= error_bound + 1e-12 * abs(optimum), 0, regret)


@functools.lru_cache(8)
def _optimum(world: World, gamma: mdp.Gamma) -> tuple[float, float]:
    best = solve(world, gamma, horizon=_horizon(world, gamma))
    return best.start_value, best.error_bound


def _horizon(world: World, gamma: mdp.Gamma) -> int | None:
    """As in `evaluate`, a time limit counts wherever rollouts might have to stand in."""
    return None if world.model or isinstance(gamma, str) else world.time_limit


def _mean_error(result: Prediction) -> np.ndarray:
    return row_means(getattr(result, result.training.setup.gauged))


def _final_error(result: Prediction) -> np.ndarray:
    return np.asarray(getattr(result.final, result.training.setup.gauged))


def _final_rms_error(result: Prediction) -> np.ndarray:
    return np.sqrt(row_means((result.v - result.exact) ** 2))


def _weighted(error: str, words: str) -> tuple[Measure, Measure]:
    """The mean and the last of an error in which states count as often as they are visited."""
    name = error.replace("_", "-")
    options: dict[str, Any] = {"sign": -1, "predicts": True, "discounted": True, "gauged": error}
    return (
        Measure(name, f"Mean {words} while learning", _mean_error, **options),
        Measure(f"final-{name}", f"Final {words}", _final_error, **options),
    )


_ALL = (
    Measure(
        "return", "Mean return while learning", _return, of_rates="Reward per step while learning"
    ),
    Measure(
        "final-return",
        "Mean return in the last tenth",
        _final_return,
        of_rates="Reward per step in the last tenth",
    ),
    Measure("reward", "Reward per step while learning", _reward),
    Measure("value", "Value of the greedy policy", _value, 1, False, True),
    Measure("regret", "Regret of the greedy policy", _regret, -1, False, True),
    Measure(
        "rms-error",
        "Mean RMS error while learning",
        _mean_error,
        -1,
        True,
        True,
    ),
    Measure("final-rms-error", "Final RMS error", _final_rms_error, -1, True, True),
    *_weighted("value_error", "value error"),
    *_weighted("projected_bellman_error", "projected Bellman error"),
)
MEASURES = {measure.name: measure for measure in _ALL}


def as_measure(given: object) -> Measure:
    if callable(given):
        name = getattr(given, "__name__", "score").replace("<lambda>", "score")
        return Measure(name, name.replace("_", " ").capitalize(), given)
    if (name := str(given).lower().replace("_", "-")) not in MEASURES:
        hint = suggestion(name, MEASURES, f"choose from {', '.join(MEASURES)}")
        raise InputError(f"There is no measure called {given!r}; {hint}")
    return MEASURES[name]
