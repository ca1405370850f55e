"""Advice and policies' values, in plain words."""

import polars as pl

from tdkit.arrays import Ints
from tdkit.logs.estimation.actions.decisions import Decisions, some
from tdkit.logs.estimation.actions.scores import Score
from tdkit.logs.log import Log
from tdkit.tables.rounding import estimate, rounded

_NOTABLE = 0.05  # the share of episodes for which an assumption is worth a note


def verdict(
    log: Log,
    changes: pl.DataFrame,
    logged: float,
    gain: float,
    interval: tuple[float, float],
    minimize: bool,
) -> str:
    """`changes` is empty unless the gain is clear."""
    unit = f" {log.reading.unit}" if log.reading.measure == "time" and log.reading.unit else ""
    each = "decision" if log.lengths.max() == 1 else "episode"
    amount = estimate(gain, interval, f"{unit} per {each}")
    earns = "save" if minimize else "gain"
    if changes.is_empty():
        if interval == (0, 0):
            return (
                "No clear winner: no action does better than the logged ones by more than chance."
            )
        return (
            f"No clear winner: on held-out episodes, the actions that look best {earns} {amount}, "
            "which could be chance."
        )
    where = [f"{action!r} in {state!r}" for state, action in changes[:3, :2].rows()]
    what = some(where, len(changes)) if log.n_states > 1 else repr(changes["action"][0])
    return (
        f"Choose {what}. On held-out episodes, that {earns}s {amount} over the logged actions, "
        f"which {'cost' if minimize else 'earn'} {rounded(logged, interval)}{unit}."
    )


def nothing_to_compare(min_support: int) -> str:
    return (
        "No clear winner: no state with a known value has both an action that was tried "
        f"{min_support:,} times and another to compare it with."
    )


def looping(decisions: Decisions, pairs: Ints) -> tuple[str, ...]:
    if not len(pairs):
        return ()
    return (
        f"Choosing {decisions.name_pairs(pairs)} looks best, but episodes would then loop and "
        "never end. That is no best policy, so it was ruled out.",
    )


def losing(decisions: Decisions, pairs: Ints) -> tuple[str, ...]:
    if not len(pairs):
        return ()
    return (
        f"After {decisions.name_pairs(pairs)}, many episodes get to where the log shows no "
        "ending, so that cannot be recommended.",
    )


def withheld(decisions: Decisions, pairs: Ints) -> tuple[str, ...]:
    if not len(pairs):
        return ()
    return (
        f"The log has no support for taking {decisions.name_pairs(pairs)} in every case, as it "
        f"never did at some values of {' and '.join(decisions.confounders)}; add that to the "
        "state, or leave it out of the attributes if it follows from the action.",
    )


def never_ending(decisions: Decisions, states: Ints) -> tuple[str, ...]:
    if not len(states):
        return ()
    return (
        f"Under this policy, episodes that get to {decisions.name_states(states)} loop and never "
        "end, though the logged ones did. Only the discount keeps its value finite.",
    )


def chosen_here(value: float, interval: tuple[float, float]) -> str:
    return (
        "These actions were chosen on this same log, so their value leans optimistic. On held-out "
        f"episodes it is {rounded(value, interval)}."
    )


def set_aside(steps: float, min_support: int) -> tuple[str, ...]:
    if not steps:
        return ()
    return (
        f"The comparison leaves out {steps:,.12g} logged step{'s' * (steps != 1)} with an action "
        f"that was tried fewer than {min_support:,} times in its state.",
    )


def assumptions(decisions: Decisions, score: Score) -> tuple[str, ...]:
    """What an estimate takes on trust."""
    log, found = decisions.log, []
    if log.propensity is None:
        given = " and ".join(("state", *decisions.confounders))
        found.append(
            f"The propensities are estimated from how often each action was taken, by {given}. "
            "That assumes that nothing else drove the logged choices."
        )
    if not log.reading.chained:
        found.append(
            "The rows form no episodes, so the value is the mean over the logged states, and "
            "assumes that the state sums up the past."
        )
    elif decisions.has_few_episodes and log.lengths.max() > 1:
        found.append(
            "There are so few episodes that each step counts as a sample, which assumes that the "
            "state sums up the past."
        )
    elif score.on_model > _NOTABLE:
        found.append(
            "Few logged episodes follow these actions for long, so the later steps rest on TD's "
            "values alone. That assumes that the state sums up the past."
        )
    return tuple(found)
