"""Worlds × methods × settings, spelled out as the cells of a table."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tdkit.engine.average import check_average
from tdkit.engine.curve import Budget
from tdkit.engine.defaults import default_method
from tdkit.engine.running import driver_for
from tdkit.engine.setup import Setup
from tdkit.errors import InputError, suggestion
from tdkit.features import FeatureSet
from tdkit.methods import Method, as_method
from tdkit.policies.given import AnyPolicy, called_if_method
from tdkit.studies.measures import MEASURES, Measure, as_measure
from tdkit.training.predict import prediction_setup, predictor
from tdkit.worlds.make import make
from tdkit.worlds.world import World

_OPTIONS = ["methods", "episodes", "steps", "runs", "seed", "gamma", "measure", "precision"]
_OPTIONS += ["policy", "behaviour"]
_LISTS = list, tuple, range  # exactly, because a simulator is a kind of tuple
_RIVALS = {"epsilon": "temperature", "temperature": "epsilon"}

Named = TypeVar("Named", World, Method)


@dataclass(frozen=True, eq=False)
class Cell:
    """One method at one setting on one world."""

    world: str
    method: str
    settings: dict[str, object]  # those that someone chose, and gamma
    setup: Setup
    budget: Budget


@dataclass(frozen=True, eq=False)
class ParameterGrid:
    worlds: dict[str, World]
    policy: AnyPolicy | None
    behaviour: AnyPolicy | None
    measure: Measure
    cells: list[Cell]

    def contests(self, are_rates: Sequence[bool] = ()) -> list[list[int]]:
        """The cells whose scores can be compared: of one world, and perhaps one gamma or unit."""
        groups = defaultdict(list)
        for number, cell in enumerate(self.cells):
            gamma = cell.settings["gamma"] if self.measure.discounted else None
            is_rate = bool(self.measure.of_rates and are_rates and are_rates[number])
            groups[cell.world, gamma, is_rate].append(number)
        return list(groups.values())


def build_grid(
    sources: object,
    methods: object,
    settings: dict[str, object],
    *,
    gamma: object,
    initial: object,
    features: object,
    policy: AnyPolicy | None,
    behaviour: AnyPolicy | None,
    measure: object,
    budget: Budget | None,
    seed: int | None,
) -> ParameterGrid:
    worlds = dict(_labelled("world", sources, make))
    for made in worlds.values():
        if made.is_live:
            made.template().require_several(made.name)
    feature_sets = _feature_sets(features)
    policy, behaviour = (p if p is None else called_if_method(p) for p in (policy, behaviour))
    asked = None if measure is None else as_measure(measure)
    no_choice = all(w.model and w.n_actions == 1 for w in worlds.values())
    predicts = policy is not None or behaviour is not None
    predicts |= bool(no_choice or (asked and asked.predicts))
    defaults = {
        default_method(world, f) for world in worlds.values() for f in feature_sets.values()
    }
    default = "td0" if predicts else defaults.pop() if len(defaults) == 1 else "q-learning"
    named = _labelled("method", methods, lambda method: as_method(method, default))
    predicts |= not all(method.controls for _, method in named)
    asked = asked or MEASURES["rms-error" if predicts else "return"]
    variants = list(_variants(named, {name: axis(name, v) for name, v in settings.items()}))
    shown = dict.fromkeys([*settings, *(name for _, method in named for name in _chosen(method))])
    # An array of starting values is one table, as in train.
    starts = [initial] if isinstance(initial, np.ndarray) else axis("initial", initial)

    gammas, cells = axis("gamma", gamma), []
    for world_label, world in worlds.items():
        bases = []
        for discount, start, shown_as in itertools.product(gammas, starts, feature_sets):
            wanted = feature_sets[shown_as]
            given = world, variants[0][1], discount, seed, 0.0 if start is None else start, wanted
            base = (
                prediction_setup(*given, policy, behaviour) if predicts else Setup.checked(*given)
            )
            asked.check(base)
            seed = base.seed  # None picks one, which all cells then share
            chosen = {} if initial is None else {"initial": start}
            chosen |= {} if features is None else {"features": shown_as}
            bases.append((base, chosen, wanted))
        for (label, method), (base, chosen, wanted) in itertools.product(variants, bases):
            setup = dataclasses.replace(_with_method(base, method, wanted), gauged=asked.gauged)
            check_average(setup)
            in_force = setup.method.settings
            own = {name: in_force.get(name) for name in shown} | chosen
            own["gamma"] = base.objective.given
            cells.append(
                Cell(
                    world_label,
                    label,
                    own,
                    setup,
                    budget
                    or dataclasses.replace(driver_for(setup).default_budget(), is_open=False),
                )
            )
    return ParameterGrid(worlds, policy, behaviour, asked, cells)


def axis(name: str, given: object) -> list[Any]:
    """The values to try: those of a list, or else the one that is given."""
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given.tolist()
    values = list(given) if isinstance(given, Sequence) and type(given) in _LISTS else [given]
    if not values:
        raise InputError(f"The list for {name} is empty; give at least one.")
    return values


def _with_method(base: Setup, method: Method, features: FeatureSet | bool | None) -> Setup:
    """Cells share their base's tables, and for prediction its exact values."""
    if base.predicts and (method.has_twins or not method.plays):
        raise InputError(f"{method.name} is for control; sweep it without the predictors.")
    method = predictor(method, base.world) if base.predicts else method
    if method.plays and base.method.plays and method.on_afterstates == base.method.on_afterstates:
        # They are fitted already.
        features = base.features or False
    own = Setup.checked(base.world, method, base.objective.given, base.seed, 0, features)
    return dataclasses.replace(base, method=own.method, features=own.features)


