"""Interim and asymptotic performance.

The mean return on the cliff at ε = 0.1, over the first 100 episodes and over 100,000. At a large α,
Sarsa's values jump with every exploring action that it happens to take. Expected Sarsa averages
over those actions, and nothing else here is random.
"""

import numpy as np

import tdkit as td
from tdkit.book import Sheet, about, above, below

SOURCE, PLACE = "Section 6.6, Figure 6.3", 90

METHODS = {"Sarsa": td.Sarsa, "Q-learning": td.QLearning, "Expected Sarsa": td.ExpectedSarsa}
ALPHAS = np.arange(1, 11) / 10
# Each panel's title, episodes, runs, and runs for a quick pass.
PANELS = [("Interim", 100, 50_000, 50), ("Asymptotic", 100_000, 10, 3)]


def draw(sheet: Sheet) -> None:
    found = []
    for axes, panel in sheet.each(list(zip(sheet.panels(2), PANELS, strict=True))):
        title, episodes, runs, quick = panel
        scale = sheet.scale(runs, quick)
        study = td.sweep(
            "cliff", METHODS, alpha=ALPHAS, epsilon=0.1, episodes=episodes, rerun=False, **scale
        )
        found.append(sheet.curves(axes, study.table, "alpha"))
        axes.set_title(f"{title}: {scale['runs']:,} runs of {episodes:,} episodes")
        axes.set(xlabel="α", ylabel="Return per episode", ylim=(-160, 0))
    interim, asymptotic = found

    for rival in "Sarsa", "Q-learning":
        sheet.claim(
            f"Early on, Expected Sarsa earns more than {rival} at every α.",
            "Its least lead over the first 100 episodes",
            (interim["Expected Sarsa"] - interim[rival]).min(),
            above(0),
        )
    sheet.claim(
        "Expected Sarsa can take α = 1 at no cost in the long run.",
        "Its asymptotic return at α = 1, less that at α = 0.1",
        asymptotic["Expected Sarsa"][-1] - asymptotic["Expected Sarsa"][0],
        about(0, within=0.5),
    )
    sheet.claim(
        "In the long run, Sarsa does well only at a small α.",
        "Its asymptotic return at α = 0.9, less that at α = 0.1",
        asymptotic["Sarsa"][-2] - asymptotic["Sarsa"][0],
        below(-10),
    )
    sheet.claim(
        "At that small α, Sarsa starts poorly.",
        "Its interim return at α = 0.1, less that at its best α",
        interim["Sarsa"][0] - interim["Sarsa"].max(),
        below(-10),
    )
