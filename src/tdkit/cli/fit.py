from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tdkit.cli import destinations, output
from tdkit.cli import options as o
from tdkit.errors import InputError
from tdkit.tables import write_table

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit
    from tdkit.logs.forecast.backtest import Backtest

_SHOWN, _AT_RISK = 25, 5


def _text(metavar: str, help: str) -> object:
    return Option(metavar=metavar, help=help, show_default=False)


Texts = list[str] | None
Text = str | None
Episode = Annotated[Texts, _text("COLUMN", "What tells episodes apart. May be several: a,b.")]
State = Annotated[Texts, _text("COLUMN", "The state. May be several.")]
Time = Annotated[Text, _text("COLUMN", "Orders the rows; without a reward, gives the time to go.")]
Where = Annotated[Text, _text("SQL", "Keep only the rows that meet this condition.")]
_FORMS = "day-first, month-first, spreadsheet, unix, unix-ms, unix-us, unix-ns or numbers."
Dates = Annotated[Text, _text("FORM", _FORMS)]
Within = Annotated[
    float | None, _text("X", "Give the chance of ending within this time, or this many steps.")
]


def fit(
    file: Annotated[str, Argument(help="A log; 'commute' for a simulated one; or a saved fit.")],
    episode: Episode = None,
    state: State = None,
    time: Time = None,
    unit: Annotated[
        Text, _text("NAME", "seconds, minutes, hours, days or weeks. [default: days]")
    ] = None,
    reward: Annotated[Text, _text("COLUMN", "What each step earned.")] = None,
    action: Annotated[Texts, _text("COLUMN", "What was chosen. May be several.")] = None,
    next_state: Annotated[Texts, _text("COLUMN", "Where each step led.")] = None,
    done: Annotated[Text, _text("COLUMN", "True where an episode finished.")] = None,
    path: Annotated[Text, _text("COLUMN", "Paths such as 'ad > mail'.")] = None,
    conversions: Annotated[Text, _text("COLUMN", "How often each path ended well.")] = None,
    failures: Annotated[Text, _text("COLUMN", "How often it did not.")] = None,
    weight: Annotated[Text, _text("COLUMN", "How many episodes each one stands for.")] = None,
    attributes: Annotated[
        Texts, _text("COLUMN", "Numbers or categories that describe a case. May be several.")
    ] = None,
    propensity: Annotated[Text, _text("COLUMN", "The chance that each logged action had.")] = None,
    terminal: Annotated[
        Texts, _text("STATE", "An episode ends on first reaching it. May be repeated.")
    ] = None,
    reopen: Annotated[
        bool | None, Option("--reopen", help="Let episodes go on after a terminal state.")
    ] = None,
    goal: Annotated[
        Texts, _text("STATE", "Give the chance of reaching it. May be repeated.")
    ] = None,
    where: Where = None,
    drop_unfinished: Annotated[
        bool | None,
        Option("--drop-unfinished", help="Leave them out, which favours short episodes."),
    ] = None,
    blank_reward: Annotated[float | None, _text("X", "What an empty reward is worth.")] = None,
    dates: Dates = None,
    decimal: Annotated[
        Text, _text("MARK", "'.' or ',', where numbers could be read both ways.")
    ] = None,
    spelling: Annotated[
        Text, _text("RULE", "merge or keep names such as 'Open' and 'open'.")
    ] = None,
    estimator: Annotated[
        Text, _text("NAME", "td, td-lambda, mc or mc-every. [default: auto]")
    ] = None,
    gamma: Annotated[float | None, _text("X", "The discount. [default: 1]")] = None,
    lam: Annotated[float | None, _text("X", "The lambda of td-lambda. [default: 0.7]")] = None,
    history: Annotated[int | None, _text("K", "Add the last K states to each state.")] = None,
    quantiles: Annotated[Text, _text("LIST", "Such as 0.5,0.9, the default for times.")] = None,
    within: Within = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Replay a past date, and score the forecasts made then.")
    ] = False,
    at: Annotated[Text, _text("TIME", "The date to replay. [default: two thirds through]")] = None,
    min_support: Annotated[
        int | None, _text("N", "Tries before an action can be best. [default: 10]")
    ] = None,
    minimize: Annotated[
        bool | None,
        Option("--minimize/--maximize", help="What the best action does.", show_default=False),
    ] = None,
    update: Annotated[
        Path | None, _text("FILE", "Add the episodes of this file, read alike.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        o.out_option(
            "Values (.csv, .xlsx, .parquet), a report (.html) or the fit (.npz). May be repeated."
        ),
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Learn from a log: time to go, chance of success or best action, for each state."""
    given = o.given(**locals())
    from tdkit import logs

    reading = {name: given[name] for name in given.keys() & signature(logs.read_log).parameters}
    settings = {name: given[name] for name in given.keys() & signature(logs.fit).parameters}
    if quantiles is not None:
        settings["quantiles"] = [o.value(level) for level in quantiles.replace(",", " ").split()]
    targets = out or []
    for target in targets:
        check_target(target, (*o.TABLES, ".html", ".npz"), file, update)
    # A saved fit may be brought up to date in place.
    in_place = [t for t in targets if update and destinations.is_resaving(t, Path(file))]
    others = [target for target in targets if target not in in_place]
    destinations.check(*others, plot=plot, inputs=[file, update])
    with output.progress("Fitting") as advance:
        if not logs.is_fit(file):
            result = logs.fit(logs.read_log(file, **reading), **settings)
        elif fixed := sorted(reading | settings):
            raise InputError(f"A saved fit keeps its own {fixed[0]}; leave it out, or fit the log.")
        else:
            result = logs.load_fit(file)
        result = result.update(update) if update else result
        for share, stage in (0.2, "estimator"), (0.6, "table"), (0.8, "notes"), (0.9, "answer"):
            advance(share)
            getattr(result, stage)
        replayed = result.backtest(at) if backtest or at else None
    files = [(target, partial(_write, result, replayed)) for target in targets]
    with destinations.written(*files, (plot, result.plot)):
        (_show_json if as_json else _show)(result, replayed)


def check_target(target: Path, suffixes: tuple[str, ...], *logs: str | Path | None) -> None:
    """Refuse a format that is not on offer, and a new part for a log that is a folder."""
    folders = {Path(log).expanduser().resolve() for log in logs if log}
    if target.suffix.lower() == ".parquet" and folders & {*target.expanduser().resolve().parents}:
        raise InputError(f"{target} would be a part of the log being read; write it elsewhere.")
    if target.suffix.lower() not in suffixes:
        raise InputError(f"{target} names no known format; end it in {', '.join(suffixes)}.")


def _write(result: "Fit", replayed: "Backtest | None", target: Path) -> None:
    if target.suffix.lower() == ".npz":
        result.save(target)
    elif target.suffix.lower() == ".html":
        result.report(target, replayed)
    else:
        write_table(result.table, target)


def _show(result: "Fit", replayed: "Backtest | None") -> None:
    from tdkit.logs import summary
    from tdkit.logs.briefing import tables, trust

    is_auto = result.settings.estimator == "auto"
    output.show_paragraphs(result.answer)
    if cases := result.open_cases:
        print(f"\nMost at risk, as the ones {cases.order}:", end="")
        output.show_frame(cases.most_at_risk(_AT_RISK), gap="unknown")
        output.show_paragraphs([cases.caveat] * bool(cases.caveat))
    print(f"\nBy state, the {summary.meaning(result)}:", end="")
    shown = (tables.states if is_auto else tables.exact_states)(result, _SHOWN)
    output.show_frame(shown, total=len(result.table), rest="less visited states", gap="unknown")
    if is_auto and result.held_out and len(result.v) > 1:
        print()
        output.show_paragraphs([trust.held_out(result)])
        if trust.has_scores(result):
            output.show_frame(tables.scores(result.held_out.scores))
    if replayed:
        print()
        output.show_facts(replayed.facts)
    print()
    output.show_facts(summary.facts(result))
    output.show_notes(note for note in result.notes if note not in result.answer)


def _show_json(result: "Fit", replayed: "Backtest | None") -> None:
    log, reading = result.log, result.log.reading
    held_out = result.held_out if result.settings.estimator == "auto" else None
    names = (
        "shape",
        "measure",
        "unit",
        "rows",
        "filtered_rows",
        "rows_after_ending",
        "dropped_episodes",
    )
    facts = {name: getattr(reading, name) for name in names} | {
        "options": {name: value for name, value in reading.options.items() if value},
        "episodes": log.weight.sum(),
        "unfinished": log.weight[log.unfinished].sum(),
        "gamma": result.gamma,
        "history": result.settings.history,
        "estimator": result.estimator,
        "quantile_estimator": result.quantile_estimator if result.settings.quantiles else None,
        "answer": result.answer,
        "start": result.start,
        "held_out": held_out.scores.to_dicts() if held_out else None,
        "held_out_episodes": held_out.episodes if held_out else None,
        "held_out_ended": held_out.ended if held_out else None,
        "disagreements": result.disagreements.to_dicts(),
        "within": result.settings.within,
        "backtest": replayed.to_dict() if replayed else None,
        "notes": result.notes,
        "table": result.table.to_dicts(),
    }
    if log.action is not None:
        facts |= {"advice": result.advice.to_dict(), "q": result.q.to_dicts()}
    output.show_json(facts)
