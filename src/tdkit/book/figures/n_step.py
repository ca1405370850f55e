"""n-step TD on the 19-state walk.

The RMS error over the 19 states and the first 10 episodes. One step spreads the news too slowly,
and whole returns are too noisy.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above

SOURCE, PLACE = "Example 7.1, Figure 7.2", 130

METHODS = {f"n = {2**power}": td.NStepTD(n=2**power) for power in range(10)}
ALPHAS = [0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, *np.arange(2, 11) / 10]


def draw(sheet: Sheet) -> None:
    walk = td.make("random-walk", states=19, left_reward=-1)
    study = td.sweep(walk, METHODS, alpha=ALPHAS, episodes=10, **sheet.scale(2000, 20))
    [axes] = sheet.panels(width=7, height=5.2)
    sheet.curves(axes, study.table, "alpha", ordered=True)
    axes.set(title="n-step TD", xlabel="α", ylabel="RMS error", ylim=(0.25, 0.55))

    # Each n at its best α, scored again on fresh seeds.
    best = {name: Measured.in_table(study.best.filter(method=name))[0] for name in METHODS}
    for rival in "n = 1", "n = 512":
        sheet.claim(
            f"An intermediate n does better than {rival}.",
            f"The error for {rival} less that for n = 4, each at its best α",
            best[rival] - best["n = 4"],
            above(0),
        )
    sheet.claim(
        "The least error, near n = 4, is about 0.27.",
        "The error for n = 4 at its best α",
        best["n = 4"],
        about(0.27, within=0.015),
    )
