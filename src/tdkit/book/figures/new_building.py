"""Moving to a new building.

After 40 drives home from the old office, the drive starts from a new one and joins the same
highway. The first leg takes 10 ± 2 minutes and the highway 30 ± 8. TD reuses what it knows of the
highway, while Monte Carlo learns the new start from the new drives alone.
"""

import numpy as np
import polars as pl

import tdkit as td
from tdkit.book import Measured, Sheet, about, above

SOURCE, PLACE = "Exercise 6.2", 20

OLD_DRIVES, NEW_DRIVES = 40, np.array([1, 2, 3, 5, 7, 10, 15, 20])
MINUTES, SPREAD = np.array([10, 30]), np.array([2, 8])  # of the first leg and the highway


def diary(runs: int, seed: int) -> pl.DataFrame:
    """Each run has states of its own, so that one fit serves all runs."""
    run, drive, leg = np.indices((runs, OLD_DRIVES + NEW_DRIVES[-1], 2)).reshape(3, -1)
    place = np.where(leg, "highway", np.where(drive < OLD_DRIVES, "old", "new"))
    minutes = np.random.default_rng(seed).normal(MINUTES[leg], SPREAD[leg])
    rows = pl.DataFrame({"run": run, "drive": drive, "place": place, "reward": minutes})
    return rows.with_columns(state=pl.format("{} {}", "place", "run"))


def draw(sheet: Sheet) -> None:
    rows = diary(sheet.runs(2000), sheet.seed)
    squares: dict[str, list[np.ndarray]] = {"td": [], "mc": []}
    for drives in sheet.each(NEW_DRIVES):
        so_far = rows.filter(pl.col("drive") < OLD_DRIVES + drives)
        log = td.read_log(so_far, episode=["run", "drive"], state="state", reward="reward")
        is_new = np.char.startswith(log.states, "new")
        for estimator, found in squares.items():
            found.append((td.fit(log, estimator).v[is_new] - MINUTES.sum()) ** 2)
    by_td, by_mc = (Measured.over_runs(np.transpose(found)) for found in squares.values())
    exact_td = SPREAD[0] ** 2 / NEW_DRIVES + SPREAD[1] ** 2 / (OLD_DRIVES + NEW_DRIVES)
    exact_mc = (SPREAD**2).sum() / NEW_DRIVES

    [axes] = sheet.panels(width=6.4)
    sheet.curve(axes, "TD", NEW_DRIVES, by_td)
    sheet.curve(axes, "Monte Carlo", NEW_DRIVES, by_mc)
    sheet.exact(axes, "TD, exact", NEW_DRIVES, exact_td)
    sheet.exact(axes, "Monte Carlo, exact", NEW_DRIVES, exact_mc, linestyle="--")
    axes.set(title="The forecast at the new building", yscale="log", xticks=NEW_DRIVES)
    axes.set(xlabel="Drives from the new building", ylabel="Mean squared error (minutes²)")

    sheet.claim(
        "At first, TD forecasts the drive from the new building much better.",
        "Monte Carlo's mean squared error less TD's, after one drive",
        by_mc[0] - by_td[0],
        above(exact_mc[0] / 2),
    )
    sheet.claim(
        "TD's error is little more than the variance of the new leg.",
        "Its mean squared error after one drive, against the exact value",
        by_td[0],
        about(exact_td[0], within=1.2),
    )
