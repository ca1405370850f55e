"""A learned model that keeps its own values up to date, and knows where it is unsure.

Each pair sums its targets, R + γ V(S'), over all the times that it was tried. When a state's value
changes, one addition mends the sum of each pair that leads there: the small backups of van Seijen
and Sutton (2013).

A state's *hope* is how far its value could rise if the uncertain pairs ahead turned out well. It is
swept back in the same way, and through an ending to the next start. It steers the actions, and
never enters the values.
"""

import math
from typing import NamedTuple

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Record, Tape, i64, u64
from tdkit.methods.agenda import ITEM_FIELDS, Agenda
from tdkit.methods.allocator import STATE, RuleAllocator
from tdkit.methods.sample_model import SampleModel
from tdkit.methods.step import Step
from tdkit.values import State, Values

RESTART = 0  # the node that follows every ending

# Hope is counted in units of the largest reward so far, so no scale of rewards is favoured.
_UNTRIED = 1e4  # for an action that has not been tried
_UNSEEN = 100.0  # over its number of tries, for the outcomes that it has yet to show
_ERRORS = 3.0  # standard errors of its mean target
_FADING = 0.97  # of hope, for each step to reach it

# A change is as urgent as its size, in those units. One of hope counts for less where it is large.
_VALUE_WEIGHT, _LARGE_HOPE = 10.0, 10.0
_LEAST_VALUE, _LEAST_HOPE = 1e-9, 1e-3  # changes that are worth passing on
_TRAIL, _ALL_TRAILS = 2**15, 2**23  # latest steps of a live world to keep: for one run, and in all
_SAVINGS = 1000  # steps' worth of planning that can be saved up

_WHOLE = np.int64
_PAIR = {"node": _WHOLE, "targets": float, "squares": float, "hopes": float}
_OUTCOME = {"pair": _WHOLE, "reward_squares": float, "sibling": _WHOLE}  # that leads to its node
_NODE = {"state": STATE, "value": float, "hope": float, "inflow": _WHOLE}  # as the sums hold them
# `first_start` counts the episodes up to the one that began there, if that is how it was found.
_NODE |= dict.fromkeys(["arrivals", "starts", "first_start"], _WHOLE) | {"mask": np.uint64}


