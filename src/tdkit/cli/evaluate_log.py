"""The side of `tdkit evaluate` that finds a policy's value from a log."""

from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdkit import logs
from tdkit.cli import output
from tdkit.cli.fit import fit as fit_command
from tdkit.errors import InputError
from tdkit.source_files import load_class, names_a_class
from tdkit.tables.cells import cell
from tdkit.tables.writing import TABLES

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

_READING = signature(logs.read_log).parameters.keys() - {"source"}
_SETTINGS = {"history", "minimize"}
_LOG_FILES = *TABLES, ".gz", ".jsonl", ".xes"


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, in place of its `**options`, those with which `fit` reads a log."""
    *own, _ = signature(command).parameters.values()
    theirs = signature(fit_command).parameters.values()
    borrowed = [option for option in theirs if option.name in _READING | _SETTINGS]
    vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *borrowed])
    return command


def fit_of(
    source: str, policy: str, gamma: Any, options: dict[str, Any], of_worlds: list[str]
) -> "Fit | None":
    """None if `source` is a world. A saved fit is one where only its model can answer.

    `options` are those given for a log, and `of_worlds` the names of those given for a world.
    """
    is_trained = Path(policy).suffix.lower() == ".npz" and not logs.is_fit(policy)
    needs_model = policy == "optimal" or is_trained
    settings = {name: options[name] for name in options.keys() & _SETTINGS}
    settings |= {} if gamma is None else {"gamma": gamma}
    if logs.is_fit(source):
        if fixed := sorted(options.keys() & _READING):
            raise InputError(
                f"A saved fit keeps its own {fixed[0]}; leave it out, or give the log."
            )
        saved = logs.load_fit(source)
        if saved.log.action is None or needs_model or of_worlds or gamma == "average":
            return None
        kept = {name: getattr(saved.settings, name) for name in ("gamma", *_SETTINGS)}
        return logs.fit(saved.log, **kept | settings)
    if not _is_log(source, bool(options)):
        if options:
            raise InputError(f"{_flag(min(options))} applies to a log, not a world; leave it out.")
        return None
    if needs_model or of_worlds:
        what = _flag(of_worlds[0]) if of_worlds else policy
        raise InputError(
            f"{what} needs a world, and {source} is read as a log; to use the log's model as one, "
            "give the file that fit saves with --out FILE.npz."
        )
    reading = {name: options[name] for name in options.keys() & _READING}
    return logs.fit(logs.read_log(source, **reading), **settings)


def show(fit: "Fit", policy: str, as_json: bool) -> None:
    """Evaluate the policy that the text names, and print the answer first."""
    from tdkit.tables.rounding import estimate, rounded

    worth, reading = fit.evaluate(_policy(policy, fit)), fit.log.reading
    if as_json:
        found = vars(worth) | {"estimates": worth.estimates.to_dicts(), "gamma": fit.gamma}
        output.show_json(found | {"start_value": worth.value, "log": reading.source})
        return
    unit = f" {reading.unit}" if reading.measure == "time" and reading.unit else ""
    gain = "Saving" if fit.settings.minimize else "Gain"
    episodes = f"{fit.log.weight.sum():,.12g}"
    facts = {
        "Policy value": estimate(worth.value, worth.interval, unit),
        "As logged": rounded(worth.logged, worth.interval) + unit,
        gain: estimate(worth.gain, worth.gain_interval, unit),
        "Effective sample size": f"{worth.effective_sample_size:,.0f} of {episodes}",
        "Log": f"{reading.source}: {reading.rows:,} rows, read as {reading.shape}",
        "Propensities": "estimated" if fit.log.propensity is None else "as logged",
        "Gamma": cell(fit.gamma),
    }
    output.show_facts(facts)
    print()
    rows = [
        [name, *(x if x is None else rounded(x, worth.interval) for x in numbers)]
        for name, *numbers in worth.estimates.rows()
    ]
    output.show_rows(rows, ["estimator", "value", "standard error"])
    output.show_notes(worth.notes)


def _is_log(source: str, has_log_options: bool) -> bool:
    path = Path(source).expanduser()
    if has_log_options:
        return path.exists() or path.suffix.lower() in _LOG_FILES
    if path.suffix.lower() not in _LOG_FILES:
        return path.is_dir() and any(path.rglob("*.parquet"))
    from tdkit.worlds.tabular.transition_file import is_transition_file

    return not is_transition_file(path)


def _policy(text: str, fit: "Fit") -> object:
    if names_a_class(text):
        return load_class(text)
    if not logs.is_fit(text):
        return text
    advised = logs.load_fit(text).policy
    return fit.policy if advised == fit.policy else advised  # a fit knows its own advice


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
