"""Value iteration in place, in an order that carries news across the model in one sweep."""

from dataclasses import replace

import numpy as np

from tdkit.jit import kernel
from tdkit.mdp.checks import Floats, Ints
from tdkit.mdp.graph import UNREACHED, Graph
from tdkit.mdp.process import Process, expectation, group
from tdkit.mdp.solution import MOST_SWEEPS, VALUE_ITERATION, Solution

_POLICY_SWEEPS = 8  # between two sweeps over all actions


def gauss_seidel(
    process: Process, floor: Floats, enough: float, modified: bool
) -> tuple[Solution, bool]:
    """Raise values from a `floor` under the optimum; also say whether they stopped rising.

    The `modified` method puts cheap sweeps of the greedy policy between the full ones, and gives up
    once solving equations is likely to be faster.
    """
    folded = _without_self_loops(process)
    label, depth = _outward_order(folded, floor)
    ordered, origin = folded.relabel(label, np.arange(process.n_rows))
    v, rows = np.empty_like(floor), ordered.choices[:-1].copy()
    v[label] = floor
    ordered.best(ordered.backup(v), rows)
    budget = 2 + min(depth, int(2 * process.n_states**0.5)) if modified else MOST_SWEEPS

    def sweep(part: Process, rows: Ints) -> float:
        arrays = part.choices, part.offsets, part.target, part.probability, part.reward
        return _sweep(*arrays, process.precision, v, rows)

    sweeps = 1
    while not (settled := sweep(ordered, rows) <= enough) and sweeps < budget:
        sweeps += 1
        if modified:
            chain, only_rows = ordered.take(rows), np.empty_like(rows)
            for _ in range(_POLICY_SWEEPS):
                sweep(chain, only_rows)
    method = "modified-policy-iteration" if modified else VALUE_ITERATION
    return Solution(v[label], origin[rows][label[:-1]], method, sweeps), settled


def _without_self_loops(process: Process) -> Process:
    """The same optimum, with each row repeated until it moves, and the discount in the chances."""
    chance = process.gamma * process.probability * (process.target != process.source)
    moves = 1 - process.gamma + np.add.reduceat(chance, process.offsets[:-1])
    reward = np.divide(process.reward, moves, out=np.full(len(moves), -np.inf), where=moves > 0)
    np.divide(chance, moves[process.row_of], out=chance, where=chance > 0)
    return replace(process, probability=chance, reward=reward, gamma=1.0)


def _outward_order(process: Process, v: Floats) -> tuple[Ints, int]:
    """Number the states by their distance to the most promising ones. Also the greatest distance."""
    promise = process.best(process.backup(v), process.choices[:-1].copy())
    promise[process.sink] = -np.inf
    distance = Graph(process).distances(np.ones(process.n_rows, bool), promise == promise.max())
    depth = int(distance.max())
    distance[distance == UNREACHED] = depth + 1  # the sink is one of these, and stays last
    label = np.empty_like(distance)
    label[group(distance, depth + 2)[1]] = np.arange(len(label))
    return label, depth


@kernel
def _sweep(
    choices: Ints,
    offsets: Ints,
    target: Ints,
    probability: Floats,
    reward: Floats,
    precision: float,
    v: Floats,
    rows: Ints,
) -> float:
    """Returns the largest rise beyond rounding. A state changes its row only to rise."""
    largest = 0.0
    for state in range(len(rows)):
        value, best = v[state], rows[state]
        for row in range(choices[state], choices[state + 1]):
            q = reward[row] + expectation(offsets, target, probability, v, row)
            if q > value:
                value, best = q, row
        largest = max(largest, value - v[state] - precision * abs(value))
        v[state], rows[state] = value, best
    return largest
