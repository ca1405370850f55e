"""What is chosen for a method when its features have real values."""

import dataclasses
from typing import Any

from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.methods import Decay, Method, PerVisit, QLambda


def for_real_features(given: Method, method: Method, features: FeatureSet) -> Method:
    """`method`, which is `given` with its schedules filled in."""
    if not (features.real and method.plays):
        return method
    changes: dict[str, Any] = {}
    alpha = method.settings["alpha"]
    if given.alpha is None or given.alpha is given.prediction_alpha:
        alpha = alpha if isinstance(alpha, Decay | PerVisit) else Decay(alpha, alpha, steps=1)
        changes["alpha"] = dataclasses.replace(alpha, scaled=True)
    if not (features.is_binary or method.is_custom):
        # Only a 1 can be replaced: with other values, each step would wipe out all the traces.
        if method.settings.get("trace") == "replacing":
            changes["trace"] = "accumulating" if isinstance(method, QLambda) else "true-online"
        if method.settings.get("first_visit"):
            raise InputError(
                "Real-valued features do not tell a first visit from a later one; "
                "leave first_visit out."
            )
    return dataclasses.replace(method, **changes)
