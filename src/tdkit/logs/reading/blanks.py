"""Rewards that were left empty, which may mean that there was none or that it is not known."""

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.reading.rows import TableRows

REMEDY = (
    "set blank_reward to 0 if that means no reward, or else fill it in or leave the row out "
    "with where"
)


def fill_blank_rewards(rows: TableRows, worth: float | None, finished: Mask) -> int:
    """Count them. Unless their `worth` is given, the log must make plain that it is 0."""
    cells = rows.cells
    if not (is_blank := np.isnan(cells["reward"])).any():
        return 0
    is_last, is_step = np.zeros(len(rows), np.int32), np.ones(len(rows), bool)
    is_last[rows.last] = 1
    waiting = rows.last[~finished]  # such a row has earned nothing yet, unless it led somewhere
    is_step[waiting] = cells["next_state"][waiting] >= 0 if "next_state" in cells else False
    if worth is None and (is_blank & is_step).any():
        groups = [cells[role] + 1 for role in ("state", "next_state", "action") if role in cells]
        is_plain = stand_for_zeros(cells["reward"][is_step]) or any(
            _is_decided_by(group[is_step], is_blank[is_step]) for group in (is_last, *groups)
        )
        if not is_plain:
            rows.refuse(is_blank & is_step, "reward", "is empty", REMEDY)
    cells["reward"] = np.where(is_blank, worth or 0, cells["reward"])
    return int((is_blank & is_step).sum())


def stand_for_zeros(reward: Floats) -> bool:
    """Whether most rewards are blank, and none is written as 0."""
    return bool(max(2, len(reward) / 2) <= np.isnan(reward).sum() < len(reward) and reward.all())


def _is_decided_by(group: Ints, is_blank: Mask) -> bool:
    """Whether each group is all blank or all filled, and is large enough for that to show."""
    sizes, blanks = np.bincount(group), np.bincount(group, is_blank)
    is_repeated = 2 * np.count_nonzero(blanks) <= blanks.sum() < sizes.sum()
    return bool(is_repeated and ((blanks == 0) | (blanks == sizes)).all())
