"""The unit of work: some consecutive runs of one cell, boiled down to scores and mean curves."""

import contextlib
from typing import NamedTuple

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.divergence import Diverged
from tdkit.engine.playing import Endless
from tdkit.engine.running import Progress
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.results.kept import take_work
from tdkit.results.prediction import Prediction
from tdkit.results.result import Result
from tdkit.results.runs import Runs
from tdkit.stats.intervals import Moments
from tdkit.stats.spread import FEWEST_FOR_SPREAD
from tdkit.studies.grid import Cell, ParameterGrid
from tdkit.studies.measures import MEASURES, Measure

OK, DIVERGED, ENDLESS, CIRCLING = "ok", "diverged", "never ends", "policy never ends"
NO_SCORE = "score not finite"
FRESH = 2**40  # the number of the first run that plays no part in choosing a winner
MOST_POINTS = 1000  # of a curve; more episodes are averaged in blocks

# What a piece should come to. Each step of a simulator may add a state, which takes memory.
_STEPS, _SIMULATOR_STEPS, _PYTHON_STEPS, _BYTES = 2**23, 2**21, 2**15, 2**25
WORTH_A_TRIAL = 256  # runs


class Span(NamedTuple):
    cell: int
    runs: range


class Piece(NamedTuple):
    status: str
    steps: int
    scores: np.ndarray  # (runs,)
    # (5, kinds, points): the three Moments, then the least and the greatest of the earliest runs
    curves: np.ndarray
    is_rate: bool = False  # as for a result


def runs_per_piece(cell: Cell) -> int:
    """Never from a clock or a count of workers: the cuts decide how a mean curve is rounded."""
    setup, world, budget = cell.setup, cell.setup.world, cell.budget
    if not setup.method.plays:
        return 1
    most = _STEPS if world.model else _SIMULATOR_STEPS if world.compiled else _PYTHON_STEPS
    if setup.features and most > _PYTHON_STEPS:
        most //= setup.features.n_active
    return max(1, min(most // budget.guessed_steps(world), _BYTES // bytes_per_run(cell)))


def bytes_per_run(cell: Cell) -> int:
    store, episodes = cell.setup.store, cell.budget.total * (cell.budget.unit == "episodes")
    return 16 * store.layers * (store.n_rows or 0) * store.columns + 4096 + 32 * episodes


def curve_names(setup: Setup) -> tuple[str, ...]:
    return ("returns", "lengths") if setup.truth is None else (setup.gauged, "returns", "lengths")


def thinned(curves: np.ndarray) -> np.ndarray:
    if (points := curves.shape[-1]) <= MOST_POINTS:
        return curves
    starts = np.arange(0, points, -(-points // MOST_POINTS))
    return np.add.reduceat(curves, starts, axis=-1) / np.diff(starts, append=points)


def piece_of(
    grid: ParameterGrid, span: Span, tick: Progress | None, memory: Memory | None
) -> Piece:
    """Do the span's runs, or carry them on from their `memory`."""
    cell, measure, runs = grid.cells[span.cell], grid.measure, span.runs
    try:
        result = _run(cell.setup, cell.budget, runs, tick, memory)
    except Diverged:
        return _failed(DIVERGED)
    except Endless:
        return _failed(ENDLESS)
    except Exception as error:
        take_work(error)  # which is too large to send back, and no part of the sweep
        raise
    scores = _scores(measure, result)
    if not np.isfinite(scores).all():
        if measure not in MEASURES.values():
            return _failed(NO_SCORE)
        return _failed(CIRCLING if measure.predicts is False else ENDLESS)
    curves = [_summary(thinned(getattr(result, name)), runs) for name in curve_names(cell.setup)]
    return Piece(OK, int(result.steps.sum()), scores, np.stack(curves, axis=1), result.is_rate)


def _run(
    setup: Setup, budget: Budget, runs: range, tick: Progress | None, memory: Memory | None
) -> Runs:
    kind = Prediction if setup.predicts else Result
    if len(runs) >= WORTH_A_TRIAL and budget.unit == "episodes" and not setup.world.time_limit:
        kind.start(setup, budget, 1, 1, tick, runs.start)  # endless runs are slow to give up
    return kind.start(setup, budget, len(runs), 1, tick, runs.start, memory)


def _scores(measure: Measure, result: Runs) -> np.ndarray:
    given = measure.score(result)
    with contextlib.suppress(TypeError, ValueError):
        if (scores := np.array(given, float)).shape == (result.runs,):
            return scores
    raise InputError(
        f"The measure {measure.name} must return one number for each run of the result, "
        "as result.returns.mean(axis=1) does."
    )


def _summary(curves: np.ndarray, runs: range) -> np.ndarray:
    earliest = curves[: max(0, FEWEST_FOR_SPREAD - runs.start % FRESH)].astype(float)
    extremes = earliest.min(axis=0, initial=np.inf), earliest.max(axis=0, initial=-np.inf)
    return np.array([*Moments.of(curves), *extremes], float)


def _failed(status: str) -> Piece:
    return Piece(status, 0, np.zeros(0), np.zeros(0))
