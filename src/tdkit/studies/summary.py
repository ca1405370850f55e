"""A study in a few lines, for the command and the report."""

from tdkit import lazy_polars as pl
from tdkit.studies.study import Study
from tdkit.studies.tables import descriptions


def facts(study: Study) -> dict[str, str]:
    """What was swept and what won, as labelled lines."""
    grid, runs = study.grid, study.table["runs"].drop_nulls().to_list()
    budgets = dict.fromkeys(f"{cell.budget.total:,} {cell.budget.unit}" for cell in grid.cells)
    gammas = dict.fromkeys(str(cell.setup.objective) for cell in grid.cells)
    ends = sorted({min(runs), max(runs)}) if runs else []
    counts = " to ".join(f"{n:,}" for n in ends) or "no finished"
    meanings = dict.fromkeys(study.meaning(rows[0]) for rows in study.contests)
    found = {
        "World": ", ".join(grid.worlds),
        "Gamma": ", ".join(gammas),
        "Measure": f"{' or '.join(meanings)}; {'higher' if grid.measure.sign > 0 else 'lower'} "
        "is better",
        "Settings": f"{len(grid.cells):,}, with {counts} runs of {' or '.join(budgets)}, "
        f"seed {study.seed}",
    }
    names = descriptions(grid)
    if len(study.leaders) == 1 and study.leaders[0] and len(grid.cells) > 1:
        found["Best mean"] = names[study.leaders[0][0]]
    return found


def ranked(study: Study, most: int) -> "pl.DataFrame":
    """The best rows of each world, the best first."""
    higher, each = study.grid.measure.sign > 0, max(1, most // len(study.contests))
    order = study.table["mean"].arg_sort(descending=higher, nulls_last=True).to_list()
    places = {row: place for place, row in enumerate(order)}
    rows = [row for rows in study.contests for row in sorted(rows, key=places.__getitem__)[:each]]
    return study.table[rows]
