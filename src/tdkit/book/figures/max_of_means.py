"""The maximum of sample means.

Every action is worth 0, and each is tried 10 times with noise of variance 1. The largest sample
mean is usually above 0, and the more so with more actions. The double estimate picks an action by
five of the tries and values it by the other five.
"""

import numpy as np
from scipy import integrate, stats

import tdkit as td
from tdkit.book import Measured, Sheet, about, above

SOURCE, PLACE = "Section 6.7", 100

ACTIONS, TRIES = np.array([1, 2, 4, 8, 16, 32]), 10


def draw(sheet: Sheet) -> None:
    # An episode tries each action once, so at gamma 0 the values are the sample means.
    arm = np.arange(2 * ACTIONS[-1])
    arms = td.MDP.from_outcomes(
        len(arm), 1, arm, 0, np.roll(arm, -1), 1, 0, arm == arm[-1], reward_std=1, start=0
    )
    average = td.TD0(alpha=td.PerVisit())
    means = td.predict(arms, average, 0, episodes=TRIES // 2, **sheet.scale(100_000, 500)).v
    first, second = np.split(means, 2, axis=1)
    single = np.maximum.accumulate((first + second) / 2, axis=1)[:, ACTIONS - 1]
    picks = np.transpose([first[:, :count].argmax(axis=1) for count in ACTIONS])
    double = np.take_along_axis(second, picks, axis=1)

    left, right = sheet.panels(2)
    for name, estimates in ("Maximum of the means", single), ("Double estimate", double):
        sheet.curve(left, name, ACTIONS, Measured.over_runs(estimates > 0))
        sheet.curve(right, name, ACTIONS, Measured.over_runs(estimates))
    exact = [expected_maximum(count) / np.sqrt(TRIES) for count in ACTIONS]
    sheet.exact(left, "Exact", ACTIONS, 1 - 0.5**ACTIONS)
    sheet.exact(right, "Exact", ACTIONS, exact)
    left.set(title="How often", ylabel="Share of estimates above the true maximum")
    right.set(title="How far", ylabel="Mean estimate less the true maximum")
    for axes in left, right:
        axes.set(xlabel="Actions", xscale="log")
        axes.set_xticks(ACTIONS, map(str, ACTIONS))
        axes.minorticks_off()

    sheet.claim(
        "With two actions, the maximum is too high three times in four.",
        "The share of estimates above 0",
        Measured.over_runs(single[:, 1] > 0),
        about(0.75, within=0.01),
    )
    sheet.claim(
        "More actions make it worse.",
        "The least rise in the bias when the actions are doubled",
        Measured.over_runs(np.diff(single)).min(),
        above(0),
    )
    sheet.claim(
        "The bias is the expected maximum of so many normal variables.",
        "The bias with 32 actions, against the exact value",
        Measured.over_runs(single[:, -1]),
        about(exact[-1], within=0.01),
    )
    sheet.claim(
        "The double estimate is unbiased here.",
        "Its bias with 32 actions",
        Measured.over_runs(double[:, -1]),
        about(0, within=0.015),
    )


def expected_maximum(count: int) -> float:
    """Of so many standard normal variables."""
    z = np.linspace(-8, 8, 2001)
    density = count * stats.norm.pdf(z) * stats.norm.cdf(z) ** (count - 1)
    return float(integrate.trapezoid(z * density, z))
