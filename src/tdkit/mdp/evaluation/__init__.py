"""The exact worth of given policies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError, check_count
from tdkit.mdp.evaluation import series
from tdkit.mdp.evaluation.average import gains, long_run, relative_q
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.graph import strong_components
from tdkit.mdp.model import MDP
from tdkit.mdp.model.checks import as_numbers
from tdkit.mdp.objective import UNDISCOUNTED, Gamma, Objective
from tdkit.mdp.policies import chain_of, per_pair, rows_of, side_by_side
from tdkit.mdp.process import Process

_LARGE = 10**5  # states whose values outgrow the cache, so that each pass over them is slow
_CHUNK = 2**15  # outcomes in one chain of many policies: few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Worth:
    """A policy's expected returns. With a horizon, they are those before the first step.

    At γ = 1, circling for ever is worth 0 without rewards, -inf or inf at a steady loss or gain,
    and NaN when the total has no limit. A value whose error cannot be bounded is NaN in `v` too,
    and asking for such a start value or end probability is an error.

    For the average reward, `start_value` is the mean `gain` from the start, `v` is the bias, and
    `q` is relative to it. With a horizon, an episode also restarts after that many steps.
    """

    v: Floats
    unknown: Mask  # the states whose errors cannot be bounded
    _start_value: float | None
    _q: Callable[[], Floats] = field(repr=False)
    _end_probability: Callable[[], float] = field(repr=False)
    gain: Floats | None = None  # each state's long-run reward per unit of time

    @property
    def start_value(self) -> float:
        """The mean over the start distribution of `gain` if there is one, or else of `v`."""
        if self._start_value is None:
            raise too_slow("This policy's value", is_average=self.gain is not None)
        return self._start_value

    @cached_property
    def q(self) -> Floats:
        """The value of taking each action once and then following the policy. Illegal is -inf."""
        return self._q()

    @cached_property
    def end_probability(self) -> float:
        """The chance that an episode ever terminates; for a timed policy, within its horizon."""
        if np.isnan(chance := self._end_probability()):
            raise too_slow("This policy's chance of ending", "use a smaller model")
        return chance


def too_slow(
    what: str, remedy: str = "use a lower gamma, or set a horizon", is_average: bool = False
) -> InputError:
    """The error for a number that rounding could swamp."""
    cause = "episodes last so long"
    if is_average:
        cause, remedy = "some states are left so rarely", "use a gamma below 1"
    return InputError(
        f"{what} cannot be computed reliably, since {cause} that rounding errors "
        f"could outgrow it; {remedy}."
    )


def evaluate(
    mdp: MDP,
    policy: ArrayLike,
    gamma: Objective | Gamma,
    *,
    horizon: int | None = None,
    timed: bool = False,
) -> Worth:
    """Evaluate (S,) actions or (S, A) probabilities; or, if `timed`, (horizon, S) actions."""
    objective = Objective.of(gamma)
    process = Process.of(mdp, objective)
    horizon = None if horizon is None else check_count("horizon", horizon)
    if timed:
        policies = _timed_rows(mdp, policy, horizon)
        ends = partial(_ends_within, mdp, policies)
        return _worth_within(mdp, objective, process, partial(_backwards, policies=policies), ends)
    policy = as_numbers("The policy", policy).copy()  # `ends` may be asked for much later
    ends = partial(_ends_ever, mdp, policy)
    if horizon is not None:
        return _worth_within(
            mdp, objective, process, partial(_repeated, mdp, policy, horizon), ends
        )
    chain = chain_of(mdp, process, policy)
    if objective.is_average:
        gain, bias = long_run(mdp, chain)
        q = partial(relative_q, mdp, process, gain, bias)
        return _worth(mdp, bias, q, ends, gain.error == np.inf, gain.v)
    v, error = Chain(chain).proved(mdp.largest_reward)
    return _worth(mdp, v[:-1].copy(), partial(process.backup, v), ends, error[:-1] == np.inf)


def _worth(
    mdp: MDP,
    v: Floats,
    q: Callable[[], Floats],
    ends: Callable[[], float],
    unknown: Mask,
    gain: Floats | None = None,
) -> Worth:
    [start] = from_start(mdp, np.append(v if gain is None else gain, 0.0))
    known_start = None if mdp.start[unknown].any() else float(start)
    return Worth(v, unknown, known_start, lambda: per_pair(mdp, q()), ends, gain)


def _worth_within(
    mdp: MDP,
    objective: Objective,
    process: Process,
    totals: Callable[[Process], tuple[Floats, Floats]],
    ends: Callable[[], float],
) -> Worth:
    """`totals` gives the values before the first step and after it, for any rewards."""
    gain = None
    if objective.is_average:
        [paid], [time] = (from_start(mdp, totals(each)[0]) for each in (process, process.clock()))
        if not time:
            raise InputError(
                "No time passes in this policy's episodes, so it has no reward per unit of time; "
                "give some step a duration above 0, or lengthen the horizon."
            )
        gain = np.full(mdp.n_states, paid / time)
        process = process.net_of(gain)
    (v, later), unknown = totals(process), np.zeros(mdp.n_states, bool)
    return _worth(mdp, v[:-1].copy(), partial(process.backup, later), ends, unknown, gain)


def start_values(
    mdp: MDP, actions: ArrayLike, gamma: Objective | Gamma, *, horizon: int | None = None
) -> Floats:
    """The expected return or the gain, from the start, of each policy in (runs, S) `actions`.

    It is NaN where it is undefined, or its error cannot be bounded. The policies may also be sound
    (runs, S, A) probabilities.
    """
    objective = Objective.of(gamma)
    if horizon is None and objective.is_average:
        return _each(mdp, actions, objective, partial(gains, mdp))
    if horizon is None:
        return _each(mdp, actions, objective, partial(_values, mdp))
    steps, aim = check_count("horizon", horizon), series.AIM * (mdp.n_states >= _LARGE)
    paid = _each(mdp, actions, objective, lambda chain: series.within(chain, steps, aim))
    if not objective.is_average:
        return paid
    time = _each(mdp, actions, objective, lambda chain: series.within(chain.clock(), steps, aim))
    return paid / np.where(time > 0, time, np.nan)


def end_probabilities(mdp: MDP, actions: ArrayLike) -> Floats:
    """The chance that an episode ever terminates, for each policy in (runs, S) `actions`.

    It is NaN where its error cannot be bounded.
    """
    if not mdp.terminated.any():
        return np.zeros(len(_checked_batch(mdp, actions, "run")))
    return _each(mdp, actions, UNDISCOUNTED, lambda chain: _started(mdp, chain).end_probabilities())


def reachable(mdp: MDP, actions: ArrayLike) -> Mask:
    """The states in which an episode can find itself under a policy."""
    chain = chain_of(mdp, Process.of(mdp), actions)
    return strong_components(chain, np.flatnonzero(mdp.start)).label[:-1] >= 0


def fewest_steps(mdp: MDP) -> Floats:
    """How soon after the start any policy could be in each state; inf if never."""
    from scipy.sparse import csgraph, csr_array

    process = Process.of(mdp)
    edges = np.ones(len(process.target), bool), (process.source, process.target)
    graph = csr_array(edges, shape=(process.sink + 1,) * 2)
    starts = np.flatnonzero(mdp.start)
    return csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)[:-1]


def from_start(mdp: MDP, v: Floats) -> Floats:
    """The mean of `v` over the start distribution, for each copy of the states that it holds."""
    states = np.flatnonzero(mdp.start)
    values, chances = v[:-1].reshape(-1, mdp.n_states)[:, states], mdp.start[states]
    with np.errstate(invalid="ignore"):  # inf - inf is rightly NaN
        means = (values * chances).sum(axis=1)
    return means.clip(values.min(axis=1), values.max(axis=1))  # so that a mean of ones is 1


def _timed_rows(mdp: MDP, policy: ArrayLike, horizon: int | None) -> Ints:
    actions = _checked_batch(mdp, policy, "step")
    if not 1 <= (horizon or len(actions)) <= len(actions):
        raise InputError(
            f"The policy has actions for {len(actions):,} steps; give it a row for every step."
        )
    return rows_of(mdp, actions[:horizon])


def _repeated(mdp: MDP, policy: ArrayLike, steps: int, process: Process) -> tuple[Floats, Floats]:
    """The values before the first of so many steps, and after it."""
    chain = chain_of(mdp, process, policy)
    later = series.within(chain, steps - 1)
    return np.append(chain.backup(later), 0.0), later


def _backwards(process: Process, policies: Ints, ending: float = 0.0) -> tuple[Floats, Floats]:
    """The values before the first step and after it, if termination is worth `ending`."""
    v = np.append(np.zeros(process.n_states), ending)
    for rows in policies[::-1]:
        later, v = v, np.append(process.take(rows).backup(v), v[-1])
    return v, later


def _ends_within(mdp: MDP, policies: Ints) -> float:
    ended, _ = _backwards(Process.of(mdp).unpaid(), policies, ending=1.0)
    return min(1.0, float(from_start(mdp, ended)[0]))


def _ends_ever(mdp: MDP, policy: ArrayLike) -> float:
    if not mdp.terminated.any():
        return 0.0
    chain = chain_of(mdp, Process.of(mdp), policy)
    return float(from_start(mdp, _started(mdp, chain).end_probabilities())[0])


def _started(mdp: MDP, chain: Process) -> Chain:
    """Only what can be reached from the start, in each copy of the states."""
    copies = np.arange(0, chain.n_states, mdp.n_states)
    return Chain(chain, (copies[:, None] + np.flatnonzero(mdp.start)).ravel())


def _values(mdp: MDP, chain: Process) -> Floats:
    is_summed = mdp.n_states >= _LARGE and chain.objective.is_discounted
    found = series.discounted(chain) if is_summed else None
    return _started(mdp, chain).values(mdp.largest_reward) if found is None else found


def _each(
    mdp: MDP, actions: ArrayLike, objective: Objective, solve: Callable[[Process], Floats]
) -> Floats:
    """The mean from the start of what `solve` finds on each policy's chain."""
    batch, process = _checked_batch(mdp, actions, "run"), Process.of(mdp, objective)
    size = max(1, _CHUNK * process.n_rows // (len(process.target) * mdp.n_states))
    size = max(1, size // mdp.n_actions) if batch.ndim == 3 else size
    means = np.empty(len(batch))
    for run in range(0, len(batch), size):
        chain = side_by_side(mdp, process, batch[run : run + size])
        means[run : run + size] = from_start(mdp, solve(chain))
    return means


def _checked_batch(mdp: MDP, actions: ArrayLike, row: str) -> Ints:
    batch = as_numbers("The actions", actions)
    is_stochastic = row == "run" and batch.shape[1:] == mdp.legal.shape
    if not is_stochastic and (batch.ndim != 2 or batch.shape[1] != mdp.n_states):
        raise InputError(
            f"The actions have shape {batch.shape}; give a row of {mdp.n_states:,} for each {row}."
        )
    return batch
