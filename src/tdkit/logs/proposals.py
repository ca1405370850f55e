"""A policy as a user gives it, put in the terms of a log."""

import ast
import contextlib
import difflib
import numbers
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tdkit.arrays import Ints
from tdkit.errors import InputError, suggestion
from tdkit.logs.estimation.actions.decisions import Decisions, some
from tdkit.logs.estimation.actions.support import Proposal
from tdkit.logs.estimation.history import current_states
from tdkit.logs.log import NO_ACTION, Log
from tdkit.logs.reading.columns import names_of
from tdkit.tables.parsing.labels import Labels, join_names, positions, split_names, tidy
from tdkit.tables.reading import Table

_ACTION, _CHANCE = ("best_action", "action"), ("probability", "chance", "prob", "p")
_SCHEMA = {"state": str, "action": str, "chance": float}
_LISTS = list | range | np.ndarray | pl.Series
_LITERAL = re.compile(r"[-(\d][-+\d.e, ()]{0,200}")
_ROUNDING = 0.011  # chances such as 0.33, 0.33 and 0.33 are meant to sum to 1


def propose(
    policy: object, decisions: Decisions, log: Log
) -> tuple[Proposal | None, tuple[str, ...]]:
    """None for the random policy; and notes. The states of `log` have no history."""
    if isinstance(policy, str) and policy == "random":
        return None, ()
    whole, now = decisions.log, current_states(decisions.log, log)
    rules = _rules(policy, log.state_names.gather(np.unique(now[decisions.acts])), log)
    named = rules["state"].unique(maintain_order=True)
    chances = _checked(rules.drop_nulls("action"), decisions)

    # A state with a history follows its own rule, or else that of the state that it is now in.
    names = whole.state_names
    names = names.zip_with(names.is_in(named.implode()), log.state_names.gather(now))
    found = pl.DataFrame({"state": names}).with_row_index("number")
    found = found.filter(decisions.acts).join(chances, "state")
    state, action = (found[name].cast(pl.Int64).to_numpy() for name in ("number", "action"))
    proposal = Proposal.of(decisions, state, action, found["chance"].to_numpy())

    has_choice = decisions.over_actions(decisions.tries > 0) > 1
    silent = np.flatnonzero(has_choice & (np.bincount(state, minlength=len(names)) == 0))
    _refuse_slips(
        named.filter(~named.is_in(names.implode())), len(named), names.gather(silent), log
    )
    if not len(silent):
        return proposal, ()
    where = decisions.name_states(silent)
    return proposal, (f"The policy names no action for {where}, where it carries on as logged.",)


def _rules(policy: Any, states: pl.Series, log: Log) -> pl.DataFrame:
    """state, action, chance. An action is null where the policy has none in one of `states`."""
    if isinstance(policy, numbers.Real) or (isinstance(policy, str) and not _is_file(policy, log)):
        return _listed(states.to_list(), [policy] * len(states), log)
    if callable(policy):
        return _listed(states.to_list(), _answers(policy, states, log), log)
    if isinstance(policy, np.ndarray) and policy.ndim and _are_numbered(states):
        policy = dict(enumerate(policy))
    is_series = getattr(policy, "ndim", None) == 1 and hasattr(policy, "items")
    if is_series or (isinstance(policy, Mapping) and not _has_columns(policy, log)):
        given = dict(policy.items())
        return _listed(_names(list(given), log, "state"), list(given.values()), log)
    is_frame = hasattr(policy, "collect_schema") or hasattr(policy, "columns")
    is_records = isinstance(policy, list) and policy and isinstance(policy[0], Mapping)
    if is_frame or is_records or isinstance(policy, str | os.PathLike | Mapping):
        return _tabled(policy, log)
    raise InputError(
        f"A {type(policy).__name__} is not a policy; give a function of the state, a dict, a table "
        'of states and actions, or "random".'
    )


def _is_file(text: str, log: Log) -> bool:
    assert log.action_names is not None
    return text not in log.action_names and (bool(Path(text).suffix) or Path(text).exists())


def _has_columns(policy: Mapping, log: Log) -> bool:
    is_listed = all(isinstance(cells, _LISTS) for cells in policy.values())
    return is_listed and not all(str(key) in log.state_names for key in policy)


def _are_numbered(names: pl.Series) -> bool:
    """Whether a list can have an entry for each."""
    return bool(names.filter(names != NO_ACTION).str.contains(r"^\d+$").all())


def _answers(policy: Callable[[Any], object], states: pl.Series, log: Log) -> list[object]:
    """The function gets the first form of the states that it tells apart."""
    answered, failures = [], []
    for form in _forms(states, len(log.reading.options.get("state", []))):
        answers: list[object] = []
        try:
            for state in form:
                answers.append(policy(state))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            failures.append((len(answers), error))
            continue
        if any(repr(answer) != repr(answers[0]) for answer in answers):
            return answers
        answered.append(answers)  # the same for all, as when "1" is compared with 1
    if answered:
        return min(answered, key=lambda answers: answers[:1] == [None])
    place, cause = max(failures, key=lambda failure: failure[0])
    raise InputError(
        f"The policy fails in state {states[place]!r} ({type(cause).__name__}: {cause}); have it "
        "return an action, a dict of chances, or None to carry on as logged."
    ) from cause


def _forms(states: pl.Series, width: int) -> Iterator[Sequence[object]]:
    """A log keeps only names, but a function may be written for the cells that they came from."""
    if width > 1:
        parts = [part.to_list() for part in split_names(states, width)]
        yield list(zip(*(map(_value, part) for part in parts), strict=True))
        yield list(zip(*parts, strict=True))
    yield (names := states.to_list())
    if width <= 1 and (values := list(map(_value, names))) != names:
        yield values


