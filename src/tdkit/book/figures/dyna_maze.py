"""The Dyna maze.

Dyna-Q at α = ε = 0.1 and γ = 0.95, practising on its model after each real step. The first episode
is a random walk for every setting, and is left off the picture. The path is the commonest greedy
one with 50 planning steps.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about
from tdkit.book.routes import commonest, greedy_routes
from tdkit.plots.paths import draw_grid, draw_path

SOURCE, PLACE = "Example 8.1, Figure 8.2", 150

NEAR_OPTIMAL = 30  # steps: about twice the shortest path
BOOKS_EPISODES = {0: 25, 5: 5, 50: 3}  # until near-optimal, for each number of planning steps


def draw(sheet: Sheet) -> None:
    world, (left, right) = td.make("maze"), sheet.panels(2)
    for planning, episodes in sheet.each(BOOKS_EPISODES.items()):
        method = td.DynaQ(planning=planning, alpha=0.1, epsilon=0.1)
        result = td.train(world, method, episodes=50, **sheet.scale(1000, 30))
        lengths = Measured.over_runs(result.lengths)
        sheet.curve(left, f"{planning} planning steps", np.arange(2, 51), lengths[1:])
        sheet.claim(
            f"With {planning} planning steps, it is near-optimal after about {episodes} episodes.",
            f"The first episode to average under {NEAR_OPTIMAL} steps",
            lengths.first_below(NEAR_OPTIMAL),
            about(episodes, within=max(1, episodes / 4)),
        )
    left.set(title="Learning", xlabel="Episode", ylabel="Steps in the episode", ylim=(0, None))

    path = commonest(greedy_routes(result))
    draw_grid(right, world)
    draw_path(right, world, path, label=f"Greedy path, {len(path) - 1} steps")
    right.set_title("The maze")

    # Only the goal pays, so the discounted value of a random walk gives away its mean length.
    shortfall = 1e-9
    exact = 1 + (1 - td.evaluate(world, "random", 1 - shortfall).start_value) / shortfall
    sheet.claim(
        "The first episode takes about 1,700 steps.",
        "Its mean length",
        lengths[0],
        about(1700, within=170),
        note=f"A random walk through this maze takes {exact:.1f} steps on average.",
    )
