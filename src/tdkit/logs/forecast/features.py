"""A case at some moment, as the numbers that trees split on."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, owners
from tdkit.logs.estimation import timeline
from tdkit.logs.forecast.trees import Trees
from tdkit.logs.log import Log, sum_by
from tdkit.logs.reading.attributes import CATEGORIES, DATES
from tdkit.logs.reading.columns import SECONDS
from tdkit.tables.parsing.labels import positions

_MISSING = -1e30  # below every real number, so that one split sets the gaps apart
_NAMED = 30  # the commonest categories, which trees can tell apart whatever their effects
_PRIOR_EPISODES, _GROUPS, _STAND_INS = 10, 10, 16
# The columns are the state and the wait, then the episode's course so far, then the attributes.
COURSE = slice(3, 8)


class Category(NamedTuple):
    """The values of an attribute, commonest first, and how much each adds to the return."""

    names: list[str]
    effects: list[float]
    stand_ins: list[int]  # a sample of the values, for a case whose own is new

    def is_sound(self) -> bool:
        has_all = len(self.names) == len(self.effects) and len(self.stand_ins) == _STAND_INS
        return has_all and set(self.stand_ins) <= set(range(len(self.names)))


class Features(NamedTuple):
    """How states and attributes become numbers. It holds only what JSON can."""

    is_timed: bool
    values: list[float]  # of the states; 0 if unknown
    categories: dict[str, Category]
    gaps: dict[str, float]  # for the numbers and dates: what an empty cell is taken for

    @staticmethod
    def learned(log: Log, values: Floats, errors: Floats) -> tuple["Features", dict[str, Floats]]:
        """Also each row's effects as other episodes show them, so that trees learn no leak.

        `errors` are the rows' returns less the values of their states.
        """
        categories, gaps, effects = {}, {}, {}
        group, errors = owners(log.offsets) % _GROUPS, np.nan_to_num(errors)
        prior = _PRIOR_EPISODES * len(log.state) / len(log)
        for name, kind in log.reading.attributes.items():
            if kind != CATEGORIES:
                numbers = _numbers(log, name, np.arange(len(log.state)))
                gaps[name] = _MISSING if np.isnan(numbers).any() else float(np.median(numbers))
                continue
            cells = _cells(log, name).fill_null("")
            counts = cells.rename("name").value_counts()
            names = counts.sort("count", "name", descending=[True, False])["name"]
            code, size = positions(cells, names), len(names) * _GROUPS
            cell = code.astype(np.int64) * _GROUPS + group
            sums, rows = (
                sum_by(cell, each, size).reshape(-1, _GROUPS) for each in (errors, log.row_weight)
            )
            total, count = sums.sum(axis=1), rows.sum(axis=1) + prior
            effects[name] = (total[code] - sums[code, group]) / (count[code] - rows[code, group])
            sample = np.quantile(code, (np.arange(_STAND_INS) + 0.5) / _STAND_INS, method="lower")
            categories[name] = Category(names.to_list(), (total / count).tolist(), sample.tolist())
        found = Features(timeline.is_timed(log), np.nan_to_num(values).tolist(), categories, gaps)
        return found, effects

    def without_attributes(self) -> "Features":
        return self._replace(categories={}, gaps={})

    @property
    def width(self) -> int:
        return COURSE.stop + 2 * len(self.categories) + len(self.gaps)

    def of(
        self,
        log: Log,
        state: Ints,
        rows: Ints,
        waited: Floats,
        effects: dict[str, Floats] | None = None,
    ) -> Floats:
        """(rows, features). `state` is the fit's number for the state of every row of `log`."""
        begins = np.append(True, state[1:] != state[:-1])[: len(state)]
        begins[log.offsets[:-1]] = True
        entered = np.maximum.accumulate(np.arange(len(state)) * begins)[rows]
        steps, ages = timeline.ages(log, False), timeline.ages(log, self.is_timed)
        values, age = np.append(self.values, _MISSING), ages[rows]
        before = np.where(steps[entered] > 0, values[state[entered - 1]], _MISSING)
        columns = [values[state[rows]], state[rows], waited]
        columns += [before, steps[rows], age - ages[entered] + waited, age, age + waited]
        for name, (names, known, _) in self.categories.items():
            code = positions(_cells(log, name).gather(rows).fill_null(""), pl.Series(names))
            new = 0 if len(names) > _NAMED else np.nan  # among many, trees know what rare ones do
            columns.append(effects[name][rows] if effects else np.append(known, new)[code])
            columns.append(np.where(code < 0, _NAMED, code.clip(0, _NAMED)))
        for name, gap in self.gaps.items():
            columns.append(np.nan_to_num(_numbers(log, name, rows), nan=gap))
        return np.column_stack(columns)

    def forecast(self, trees: Trees, matrix: Floats) -> Floats:
        """For a case of a new category, the mean over the known ones."""
        found, rows = trees.predict(matrix), np.flatnonzero(np.isnan(matrix).any(axis=1))
        cases, is_new, found[rows] = matrix[rows], np.isnan(matrix[rows]), 0
        for turn in range(_STAND_INS):
            for place, category in enumerate(self.categories.values()):
                column, code = COURSE.stop + 2 * place, category.stand_ins[turn]
                cases[is_new[:, column], column : column + 2] = category.effects[code], code
            found[rows] += trees.predict(cases) / _STAND_INS
        return found


def without_course(matrix: Floats) -> Floats:
    """Trees that are grown on this never ask about the course."""
    matrix = matrix.copy()
    matrix[:, COURSE] = 0
    return matrix


def _cells(log: Log, name: str) -> pl.Series:
    assert log.attributes is not None
    return log.attributes[name]


def _numbers(log: Log, name: str, rows: Ints) -> Floats:
    """A date counts from its row's time, since no later case will have the same dates."""
    numbers, reading = _cells(log, name).to_numpy()[rows], log.reading
    if reading.attributes[name] == DATES and reading.dated:
        return numbers - timeline.times(log)[rows] * SECONDS[str(reading.unit)] / SECONDS["days"]
    return numbers
