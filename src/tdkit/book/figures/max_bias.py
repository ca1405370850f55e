"""Maximization bias.

Going right ends the episode with nothing. Going left leads to ten actions that each lose 0.1 on
average, with noise of variance 1. At α = ε = 0.1, Q-learning is lured left by whichever of them
has been lucky.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "Example 6.7, Figure 6.5", 110

METHODS = [("Q-learning", td.QLearning), ("Double Q-learning", td.DoubleQLearning)]


def draw(sheet: Sheet) -> None:
    [axes] = sheet.panels(width=6.4)
    shares, late = [], []
    for name, rule in sheet.each(METHODS):
        method = rule(alpha=0.1, epsilon=0.1)
        result = td.train("max-bias", method, episodes=300, **sheet.scale(10_000, 200))
        went_left = 100.0 * (result.lengths == 2)
        shares.append(Measured.over_runs(went_left))
        late.append(Measured.over_runs(went_left[:, 290:].mean(axis=1)))
        sheet.curve(axes, name, np.arange(1, 301), shares[-1])
    sheet.exact(axes, "Optimal at ε = 0.1", [1, 300], 5)
    axes.set(title="Maximization bias", xlabel="Episode", ylabel="Runs that go left (%)")
    axes.set_ylim(0, 100)

    sheet.claim(
        "At first, Q-learning goes left far more often than right.",
        "The percentage going left at its peak",
        shares[0].max(),
        above(75),
    )
    sheet.claim(
        "In the end it still goes left about 5 points more often than the optimal 5%.",
        "The percentage going left in episodes 291 to 300",
        late[0],
        about(10, within=3),
    )
    sheet.claim(
        "Double Q-learning is hardly affected: it never comes to favour the left.",
        "The percentage going left at its peak; chance gives 50",
        shares[1].max(),
        below(55),
    )
    sheet.claim(
        "Double Q-learning ends nearer the optimum.",
        "Q-learning's percentage less its own, in episodes 291 to 300",
        late[0] - late[1],
        above(0),
    )
