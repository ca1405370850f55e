"""The figures behind `.plot()`."""

from matplotlib.figure import Figure

from tdkit.files import PathLike
from tdkit.plots.curves import mean_curve, zoom_past_start
from tdkit.plots.figure import panels, plain, saved
from tdkit.plots.maps import draw_policy
from tdkit.training.result import Result
from tdkit.training.solve import Solution


def plot_result(result: Result, path: PathLike | None, run: int) -> Figure:
    policy = result.policy(run)
    picture, (left, right) = panels(2)
    picture.suptitle(plain(f"{result.method.name} on {result.world.name}, γ = {result.gamma:g}"))
    mean_curve(left, result.budget.positions(), result.returns)
    zoom_past_start(left)
    left.set(
        title=f"Mean of {result.runs:,} runs, with 95% interval" if result.runs > 1 else "One run",
        xlabel=result.budget.unit.capitalize(),
        ylabel="Return per episode, while exploring",
    )
    draw_policy(right, policy)
    right.set_title("Values and greedy policy" + (f" of run {run}" if result.runs > 1 else ""))
    return saved(picture, path)


def plot_solution(solution: Solution, path: PathLike | None) -> Figure:
    picture, [axes] = panels(width=6.4, height=4.4)
    draw_policy(axes, solution.first_policy)
    when = f", {solution.horizon:,} steps to go" if solution.horizon else ""
    axes.set_title(plain(f"Optimum of {solution.world.name}, γ = {solution.gamma:g}{when}"))
    return saved(picture, path)
