"""Timing rivals side by side."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

Name = TypeVar("Name")


def rates(
    jobs: Mapping[Name, Callable[[], float]],
    clock: Callable[[], float] = time.process_time,
    rounds: int = 5,
) -> dict[Name, float]:
    """The median of work per second, where each job returns how much work it did.

    The jobs take turns, so that a slow spell of the machine hits them all. One round warms up.
    """
    samples: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = clock()
            work = job()
            samples[name].append(work / (clock() - start))
    return {name: statistics.median(found[1:]) for name, found in samples.items()}


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def show(label: str, ratio: float, mark: float | None = None, detail: str = "") -> None:
    verdict = "" if mark is None else f"{'meets' if ratio >= mark else 'MISSES'} {mark:g}x"
    print(f"{label:58} {ratio:6.2f}x  {verdict:12} {detail}".rstrip(), flush=True)
