"""What TD(0) and Sarsa converge to.

Left: on the random walk, a constant step size leaves TD(0) near the true values, and a decreasing
one takes it all the way. Right: on the cliff, with a decreasing step size and ε fixed at 0.1,
Q-learning finds the optimal values, and Sarsa those of the best policy that keeps exploring.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, below

SOURCE, PLACE = "Sections 6.2, 6.4 and 6.5", 75

START = 36
EPISODES = np.array([100, 200, 500, 1000, 2000, 5000, 10_000, 20_000])


def draw(sheet: Sheet) -> None:
    left, right = sheet.panels(2)
    errors = []
    for name, alpha in ("α = 0.1", 0.1), ("α = 0.01", 0.01), ("α decreasing", td.PerVisit(10)):
        result = td.predict(
            "random-walk", td.TD0(alpha=alpha), episodes=20_000, **sheet.scale(200, 10)
        )
        errors.append(Measured.over_runs(result.rms_error[:, EPISODES - 1]))
        sheet.curve(left, name, EPISODES, errors[-1])
    left.set(title="TD(0) on the random walk", xlabel="Episodes", ylabel="RMS error")
    left.set(xscale="log", yscale="log")
    sheet.claim(
        "With a constant step size, TD(0) comes near the true values and no nearer.",
        "At α = 0.1, the RMS error after 20,000 episodes less that after 2,000",
        errors[0][-1] - errors[0][4],
        about(0, within=0.025),
    )
    sheet.claim(
        "With a decreasing step size, TD(0) goes on closing in on the true values.",
        "The RMS error after 20,000 episodes less that after 2,000",
        errors[2][-1] - errors[2][4],
        below(0),
    )

    learned = {}
    for name, rule in sheet.each([("Sarsa", td.Sarsa), ("Q-learning", td.QLearning)]):
        method = rule(alpha=td.PerVisit(100), epsilon=0.1)
        results = (td.train("cliff", method, episodes=n, **sheet.scale(200, 10)) for n in EPISODES)
        values = [result.q[:, START].max(axis=1) for result in results]
        learned[name] = Measured.over_runs(np.transpose(values))
        sheet.curve(right, name, EPISODES, learned[name])
    optimal, exploring = (td.solve("cliff", epsilon=e).q[START].max() for e in (0, 0.1))
    sheet.exact(right, "Optimal", EPISODES, optimal)
    sheet.exact(right, "Best while exploring", EPISODES, exploring, linestyle="--")
    right.set(title="Control on the cliff", xlabel="Episodes", xscale="log")
    right.set(ylabel="Value of the best first action")

    quantity = "Its value of the best first action after 20,000 episodes"
    sheet.claim(
        "Q-learning converges to the optimal values while it explores.",
        quantity,
        learned["Q-learning"][-1],
        about(optimal, within=0.1),
    )
    sheet.claim(
        "Sarsa converges to the optimal values under any ε-soft policy, as is often taught.",
        quantity,
        learned["Sarsa"][-1],
        about(optimal, within=0.1),
        note="That needs ε to fall to 0, as the book says. With ε fixed, the limit is the value "
        f"for the best ε-greedy policy, here {exploring:.2f}.",
    )
