"""Adding new episodes to a log."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tdkit.arrays import Mask, spans, starts
from tdkit.errors import InputError
from tdkit.forking import refuse_if_forked
from tdkit.logs.log import Log
from tdkit.logs.reading.shapes import read
from tdkit.tables.parsing.labels import Labels, positions, together


def merged(old: Log, source: object) -> Log:
    """An episode that comes again, as long or longer, takes the place of its earlier self."""
    refuse_if_forked()
    new = source if isinstance(source, Log) else read(source, old.reading.options, old)
    _check_alike(old, new)
    old, new = _numbered_alike(old, new)
    repeated, was, now = _repeated(old, new), old.reading, new.reading
    old = old.take(np.flatnonzero(~repeated))
    arrays: dict[str, Any] = {n: np.concatenate([a, new.arrays[n]]) for n, a in old.arrays.items()}
    notes = [*was.notes, *(f"In {now.source}: {note}" for note in now.notes)]
    if repeated.any():
        notes.append(f"{repeated.sum():,} episodes of {now.source} replace their earlier selves.")
    keys = None
    if old.keys is not None and new.keys is not None:
        keys = pl.concat([old.keys, new.keys])
        if reused := new.keys.is_in(old.keys.implode()).sum():
            notes.append(f"{reused:,} episodes of {now.source} reuse a key, and count as new.")
    counts = "rows", "filtered_rows", "dropped_episodes", "rows_after_ending"
    totals = {name: getattr(was, name) + getattr(now, name) for name in counts}
    reading = replace(was, chained=was.chained and now.chained, notes=tuple(notes), **totals)
    if old.attributes is not None and new.attributes is not None:
        arrays["attributes"] = pl.concat([old.attributes, new.attributes[old.attributes.columns]])
    if old.end_time is not None and new.end_time is not None:
        arrays["end_time"] = max(old.end_time, new.end_time)
    offsets = starts(np.concatenate([old.lengths, new.lengths]))
    return replace(old, reading=reading, offsets=offsets, keys=keys, **arrays).compacted()


def _check_alike(old: Log, new: Log) -> None:
    def traits(log: Log) -> dict[str, object]:
        return {
            "what they measure": log.reading.measure,
            "their unit": log.reading.unit,
            "their goal": sorted(log.reading.options.get("goal", [])),
            "their columns": log.arrays.keys(),
            "their attributes": log.reading.attributes,
        }

    for trait, was in traits(old).items():
        if traits(new)[trait] != was:
            raise InputError(
                f"{old.reading.source} and {new.reading.source} differ in {trait}; "
                "read both with the same options."
            )


def _numbered_alike(old: Log, new: Log) -> tuple[Log, Log]:
    spelling = old.reading.options.get("spelling") if old.reading.options else "keep"

    def shared(*names: pl.Series) -> list[Labels]:
        return together([Labels(np.arange(len(each)), each) for each in names], spelling)

    was, now = shared(old.state_names, new.state_names)
    old, new = old.renumbered(*was), new.renumbered(*now)
    if old.action_names is not None and new.action_names is not None:
        was, now = shared(old.action_names, new.action_names)
        old = replace(old, action=was.codes[old.action], action_names=was.names)
        new = replace(new, action=now.codes[new.action], action_names=now.names)
    if old.keys is not None and new.keys is not None and old.keys.dtype != new.keys.dtype:
        old, new = replace(old, keys=old.keys.cast(str)), replace(new, keys=new.keys.cast(str))
    return old, new


def _repeated(old: Log, new: Log) -> Mask:
    """The old episodes that a new one with the same key starts with.

    Without times, files often number their episodes afresh, so only unfinished ones can match.
    """
    repeated = np.zeros(len(old), bool)
    if old.keys is None or new.keys is None:
        return repeated
    match = positions(old.keys, new.keys.set(~new.keys.is_first_distinct(), None))
    olds = np.flatnonzero(match >= 0)
    news = match[olds]
    lengths = np.minimum(old.lengths[olds], new.lengths[news])
    was, now = spans(old.offsets[olds], lengths), spans(new.offsets[news], lengths)
    differs = old.state[was] != new.state[now]
    differs |= (old.reward[was] != new.reward[now]) & (old.next_state[was] >= 0)
    same = np.bincount(np.repeat(olds, lengths), differs, len(old))[olds] == 0
    same &= lengths == old.lengths[olds]
    is_dated = old.reading.unit is not None or old.reading.measure == "time"  # not step numbers
    if old.first_time is None or new.first_time is None or not is_dated:
        repeated[olds] = same & old.unfinished[olds]
        return repeated
    repeated[olds] = same & (old.first_time[olds] == new.first_time[news])
    if len(clashing := olds[~repeated[olds]]):
        raise InputError(
            f"Episode {old.keys[int(clashing[0])]!r} is in both logs with different rows; "
            "give the whole of each episode, or give new ones new keys."
        )
    return repeated
