"""What a proposed policy would earn, from a log of what was done instead."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tdkit.arrays import Floats
from tdkit.errors import InputError
from tdkit.logs.estimation.actions import wording
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.scores import Score
from tdkit.logs.estimation.actions.scoring import Model, Target, importance_sampling, score
from tdkit.logs.estimation.actions.support import NoSupportError, Proposal, Supported, supported
from tdkit.tables.rounding import estimate

_FEW_SAMPLES = 30
_UNEVEN = 2  # times as often as another action
_SURE = 3  # standard errors


@dataclass(frozen=True, eq=False)
class PolicyValue:
    """A policy's expected return, from where the logged episodes start. Intervals are at 95%."""

    value: float
    interval: tuple[float, float]
    effective_sample_size: float  # the episodes of its own that would tell about as much
    logged: float  # the value of the logged behaviour
    gain: float  # over that. Under `minimize`, the amount saved
    gain_interval: tuple[float, float]
    estimates: pl.DataFrame  # estimator, value and standard_error, for comparison
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        value = estimate(self.value, self.interval)
        size = f"effective sample size {self.effective_sample_size:,.0f}"
        return "\n".join([f"<PolicyValue: {value}, {size}>", *self.notes])


def evaluate(
    decisions: Decisions, proposal: Proposal | None, minimize: bool, notes: tuple[str, ...]
) -> PolicyValue:
    """Without a `proposal`, it is of the random policy."""
    log = decisions.log
    if not decisions.starts.any():
        raise InputError(
            f"No episode of {log.reading.source} ends, so no policy has a known value; "
            "mark the endings with done or terminal, or use a gamma below 1."
        )
    model, beyond, doubts = (
        _random(decisions) if proposal is None else _modelled(decisions, proposal)
    )
    found, usual = score(model), score(Model(decisions, Target.as_logged(decisions)))
    gain, sign = found.minus(usual), -1 if minimize else 1
    margin = beyond * max(np.ptp(log.reward), np.ptp(model.values)) if beyond else 0.0
    lowest, highest = decisions.limits
    low, high = np.clip(np.add(found.interval(), [-margin, margin]), lowest, highest).tolist()
    less, more = sorted((sign * np.add(gain.interval(), [-margin, margin]) + 0.0).tolist())

    size = min(found.effective_rows / usual.effective_rows, 1) * float(decisions.starts.sum())
    notes += doubts + _doubts(model, found) + wording.assumptions(decisions, found)
    return PolicyValue(
        min(max(found.value, lowest), highest),
        (low, high),
        size,
        usual.value,
        sign * gain.value + 0.0,
        (less, more),
        _estimates(model, found),
        notes,
    )


def _random(decisions: Decisions) -> Supported:
    """Where a state lacks actions, either they are not on offer there or it has too few visits."""
    shares = np.bincount(decisions.action, decisions.tries * decisions.acts[decisions.state])
    shares = shares[shares > 0] / shares.sum()
    proposal = Proposal.uniform(decisions, everywhere=True)
    by_chance = _lacks_by_chance(decisions, proposal, shares)
    try:
        return _modelled(decisions, proposal, by_chance)
    except NoSupportError:
        # To leave out the gaps of chance would favour the actions that the log favours.
        is_biased = by_chance and shares.max() > _UNEVEN * shares.min()
        if is_biased or decisions.over_actions(decisions.tries > 0).max() < 2:
            raise
    found = supported(decisions, Proposal.uniform(decisions, everywhere=False))
    note = "The states differ in their actions, so each chooses among those that were logged in it."
    return found._replace(notes=(note, *found.notes))


def _lacks_by_chance(decisions: Decisions, uniform: Proposal, shares: Floats) -> bool:
    """Whether half the gaps would be there if every state chose with the log's overall `shares`."""
    visits = decisions.over_actions(decisions.tries) * decisions.acts
    sizes, states = np.unique(visits[visits > 0].round(), return_counts=True)
    missed = [np.mean((1 - shares) ** size) for size in sizes]
    return bool((sizes * states) @ missed > visits @ uniform.untried / 2)


def _modelled(decisions: Decisions, proposal: Proposal, by_chance: bool = False) -> Supported:
    """Logged propensities can vouch for actions that a state with few visits happens to lack."""
    try:
        return supported(decisions, proposal)
    except NoSupportError:
        if decisions.log.propensity is None:
            raise
        silent = decisions.over_actions(proposal.chance) + proposal.untried == 0
        ratio, visits = proposal.ratio(decisions, silent), decisions.by_state(decisions.weight)
        mean, error = _mean_ratio(decisions, ratio)
        # The mean ratio falls short of 1 by the share of the policy that had no chance at all.
        gap = np.inf if by_chance else visits @ proposal.untried / visits.sum()
        if 1 - mean > min(_SURE * error, gap / 2):
            raise
        pooled = decisions.in_one_state()
        model = Model(pooled, Target.by_state(pooled, ratio))
        if score(model).on_model > 0:
            raise
    note = (
        "Many states have too few visits for values of their own, so the estimate rests on the "
        "logged propensities alone."
    )
    return Supported(model, 0.0, (note,))


def _mean_ratio(decisions: Decisions, ratio: Floats) -> tuple[float, float]:
    """It is 1 if the propensities are right. It comes with its standard error."""
    weight = decisions.weight
    mean = np.average(ratio, weights=weight)
    return float(mean), float(np.sqrt(weight @ (ratio - mean) ** 2) / weight.sum())


def _doubts(model: Model, found: Score) -> tuple[str, ...]:
    decisions, notes = model.decisions, []
    if found.effective_rows < _FEW_SAMPLES:
        notes.append("Few logged steps take this policy's actions, so the interval is rough.")
    if decisions.log.propensity is not None:
        mean, error = _mean_ratio(decisions, model.target.ratio)
        if abs(mean - 1) > max((_SURE + 1) * error, 0.1):
            notes.append(
                f"The policy's chances are on average {mean:.2g} times the propensities, where "
                "they should be equal. Check that each is the chance that the logged action had, "
                "and that the policy's actions were always on offer."
            )
    loops = decisions.loops(model.chain)
    never = wording.never_ending(decisions, np.flatnonzero(loops & model.reached()))
    return (*notes, *never)


def _estimates(model: Model, found: Score) -> pl.DataFrame:
    decisions = model.decisions
    rows = [("doubly robust", found.value, found.standard_error), ("td", found.direct, None)]
    if not (found.on_model or decisions.log.unfinished.any()):
        rows.append(("importance sampling", *importance_sampling(decisions, model.target.ratio)))
    return pl.DataFrame(
        rows, {"estimator": str, "value": float, "standard_error": float}, orient="row"
    )
