from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import tdkit as td
from tdkit.cli import options as o
from tdkit.cli import output, running
from tdkit.tables.cells import cell

_MOST_ROWS = 25
_MOST_STATES, _MOST_FEATURES = 1500, 500  # that are graded unasked, in a fraction of a second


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
    curve: Annotated[
        str | None,
        typer.Option(
            metavar="ERROR",
            help="The curve for --plot and --json: rms-error, value-error or "
            "projected-bellman-error.",
        ),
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
    from tdkit.results.prediction import check_error

    curve = curve and check_error(curve)
    running.check_change(changed_world, resume, world)
    running.check_outputs(out, plot, resume, world, policy, behaviour, method, features)
    made = o.optional_world(resume, world, keywords, masks=masks, live=live, time_limit=time_limit)
    store = o.make_features(features)
    own = o.given(alpha=alpha, n=n, lam=lam, trace=trace) | o.pairs(settings)
    chosen = None if resume else o.make_method(method or "td0", own)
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
    with running.run_and_save(again, work, out, plot, resume, **o.given(of=curve)) as result:
        _show(result, td_errors, curve, as_json)


def _show(result: "td.Prediction", td_errors: int | None, curve: str | None, as_json: bool) -> None:
    import numpy as np

    steps_shown = None if td_errors is None else result.td_errors(td_errors)
    error = None
    if result.exact is not None:
        error = float(np.sqrt(np.nanmean((result.v - result.exact) ** 2, axis=1)).mean())
    grades = _grades(result, curve)
    if as_json:
        v = result.v.mean(axis=0) if result.has_table else None
        found = {"rms_error": error, "v": v, "exact": result.exact}
        found["td_errors"] = None if steps_shown is None else steps_shown.to_dicts()
        found["curve"] = curve and result.curve(curve).to_dicts()
        output.show_json(running.facts(result) | found | grades)
    else:
        output.show_facts(result.summary() | {"RMS error": cell(error)} | _in_words(grades))
        if result.has_table:
            values = result.values()
            output.show_frame(values.filter(values["visits"] > 0), _MOST_ROWS)
        else:
            print("\nThe states are too many to show; --plot draws them, and --out keeps them.")
        if steps_shown is not None:
            output.show_frame(steps_shown)


def _grades(result: "td.Prediction", curve: str | None) -> dict[str, Any]:
    """The mean errors of the learned weights, and the weights that theory gives."""
    model, features = result.world.model, result.features
    is_small = model and features and model.n_states <= _MOST_STATES
    if features and is_small and features.n_features <= _MOST_FEATURES:
        curve = "projected_bellman_error"
    if curve in (None, "rms_error"):
        return {}
    final, errors = result.final, dict.fromkeys(["value_error", str(curve)])
    grades: dict[str, Any] = {name: float(getattr(final, name).mean()) for name in errors}
    for name in ("fixed_point", "best_fit") if len(errors) > 1 else ():
        known = getattr(result, name)
        grades[name] = {"weights": known.weights, "value_error": float(known.value_error)}
    return grades


def _in_words(grades: dict[str, Any]) -> dict[str, str | None]:
    lines: dict[str, str | None] = {"Value error": cell(grades.get("value_error"))}
    if "best_fit" in grades:
        fixed, best = (cell(grades[name]["value_error"]) for name in ("fixed_point", "best_fit"))
        lines["Value error"] = f"{lines['Value error']} (fixed point {fixed}, best fit {best})"
    return lines | {"Projected Bellman error": cell(grades.get("projected_bellman_error"))}
