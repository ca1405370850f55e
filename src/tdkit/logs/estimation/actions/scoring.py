"""A policy's value from the steps of another: doubly robust, on TD's values.

    value = mean over episodes of  V(s₀) + Σₜ γᵗ ρ₀…ρₜ δₜ,    δ = r + γ V(s') − Q(s, a)

V and Q are batch TD's for the policy, and ρ is the ratio of its chance of the logged action to the
propensity (Jiang and Li, 2016). The errors δ repair whatever the states leave out. In a long
episode the product of ratios grows without bound, so it is followed only while it is moderate, and
TD answers for the rest.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel
from tdkit.logs.estimation.actions.counting import add_at_rows, divided, totals
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.scores import Score
from tdkit.logs.estimation.occupancy import occupancy
from tdkit.mdp import Chain


class Target(NamedTuple):
    """A policy, by what it makes of each logged row.

    Rows that are alike to it, such as those of one pair, form a cell, which has a Q of its own.
    """

    ratio: Floats  # of each row
    cell: Ints  # of each row
    chance: Floats  # of each cell, in its state

    @staticmethod
    def by_state(decisions: Decisions, ratio: Floats) -> "Target":
        """With one cell for each state."""
        return Target(ratio, decisions.log.state, np.ones(decisions.log.n_states))

    @staticmethod
    def as_logged(decisions: Decisions) -> "Target":
        return Target.by_state(decisions, np.ones(len(decisions.weight)))


class Model:
    """The chain of a target, as the log shows it."""

    def __init__(self, decisions: Decisions, target: Target) -> None:
        self.decisions, self.target = decisions, target
        weight = decisions.weight * target.ratio
        self.in_cell = np.zeros(len(weight))  # each row's share
        add_at_rows(self.in_cell, divided(1.0, self.by_cell(weight)), target.cell, weight)
        if target.cell is decisions.log.state:
            self.in_state = self.in_cell
        else:
            self.in_state = weight = self.in_cell * target.chance[target.cell]
        self.chain: Chain = decisions.chain(weight)
        self.starts = totals(decisions.first_states, decisions.log.n_states, decisions.starts)

    def by_cell(self, values: Floats, factors: Floats | None = None) -> Floats:
        return totals(self.target.cell, len(self.target.chance), values, factors)

    def visits(self, arrivals: Floats) -> Floats:
        """The discounted visits that follow from these arrivals at each state."""
        return occupancy(self.chain, arrivals, ~self.decisions.markov.dead_ends)

    def reached(self) -> Mask:
        """The states that episodes can get to."""
        return Chain(self.chain.process, np.flatnonzero(self.starts)).label[:-1] >= 0

    @cached_property
    def values(self) -> Floats:
        return np.where(self.decisions.markov.dead_ends, 0, self.chain.values()[:-1])


def score(model: Model) -> Score:
    """The doubly robust estimate, and how much each episode and each row moves it."""
    decisions, target = model.decisions, model.target
    log, gamma, cell, n = decisions.log, decisions.gamma, target.cell, model.starts.sum()
    v = model.values
    error = log.reward.copy()
    add_at_rows(error, gamma * np.append(v, [0, 0]), log.next_state, None)
    add_at_rows(error, -model.by_cell(model.in_cell, error), cell, None)

    # The limit grows with the number of episodes, so that the part left to TD shrinks.
    weight, stopped = _products(decisions, target.ratio, max(n ** (2 / 3) / 2, 1))
    weight *= decisions.weight
    add_at_rows(weight, -model.by_cell(weight), cell, model.in_cell)  # a cell's errors sum to 0
    direct = float(model.starts @ v / n)
    value = direct + float(weight @ error / n)

    # TD's values come from the same rows, so the estimate is in the end a weighted sum of rewards.
    # Its weights are those with which as much leaves each state as arrives there.
    inflow = totals(log.next_state, log.n_states + 2, weight)[:-2]
    add_at_rows(weight, model.visits(model.starts + gamma * inflow), log.state, model.in_state)
    weight /= log.row_weight
    weight /= n

    # Taking the weights from open cases as fixed overstates the error. That makes up for the waits
    # which are longer than any that the log has seen.
    influence = weight * error
    openings = np.where(decisions.markov.dead_ends, 0, (v - value) / n)
    _add_to_first_rows(influence, openings, log.state, log.offsets)
    on_model = min(stopped / n, 1)
    return Score(decisions, value, influence, weight, error, model.in_cell, direct, on_model)


def importance_sampling(decisions: Decisions, ratio: Floats) -> tuple[float, float]:
    """The plain per-decision estimate, which uses no values, and its standard error."""
    log, (products, _) = decisions.log, _products(decisions, ratio, np.inf)
    returns, n = np.add.reduceat(products * log.reward, log.offsets[:-1]), log.weight.sum()
    mean = log.weight @ returns / n
    variance = log.weight @ (returns - mean) ** 2 / (n - 1) if n > 1 else np.inf
    return float(mean), float(np.sqrt(variance / n))


def _products(decisions: Decisions, ratio: Floats, limit: float) -> tuple[Floats, float]:
    """Each row's discounted product of ratios, or 0 from where that could pass the `limit`.

    It comes with the weight of the episodes that were stopped so.
    """
    log, products, largest = decisions.log, np.empty(len(ratio)), np.zeros(decisions.log.n_states)
    rows = log.state, ratio, products
    return products, _multiply(log.offsets, log.weight, rows, largest, decisions.gamma, limit)


@kernel
def _multiply(
    offsets: Ints,
    weight: Floats,
    rows: tuple[Ints, Floats, Floats],
    largest: Floats,
    gamma: float,
    limit: float,
) -> float:
    """Whether to stop is decided before a row's action is seen, so that stopping adds no bias."""
    (state, ratio, products), stopped = rows, 0.0
    for row in range(len(state)):
        largest[state[row]] = max(largest[state[row]], ratio[row])
    for episode in range(len(weight)):
        product = 1.0
        for row in range(offsets[episode], offsets[episode + 1]):
            most = largest[state[row]]
            if row > offsets[episode] and most > 1 and product * most > limit:
                stopped += weight[episode] * product
                product = 0.0
            products[row] = product * ratio[row]
            product = gamma * products[row]
    return stopped


@kernel
def _add_to_first_rows(rows: Floats, per_state: Floats, state: Ints, offsets: Ints) -> None:
    for episode in range(len(offsets) - 1):
        rows[offsets[episode]] += per_state[state[offsets[episode]]]
