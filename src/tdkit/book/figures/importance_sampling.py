"""Ordinary and weighted importance sampling.

Monte Carlo learns one state's value from the episodes of a random behaviour. In blackjack, the
player has 13 with a usable ace against a 2, and the policy sticks on 20 or 21. In the loop, the
policy goes round until it is paid 1, and the returns times their ratios have infinite variance.
"""

import functools
from collections import Counter

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "Examples 5.4 and 5.5, Figures 5.3 and 5.4", 5

CARDS = [*range(1, 10), 10, 10, 10, 10]
HANDS = [(total, has_ace) for has_ace in (True, False) for total in range(12, 22)]
START = HANDS.index((13, True))
EPISODES = np.geomspace(1, 10_000, 13).round().astype(int)
STEPS = np.geomspace(10, 10**7, 49).round().astype(int)


def dealt(total: int, has_ace: bool, card: int) -> tuple[int, bool]:
    total, aces = total + card + 10 * (card == 1), has_ace + (card == 1)
    while total > 21 and aces:  # an ace counts as 11 for as long as it can
        total, aces = total - 10, aces - 1
    return total, aces > 0


@functools.cache
def dealer(total: int, has_ace: bool) -> Counter:
    """The chance of each final total, where 0 is bust."""
    if total >= 17:
        return Counter({total * (total <= 21): 1})
    finals = sum((dealer(*dealt(total, has_ace, card)) for card in CARDS), Counter())
    return Counter({final: chance / len(CARDS) for final, chance in finals.items()})


def blackjack() -> td.MDP:
    outcomes: list[tuple] = []
    for state, hand in enumerate(HANDS):
        for final, chance in dealer(2, False).items():
            outcomes.append((state, 0, state, chance, np.sign(hand[0] - final), True))
        for after in (dealt(*hand, card) for card in CARDS):
            there = state if (is_bust := after[0] > 21) else HANDS.index(after)
            outcomes.append((state, 1, there, 1 / len(CARDS), -is_bust, is_bust))
    return td.MDP.from_outcomes(len(HANDS), 2, *zip(*outcomes, strict=True), start=START, gamma=1)


def estimates(result: td.Prediction, unit: str, counts: np.ndarray, state: int) -> np.ndarray:
    found = [result.v[:, state]]
    for more in np.diff(counts).tolist():
        found.append((result := result.resume(**{unit: more})).v[:, state])
    return np.column_stack(found)


def draw(sheet: Sheet) -> None:
    left, right = sheet.panels(2)
    options: dict = {"policy": [int(total < 20) for total, _ in HANDS], "behaviour": "random"}
    squares, truth = {}, td.evaluate(blackjack(), options["policy"]).start_value
    for name in sheet.each(["Ordinary", "Weighted"]):
        method = td.MonteCarlo(first_visit=True, weighted=name == "Weighted")
        result = td.predict(blackjack(), method, **options, episodes=1, **sheet.scale(500, 20))
        squares[name] = (estimates(result, "episodes", EPISODES, START) - truth) ** 2
        sheet.curve(left, name, EPISODES, Measured.over_runs(squares[name]))
    left.set(title="Blackjack", xlabel="Episodes", ylabel="Mean squared error", ylim=(0, 7))

    loop = td.MDP.from_outcomes(1, 2, [0] * 3, [0, 0, 1], 0, [0.9, 0.1, 1], [0, 1, 0], [0, 1, 1])
    method, scale = td.MonteCarlo(first_visit=True, weighted=False), sheet.scale(30, 3)
    result = td.predict(loop, method, 1, policy=[0], behaviour="random", steps=STEPS[0], **scale)
    found = estimates(result, "steps", STEPS, 0)
    for run, line in enumerate(found[:10]):
        right.plot(STEPS, line, linewidth=1)
        sheet.record(right, f"Run {run}", STEPS, Measured.exact(line))
    sheet.exact(right, "True value", STEPS[[0, -1]], 1)
    right.set(title="The loop, by ordinary sampling", xlabel="Steps", ylabel="Estimate of a run")
    right.set(xscale="log", ylim=(0, 3))
    left.set_xscale("log")

    sheet.claim("The hand is worth −0.27726.", "Its exact value", truth, about(-0.27726, 2e-4))
    sheet.claim(
        "Weighted importance sampling has the lower error at first.",
        "Ordinary sampling's squared error less its own, over the first 100 episodes",
        Measured.over_runs((squares["Ordinary"] - squares["Weighted"])[:, :7].mean(axis=1)),
        above(0),
    )
    sheet.claim(
        "In blackjack, the error of both approaches 0.",
        "The larger mean squared error after 10,000 episodes",
        Measured.over_runs(np.column_stack([each[:, -1] for each in squares.values()])).max(),
        below(0.01),
    )
    sheet.claim(
        "In the loop, ordinary importance sampling has not converged after millions of episodes.",
        "The share of runs that are more than 0.05 from the true value after 10 million steps",
        Measured.over_runs(np.abs(found[:, -1] - 1) > 0.05),
        above(0.5),
    )
