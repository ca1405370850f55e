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
STEPS = np.array([1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000])


def draw(sheet: Sheet) -> None:
    for part, axes in sheet.each(list(zip([predict, control], sheet.panels(2), strict=True))):
        part(sheet, axes)


def predict(sheet: Sheet, axes: Axes) -> None:
    errors = []
    for name, alpha in sheet.each(STEP_SIZES.items()):
        method, scale = td.TD0(alpha=alpha), sheet.scale(100, 5)
        walks = [td.predict("random-walk", method, steps=n, **scale) for n in sheet.each(STEPS)]
        squares = [((walk.v - walk.exact) ** 2).mean(axis=1) for walk in walks]
        errors.append(Measured.over_runs(np.sqrt(squares).T))
        sheet.curve(axes, name, STEPS, errors[-1])
    axes.set(title="TD(0) on the random walk", xlabel="Steps", ylabel="RMS error")
    axes.set(xscale="log", yscale="log")
    sheet.claim(
        "With a constant step size, TD(0) comes near the true values and no nearer.",
        "At α = 0.1, the RMS error after a million steps less that after 100,000",
        errors[0][-1] - errors[0][4],
        about(0, within=0.03),
    )
    sheet.claim(
        "With a decreasing step size, TD(0) goes on closing in on the true values.",
        "The RMS error after a million steps less that after 100,000",
        errors[2][-1] - errors[2][4],
        below(0),
    )


def control(sheet: Sheet, axes: Axes) -> None:
    learned = {}
    for name, rule in sheet.each([("Sarsa", td.Sarsa), ("Q-learning", td.QLearning)]):
        method, scale = rule(alpha=td.PerVisit(power=0.55), epsilon=0.1), sheet.scale(100, 5)
        results = [td.train("cliff", method, steps=n, **scale) for n in sheet.each(STEPS)]
        values = [result.q[:, START].max(axis=1) for result in results]
        learned[name] = Measured.over_runs(np.transpose(values))
        sheet.curve(axes, name, STEPS, learned[name])
    optimal, exploring = (td.solve("cliff", epsilon=e).q[START].max() for e in (0, 0.1))
    sheet.exact(axes, "Optimal", STEPS, optimal)
    sheet.exact(axes, "Best while exploring", STEPS, exploring, linestyle="--")
    axes.set(title="Control on the cliff", xlabel="Steps", xscale="log")
    axes.set(ylabel="Value of the best first action")

    quantity = "Its value of the best first action after a million steps"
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