def _value(name: str) -> object:
    """The number, flag or tuple of numbers that has this name, or else the name."""
    if name.lower() in ("true", "false"):
        return name.lower() == "true"
    if _LITERAL.fullmatch(name):
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            return ast.literal_eval(name)
    return name


def _listed(states: list[str], answers: list[object], log: Log) -> pl.DataFrame:
    assert log.action_names is not None
    rows, takes_lists = [], _are_numbered(log.action_names)
    for state, answer in zip(states, answers, strict=True):
        chances = _chances(answer, takes_lists)
        if not chances or not all(isinstance(c, numbers.Real) for c in chances.values()):
            raise InputError(
                f"The policy gives {answer!r:.60} in state {state!r}; give an action, or a dict "
                "of actions and their chances."
            )
        rows += [(state, action, float(chance)) for action, chance in chances.items()]
    where, actions, chance = zip(*rows, strict=True) if rows else ((), (), ())
    distinct = list({action: None for action in actions if action is not None})
    names = dict(zip(distinct, _names(distinct, log, "action"), strict=True))
    return pl.DataFrame(
        [where, [names.get(action) or None for action in actions], chance], _SCHEMA, orient="col"
    )


def _chances(answer: Any, takes_lists: bool) -> Mapping:
    if isinstance(answer, _LISTS):
        return dict(enumerate(np.ravel(answer))) if takes_lists else {}
    if isinstance(answer, Mapping):
        return answer
    return {answer: 1.0} if isinstance(answer, Hashable) else {}


def _names(values: list[object], log: Log, role: str) -> list[str]:
    """What the log calls them. Where it joins several columns, a tuple has a part for each."""
    width = len(log.reading.options.get(role, []))
    names = tidy(pl.Series(names_of(values), dtype=pl.String)).fill_null("")
    joined = [at for at, v in enumerate(values) if isinstance(v, tuple) and len(v) == width > 1]
    if joined:
        parts = zip(*(values[at] for at in joined), strict=True)
        names = names.scatter(joined, join_names([pl.Series(names_of(part)) for part in parts]))
    return names.to_list()


def _tabled(source: object, log: Log) -> pl.DataFrame:
    """A table without states holds for them all."""
    own = {role: log.reading.options.get(role, []) for role in ("state", "action")}
    table = Table(
        source, ["state", *_ACTION, *_CHANCE, *own["state"], *own["action"]], has_where=False
    )

    def headers(role: str, *standard: str) -> list[str]:
        found = [header for name in own[role] if (header := table.find(name))]
        if header := table.find(*standard):
            return [header]
        return [table.require(name) for name in own[role]] if found else []

    states, actions = headers("state", "state"), headers("action", *_ACTION)
    actions, chance = actions or [table.require("action")], table.find(*_CHANCE)
    wanted: list[Any] = [(header, "name") for header in (*states, *actions)]
    columns = table.read(wanted + [(chance, "number")] * bool(chance), optional=actions)
    rules = pl.DataFrame({"action": _texts(columns[len(states) : len(wanted)])})
    rules = rules.with_columns(chance=pl.Series(columns[-1]) if chance else 1.0)
    if states:
        return rules.with_columns(state=_texts(columns[: len(states)]))
    if len(rules) > 1 and not (chance and abs(rules["chance"].to_numpy().sum() - 1) <= _ROUNDING):
        table.require("state")
    return rules.join(log.state_names.to_frame("state"), how="cross")


def _texts(parts: list[Labels]) -> pl.Series:
    codes, names = Labels.joined(parts)
    return names.clone().extend_constant(None, 1).gather(codes)


def _checked(rules: pl.DataFrame, decisions: Decisions) -> pl.DataFrame:
    """With actions as numbers, and chances that sum to 1 in each state."""
    total, source = pl.col("chance").sum().over("state"), decisions.log.reading.source
    for state, *_ in (
        rules.filter(~pl.col("chance").is_between(0, 1)).select("state").head(1).rows()
    ):
        raise InputError(f"The policy has a chance outside 0 to 1 in state {state!r}; correct it.")
    for state, found in (
        rules.select("state", total).filter((pl.col("chance") - 1).abs() > _ROUNDING).head(1).rows()
    ):
        raise InputError(
            f"The policy's chances in state {state!r} sum to {found:g}; give it one action, or "
            "chances that sum to 1."
        )
    rules, known = rules.filter(pl.col("chance") > 0), decisions.action_names
    action: Ints = positions(rules["action"], known)
    for state, name in rules.filter(action < 0).select("state", "action").head(1).rows():
        hint = suggestion(
            name, known.head(10_000), f"it has {some(list(map(repr, known[:3])), len(known))}"
        )
        raise InputError(
            f"The policy takes {name!r} in {state!r}, but {source} has no step with that action, "
            f"and so no support for it; {hint}"
        )
    return rules.with_columns(action=action, chance=pl.col("chance") / total)


def _refuse_slips(unknown: pl.Series, n_named: int, silent: pl.Series, log: Log) -> None:
    """A policy may cover states that the log lacks, unless they look like ones that it omits."""
    source, omitted = log.reading.source, {name.lower(): name for name in silent[:1000]}
    for name in unknown[:100]:
        near = difflib.get_close_matches(name.lower(), omitted, 1, 0.8)
        if near and [c for c in name if c.isdigit()] == [c for c in near[0] if c.isdigit()]:
            raise InputError(f"{source} has no state {name!r}; did you mean {omitted[near[0]]!r}?")
    if len(unknown) == n_named > 0:
        raise InputError(
            f"None of the policy's states, such as {unknown[0]!r}, is in {source}; use names such "
            f"as {log.state_names[0]!r}."
        )
