"""The steps of a log, seen as choices: what was tried where, and with what chance."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.transitions import Transitions
from tdkit.logs.log import OPEN, Log, sum_by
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
        self.action_names, n_actions = log.action_names, len(log.action_names)
        key = log.state.astype(np.int64) * n_actions + log.action
        pairs, self.pair = _numbered(key, log.next_state != OPEN, log.n_states * n_actions)
        self.state, self.action = np.divmod(pairs, n_actions)
        self.tries = self.by_pair(np.where(self.weight > 0, log.row_weight, 0))

    def by_pair(self, values: Floats) -> Floats:
        return sum_by(self.pair, values, len(self.state))[: len(self.state)]

    def by_state(self, values: Floats) -> Floats:
        return sum_by(self.log.state, values, self.log.n_states)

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
        """Of each row: as logged, or else estimated by `share`."""
        if self.log.propensity is None:
            return self.at_rows(divided(1.0, self.share))
        return 1 / self.log.propensity

    @cached_property
    def starts(self) -> Floats:
        """The weight of each episode, or 0 if it starts in a dead end."""
        return np.where(self.markov.dead_ends[self.first_states], 0, self.log.weight)

    @cached_property
    def first_states(self) -> Ints:
        return self.log.state[self.log.offsets[:-1]]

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
        correction = replace(self.log, reward=self.weight / self.log.row_weight, attributes=None)
        log = replace(replace(self.log, attributes=None).take(episodes), weight=weight)
        return Decisions(log, self.markov, correction.take(episodes).reward * log.row_weight)

    def in_one_state(self) -> "Decisions":
        """As if nothing told the states apart."""
        log = self.log.renumbered(np.zeros(self.log.n_states, int), self.log.state_names[:1])
        return Decisions(log, Markov(log, self.gamma), self.weight)

    def name_pair(self, state: int, action: int) -> str:
        return f"{self.action_names[int(action)]!r} in {self.log.state_names[int(state)]!r}"

    def name_states(self, states: Ints) -> str:
        return some([repr(name) for name in self.log.state_names[states[:_NAMED]]], len(states))


def some(names: list[str], total: int) -> str:
    """The first few of `total` things, for a message."""
    rest = total - len(names[:_NAMED])
    return ", ".join(names[:_NAMED]) + (f" and {rest:,} more" if rest else "")


def divided(top: Floats | float, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def _numbered(keys: Ints, used: Mask, size: int) -> tuple[Ints, Ints]:
    """The distinct keys in use, and each one's place among them. Others come after the last."""
    if size <= len(keys):  # counting is quicker than sorting
        seen = np.bincount(keys[used], minlength=size) > 0
        distinct, place = np.flatnonzero(seen), (seen.cumsum() - 1)[keys]
    else:
        distinct, place = np.unique(keys[used], return_inverse=True)
        place, found = np.empty(len(keys), np.int64), place
        place[used] = found
    place[~used] = len(distinct)
    return distinct, place
