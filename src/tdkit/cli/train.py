from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import tdkit as td
from tdkit.cli import options as o
from tdkit.cli import output, running
from tdkit.source_files import load_class, names_a_class

if TYPE_CHECKING:
    from tdkit.mdp import Gamma
    from tdkit.policies.given import AnyPolicy
    from tdkit.worlds.world import World

_BASELINE_HELP = f"Compare with this; repeat it for several. {o.POLICY_HELP} Or file.py:function."


def train(
    world: o.WorldOrResume = None,
    method: Annotated[str | None, o.method_option("whatever suits the world")] = None,
    alpha: o.Alpha = None,
    epsilon: o.Epsilon = None,
    temperature: o.Temperature = None,
    n: o.N = None,
    lam: o.Lam = None,
    trace: o.Trace = None,
    planning: o.Planning = None,
    settings: o.Settings = None,
    gamma: o.Gamma = None,
    initial: o.Initial = None,
    features: o.Features = None,
    episodes: o.Episodes = None,
    steps: o.Steps = None,
    runs: o.Runs = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    baseline: Annotated[o.Several, Option(metavar="POLICY", help=_BASELINE_HELP)] = None,
    keywords: o.Keywords = None,
    masks: o.Masks = True,
    live: o.Live = None,
    time_limit: o.TimeLimit = None,
    resume: o.Resume = None,
    changed_world: o.ChangedWorld = False,
    out: Annotated[
        Path | None, o.out_option("Save the result (.npz) or the policy (.csv, .xlsx, .parquet).")
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Learn a policy, and grade it against the optimum."""
    from tdkit.engine.defaults import default_method

    running.check_change(changed_world, resume, world)
    running.check_outputs(out, plot, resume, world, method, features, *baseline or [])
    made = o.optional_world(resume, world, keywords, masks=masks, live=live, time_limit=time_limit)
    store = o.make_features(features)
    own = o.given(alpha=alpha, epsilon=epsilon, temperature=temperature)
    own |= o.given(n=n, lam=lam, trace=trace, planning=planning) | o.pairs(settings)
    setup = o.given(gamma=gamma, initial=initial, runs=runs, seed=seed, features=store)
    work: Callable[..., td.Result]
    if resume:
        saved = running.to_resume(td.Result, resume, made, method, own | setup, changed_world)
        work = saved.with_baseline(_baselines(baseline, saved.world, saved.gamma)).resume
    else:
        # Settings belong to a rule, so they ask for the default among rules.
        name = method or (default_method(made, store) if own else None)
        chosen = o.make_method(name, own) if name else None
        work = partial(td.train, made, chosen, baseline=_baselines(baseline, made, gamma), **setup)
    work = partial(work, episodes=episodes, steps=steps, threads=threads)
    again = running.command_for("train", made, world, keywords, method=method, features=features)
    with running.run_and_save(again, work, out, plot, resume) as result:
        if as_json:
            output.show_json(running.facts(result) | result.report.as_dict())
            return
        output.show_facts(result.report.beneath(result.summary()))
        output.show_notes(result.report.reasons)
        if result.world.grid:
            output.show_arrows(result.policy())


def _baselines(names: o.Several, world: "World", gamma: "Gamma | None") -> dict[str, "AnyPolicy"]:
    return {
        name: load_class(name) if names_a_class(name) else o.make_policy(name, world, gamma)[0]
        for name in names or []
    }
