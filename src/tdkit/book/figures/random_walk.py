"""The random walk.

Five states, from a first guess of 0.5. Left: the estimates of one run of TD(0) at α = 0.1. The
others: the RMS error over the five states, for TD(0) and every-visit Monte Carlo at several α.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, above, exactly

SOURCE, PLACE = "Example 6.2, Exercises 6.3 and 6.6", 30

STATES = list("ABCDE")
METHODS = [
    ("TD(0)", td.TD0, [0.05, 0.1, 0.15]),
    ("Monte Carlo", td.MonteCarlo, [0.01, 0.02, 0.03, 0.04]),
]


def draw(sheet: Sheet) -> None:
    left, *others = sheet.panels(3, width=3.9)
    method, truth = td.TD0(alpha=0.1), td.solve("random-walk").v
    sheet.curve(left, "First guess", STATES, Measured.exact([0.5] * 5))
    for episodes in 1, 10, 100:
        one = td.predict("random-walk", method, initial=0.5, episodes=episodes, seed=sheet.seed)
        sheet.curve(left, f"Episode {episodes}", STATES, Measured.exact(one.v[0]))
    sheet.exact(left, "True values", STATES, truth)
    left.set(title="One run of TD(0)", xlabel="State", ylabel="Value")

    last = []
    for axes, (name, rule, alphas) in sheet.each(list(zip(others, METHODS, strict=True))):
        options = {"measure": "final-rms-error", "rerun": False, **sheet.scale(5000)}
        study = td.sweep("random-walk", rule, alpha=alphas, initial=0.5, episodes=100, **options)
        for (alpha,), rows in study.curves().group_by("alpha", maintain_order=True):
            sheet.curve(axes, f"α = {alpha}", rows["episode"], Measured.in_table(rows))
        last.append(Measured.in_table(study.table))
        axes.set(title=name, xlabel="Episodes", ylabel="RMS error", ylim=(0, 0.25))

    sheet.claim(
        "The true values are 1/6, 2/6, 3/6, 4/6 and 5/6.",
        "Their largest difference from the exact solution",
        abs(truth - np.arange(1, 6) / 6).max(),
        exactly(0),
    )
    firsts = td.predict("random-walk", method, initial=0.5, episodes=1, runs=64, seed=sheet.seed)
    sheet.claim(
        "A first episode that ends on the left changes only V(A), to 0.45.",
        "The largest difference from those values, among such episodes",
        abs(firsts.v[firsts.returns[:, 0] == 0] - [0.45, 0.5, 0.5, 0.5, 0.5]).max(),
        exactly(0),
    )
    sheet.claim(
        "TD(0) does better than Monte Carlo.",
        "Monte Carlo's error at its best α less TD's at its worst, after 100 episodes",
        last[1].min() - last[0].max(),
        above(0),
    )
    sheet.claim(
        "A smaller α leaves TD(0) with less error in the end.",
        "The error at α = 0.15 less that at 0.05, after 100 episodes",
        last[0][-1] - last[0][0],
        above(0),
    )
