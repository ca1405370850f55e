"""Four episodes.

The episodes are A,0,B,1 and A,2 and B,0,A,2 and B,0,A,0,B,1. Batch Monte Carlo settles on the mean
return after first visits. Batch TD settles on the values of the maximum-likelihood model.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, exactly
from tdkit.plots import draw_transitions

SOURCE, PLACE = "An exercise after Example 6.4", 50

EPISODES = ["A,0,B,1", "A,2", "B,0,A,2", "B,0,A,0,B,1"]
ANSWERS = [("Monte Carlo", "mc", [3 / 2, 4 / 3]), ("TD", "td", [5 / 3, 4 / 3])]


def draw(sheet: Sheet) -> None:
    left, right = sheet.panels(2)
    settled = {}
    for name, estimator, answers in ANSWERS:
        sweeps = td.batch_updates(EPISODES, estimator, alpha=0.05)
        settled[estimator] = sweeps[-1]
        for state, values, answer in zip("AB", sweeps.T, answers, strict=True):
            sheet.curve(left, f"{name}, V({state})", np.arange(61), Measured.exact(values[:61]))
            sheet.claim(
                f"Batch {name} gives {state} the value {answer:.4g}.",
                f"V({state}) once the sweeps have settled",
                values[-1],
                exactly(answer),
            )
    left.set(title="Batch updating, α = 0.05", xlabel="Sweeps over the batch", ylabel="Value")

    model = td.fit(EPISODES, "td").model
    exact = td.solve(model).v
    draw_transitions(right, model, exact)
    right.set_title("The maximum-likelihood model")
    sheet.record(right, "Value", ["A", "B"], Measured.exact(exact))
    sheet.claim(
        "Batch TD finds the values of the maximum-likelihood model.",
        "The largest difference between them",
        abs(settled["td"] - exact).max(),
        exactly(0),
    )