def _feature_sets(features: object) -> dict[str, FeatureSet | bool | None]:
    """The features to try, by the names to show."""
    if isinstance(features, Mapping):
        return {str(label): each for label, each in axis("features", list(features.items()))}
    named: dict[str, FeatureSet | bool | None] = {}
    for each in axis("features", features):
        label = "table" if each is False else "default" if each is None else str(each)
        named[f"{label} ({len(named) + 1})" if label in named else label] = each
    return named


def _labelled(kind: str, given: object, convert: Callable[..., Named]) -> list[tuple[str, Named]]:
    """By a mapping's keys, else by their own names. One rule at two settings keeps one name."""
    if isinstance(given, Mapping):
        return [(str(label), convert(thing)) for label, thing in axis(kind, list(given.items()))]
    namesakes: dict[str, list[object]] = {}
    labelled = []
    for thing in map(convert, axis(kind, given)):
        same = namesakes.setdefault(thing.name, [])
        identity = type(thing) if isinstance(thing, Method) else thing
        if identity not in same:
            same.append(identity)
        number = same.index(identity) + 1
        labelled.append((thing.name if number == 1 else f"{thing.name} ({number})", thing))
    return labelled


def _variants(
    methods: list[tuple[str, Method]], axes: dict[str, list]
) -> Iterator[tuple[str, Method]]:
    """Each method at every combination of the settings that it has and has left open."""
    known = {name for _, method in methods for name in _setting_names(method)}
    for name in axes:
        if name not in known:
            hint = suggestion(
                name, [*known, *_OPTIONS], f"they have {', '.join(sorted(known)) or 'none'}"
            )
            raise InputError(f"None of the methods has a setting {name!r}; {hint}")
        if not any(_is_open(method, name) for _, method in methods):
            raise InputError(f"Every method has settled its own {name}; give it in one place.")
    for label, method in methods:
        names = [name for name in axes if _is_open(method, name)]
        for values in itertools.product(*(axes[name] for name in names)):
            yield label, dataclasses.replace(method, **dict(zip(names, values, strict=True)))


def _setting_names(method: Method) -> list[str]:
    """A planner inherits a rule's, and refuses them."""
    return [n for n in method.setting_names() if method.plays or n not in Method.setting_names()]


def _is_open(method: Method, name: str) -> bool:
    return name in _setting_names(method) and not {name, _RIVALS.get(name)} & {*_chosen(method)}


def _chosen(method: Method) -> list[str]:
    """The settings that differ from the rule's defaults."""

    def is_default(field: dataclasses.Field) -> bool:
        default = field.metadata.get("check", lambda value: value)(field.default)
        return np.array_equal(getattr(method, field.name), default)

    return [f.name for f in dataclasses.fields(method) if f.init and not is_default(f)]
