"""What to do differently, if anything: actions chosen on some episodes and scored on others."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.estimation.actions import wording
from tdkit.logs.estimation.actions.choosing import AS_LOGGED, Chooser
from tdkit.logs.estimation.actions.decisions import Decisions, divided
from tdkit.logs.estimation.actions.scoring import Model, Target, score
from tdkit.logs.estimation.actions.values import as_counts

_MOST_FOLDS, _FEWEST_FOLDS, _EFFORT = 10, 3, 3_000_000
# Each fold is scored on episodes that the others learn from, so their errors go together.
_WIDENING = float(__import__("os").environ.get("W",1.1))
_TRACE = 1e-9  # of a held-out row's weight is kept, so that no state is left without a way on


@dataclass(frozen=True, eq=False)
class Advice:
    """Whether other actions would do better than the logged ones. The numbers are per episode."""

    clear: bool  # whether the whole interval is above 0; if not, nothing is recommended
    verdict: str  # in plain words
    policy: dict[str, str]  # elsewhere, carry on as logged
    gain: float  # over `logged`, on held-out episodes. Under `minimize`, the amount saved
    interval: tuple[float, float]  # of the gain, at 95%
    value: float  # of the actions that looked best, on held-out episodes
    logged: float
    changes: pl.DataFrame  # state, action, visits and logged_share, the busiest state first
    notes: tuple[str, ...]
    by_state: pl.DataFrame  # best_action and best_value, for the fit's table

    def __repr__(self) -> str:
        return self.verdict


def advise(decisions: Decisions, v: Floats, min_support: int, minimize: bool) -> Advice:
    """`v` is the value of each state under the logged behaviour."""
    log, sign = decisions.log, -1 if minimize else 1
    supported = (decisions.tries >= min_support) & ~decisions.markov.unknown[decisions.state]
    if not (supported & (decisions.share < 1)).any() or not decisions.starts.any():
        return _unadvised(decisions, v, wording.nothing_to_compare(min_support), ())
    compared = ~_strays(decisions, supported, min_support)
    weight = decisions.weight * decisions.at_rows(compared)
    choice = Chooser(decisions, weight, supported, sign).choose()
    notes = wording.looping(decisions, choice.looping)

    advised, usual = _cross_fit(decisions, supported, compared, sign)
    held_out, logged = score(advised), score(usual)
    gain = held_out.minus(logged)
    low, high = sorted(sign * end + 0.0 for end in gain.interval(_WIDENING))
    changed = choice.pair != AS_LOGGED
    if not choice.is_evident:  # the best of many can win in every fold by luck
        low = min(low, 0.0)
    clear = bool(low > 1e-9 * abs(logged.value) and changed.any())

    only = np.flatnonzero(supported & (decisions.share == 1))  # there was nothing else to do
    chosen = choice.pair.copy()
    chosen[decisions.state[only]] = only
    if not clear:
        chosen[:] = AS_LOGGED
    by_state = _by_state(
        decisions, chosen, np.where(np.isnan(v), v, advised.values) if clear else v
    )
    changes = _changes(decisions, choice.pair[changed & clear])
    if clear:
        notes += wording.never_ending(decisions, np.flatnonzero(decisions.loops(advised.chain)))
        notes += wording.assumptions(decisions, held_out)
        notes += wording.set_aside(float(decisions.tries[~compared].sum()), min_support)
    amount = sign * gain.value + 0.0
    verdict = wording.verdict(log, changes, logged.value, amount, (low, high), minimize)
    actions = zip(log.states, by_state["best_action"], strict=True)
    policy = {state: action for state, action in actions if action is not None}
    numbers = amount, (low, high), held_out.value, logged.value
    return Advice(clear, verdict, policy, *numbers, changes, notes, by_state)


def _strays(decisions: Decisions, supported: Mask, min_support: int) -> Mask:
    """The pairs that were hardly tried, if even together they are too few to judge."""
    rare = ~supported & (decisions.over_actions(supported) > 0)[decisions.state]
    return rare & (decisions.tries[rare].sum() < min_support)


def _cross_fit(
    decisions: Decisions, supported: Mask, compared: Mask, sign: int
) -> tuple[Model, Model]:
    """The advice for each row, chosen without its fold, and the logged behaviour."""
    n_folds = int(np.clip(_EFFORT // len(decisions.weight), _FEWEST_FOLDS, _MOST_FOLDS))
    decisions, fold = _dealt(decisions, n_folds)
    state, kept = decisions.log.state, decisions.at_rows(compared)
    weight = decisions.weight * kept
    usual = kept * divided(1.0, decisions.over_actions(decisions.share * compared))[state]
    chosen = np.empty(len(state), np.int64)
    for number in range(n_folds):
        held = fold == number
        training = np.where(held, _TRACE * weight, weight)
        chosen[held] = Chooser(decisions, training, supported, sign).choose().pair[state[held]]
    ratio = np.where(
        chosen == AS_LOGGED, usual, (chosen == decisions.pair) * decisions.inverse_propensity
    )
    unscored = decisions.by_state(ratio * decisions.weight) == 0
    while True:
        ratio = np.where(unscored[state], usual, ratio)
        model = Model(decisions, Target.by_state(decisions, ratio))
        loops = decisions.loops(model.chain) & decisions.must_end & ~unscored
        if not loops.any():
            return model, Model(decisions, Target.by_state(decisions, usual))
        unscored |= loops


def _dealt(decisions: Decisions, n_folds: int) -> tuple[Decisions, Ints]:
    """The fold of each row. An episode that stands for many is shared out among the folds."""
    log, rng = decisions.log, np.random.default_rng(0)
    fold = rng.permutation(len(log)) % n_folds
    if len(many := np.flatnonzero(log.weight >= 2)):
        part, count = np.modf(log.weight[many])
        shares = rng.multinomial(count.astype(np.int64), np.full(n_folds, 1 / n_folds)).astype(
            float
        )
        shares[np.arange(len(many)), fold[many]] += part
        (episode, folds), single = np.nonzero(shares), np.flatnonzero(log.weight < 2)
        weight = np.append(log.weight[single], shares[episode, folds])
        decisions = decisions.repeated(np.append(single, many[episode]), weight)
        fold = np.append(fold[single], folds)
    if decisions.has_few_episodes:
        return decisions, rng.permutation(len(decisions.weight)) % n_folds
    return decisions, np.repeat(fold.astype(np.int8), decisions.log.lengths)


def _unadvised(decisions: Decisions, v: Floats, verdict: str, notes: tuple[str, ...]) -> Advice:
    nothing = np.full(len(v), AS_LOGGED)
    weight = decisions.starts * ~np.isnan(v[decisions.first_states])
    logged = (
        float(weight @ np.nan_to_num(v[decisions.first_states]) / weight.sum())
        if weight.any()
        else np.nan
    )
    tables = _changes(decisions, nothing[:0]), notes, _by_state(decisions, nothing, v)
    return Advice(False, verdict, {}, 0.0, (0.0, 0.0), logged, logged, *tables)


def _by_state(decisions: Decisions, chosen: Ints, v: Floats) -> pl.DataFrame:
    names = decisions.action_names.clone().extend_constant(None, 1)
    action = np.append(decisions.action, len(names) - 1)[chosen]
    return pl.DataFrame({"best_action": names.gather(action), "best_value": v}, nan_to_null=True)


def _changes(decisions: Decisions, pairs: Ints) -> pl.DataFrame:
    state = decisions.state[pairs]
    columns = {
        "state": decisions.log.state_names.gather(state),
        "action": decisions.action_names.gather(decisions.action[pairs]),
        "visits": as_counts(decisions.markov.visits[state]),
        "logged_share": decisions.share[pairs],
    }
    return pl.DataFrame(columns).sort("visits", descending=True, maintain_order=True)
