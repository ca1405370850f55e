"""The figures of a sweep: sensitivity curves, learning curves, heat maps and the ranking."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdkit.errors import InputError
from tdkit.files import PathLike
from tdkit.plots.curves import band, label_counts, zoom_past_start
from tdkit.plots.figure import COLOURS, objective_label, panels, plain, saved
from tdkit.results.prediction import ERRORS
from tdkit.results.runs import rate_name
from tdkit.stats.spread import FEWEST_FOR_SPREAD
from tdkit.studies import Study
from tdkit.studies.tables import SCORES, descriptions, text

Panel = Callable[[Axes], None]

MOST_PANELS = 12
_MOST_TICKS, _MOST_CURVES = 12, 6
_BELOW: dict = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5, "ncols": 2}


def plot_study(study: Study, path: PathLike | None, kind: str | None) -> Figure:
    """One of the `KINDS`, or by default an overview."""
    if kind is None:
        chosen = (panels_of(study, "sensitivity") or panels_of(study, "best"))[: MOST_PANELS - 1]
        chosen += panels_of(study, "curves")
    elif kind in KINDS:
        chosen = panels_of(study, kind)
    else:
        raise InputError(f"There is no figure called {kind!r}; choose from {', '.join(KINDS)}.")
    if not chosen:
        raise InputError(
            "There is nothing to draw; sensitivity needs a swept number, a heat map two swept "
            f"settings, spread {FEWEST_FOR_SPREAD} runs, and all a setting that did not fail."
        )
    return saved(arranged(chosen), path)


def panels_of(study: Study, kind: str) -> list[Panel]:
    contests = (_Contest(study, *each) for each in zip(study.contests, study.leaders, strict=True))
    return [panel for contest in contests if contest.leaders for panel in KINDS[kind](contest)]


def arranged(chosen: list[Panel]) -> Figure:
    chosen = chosen[:MOST_PANELS]
    picture, frames = panels(len(chosen))
    columns = min(2, len(chosen))
    rows, (width, height) = math.ceil(len(chosen) / columns), picture.get_size_inches()
    picture.set_size_inches(width / len(chosen) * columns, height * rows)
    places = picture.add_gridspec(rows, columns)
    for place, axes in enumerate(frames):
        axes.set_subplotspec(places[place])
    for draw, axes in zip(chosen, frames, strict=True):
        draw(axes)
    return picture


class _Contest:
    """The rows of a study that can be compared."""

    def __init__(self, study: Study, rows: list[int], leaders: list[int]) -> None:
        self.study, self.rows, self.leaders, self.cells = study, rows, leaders, study.grid.cells
        self.scores = study.table.select("mean", "low", "high").to_numpy()
        self.meaning, self.sign = plain(study.meaning(rows[0])), study.grid.measure.sign
        self.title = plain(self.cells[rows[0]].world)
        if len(gammas := {self.cells[row].setup.objective.given for row in rows}) == 1:
            self.title += f", {objective_label(gammas.pop())}"

    def sensitivity(self) -> Iterator[Panel]:
        numeric = {name for name, dtype in self.study.table.schema.items() if dtype.is_numeric()}
        swept = dict.fromkeys(name for leader in self.leaders for name in self._swept(leader))
        return (partial(self._draw_sensitivity, name) for name in swept if name in numeric)

    def curves(self) -> Iterator[Panel]:
        sound = [row for row in self.rows if not np.isnan(self.scores[row, 0])]
        rows = sound if len(sound) <= _MOST_CURVES else self.leaders[: len(COLOURS)]
        for is_rate in False, True:  # which cannot share an axis
            if alike := [row for row in rows if self.study.are_rates[row] == is_rate]:
                yield partial(self._draw_curves, alike, False)

    def spreads(self) -> Iterator[Panel]:
        for leader in self.leaders:
            if self.study.table["spread_low"][leader] is not None:
                yield partial(self._draw_curves, [leader], True)

    def heat_maps(self) -> Iterator[Panel]:
        for leader in self.leaders:
            if len(swept := self._swept(leader)) > 1:
                yield partial(self._draw_heat_map, leader, swept[0], swept[1])

    def ranking(self) -> Iterator[Panel]:
        yield self._draw_ranking

    def _draw_sensitivity(self, name: str, axes: Axes) -> None:
        """A line for each of the other settings; or if they are many, for each method's best."""
        lines: dict[str, list[int]] = {}
        labels = descriptions(self.study.grid, name)
        for row in self.rows:
            lines.setdefault(labels[row], []).append(row)
        if len(lines) > len(COLOURS):
            lines = {labels[leader]: self._around(leader, name) for leader in self.leaders}
        for number, (label, rows) in enumerate(lines.items()):
            style: dict = {"label": plain(label), "color": COLOURS[number % len(COLOURS)]}
            if self.cells[rows[0]].settings[name] is None:
                axes.axhline(self.scores[rows[0], 0], linestyle="--", **style)
                continue
            x = np.array([self.cells[row].settings[name] for row in rows], float)
            size = 4 if len(x) <= 2 * _MOST_TICKS else 0
            band(axes, np.sort(x), *self.scores[rows][x.argsort()].T, marker="o", ms=size, **style)
        tried = np.unique([v for r in self.rows if (v := self.cells[r].settings[name]) is not None])
        if len(tried) > 2 and tried[0] > 0 and np.median(tried) < 0.2 * tried[-1]:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params(which="minor", labelbottom=False)
        low, high = self._readable([row for rows in lines.values() for row in rows])
        if high - low < np.ptp(axes.get_ylim()) / 3 and low < high:
            axes.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
        axes.set(title=self.title, xlabel=name, ylabel=self.meaning)
        _legend(axes)

    def _draw_curves(self, rows: list[int], with_spread: bool, axes: Axes) -> None:
        labels, first = descriptions(self.study.grid), self.cells[rows[0]]
        unit = first.budget.unit.removesuffix("s")
        for row in rows:
            curve = self.study.curves(rows=[row]).drop_nulls("mean")
            x, mean, low, high, *spread = curve.select(unit, *SCORES).to_numpy().T
            band(axes, x, mean, low, high, label=plain(labels[row]), linewidth=1.2)
            if with_spread:
                axes.fill_between(x, *spread, color=COLOURS[0], alpha=0.12, linewidth=0)
        if not with_spread:
            zoom_past_start(axes)
        label_counts(axes, first.budget.total)
        earned = rate_name(first.setup.world) if self.study.are_rates[rows[0]] else "return"
        measured = (
            f"{earned.capitalize()} while learning"
            if first.setup.truth is None
            else ERRORS[first.setup.gauged]
        )
        axes.set(title=self.title, xlabel=f"{unit.capitalize()}s", ylabel=measured)
        _legend(axes)

    def _draw_heat_map(self, leader: int, across: str, up: str, axes: Axes) -> None:
        rows = self._around(leader, across, up)
        columns, levels = self._tried(rows, across), self._tried(rows, up)
        places = {
            row: (columns.index(self._text(row, across)), levels.index(self._text(row, up)))
            for row in rows
        }
        means = np.full((len(levels), len(columns)), np.nan)
        for row, (x, y) in places.items():
            means[y, x] = self.scores[row, 0]
            if np.isnan(means[y, x]):
                axes.plot(x, y, "x", color="grey")
        low, high = self._readable(self.rows)  # one scale for all methods
        colours, worse = ("viridis", "min") if self.sign > 0 else ("viridis_r", "max")
        image = axes.imshow(means, colours, vmin=low, vmax=high, origin="lower", aspect="auto")
        beyond = (means < low).any() or (means > high).any()
        axes.figure.colorbar(image, label=self.meaning, extend=worse if beyond else "neither")
        axes.plot(*places[leader], "*", color="white", markeredgecolor="black", ms=13)
        for axis, ticks in (axes.xaxis, columns), (axes.yaxis, levels):
            every = math.ceil(len(ticks) / _MOST_TICKS)
            axis.set_ticks(range(0, len(ticks), every), [*map(_short, ticks[::every])], size=8)
        if sum(len(_short(tick)) for tick in columns[:_MOST_TICKS]) > 40:
            axes.tick_params("x", labelrotation=90)
        name = plain(descriptions(self.study.grid, across, up)[leader])
        axes.set(title=f"{name} on {self.title}", xlabel=across, ylabel=up)

    def _draw_ranking(self, axes: Axes) -> None:
        order = [row for leaders in self.study.leaders for row in leaders]
        best = self.study.best[[order.index(row) for row in self.leaders]]
        mean, low, high, *spread = best.select(SCORES).to_numpy().T
        places, labels = np.arange(len(best)), descriptions(self.study.grid)
        axes.hlines(places, *spread, color=COLOURS[0], alpha=0.2, linewidth=10)
        axes.errorbar(mean, places, xerr=[mean - low, high - mean], fmt="o", ms=4, capsize=4)
        axes.set_yticks(places, [plain(labels[row]).replace(" (", "\n(") for row in self.leaders])
        axes.set(title=self.title, xlabel=self.meaning, ylim=(len(best) - 0.5, -0.5))

    def _text(self, row: int, name: str) -> str:
        return text(self.cells[row].settings[name])

    def _tried(self, rows: list[int], name: str) -> list[str]:
        values: dict = {self._text(row, name): self.cells[row].settings[name] for row in rows}
        in_order = all(isinstance(value, int | float) for value in values.values())
        return sorted(values, key=values.__getitem__) if in_order else list(values)

    def _swept(self, leader: int) -> list[str]:
        """The settings that vary for this row's method, those with the most values first."""
        own = self._around(leader, *self.cells[leader].settings)
        counts = {name: len(self._tried(own, name)) for name in self.cells[leader].settings}
        return sorted((name for name in counts if counts[name] > 1), key=lambda n: -counts[n])

    def _around(self, leader: int, *free: str) -> list[int]:
        """The rows that differ from this one only in the `free` settings."""
        held = [name for name in self.cells[leader].settings if name not in free]
        return [
            row
            for row in self.rows
            if self.cells[row].method == self.cells[leader].method
            and all(self._text(row, name) == self._text(leader, name) for name in held)
        ]

    def _readable(self, rows: list[int]) -> tuple[float, float]:
        """From the best mean to the worst that would not flatten all the rest."""
        means = self.sign * self.scores[rows, 0]
        best, middle = np.nanmax(means), np.nanmedian(means)
        worst = means[means >= best - 6 * (best - middle or np.inf)].min()
        return min(self.sign * worst, self.sign * best), max(self.sign * worst, self.sign * best)


def _legend(axes: Axes) -> None:
    # Given outright, because Matplotlib would skip a name that starts with an underscore.
    lines = list(axes.lines)
    labels = [str(line.get_label()) for line in lines]
    place = _BELOW if max(map(len, labels), default=0) <= 20 else {}  # where it can hide no line
    axes.legend(lines, labels, frameon=False, fontsize=8, **place)


def _short(tick: str) -> str:
    try:
        return f"{float(tick):.3g}"
    except ValueError:
        return plain(tick).replace(" over ", "\nover ").replace(", ", ",\n")


KINDS: dict[str, Callable[[_Contest], Iterator[Panel]]] = {
    "sensitivity": _Contest.sensitivity,
    "curves": _Contest.curves,
    "spread": _Contest.spreads,
    "heat-map": _Contest.heat_maps,
    "best": _Contest.ranking,
}
