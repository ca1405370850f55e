"""Times reading and fitting a log, beside the pandas and SciPy script that does the same.

Each job runs in a fresh process, on all cores. "Work" leaves out starting Python and the imports.
The script gets the faster of pandas' two parsers. `--huge` adds 100 million rows of Parquet.
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import show

ROUNDS = 3
SUCCESSORS, MEAN_LENGTH = 10, 10


class Measure(NamedTuple):
    process: float  # seconds
    work: float
    gigabytes: float
    checksum: float


def episodes(rows: int, n_states: int) -> Iterator[Any]:
    """Frames of a million rows each, from a chain in which any state can lead anywhere."""
    import polars as pl

    rng, size = np.random.default_rng(0), 10**6
    moves = rng.integers(n_states, size=(n_states, SUCCESSORS))
    means = rng.uniform(1, 100, n_states)
    for first in range(0, rows, size):
        begins = np.append(True, rng.random(size - 1) < 1 / MEAN_LENGTH)
        state, row = rng.integers(n_states, size=size), np.flatnonzero(begins)
        while len(row := row[~np.append(begins, True)[row + 1]] + 1):
            state[row] = moves[state[row - 1], rng.integers(SUCCESSORS, size=len(row))]
        minutes = rng.exponential(means[state]).round(2)
        episode = begins.cumsum() - 1
        seconds = np.append(0, (60 * minutes[:-1]).astype(np.int64).cumsum())
        seconds += 1_600_000_000 + 10 * (first + episode) - seconds[begins][episode]
        columns = {"episode": first + episode, "state": state, "reward": minutes, "time": seconds}
        yield pl.DataFrame(columns).with_columns(
            state="s" + pl.col("state").cast(str), time=pl.from_epoch("time")
        )


def write(path: Path, rows: int, n_states: int) -> None:
    """The name says whether it has rewards or times."""
    import polars as pl

    outcome = "reward" if path.stem == "steps" else "time"
    frame = pl.concat(part.select("episode", "state", outcome) for part in episodes(rows, n_states))
    if path.suffix == ".csv":
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    else:
        frame.write_parquet(path)


def script(path: str, engine: str) -> np.ndarray:
    """It trusts the rows to be clean and in order, which tdkit checks."""
    import pandas as pd
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab

    dates = ["time"] if Path(path).stem == "events" else None
    rows = pd.read_csv(path, engine=engine, dtype={"state": "category"}, parse_dates=dates)
    state, n = rows["state"].cat.codes.to_numpy(), len(rows["state"].cat.categories)
    episode = rows["episode"].to_numpy()
    goes_on = episode[1:] == episode[:-1]
    source, target = state[:-1][goes_on], state[1:][goes_on]
    if dates:
        days = np.diff(rows["time"].to_numpy())[goes_on] / np.timedelta64(1, "D")
        earned = np.bincount(source, days, n)
    else:
        earned = np.bincount(state, rows["reward"].to_numpy(), n)
    visits = np.bincount(state, minlength=n)
    counts = sparse.csr_array((np.ones(len(source)), (source, target)), (n, n))
    matrix = sparse.eye_array(n) - sparse.diags_array(1 / visits) @ counts
    return bicgstab(matrix, earned / visits, rtol=1e-10)[0]


def library(path: str, estimator: str) -> np.ndarray:
    """Under "auto", everything that the command prints."""
    import tdkit as td

    fit = td.fit(td.read_log(path), estimator)
    if estimator == "auto":
        assert fit.held_out is not None
        _ = fit.table, fit.notes
    return fit.v


def job(path: str, variant: str) -> None:
    ours = variant in ("td", "auto")
    modules = ("tdkit.api", "tdkit.logs.fitted") if ours else ("pandas", "pyarrow.csv")
    for module in *modules, "scipy.sparse.linalg":
        importlib.import_module(module)
    start = time.perf_counter()
    values = (library if ours else script)(path, variant)
    work = time.perf_counter() - start
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([work, int(status["VmHWM"].split()[0]) * 1024 / 1e9, np.nanmean(values)]))


def measure(path: Path, variants: list[str], rounds: int) -> dict[str, Measure]:
    """Medians. The variants take turns, so that a slow spell of the machine hits them all."""
    samples: dict[str, list[Measure]] = {variant: [] for variant in variants}
    for _ in range(rounds):
        for variant, found in samples.items():
            command = [sys.executable, "-m", "benchmarks.logs", "job", str(path), variant]
            start = time.perf_counter()
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            found.append(Measure(time.perf_counter() - start, *json.loads(printed)))
    medians = {
        variant: Measure(*map(statistics.median, zip(*found, strict=True)))
        for variant, found in samples.items()
    }
    for variant, (process, work, gigabytes, _) in medians.items():
        label = f"tdkit {variant}" if variant in ("td", "auto") else f"pandas ({variant}) + SciPy"
        print(f"  {label:28} process {process:6.2f} s  work {work:6.2f} s  peak {gigabytes:.2f} GB")
    return medians


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for shape in "steps", "events":
            write(path := Path(folder, f"{shape}.csv"), 10**6, 2000)
            library(str(path), "auto")  # compiles
            write(path, 10**7, 20_000)
            print(f"{path.name}: 10 million rows, 20,000 states")
            found = measure(path, ["td", "auto", "c", "pyarrow"], ROUNDS)
            ours, theirs = found["td"], min(found["c"], found["pyarrow"])
            assert np.isclose(ours.checksum, theirs.checksum, rtol=1e-8, atol=0)
            least = min(found["c"].gigabytes, found["pyarrow"].gigabytes)
            show(
                "td against the script with pandas' default parser", found["c"].work / ours.work, 2
            )
            show("td against the script, work", theirs.work / ours.work, 2)
            show("td against the script, whole process", theirs.process / ours.process, 2)
            show("the leaner script's memory over td's", least / ours.gigabytes, 1)
            show("td over the full default, work", ours.work / found["auto"].work, 0.1)
        for shape in ("steps", "events") if "--huge" in sys.argv else ():
            write(path := Path(folder, f"{shape}.parquet"), 10**8, 10**6)
            print(f"{path.name}: 100 million rows, a million states")
            peak = max(each.gigabytes for each in measure(path, ["td", "auto"], 1).values())
            show("8 GB over the peak", 8 / peak, 1)


if __name__ == "__main__":
    job(*sys.argv[2:]) if sys.argv[1:2] == ["job"] else main()
