"""One door for every shape of log."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np
import polars as pl

from tdkit.errors import InputError, check_number
from tdkit.forking import refuse_if_forked
from tdkit.logs.log import Log, Options, Reading
from tdkit.logs.reading import commute, typed
from tdkit.logs.reading.attributes import Kinds
from tdkit.logs.reading.columns import ROLES, find_columns, find_shape, listed, open_table
from tdkit.logs.reading.episodes import Assembly
from tdkit.logs.reading.paths import read_paths
from tdkit.logs.reading.rows import read_rows
from tdkit.logs.reading.unused import note_unused
from tdkit.tables.formats.sources import is_text_file, read_text

_OUTCOMES = "reward", "action", "conversions", "failures", "weight", "propensity"


def read(source: object, options: Options, earlier: Log | None = None) -> Log:
    """`earlier` is a log that this one adds to."""
    if isinstance(source, Log):
        _refuse_options(options, "a log that has been read")
        return source
    refuse_if_forked()
    if "blank_reward" in options:
        options["blank_reward"] = check_number("blank_reward", options["blank_reward"])
    if options.get("reopen") and "terminal" not in options:
        raise InputError("reopen keeps the rows after a terminal state; name one with terminal.")
    log = _typed(source, options)
    if log is None:
        known, kinds = (earlier.state_names, earlier.reading.attributes) if earlier else (None, {})
        log = _tabular(source, options, kinds, cases=False, known=known)
    dropped = log.unfinished & bool(options.get("drop_unfinished"))
    if (unwanted := dropped | (log.weight == 0)).all():
        raise InputError(
            f"No episode of {log.reading.source} is finished and has a weight above 0; "
            "check done, terminal and weight."
        )
    if unwanted.any():
        reading = replace(log.reading, dropped_episodes=int(dropped.sum()))
        log = replace(log, reading=reading).take(np.flatnonzero(~unwanted))
    return log.compacted()


def read_cases(source: object, reading: Reading, options: Options, known: pl.Series) -> Log:
    """Episodes under way, laid out like those of `reading`. They need no outcomes."""
    if isinstance(source, Log):
        return read(source, options)
    is_series = isinstance(source, pl.Series | np.ndarray) or getattr(source, "ndim", None) == 1
    if is_series and isinstance(source, Iterable):
        source = list(source)
    if _is_list(source):
        return typed.read_typed_cases(source, known)
    if (cases := _typed(source, options, reading.shape == typed.SHAPE)) is not None:
        return cases
    kept = {n: v for n, v in reading.options.items() if n not in ("where", "drop_unfinished")}
    options = kept | options | dict.fromkeys(_OUTCOMES, "")
    return _tabular(source, options, reading.attributes, cases=True, known=None)


def _typed(source: object, options: Options, expected: bool = False) -> Log | None:
    """None unless it is a list of typed episodes, or a file that starts like one."""
    if _is_list(source):
        lines, name, item = source, "the list", "Episode"
    elif options.keys() & ROLES.keys() or _is_example(source) or not is_text_file(source):
        return None
    else:
        top = [line for line in read_text(source, 10_000).splitlines() if line.strip("` \t")]
        if not (expected or (top and typed.STATE_THEN_REWARD.match(top[0]))):
            return None
        lines, name, item = read_text(source).splitlines(), Path(source).name, "Line"
    _refuse_options(options.keys() - {"drop_unfinished"}, typed.SHAPE)
    return typed.read_typed(lines, name, item)


def _tabular(
    source: object, options: Options, kinds: Kinds, cases: bool, known: pl.Series | None
) -> Log:
    if example := _is_example(source):
        source, options = commute.simulate(), commute.OPTIONS | options
    table = open_table(source, options)
    if cases:  # what only finished episodes need may be absent
        spare = [r for r in ("done", "truncated") if not table.find(*listed(options.get(r)))]
        alone = len(table.headers) == len(listed(options.get("state")))
        options = options | dict.fromkeys(
            spare + ["episode", "time", "next_state", "attributes"] * alone, ""
        )
    columns = find_columns(table, options)
    shape, measure = find_shape(table, columns, options, cases)
    filtered = table.keep(options["where"]) if "where" in options else 0
    if "path" in columns:
        rows = read_paths(table, columns, options)
    else:
        rows = read_rows(table, columns, options)
    again = options | {role: columns.get(role, []) for role in ROLES}
    name = commute.NAME if example else table.name
    reading = Reading(
        name, shape, table.n_rows, measure, options.get("unit"), again, filtered_rows=filtered
    )
    notes = *table.notes, *note_unused(table, columns, options)
    reading = replace(reading, notes=notes, attributes=kinds if "attributes" in columns else {})
    return Assembly(rows, reading, known).log()


def _is_list(source: object) -> TypeGuard[Sequence[object]]:
    """Of typed episodes, since a list of dicts is a table."""
    return isinstance(source, list | tuple) and not any(isinstance(item, dict) for item in source)


def _is_example(source: object) -> bool:
    return isinstance(source, str) and source == "commute" and not Path(source).is_file()


def _refuse_options(options: Collection[str], what: str) -> None:
    if options:
        raise InputError(f"{min(options)} does not apply to {what}; leave it out.")
