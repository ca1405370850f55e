from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import tdkit as td
from tdkit.cli import options as o
from tdkit.cli import output, running
from tdkit.tables.cells import cell

_MOST_ROWS = 25


def predict(
    world: o.WorldOrResume = None,
    policy: Annotated[str | None, typer.Option(help=o.POLICY_HELP)] = None,
    behaviour: o.Behaviour = None,
    method: Annotated[str | None, o.method_option("td0")] = None,
    alpha: o.Alpha = None,
    n: o.N = None,
    lam: o.Lam = None,
    trace: o.Trace = None,
    settings: o.Settings = None,
    gamma: o.Gamma = None,
    initial: o.Initial = None,
    features: o.Features = None,
    episodes: o.Episodes = None,
    steps: o.Steps = None,
    runs: o.Runs = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    td_errors: Annotated[
        int | None, typer.Option(metavar="EPISODE", help="Show this episode step by step.")
    ] = None,
    keywords: o.Keywords = None,
    masks: o.Masks = True,
    live: o.Live = None,
    time_limit: o.TimeLimit = None,
    resume: o.Resume = None,
    changed_world: o.ChangedWorld = False,
    out: Annotated[
        Path | None, o.out_option("Save the result (.npz) or the values (.csv, .xlsx, .parquet).")
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Learn a policy's values, and measure their error."""
    running.check_change(changed_world, resume, world)
    running.check_outputs(out, plot, resume, world, policy, behaviour, method, features)
    made = o.optional_world(resume, world, keywords, masks=masks, live=live, time_limit=time_limit)
    store = o.make_features(features)
    own = o.given(alpha=alpha, n=n, lam=lam, trace=trace) | o.pairs(settings)
    chosen = o.make_method(method or "td0", own)
    setup = o.given(gamma=gamma, initial=initial, runs=runs, seed=seed, features=store)
    named = o.given(policy=policy, behaviour=behaviour) if made else {}
    policies = o.given(**{role: o.make_policy(n, made, gamma)[0] for role, n in named.items()})
    work: Callable[..., td.Prediction] = partial(td.predict, made, chosen, **policies, **setup)
    if resume:
        work = running.to_resume(
            td.Prediction, resume, made, method, own | setup, changed_world, **policies
        ).resume
    work = partial(work, episodes=episodes, steps=steps, threads=threads)
    code = {"policy": policy, "behaviour": behaviour, "method": method, "features": features}
    again = running.command_for("predict", made, world, keywords, **code)
    with running.run_and_save(again, work, out, plot, resume) as result:
        _show(result, td_errors, as_json)


def _show(result: "td.Prediction", td_errors: int | None, as_json: bool) -> None:
    import numpy as np

    steps_shown = None if td_errors is None else result.td_errors(td_errors)
    error = None
    if result.exact is not None:
        error = float(np.sqrt(np.nanmean((result.v - result.exact) ** 2, axis=1)).mean())
    if as_json:
        v = result.v.mean(axis=0) if result.has_table else None
        found = {"rms_error": error, "v": v, "exact": result.exact}
        found["td_errors"] = None if steps_shown is None else steps_shown.to_dicts()
        output.show_json(running.facts(result) | found)
    else:
        output.show_facts(result.summary() | {"RMS error": cell(error)})
        if result.has_table:
            values = result.values()
            output.show_frame(values.filter(values["visits"] > 0), _MOST_ROWS)
        else:
            print("\nThe states are too many to show; --plot draws them, and --out keeps them.")
        if steps_shown is not None:
            output.show_frame(steps_shown)