def _trail_room(runs: np.ndarray) -> int:
    return min(_TRAIL, _ALL_TRAILS // len(runs))


class SweptModel(NamedTuple):
    """`inflow` and `sibling` link the outcomes that lead to a node, by their places plus 1."""

    seen: SampleModel
    nodes: Tape
    numbers: np.ndarray  # each state's node, or 0
    agenda: Agenda
    trail: Tape
    now: Record
    clock: Record
    tally: Record
    optimism: float
    room: Record  # in the trail

    @classmethod
    def create(cls, allocator: RuleAllocator) -> "SweptModel":
        if allocator.rate:
            raise InputError(
                'prioritized-sweeping needs a discount; give a gamma, or use dyna-q for "average".'
            )
        name, nodes = allocator.name, allocator.tape(".nodes", **_NODE, **ITEM_FIELDS)
        memory = allocator.rows.memory
        now = dict.fromkeys(["unit", "credit", "start_hopes"], float) | {"trailed": _WHOLE}
        return cls(
            SampleModel.create(allocator, _PAIR, _OUTCOME),
            nodes,
            allocator.rows.array(f"{name}.node_numbers", 1, np.uint32),
            Agenda.create(allocator, nodes),
            allocator.tape(".trail", outcome=np.int32, is_first=bool, reward=float),
            memory.record(f"{name}.now", None, **now, masks_vary=bool),
            allocator.clock,
            allocator.tally,
            float(allocator.settings["optimism"]),
            memory.record(f"{name}.room", _trail_room if allocator.is_live else None, size=_WHOLE),
        )

    def add(self, q: Values, step: Step) -> None:
        """Count a step, and make its state the first to be backed up."""
        if not self.nodes.size():
            self.nodes.append()
        self._fit_unit(abs(step.reward))
        source = self._node(q, step.state)
        target = self._node(q, step.next_state) if step.discount else RESTART
        node, following = self.nodes.at(source), self.nodes.at(target)
        at_pair, at_outcome = self.seen.add(step)
        pair, outcome = self.seen.pairs.at(at_pair), self.seen.outcomes.at(at_outcome)
        if outcome.count == 1:
            pair.node, outcome.pair, outcome.sibling = source, at_pair, following.inflow
            following.inflow = at_outcome + 1
        aim = step.reward + step.discount * following.value
        pair.targets, pair.squares = pair.targets + aim, pair.squares + aim * aim
        pair.hopes += following.hope
        outcome.reward_squares += step.reward * step.reward
        following.arrivals += 1
        self._note(q, node, at_outcome, step.reward)
        q.count_visit(step.state, step.action)
        q.step_size(step.state, step.action)  # which counts the visit to the pair
        self._urge(source, math.inf)
        if following.arrivals > 1 and not following.mask and target != RESTART:
            self._urge(target, 1.0)  # episodes are cut off there, so its hope has to fade

    def allow(self, updates: int) -> None:
        self.now.credit = max(1.0, min(self.now.credit + updates, _SAVINGS * updates))

    def has_work(self) -> bool:
        return self.now.credit > 0 and not self.agenda.is_empty()

    def back_up(self, q: Values, number: int) -> None:
        """Work out a node's value and hope again, and tell the pairs that lead to it."""
        node, now, unit = self.nodes.at(number), self.now, self._unit()
        if number == RESTART:
            value, hope = 0.0, _FADING * now.start_hopes / max(1, node.starts)
        else:
            value, hope = self._appraise(q, node)
        old, more_hope = node.value, hope - node.hope
        change, hope_change = abs(value - old) / unit, abs(more_hope)
        hope_change /= 1 + min(hope, node.hope) / _LARGE_HOPE
        now.credit -= 1
        if change <= _LEAST_VALUE and hope_change <= _LEAST_HOPE:
            return
        node.value, node.hope, link = value, hope, node.inflow
        urgency = _VALUE_WEIGHT * change + hope_change
        if node.starts and number != RESTART:
            now.start_hopes += node.starts * more_hope
            self._urge(RESTART, hope_change * node.starts / self.nodes.at(RESTART).starts)
        while link:
            outcome = self.seen.outcomes.at(link - 1)
            pair, count = self.seen.pairs.at(outcome.pair), outcome.count
            rise = outcome.discount * (value - old)
            pair.targets += count * rise
            pair.squares += count * rise * (2 * (outcome.reward + outcome.discount * old) + rise)
            pair.hopes += count * more_hope
            self._urge(pair.node, urgency * count / pair.count)
            link, now.credit = outcome.sibling, now.credit - 1

    def hoped_for(self, state: State, action: int) -> float:
        """The action's value, if what is uncertain turns out well."""
        if u64(state) >= u64(len(self.numbers)) or u64(action) >= u64(self.seen.numbers.shape[1]):
            raise IndexError("A rule used a state or an action that is out of range.")
        if at_pair := self.seen.numbers[state, u64(action)]:
            return self._bounds(self.seen.pairs.at(at_pair - 1))[1]
        if self.optimism or not (number := self.numbers[state, 0]):
            return math.inf
        return self.nodes.at(number).value

    def _appraise(self, q: Values, node: Record) -> tuple[float, float]:
        """Its value and hope. An untried action is put below the best, so no policy takes it."""
        state, unit, value, best, has_untried = node.state, self._unit(), -np.inf, -np.inf, False
        for index in range(q.n_legal(state)):
            action = q.nth_legal(state, index)
            if at_pair := self.seen.numbers[state, u64(action)]:
                mean, high = self._bounds(self.seen.pairs.at(at_pair - 1))
                value, best = max(value, mean), max(best, high)
                q.nudge(state, action, mean - q.value(state, action))
            else:
                has_untried = True
        self.now.credit -= q.n_legal(state) // 4
        if value == -np.inf:
            return node.value, self.optimism * _UNTRIED / max(1, node.arrivals) ** 2
        for index in range(q.n_legal(state) * has_untried):
            if not self.seen.numbers[state, u64(action := q.nth_legal(state, index))]:
                q.nudge(state, action, value - unit - q.value(state, action))
        return value, max((best - value) / unit, self.optimism * _UNTRIED * has_untried)

    def _bounds(self, pair: Record) -> tuple[float, float]:
        share = 1 / pair.count
        mean = pair.targets * share
        error = math.sqrt(max(pair.squares * share - mean * mean, 0.0) * share)
        hope = (self.optimism * _UNSEEN + _FADING * pair.hopes) * share
        return mean, mean + self._unit() * hope + self.optimism * _ERRORS * error

    def _node(self, q: Values, state: State) -> int:
        if not self.numbers[state, 0]:
            self.numbers[state, 0], node = self.nodes.size(), self.nodes.append()
            node.state, node.value, node.hope = state, q.best(state), self.optimism * _UNTRIED
        return i64(self.numbers[state, 0])

    def _note(self, q: Values, node: Record, at_outcome: int, reward: float) -> None:
        """Where episodes start, and the evidence on whether observations are states."""
        mask, is_first = u64(1), self.clock.steps == self.tally.began + 1
        for index in range(q.n_legal(node.state)):
            mask = (mask + u64(q.nth_legal(node.state, index))) * u64(1_000_003) | u64(1)
        self.now.masks_vary |= node.mask != 0 and node.mask != mask
        if is_first:
            restart = self.nodes.at(RESTART)
            node.starts, restart.starts = node.starts + 1, restart.starts + 1
            if not node.mask:
                node.first_start = restart.starts
            self.now.start_hopes += node.hope
            self._urge(RESTART, 1 / restart.starts)
        node.mask = mask
        if self.room.size:
            if self.trail.size() < self.room.size:
                self.trail.append()
            entry = self.trail.at(self.now.trailed % self.room.size)
            self.now.trailed += 1
            entry.outcome, entry.is_first, entry.reward = at_outcome, is_first, reward

    def _fit_unit(self, size: float) -> None:
        if size > 2 * self.now.unit:
            self.now.unit = size
            for number in range(self.nodes.size()):
                self._urge(number, 1.0)

    def _unit(self) -> float:
        return self.now.unit if self.now.unit else 1.0

    def _urge(self, number: int, urgency: float) -> None:
        if urgency > self.nodes.at(number).urgency:
            self.nodes.at(number).urgency = urgency
            self.agenda.push(number)
