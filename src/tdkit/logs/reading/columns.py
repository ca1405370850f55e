"""Which column of a table plays which part, and so what shape of log it is."""

from collections.abc import Sequence
from typing import Any

from tdkit.errors import InputError, suggestion
from tdkit.forking import refuse_if_forked
from tdkit.logs.log import Options
from tdkit.tables.parsing.objects import texts_of
from tdkit.tables.reading import Kind, Table

# Each part, with its kind and its standard names. The earliest name that a table has is taken.
ROLES: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "path": ("name", ("path", "journey")),
    "conversions": ("number", ("conversions", "total_conversions")),
    "failures": ("number", ("failures", "total_null", "non_conversions", "nulls")),
    "episode": ("key", ("episode", "episode_id", "case:concept:name", "case", "case_id")),
    "state": ("name", ("state", "concept:name", "activity", "activity_id", "observation", "obs")),
    "next_state": ("name", ("next_state", "next_observation", "next_obs")),
    "action": ("name", ("action",)),
    "reward": ("number", ("reward",)),
    "time": (
        "time",
        ("time:timestamp", "timestamp", "complete_timestamp", "step", "time_step", "time"),
    ),
    "done": ("flag", ("done", "terminated")),
    "truncated": ("flag", ("truncated",)),
    "weight": ("number", ()),
    "propensity": ("number", ()),  # a column of that name often holds some other chance
    "attributes": ("name", ()),
}
_OF_PATHS = "path", "conversions", "failures", "reward", "weight", "done", "attributes"
_OF_ROWS = tuple(role for role in ROLES if role not in ("path", "conversions", "failures"))
_OF_XES = {"episode": "case:concept:name", "state": "concept:name", "time": "time:timestamp"}
_WAYS_TO_STATES = (
    "state, or path for text such as 'a > b', or action and reward if each row is one decision"
)
_SEVERAL = "episode", "state", "next_state", "action", "attributes"
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}

Columns = dict[str, list[str]]


def listed(names: object) -> list[str]:
    """One name or several, as text. Empty text stands for none."""
    several = names if isinstance(names, list | tuple | set | frozenset) else [names]
    given = [name for name in several if name is not None]
    return [name for name in names_of(given) if name]


def names_of(values: Sequence[object]) -> list[str]:
    """What these values are called as cells of a table: 2.0 is "2", and [0, 1] is "(0, 1)"."""
    if all(type(value) in (str, int) for value in values):
        return [str(value) for value in values]
    refuse_if_forked()
    return texts_of(values).fill_null("").to_list()


def unit_of(options: Options) -> str:
    """What dates and durations are counted in."""
    if (plural := _plural_unit(options)) in SECONDS:
        return plural
    unit = str(options["unit"])
    hint = suggestion(unit, SECONDS, f"use one of {', '.join(SECONDS)}")
    raise InputError(f"There is no unit {unit!r}; {hint}")


def open_table(source: Any, options: Options) -> Table:
    given = [name for role in ROLES for name in listed(options.get(role))]
    standard = [name for _, names in ROLES.values() for name in names]
    # Any word may label times that are plain numbers, so an unknown unit is not yet an error.
    seconds = SECONDS.get(_plural_unit(options))
    notation: Options = {name: options.get(name) for name in ("dates", "decimal", "spelling")}
    return Table(source, given + standard, **notation, unit_seconds=seconds)


