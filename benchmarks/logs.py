"""Times reading and fitting a log, beside scripts in Polars and pandas that do the same with SciPy.

Each job runs in a fresh process on one core. "Work" leaves out starting Python and the imports.
The ratios are against the fastest script. `--huge` adds 100 million rows of Parquet.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.processes import measure, report
from benchmarks.timing import show

ROUNDS = 3
SUCCESSORS, MEAN_LENGTH = 10, 10
OURS = {"td": "tdkit td", "auto": "tdkit auto"}
_POLARS = "polars", "query"
SCRIPTS = {
    "polars": "Polars + SciPy",
    "query": "Polars (one query) + SciPy",
    "pyarrow": "pandas (pyarrow) + SciPy",
    "c": "pandas + SciPy",
}


class Counts(NamedTuple):
    """What batch TD needs: two totals for each state, and how many times each move was made."""

    visits: np.ndarray
    earned: np.ndarray
    source: np.ndarray
    target: np.ndarray
    times: np.ndarray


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


def counted(episode: np.ndarray, state: np.ndarray, outcome: np.ndarray) -> Counts:
    """From each row's episode, the number of its state, and its reward or time."""
    goes_on, visits = episode[1:] == episode[:-1], np.bincount(state)
    source, target = state[:-1][goes_on], state[1:][goes_on]
    if outcome.dtype.kind == "M":
        days = np.diff(outcome)[goes_on] / np.timedelta64(1, "D")
        earned = np.bincount(source, days, len(visits))
    else:
        earned = np.bincount(state, outcome)
    return Counts(visits, earned, source, target, np.ones(len(source)))


def with_pandas(path: str, engine: str) -> Counts:
    import pandas as pd

    dates = ["time"] if Path(path).stem == "events" else None
    rows = pd.read_csv(path, engine=engine, dtype={"state": "category"}, parse_dates=dates)
    columns = rows["episode"], rows["state"].cat.codes, rows.iloc[:, 2]
    return counted(*(column.to_numpy() for column in columns))


def with_polars(path: str, variant: str) -> Counts:
    """Polars reads the columns for NumPy to count, or else counts too, in one streaming query."""
    import polars as pl

    is_timed, outcome = Path(path).stem == "events", pl.col("outcome")
    schema = {"episode": pl.Int32, "state": pl.Categorical}
    schema |= {"outcome": pl.String if is_timed else pl.Float64}
    rows = pl.scan_csv(path, has_header=False, skip_rows=1, schema=schema).with_columns(
        pl.col("state").to_physical(),
        outcome.str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False) if is_timed else outcome,
    )
    if variant == "polars":
        return counted(*(column.to_numpy() for column in rows.collect(engine="streaming")))
    goes_on = pl.when(pl.col("episode") == pl.col("episode").shift(-1))
    days = goes_on.then((outcome.shift(-1) - outcome).dt.total_days(fractional=True))
    target = goes_on.then(pl.col("state").shift(-1))
    rows = rows.select("state", reward=days if is_timed else outcome, target=target)
    query = rows.group_by("state", "target").agg(pl.col("reward").sum(), times=pl.len().cast(float))
    moves = query.collect(engine="streaming")
    visits, earned = (np.bincount(moves["state"], moves[name]) for name in ("times", "reward"))
    onward = moves.drop_nulls().select("state", "target", "times")
    return Counts(visits, earned, *(column.to_numpy() for column in onward))


def script(path: str, variant: str) -> np.ndarray:
    """It trusts the rows to be clean and in order, which tdkit checks."""
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab

    found = (with_polars if variant in _POLARS else with_pandas)(path, variant)
    n = len(found.visits)
    counts = sparse.csr_array((found.times, (found.source, found.target)), (n, n))
    matrix = sparse.eye_array(n) - sparse.diags_array(1 / found.visits) @ counts
    return bicgstab(matrix, found.earned / found.visits, rtol=1e-10)[0]


def library(path: str, estimator: str) -> np.ndarray:
    """Under "auto", everything that the command prints."""
    import tdkit as td

    fit = td.fit(td.read_log(path), estimator)
    if estimator == "auto":
        assert fit.held_out is not None
        _ = fit.table, fit.notes
    return fit.v


def job(path: str, variant: str) -> None:
    if variant in OURS:
        modules, values = ["tdkit.api", "tdkit.logs.fitted"], library
    else:
        modules, values = ["polars"] if variant in _POLARS else ["pandas", "pyarrow.csv"], script
    report([*modules, "scipy.sparse.linalg"], lambda: float(np.nanmean(values(path, variant))))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for shape in "steps", "events":
            write(path := Path(folder, f"{shape}.csv"), 10**6, 2000)
            library(str(path), "auto")  # compiles
            write(path, 10**7, 20_000)
            print(f"{path.name}: 10 million rows, 20,000 states")
            found = measure("benchmarks.logs", path, OURS | SCRIPTS, ROUNDS)
            ours, theirs = found["td"], [found[variant] for variant in SCRIPTS]
            assert np.allclose([each.checksum for each in theirs], ours.checksum, rtol=1e-8, atol=0)
            process, work, gigabytes, _ = np.min(theirs, axis=0)
            show("td against the fastest script, work", work / ours.work, 2)
            show("td against the fastest script, whole process", process / ours.process, 2)
            show("the leanest script's memory over td's", gigabytes / ours.gigabytes, 1)
            show("td over the full default, work", ours.work / found["auto"].work, 0.1)
        for shape in ("steps", "events") if "--huge" in sys.argv else ():
            write(path := Path(folder, f"{shape}.parquet"), 10**8, 10**6)
            print(f"{path.name}: 100 million rows, a million states")
            found = measure("benchmarks.logs", path, OURS, 1)
            show("8 GB over the peak", 8 / max(each.gigabytes for each in found.values()), 1)


if __name__ == "__main__":
    job(*sys.argv[2:]) if sys.argv[1:2] == ["job"] else main()
