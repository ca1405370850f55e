"""All the runs of one cell so far, and which cells lead."""

import numpy as np

from tdkit.stats.intervals import Moments
from tdkit.studies.grid import ParameterGrid
from tdkit.studies.pieces import ENDLESS, OK, Piece


class Series:
    """Pieces arrive in any order and are joined in the order of their runs."""

    def __init__(self, cell: int, first: int = 0) -> None:
        self.cell, self.first, self.end = cell, first, first
        self.status, self.steps = OK, 0
        self.curves = np.zeros(0)  # as in a Piece
        self.has_rates = self.has_returns = False  # what its pieces' curves hold
        self._scores = [np.zeros(0)]
        self._early: dict[int, Piece] = {}

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def runs(self) -> int:
        return self.end - self.first

    @property
    def scores(self) -> np.ndarray:
        if len(self._scores) > 1:
            self._scores = [np.concatenate(self._scores)]
        return self._scores[0]

    def add(self, runs: range, piece: Piece) -> None:
        self._early[runs.start] = piece
        while self.ok and self.end in self._early:
            self._join(self._early.pop(self.end))

    def _join(self, piece: Piece) -> None:
        self.status = piece.status
        if self.ok:
            curves = piece.curves
            if self.has_returns and piece.is_rate:
                curves = _without_returns(curves)
            elif self.has_rates and not (self.has_returns or piece.is_rate):
                self.curves = _without_returns(self.curves)
            self.curves = _joined(self.curves, curves) if self.runs else curves
            self.has_rates |= piece.is_rate
            self.has_returns |= not piece.is_rate
            self._scores.append(piece.scores)
            self.end += len(piece.scores)
            self.steps += piece.steps


def settle_units(grid: ParameterGrid, series: list[Series]) -> list[bool]:
    """Whether each cell's curves show rates.

    Where any run has ended an episode, the world is one of episodes. A run there that ended none
    has no return to be scored by, and its rate must not stand in for one.
    """
    episodic = {grid.cells[each.cell].world for each in series if each.has_returns}
    are_rates = [c.setup.objective.is_average or c.world not in episodic for c in grid.cells]
    for each in series:
        if each.ok and each.has_rates and not are_rates[each.cell]:
            each.curves = each.curves if each.has_returns else _without_returns(each.curves)
            each.status = ENDLESS if grid.measure.of_rates else OK
    has_any = any(each.has_rates for each in series)
    return [is_rate and has_any for is_rate in are_rates]


def leaders_of(grid: ParameterGrid, series: list[Series], contest: list[int]) -> list[int]:
    """Each method's best cell, the best first."""
    sound = [cell for cell in contest if series[cell].ok]
    best: dict[str, int] = {}
    for cell in sorted(sound, key=lambda cell: -grid.measure.sign * series[cell].scores.mean()):
        best.setdefault(grid.cells[cell].method, cell)
    return list(best.values())


def _without_returns(curves: np.ndarray) -> np.ndarray:
    """As if no run had any. They are the last kind but one."""
    curves = curves.copy()
    curves[:3, -2], curves[3:, -2] = 0, np.nan
    return curves


def _joined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    moments = Moments(*one[:3]).joined(Moments(*other[:3]))
    return np.array([*moments, np.minimum(one[3], other[3]), np.maximum(one[4], other[4])])
