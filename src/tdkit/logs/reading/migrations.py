"""Bringing the fits that earlier versions saved up to date."""

import numpy as np

from tdkit.archive import Arrays, Header

_RECENT = 6e8, 2.2e9  # 1989 to 2039, in seconds


def from_format_1(header: Header, arrays: Arrays) -> None:
    """Its episodes went on after a terminal state, so more must be read in the same way."""
    options = header["reading"]["options"]
    if "terminal" in options:
        options["reopen"] = True
    if "first_time" in arrays:
        _restore_times(header, arrays)


def _restore_times(header: Header, arrays: Arrays) -> None:
    """From each episode's first and last. Whether those were dates was not kept either."""
    from tdkit.logs.reading.columns import SECONDS

    reading = header["reading"]
    first, last, offsets = arrays["first_time"], arrays["last_time"], arrays["offsets"]
    seconds = SECONDS.get(reading["unit"], 0)
    reading["dated"] = bool(_RECENT[0] < first.min() * seconds <= last.max() * seconds < _RECENT[1])
    header["end_time"] = float(last.max())
    steps = arrays["reward"] if reading["measure"] == "time" else arrays.get("lasted")
    if steps is None:  # nothing says when the steps between were taken, so they are spread evenly
        steps = np.repeat((last - first) / np.maximum(np.diff(offsets) - 1, 1), np.diff(offsets))
    elapsed = np.append(0, steps[:-1].cumsum(dtype=float))
    episode = np.repeat(np.arange(len(first)), np.diff(offsets))
    time = first[episode] + (elapsed - elapsed[offsets[episode]])
    arrays["time"] = np.minimum(time, last[episode])
    arrays["time"][offsets[1:] - 1] = last
