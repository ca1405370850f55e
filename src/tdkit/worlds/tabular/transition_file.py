"""A model from a table of transitions with named states and actions."""

import difflib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tdkit.errors import InputError, suggestion
from tdkit.mdp import MDP
from tdkit.worlds.tabular.world import TableWorld

_COLUMNS: dict[str, Any] = {
    "state": ("name", "state", "from"),
    "next_state": ("name", "next_state", "to"),
    "reward": ("number", "reward"),
    "action": ("name", "action"),
    "probability": ("number", "probability", "prob", "p"),
    "done": ("flag", "done", "terminated"),
    "duration": ("number", "duration"),
}
_HEADERS = [name for _, *names in _COLUMNS.values() for name in names]
_REQUIRED = "state", "next_state", "reward", "probability"
_NUMBERS = re.compile(r"[\d.-]+")
_FEW_PAIRS = 50_000  # of names: so few that each pair can be compared


def is_transition_file(path: Path) -> bool:
    """Whether a table has the columns of a model, which a log lacks."""
    from tdkit.tables.reading import Table

    table = Table(path, _HEADERS)
    return all(table.find(*_COLUMNS[role][1:]) for role in _REQUIRED)


def transition_file(
    path: Path,
    *,
    start: str | None = None,
    where: str | None = None,
    decimal: str | None = None,
    spelling: str | None = None,
) -> TableWorld:
    """Episodes start in the first row's state, and end in any state that has no row of its own."""
    from tdkit.tables.parsing.labels import together
    from tdkit.tables.reading import Table

    table = Table(path, _HEADERS, decimal=decimal, spelling=spelling)
    headers = {role: table.find(*names) for role, (_, *names) in _COLUMNS.items()}
    for role in _REQUIRED:
        if not headers[role]:
            raise InputError(
                f"{table.name} has no column {role!r}, only {table.listing()}; add it, or if the "
                "file is a log of what happened, use fit."
            )
    if where:
        table.keep(where)
    wanted = {role: (header, _COLUMNS[role][0]) for role, header in headers.items() if header}
    optional = [header for header in [headers["done"]] if header]
    found = dict(zip(wanted, table.read(list(wanted.values()), optional), strict=True))
    state, next_state = together([found["state"], found["next_state"]], spelling)
    names, actions, action_names = state.names.to_list(), np.zeros_like(state.codes), None
    if "action" in found:
        [action] = together([found["action"]], spelling)
        actions, action_names = action.codes, action.names.to_list()
    if start is not None and str(start) not in names:
        hint = suggestion(str(start), names, "name one of its states")
        raise InputError(f"{table.name} has no state {start!r} to start in; {hint}")
    is_final = np.bincount(state.codes, minlength=len(names)) == 0
    flagged = found.get("done", np.zeros(table.n_rows, bool))
    unflagged = np.unique(next_state.codes[is_final[next_state.codes] & ~flagged])
    suspects = [names[number] for number in unflagged.tolist()]
    if suspects and "done" not in found:
        suspects = _misspelt(suspects, state.names.filter(~is_final).to_list())
    if suspects:
        raise InputError(
            f"State {suspects[0]!r} has no row of its own in {table.name}; correct its "
            "spelling, or if episodes end there, say so in a column called done."
        )
    model = MDP.from_outcomes(
        len(names),
        len(action_names or [0]),
        *(state.codes, actions, next_state.codes),
        *(found["probability"], found["reward"], found.get("done")),
        duration=found.get("duration"),
        start=int(state.codes[0]) if start is None else names.index(str(start)),
        terminal=is_final,
        state_names=names,
        action_names=action_names,
    )
    return TableWorld.of(model, path.stem)


def _misspelt(names: list[str], known: list[str]) -> list[str]:
    """The first of `names`, if any, that is nearly one of the `known`. Numbers do not count."""
    right = {_NUMBERS.sub("", name) for name in known}
    odd = {name: words for name in names if (words := _NUMBERS.sub("", name)) not in right}
    rivals = _rivals(set(odd.values()), right)
    for name, words in odd.items():
        if difflib.get_close_matches(words, rivals[words], 1, 0.75):
            return [name]
    return []


def _rivals(odd: set[str], right: set[str]) -> dict[str, set[str]]:
    """The `right` names to compare each `odd` one with: if they are many, those one slip away."""
    if len(odd) * len(right) <= _FEW_PAIRS:
        return dict.fromkeys(odd, right)
    # After a letter is added, dropped, changed or swapped, two names still share a shortened form.
    by_form = defaultdict(list)
    for name in odd:
        for form in _shortened(name):
            by_form[form].append(name)
    rivals: dict[str, set[str]] = {name: set() for name in odd}
    for rival in right:
        for form in by_form.keys() & _shortened(rival):
            for name in by_form[form]:
                rivals[name].add(rival)
    return rivals


def _shortened(name: str) -> set[str]:
    """The name, and each way to drop one of its letters."""
    return {name[:at] + name[at + 1 :] for at in range(len(name) + 1)}
