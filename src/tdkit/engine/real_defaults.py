"""What is chosen for a method when its features have real values."""

import dataclasses
import math
from typing import Any

from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.mdp.approximation import Backup
from tdkit.methods import Decay, EmphaticTD, Method, MonteCarlo, PerVisit, QLambda, Retrace
from tdkit.methods.schedules import Schedule

_LARGEST = 0.5  # share of its error that one step may take off a value, through all its traces
_LONGEST = 100  # steps that traces are taken to last, if nothing fades them


def for_real_features(given: Method, method: Method, features: FeatureSet, gamma: float) -> Method:
    """`method`, which is `given` with its schedules filled in."""
    if not (features.real and method.plays):
        return method
    changes: dict[str, Any] = {}
    if not (features.is_binary or method.is_custom):
        # Only a 1 can be replaced: with other values, each step would wipe out all the traces.
        if method.settings.get("trace") == "replacing":
            changes["trace"] = "accumulating" if isinstance(method, QLambda) else "true-online"
        if method.settings.get("first_visit"):
            raise InputError(
                "Real-valued features do not tell a first visit from a later one; "
                "leave first_visit out."
            )
    method, usual = dataclasses.replace(method, **changes), _scaled(method.prediction_alpha)
    alpha = method.settings["alpha"]
    if alpha is method.prediction_alpha or alpha == usual:
        alpha = usual if features.is_table else _for_prediction(method, usual, features, gamma)
    elif given.alpha is None:
        alpha = _for_control(method, _scaled(alpha), gamma)
    return dataclasses.replace(method, alpha=alpha)


def backup_of(method: Method) -> Backup:
    """Its settings `lam` and `n` are taken to mean what they do in the built-in rules."""
    fixed = {name: v for name, v in method.settings.items() if isinstance(v, int | float)}
    lam = fixed.get("lam", isinstance(method, MonteCarlo) or "n" in fixed)
    return Backup(
        float(lam),
        fixed.get("n", math.inf),
        *(isinstance(method, rule) for rule in (EmphaticTD, Retrace)),
    )


def _for_prediction(
    method: Method, usual: Decay | PerVisit, features: FeatureSet, gamma: float
) -> Schedule:
    """Each feature has only a part of each step, so alpha has to last longer than a table's."""
    if isinstance(usual, Decay):
        return usual
    if isinstance(method, MonteCarlo):  # whole returns are noisy, and need no time to spread
        return PerVisit(8 * features.n_features, start=_LARGEST, scaled=True)
    start = _LARGEST / _span(method, gamma)
    if method.prediction_alpha is not Method.prediction_alpha:  # the rule knows what it can bear
        start = min(start, usual.start)
    return dataclasses.replace(usual, start=start, scale=3 * usual.scale)


def _for_control(method: Method, usual: Decay | PerVisit, gamma: float) -> Schedule:
    if method.settings.get("trace") != "accumulating":
        return usual
    factor = min(1, _LARGEST / _span(method, gamma) / usual.start)
    return dataclasses.replace(usual, start=factor * usual.start, end=factor * usual.end)


def _span(method: Method, gamma: float) -> float:
    """How many steps' errors count in each update."""
    lam, n, *_ = backup_of(method)
    return min(n, 1 / max(1 - gamma * lam, 1 / _LONGEST))


def _scaled(alpha: Schedule) -> Decay | PerVisit:
    schedule = alpha if isinstance(alpha, Decay | PerVisit) else Decay(alpha, alpha, steps=1)
    return dataclasses.replace(schedule, scaled=True)
