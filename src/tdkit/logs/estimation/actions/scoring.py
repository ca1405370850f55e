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
from tdkit.logs.estimation.actions.counting import divided
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.scores import Score
from tdkit.logs.estimation.occupancy import occupancy
from tdkit.logs.log import sum_by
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
        self.in_cell = weight * divided(1.0, self.by_cell(weight))[target.cell]  # each row's share
        if target.cell is decisions.log.state:
            self.in_state = self.in_cell
        else:
            self.in_state = weight = self.in_cell * target.chance[target.cell]
        self.chain: Chain = decisions.chain(weight)
        self.starts = sum_by(decisions.first_states, decisions.starts, decisions.log.n_states)

    def by_cell(self, values: Floats) -> Floats:
        return sum_by(self.target.cell, values, len(self.target.chance))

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
    error = log.reward + gamma * np.append(v, [0, 0])[log.next_state]
    error -= model.by_cell(model.in_cell * error)[cell]

    # The limit grows with the number of episodes, so that the part left to TD shrinks.
    weight, stopped = _products(decisions, target.ratio, max(n ** (2 / 3) / 2, 1))
    weight *= decisions.weight
    weight -= model.by_cell(weight)[cell] * model.in_cell  # the errors of a cell sum to 0
    direct = float(model.starts @ v / n)
    value = direct + float(weight @ error / n)

    # TD's values come from the same rows, so the estimate is in the end a weighted sum of rewards.
    # Its weights are those with which as much leaves each state as arrives there.
    inflow = sum_by(log.next_state + 2, weight, log.n_states + 2)[2:]
    visits = model.visits(model.starts + gamma * inflow)
    weight += visits[log.state] * model.in_state
    weight /= n * log.row_weight

    # Taking the weights from open cases as fixed overstates the error. That makes up for the waits
    # which are longer than any that the log has seen.
    influence = weight * error
    influence[log.offsets[:-1]] += (v[decisions.first_states] - value) * (decisions.starts > 0) / n
    leverage = np.minimum(model.in_cell / log.row_weight, 1)
    return Score(decisions, value, influence, weight, error, leverage, direct, min(stopped / n, 1))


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
    log, products = decisions.log, np.empty(len(ratio))
    largest = np.zeros(log.n_states)
    np.maximum.at(largest, log.state, ratio)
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
