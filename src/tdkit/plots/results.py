"""The figures behind `.plot()`."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdkit.errors import InputError
from tdkit.files import PathLike
from tdkit.grading.solve import Solution
from tdkit.plots.curves import mean_curve, zoom_past_start
from tdkit.plots.figure import objective_label, panels, plain, saved
from tdkit.plots.maps import draw_policy, label_states
from tdkit.plots.surfaces import Surface
from tdkit.results.prediction import ERRORS, Prediction
from tdkit.results.result import Result
from tdkit.results.runs import Runs, rate_name
from tdkit.stats import mean_interval
from tdkit.stores import ValueFunction


def plot_result(result: Result, path: PathLike | None, run: int, over: tuple[int, int]) -> Figure:
    """The learning curve of all runs, beside one run's values and policy."""
    drawings = _drawings(result.training.learned.value_function(run), over)
    picture, (left, *others) = panels(1 + len(drawings), 4.8 if len(drawings) > 1 else 5.6)
    picture.suptitle(_title(result))
    when = "while exploring" if result.method.plays else "by the policy in hand"
    _draw_curve(left, result, result.returns, f"{_earned(result)}, {when}")
    zoom_past_start(left)
    if result.training.setup.learns_a_model and not result.is_rate:
        _mark_greedy_return(left, result)
    for axes, (title, draw) in zip(others, drawings.items(), strict=True):
        draw(axes)
        axes.set_title(title + (f" of run {run}" if result.runs > 1 else ""))
    return saved(picture, path)


def _mark_greedy_return(axes: Axes, result: Result) -> None:
    """A run that seeks what is uncertain earns far less on the way than its policy does."""
    with contextlib.suppress(InputError):  # a saved result may lack its environment
        if (earned := result.report.return_within_limit) is not None:
            axes.axhline(earned, color="black", linestyle="--", label="The final greedy policy")
            axes.autoscale(axis="y")
            axes.legend(frameon=False)


def _drawings(values: ValueFunction, over: tuple[int, int]) -> dict[str, Callable[[Axes], None]]:
    """By their titles."""
    if not values.origin or values.origin.store.has_table:
        shown = "likeliest actions" if values.is_stochastic else "greedy policy"
        return {f"Values and {shown}": partial(draw_policy, policy=values.table())}
    if not (surface := Surface.of(values.origin, over)):
        return {}
    if surface.has_actions and (actor := values.origin.actor) and (own := Surface.of(actor, over)):
        return {"Best action's value": surface.draw_values, "Likeliest action": own.draw_actions}
    if surface.has_actions:
        return {"Values": surface.draw_values, "Greedy action": surface.draw_actions}
    return {"Values": surface.draw_values}


def plot_prediction(
    result: Prediction, path: PathLike | None, over: tuple[int, int], of: str
) -> Figure:
    """The error curve, beside the mean learned values and the exact ones."""
    is_graded = of != "rms_error"
    curve = (
        getattr(result, of)
        if is_graded or (result.has_table and result.exact is not None)
        else None
    )
    if not result.has_table:
        return _plot_mean_surface(result, path, over)
    picture, (*left, right) = panels(1 if result.exact is None else 2)
    picture.suptitle(_title(result))
    if curve is not None:
        [axes] = left
        _draw_curve(axes, result, curve, ERRORS[of])
        if result.training.divergence:
            axes.lines[0].set_marker(".")  # it may overflow after its first point
            axes.set_yscale("log")
        else:
            axes.set_ylim(bottom=0)
    states = np.flatnonzero(result.visits.any(axis=0))
    mean, low, high = mean_interval(result.v[:, states])
    size = 6 if len(states) <= 50 else 2
    right.errorbar(states, mean, [mean - low, high - mean], fmt="o", ms=size, label="Learned")
    if result.exact is not None:
        right.plot(result.exact, "x", ms=size * 1.3, label="Exact")
    if is_graded and result.features:
        right.plot(result.fixed_point.v, "+", ms=size * 1.3, label="Fixed point")
    label_states(right, result.training.learned.states)
    right.legend(frameon=False)
    return saved(picture, path)


def _plot_mean_surface(result: Prediction, path: PathLike | None, over: tuple[int, int]) -> Figure:
    learned = replace(result.training.learned, arrays={"values": result.weights.mean(0)[None]})
    picture, [axes] = panels()
    if surface := Surface.of(learned, over):
        surface.draw_values(axes)
    else:  # the states have no order to draw them in
        _draw_curve(axes, result, result.returns, _earned(result))
    axes.set_title(_title(result))
    return saved(picture, path)


def plot_solution(solution: Solution, path: PathLike | None) -> Figure:
    """The optimal values and policy."""
    picture, [axes] = panels(width=6.4, height=4.4)
    draw_policy(axes, solution.first_policy.values.table())
    when = f", {solution.horizon:,} steps to go" if solution.horizon else ""
    when += ", on a sampled model" * (not solution.exact)
    axes.set_title(
        plain(f"Optimum of {solution.world.name}, {objective_label(solution.gamma)}{when}")
    )
    return saved(picture, path)


def _earned(result: Runs) -> str:
    return rate_name(result.world).capitalize() if result.is_rate else "Return per episode"


def _title(result: Runs) -> str:
    return plain(f"{result.method.name} on {result.world.name}, {objective_label(result.gamma)}")


def _draw_curve(axes: Axes, result: Runs, samples: np.ndarray, ylabel: str) -> None:
    mean_curve(axes, result.budget.positions(), samples)
    title = f"Mean of {result.runs:,} runs, with 95% interval" if result.runs > 1 else "One run"
    axes.set(title=title, xlabel=result.budget.unit.capitalize(), ylabel=ylabel)
