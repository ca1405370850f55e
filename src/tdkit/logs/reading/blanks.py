"""Rewards that were left empty, which may mean that there was none or that it is not known."""

import numpy as np

from tdkit.arrays import Ints, Mask
from tdkit.logs.reading.rows import TableRows

_REMEDY = (
    "set blank_reward to 0 if that means no reward, or else fill it in or leave the row out "
    "with where"
)


def fill_blank_rewards(rows: TableRows, worth: float | None, finished: Mask) -> int:
    """Count them. Unless their `worth` is given, the log must make plain that it is 0."""
    cells = rows.cells
    if not (is_blank := np.isnan(cells["reward"])).any():
        return 0
    is_last = np.zeros(len(rows), bool)
    is_last[rows.last] = True
    is_step = is_last.copy() if "path" in rows.columns else np.ones(len(rows), bool)
    waiting = rows.last[~finished]  # such a row has earned nothing yet, unless it led somewhere
    is_step[waiting] = cells["next_state"][waiting] >= 0 if "next_state" in cells else False
    if worth is None and (is_blank & is_step).any() and not _mean_none(rows, is_step, is_last):
        rows.refuse(is_blank & is_step, "reward", "is empty", _REMEDY)
    cells["reward"] = np.where(is_blank, worth or 0, cells["reward"])
    return int((is_blank & is_step).sum())


def _mean_none(rows: TableRows, is_step: Mask, is_last: Mask) -> bool:
    """Whether the blanks follow a pattern that lost values would not."""
    if "conversions" in rows.columns:  # a conversion earned something
        return False
    reward = rows.cells["reward"][is_step]
    is_blank = np.isnan(reward)
    if is_blank.sum() < 2 or is_blank.all():
        return False
    are_most, stand_for_zeros = is_blank.mean() >= 0.5, reward.all()  # as none is written
    if (are_most and stand_for_zeros) or _is_decided_by(is_last[is_step], is_blank):
        return True
    states = [
        rows.cells[role][is_step] + 1 for role in ("state", "next_state") if role in rows.cells
    ]
    return bool(are_most or stand_for_zeros) and any(_is_decided_by(s, is_blank) for s in states)


def _is_decided_by(group: Ints | Mask, is_blank: Mask) -> bool:
    """Whether each group is all blank or all filled, and is large enough for that to show."""
    sizes, blanks = np.bincount(group), np.bincount(group, is_blank)
    is_repeated = 2 * np.count_nonzero(blanks) <= blanks.sum()
    return bool(is_repeated and ((blanks == 0) | (blanks == sizes)).all())
