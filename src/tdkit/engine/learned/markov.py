"""Whether observations are states: if so, the past tells nothing more about what comes next."""

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.engine.learned.counts import Counts

_SHUFFLES, _SURE = 12, 6.0  # standard deviations
_TELLING = 0.05  # of the variance of the TD errors


def is_aliased(counts: Counts) -> bool:
    """Whether one observation has different masks, or the step before it matters."""
    pairs, targets, is_first, follows = _steps(counts)
    before, is_known = np.where(is_first, 0, np.roll(pairs, 1) + 1), is_first | follows
    return counts.masks_vary or _tells(before[is_known], pairs[is_known], targets[is_known])


def depends_on_time(counts: Counts) -> bool:
    """Whether most of what varies in a pair's targets rises or falls with the episode's age."""
    pairs, targets, is_first, follows = _steps(counts)
    now = np.arange(len(pairs))
    began = np.maximum.accumulate(np.where(is_first | ~follows, now, 0))
    varies = np.bincount(counts.outcomes["pair"], counts.reward_variances) > 0
    chosen = is_first[began] & varies[pairs]
    kinds = np.unique(pairs[chosen], return_inverse=True)[1]
    ages, errors = (_centred(each[chosen], kinds) for each in (now - began, targets))
    freedom = len(kinds) - kinds.max(initial=0) - 2
    if freedom < 3 or not (sizes := (ages @ ages) * (errors @ errors)):
        return False
    share = (ages @ errors) ** 2 / sizes
    return bool(share > 0.5 and share * freedom > _SURE**2 * (1 - share))


def _centred(numbers: np.ndarray, kinds: Ints) -> Floats:
    return np.asarray(numbers - (np.bincount(kinds, numbers) / np.bincount(kinds))[kinds])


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
    errors = _centred(targets, kinds)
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
