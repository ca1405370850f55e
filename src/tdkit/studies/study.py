"""What `sweep` returns."""

import json
import platform
from collections.abc import Iterable
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.errors import InputError, check_count
from tdkit.files import PathLike, atomic_writer
from tdkit.stats.comparisons import is_clearly_lower
from tdkit.studies import notes, tables
from tdkit.studies.folder import OUTPUTS, Folder
from tdkit.studies.grid import ParameterGrid
from tdkit.studies.identity import ENGINE, digest
from tdkit.studies.series import Series, leaders_of, settle_units
from tdkit.tables import write_table
from tdkit.tables.html import summary_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = "numpy", "numba", "scipy", "gymnasium"


class Effort(NamedTuple):
    computed: int  # runs done by this call
    reused: int  # runs found in the folder
    seconds: float


class Study:
    """The scores of every method at every setting. A `row` is a row's number in `table`."""

    def __init__(
        self,
        grid: ParameterGrid,
        series: list[Series],
        fresh: dict[int, Series],
        world_digests: dict[str, str],
        precision: float | None,
        effort: Effort,
        folder: Folder | None,
    ) -> None:
        self.grid, self.precision, self.effort = grid, precision, effort
        self.measure, self.seed = grid.measure.name, grid.cells[0].setup.seed
        self.steps = sum(each.steps for each in [*series, *fresh.values()])
        self.are_rates = settle_units(grid, [*series, *fresh.values()])  # by row, as for a result
        self.contests = grid.contests(self.are_rates)  # groups of rows that can be compared
        self.leaders = [leaders_of(grid, series, contest) for contest in self.contests]
        self._series, self._fresh, self._folder = series, fresh, folder
        rules = {cell.method: type(cell.setup.method) for cell in grid.cells}
        self._hashes = {"worlds": world_digests, "rules": {n: digest(r) for n, r in rules.items()}}

    @cached_property
    def table(self) -> "pl.DataFrame":
        """One row for each world, method and setting.

        `low` and `high` bound the mean with 95% confidence, and `spread_low` and `spread_high`
        bound 90% of single runs. `near_best` marks the rows not clearly worse than the best.
        """
        near = [False] * len(self._series)
        for contest, leaders in zip(self.contests, self.leaders, strict=True):
            for row in (sound := [row for row in contest if self._series[row].ok]):
                own, best = (self.grid.measure.sign * self.scores(r) for r in (row, leaders[0]))
                near[row] = not is_clearly_lower(own, best, len(sound))
        scores = tables.scores(self._series).insert_column(-1, pl.Series("near_best", near))
        return self._labels.hstack(scores)

    @cached_property
    def best(self) -> "pl.DataFrame":
        """Each method's best setting, the winner first, as it scored again on fresh seeds.

        `sweep_mean` is the score that it was chosen for, which tends to flatter it.
        """
        rows = [row for leaders in self.leaders for row in leaders]
        scores = tables.scores([self._final(row) for row in rows])
        chosen_for = self.table["mean"].gather(rows).alias("sweep_mean")
        return self._labels[rows].hstack(scores.insert_column(-1, chosen_for))

    @cached_property
    def comparisons(self) -> "pl.DataFrame":
        """The paired differences between the rows of `best`, corrected for their number."""
        groups = [[s for s in map(self._final, leaders) if s.ok] for leaders in self.leaders]
        return tables.comparisons(self.grid, groups)

    def compare(self, *rows: int) -> "pl.DataFrame":
        """The paired differences between rows that were picked before seeing their scores."""
        group = [self._sound(row) for row in rows]
        if len(rows) < 2 or not any({s.cell for s in group} <= {*c} for c in self.contests):
            raise InputError("Give the numbers of two or more rows of one world and gamma.")
        return tables.comparisons(self.grid, [group])

    def meaning(self, row: int) -> str:
        """What the row's scores are, in words."""
        return self.grid.measure.described(self.grid.cells[row].setup, self.are_rates[row])

    def scores(self, row: int) -> np.ndarray:
        """(runs,): each run's score."""
        return self._sound(row).scores.copy()

    def curves(self, of: str | None = None, rows: Iterable[int] | None = None) -> "pl.DataFrame":
        """The mean of `returns`, `lengths` or the error for each row and episode (or step)."""
        chosen = range(len(self._series)) if rows is None else map(self._checked, rows)
        frames = [
            self._labels[row].join(tables.curve(self.grid, self._series[row], of), how="cross")
            for row in chosen
        ]
        return pl.concat(frames) if frames else self.curves(of, [0]).clear()

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Failed settings, doubtful intervals, and winners at the edge of the grid."""
        series = [*self._series, *self._fresh.values()]
        found = list(notes.about_scores(self.grid, series, self.precision))
        for contest, leaders in zip(self.contests, self.leaders, strict=True):
            found += [n for row in leaders for n in notes.about_edges(self.grid, contest, row)]
        return (*found, *(notes.about_folder(self._folder) if self._folder else ()))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What it takes, beside the table, to repeat the sweep."""
        from tdkit import __version__

        versions = {"tdkit": __version__, "python": platform.python_version()}
        budgets = {cell.world: {cell.budget.unit: cell.budget.total} for cell in self.grid.cells}
        return {
            "measure": self.measure,
            "seed": self.seed,
            "budgets": budgets,
            "precision": self.precision,
            "rerun": bool(self._fresh),
            "hashes": self._hashes | {"engine": ENGINE},
            "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        }

    def save(self, path: PathLike) -> None:
        """Write the table as .csv, .tsv or .parquet."""
        write_table(self.table, path)

    def plot(self, path: PathLike | None = None, kind: str | None = None) -> "Figure":
        """Draw "sensitivity", "curves", "spread", "heat-map" or "best", and save it to `path`."""
        from tdkit.plots.sweeps import plot_study

        return plot_study(self, path, kind)

    def report(self, path: PathLike) -> None:
        """Write the findings, the figures and the facts as one HTML page."""
        from tdkit.plots.sweep_report import write_report

        write_report(self, path)

    def write_outputs(self, folder: Path) -> None:
        """Write the tables, the facts and the report into `folder`."""
        *paths, facts, report = (folder / name for name in OUTPUTS)
        frames = self.table, self.table, self.best, self.comparisons
        for frame, path in zip(frames, paths, strict=True):
            write_table(frame, path)
        with atomic_writer(facts) as file:
            file.write(json.dumps(self.facts | {"notes": self.notes}, indent=2).encode())
        self.report(report)

    def __repr__(self) -> str:
        worlds = ", ".join(self.grid.worlds)
        return f"<Study of {self.measure} on {worlds}: {len(self._series):,} rows in .table>"

    def _repr_html_(self) -> str:
        from tdkit.studies import summary

        return summary_html(summary.facts(self), summary.ranked(self, 10), self.notes)

    @cached_property
    def _labels(self) -> "pl.DataFrame":
        return tables.labels(self.grid)

    def _final(self, row: int) -> Series:
        return self._fresh.get(row, self._series[row])

    def _checked(self, row: int) -> int:
        return check_count("A row", row, 0, len(self._series) - 1)

    def _sound(self, row: int) -> Series:
        if not (series := self._series[self._checked(row)]).ok:
            raise InputError(f"Row {row} has no scores ({series.status}); choose another.")
        return series
