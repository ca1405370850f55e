from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tdkit.cli import destinations, output
from tdkit.cli import fit as f
from tdkit.cli import options as o
from tdkit.tables import write_table

if TYPE_CHECKING:
    import polars as pl

_SHOWN = 25


def apply(
    fit: Annotated[Path, Argument(help="A fit saved by `tdkit fit --out FILE.npz`.")],
    file: Annotated[
        str | None,
        Argument(help="Cases under way, laid out like the log. [default: its own open cases]"),
    ] = None,
    as_of: Annotated[
        str | None,
        Option(metavar="TIME", help="When the forecast is made. [default: the latest time seen]"),
    ] = None,
    within: f.Within = None,
    episode: f.Episode = None,
    state: f.State = None,
    time: f.Time = None,
    where: f.Where = None,
    dates: f.Dates = None,
    out: Annotated[
        Path | None, o.out_option("Write the forecasts (.csv, .xlsx, .parquet).")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Forecast open cases from a saved fit."""
    from tdkit.logs import load_fit, summary
    from tdkit.logs.estimation.horizons import check_within
    from tdkit.logs.forecast.cases import Cases
    from tdkit.logs.forecast.notes import case_facts

    if out:
        f.check_target(out, o.TABLES, file)
    destinations.check(out, inputs=[fit, file])
    fitted = load_fit(fit)
    changes = o.given(episode=episode, state=state, time=time, where=where, dates=dates)
    within = fitted.settings.within if within is None else check_within(within)
    cases = Cases.of(fitted.log, file, as_of, changes)
    found, meaning = fitted.forecaster.predict(cases, within), summary.meaning(fitted)
    with destinations.written((out, lambda path: write_table(found, path))):
        if as_json:
            facts = {"value": meaning, "gamma": fitted.gamma, "as_of": cases.date, "within": within}
            output.show_json(facts | {"cases": found.to_dicts()})
            return
        output.show_facts(case_facts(fitted, found, cases.date, within, meaning))
        if len(under_way := found.filter(found["status"] != "finished")):
            shown = _abridged(under_way)
            output.show_frame(shown, total=len(under_way), rest="more cases")


def _abridged(cases: "pl.DataFrame") -> "pl.DataFrame":
    """Where there are due dates, the cases with the longest to go, and what fits on a line."""
    import numpy as np
    import polars as pl

    from tdkit.tables.rounding import share, short

    if "due" in cases.columns:
        risk = cases.select("remaining", "^chance_within$").columns
        cases = cases.top_k(_SHOWN, by=risk).sort(risk, descending=True, nulls_last=True)
        wanted = "episode", "state", "status", "waited", "remaining", "^due.*$", "^chance_within$"
        cases = cases.select(*wanted, "^best_action$")
        cases = cases.select(column for column in cases if column.count())
        cases = cases.with_columns(pl.col(pl.Datetime).dt.strftime("%F %R"))
    cases = cases.head(_SHOWN).cast({"episode": str})
    for column in cases.select(pl.col(pl.Float64)):
        largest = np.nanmax(abs(column.to_numpy()), initial=0)
        write = share if column.name == "chance_within" else partial(short, beside=largest)
        cases = cases.with_columns(column.map_elements(write, pl.String))
    return cases
