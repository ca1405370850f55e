"""How far a fit can be trusted: its record on episodes that it did not see, in words."""

from typing import TYPE_CHECKING

import numpy as np

from tdkit.logs.briefing.terms import Terms, portion
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.heldout import BASELINE, ENOUGH_REACH, FEWEST_EPISODES
from tdkit.logs.forecast.backtest import Backtest
from tdkit.logs.forecast.notes import moment, span
from tdkit.tables.rounding import Rounding, share

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

# By the share of a constant's error that a forecast saves.
_VERDICTS = (0.5, "much"), (0.2, "a fair amount"), (0.01, "a little")
_SURE, _NOTABLE = 3, 0.1  # a drift must exceed that many standard errors, and that share
_FEW_CASES, _MOST_ENDED = 30, 0.9


def has_scores(fit: "Fit") -> bool:
    """Whether its held-out errors are worth showing."""
    return fit.held_out is not None and len(fit.v) > 1 and not _is_beyond_the_log(fit)


def _is_beyond_the_log(fit: "Fit") -> bool:
    """Whether the mean is withheld for most visits. Its errors would be guesses too."""
    table = fit.table
    withheld = table.drop_nulls("at_least") if "at_least" in table.columns else table[:0]
    return bool(withheld["visits"].sum() > table["visits"].sum() / 2)


def held_out(fit: "Fit") -> str:
    """A paragraph on `fit.held_out`."""
    terms, found = Terms(fit), fit.held_out
    if found is None:
        return (
            f"These figures could not be checked, since that needs {FEWEST_EPISODES} whole "
            f"{terms.episode}s, some of which end."
        )
    if _is_beyond_the_log(fit):
        return (
            f"Too few {terms.episode}s end within the log to check a forecast of their mean time. "
            "The chance of ending within a given time rests only on what was observed."
        )
    error = dict(found.scores.select("estimator", "rmse").rows())
    own, constant = error[fit.estimator], error[BASELINE]
    much = next(
        (word for least, word in _VERDICTS if own < (1 - least) * constant), "next to nothing"
    )
    ended = "all of which" if found.ended == found.episodes else f"of which {found.ended:,.0f}"
    split = found.split.replace("episode", terms.episode)
    said = [
        f"Knowing the {terms.state} tells {much} about how one {terms.episode} will turn out.",
        f"As a test, {split} ({found.episodes:,.0f}, {ended} ended) were forecast from the others.",
        _misses(terms, own, constant),
    ]
    if len(fit.v) == 1 or not constant:  # a constant is then all that there is to forecast
        said = [f"The figures rest on {terms.counted(fit.log.weight.sum())}."]
    bins = found.calibration.filter(estimator=fit.estimator)
    forecast, outcome = (
        float(np.average(bins[n], weights=bins["visits"])) for n in ("forecast", "outcome")
    )
    noise = _SURE * own / np.sqrt(max(found.ended, 1))
    if found.is_latest and abs(outcome - forecast) > max(noise, _NOTABLE * abs(forecast)):
        said.append(
            f"Things have changed: outcomes in the latest {terms.episode}s averaged "
            f"{terms.amount(outcome, 3)}, where the earlier ones foretold "
            f"{terms.amount(forecast, 3)}."
        )
    if found.reach < ENOUGH_REACH:
        said.append(
            f"The longest {share(1 - found.reach)} of {terms.episode}s outlast the log and could "
            "not be scored, so the real miss is probably larger."
        )
    elif found.ended < found.episodes / 2:
        said.append("With most of them still open, that test is rough.")
    return " ".join(said)


def replayed(fit: "Fit", test: Backtest) -> str:
    """A paragraph on a backtest."""
    terms = Terms(fit)
    said = [
        f"Replayed as of {moment(test.at)}, from nothing later, the log had "
        f"{terms.counted(test.n_open, 'open')}, of which {test.n_ended:,} ended later."
    ]
    if test.rmse is not None and test.constant_rmse is not None:
        said.append(_misses(terms, test.rmse, test.constant_rmse))
        if test.n_ended < _MOST_ENDED * test.n_open:
            said.append(
                f"Those that ended are the quicker {terms.episode}s, which skews that figure."
            )
    for level, actual, _ in test.coverage.drop_nulls().rows():
        bounds = "Deadlines" if terms.is_time else "Ceilings"
        said.append(f"{bounds} set to hold for {portion(level)} of them held for {share(actual)}.")
    for within, forecast, actual, *_ in [] if test.within is None else test.within.rows():
        said.append(
            f"{share(forecast).capitalize()} were expected to {terms.end} within "
            f"{span(fit, within)}, and {share(actual)} did."
        )
    if test.n_open < _FEW_CASES:
        said.append(f"So few {terms.episode}s prove little.")
    return " ".join(said)


def paragraphs(fit: "Fit", test: Backtest | None) -> list[str]:
    """All that speaks for or against a fit."""
    log, found = fit.log, [held_out(fit)] + ([replayed(fit, test)] if test else [])
    if log.action is not None:
        found.append(
            "The best of many actions can look good by luck. So actions were chosen on one part of "
            "the log and scored on another, and a change is advised only if it clearly won there."
        )
    if log.reading.measure == "time" and not timeline.marks_endings(log):
        found.append(
            "The log does not say which cases have ended, so each counts as ending at its last "
            "event. If some were still open, the real times are longer."
        )
    return found


def _misses(terms: Terms, own: float, constant: float) -> str:
    write = Rounding.significant(max(own, constant))
    scale = "On a scale from 0 to 1, the" if terms.is_chance else "The"
    return (
        f"{scale} typical miss was {write(own)}{terms.unit}, against {write(constant)} for giving "
        f"every {terms.episode} the same forecast."
    )
