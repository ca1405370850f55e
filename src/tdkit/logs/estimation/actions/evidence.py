"""Whether the best actions lead by more than the best of several would by chance."""

import numpy as np

from tdkit.arrays import Floats, Mask

# Noise passes the first test, for a large lead anywhere, or the second, for many small ones, with
# at most these chances.
_ANY_LEAD, _MANY_LEADS = 0.03, 0.01
_FALSE_DISCOVERIES, _MORE_TO_FIND = 0.1, 0.05


class Evidence:
    """In each state, the best of `rivals` actions leads by `z` standard errors after `tries`."""

    def __init__(self, z: Floats, rivals: Floats, tries: Floats) -> None:
        from scipy.special import stdtr

        self._z, self._tested = z, np.flatnonzero(rivals)
        tail = stdtr(np.maximum(tries[self._tested] - 1, 1), -z[self._tested])
        self._p = (rivals[self._tested] * tail).clip(1e-300, 1)
        self._ordered = np.sort(self._p)
        self._adjusted = self._ordered * len(tail) / np.arange(1, len(tail) + 1)

    def rules_out_chance(self) -> bool:
        """By Simes's test, or by Fisher's."""
        return bool(self._adjusted.min(initial=1) < _ANY_LEAD or _combined(self._p) < _MANY_LEADS)

    def promising(self) -> Mask:
        """The states whose action is worth changing, which include the one with the best case.

        They are Benjamini and Hochberg's discoveries. If the other leads are together more than
        chance, so is each state with a lead of a standard error, as small gains add up.
        """
        p, found = self._p, np.zeros(len(self._z), bool)
        passed = self._ordered[self._adjusted <= _FALSE_DISCOVERIES]
        chosen = p <= passed.max(initial=-1)
        if _combined(p[~chosen]) < _MORE_TO_FIND:
            chosen |= self._z[self._tested] > 1
        found[self._tested] = chosen
        if len(p) and not chosen.any():
            found[self._tested[self._z[self._tested].argmax()]] = True
        return found


def _combined(p: Floats) -> float:
    """Fisher's p-value for all of these together."""
    from scipy.special import chdtrc

    return float(chdtrc(2 * len(p), -2 * np.log(p).sum())) if len(p) else 1.0
