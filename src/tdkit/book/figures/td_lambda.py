"""TD(λ) on the 19-state walk.

The RMS error over the 19 states and the first 10 episodes. Accumulating traces blow up when α and λ
are both large, so their lines stop short of an error of 1. True online traces stay in bounds.
"""

import numpy as np
import polars as pl

import tdkit as td
from tdkit.book import Measured, Sheet, above, below

SOURCE, PLACE = "Figures 12.6 and 12.8", 140

LAMBDAS = [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1]
ALPHAS = [0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, *np.arange(2, 11) / 10]
TRACES = {"accumulating": "Accumulating traces", "true-online": "True online traces"}


def draw(sheet: Sheet) -> None:
    walk, least = td.make("random-walk", states=19, left_reward=-1), []
    for axes, trace in sheet.each(list(zip(sheet.panels(2, height=5), TRACES, strict=True))):
        methods = {f"λ = {lam}": td.TDLambda(lam=lam, trace=trace) for lam in LAMBDAS}
        study = td.sweep(walk, methods, alpha=ALPHAS, episodes=10, **sheet.scale(2000, 20))
        sheet.curves(axes, study.table.filter(pl.col("high") < 1), "alpha", ordered=True)
        axes.set(title=TRACES[trace], xlabel="α", ylabel="RMS error", ylim=(0.23, 0.55))

        # Each λ at its best α, scored again on fresh seeds.
        best = {name: Measured.in_table(study.best.filter(method=name))[0] for name in methods}
        rows = study.table.with_row_index().filter(method="λ = 0.8")
        least.append(study.scores(rows.sort("mean", nulls_last=True)["index"][0]))
        for rival in "λ = 0", "λ = 1":
            sheet.claim(
                f"With {TRACES[trace].lower()}, an intermediate λ does better than {rival}.",
                f"The error for {rival} less that for λ = 0.8, each at its best α",
                best[rival] - best["λ = 0.8"],
                above(0),
            )
    sheet.claim(
        "True online traces do a little better than accumulating ones.",
        "The difference in error on the same walks, for λ = 0.8, each at its best α",
        Measured.over_runs(least[1] - least[0]),
        below(0),
    )