def find_columns(table: Table, options: Options) -> Columns:
    """The columns that were named, and for the other parts those with standard names."""
    columns = {role: _named(table, role, options[role]) for role in ROLES if role in options}
    if table.is_xes:  # its own keys come before any other standard name
        columns = {role: [key] for role, key in _OF_XES.items() if key in table.headers} | columns

    def has(role: str) -> bool:
        return bool(columns[role] if role in columns else table.find(*ROLES[role][1]))

    is_paths = columns.get("path") or (not has("state") and has("path"))
    roles = _OF_PATHS if is_paths else _OF_ROWS
    if not (is_paths or has("state") or "state" in options):
        are_decisions = has("action") and (has("reward") or "action" in options)
        if not are_decisions:
            raise _missing(table, "states", _WAYS_TO_STATES)
        if any(map(has, ("episode", "next_state", "done"))):
            raise _missing(table, "states", "state, or set that to '' if there are none")
    if stray := [role for role in columns if columns[role] and role not in roles]:
        shape = "paths" if roles == _OF_PATHS else "rows with a state column"
        raise InputError(f"{stray[0]} does not apply to {shape}; leave it out.")
    if "goal" in options and (columns.get("reward") or columns.get("conversions")):
        raise InputError("With a goal, the reward is 1 for reaching it; name no other outcome.")
    unasked = {"reward", "conversions", "failures"} if "goal" in options else set()
    if "unit" in options and "reward" not in options:  # time is what was asked about
        unasked |= {"reward", "action"}
    taken = {header for role in columns.keys() - {"attributes"} for header in columns[role]}
    for role in roles:
        standard = ROLES[role][1] + (("count",) if (role, roles) == ("weight", _OF_PATHS) else ())
        if role not in columns and role not in unasked:
            header = table.find(*standard)
            columns[role] = [header] if header and header not in taken else []
    if columns.get("episode") and not (columns.get("reward") or "goal" in options):
        columns |= {role: [] for role in ("action", "next_state") if role not in options}  # events
    is_split = columns.get("episode") or columns.get("done") or "terminal" in options
    if is_split and all(table.is_empty(header) for header in columns.get("next_state", [])):
        columns["next_state"] = []  # it was never filled in, and the rows that follow say as much
    if not (columns.get("episode") or "time" in options):
        columns["time"] = []  # without a key, only the order of the file joins rows up
    return {role: columns[role] for role in roles if columns.get(role)}


def find_shape(table: Table, columns: Columns, options: Options, cases: bool) -> tuple[str, str]:
    """The shape of the log and what its values measure, if it has the columns for one."""
    measure = "chance" if "goal" in options else "return" if "reward" in columns else "time"
    if cases:
        return "cases", measure
    if "propensity" in columns and "action" not in columns:
        raise _missing(table, "actions that the propensities are of", "action")
    if "path" in columns:
        counted = columns.keys() & {"conversions", "failures"}
        if len(counted) == 1 or not (counted or measure != "time"):
            raise _missing(table, "outcomes", "conversions and failures, or reward; or set goal")
        return "paths", "chance" if counted and "reward" not in columns else measure
    if "state" not in columns and "reward" not in columns:
        role = "reward" if "action" in columns else "state"
        raise _missing(table, f"{role}s", role)
    if "next_state" in columns and len(columns["next_state"]) != len(columns.get("state", [])):
        raise InputError("state and next_state have different numbers of columns; make them match.")
    if not columns.keys() & {"episode", "next_state", "reward"}:
        raise _missing(table, "episodes", "episode")
    if measure == "time" and ("time" not in columns or "next_state" in columns):
        raise _missing(table, "rewards or times", "reward or time; or set goal")
    if "episode" in columns:
        return "steps" if columns.keys() & {"reward", "next_state"} else "events", measure
    if "next_state" in columns:
        return "transitions", measure
    if measure == "return" and ("done" in columns or "terminal" in options):
        return "steps", measure
    if measure == "return" and _are_decisions(table, columns, options):
        return "decisions", measure
    raise _missing(table, "episodes", "episode; or set it to '' if each row stands alone")


def _are_decisions(table: Table, columns: Columns, options: Options) -> bool:
    """Whether rows with no episode stand alone. Beside a `state`, a spare column may be a key."""
    if "episode" in options:
        return True
    is_meant = "state" not in columns or "state" in options or "propensity" in columns
    used = {header for headers in columns.values() for header in headers}
    spare = set(table.headers) - used - {"", table.find(*ROLES["time"][1])}
    return "action" in columns and "truncated" not in columns and (is_meant or not spare)


def _plural_unit(options: Options) -> str:
    return str(options.get("unit") or "days").lower().removesuffix("s") + "s"


def _missing(table: Table, what: str, options: str) -> InputError:
    return InputError(
        f"No column of {table.name} is known to hold the {what}; "
        f"name one of {table.listing()} with {options}."
    )


def _named(table: Table, role: str, names: object) -> list[str]:
    """Several columns may also be written as "a,b"."""
    wanted = listed(names)
    if role in _SEVERAL:
        wanted = [part for n in wanted for part in ([n] if table.find(n) else n.split(","))]
    elif len(wanted) > 1:
        raise InputError(f"{role} takes one column, not {len(wanted)}.")
    headers = [table.require(name.strip()) for name in wanted]
    return list(dict.fromkeys(headers)) if role == "attributes" else headers
