"""What to do differently, if anything: actions chosen on some episodes and scored on others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel
from tdkit.logs.estimation.actions import wording
from tdkit.logs.estimation.actions.choosing import AS_LOGGED, Chooser
from tdkit.logs.estimation.actions.counting import add_at_rows, divided
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.delays import delayed_states, with_delayed_effects
from tdkit.logs.estimation.actions.scores import Score
from tdkit.logs.estimation.actions.scoring import Model, Target, score
from tdkit.logs.estimation.actions.values import as_counts
from tdkit.logs.estimation.markov import MOST_UNSEEN

_MOST_FOLDS, _FEWEST_FOLDS, _EFFORT = 10, 3, 3_000_000
_DECK = 50_021  # episodes that are shuffled; a prime, so that no rhythm of a log fits it
# The final choices differ a little from the folds', which adds about half as much variance again.
_CLOSE_CHOICES = 1.5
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

    def to_dict(self) -> dict[str, object]:
        """For JSON."""
        names = "clear", "verdict", "gain", "interval", "value", "logged", "policy"
        return {name: getattr(self, name) for name in names}

    def caution(self, policy: object) -> tuple[str, ...]:
        """A note for one who evaluates this advice on the log that it came from."""
        is_own = self.clear and (policy is self.policy or policy is self.changes)
        return (wording.chosen_here(self.value, self.interval),) * is_own


def advise(decisions: Decisions, v: Floats, min_support: int, minimize: bool) -> Advice:
    """`v` is the value of each state under the logged behaviour."""
    log, sign = decisions.log, -1 if minimize else 1
    supported, notes = _supported(decisions, min_support)
    if not (supported & (decisions.share < 1)).any() or not decisions.starts.any():
        return _unadvised(decisions, v, wording.nothing_to_compare(min_support), notes)
    compared = ~_strays(decisions, supported, min_support)
    rules = _Rules(supported, compared, delayed_states(decisions, supported), sign)
    chooser, weight = rules.chooser(decisions)
    choice = chooser.choose(weight, sign * decisions.markov.v if compared.all() else None)
    notes += wording.looping(decisions, choice.looping)

    dealt, fold = _dealt(decisions)
    usual = Target.by_state(dealt, rules.usual_ratio(dealt))
    advised = _cross_fit(dealt, fold, rules, usual)
    held_out, logged = score(advised), score(Model(dealt, usual))
    optimism = _optimism(held_out, _ratio(dealt, choice.pair[None], 0 * fold, usual))
    gain, squares = held_out.minus(logged), _CLOSE_CHOICES * optimism**2
    # One close choice alone makes the held-out gain too low, and never too high.
    more_variance = (squares.sum() - squares.max(), squares.sum())[::sign]
    low, high = sorted(sign * end + 0.0 for end in gain.interval(more_variance))
    if not choice.is_evident:  # the best of many can win in every fold by luck
        low = min(low, 0.0)
    changed = choice.pair != AS_LOGGED
    clear = bool(low > 1e-9 * abs(logged.value) and changed.any())

    chosen = np.full(log.n_states, AS_LOGGED)
    if clear:
        only = np.flatnonzero(supported & (decisions.share == 1) & decisions.acts[decisions.state])
        chosen[changed], chosen[decisions.state[only]] = choice.pair[changed], only
        v = np.where(np.isnan(v), v, advised.values)
        notes += wording.never_ending(decisions, np.flatnonzero(decisions.loops(advised.chain)))
        notes += wording.assumptions(decisions, held_out)
        notes += wording.set_aside(float(decisions.tries[~compared].sum()), min_support)
    by_state = _by_state(decisions, chosen, v)
    changes, amount = _changes(decisions, choice.pair[changed & clear]), sign * gain.value + 0.0
    verdict = wording.verdict(log, changes, logged.value, amount, (low, high), minimize)
    named = by_state.select(log.state_names, "best_action").drop_nulls()
    numbers = amount, (low, high), held_out.value, logged.value
    return Advice(clear, verdict, dict(named.rows()), *numbers, changes, notes, by_state)


class _Rules(NamedTuple):
    """What holds for the whole log and for each fold alike."""

    supported: Mask  # the pairs that may be chosen
    compared: Mask  # those that count as the logged behaviour
    delayed: Mask  # the states whose actions have effects that the next state does not show
    sign: int

    def chooser(self, decisions: Decisions) -> tuple[Chooser, Floats]:
        """It comes with the weight of each row."""
        weight = decisions.weight
        if not self.compared.all():
            weight = weight * decisions.at_rows(self.compared)
        log = with_delayed_effects(decisions, self.delayed)
        return Chooser(decisions, log, self.supported, self.sign), weight

    def usual_ratio(self, decisions: Decisions) -> Floats:
        """Of each row, for the logged behaviour."""
        kept = decisions.over_actions(decisions.share * self.compared)
        return decisions.at_rows(self.compared * divided(1.0, kept)[decisions.state])


def _supported(decisions: Decisions, min_support: int) -> tuple[Mask, tuple[str, ...]]:
    """The pairs whose worth the log shows, and notes on those that only seem to be such."""
    unknown = decisions.markov.unknown
    tried = (decisions.tries >= min_support) & ~unknown[decisions.state]
    lost = tried & (decisions.share_into(unknown) > MOST_UNSEEN)
    partial = tried & (decisions.withheld > MOST_UNSEEN)
    notes = wording.losing(decisions, np.flatnonzero(lost))
    return tried & ~lost & ~partial, notes + wording.withheld(decisions, np.flatnonzero(partial))


def _strays(decisions: Decisions, supported: Mask, min_support: int) -> Mask:
    """The pairs that were hardly tried, if even together they are too few to judge."""
    rare = ~supported & (decisions.over_actions(supported) > 0)[decisions.state]
    return rare & (decisions.tries[rare].sum() < min_support)


def _cross_fit(decisions: Decisions, fold: Ints, rules: _Rules, usual: Target) -> Model:
    """The policy that takes, in each row, the action that was chosen without the row's fold."""
    state, (chooser, weight) = decisions.log.state, rules.chooser(decisions)
    choices = np.empty((fold.max() + 1, decisions.log.n_states), np.int64)
    for held, shares in enumerate(np.where(np.eye(len(choices)), _TRACE, 1.0)):
        training = np.zeros(len(weight))
        add_at_rows(training, shares, fold, weight)
        choices[held] = chooser.choose(training).pair
    ratio = _ratio(decisions, choices, fold, usual)
    unscored = decisions.by_state(ratio, decisions.weight) == 0
    while True:
        if unscored.any():
            ratio = np.where(unscored[state], usual.ratio, ratio)
        model = Model(decisions, Target.by_state(decisions, ratio))
        loops = decisions.loops(model.chain) & decisions.must_end & ~unscored
        if not loops.any():
            return model
        unscored |= loops


