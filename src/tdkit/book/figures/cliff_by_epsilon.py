"""Cliff walking, by ε.

The mean return over the last 100 of 1,000 episodes, at α = 0.5. The more they explore, the more the
path along the edge costs Q-learning. Each method is optimal in its own sense: Q-learning's policy
is the best once exploring stops, and the Sarsa methods aim at the best while it goes on.
"""

import tdkit as td
from tdkit.book import Measured, Sheet, about, above

SOURCE, PLACE = "After Example 6.6", 72

METHODS = {"Sarsa": td.Sarsa, "Q-learning": td.QLearning, "Expected Sarsa": td.ExpectedSarsa}
EPSILONS = [0, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]


def draw(sheet: Sheet) -> None:
    study = td.sweep(
        "cliff",
        METHODS,
        alpha=0.5,
        epsilon=EPSILONS,
        episodes=1000,
        measure="final-return",
        rerun=False,
        **sheet.scale(1000, 20),
    )
    optimum = td.solve("cliff")
    best = [td.solve("cliff", epsilon=e).start_value for e in EPSILONS]
    on_the_edge = [td.evaluate("cliff", optimum.policy, epsilon=e).start_value for e in EPSILONS]

    [axes] = sheet.panels(width=6.4, height=4.8)
    sarsa, q_learning, expected = sheet.curves(axes, study.table, "epsilon").values()
    sheet.exact(axes, "Best ε-greedy policy", EPSILONS, best)
    sheet.exact(axes, "Optimal policy, exploring", EPSILONS, on_the_edge, linestyle="--")
    axes.set(title="The cost of exploring", xlabel="ε", ylabel="Return per episode")

    for name, returns in ("Sarsa", sarsa), ("Q-learning", q_learning):
        sheet.claim(
            f"Without exploration, {name} comes to the optimal path.",
            "Its return at ε = 0, against the exact optimum",
            returns[0],
            about(optimum.start_value, within=0.1),
        )
    sheet.claim(
        "Sarsa's lead over Q-learning grows with ε.",
        "Its lead at ε = 0.2 less that at ε = 0.05",
        (sarsa - q_learning)[6] - (sarsa - q_learning)[3],
        above(0),
    )
    sheet.claim(
        "Expected Sarsa earns what the best ε-greedy policy earns.",
        "Its return at ε = 0.1, less that exact value",
        expected[4] - Measured.exact(best[4]),
        about(0, within=0.5),
    )
