"""What can reach what, whatever the exact chances are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Ints, Mask, group
from tdkit.jit import kernel
from tdkit.mdp.objective import UNDISCOUNTED
from tdkit.mdp.process import Process
from tdkit.mdp.waiting import interruptibly

UNREACHED = -1
_UNSEEN, _DONE = 0, 2**31 - 1

# The rows into state s are incoming[offsets[s]:offsets[s + 1]], and row r belongs to owner[r].
_Edges = tuple[Ints, Ints, Ints]


class Graph:
    """A process with its edges reversed. `usable` masks rows; `goals` masks states and the sink."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._long = len(process.target) > 5 * 10**6
        offsets, order = interruptibly(self._long, group, process.target, process.sink + 1)
        self._edges = offsets, process.row_of[order], process.owner

    def distances(self, usable: Mask, goals: Mask) -> Ints:
        """The fewest steps in which each state might reach a goal, or `UNREACHED`."""
        distance = np.where(goals, 0, UNREACHED)
        self._walk_back(goals, usable, distance, prunes=False)
        return distance

    def approach(self, usable: Mask, goals: Mask) -> tuple[Mask, Ints]:
        """The other states that might reach a goal, and rows that keep bringing them closer."""
        process, distance = self.process, self.distances(usable, goals)
        closer = (distance != UNREACHED)[process.target]
        closer &= distance[process.target] < distance[process.source]
        # Any row with a closer outcome would arrive in the end, but one that mostly leads away
        # could take exponentially long.
        nearness = -np.where(distance == UNREACHED, process.n_states, distance).astype(float)
        barred = np.where(usable & process.any_outcome(closer), 0.0, -np.inf)
        rows = process.first_rows()
        process.best(replace(process, reward=barred, objective=UNDISCOUNTED).backup(nearness), rows)
        return distance[:-1] > 0, rows

    def sure_rows(self, goals: Mask) -> Mask:
        """The rows after which some policy is still sure to reach a goal."""
        process, usable = self.process, np.ones(self.process.n_rows, bool)
        while True:
            lost = self.distances(usable, goals) == UNREACHED
            risky = usable & process.any_outcome(lost[process.target])
            if not risky.any():
                return usable
            usable = self._without_dead_ends(usable & ~risky, goals)

    def end_components(self, usable: Mask) -> tuple[Ints, Mask]:
        """The largest sets of states within which `usable` rows can travel anywhere, for ever.

        Returns a label for each state and the sink, and the rows that stay within their set. A
        state that is in no such set has a label to itself.
        """
        process, nothing = self.process, np.zeros(self.process.sink + 1, bool)
        while True:
            usable = self._without_dead_ends(usable, nothing)
            label = strong_components(process.only(usable)).label
            leaving = usable & process.any_outcome(label[process.target] != label[process.source])
            if not leaving.any():
                label[-1] = label.max() + 1
                return label, usable
            usable = usable & ~leaving

    def _without_dead_ends(self, usable: Mask, goals: Mask) -> Mask:
        """Drop the rows into states that cannot move on, and so on backwards.

        The callers' loops would do this too, but at one pass over the model per state of a chain.
        """
        process, usable = self.process, usable.copy()
        moving = usable & process.any_outcome(process.target != process.source)
        ways_on = np.bincount(process.owner[moving], minlength=len(goals)) + goals
        self._walk_back(ways_on == 0, usable, ways_on, prunes=True)
        return usable

    def _walk_back(self, seeds: Mask, usable: Mask, marks: Ints, prunes: bool) -> None:
        queue, count = np.empty(len(seeds), np.int64), int(seeds.sum())
        queue[:count] = np.flatnonzero(seeds)
        interruptibly(self._long, _walk, self._edges, queue, count, usable, marks, prunes)


@kernel
def _walk(edges: _Edges, queue: Ints, end: int, usable: Mask, marks: Ints, prunes: bool) -> None:
    """The `marks` are distances; or if it `prunes`, how many ways on each state has left."""
    offsets, incoming, owner = edges
    at = 0
    while at < end:
        state = queue[at]
        at += 1
        for k in range(offsets[state], offsets[state + 1]):
            row, earlier = incoming[k], owner[incoming[k]]
            if not usable[row] or earlier == state:
                continue
            if prunes:
                usable[row] = False
                marks[earlier] -= 1
            if marks[earlier] == (0 if prunes else UNREACHED):
                marks[earlier] = 0 if prunes else marks[state] + 1
                queue[end] = earlier
                end += 1


class Components(NamedTuple):
    """Sets of states that can all reach one another. Each leads only to earlier ones."""

    label: Ints  # of each state; -1 for the sink and for states that were not reached
    members: Ints  # those of component c are members[offsets[c]:offsets[c + 1]]
    offsets: Ints


def strong_components(process: Process, roots: Ints | None = None) -> Components:
    """The components that can be reached from `roots`, by default from all states."""
    size = process.n_states + 1
    roots = np.arange(process.n_states) if roots is None else roots
    index = np.int32 if len(process.target) < _DONE else np.int64
    label, work = np.full(size, -1), np.empty((7, size), index)
    members, offsets, low = work[:3]
    offsets[0], low[:], low[process.sink] = 0, _UNSEEN, _DONE
    edges, long = process.offsets[process.choices], len(process.target) > 10**6
    count = interruptibly(long, _tarjan, edges, process.target, roots, label, tuple(work))
    members, offsets = members[: offsets[count]], offsets[: count + 1]
    return Components(label, members.astype(np.int64), offsets.astype(np.int64))


@kernel
def _tarjan(edges: Ints, target: Ints, roots: Ints, label: Ints, work: tuple[Ints, ...]) -> int:
    """Tarjan's search without recursion. A state's rank is its height on the stack."""
    members, offsets, low, rank, cursor, path, stack = work
    count = height = placed = 0
    for i in range(len(roots)):
        path[0] = roots[i]
        depth = 0 if low[roots[i]] == _UNSEEN else -1
        while depth >= 0:
            state = path[depth]
            if low[state] == _UNSEEN:
                stack[height] = state
                height += 1
                low[state], rank[state], cursor[state] = height, height, edges[state]
            if cursor[state] < edges[state + 1]:
                successor = target[cursor[state]]
                if low[successor] == _UNSEEN:
                    depth += 1
                    path[depth] = successor
                    continue
                if low[successor] < low[state]:
                    low[state] = low[successor]
                cursor[state] += 1
                continue
            depth -= 1
            if low[state] == rank[state]:
                while height >= rank[state]:
                    height -= 1
                    member = stack[height]
                    low[member], label[member], members[placed] = _DONE, count, member
                    placed += 1
                count += 1
                offsets[count] = placed
    return count
