"""The Fourier basis against polynomials and tiles, on the 1,000-state walk.

Gradient Monte Carlo, with the book's step sizes: 0.00005 for cosines, and 0.0001 for the others,
shared among the tilings. A tile is 200 states wide. The value error weighs each state by how often
it is visited, and the dotted line is the least that any weights give one tiling.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, below

SOURCE, PLACE = "Figures 9.5 and 9.10", 154

STATES, EPISODES, ORDERS = 1000, 5000, (5, 10, 20)
BASES = {f"Fourier, order {order}": td.Fourier(order) for order in ORDERS}
POWERS = {
    f"Polynomial, order {order}": td.Features(
        np.linspace(0, 1, STATES)[:, None] ** range(order + 1)
    )
    for order in ORDERS
}
TILES = {"One tiling": td.Bins(5), "50 tilings": td.Tiles(50, 5)}
FOURIER = "Fourier, order 5"


def draw(sheet: Sheet) -> None:
    walk = td.make("random-walk", states=STATES, left_reward=-1, jump=100)
    left, right = sheet.panels(2, height=5)
    means, last = {}, {}
    for name, features in sheet.each((BASES | POWERS | TILES).items()):
        method = td.MonteCarlo(alpha=0.00005 if name in BASES else 0.0001)
        options = {"features": features, "measure": "value-error", **sheet.scale(30, 2)}
        study = td.sweep(walk, method, episodes=EPISODES, rerun=False, **options)
        means[name], rows = study.scores(0), study.curves()
        curve = Measured.in_table(rows)
        last[name] = curve[-1]
        for axes in [left] * (name not in TILES) + [right] * (name in (FOURIER, *TILES)):
            sheet.curve(axes, name, rows["episode"], curve)
    least = td.predict(walk, method, features=TILES["One tiling"], episodes=1).best_fit.value_error
    sheet.exact(right, "Best fit of one tiling", [1, EPISODES], least)
    for axes, title in (left, "Cosines and powers"), (right, "Cosines and tiles"):
        axes.set(title=title, xlabel="Episodes", ylabel="Value error", ylim=(0, 0.42))

    rivals = {
        f"polynomials of order {n}": pair for n, *pair in zip(ORDERS, BASES, POWERS, strict=True)
    }
    for rival, (cosines, other) in (rivals | {"fifty tilings": [FOURIER, "50 tilings"]}).items():
        sheet.claim(
            f"The Fourier basis learns faster than {rival}.",
            f"The mean value error of {cosines}, less theirs on the same walks",
            Measured.over_runs(means[cosines] - means[other]),
            below(0),
        )
    for name, subject in (FOURIER, "Six cosines"), ("50 tilings", "Fifty offset tilings"):
        sheet.claim(
            f"{subject} end with a smaller error than one tiling could ever reach.",
            "Their value error in the last episodes, less that of one tiling's best fit",
            last[name] - Measured.exact(least),
            below(0),
        )
