"""Cliff walking.

At α = 0.5 and ε = 0.1, Q-learning learns the shortest path, along the edge, and now and then falls
off as it explores. Sarsa allows for its own exploring and goes the long way round. The paths are
the commonest greedy ones after 500 episodes, and the grey cells are the cliff.
"""

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above
from tdkit.book.routes import commonest, greedy_routes
from tdkit.plots.paths import draw_grid, draw_path

SOURCE, PLACE = "Example 6.6", 70

METHODS = [("Sarsa", td.Sarsa, "-", 0.2), ("Q-learning", td.QLearning, "--", 0.0)]


def draw(sheet: Sheet) -> None:
    world, episodes = td.make("cliff"), np.arange(1, 501)
    left, right = sheet.panels(2, height=4.1)
    draw_grid(right, world)
    late, steps, circling = {}, {}, {}
    for name, rule, dashes, shift in sheet.each(METHODS):
        result = td.train(world, rule(alpha=0.5, epsilon=0.1), episodes=500, **sheet.scale(10_000))
        sheet.curve(left, name, episodes, Measured.over_runs(result.returns))
        late[name] = Measured.over_runs(result.returns[:, 400:].mean(axis=1))
        routes = greedy_routes(result)
        steps[name] = Measured.over_runs([len(route) - 1 for route in routes if route])
        circling[name] = routes.count([]) / len(routes)
        path = commonest(routes)
        label = f"{name}, {len(path) - 1} steps"
        draw_path(right, world, path, shift, label=label, linestyle=dashes)
    best = td.solve(world)
    on_the_edge = td.evaluate(world, best.policy, epsilon=0.1).start_value
    sheet.exact(left, "Best ε-greedy policy", [1, 500], td.solve(world, epsilon=0.1).start_value)
    left.set(title="Return while learning", xlabel="Episode", ylabel="Return", ylim=(-100, -10))
    right.set_title("Greedy paths")

    sheet.claim(
        "Q-learning learns the optimal path.",
        "Steps in its greedy paths that reach the goal, against the exact optimum",
        steps["Q-learning"],
        about(-best.start_value, within=0.1),
    )
    sheet.claim(
        "Sarsa learns a longer, safer path.",
        "Steps in its greedy paths that reach the goal",
        steps["Sarsa"],
        above(-best.start_value + 2),
        note=f"At this α its values keep jumping: in {circling['Sarsa']:.0%} of runs, its greedy "
        "policy of the moment would walk in circles without exploration.",
    )
    sheet.claim(
        "While learning, Sarsa earns more than Q-learning.",
        "The difference in mean return over episodes 401 to 500",
        late["Sarsa"] - late["Q-learning"],
        above(0),
    )
    sheet.claim(
        "Q-learning earns what the optimal policy earns when it explores.",
        "Its mean return over episodes 401 to 500, against that exact value",
        late["Q-learning"],
        about(on_the_edge, within=1.5),
    )
