"""The noisy grid.

On a 3 × 3 grid each step pays −12 or +10, and the goal pays 5. With ε = 1/√n and α = 1/n or
1/n^0.8 after n visits, Q-learning takes the noise for profit and wanders. The reward is shown with
its noise averaged out: −1 for a step, and 5 at the goal.
"""

import itertools

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "van Hasselt, Double Q-learning (2010)", 120

START, STRIDE = 6, 500
STEPS = np.arange(STRIDE, 10_001, STRIDE)
RULES = {"Q-learning": td.QLearning, "Double Q": td.DoubleQLearning}
POWERS = {"1/n": 1.0, "1/n^0.8": 0.8}


def draw(sheet: Sheet) -> None:
    left, right = sheet.panels(2)
    rewards, values = {}, {}
    for name, alpha in sheet.each(list(itertools.product(RULES, POWERS))):
        method = RULES[name](alpha=td.PerVisit(power=POWERS[alpha]), epsilon=td.PerVisit(power=0.5))
        result = td.train("noisy-grid", method, steps=STRIDE, **sheet.scale(10_000))
        goals, starts = [], []
        for steps in STEPS:
            if steps > STRIDE:
                result = result.resume(steps=STRIDE, threads=sheet.threads)
            goals.append(result.episodes)
            starts.append(result.q[:, START].max(axis=1))
        at_goal = np.diff(np.transpose(goals), prepend=0) / STRIDE
        rewards[name, alpha] = Measured.over_runs(5 * at_goal - (1 - at_goal))
        values[name, alpha] = Measured.over_runs(np.transpose(starts))
        sheet.curve(left, f"{name}, α = {alpha}", STEPS, rewards[name, alpha])
        sheet.curve(right, f"{name}, α = {alpha}", STEPS, values[name, alpha])
    optimum = td.solve("noisy-grid").start_value
    sheet.exact(left, "Optimal", STEPS, td.solve("noisy-grid", gamma=1).start_value / 5)
    sheet.exact(right, "Optimal", STEPS, optimum)
    left.set(title="What it earns", xlabel="Steps", ylabel="Reward per step")
    right.set(title="What it believes", xlabel="Steps", ylabel="Value of the start")

    sheet.claim("The start is worth about 0.36.", "The exact optimum", optimum, about(0.36, 0.005))
    quantity = "Its value of the start after 10,000 steps"
    for alpha in POWERS:
        single, double = ("Q-learning", alpha), ("Double Q", alpha)
        given = f"With α = {alpha},"
        sheet.claim(
            f"{given} Q-learning overestimates.", quantity, values[single][-1], above(optimum)
        )
        sheet.claim(
            f"{given} Double Q underestimates.", quantity, values[double][-1], below(optimum)
        )
        sheet.claim(
            f"{given} Double Q earns more.",
            "The difference in reward per step over the last 500 steps",
            rewards[double][-1] - rewards[single][-1],
            above(0),
        )
