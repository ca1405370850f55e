"""A world as plain data."""

import dataclasses
from typing import Any

import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import check_count
from tdkit.jit.forms import Form
from tdkit.worlds.encoding import Json, Numbers, Parts, Text
from tdkit.worlds.numbering import Digits, Fields, Listed, Names, Product, Range, Unnumbered
from tdkit.worlds.world import KINDS, Grid, Make, World

FIELDS = "name", "states", "actions", "gamma", "time_limit", "grid"  # that every kind has
_CLASSES: dict[str, type] = {
    c.__name__: c
    for c in (
        *(Range, Names, Listed, Product, Digits, Form, Fields, Unnumbered, Grid),
        *(Numbers, Json, Text, Parts),
    )
}


def describe_world(world: World) -> tuple[Header, Arrays]:
    """What a file holds of it."""
    facts, arrays = world.facts()
    fields = {name: plain(getattr(world, name)) for name in FIELDS}
    return fields | {"kind": world.kind, "facts": facts}, arrays


def restore_world(described: Header, arrays: Arrays, given: object, make: Make) -> World:
    """`given` is what the user supplies for the code that a file cannot hold."""
    fields: Header = {name: rich(described[name]) for name in FIELDS}
    _try_out(World(**fields))
    return KINDS[described["kind"]].restored(fields, described["facts"], arrays, given, make)


def plain(value: object) -> object:
    """As JSON can hold it."""
    if dataclasses.is_dataclass(value) and type(value) in _CLASSES.values():
        fields = {
            f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare
        }
        return {"kind": type(value).__name__, **fields}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def rich(value: object) -> Any:
    """What `plain` was given."""
    if isinstance(value, dict):
        return _CLASSES[value["kind"]](**{n: rich(v) for n, v in value.items() if n != "kind"})
    return tuple(map(rich, value)) if isinstance(value, list) else value


def _try_out(world: World) -> None:
    """Use each field, so that one which makes no sense fails now and not later."""
    check_count("time_limit", world.time_limit or 1)
    world.objective(None)
    for each in world.states, world.actions:
        for number in (0, each.size - 1) if each.size else ():
            each.label(each.index(each.value(number)))
    cells = world.n_states if world.grid is None else len("".join(world.grid.rows))
    if type(world.name) is not str or cells != world.n_states or world.n_actions < 1:
        raise ValueError("inconsistent world")
