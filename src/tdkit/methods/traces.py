"""Eligibility traces, as a list of the live ones, so that the table's size costs nothing."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Tape, i64, u64
from tdkit.methods.memory import STATE, Room
from tdkit.values import State, Values

KINDS = "accumulating", "replacing", "true-online"


def check_kind(kind: object) -> str:
    if (name := str(kind).lower().replace("_", "-").replace(" ", "-")) not in KINDS:
        raise InputError(f"trace must be one of {', '.join(KINDS)}, not {kind!r}.")
    return name


class Traces(NamedTuple):
    """Each trace includes the step size of its visit, so per-visit schedules work."""

    live: Tape
    slots: np.ndarray  # where in `live` each weight's trace was last put
    cutoff: float
    replacing: bool
    dutch: bool

    @classmethod
    def create(cls, room: Room) -> "Traces":
        live = room.tape("", row=STATE, action=np.int64, size=float, floor=float)
        slots = room.table(".slots", np.uint32)
        kind = room.settings["trace"]
        return cls(live, slots, room.settings["cutoff"], kind == "replacing", kind == "true-online")

    def mark(self, q: Values, state: State, action: int, drift: float) -> None:
        """Make a pair eligible. A true online trace also takes back the `drift` in its value."""
        present = 0.0
        if self.dutch:
            for index in range(q.n_features(state)):
                present += self._find(q.feature(state, index), action).size
        q.count_visit(state)
        for index in range(q.n_features(state)):
            row = q.feature(state, index)
            trace, alpha = self._find(row, action), q.step_size(row, action)
            trace.size = alpha if self.replacing else trace.size + alpha * (1 - present)
            trace.floor = self.cutoff * alpha
            if self.dutch:
                q.nudge(row, action, -alpha * drift)

    def spread(self, q: Values, error: float, decay: float) -> None:
        """Move every eligible value by its share of `error`, then fade the traces."""
        entries, kept = self.live.entries, u64(0)
        for index in range(u64(self.live.size())):
            trace = entries[index]
            q.nudge(trace.row, trace.action, error * trace.size)
            trace.size *= decay
            if abs(trace.size) > trace.floor:
                if kept != index:
                    entries[kept] = trace
                    self.slots[trace.row, u64(trace.action)] = kept
                kept += u64(1)
        self.live.keep(i64(kept))

    def clear(self) -> None:
        self.live.keep(0)

    def _find(self, row: Any, action: int) -> Any:
        """A weight's trace, begun at zero if it has none."""
        slot = self.slots[row, u64(action)]
        if slot < self.live.size():
            trace = self.live.entries[slot]
            if trace.row == row and trace.action == action:
                return trace
        self.slots[row, u64(action)] = self.live.size()
        trace = self.live.append()
        trace.row, trace.action, trace.size = row, action, 0.0
        return trace
