"""Every feature, small and large, as tables for the performance page.

`python -m benchmarks.survey sizes`, `stores` or `jobs` takes one of them.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tdkit as td
from benchmarks import logs
from benchmarks.simulators import Shop
from tdkit.methods import RULES

QUICK = td.QLearning(alpha=0.1, epsilon=0.1)


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(
            f"{c:.2g}"
            if isinstance(c, float) and c < 10
            else f"{c:,.0f}"
            if isinstance(c, float)
            else str(c)
            for c in cells
        ),
        "|",
        flush=True,
    )


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def arrays(states: int, actions: int, outcomes: int, reach: int) -> dict[str, Any]:
    """A random model in which a step goes at most `reach` states either way round a ring."""
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(states * actions), outcomes)
    state = pair // actions
    return {
        "state": state,
        "action": pair % actions,
        "next_state": (state + rng.integers(-reach, reach + 1, len(pair))) % states,
        "probability": rng.dirichlet(np.ones(outcomes), states * actions).ravel(),
        "reward": rng.normal(size=len(pair)),
    }


def sizes() -> None:
    header(
        "States × actions × outcomes",
        "Runs",
        "Build, s",
        "Train, M steps/s",
        "Grade, s",
        "Solve, s",
    )
    shapes = [
        (10, 2, 1, 10, 1),
        (10, 2, 1, 10, 50_000),
        (10, 200, 1, 10, 1),
        (1000, 200, 3, 1000, 1),
    ]
    shapes += [(1000, 4, 300, 1000, 1), (10**6, 4, 3, 10**6, 1), (10**6, 4, 3, 5, 1)]
    for states, actions, outcomes, reach, runs in shapes:
        small = td.MDP.from_outcomes(
            states // 10 + 5,
            actions,
            **arrays(states // 10 + 5, actions, outcomes, reach),
            time_limit=100,
        )
        _ = td.train(small, QUICK, steps=1000).report  # compiles
        given, start = arrays(states, actions, outcomes, reach), time.perf_counter()
        model = td.MDP.from_outcomes(states, actions, **given, time_limit=100)
        built, start = time.perf_counter() - start, time.perf_counter()
        result = td.train(model, QUICK, steps=20_000_000 // runs, runs=runs, threads=1)
        rate = 20 / (time.perf_counter() - start)
        name = f"{states:,} × {actions} × {outcomes}" + ", slow to mix" * (reach < states)
        graded = seconds(partial(getattr, result, "report"))
        row(name, f"{runs:,}", built, rate, graded, seconds(partial(td.solve, model)))


def stores() -> None:
    tiles = td.Tiles(16, 4)
    columns = {
        "Model": ("CliffWalking-v1", None, 10**6),
        "Model, tiles": ("CliffWalking-v1", tiles, 10**5),
        "Simulator": (Shop(), None, 10**6),
        "Simulator, tiles": ("mountain-car", None, 10**5),
        "Live": (td.make("CliffWalking-v1", live=True), None, 10**4),
        "Live, tiles": ("MountainCar-v0", None, 10**4),
    }
    cells: dict[str, list[Any]] = {name: [] for name in RULES if name != "afterstate-td"}
    for source, features, steps in columns.values():
        world = td.make(source, time_limit=200)
        for name, found in cells.items():
            if RULES[name].controls:
                learn = partial(td.train, world, RULES[name](alpha=0.1, epsilon=0.1))
            else:
                alpha = 0.002 if name == "emphatic-td" else 0.1  # its emphasis multiplies alpha
                learn = partial(td.predict, world, RULES[name](alpha=alpha), policy="random")
            try:
                found.append(steps / learn(steps=steps, features=features).seconds / 1e6)
            except td.InputError as error:
                found.append("diverges" if isinstance(error, td.Diverged) else "refused")
    header("Million steps a second", *columns)
    for name, found in cells.items():
        row(f"`{name}`", *found)


JOBS = {
    "train Taxi-v4": "td.train('Taxi-v4').report",
    "train cliff --episodes 100": "td.train('cliff', episodes=100).report",
    "train cliff --episodes 100 --runs 50000": "td.train('cliff', episodes=100, runs=50000).report",
    "train Blackjack-v1 --method q-learning": "td.train('Blackjack-v1', 'q-learning').report",
    "train tic-tac-toe --episodes 100000": "td.train('tic-tac-toe', episodes=100000).report",
    "train mountain-car": "td.train('mountain-car').report",
    "train CartPole-v1": "td.train('CartPole-v1').report",
    "train 2048 --episodes 1000": "td.train('2048', episodes=1000).report",
    "predict random-walk": "td.predict('random-walk').values()",
    "solve Taxi-v4": "td.solve('Taxi-v4')",
    "evaluate Taxi-v4 random": "td.evaluate('Taxi-v4', 'random')",
    "sweep cliff --alpha 0.1,0.5 --episodes 100": (
        "td.sweep('cliff', alpha=[0.1, 0.5], episodes=100).table"
    ),
    "fit commute": "td.fit('commute').notes",
    "fit events.csv --out fit.npz": "td.fit('events.csv').save('fit.npz')",
    "apply fit.npz events.csv": "td.load('fit.npz').predict('events.csv')",
}


def jobs() -> None:
    """Each in a new process. Cold is with no compiled code on disk."""
    header("Seconds", "Command, cold", "Command, warm", "Python, warm")
    with tempfile.TemporaryDirectory() as folder:
        logs.write(Path(folder, "events.csv"), 10**6, 2000)

        def run(cache: str, *arguments: str) -> float:
            options: Any = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": cache}}
            command = [sys.executable, *arguments]
            return seconds(
                partial(subprocess.run, command, check=True, capture_output=True, **options)
            )

        base = min(run(folder, "-c", "import numba, gymnasium") for _ in range(3))
        row("`import numba, gymnasium`", "", "", base)
        for number, (command, code) in enumerate(JOBS.items()):
            cache, words = f"{folder}/{number}", ("-m", "tdkit", *shlex.split(command))
            python = "-c", f"import tdkit as td; {code}"
            row(f"`{command}`", run(cache, *words), run(cache, *words), run(cache, *python))


def main() -> None:
    for table in sizes, stores, jobs:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()


if __name__ == "__main__":
    main()
