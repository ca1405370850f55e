"""A method and its features as plain data."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import InputError
from tdkit.features import KINDS, Features, FeatureSet, MatrixFeatures
from tdkit.methods import METHODS, Decay, Method, PerVisit, parts

_TRAITS = "has_twins", "on_afterstates"  # all that reading the values needs to know of a rule
_SCHEDULES = {"Decay": Decay, "PerVisit": PerVisit}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class AbsentRule(Method):
    """Stands for a user's rule that this program has not defined, or defines differently."""

    saved: Header
    change: str | None = None  # how this program's rule of that name differs

    def __post_init__(self) -> None:
        traits = {name: bool(self.saved["traits"][name]) for name in _TRAITS}
        vars(self).update(traits, name=self.saved["name"])

    @cached_property
    def settings(self) -> Header:
        return _settings(self.saved)

    def __repr__(self) -> str:
        return self.name


def require_rule(method: Method) -> None:
    """Refuse to train further without the rule."""
    if isinstance(method, AbsentRule):
        change = f" ({method.change} has changed)" if method.change else ""
        raise InputError(
            f"To train further, define the rule {method.name} before loading, with the code, "
            f"settings and memory that it had{change}."
        )


def describe_method(method: Method) -> Header:
    """With the defaults written out, so that a resumed run keeps the schedules it began with."""
    traits = {name: getattr(method, name) for name in _TRAITS}
    settings, memory = describe_settings(method.settings), memory_axes(method)
    return {"name": method.name, "settings": settings, "traits": traits, "memory": memory}


def memory_axes(method: Method) -> Header:
    """The axes of each array that its rule remembers."""
    if isinstance(method, AbsentRule):
        return dict(method.saved.get("memory", {}))
    return {name: traits.get("axes", ()) for name, traits in parts.memories(method).items()}


def describe_settings(settings: Mapping[str, object]) -> Header:
    """As JSON can hold them."""

    def plain(value: object) -> object:
        if isinstance(value, Decay | PerVisit):
            return {"schedule": type(value).__name__, **dataclasses.asdict(value)}
        return value.tolist() if isinstance(value, np.ndarray) else value

    return {name: plain(value) for name, value in settings.items()}


def restore_method(described: Header) -> Method:
    """An `AbsentRule`, if this program has none like it."""
    rule, settings = METHODS.get(described["name"]), _settings(described)
    is_alike = all(getattr(rule, name, None) == described["traits"][name] for name in _TRAITS)
    if rule and is_alike and settings.keys() <= set(rule.setting_names()):
        return rule(**settings)
    return AbsentRule(saved=described)


def describe_features(features: FeatureSet | None) -> Header | None:
    """Without a user's function or matrix."""
    if features is None:
        return None
    if isinstance(features, MatrixFeatures):
        return {"kind": "MatrixFeatures", "shape": features.matrix.shape}
    fields = {name: v for name, v in vars(features).items() if name not in ("function", "form")}
    kind = Features if isinstance(features, Features) else type(features)
    return {"kind": kind.__name__, **fields}


def arrays_of(features: FeatureSet | None) -> Arrays:
    """What `describe_features` leaves out, and a file can hold."""
    return {"features": features.matrix} if isinstance(features, MatrixFeatures) else {}


def restore_features(
    described: Header | None, arrays: Arrays, given: FeatureSet | None
) -> FeatureSet | None:
    """`given` supplies the function of a user's own."""
    fields = dict(described or {})
    kind = KINDS[fields.pop("kind")] if described else None
    if kind is MatrixFeatures:
        saved = MatrixFeatures(arrays["features"])
        if given is not None and not np.array_equal(
            arrays_of(given).get("features", ()), saved.matrix
        ):
            raise InputError(
                "The file holds the features that it was trained with; leave these out."
            )
        return saved
    if given is not None and not (kind is Features and isinstance(given, Features)):
        raise InputError("The file was not trained with Features of your own; leave features out.")
    if kind is not Features:
        return kind(**fields) if kind else None
    if isinstance(given, Features) and given.size not in (None, fields["size"]):
        raise InputError(f"The file was trained with {fields['size']:,} features; supply those.")
    return Features(given.function if isinstance(given, Features) else None, **fields)


def _settings(described: Header) -> Header:
    def restored(value: object) -> object:
        if isinstance(value, dict):
            fields = dict(value)
            return _SCHEDULES[fields.pop("schedule")](**fields)
        return value

    return {name: restored(value) for name, value in described["settings"].items()}
