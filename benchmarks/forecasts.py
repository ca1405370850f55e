"""Times forecasts for a million open cases, with and without attributes, in CPU seconds."""

import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl

import tdkit as td
from benchmarks.timing import rates
from tdkit.cli import main as command

STAGES, MEAN_LENGTH, DAYS, FITTED = 50, 6, 365, 100_000


def events(count: int, first_day: int, seed: int) -> pl.DataFrame:
    """Cases that begin from that day on. Their waits depend on the stage, team and amount."""
    rng = np.random.default_rng(seed)
    lengths = 1 + rng.geometric(1 / (MEAN_LENGTH - 1), count)
    case, stage = np.arange(count).repeat(lengths), rng.integers(STAGES, size=lengths.sum())
    team, amount = rng.integers(8, size=count)[case], rng.uniform(1, 3, count)[case]
    wait = rng.exponential((1 + stage / STAGES) * (1 + team / 8) * amount)
    start, total = rng.uniform(first_day, DAYS, count)[case], wait.cumsum() - wait
    day = start + total - total[lengths.cumsum() - lengths][case]
    stage[lengths.cumsum() - 1] = STAGES
    frame = pl.DataFrame({"case": case, "state": stage, "day": day, "team": team, "amount": amount})
    return frame.filter(pl.col("day") < DAYS).select(
        "case",
        "amount",
        team="t" + pl.col("team").cast(str),
        state="s" + pl.col("state").cast(str),
        timestamp=pl.from_epoch((1.7e9 + 86_400 * pl.col("day")).cast(int)),
    )


def open_cases(count: int) -> pl.DataFrame:
    frame = events(2 * count, DAYS - 30, seed=1)
    ended = frame.filter(state=f"s{STAGES}")["case"].implode()
    frame = frame.filter(~pl.col("case").is_in(ended))
    return frame.filter(pl.col("case").rank("dense") <= count)


def seconds(job: Callable[..., object], *arguments: object) -> float:
    def once() -> float:
        with redirect_stdout(StringIO()):
            job(*arguments)
        return 1

    return 1 / rates({"job": once}, rounds=3)["job"]


def main() -> None:
    log, cases = events(FITTED, 0, seed=0), {count: open_cases(count) for count in (10**5, 10**6)}
    with tempfile.TemporaryDirectory() as folder:
        saved, source, out = (str(Path(folder, n)) for n in ("f.npz", "in.parquet", "out.parquet"))
        for attributes in None, ["team", "amount"]:
            for rows in log.head(2000), log:  # the first warms up
                start = time.process_time()
                fit = td.fit(
                    td.read_log(rows, terminal=f"s{STAGES}", attributes=attributes), within=30
                )
                fit.save(saved)
            taken = time.process_time() - start
            print(f"attributes {attributes}: fitting and saving {len(log):,} rows {taken:.1f} s")
            for count, frame in cases.items():
                assert fit.predict(frame)["due"].count() == count
                frame.write_parquet(source)
                in_python = seconds(fit.predict, frame)
                as_command = seconds(command, ["apply", saved, source, "--out", out])
                print(
                    f"  {count:9,} cases, {len(frame):9,} rows: predict {in_python:5.2f} s, "
                    f"tdkit apply {as_command:5.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
