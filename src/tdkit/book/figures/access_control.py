"""Access control: a queue with four priorities, for the average reward.

Each step, a customer who pays 1, 2, 4 or 8 is accepted or turned away, and each of the ten servers
that is busy comes free with a chance of 0.06. Differential Sarsa learns for two million steps at
α = 0.01 and ε = 0.1. Values are relative to that of having no free server and a customer who pays
1. The dotted lines are the exact values of the best ε-greedy policy.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "Example 10.2, Figure 10.5", 156

SERVERS, PAYS, FREED = 10, (1, 2, 4, 8), 0.06


def outcomes(state: tuple[int, int], action: str) -> Iterator[tuple[float, object, float, bool]]:
    (free, pay), accepts = state, action == "accept"
    if accepts > free:
        return
    busy = SERVERS - free + accepts
    for freed, next_pay in product(range(busy + 1), PAYS):
        chance = math.comb(busy, freed) * FREED**freed * (1 - FREED) ** (busy - freed) / len(PAYS)
        yield chance, (SERVERS - busy + freed, next_pay), pay * accepts, False


def draw(sheet: Sheet) -> None:
    queue = td.explore(outcomes, (SERVERS, 1), ["reject", "accept"], gamma="average")
    method = td.Sarsa(alpha=0.01, epsilon=0.1)
    result = td.train(queue, method, steps=2_000_000, **sheet.scale(100, 10))
    best, free = td.solve(queue, epsilon=0.1), np.arange(SERVERS + 1)
    places = np.array([[result.states.index((n, pay)) for n in free.tolist()] for pay in PAYS])
    accepts = 100.0 * result.q[:, places].argmax(axis=-1)
    met = result.visits[:, places].sum(axis=-1) * (free > 0)
    accepted = (accepts * met).sum(axis=-1) / met.sum(axis=-1)  # by run and by pay
    values, exact = result.q[:, places].max(axis=-1), best.q[places].max(axis=-1)
    values, exact = values - values[:, :1, :1], exact - exact[0, 0]

    left, right = sheet.panels(2)
    for row, pay in enumerate(PAYS):
        sheet.curve(left, f"Pays {pay}", free[1:], Measured.over_runs(accepts[:, row, 1:]))
        sheet.curve(right, f"Pays {pay}", free, Measured.over_runs(values[:, row]))
        sheet.exact(right, "Exact" if pay == 8 else f"_Exact, pays {pay}", free, exact[row])
    left.set(title="Policy", xlabel="Free servers", ylabel="Runs that accept (%)")
    right.set(title="Values", xlabel="Free servers", ylabel="Value of the best action")

    sheet.claim(
        "Customers who pay 4 or 8 are accepted whenever a server is free.",
        "The percentage of those met that the final policy accepts",
        Measured.over_runs(accepted[:, 2:].mean(axis=1)),
        above(90),
    )
    sheet.claim(
        "Those who pay 1 are turned away.",
        "The percentage of those met that the final policy accepts",
        Measured.over_runs(accepted[:, 0]),
        below(10),
        note="With many servers free, which is rare, the values are too low and they are accepted.",
    )
    sheet.claim(
        "Those who pay 2 are accepted only if about four servers or more are free.",
        "How many of the counts of free servers lead to turning them away",
        Measured.over_runs((accepts[:, 1, 1:] == 0).sum(axis=1)),
        about(3, within=1),
    )
    sheet.claim(
        "The values drop with many free servers, since those states are hardly ever met.",
        "The value with 10 free less the value with 8, for a customer who pays 8",
        Measured.over_runs(values[:, 3, 10] - values[:, 3, 8]),
        below(0),
    )
    sheet.claim(
        "The reward rate that is learned is about 2.31.",
        "The learned reward per step",
        Measured.over_runs(result.reward_rate),
        about(2.31, within=0.1),
        note=f"The best ε-greedy policy earns {best.start_value:.3f} a step, and the optimal "
        f"one {result.report.optimal_value:.3f}.",
    )
