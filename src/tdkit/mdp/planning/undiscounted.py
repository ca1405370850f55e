"""Planning at γ = 1, by reduction to a problem whose best policies are sure to terminate.

1. States that can travel among themselves at no reward share one value, so they merge into one
   state, which can also stop: staying for ever is worth 0.
2. States that can circle at a profit, and those that might get there, are worth inf.
3. States that cannot be sure to terminate, stop or profit are worth -inf.
4. The others are solved without the rows that risk -inf.
"""

import numpy as np

from tdkit.arrays import Ints, Mask
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.graph import Graph
from tdkit.mdp.planning.bounds import certified, is_loose, sharpened
from tdkit.mdp.planning.iterate import AUTO, POLICY_ITERATION, Iterate
from tdkit.mdp.planning.policy_iteration import EndlessGain, improve
from tdkit.mdp.process import ACCURACY, STOP, Process

_FINEST_GRAIN = 1e-13

_Cycles = tuple[Mask, Ints]  # the states that can gain for ever, and the rows by which they do


def solve_undiscounted(
    process: Process, method: str, tolerance: float, grain: float = _FINEST_GRAIN
) -> Iterate:
    """`grain` is the relative difference under which values count as equal in a second proof."""
    graph = Graph(process)
    label, free = graph.end_components(process.reward == 0)
    if not free.any():
        return _solve_merged(graph, method, tolerance, grain)
    resting = np.flatnonzero(free)
    resting = resting[np.unique(label[process.owner[resting]], return_index=True)[1]]
    merged, origin = process.relabel(label, np.flatnonzero(~free), stops=process.owner[resting])
    solution = _solve_merged(Graph(merged), method, tolerance, grain)

    # In each merged set one state takes the chosen row, and the others travel to that state.
    chosen = origin[solution.rows]
    stopping = chosen == STOP
    chosen[stopping] = resting[stopping[label[process.owner[resting]]]]
    _, rows = graph.approach(free, process.mask(process.owner[chosen]))
    rows[process.owner[chosen]] = chosen
    return solution._replace(v=solution.v[label], rows=rows)


def _solve_merged(
    graph: Graph, method: str, tolerance: float, grain: float, cycles: _Cycles | None = None
) -> Iterate:
    process = graph.process
    profitable, cycle_rows = cycles or _profitable_cycles(graph)
    sink = process.mask(process.sink)
    usable = graph.sure_rows(sink | profitable)
    boundless, towards_profit = graph.approach(usable, profitable)
    boundless |= profitable[:-1]
    finite, rows = graph.approach(usable & ~boundless[process.owner], sink)
    rows = np.select([profitable[:-1], boundless], [cycle_rows, towards_profit], rows)
    v = np.append(np.where(boundless, np.inf, -np.inf), 0.0)
    if not finite.any():
        return Iterate(v, rows, POLICY_ITERATION, 0.0)

    kept = np.flatnonzero(usable & finite[process.owner])
    core, origin = process.among(finite, kept)
    try:
        solution = improve(core, np.searchsorted(origin, rows[finite]), method, enough=0.0)
    except EndlessGain as found:  # so slight that the search took it for rounding
        states = np.flatnonzero(finite)[found.states]
        profitable[states], cycle_rows[states] = True, origin[found.rows[found.states]]
        return _solve_merged(graph, method, tolerance, grain, (profitable, cycle_rows))
    solution = certified(core, solution, tolerance)
    if is_loose(solution, tolerance) and core.n_rows > core.n_states:
        solution = _certified_by_merging(core, solution, grain)
    if grain == _FINEST_GRAIN:  # not within a second proof
        solution = sharpened(core, solution, tolerance)
    v[:-1][finite], rows[finite] = solution.v[:-1], origin[solution.rows]
    return solution._replace(v=v, rows=rows)


def _certified_by_merging(process: Process, solution: Iterate, grain: float) -> Iterate:
    """A second proof, for when policies that tie can wander so long that rounding adds up.

    They wander among states of nearly equal value. Merging those ends the wandering, and can only
    raise the optimum.
    """
    v, scale = solution.v[:-1], abs(solution.v).max()
    if grain > ACCURACY or not 0 < scale < np.inf:
        return solution
    levels, label = np.unique(np.round(v / scale / grain), return_inverse=True)
    if len(levels) == len(v):
        return solution
    merged, _ = process.relabel(np.append(label, len(levels)), np.arange(process.n_rows))
    ceiling = solve_undiscounted(merged, AUTO, 0.0, 100 * grain)
    if not np.isfinite(ceiling.v).all():
        return solution
    above = (ceiling.v[label] - v).max() + ceiling.error_bound
    earned = Chain(process.take(solution.rows)).bounded()
    below = (abs(earned.v - solution.v) + earned.error).max()
    return solution._replace(error_bound=float(min(solution.error_bound, max(above, below))))


def _profitable_cycles(graph: Graph) -> _Cycles:
    """States that gain for ever by following the rows: some from each end component that can."""
    process = graph.process
    states = np.arange(process.sink + 1)
    profitable, rows = np.zeros(len(states), bool), process.first_rows()
    lasting = ~process.any_outcome(process.target == process.sink)
    if not (lasting & (process.reward > 0)).any():
        return profitable, rows
    label, inner = graph.end_components(lasting)
    component = label[process.owner]
    inner &= np.isin(component, component[inner & (process.reward > 0)])
    while inner.any():
        # With the right to stop anywhere, only a profitable cycle is a reason never to.
        trial, origin = process.relabel(states, np.flatnonzero(inner), stops=states[:-1])
        try:
            improve(trial, trial.first_rows(), AUTO, enough=0.0, floor=trial.zeros())
            break
        except EndlessGain as found:
            profitable[:-1] |= found.states
            rows[found.states] = origin[found.rows[found.states]]
            inner &= ~np.isin(component, label[profitable])
    return profitable, rows
