import itertools
import logging
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tdkit as td
from tdkit.cli import destinations, output
from tdkit.cli import options as o
from tdkit.cli.options import Several
from tdkit.errors import InputError, check_count, check_number

_MOST_ROWS = 12
_WORLD_OPTIONS = "masks", "live", "time_limit"
_PLAIN = "episodes", "steps", "runs", "seed", "measure", "precision", "max_runs", "rerun", "threads"
_APART = "worlds", "settings", "keywords", "plot", "as_json"  # from what a TOML file can say
_SPACED = re.compile(r"(linspace|geomspace)\((.*)\)")

Plan = dict[str, Any]  # options by name, from the command line or a TOML file


def _several(help: str, metavar: str = "X,X") -> object:
    return Option(metavar=metavar, help=help)


def sweep(
    worlds: Annotated[
        list[str], Argument(metavar="WORLD...", help=f"{o.WORLD_HELP} Or a .toml file of options.")
    ],
    method: Annotated[
        Several, _several("Names from `tdkit list`, or file.py:Class.", "NAME,NAME")
    ] = None,
    alpha: Annotated[
        Several,
        _several("Step sizes: numbers, schedules, 'linspace(0.1, 1, 10)' or 'geomspace(...)'."),
    ] = None,
    epsilon: Annotated[Several, _several("Chances of a random action, likewise.")] = None,
    temperature: Annotated[Several, _several("Explore by softmax, likewise.")] = None,
    n: Annotated[Several, _several("The steps of an n-step method.", "N,N")] = None,
    lam: Annotated[Several, _several("Lambdas, for a method with traces.")] = None,
    trace: Annotated[Several, _several("accumulating, replacing or true-online.")] = None,
    planning: Annotated[Several, _several("Planning updates for each step.", "N,N")] = None,
    settings: Annotated[
        Several, Option("--set", metavar="KEY=X,X", help="A method's own setting.")
    ] = None,
    gamma: Annotated[Several, _several(f"Discounts, {o.GAMMA_HELP}")] = None,
    initial: Annotated[Several, _several("Starting values. [default: 0]")] = None,
    features: Annotated[Several, _several(o.FEATURES_HELP, "SPEC,SPEC")] = None,
    policy: Annotated[str | None, Option(help=f"For prediction. {o.POLICY_HELP}")] = None,
    behaviour: o.Behaviour = None,
    measure: Annotated[
        str | None,
        Option(
            help="return, final-return, reward, value or regret; or rms-error, value-error or "
            "projected-bellman-error, each of which may begin with final-. "
            "[default: return, or rms-error for prediction]"
        ),
    ] = None,
    episodes: o.Episodes = None,
    steps: o.Steps = None,
    runs: Annotated[o.Count, o.number_option("Runs of each setting. [default: 50]")] = None,
    precision: Annotated[
        o.Number, o.number_option("Add runs until intervals are this narrow.", "X")
    ] = None,
    max_runs: Annotated[
        o.Count, o.number_option("The most runs for --precision. [default: 100000]")
    ] = None,
    rerun: Annotated[
        bool | None, Option(help="Score the winners again on fresh seeds. [default: rerun]")
    ] = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    keywords: o.Keywords = None,
    masks: Annotated[
        bool | None, Option(help="Obey the environment's action masks. [default: masks]")
    ] = None,
    live: o.Live = None,
    time_limit: o.TimeLimit = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Keep finished work here, to resume from, with the tables and a report. "
            "A .csv, .xlsx or .parquet file gets the table alone.",
        ),
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Compare methods and settings over many runs, with intervals."""
    given, plan = o.given(**locals()), _read(worlds)
    if episodes is not None or steps is not None:
        plan.pop("steps" if steps is None else "episodes", None)
    plan |= {name: given[name] for name in given if name not in _APART} | o.pairs(settings)
    place = Path(str(plan.pop("out"))) if "out" in plan else None
    table = place if place and place.suffix.lower() in o.TABLES else None
    folder = None if table else place
    _check_outputs(table, folder, plot, [*worlds, *_texts(plan)])
    if "scheduler" in plan:
        logging.disable(logging.ERROR)  # Dask logs a traceback for what we report in a sentence
    try:
        with output.progress("Sweeping") as progress:
            study = td.sweep(**_arguments(plan, keywords), out=folder, progress=progress)
    except KeyboardInterrupt:
        if folder:
            output.tell(f"Stopped. The same command goes on from the work in {folder}.")
        raise
    except InputError as error:
        if isinstance(error.result, td.Study):  # only its tables could not be written
            _show(error.result, as_json)
        raise
    finally:
        logging.disable(logging.NOTSET)
    with destinations.written((table, study.save), (plot, study.plot)):
        _show(study, as_json, folder)


def _check_outputs(
    table: Path | None, folder: Path | None, plot: Path | None, inputs: list[str]
) -> None:
    from tdkit.studies.folder import OUTPUTS

    if folder:
        destinations.protect([folder.expanduser() / name for name in OUTPUTS], inputs)
        if plot and plot.parent == folder and not folder.exists():
            from tdkit.plots.figure import picture_format

            picture_format(plot)
            return
    destinations.check(table, plot=plot, inputs=inputs)


def _texts(entry: object) -> list[str]:
    """All the text in a plan, any of which may name a file."""
    if isinstance(entry, dict | list):
        items = entry.values() if isinstance(entry, dict) else entry
        return [text for item in items for text in _texts(item)]
    return [entry, *_split(entry)] if isinstance(entry, str) else []


def _read(names: list[str]) -> Plan:
    """The options in the TOML file, if one is named, and the worlds."""
    files = [name for name in names if name.lower().endswith(".toml")]
    if len(files) > 1:
        raise InputError("Give one .toml file; it can list several worlds and methods.")
    plan = {}
    for file in files:
        try:
            read = tomllib.loads(Path(file).expanduser().read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Could not open {file} ({error.strerror}); check the name.") from None
        except ValueError as error:
            raise InputError(f"{file} is not valid TOML ({error}); fix that.") from None
        singular = {"worlds": "world", "methods": "method"}
        plan = {singular.get(key, key).replace("-", "_"): entry for key, entry in read.items()}
    if worlds := [name for name in names if name not in files]:
        plan["world"] = worlds
    if "world" not in plan:
        raise InputError(f'{files[0]} names no world; add one, as in world = "cliff".')
    return plan


def _arguments(plan: Plan, keywords: Several) -> Plan:
    """Those of `td.sweep`. Whatever the plan has besides the options is a setting to sweep."""
    if reserved := plan.keys() & {"client", "progress", "plot", "json", "with"}:
        raise InputError(f"{min(reserved)} is not a setting; see `tdkit sweep --help`.")
    found = {name: plan.pop(name) for name in _PLAIN if name in plan}
    shared = {name: plan.pop(name) for name in _WORLD_OPTIONS if name in plan}
    worlds = found["world"] = _worlds(plan.pop("world"), shared, keywords)
    if "method" in plan:
        found["methods"] = [m for entry in _split(plan.pop("method")) for m in _methods(entry)]
    if "features" in plan:
        names = map(str, _split(plan.pop("features")))
        found["features"] = {name: o.make_features(name) for name in names}
    policies = {role: plan.pop(role) for role in ("policy", "behaviour") if role in plan}
    found["client"] = plan.pop("scheduler", None)
    found |= {name: _values(name, given) for name, given in plan.items()}
    for role, policy in policies.items():
        gammas = found.get("gamma", [None])
        if policy == "optimal" and len(worlds) * len(gammas) > 1:
            raise InputError("The optimal policy belongs to one world and one gamma; give one.")
        found[role] = o.make_policy(str(policy), next(iter(worlds.values())), gammas[0])[0]
    return found


def _worlds(given: object, shared: Plan, keywords: Several) -> dict:
    worlds = {}
    for entry in given if isinstance(given, list) else [given]:
        name, own = _name_and_options(entry, "world")
        made = o.make_world(name, keywords, **shared | own)
        label = " ".join([made.name, *(f"{key}={value}" for key, value in own.items())])
        worlds[name if label in worlds else label] = made
    return worlds


def _methods(entry: object) -> list[object]:
    """A table in the file gives one method a grid of its own."""
    name, own = _name_and_options(entry, "method")
    axes = {key: _values(key, given) for key, given in own.items()}
    rule = type(o.make_method(name, {key: values[0] for key, values in axes.items()}))
    grid = itertools.product(*axes.values())
    return [rule(**dict(zip(axes, values, strict=True))) for values in grid]


def _name_and_options(entry: object, kind: str) -> tuple[str, Plan]:
    own = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if not isinstance(name := own.pop("name", None), str):
        raise InputError(f'Give each {kind} as a name, or as a table with name = "...".')
    return name, own


def _values(name: str, given: object) -> list[Any]:
    import numpy as np

    values: list[object] = []
    for item in _split(given):
        if isinstance(item, str) and (spaced := _SPACED.fullmatch(item)):
            numbers = [o.value(part) for part in _split(spaced[2])]
            if len(numbers) != 3:
                raise InputError(f"Give {spaced[1]} the first value, the last and how many.")
            least = 1e-300 if spaced[1] == "geomspace" else -np.inf
            ends = [check_number(f"An end of {spaced[1]}", end, least) for end in numbers[:2]]
            count = check_count(f"The count in {spaced[1]}", numbers[2], high=10**6)
            values += [float(f"{x:.6g}") for x in getattr(np, spaced[1])(*ends, count)]
        else:
            values.append(o.setting(name, item))
    if not values:
        raise InputError(f"The list for {name} is empty; give at least one.")
    return values


def _split(given: object) -> list[Any]:
    """The items of lists, and of text with commas outside its parentheses."""
    if isinstance(given, list | tuple):
        return [part for item in given for part in _split(item)]
    if not isinstance(given, str):
        return [given]
    parts, depth = [""], 0
    for character in given.strip().removeprefix("[").removesuffix("]"):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _show(study: "td.Study", as_json: bool, folder: Path | None = None) -> None:
    from tdkit.studies import summary

    if as_json:
        rows = {name: getattr(study, name).to_dicts() for name in ("table", "best", "comparisons")}
        output.show_json(study.facts | study.effort._asdict() | rows | {"notes": study.notes})
        return
    computed, reused, seconds = study.effort
    work = f"{computed:,} runs in {seconds:.2f} s" + f", and {reused:,} reused" * bool(reused)
    report = str(folder / "report.html") if folder else None
    output.show_facts(summary.facts(study) | {"Work": work, "Report": report})
    wide = ["spread_low", "spread_high"] + ["gamma"] * (study.table["gamma"].n_unique() == 1)
    table = summary.ranked(study, _MOST_ROWS)
    output.show_frame(table.drop(wide), total=len(study.table))
    if study.facts["rerun"]:
        print("\nEach method's best, scored again on fresh seeds:")
        output.show_frame(study.best.drop(wide))
    if len(study.comparisons):
        output.show_frame(study.comparisons, _MOST_ROWS)
    output.show_notes(study.notes)
