"""Where a run's steps fall in the long run, and the eligibility traces that they meet there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdkit.arrays import Floats, Mask, owners
from tdkit.errors import check_fits
from tdkit.mdp.approximation.residual import Matrix, dense, times_rows
from tdkit.mdp.evaluation.recurrence import Recurrence
from tdkit.mdp.graph import strong_components
from tdkit.mdp.model import MDP
from tdkit.mdp.objective import Objective
from tdkit.mdp.process import EPSILON, Process

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEW_STATES = 1500  # up to here, dense elimination is the fastest way


class Backup(NamedTuple):
    """A method's update of a state is the sum of the next `n` TD errors, which fade by `lam`."""

    lam: float = 0.0
    n: float = math.inf
    is_emphatic: bool = False  # it counts for more in the states that others bootstrap from
    truncates: bool = False  # its traces take no importance ratio above 1


class Steps(NamedTuple):
    """What one step from each state is expected to bring."""

    onward: "csr_array"  # the discounted chance of each next state of the episode
    ending: Floats  # the chance that there is none
    reward: Floats
    time: Floats

    @classmethod
    def of(cls, model: MDP, gamma: float, at_rest: Mask, weights: Floats | float = 1) -> "Steps":
        """Each outcome counts by its chance times its weight."""
        from scipy.sparse import csr_array

        n, state, chance = model.n_states, owners(model.offsets), model.probability * weights
        ends = model.terminated | at_rest[model.next_state]
        duration = 1.0 if model.duration is None else model.duration
        onward = csr_array((chance * gamma**duration * ~ends, (state, model.next_state)), (n, n))
        onward.eliminate_zeros()
        amounts = ends, model.reward, duration
        return cls(onward, *(np.bincount(state, chance * a, n).astype(float) for a in amounts))


@dataclass(frozen=True, eq=False)
class Experience:
    """Episodes of one reward process, one after another, that tell of the values of another."""

    behaviour: MDP
    target: MDP
    objective: Objective
    time_limit: int | None
    ends_at_rest: bool
    ratios: Floats | None = None  # the importance ratio of each of the behaviour's outcomes

    @cached_property
    def steps(self) -> Steps:
        """Those of the target."""
        return Steps.of(self.target, self.objective.gamma, self._at_rest)

    @cached_property
    def shares(self) -> Floats:
        """The share of all steps that start in each state."""
        if self._limit:
            visits = sum(self._distributions())
        else:
            visits = _long_run(self._taken, self.behaviour.start)
        return np.asarray(visits / np.sum(visits))

    def traces(self, features: Matrix, backup: Backup) -> Matrix:
        """For each state, its share times the expected trace at a step from it."""
        lam, n, is_emphatic, truncates = backup
        if (not lam or n == 1) and not is_emphatic:
            return times_rows(self.shares, features)
        size = 32 * math.prod(features.shape)
        check_fits("The expected trace in each state", size, "use fewer features, or lam=0")
        carried = self.steps
        if truncates and self.ratios is not None:
            cuts = np.minimum(self.ratios, 1)
            carried = Steps.of(self.behaviour, self.objective.gamma, self._at_rest, cuts)
        features, back = dense(features), carried.onward.T.tocsr()
        if self._limit:
            return self._traces_within_limit(features, back, backup)
        shares = self.shares
        if is_emphatic:
            shares = lam * shares + (1 - lam) * _series(back, shares)
        traces = fresh = shares[:, None] * features
        if n == math.inf:
            return _series(lam * back, fresh) if lam else fresh
        for _ in range(int(n) - 1):
            traces = fresh + lam * (back @ traces)
        return traces

    def _traces_within_limit(self, features: Floats, back: "csr_array", backup: Backup) -> Floats:
        """The sum over an episode's steps follows the same recurrence as one step's trace."""
        lam, n, is_emphatic, _ = backup
        if (
            fading := lam * self.steps.onward.sum(axis=1).max()
        ) < 1:  # earlier terms are lost to rounding
            n = min(n, 1 + math.log(EPSILON) / math.log(max(fading, EPSILON)))
        traces, visits, follow_on = np.zeros(features.shape), *np.zeros((2, len(features)))
        for step, distribution in enumerate(self._distributions()):
            visits += distribution
            follow_on = visits + back @ follow_on if is_emphatic else visits
            if step >= self._limit - n:
                emphasis = visits + (1 - lam) * (follow_on - visits)
                traces = emphasis[:, None] * features + lam * (back @ traces)
        return np.asarray(traces / visits.sum())

    @cached_property
    def _limit(self) -> int:
        """The time limit, or 0 if none is ever met."""
        going, onward = np.ones(self.behaviour.n_states), self._taken.onward
        for _ in range(self.time_limit or 0):
            if self.behaviour.start @ (going := onward @ going) < EPSILON:
                return 0
        return self.time_limit or 0

    def _distributions(self) -> Iterator[Floats]:
        """The chance that an episode is in each state, at each step up to the time limit."""
        distribution, back = self.behaviour.start, self._taken.onward.T.tocsr()
        for _ in range(self._limit):
            yield distribution
            distribution = back @ distribution

    @cached_property
    def _taken(self) -> Steps:
        return Steps.of(self.behaviour, 1.0, self._at_rest)

    @cached_property
    def _at_rest(self) -> Mask:
        return self.behaviour.at_rest() & self.ends_at_rest


def _long_run(steps: Steps, start: Floats) -> Floats:
    """In proportion to the time in each state, from round trips of one in each recurrent class."""
    from scipy import sparse

    n = len(start)  # one more state starts the next episode
    blocks = [[steps.onward, steps.ending[:, None]], [start[None], None]]
    moves = sparse.block_array(blocks, format="coo")
    chain = Process.of(MDP.from_outcomes(n + 1, 1, moves.row, 0, moves.col, moves.data, 0.0, False))
    label, recurrence = strong_components(chain, np.array([n])).label[:-1], Recurrence(chain)
    anchors = 1.0 * np.isin(np.arange(n + 1), recurrence.anchors) * (label >= 0)
    elsewhere = sparse.diags_array((label >= 0) - anchors)
    visits = _series(elsewhere @ moves.T, anchors) * (recurrence.recurrent & (label >= 0))
    if anchors.sum() > 1:  # each class counts by the chance of ending up in it
        arrivals = anchors * _series(moves.T @ elsewhere, np.append(start, 0))
        chances, lengths = (np.bincount(label + 1, each)[label + 1] for each in (arrivals, visits))
        visits *= chances / np.where(lengths, lengths, 1)
    return np.asarray(visits[:n].clip(min=0))


def _series(matrix: "csr_array", first: Floats) -> Floats:
    """(I + M + M² + …) `first`. Iteration is quick where states mix, and factors where not."""
    from scipy import sparse
    from scipy.sparse.linalg import lgmres, splu

    system = sparse.eye_array(len(first)) - matrix
    if len(first) <= _FEW_STATES:
        return np.linalg.solve(system.toarray(), first)
    columns = []
    for column in first.reshape(len(first), -1).T:
        solution, has_stalled = lgmres(system, column, rtol=1e-11, maxiter=8)
        if has_stalled:  # it is diagonally dominant, so it needs no pivoting
            return np.asarray(splu(system.tocsc(), diag_pivot_thresh=0).solve(first))
        columns.append(solution)
    return np.column_stack(columns).reshape(first.shape)
