"""Small tools for sums over groups of rows."""

import numpy as np

from tdkit.arrays import Floats, Ints, Mask


def divided(top: Floats | float, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def numbered(keys: Ints, used: Mask, size: int) -> tuple[Ints, Ints]:
    """The distinct keys in use, and each one's place among them. Others come after the last."""
    if size <= len(keys):  # counting is quicker than sorting
        seen = np.bincount(keys[used], minlength=size) > 0
        distinct, place = np.flatnonzero(seen), (seen.cumsum() - 1)[keys]
    else:
        distinct, place = np.unique(keys[used], return_inverse=True)
        place, found = np.empty(len(keys), np.int64), place
        place[used] = found
    place[~used] = len(distinct)
    return distinct, place
