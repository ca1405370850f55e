"""Timing rivals in fresh processes on one core, so that each has a peak memory of its own."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import one_core


class Measure(NamedTuple):
    process: float  # CPU seconds
    work: float  # the same, without starting Python and the imports
    gigabytes: float
    checksum: float


def report(modules: Iterable[str], job: Callable[[], float]) -> None:
    """In the fresh process: import the modules, do the job, and print its `Measure`."""
    for module in modules:
        importlib.import_module(module)
    start = time.process_time()
    checksum = job()
    end = time.process_time()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([end, end - start, int(status["VmHWM"].split()[0]) * 1024 / 1e9, checksum]))


def measure(module: str, path: Path, labels: Mapping[str, str], rounds: int) -> dict[str, Measure]:
    """Medians of `python -m MODULE job PATH VARIANT`, for each variant that has a label.

    The variants take turns, so that a slow spell of the machine hits them all.
    """
    samples: dict[str, list[Measure]] = {variant: [] for variant in labels}
    # tdkit sets this for itself, and it slows a rival's queries.
    plain = {name: value for name, value in os.environ.items() if name != "POLARS_CSV_CHUNK_SIZE"}
    with one_core():
        for _ in range(rounds):
            for variant, found in samples.items():
                command = [sys.executable, "-m", module, "job", str(path), variant]
                printed = subprocess.run(
                    command, check=True, stdout=subprocess.PIPE, env=plain
                ).stdout
                found.append(Measure(*json.loads(printed.splitlines()[-1])))
    medians = {
        variant: Measure(*map(statistics.median, zip(*found, strict=True)))
        for variant, found in samples.items()
    }
    for variant, (process, work, gigabytes, _) in medians.items():
        figures = f"process {process:6.2f} s  work {work:6.2f} s  peak {gigabytes:.2f} GB"
        print(f"  {labels[variant]:30} {figures}", flush=True)
    return medians
