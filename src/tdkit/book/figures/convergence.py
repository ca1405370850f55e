"""What TD(0) and Sarsa converge to.

Left: on the random walk, a constant step size leaves TD(0) near the true values, and a decreasing
one takes it all the way. Right: on the cliff, with a decreasing step size and ε fixed at 0.1,
Q-learning finds the optimal values, and Sarsa those of the best policy that keeps exploring.
"""

import numpy as np
from matplotlib.axes import Axes

import tdkit as td
from tdkit.book import Measured, Sheet, about, below

SOURCE, PLACE = "Sections 6.2, 6.4 and 6.5", 75

START = 36
STEP_SIZES: dict[str, float | td.PerVisit] = {
    "α = 0.1": 0.1,
    "α = 0.01": 0.01,
    "α decreasing": td.PerVisit(10),
}
EPISODES = np.array([100, 300, 1000, 3000, 10_000, 30_000, 100_000])


def draw(sheet: Sheet) -> None:
    for part, axes in sheet.each(list(zip([predict, control], sheet.panels(2), strict=True))):
        part(sheet, axes)


def predict(sheet: Sheet, axes: Axes) -> None:
    errors = []
    for name, alpha in sheet.each(STEP_SIZES.items()):
        scale = sheet.scale(100, 5)
        walk = td.predict("random-walk", td.TD0(alpha=alpha), episodes=EPISODES[-1], **scale)
        errors.append(Measured.over_runs(walk.rms_error[:, EPISODES - 1]))
        sheet.curve(axes, name, EPISODES, errors[-1])
        del walk  # its curves are long
    axes.set(title="TD(0) on the random walk", xlabel="Episodes", ylabel="RMS error")
    axes.set(xscale="log", yscale="log")
    sheet.claim(
        "With a constant step size, TD(0) comes near the true values and no nearer.",
        "At α = 0.1, the RMS error after 100,000 episodes less that after 10,000",
        errors[0][-1] - errors[0][4],
        about(0, within=0.03),
    )
    sheet.claim(
        "With a decreasing step size, TD(0) goes on closing in on the true values.",
        "The RMS error after 100,000 episodes less that after 10,000",
        errors[2][-1] - errors[2][4],
        below(0),
    )


def control(sheet: Sheet, axes: Axes) -> None:
    learned = {}
    for name, rule in sheet.each([("Sarsa", td.Sarsa), ("Q-learning", td.QLearning)]):
        method = rule(alpha=td.PerVisit(power=0.55), epsilon=0.1)
        results = (
            td.train("cliff", method, episodes=n, **sheet.scale(100, 5))
            for n in sheet.each(EPISODES)
        )
        values = [result.q[:, START].max(axis=1) for result in results]
        learned[name] = Measured.over_runs(np.transpose(values))
        sheet.curve(axes, name, EPISODES, learned[name])
    optimal, exploring = (td.solve("cliff", epsilon=e).q[START].max() for e in (0, 0.1))
    sheet.exact(axes, "Optimal", EPISODES, optimal)
    sheet.exact(axes, "Best while exploring", EPISODES, exploring, linestyle="--")
    axes.set(title="Control on the cliff", xlabel="Episodes", xscale="log")
    axes.set(ylabel="Value of the best first action")

    quantity = "Its value of the best first action after 100,000 episodes"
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
