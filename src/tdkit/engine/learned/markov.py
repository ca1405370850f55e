"""Whether observations are states: if so, the past tells nothing more about what comes next."""

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.engine.learned.counts import Counts

_SHUFFLES, _SURE = 12, 6.0  # standard deviations
_TELLING = 0.05  # of the variance of the TD errors
_AGES = 8  # bands of the time since an episode began


def is_aliased(counts: Counts) -> bool:
    """Whether one observation has different masks, or the step before it matters."""
    pairs, targets, is_first, follows = _steps(counts)
    before, is_known = np.where(is_first, 0, np.roll(pairs, 1) + 1), is_first | follows
    return counts.masks_vary or _tells(before[is_known], pairs[is_known], targets[is_known])


def depends_on_time(counts: Counts) -> bool:
    """Whether the number of steps since the episode began matters."""
    pairs, targets, is_first, follows = _steps(counts)
    now = np.arange(len(pairs))
    began = np.maximum.accumulate(np.where(is_first | ~follows, now, 0))
    ages, is_known = now - began, is_first[began]
    bands = ages[is_known] * _AGES // (1 + ages.max(initial=0))
    return _tells(bands, pairs[is_known], targets[is_known])


def _steps(counts: Counts) -> tuple[Ints, Floats, np.ndarray, np.ndarray]:
    """The latest steps' pairs and targets, and whether each begins an episode or follows on.

    It may do neither, since the steps of a vector environment's episodes come mixed.
    """
    trail = counts.trail
    outcomes, following = (a[trail["outcome"]] for a in (counts.outcomes, counts.following))
    targets = trail["reward"] + outcomes["discount"] * counts.nodes["value"][following]
    follows = np.roll(following, 1) == counts.pairs["node"][outcomes["pair"]]
    follows[:1] = False
    return outcomes["pair"], targets, trail["is_first"], follows


def _tells(clues: Ints, pairs: Ints, targets: Floats) -> bool:
    """Whether `clues` predict a fair share of the TD errors, beyond what shuffled ones do."""
    order = np.lexsort((clues, pairs))
    clues, pairs, targets = clues[order], pairs[order], targets[order]
    is_new_pair = np.diff(pairs, prepend=-1) != 0
    kinds = is_new_pair.cumsum() - 1
    cells = (is_new_pair | (np.diff(clues, prepend=-1) != 0)).cumsum() - 1
    errors = targets - (np.bincount(kinds, targets) / np.bincount(kinds))[kinds]
    if (total := errors @ errors) <= 1e-18 * (targets @ targets):
        return False
    sizes, rng = np.bincount(cells), np.random.default_rng(0)

    def predicted(order: Ints) -> float:
        return float((np.bincount(cells, errors[order]) ** 2 / sizes).sum() / total)

    actual = predicted(np.arange(len(kinds)))
    if actual - predicted((kinds + rng.random(len(kinds))).argsort()) < _TELLING / 2:
        return False  # as it mostly is, which spares the other shuffles
    chance = [predicted((kinds + rng.random(len(kinds))).argsort()) for _ in range(_SHUFFLES)]
    return bool(actual - np.mean(chance) > max(_TELLING, _SURE * np.std(chance)))
