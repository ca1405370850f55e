"""Baird's counterexample.

No step pays, and eight weights could give all seven states their true value of 0. The policy always
goes to the last state, and the behaviour goes to any. The thin lines are the weights. Sampled
emphatic TD is too noisy here at a constant α, so the book draws its expected update. This draws
real runs at the default α, which truncates the largest ratios while it is large.
"""

from typing import Any

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "Figures 11.2, 11.5 and 11.6", 158

FEATURES = np.array([[*(2 * row), 1] for row in np.eye(7)[:6]] + [[0] * 6 + [1, 2]])
FIRST_WEIGHTS = [1, 1, 1, 1, 1, 1, 10, 1]
POINTS = 40
# Each method, and the steps that it is given.
METHODS = {
    "TD(0), α = 0.01": (td.TD0(alpha=0.01), 1000),
    "TDC, α = 0.005, η = 10": (td.TDC(alpha=0.005, eta=10, lam=0), 1000),
    "Emphatic TD": (td.EmphaticTD(lam=0), 400_000),
}


def history(method: Any, steps: int, sheet: Sheet) -> list[td.Prediction]:
    """The runs after their first step, and after each further part of `steps`."""
    dashed, solid = np.tile([1 / 6] * 6 + [0], (7, 1)), np.tile([0] * 6 + [1], (7, 1))
    result = td.predict(
        td.MDP([dashed, solid], 0.0, gamma=0.99),
        method,
        policy=[1] * 7,
        behaviour=[[6 / 7, 1 / 7]] * 7,
        features=td.Features(FEATURES),
        initial=FIRST_WEIGHTS,
        steps=1,
        **sheet.scale(100, 6),
    )
    results = [result]
    while len(results) <= POINTS:
        try:
            result = result.resume(steps=steps // POINTS if result.finished else None)
        except td.Diverged as error:  # which stops the runs, and does not spoil them
            result = error.result
        results += [result] * result.finished
    return results


def draw(sheet: Sheet) -> None:
    ends = []
    for axes, title in sheet.each(list(zip(sheet.panels(3, width=4), METHODS, strict=True))):
        results = history(*METHODS[title], sheet)
        steps, finals = [result.steps[0] for result in results], [r.final for r in results]
        for index in range(len(FIRST_WEIGHTS)):
            weight = Measured.over_runs(np.column_stack([f.weights[:, index] for f in finals]))
            axes.plot(steps, weight.mean, color="grey", linewidth=0.7)
            sheet.record(axes, f"Weight {index + 1}", steps, weight)
        errors = [
            Measured.over_runs(np.column_stack([getattr(final, name) for final in finals]))
            for name in ("value_error", "projected_bellman_error")
        ]
        sheet.curve(axes, "Value error", steps, errors[0])
        sheet.curve(axes, "Projected Bellman error", steps, errors[1])
        axes.set(title=title, xlabel="Steps", ylabel="Mean over runs")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params("x", nbins=3)
        ends.append([error[-1] for error in errors])

    (td_error, _), (tdc_error, tdc_projected), (emphatic_error, _) = ends
    sheet.claim(
        "Off-policy TD(0) diverges.",
        "Its value error after 1,000 steps, from 5.3 at the start",
        td_error,
        above(100),
    )
    sheet.claim(
        "TDC brings the projected Bellman error to about 0.",
        "That error after 1,000 steps, from 8.2 at the start",
        tdc_projected,
        below(0.2),
    )
    sheet.claim(
        "Yet TDC's value error is then still about 2.",
        "Its value error after 1,000 steps",
        tdc_error,
        about(2, within=1),
    )
    sheet.claim(
        "Emphatic TD brings the value error to 0.",
        "Its value error after 400,000 steps",
        emphatic_error,
        below(0.2),
    )