def _optimism(held_out: Score, ratio: Floats) -> Floats:
    """How much more each state's choice gains on the rows that made it than on held-out ones.

    Each fold is scored on episodes that the others learn from, so where a choice is close their
    errors go together. By Stein's identity, the square of this is the variance which that adds.
    """
    decisions = held_out.decisions
    weight = ratio * decisions.weight
    lead = divided(decisions.by_state(weight, held_out.error), decisions.by_state(weight))
    return decisions.by_state(held_out.weight, decisions.log.row_weight) * lead


def _dealt(decisions: Decisions) -> tuple[Decisions, Ints]:
    """The fold of each row. An episode that stands for many is shared out among the folds."""
    log, rng = decisions.log, np.random.default_rng(0)
    n_folds = int(np.clip(_EFFORT // len(log.state), _FEWEST_FOLDS, _MOST_FOLDS))
    deck = np.arange(n_folds, dtype=np.int8)
    fold = np.resize(rng.permutation(np.resize(deck, min(len(log), _DECK))), len(log))
    if len(many := np.flatnonzero(log.weight >= 2)):
        part, count = np.modf(log.weight[many])
        shares = rng.multinomial(count.astype(np.int64), np.full(n_folds, 1 / n_folds)) + 0.0
        shares[np.arange(len(many)), fold[many]] += part
        (episode, folds), single = np.nonzero(shares), np.flatnonzero(log.weight < 2)
        weight = np.append(log.weight[single], shares[episode, folds])
        decisions = decisions.repeated(np.append(single, many[episode]), weight)
        fold = np.append(fold[single], folds)
    if decisions.has_few_episodes:
        return decisions, rng.permutation(np.resize(deck, len(decisions.weight)))
    return decisions, np.repeat(fold, decisions.log.lengths)


def _unadvised(decisions: Decisions, v: Floats, verdict: str, notes: tuple[str, ...]) -> Advice:
    nothing = np.full(len(v), AS_LOGGED)
    first = v[decisions.first_states]
    weight = decisions.starts * ~np.isnan(first)
    logged = float(weight @ np.nan_to_num(first) / weight.sum()) if weight.any() else np.nan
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


def _ratio(decisions: Decisions, choices: Ints, fold: Ints, usual: Target) -> Floats:
    """Of each row, if the policy takes the pair that its fold's `choices` have for its state."""
    ratio = usual.ratio.copy()
    _follow(choices, fold, decisions.log.state, decisions.pair, decisions.inverse_propensity, ratio)
    return ratio


@kernel
def _follow(
    choices: Ints, fold: Ints, state: Ints, pair: Ints, inverse_propensity: Floats, ratio: Floats
) -> None:
    for row in range(len(ratio)):
        chosen = choices[fold[row], state[row]]
        if chosen != AS_LOGGED:
            ratio[row] = (chosen == pair[row]) * inverse_propensity[row]
