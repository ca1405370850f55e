"""Driving home.

The forecasts made during one drive, and how each method changes them at α = 1. Monte Carlo moves
every forecast to the outcome. TD moves each one to the next, and need not wait for the outcome.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, exactly
from tdkit.plots.figure import COLOURS

SOURCE, PLACE = "Example 6.1, Figure 6.1", 10

TIMES_TO_GO = [30, 35, 15, 10, 3]
BOOKS_CHANGES = [
    ("Monte Carlo", td.MonteCarlo, [13, 3, 8, 3, 0]),
    ("TD(0)", td.TD0, [10, -5, 5, 3, 0]),
]


def draw(sheet: Sheet) -> None:
    for axes, (name, method, expected) in zip(sheet.panels(2), BOOKS_CHANGES, strict=True):
        drive = td.predict("driving-home", method(alpha=1), initial=TIMES_TO_GO, episodes=1)
        steps = drive.td_errors()
        changes = steps["change"].to_numpy()
        places = [*steps["state"], "arrive home"]
        totals = np.cumsum([0, *steps["reward"]]) + np.append(TIMES_TO_GO, 0)

        sheet.curve(axes, "Forecast", places, Measured.exact(totals))
        sheet.exact(axes, "Outcome", places, totals[-1])
        sheet.record(axes, "Change", places[:-1], Measured.exact(changes))
        for place in np.flatnonzero(changes):
            old, change = totals[place], changes[place]
            arrow = {"arrowstyle": "-|>", "color": COLOURS[1], "shrinkB": 0}
            axes.annotate("", (place, old + change), (place, old), arrowprops=arrow)
            label = f"{change:+g}".replace("-", "−")
            axes.text(place - 0.06, old + change - np.sign(change), label, ha="right", va="center")
        axes.set(title=name, xlabel="Situation", ylabel="Forecast of the whole drive (minutes)")
        axes.set_xticks(places, [place.replace(" ", "\n") for place in places])
        axes.set(xlim=(-0.6, 5.3), ylim=(28, 45))

        sheet.claim(
            f"{name} changes the five forecasts by {', '.join(map(str, expected))} minutes.",
            "The largest difference from those changes",
            abs(changes - expected).max(),
            exactly(0),
        )
