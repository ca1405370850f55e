"""From rows to a log: where episodes end, whether they finished, and what each step earned."""

from dataclasses import replace

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.log import END, OPEN, Log, Reading, following
from tdkit.logs.reading.attributes import carried_forward, read_attributes
from tdkit.logs.reading.blanks import fill_blank_rewards
from tdkit.logs.reading.columns import unit_of
from tdkit.logs.reading.endings import StateFinder, stop_at_goal, stop_at_terminal
from tdkit.logs.reading.rows import TableRows
from tdkit.logs.reading.timing import measure_time

_CHAINED = 0.8  # the share of transitions that must join up for them to count as episodes


class Assembly:
    """`known` are the states of a log that these rows add to."""

    def __init__(self, rows: TableRows, reading: Reading, known: pl.Series | None) -> None:
        self.rows, self.cells, self.reading = rows, rows.cells, reading
        self.options, self.cases = reading.options, reading.shape == "cases"  # episodes under way
        self.notes = list(reading.notes)
        self.known = rows.names.clear() if known is None else known
        finder = StateFinder(rows, self.options.get("spelling"))
        for role in sorted(self.options.keys() & {"terminal", "goal"}):
            given, is_first = self.options[role], known is None and not self.cases
            self.options[role] = finder.checked(role, given) if is_first else finder.listed(given)
        self.terminal, self.goal = (
            finder.mask(self.options.get(r, [])) for r in ("terminal", "goal")
        )
        self.marked = "done" in self.cells or "terminal" in self.options  # endings are told apart

    def log(self) -> Log:
        rows, cells = self.rows, self.cells
        # Before any row is dropped, since each shows that the log was still being kept.
        latest = rows.latest_time()
        chained = self._split() if len(rows.offsets) == 1 else True
        if "terminal" in self.options and not self.options.get("reopen"):
            self._stop_at_terminal()
        weight, finished = self._weights(), self._finished()
        if "reward" in cells:
            self._fill_blank_rewards(finished)
        if "goal" in self.options:
            dropped, reaching = stop_at_goal(rows, self.goal)
            finished[reaching] = True
            if dropped:
                self.notes.append(f"{dropped:,} rows at or after the goal play no further part.")
        end_time = None
        if latest is not None:
            self.reading, end_time = measure_time(rows, self.reading, latest)
        self._note_rewards()
        self._link(finished)
        attributes, time = self._attributes(), cells.get("time")
        return Log(
            replace(self.reading, chained=chained, notes=tuple(self.notes)),
            rows.names,
            rows.offsets,
            cells["state"],
            cells["next_state"],
            cells["reward"],
            weight,
            rows.keys,
            None if time is None else time[rows.offsets[:-1]],
            None if time is None else time[rows.last],
            action=cells.get("action"),
            action_names=rows.action_names,
            lasted=cells.get("lasted"),
            time=time,
            end_time=end_time,
            propensity=cells.get("propensity"),
            attributes=attributes,
        )

    def _attributes(self) -> pl.DataFrame | None:
        rows, spelling = self.rows, self.options.get("spelling")
        if not (headers := rows.columns.get("attributes")):
            return None
        found, kinds, notes = read_attributes(
            rows.table, headers, self.reading.attributes, spelling
        )
        self.reading, self.notes = replace(self.reading, attributes=kinds), self.notes + notes
        return carried_forward(found if rows.origins is None else found[rows.origins], rows.offsets)

    def _split(self) -> bool:
        """Find the episodes of rows that have no key, and say whether they form any."""
        rows, cells = self.rows, self.cells
        if self.reading.shape == "decisions":
            rows.offsets = np.arange(len(rows) + 1)
            cells["done"], self.marked = np.ones(len(rows), bool), True
            self.notes.append(
                "Each row is taken as one decision, with nothing to follow. If rows form episodes, "
                "name the column that tells them apart with episode."
            )
            return True
        state, after = cells["state"], cells.get("next_state")
        reached = state if after is None else after
        if after is not None and not (self.marked or self.cases):
            self.terminal[:-2] = ~rows.names.is_in(self.known.implode()).to_numpy()
            self.terminal[state], self.marked = False, True
            if len(final := after[self.terminal[after]]):
                self._note_endings("A next state that never occurs as a state is final", final)
        ends = self.terminal[reached] | (reached < 0) | cells.get("done", False)
        ends |= cells.get("truncated", False)
        if after is None:
            rows.split_after(ends | (self.cases and "done" not in cells))
            return True
        joins = after == np.append(state[1:], -1)
        telling = joins[:-1][(~ends & (after != state))[:-1]]
        chained = "weight" not in cells and telling.sum() >= _CHAINED * len(telling)
        rows.split_after(ends | ~joins | (not chained))
        if not chained:
            self.notes.append("The transitions do not join up into episodes, so only TD applies.")
        return bool(chained)

    def _stop_at_terminal(self) -> None:
        if dropped := stop_at_terminal(self.rows, self.terminal, self.goal):
            self.reading = replace(self.reading, rows_after_ending=dropped)
            self.notes.append(
                f"An episode ends at its first terminal state, which leaves out {dropped:,} of the "
                "rows. If episodes can go on from there, set reopen."
            )

    def _fill_blank_rewards(self, finished: Mask) -> None:
        worth = self.options.get("blank_reward")
        if (count := fill_blank_rewards(self.rows, worth, finished)) and worth is None:
            self.options["blank_reward"] = 0  # for later files, which may be too short to tell
            header = self.rows.columns["reward"][0]
            self.notes.append(
                f"The {count:,} empty cells of {header!r} are taken as no reward. If they are "
                "unknown, fill them in or leave their rows out with where."
            )

    def _weights(self) -> Floats:
        rows = self.rows
        if "weight" not in self.cells:
            return np.ones(len(rows.last))
        if "weight" in rows.columns:
            rows.refuse(self.cells["weight"] < 0, "weight", "is negative", "give a count")
            remedy = "give every row of an episode the same weight"
            rows.refuse(rows.varies("weight"), "weight", "changes within an episode", remedy)
        return self.cells.pop("weight")[rows.last]

    def _finished(self) -> Mask:
        rows, cells = self.rows, self.cells
        reached = cells.get("next_state", cells["state"])[rows.last]
        finished = reached < 0
        if "truncated" in cells:
            finished &= ~cells["truncated"][rows.last]
        finished |= self.terminal[reached]
        if "next_state" in cells:
            early = cells["next_state"] < 0
            early[rows.last] = False
            rows.refuse(early, "next_state", "is empty before the episode's end", "fill it in")
        if "done" in cells:
            if "next_state" in cells or "reward" in cells:
                early = cells["done"].copy()
                early[rows.last] = False
                remedy = "add the columns that tell episodes apart to episode, or set time"
                early &= rows.varies("done").any()  # or else the flag describes whole episodes
                rows.refuse(early, "done", "is true before the episode's end", remedy)
            if cells["done"].any():  # an empty next state is then one that is not yet known
                finished &= reached >= 0
            finished |= cells["done"][rows.last]
        if self.marked or self.cases:
            return finished
        if "truncated" in cells:
            return ~cells["truncated"][rows.last]
        if "path" not in rows.columns:
            lost = ~self.goal[reached] & (reached >= 0)
            assumed = "Without done or terminal, every episode is taken as finished"
            self._note_endings(assumed, reached[lost], "other " if "goal" in self.options else "")
        return np.ones(len(reached), bool)

    def _note_endings(self, assumption: str, states: Ints, other: str = "") -> None:
        if not len(states):
            return
        counts = np.bincount(states)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = ", ".join(f"{self.rows.names[int(s)]!r} ({counts[s]:,})" for s in commonest[:5])
        more = f" and {len(commonest) - 5:,} more states" if len(commonest) > 5 else ""
        self.notes.append(f"{assumption}; the {other}episodes end in {shown}{more}.")

    def _note_rewards(self) -> None:
        for header in self.rows.columns.get("reward", []):
            if self.rows.table.holds_durations(header):
                self.notes.append(f"The durations in {header!r} count in {unit_of(self.options)}.")
            if "conversions" in self.rows.columns:
                self.notes.append(f"{header!r} is taken as the total over a path's conversions.")

    def _link(self, finished: Mask) -> None:
        """Give each row its next state and reward, and each unfinished episode its open row."""
        rows, cells, last = self.rows, self.cells, self.rows.last
        duration = cells.pop("duration", None)
        if duration is not None and "reward" not in cells:
            duration[last], cells["reward"] = 0, duration
        if "reward" not in cells:  # cases need none
            cells["reward"] = np.zeros(len(rows))
        linked = following(cells["state"], rows.offsets, finished)
        if "next_state" not in cells:
            lasted = np.zeros(len(rows), np.float32) if duration is None else duration.astype("f4")
            lasted[last[~cells["goes_on"][last]] if "goes_on" in cells else last] = -1
            cells["next_state"], cells["lasted"] = linked, lasted
            if not finished.all():
                cells["reward"] = np.where(cells["next_state"] == OPEN, 0, cells["reward"])
            return
        after = cells["next_state"]
        if gaps := np.count_nonzero((after != linked) & (linked >= 0)):
            self.notes.append(
                f"In {gaps:,} rows the next state is not the state of the row that follows, "
                "so rows may be missing or out of order."
            )
        is_cut = ~finished & (after[last] >= 0)
        cut, waiting = last[is_cut], last[~finished & ~is_cut]
        closing = {
            "state": after[cut],
            "next_state": OPEN,
            "reward": 0,
            "action": 0,
            "propensity": 1,
        }
        cells["next_state"] = np.where(linked == END, np.int32(END), after)
        if len(waiting):  # with no next state, such a row is itself the open one
            cells["next_state"][waiting] = OPEN
            cells["reward"] = np.where(cells["next_state"] == OPEN, 0, cells["reward"])
        if len(cut):
            rows.repeat(cut)
            for role in closing.keys() & cells.keys():
                cells[role][rows.last[is_cut]] = closing[role]
