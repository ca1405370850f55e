"""What became of the logged steps that were like a case: from its state, and at least as slow."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tdkit.arrays import Floats, Ints, Mask, group, owners
from tdkit.jit import inline, kernel
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.censoring import sums_onwards
from tdkit.logs.estimation.estimators import TD, Batch, Estimator
from tdkit.logs.estimation.history import FEWEST_VISITS
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.replay import Replay
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.log import Log
from tdkit.stats.intervals import CONFIDENCE

_DRAWS, _MOST_DRAWS_OF_A_STEP = 100_000, 500
_FAR = 10  # a replay stops at this many times the log's span


class Mean(NamedTuple):
    """Of the return from each case's last row."""

    value: Floats
    error: Floats  # half the width of a 95% interval
    visits: Floats


def waits_of(log: Log, is_marked: bool) -> Floats:
    """How long each row's step kept its episode silent; -1 if it could not have.

    Where nothing marks an ending, an episode that has ended looks like one that waits for ever.
    """
    if log.lasted is None or not timeline.is_timed(log):
        return np.zeros(len(log.state), np.float32)
    return log.lasted if is_marked else np.where(log.lasted < 0, np.float32(np.inf), log.lasted)


def watched_steps(markov: Markov) -> Mask:
    """The rows whose steps were seen to end or to go on a while, and whose returns are known."""
    log, watched = markov.log, markov.waits.weight > 0
    watched[log.open_rows] = (markov.waits.silence > 0) & ~np.isnan(markov.remainders)
    return watched & ~markov.unknown[log.state]


def undiscounted(markov: Markov) -> Markov:
    return markov if markov.gamma == 1 else Markov(markov.log, 1.0)


