"""`td.sweep` beside `td.train` on the same work, and a Dask cluster beside threads."""

import itertools
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tdkit as td
from benchmarks.timing import show
from tdkit.studies.tasks import task_seconds

ALPHAS, EPSILONS = np.linspace(0.1, 1, 40), np.linspace(0.01, 0.25, 25)
RUNS, EPISODES = 1000, 100
WORLD = td.make("cliff")


def swept(runs: int = RUNS, episodes: int = EPISODES, **place: Any) -> int:
    grid = {"alpha": ALPHAS, "epsilon": EPSILONS, "runs": runs, "episodes": episodes}
    study = td.sweep(WORLD, td.QLearning, **grid, **place)
    assert study.table["mean"].count() == len(ALPHAS) * len(EPSILONS)
    return study.steps


def trained(threads: int) -> int:
    settings = itertools.product(ALPHAS, EPSILONS)
    methods = (td.QLearning(alpha=alpha, epsilon=epsilon) for alpha, epsilon in settings)
    results = (td.train(WORLD, m, runs=RUNS, episodes=EPISODES, threads=threads) for m in methods)
    return sum(result.steps.sum() for result in results)


def rate(job: Callable[[], int]) -> float:
    """In million steps a second. Each job is long enough to be timed once."""
    began = time.perf_counter()
    return job() / (time.perf_counter() - began) / 1e6


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def on_a_cluster() -> tuple[float, float]:
    """The rate, and the seconds that client and scheduler spend on each task."""
    import distributed

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        swept(2, 1, client=client)
        # The scheduler lives in this process, so this clock has all that does not scale.
        tasks, began = cluster.scheduler.n_tasks, time.process_time()
        found = rate(partial(swept, client=client))
        return found, (time.process_time() - began) / (cluster.scheduler.n_tasks - tasks)


def main() -> None:
    swept(2, 1)  # compiles
    began = time.process_time()
    swept(2, 1, threads=1)
    per_setting = (time.process_time() - began) / (len(ALPHAS) * len(EPSILONS))

    train, sweep = rate(partial(trained, 2)), rate(partial(swept, threads=2))
    detail = f"sweep {sweep:.0f}, train {train:.0f} M steps/s"
    show("1,000 settings × 1,000 runs × 100 episodes, over train", sweep / train, 0.8, detail)
    with tempfile.TemporaryDirectory() as folder:
        kept = rate(partial(swept, threads=2, out=folder))
    peak = peak_megabytes()
    show("  with a folder and its report, over train", kept / train, 0.8, f"{kept:.0f}")
    show("  1 GB over the peak memory", 1000 / peak, 1, f"{peak:.0f} MB")
    dask, per_task = on_a_cluster()
    show("two Dask workers over two threads", dask / sweep, 0.8, f"{dask:.0f} M steps/s")
    print(f"A setting costs {1e3 * per_setting:.1f} ms besides its runs.")
    seconds = task_seconds(200)
    detail = f"a task costs {1e3 * per_task:.1f} ms, and lasts {seconds:g} s"
    show("cores that one scheduler can feed, over 200", seconds / per_task / 200, 1, detail)


if __name__ == "__main__":
    main()
