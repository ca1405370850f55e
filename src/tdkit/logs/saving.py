"""What a saved fit holds: the log, the settings, and the tables that forecasts are read from."""

import io
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from tdkit.files import PathLike
from tdkit.forking import refuse_if_forked
from tdkit.logs import FIT_FORMAT
from tdkit.logs.fitted import Fit, FitSettings
from tdkit.logs.log import END, EPISODE_ARRAYS, OPEN, ROW_ARRAYS, Log, Reading

_ARRAYS = "offsets", *ROW_ARRAYS, *EPISODE_ARRAYS
_SERIES = "state_names", "action_names", "keys"


def save(fit: Fit, path: PathLike) -> None:
    refuse_if_forked()
    log, chosen = fit.log, {"value": fit.estimator, "quantiles": fit.quantile_estimator}
    header = {"reading": asdict(log.reading), "end_time": log.end_time}
    header |= {"settings": asdict(fit.settings), "chosen": chosen}
    frames = {name: s.to_frame("name") for name in _SERIES if (s := getattr(log, name)) is not None}
    frames |= {f"table/{depth}": table for depth, table in enumerate(fit.tables)}
    if log.attributes is not None:
        frames["attributes"] = log.attributes
    packed = {name: _packed(frame) for name, frame in frames.items()}
    header["regression"], trees = fit.forecaster.attributes.packed(fit.settings.within)
    FIT_FORMAT.write(path, header, {"offsets": log.offsets} | log.arrays | packed | trees)


def load(path: PathLike) -> Fit:
    refuse_if_forked()
    with FIT_FORMAT.read(path) as (header, arrays):
        parts: dict[str, Any] = {name: arrays[name] for name in _ARRAYS if name in arrays}
        parts |= {name: _unpacked(arrays[name]).to_series() for name in _SERIES if name in arrays}
        if "attributes" in arrays:
            parts["attributes"] = _unpacked(arrays["attributes"])
        log = Log(Reading(**header["reading"]), end_time=header.get("end_time"), **parts)
        if not _is_sound(log):
            raise ValueError("inconsistent arrays")
        settings = FitSettings.checked(log, **header["settings"])
        tables = [_unpacked(arrays[f"table/{depth}"]) for depth in range(settings.history + 1)]
        fit = Fit(log, settings, chosen=header["chosen"], tables=tables)
        if regression := header.get("regression"):
            fit.forecaster.attributes.restore(regression, arrays, settings.within)
        return fit


def _packed(frame: pl.DataFrame) -> np.ndarray:
    """As Parquet, which holds text and gaps."""
    frame.write_parquet(buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _unpacked(array: np.ndarray) -> pl.DataFrame:
    try:
        return pl.read_parquet(array.tobytes())
    except pl.exceptions.PolarsError as error:
        raise ValueError("not Parquet") from error


def _is_sound(log: Log) -> bool:
    """Whether every saved number that compiled code uses as an index is in range."""
    arrays, n_rows, n_episodes = log.arrays, log.offsets[-1], len(log.lengths)
    if any(
        a.shape != (n_rows if name in ROW_ARRAYS else n_episodes,) for name, a in arrays.items()
    ):
        return False
    if log.attributes is not None and len(log.attributes) != n_rows:
        return False
    n_states, n_actions = log.n_states, 0 if log.action_names is None else len(log.action_names)
    ranges = {"state": (0, n_states), "next_state": (OPEN, n_states), "action": (0, n_actions)}
    for name in ranges.keys() & arrays.keys():
        (low, end), array = ranges[name], arrays.pop(name)
        if array.dtype != np.int32 or not low <= array.min() <= array.max() < end:
            return False
    return bool(
        log.offsets[0] == 0
        and log.lengths.min() > 0
        and np.array_equal(np.flatnonzero(log.next_state <= END), log.last_rows)
        and all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays.values())
        and log.weight.min() > 0
    )