class Precedents:
    """The completed steps of a batch, by state and then from quick to slow.

    A case's precedents are those from some step to the last of its state, so that step's place is
    all that need be known of the case. `mean` and `spread` say which returns they stand for.
    """

    def __init__(self, batch: Batch, waits: Floats, mean: Estimator, spread: Estimator) -> None:
        self._batch, self._mean, self._spread, log = batch, mean, spread, batch.log
        self._is_time = timeline.is_time_to_go(log, batch.gamma)
        rows = np.flatnonzero((batch.markov.waits.weight > 0) & ~batch.markov.unknown[log.state])
        rows = rows[waits[rows].argsort()]
        self._offsets, order = group(log.state[rows], log.n_states)
        self._rows = rows[order]
        self._waits, self._weight = waits[self._rows], batch.markov.waits.weight[self._rows]

    def find(self, state: Ints, waited: Floats) -> Ints:
        """The place of each case's first precedent, or -1 if it has none. State -1 has none."""
        places = np.empty(len(state), np.int64)
        _find(self._offsets, self._waits, state.astype(np.int64), waited.astype("f4"), places)
        return places

    def slow_waits(self, state: Ints) -> Floats:
        """The longest logged wait that a tenth of the state's steps, and at least ten, outlast."""
        first, end = self._offsets[state], self._offsets[state + 1]
        slow = np.maximum(end - np.maximum((end - first) // 10, FEWEST_VISITS), first)
        waits = np.append(self._waits, 0)
        place = self.find(state, np.nextafter(waits[slow].astype("f4"), -np.inf))
        return np.where(place > first, waits[place - 1], 0).clip(0)

    def visits(self, places: Ints) -> Floats:
        return self._visits[places]

    def means(self, places: Ints, waited: Floats) -> Mean:
        value, error, ended = (each[places] for each in self._moments)
        if self._is_time:
            value = value + ended * waited  # with nothing left to go, such a case ends now
        return Mean(value, error, self._visits[places])

    def quantiles(self, places: Ints, levels: Floats) -> Floats:
        """(cases, levels), of the return."""
        distinct, back = np.unique(places, return_inverse=True)
        nothing = np.zeros(0)
        return self._sweep(self._returns, self._weight, distinct, levels, nothing)[back]

    def chances(self, places: Ints, waited: Floats, within: float) -> Floats:
        """Of ending, or of reaching the goal, within that much longer."""
        log, order, found = self._batch.log, places.argsort(), np.empty(len(places))
        marks, weight = (waited[order] + within) * (1 + timeline.ROUNDING), self._weight
        if timeline.may_yet_succeed(log).any():  # recent steps have not had the time to
            weight = weight * (timeline.time_left(log, self._rows) >= within)
        found[order] = self._sweep(self._times, weight, places[order], np.zeros(0), marks)[:, 0]
        return found.clip(0, 1)

    def _sweep(
        self, draws: "_Draws", weight: Floats, places: Ints, levels: Floats, marks: Floats
    ) -> Floats:
        found = np.empty((len(places), max(len(levels), 1)))
        tree = np.zeros(draws.rank.size + 1)
        _sweep(self._offsets, weight, *draws, places, levels, marks, tree, found)
        return found

    @cached_property
    def _visits(self) -> Floats:
        """And 0 for place -1."""
        weight = self._batch.log.row_weight[self._rows]
        return np.append(sums_onwards(self._offsets, weight), 0)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """From each place on: the mean, its error, and the share that are silent endings."""
        batch, rows = self._batch, self._rows
        total = sums_onwards(self._offsets, self._weight)

        def average(values: Floats | Mask) -> Floats:
            return sums_onwards(self._offsets, self._weight * values) / total

        mean = average(batch.returns(self._mean, batch.solution(self._mean))[rows])
        whole = lambda_returns(batch.log, batch.gamma, 1.0, batch.markov.v, batch.markov.remainders)
        centred = whole[rows] - batch.markov.v[batch.log.state[rows]]
        variance = (average(centred**2) - average(centred) ** 2).clip(0)
        # Steps of one episode share its fate, and only episodes that were seen to end count.
        count = total / average(self._weight / batch.log.row_weight[rows])
        count /= (batch.markov.visits / batch.episodes.clip(1e-300)).clip(1)[batch.log.state[rows]]
        count *= average(np.repeat(~batch.log.unfinished, batch.log.lengths)[rows])
        spare = np.where(count >= 2, count - 1, np.nan)
        t = np.full(len(rows), stdtrit(1000, (1 + CONFIDENCE) / 2))
        t[spare < 1000] = stdtrit(spare[spare < 1000], (1 + CONFIDENCE) / 2)
        error = np.where(variance > 1e-12 * mean**2, t * np.sqrt(variance / spare), np.nan)
        return mean, error, average(np.isinf(self._waits))

    @cached_property
    def _returns(self) -> "_Draws":
        log = self._batch.log
        return self._draw(self._batch.markov, log.reward, _far(log) if self._is_time else np.inf)

    @cached_property
    def _times(self) -> "_Draws":
        """To the end, or to the goal."""
        log, markov = self._batch.log, self._batch.markov
        if self._is_time:
            return self._returns
        return self._draw(undiscounted(markov), timeline.times_to_goal(log), _far(log))

    def _draw(self, markov: Markov, reward: Floats, limit: float) -> "_Draws":
        """Sums of `reward` from each step on. Replays supply what was not logged, or TD's rest."""
        log, rows, zeros = markov.log, self._rows, np.zeros(markov.log.n_states)
        is_random = self._spread == TD or len(log.open_rows) > 0
        count = int(np.clip(_DRAWS // len(log.state), 1, _MOST_DRAWS_OF_A_STEP)) if is_random else 1
        replay, draws = Replay(markov, reward, limit), np.empty((len(rows), count))
        unseen = markov.v if reward is log.reward else zeros + limit
        for draw in draws.T:
            if self._spread == TD:
                rest = replay.returns_from(log.next_state[rows])
                draw[:] = reward[rows] + markov.gamma * np.nan_to_num(rest, nan=limit)
            else:
                paid = replace(log, reward=reward)
                draw[:] = lambda_returns(paid, markov.gamma, 1.0, unseen, replay.remainders())[rows]
        order = draws.ravel().argsort()
        order = order[group(owners(self._offsets)[order // count], log.n_states)[1]]
        rank = np.empty(draws.size, np.int64)
        rank[order] = np.arange(draws.size)
        return _Draws(draws.ravel()[order], rank.reshape(draws.shape))


class _Draws(NamedTuple):
    ordered: Floats  # by state, and then by size
    rank: Ints  # (steps, draws of each): where each stands in that order


def _far(log: Log) -> float:
    return _FAR * max(float(np.ptp(timeline.times(log))), len(log.state))


@kernel
def _find(offsets: Ints, waits: Floats, state: Ints, waited: Floats, places: Ints) -> None:
    for case in range(len(state)):
        places[case] = -1
        if state[case] >= 0:
            low, high = offsets[state[case]], offsets[state[case] + 1]
            while low < high and waited[case] > 0:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if waits[middle] <= waited[case] else (low, middle)
            if low < offsets[state[case] + 1]:
                places[case] = low


@kernel
def _sweep(
    offsets: Ints,
    weight: Floats,
    ordered: Floats,
    rank: Ints,
    places: Ints,
    levels: Floats,
    marks: Floats,
    forest: Floats,
    out: Floats,
) -> None:
    """Quantiles at `levels`, or else the share up to each of `marks`, for places in rising order.

    A state's steps join a Fenwick tree from the slowest down, so each case costs one descent.
    """
    case, count = len(places) - 1, rank.shape[1]
    for state in range(len(offsets) - 2, -1, -1):
        first, end = offsets[state] * count, offsets[state + 1] * count
        tree, values = forest[first:end], ordered[first:end]
        step, total = offsets[state + 1], 0.0
        while case >= 0 and places[case] >= offsets[state]:
            while step > places[case]:
                step -= 1
                for draw in range(count):
                    _add(tree, rank[step, draw] - first, weight[step])
                total += weight[step] * count
            for column in range(len(levels)):
                below = _descend(tree, (levels[column] - 1e-9) * total)
                above = _descend(tree, (levels[column] + 1e-9) * total)
                out[case, column] = (values[below] + values[above]) / 2
            if len(marks):
                out[case, 0] = _weight_up_to(tree, values, marks[case]) / total if total else np.nan
            case -= 1


@inline
def _add(tree: Floats, index: int, weight: float) -> None:
    while index < len(tree):
        tree[index] += weight
        index |= index + 1


@inline
def _descend(tree: Floats, mark: float) -> int:
    """The first index at which the running total reaches `mark`."""
    passed, stride = 0, 1
    while 2 * stride <= len(tree):
        stride *= 2
    while stride:
        if passed + stride <= len(tree) and tree[passed + stride - 1] < mark:
            passed += stride
            mark -= tree[passed - 1]
        stride //= 2
    return min(passed, len(tree) - 1)


@inline
def _weight_up_to(tree: Floats, values: Floats, mark: float) -> float:
    passed, stride, total = 0, 1, 0.0
    while 2 * stride <= len(tree):
        stride *= 2
    while stride:
        if passed + stride <= len(tree) and values[passed + stride - 1] <= mark:
            passed += stride
            total += tree[passed - 1]
        stride //= 2
    return total
