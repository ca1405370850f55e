"""Whether a column of times says when rows happened, so that they can be sorted by it."""

from typing import TYPE_CHECKING

import numpy as np

from tdkit.arrays import Mask
from tdkit.logs.log import Options

if TYPE_CHECKING:
    from tdkit.logs.reading.rows import TableRows

NOT_A_TIME = ". If it does not say when rows happened, set time to the column that does, or to ''"
_ALIKE = 0.9  # the share of episodes that must start in one state for them to start alike
_SLIPS = 2  # so few rows out of order show nothing, even in a short file
_DAY = np.timedelta64(24, "h")


def check_clock(rows: "TableRows", early: Mask, options: Options) -> None:
    """The rows are in episodes, in the order of the file. Time goes back after the `early` ones."""
    time = rows.cells["time"]
    # Unlike "timestamp" or "step", a bare "time" is as often how long something took.
    is_guessed = "time" not in options and rows.columns["time"][0].lower() == "time"
    if is_guessed and time.dtype.kind != "M":
        if early.any() and _may_be_durations(rows, early):
            remedy = (
                "set time to that column to sort by it, or to '' to keep the order of the file. "
                "If it is how long each step took, set reward to it for the time to go"
            )
            rows.refuse(np.append(False, early), "time", "goes backwards", remedy)
        is_measured = "reward" not in rows.cells and "goal" not in options
        if is_measured and not rows.varies("time").any():
            remedy = f"it does so in every episode, so none would take any time{NOT_A_TIME}"
            repeats = np.ones(len(rows), bool)
            repeats[rows.offsets[:-1]] = False
            rows.refuse(repeats, "time", "stands still", remedy)
    if time.dtype.kind == "m" and early.any() and time.max() < _DAY:
        is_next_day = np.append(False, early & (time[:-1] - time[1:] > _DAY / 2))
        remedy = "if that is past midnight, give dates with the times, or else sort the rows"
        rows.refuse(is_next_day, "time", "goes back by over 12 hours", remedy)


def _may_be_durations(rows: "TableRows", early: Mask) -> bool:
    """Events are sorted unasked if they are newest first, shuffled, or nearly in order already."""
    if "reward" in rows.cells:
        return True
    if not (rows.varies("time")[:-1] & ~early).any():
        return False
    state, time, firsts = rows.cells["state"], rows.cells["time"], rows.offsets[:-1]
    earliest = np.lexsort((time, rows.episode_of(np.arange(len(rows)))))[firsts]
    alike_in_file, alike_by_time = (
        np.bincount(state[each]).max() > _ALIKE * len(firsts) for each in (firsts, earliest)
    )
    if alike_in_file != alike_by_time:  # the true order is the one in which episodes start alike
        return bool(alike_in_file)
    places = np.arange(len(rows)) if rows.origins is None else rows.origins
    are_together = (places[rows.last] - places[firsts] == rows.last - firsts).all()
    return bool(are_together and rows.is_jumbled and early.sum() > _SLIPS)
