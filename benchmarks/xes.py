"""Times reading a gzipped XES log, beside pm4py's default reader and its optional one in Rust.

`python -m benchmarks.xes FILE` reads a log of your own in place of the simulated one.
"""

import gzip
import math
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from benchmarks.processes import measure, report
from benchmarks.timing import show

CASES, MEAN_LENGTH, ROUNDS = 13_000, 20, 3
# pm4py's default is "iterparse" unless the Rust reader is installed, so here it must be named.
READERS = {"tdkit": "tdkit", "iterparse": "pm4py, default", "rustxes": "pm4py, rustxes"}

_EVENT = """\
    <event>
      <string key="org:resource" value="{}"/>
      <string key="lifecycle:transition" value="complete"/>
      <string key="concept:name" value="Activity {}"/>
      <date key="time:timestamp" value="{}"/>
    </event>
"""


def write(path: Path) -> None:
    rng, first = np.random.default_rng(0), datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=1)))
    with gzip.open(path, "wt", compresslevel=6, encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<log xes.version="1.0">\n')
        for case, length in enumerate(rng.geometric(1 / MEAN_LENGTH, CASES)):
            file.write(f'  <trace>\n    <string key="concept:name" value="{case}"/>\n')
            file.write(f'    <int key="amount" value="{rng.integers(50_000)}"/>\n')
            for hours in case + rng.exponential(10, length).cumsum():
                when = (first + timedelta(hours=hours)).isoformat(timespec="milliseconds")
                file.write(_EVENT.format(rng.integers(100, 170), rng.integers(24), when))
            file.write("  </trace>\n")
        file.write("</log>\n")


def library(path: str) -> float:
    """Like `rival`, it returns the days that all the cases took."""
    import tdkit as td

    return float(td.read_log(path).reward.sum())


def rival(path: str, variant: str) -> float:
    import pm4py

    events = pm4py.read_xes(path, variant=variant, show_progress_bar=False)
    times = events.groupby("case:concept:name")["time:timestamp"]
    return float((times.max() - times.min()).dt.total_seconds().sum() / 86_400)


def job(path: str, variant: str) -> None:
    if variant == "tdkit":
        report(["tdkit.api", "tdkit.logs.reading.shapes"], lambda: library(path))
    else:
        report(["pm4py"], lambda: rival(path, variant))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "simulated.xes.gz")
        if not sys.argv[1:]:
            write(path)
        library(str(path))  # compiles
        print(path.name)
        found = measure("benchmarks.xes", path, READERS, ROUNDS)
    ours = found.pop("tdkit")
    for variant, theirs in found.items():
        assert math.isclose(ours.checksum, theirs.checksum, rel_tol=1e-9)
        label, is_default = READERS[variant], variant == "iterparse"
        show(f"Against {label}: work", theirs.work / ours.work, 2 if is_default else None)
        show(f"Against {label}: whole process", theirs.process / ours.process)
        show(
            f"Against {label}: memory", theirs.gigabytes / ours.gigabytes, 1 if is_default else None
        )


if __name__ == "__main__":
    job(*sys.argv[2:]) if sys.argv[1:2] == ["job"] else main()
