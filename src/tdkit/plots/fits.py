"""The figures of a fit."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation

from tdkit.files import PathLike
from tdkit.logs.briefing.terms import Terms, capitalised
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.fitted import Fit
from tdkit.logs.summary import ENOUGH_VISITS, meaning, most_visited
from tdkit.plots.diagram import MOST_STATES, draw_transitions
from tdkit.plots.figure import COLOURS, panels, plain, saved
from tdkit.plots.labels import wrapped

_MOST_ROWS = 25


def plot_fit(fit: Fit, path: PathLike | None) -> Figure:
    """The values beside the transitions, saved if `path` is given."""
    picture, (left, right) = panels(2, width=6.0, height=5.6)
    picture.suptitle(plain(f"{fit.log.reading.source}: {fit.estimator}, γ = {fit.gamma:g}"))
    draw_values(left, fit)
    draw_flow(right, fit)
    return saved(picture, path)


def draw_values(axes: Axes, fit: Fit) -> None:
    known = fit.table.drop_nulls("value")
    shown = most_visited(known, _MOST_ROWS).sort("value")
    rows, value = np.arange(len(shown)), shown["value"].to_numpy()
    reach = abs(shown.select("low", "high").to_numpy().T - value)
    axes.errorbar(value, rows, xerr=reach, fmt="o", ms=4, capsize=3, label="mean, 95% interval")
    for place, level in enumerate(fit.settings.quantiles):
        name, marker, colour = column_name(level), "D^sv"[place % 4], COLOURS[1 + place % 7]
        axes.plot(shown[name], rows, marker, color=colour, fillstyle="none", ms=5, label=name)
    axes.set_yticks(rows, [plain(wrapped(name, 32, 1, 32)) for name in shown["state"]])
    if Terms(fit).is_chance:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(plain(capitalised(meaning(fit))))
    axes.set_title(_heading("Values", len(shown), len(known)))
    axes.grid(axis="y", color="#EEEEEE")
    _limit_to_sure_states(axes, shown, ["value", *map(column_name, fit.settings.quantiles)])
    axes.set_ylim(-0.7, len(shown) - 0.3)
    below = axes.transAxes + ScaledTranslation(0, -0.5, axes.figure.dpi_scale_trans)
    legend = axes.legend(ncols=4, fontsize=9, frameon=False, loc="upper center")
    legend.set_bbox_to_anchor((0.5, 0), below)


def draw_flow(axes: Axes, fit: Fit) -> None:
    if np.isnan(fit.v).all():
        axes.set_axis_off()
        return
    model = fit.chain
    table = fit.table.filter(fit.table["state"].is_in(list(model.state_names or ())))
    draw_transitions(axes, model, table["value"].to_numpy(), table["visits"].to_numpy())
    axes.set_title(_heading("Transitions", MOST_STATES, model.n_states))


def draw_calibration(axes: Axes, fit: Fit) -> None:
    assert fit.held_out is not None
    bins = fit.held_out.calibration.filter(estimator=fit.estimator)
    sizes = 12 + 150 * bins["visits"].to_numpy() / bins["visits"].to_numpy().max()
    axes.scatter(bins["forecast"], bins["outcome"], sizes, alpha=0.7, linewidths=0)
    first = bins["forecast"][0]
    axes.axline((first, first), slope=1, color="#999999", linestyle="--", label="perfect forecasts")
    axes.set(xlabel=f"Forecast by {fit.estimator}", ylabel="Mean outcome")
    axes.set_title(plain(textwrap.shorten(capitalised(meaning(fit)), 60)))
    axes.legend(loc="upper left")


def _limit_to_sure_states(axes: Axes, shown: pl.DataFrame, points: list[str]) -> None:
    """The wide interval of a rare state may run off the edge, and not squeeze all the others."""
    sure = shown.filter(pl.col("visits") >= ENOUGH_VISITS).select("low", "high").drop_nulls()
    ends = np.append(sure.to_numpy(), shown.select(points).to_numpy())
    if len(sure) > 1 and (margin := 0.05 * (np.nanmax(ends) - np.nanmin(ends))):
        axes.set_xlim(np.nanmin(ends) - margin, np.nanmax(ends) + margin)


def _heading(what: str, shown: int, total: int) -> str:
    return what if shown >= total else f"{what}:\nthe {shown} most visited of {total:,} states"
