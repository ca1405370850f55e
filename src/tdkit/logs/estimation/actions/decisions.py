"""The steps of a log, seen as choices: what was tried where, and with what chance."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.estimation.actions.counting import divided, numbered, totals
from tdkit.logs.estimation.actions.propensities import stratify
from tdkit.logs.estimation.limits import Limits
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.transitions import Transitions
from tdkit.logs.log import NO_ACTION, OPEN, Log, sum_by
from tdkit.mdp import Chain

FEWEST_EPISODES = 20  # with fewer, each step has to count as an independent sample
_NAMED = 3


class Decisions:
    """A *pair* is a state and an action that was taken in it. Pairs are in order of state.

    `weight` is each row's, corrected for open cases. It is 0 for a row that shows no outcome.
    """

    def __init__(self, log: Log, markov: Markov, weight: Floats | None = None) -> None:
        assert log.action is not None
        assert log.action_names is not None
        self.log, self.markov, self.gamma = log, markov, markov.gamma
        self.weight = markov.waits.weight if weight is None else weight
        strata = stratify(log, self.weight) if log.propensity is None else None
        self.propensity = strata.propensity if strata else log.propensity
        self.confounders = strata.confounders if strata else ()
        self.action_names, n_actions = log.action_names, len(log.action_names)
        key = log.state.astype(np.int64) * n_actions + log.action
        pairs, self.pair = numbered(key, log.next_state != OPEN, log.n_states * n_actions)
        self.state, self.action = np.divmod(pairs, n_actions)
        self.tries = self.by_pair(np.where(self.weight > 0, log.row_weight, 0))

    def by_pair(self, values: Floats, factors: Floats | None = None) -> Floats:
        return totals(self.pair, len(self.state) + 1, values, factors)[:-1]

    def by_state(self, values: Floats, factors: Floats | None = None) -> Floats:
        return totals(self.log.state, self.log.n_states, values, factors)

    def over_actions(self, per_pair: Floats | Mask) -> Floats:
        """The total in each state."""
        return sum_by(self.state, np.asarray(per_pair, float), self.log.n_states)

    def at_rows(self, per_pair: np.ndarray) -> np.ndarray:
        return np.append(per_pair, np.zeros(1, per_pair.dtype))[self.pair]

    @cached_property
    def share(self) -> Floats:
        """How often each pair's action was the one taken in its state."""
        total = self.by_pair(self.weight)
        return divided(total, self.over_actions(total)[self.state])

    @cached_property
    def inverse_propensity(self) -> Floats:
        """Of each row: as logged or found from the attributes, or else estimated by `share`."""
        if self.propensity is None:
            return self.at_rows(divided(1.0, self.share))
        return 1 / self.propensity

    @cached_property
    def withheld(self) -> Floats:
        """For each pair, the share of its state's rows in strata that never got its action."""
        if not self.confounders:
            return np.zeros(len(self.state))
        offered = self.by_pair(self.weight * self.inverse_propensity)
        return (1 - divided(offered, self.by_state(self.weight)[self.state])).round(9)

    def fair(self, weight: Floats, tries: Floats) -> tuple[Floats, Floats]:
        """Weights that undo whatever else drove the choices, and the `tries` they are worth."""
        if self.propensity is None and not self.has_waiting_cases:
            return weight, tries
        fair = weight if self.propensity is None else weight * self.inverse_propensity
        return fair, divided(
            self.by_pair(fair) ** 2, self.by_pair(fair, fair / self.log.row_weight)
        )

    def share_into(self, states: Mask) -> Floats:
        """For each pair, the share of its steps that lead to those states."""
        if not states.any():
            return np.zeros(len(self.state))
        weight, enters = self.log.row_weight, np.append(states, [False, False])[self.log.next_state]
        return divided(self.by_pair(weight * enters), self.by_pair(weight))

    @cached_property
    def starts(self) -> Floats:
        """The weight of each episode, or 0 if it starts in a dead end."""
        return np.where(self.markov.dead_ends[self.first_states], 0, self.log.weight)

    @cached_property
    def acts(self) -> Mask:
        """The states in which anything was decided. In the others, a policy has no say."""
        is_named = (self.action_names != NO_ACTION).to_numpy()
        return self.over_actions(is_named[self.action]) > 0

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.log)

    @cached_property
    def first_states(self) -> Ints:
        return self.log.state[self.log.offsets[:-1]]

    @property
    def has_waiting_cases(self) -> bool:
        """Whether open cases pass their weight to the steps that took as long."""
        return self.log.lasted is not None and len(self.log.open_rows) > 0

    @property
    def has_few_episodes(self) -> bool:
        return self.log.weight.sum() < FEWEST_EPISODES

    @cached_property
    def can_end(self) -> Mask:
        """The states that are not among those which the logged behaviour circles in for ever."""
        return ~Chain(self.markov.moves.chain(self.log.n_states, self.gamma)).endless[:-1]

    def chain(self, weight: Floats) -> Chain:
        """The model of a policy that takes each logged step in proportion to `weight`."""
        moves = Transitions.of(self.log, self.log.state, weight)
        return Chain(moves.chain(self.log.n_states, self.gamma))

    def loops(self, chain: Chain) -> Mask:
        """The states in which a policy circles for ever, though the logged behaviour did not."""
        endless = chain.endless[:-1] & ~self.markov.dead_ends
        return endless & self.can_end if endless.any() else endless

    @property
    def must_end(self) -> bool:
        """Whether a policy that never ends has no value worth reporting."""
        return self.gamma == 1 or self.log.reading.measure == "time"

    def repeated(self, episodes: Ints, weight: Floats) -> "Decisions":
        """Those episodes, each of which stands for `weight` of them."""
        plain = replace(self.log, attributes=None, propensity=self.propensity)
        correction = replace(plain, reward=self.weight / plain.row_weight)
        log = replace(plain.take(episodes), weight=weight)
        return Decisions(log, self.markov, correction.take(episodes).reward * log.row_weight)

    def in_one_state(self) -> "Decisions":
        """As if nothing told the states apart."""
        log = self.log.renumbered(np.zeros(self.log.n_states, int), self.log.state_names[:1])
        return Decisions(log, Markov(log, self.gamma), self.weight)

    def name_actions(self, states: Ints, actions: Ints) -> str:
        names = self.action_names[actions[:_NAMED]], self.log.state_names[states[:_NAMED]]
        return some([f"{a!r} in {state!r}" for a, state in zip(*names, strict=True)], len(states))

    def name_pairs(self, pairs: Ints) -> str:
        return self.name_actions(self.state[pairs], self.action[pairs])

    def name_states(self, states: Ints) -> str:
        return some([repr(name) for name in self.log.state_names[states[:_NAMED]]], len(states))


def some(names: list[str], total: int) -> str:
    """The first few of `total` things, for a message."""
    rest = total - len(names[:_NAMED])
    return ", ".join(names[:_NAMED]) + (f" and {rest:,} more" if rest else "")
