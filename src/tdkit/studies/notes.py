"""What a reader of the table should know before trusting it."""

import dataclasses
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeGuard

from tdkit.stats import mean_interval
from tdkit.stats.sample_size import FEWEST_FOR_PRECISION, is_constant, needed_for_skew
from tdkit.studies.folder import Folder
from tdkit.studies.grid import Cell, ParameterGrid
from tdkit.studies.pieces import CIRCLING, DIVERGED, ENDLESS, NO_SCORE
from tdkit.studies.series import Series
from tdkit.studies.tables import descriptions, text

_NAMED = 3  # cells in one note
_MANY_RUNS = 1000
_BOUNDS = {"alpha": (0, 1), "epsilon": (0, 1), "temperature": (0, math.inf), "gamma": (0, 1)}
_FAILURES = {
    DIVERGED: "The values diverged for {}. Lower alpha.",
    ENDLESS: "Episodes did not end, so a run had no score, for {}. Set a time_limit; or give "
    'steps, measure reward, and use gamma="average" in place of 1.',
    CIRCLING: "A greedy policy never ends, so its value is not finite, for {}. Use a gamma "
    "below 1, or train for longer.",
    NO_SCORE: "The measure gave NaN or infinity for {}.",
}


def about_scores(
    grid: ParameterGrid, series: Sequence[Series], precision: float | None
) -> Iterator[str]:
    names = _names(grid)

    def listed(found: Sequence[Series]) -> str:
        cells = list(dict.fromkeys(each.cell for each in found))
        more = f" and {len(cells) - _NAMED:,} more" if len(cells) > _NAMED else ""
        return "; ".join(names[cell] for cell in cells[:_NAMED]) + more

    for status, wording in _FAILURES.items():
        if failed := [each for each in series if each.status == status]:
            yield wording.format(listed(failed))
    sound = [each for each in series if each.ok]
    if any(each.runs < FEWEST_FOR_PRECISION for each in sound):
        yield f"Under {FEWEST_FOR_PRECISION} runs, intervals hold only if scores are near normal."
    if skewed := [each for each in sound if each.runs < needed_for_skew(each.scores)]:
        enough = max(_MANY_RUNS, *(needed_for_skew(each.scores) for each in skewed))
        yield (
            f"Scores are too skewed for so few runs, and the interval may miss the mean, for "
            f"{listed(skewed)}. Use {enough:,} runs or more."
        )
    if alike := [each for each in sound if 1 < each.runs < _MANY_RUNS and is_constant(each.scores)]:
        yield (
            f"All runs scored the same for {listed(alike)}. An interval of no width cannot "
            "show an outcome too rare to have come up."
        )
    if precision and (wide := [each for each in sound if _width(each) > precision]):
        yield f"The precision was not reached within max_runs for {listed(wide)}."


def about_edges(grid: ParameterGrid, contest: Sequence[int], leader: int) -> Iterator[str]:
    best = grid.cells[leader]
    own = [grid.cells[cell] for cell in contest if grid.cells[cell].method == best.method]
    where = f" on {best.world}" if len(grid.worlds) > 1 else ""
    for name, value in best.settings.items():
        tried = {v for cell in own if _is_number(v := cell.settings.get(name))}
        if len(tried) > 1 and _is_number(value) and value not in _bounds(best, name):
            for edge, side in (min(tried), "lower"), (max(tried), "higher"):
                if value == edge:
                    yield (
                        f"The best {name} for {best.method}{where}, {text(value)}, is at the edge "
                        f"of the grid. Try {side} values."
                    )


def about_folder(folder: Folder) -> Iterator[str]:
    if folder.holds_others:
        yield f"{folder.path} also holds runs of other settings, worlds or code. None was used."
    if folder.damaged:
        yield f"{folder.path} has damaged files ({folder.damaged:,}), which were not used."


def _names(grid: ParameterGrid) -> list[str]:
    if len(grid.worlds) == 1:
        return descriptions(grid)
    return [f"{n} on {cell.world}" for n, cell in zip(descriptions(grid), grid.cells, strict=True)]


def _width(series: Series) -> float:
    _, low, high = mean_interval(series.scores)
    return float(high - low)


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _bounds(cell: Cell, name: str) -> tuple[float | None, float | None]:
    """Beyond which there is nothing to try."""
    rules = {field.name: field.metadata for field in dataclasses.fields(cell.setup.method)}
    own: Mapping[str, float] = rules.get(name, {})
    return _BOUNDS.get(name) or (own.get("low"), own.get("high"))
