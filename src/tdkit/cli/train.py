import itertools
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tdkit.cli import options as o
from tdkit.cli import output
from tdkit.errors import InputError

if TYPE_CHECKING:
    from tdkit.training.result import Result

_TABLES = ".csv", ".tsv", ".parquet"


def train(
    world: Annotated[str | None, typer.Argument(metavar="WORLD", help=o.WORLD_HELP)] = None,
    method: Annotated[str | None, typer.Option(help="[default: q-learning]")] = None,
    alpha: o.Alpha = None,
    epsilon: o.Epsilon = None,
    temperature: o.Temperature = None,
    settings: o.Settings = None,
    gamma: o.Gamma = None,
    initial: o.Initial = None,
    episodes: o.Episodes = None,
    steps: o.Steps = None,
    runs: o.Runs = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    keywords: o.Keywords = None,
    masks: o.Masks = True,
    live: o.Live = None,
    time_limit: o.TimeLimit = None,
    resume: Annotated[Path | None, o.out_option("Carry on from a saved result.")] = None,
    out: Annotated[
        Path | None, o.out_option("Save the result (.npz) or the policy (.csv, .tsv, .parquet).")
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Learn a policy, and grade it against the optimum."""
    import tdkit as td
    from tdkit.training.load import load_result

    o.check_outputs(out, plot)
    made = None
    if world:
        made = o.make_world(world, keywords, masks=masks, live=live, time_limit=time_limit)
    schedules = o.given(alpha=alpha, epsilon=epsilon, temperature=temperature)
    setup = o.given(gamma=gamma, initial=initial, runs=runs, seed=seed)
    budget = o.given(episodes=episodes, steps=steps, threads=threads)
    work: Callable[..., Result]
    if resume:
        if fixed := schedules | setup | o.given(method=method, set=settings):
            raise InputError(f"A resumed run keeps its own settings; leave out --{min(fixed)}.")
        work, arguments = load_result(resume, made).resume, budget
    elif made:
        chosen = o.make_method(method or "q-learning", settings, **schedules)
        work, arguments = td.train, {"world": made, "method": chosen} | setup | budget
    else:
        raise InputError("Name a world, as in `tdkit train Taxi-v4`, or give --resume.")
    try:
        with output.progress("Training") as progress:
            result = work(**arguments, progress=progress)
    except td.Interrupted as interrupted:
        _keep(interrupted.result, out, resume)
        raise
    if out and out.suffix.lower() in _TABLES:
        result.policy().to_csv(out)
    elif out:
        result.save(out)
    if as_json:
        output.show_json(_facts(result))
    else:
        _show(result)
    if plot:
        result.plot(plot)


def _keep(result: "Result", out: Path | None, resumed: Path | None) -> None:
    """Unfinished work replaces no file but the one that it grew from."""
    path = out if out and out.suffix.lower() not in _TABLES else Path("interrupted.npz")
    if path != resumed:
        names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in itertools.count(1))
        path = next(name for name in names if not name.exists())
    result.save(path)
    print(f"Stopped. To go on: tdkit train --resume {shlex.quote(str(path))}", file=sys.stderr)


def _facts(result: "Result") -> dict[str, Any]:
    from tdkit.training.saving import describe_method

    settings = describe_method(result.method)
    return {
        "world": result.world.name,
        "live": not result.report.exact,
        "live_because": getattr(result.world, "reason", None),
        "time_limit": result.world.time_limit,
        "method": settings.pop("name"),
        "settings": settings,
        "runs": result.runs,
        "seed": result.seed,
        "steps": result.steps.mean(),
        "episodes": result.episodes.mean(),
        "seconds": result.seconds,
    } | vars(result.report)


def _show(result: "Result") -> None:
    report, world = result.report, result.world
    settings = [f"{name} {output.cell(value)}" for name, value in result.method.settings.items()]
    each = f"{result.steps.mean():,.0f} steps and {result.episodes.mean():,.0f} episodes"
    runs = f"{result.runs:,} runs of " if result.runs > 1 else ""
    how = "exact" if report.exact else "by rollouts"
    facts = {
        "World": output.describe_world(world),
        "Stepped live": hasattr(world, "reason") and f"because {world.reason}",
        "Method": "; ".join([result.method.name, *settings]),
        "Gamma": output.cell(result.gamma),
        "Training": f"{runs}{each} in {result.seconds:.2f} s, seed {result.seed}",
        "Policy value": f"{output.with_interval(report.policy_value, report.interval)}, {how}",
        "Optimal value": output.cell(report.optimal_value),
        "Within 1%": _verdict(report.near_optimal_runs, result.runs),
        "Return": report.return_within_limit is not None
        and f"{output.cell(report.return_within_limit)} undiscounted, within the time limit",
    }
    output.show_facts({label: text or None for label, text in facts.items()}, report.notes)
    output.show_arrows(result.policy())


def _verdict(near: int | None, runs: int) -> str | None:
    if near is None:
        return None
    return f"{near:,} of {runs:,} runs" if runs > 1 else "yes" if near else "no"
