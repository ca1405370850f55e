"""Policy iteration for the average reward, on any model.

Every policy ends up in an end component: a set of states within which it can travel anywhere.

1. Each end component is solved alone. All its states share one best gain.
2. Which of them to end in is a problem of total reward, in which staying pays that gain once.
3. Among the rows that keep the gain, those with the best relative values are chosen.

The first two steps compare gains by what can reach what, so the rarest of ways out is not missed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, first, flagged, leaders, magnitude
from tdkit.mdp.evaluation.recurrence import Recurrence
from tdkit.mdp.evaluation.relative import Estimate
from tdkit.mdp.graph import UNREACHED, Graph
from tdkit.mdp.planning.bounds import gain_ceilings
from tdkit.mdp.planning.iterate import AUTO, POLICY_ITERATION, Iterate
from tdkit.mdp.planning.policy_iteration import EndlessGain, adopt, improved_rows
from tdkit.mdp.planning.undiscounted import solve_undiscounted
from tdkit.mdp.process import EPSILON, STOP, Process


class TimeStops(Exception):
    """From `state`, no time need ever pass: by choice if that `pays`, or else whatever is done."""

    def __init__(self, state: int, pays: bool) -> None:
        self.state, self.pays = state, pays


class _Policy(NamedTuple):
    rows: Ints
    long_run: Recurrence

    @property
    def is_known(self) -> bool:
        return bool(self.long_run.bias.error.max() < np.inf)


def solve_multichain(process: Process, estimate: Estimate, tolerance: float) -> Iterate:
    """From the policy that is greedy for `estimate`. It has no bound if values overflow."""
    q, rows = process.net_of(estimate.gain).backup(estimate.v), process.first_rows()
    process.best(q, rows)
    everything = _Search(process, np.arange(process.n_states))
    rows = everything.letting_time_pass(rows)
    label, inner = everything.graph.end_components(np.ones(process.n_rows, bool))
    component = label[process.owner]
    inner &= np.isin(component, component[inner & (process.times > 0)])
    inside = flagged(process.owner[inner], process.n_states)
    core, origin = process.among(inside, np.flatnonzero(inner))
    label = np.unique(label[:-1][inside], return_inverse=True)[1]

    search = _Search(core, np.flatnonzero(inside), label)
    policy = search.improved(search.opening(q[origin], estimate.v[:-1][inside]), tolerance)
    ceiling = _ceilings(core, policy, label)
    if not ceiling.max() < np.inf:
        return Iterate(estimate.v, rows, POLICY_ITERATION)
    if inner.all():
        return _solution(policy, ceiling)

    reach, ways = _best_reach(process, inside, ceiling)
    gain, error = policy.long_run.gain
    slack = 2 * (reach.error_bound + min(float((ceiling - gain + error).max()), tolerance))
    rows = np.where(ways == STOP, rows, ways)
    stays = ceiling >= reach.v[:-1][inside] - slack
    rows[np.flatnonzero(inside)[stays]] = origin[policy.rows[stays]]
    rows = everything.letting_time_pass(rows)
    rise, rounding = replace(process.unpaid(), reward_error=0.0).advantages(reach.v)
    keeps = (rise + rounding >= -slack) | flagged(rows, process.n_rows)
    policy = everything.improved(everything.evaluated(rows), tolerance, keeps)
    if not policy.is_known:
        return Iterate(estimate.v, rows, POLICY_ITERATION)
    return _solution(policy, reach.v[:-1] + reach.error_bound)


def _solution(policy: _Policy, ceiling: Floats) -> Iterate:
    gain, error = policy.long_run.gain
    bound = float((np.maximum(ceiling - gain, 0) + error).max())
    return Iterate(
        np.append(policy.long_run.bias.v, 0.0), policy.rows, POLICY_ITERATION, bound, gain=gain
    )


def _ceilings(process: Process, policy: _Policy, label: Ints) -> Floats:
    """For each state, a gain that no policy can beat in its end component."""
    if not policy.is_known:
        return np.full(len(label), np.inf)
    (gain, doubt), (v, error) = policy.long_run.gain, policy.long_run.bias
    v, error = np.append(v, 0.0), np.append(error, 0.0)
    proofs = [gain_ceilings(process, policy.rows, gain, v)]
    # Where the values are too large for their residuals to prove much, their errors may be small.
    proofs.append(gain_ceilings(process, policy.rows, gain, v, (doubt, error)))
    return np.minimum.reduce([each[leaders(label, each)] for each in proofs])[label]


def _best_reach(process: Process, inside: Mask, worth: Floats) -> tuple[Iterate, Ints]:
    """The best mean `worth` of the state `inside` to stop in; and the rows to take, or `STOP`."""
    least, span = float(worth.min()), float(np.ptp(worth))
    if not span:
        reach = Iterate(np.full(process.sink + 1, least), process.first_rows(), AUTO, 0.0)
        return reach, np.full(process.n_states, STOP)
    states, rows = np.arange(process.sink + 1), np.arange(process.n_rows)
    choosing, origin = process.relabel(states, rows, stops=np.flatnonzero(inside))
    reward = np.zeros(choosing.n_rows)
    reward[origin == STOP] = worth - least + span  # above 0, so that stopping beats wandering
    reach = solve_undiscounted(replace(choosing, reward=reward, reward_error=0.0), AUTO, 0.0)
    error = min(reach.error_bound, span) + 8 * EPSILON * magnitude(worth)
    v = (np.nan_to_num(reach.v) - span).clip(0, span) + least
    return reach._replace(v=v, error_bound=error), origin[reach.rows]


class _Search:
    """Policy iteration on a process, whose states are the model's `states`.

    If each state is in an end component that no row leaves, `label` numbers those.
    """

    def __init__(self, process: Process, states: Ints, label: Ints | None = None) -> None:
        self._process, self._states, self._label = process, states, label
        self.graph = Graph(process)
        # The same rows, but ending as soon as time passes.
        self._instant = (
            None if process.times.all() else Graph(process.ending_after(process.times > 0))
        )

    def opening(self, q: Floats, v: Floats) -> _Policy:
        """The greedy policy, or if it is better, one that heads for the most promising states."""
        assert self._label is not None
        process, greedy = self._process, self._process.first_rows()
        process.best(q, greedy)
        greedy = self.letting_time_pass(greedy)
        promise = v if np.ptp(v) else q[greedy]
        bold = _rerouted(self.graph, greedy, process.mask(leaders(self._label, promise)))
        tried = [greedy] if np.array_equal(bold, greedy) else [greedy, self.letting_time_pass(bold)]
        policies = map(self.evaluated, tried)
        return max(policies, key=lambda each: (each.is_known, each.long_run.gain.v.sum()))

    def letting_time_pass(self, rows: Ints) -> Ints:
        """`rows`, changed where they would circle for ever in no time."""
        if not (graph := self._instant):
            return rows
        passes = graph.process.mask(graph.process.sink)
        distance = graph.distances(np.ones(graph.process.n_rows, bool), passes)
        if (stuck := distance == UNREACHED).any():
            raise TimeStops(int(self._states[first(stuck)]), pays=False)
        return _rerouted(graph, rows, passes)

    def evaluated(self, rows: Ints) -> _Policy:
        """With the states that would end in a worse class sent to their component's best."""
        long_run, label = Recurrence(self._process.take(rows)), self._label
        if label is not None:
            (gain, error), recurrent = long_run.gain, long_run.recurrent
            least = np.where(recurrent, gain - error, -np.inf)
            if (worse := recurrent & (gain + error < least[leaders(label, least)][label])).any():
                rows = _rerouted(self.graph, rows, np.append(recurrent & ~worse, False))
                long_run = Recurrence(self._process.take(rows))
        return _Policy(rows, long_run)

    def improved(self, policy: _Policy, leeway: float, usable: Mask | None = None) -> _Policy:
        """Until no `usable` row is better. Rounding may cost a gain `leeway`, and no more."""
        floor, seen = np.subtract(*policy.long_run.gain) - leeway / 4, set()
        while policy.is_known:
            seen.add(hash(policy.rows.tobytes()))
            net, v = self._process.net_of(policy.long_run.gain.v), policy.long_run.bias.v
            rows, _ = improved_rows(net, np.append(v, 0.0), policy.rows, usable)
            if self._instant:
                try:
                    rows, _ = adopt(self._instant.process, rows, policy.rows)
                except EndlessGain as found:
                    raise TimeStops(int(self._states[first(found.states)]), pays=True) from None
            if hash(rows.tobytes()) in seen:
                break
            new = self.evaluated(rows)
            is_worse = (np.add(*new.long_run.gain) < floor).any()
            if is_worse or not new.is_known or hash(new.rows.tobytes()) in seen:
                break
            seen.add(hash(rows.tobytes()))
            policy = new
        return policy


def _rerouted(graph: Graph, rows: Ints, goals: Mask) -> Ints:
    """`rows`, but in the states from which they never reach a goal, rows that head for one."""
    n_rows = graph.process.n_rows
    arrives = graph.distances(flagged(rows, n_rows), goals) != UNREACHED
    strays, towards = graph.approach(np.ones(n_rows, bool), arrives)
    return np.where(strays, towards, rows)
