"""A learned model that replays each outcome as often as it has happened."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tdkit.jit import Record, Tape, i64, inline, u64
from tdkit.methods.allocator import STATE, RuleAllocator
from tdkit.methods.differential import RewardRate
from tdkit.methods.step import Step
from tdkit.values import State
from tdkit.values.protocols import Rng

Fields = Mapping[str, object]
_WHOLE, _NONE = np.int64, -1
_NO_MORE: Fields = {}


class Outcome(NamedTuple):
    next_state: State
    reward: float
    discount: float


class AsGiven(NamedTuple):
    """Keeps the mean of an outcome's rewards."""

    def add(self, outcome: Record, reward: float) -> None:
        outcome.reward += (reward - outcome.reward) / outcome.count

    def replayed(self, outcome: Record) -> float:
        return outcome.reward


class Recharged(NamedTuple):
    """Keeps the mean reward and duration apart, to charge for the time at the latest rate."""

    rate: RewardRate

    def add(self, outcome: Record, reward: float) -> None:
        now = self.rate.now
        if outcome.count == 1:
            outcome.duration = 0.0
        outcome.reward += (reward + now.charge - outcome.reward) / outcome.count
        outcome.duration += (now.duration - outcome.duration) / outcome.count

    def replayed(self, outcome: Record) -> float:
        return outcome.reward - self.rate.working.over(outcome.duration)


class SampleModel(NamedTuple):
    """Each pair has a linked list of outcomes: a next state or an ending, with their means."""

    pairs: Tape
    outcomes: Tape
    numbers: np.ndarray  # each pair's place in `pairs`, counted from 1
    rewards: AsGiven | Recharged

    @classmethod
    def create(
        cls, allocator: RuleAllocator, of_pairs: Fields = _NO_MORE, of_outcomes: Fields = _NO_MORE
    ) -> "SampleModel":
        """With any more fields that its owner keeps in the records."""
        pair = {"state": STATE, "action": _WHOLE, "count": _WHOLE, "newest": _WHOLE, **of_pairs}
        outcome = {"next_state": STATE, "discount": float, "reward": float, **of_outcomes}
        outcome |= {"duration": float} if allocator.rate else {}
        return cls(
            allocator.tape(".pairs", **pair),
            allocator.tape(".outcomes", **outcome, count=_WHOLE, older=_WHOLE),
            allocator.table(".numbers", np.uint32),
            Recharged(allocator.rate) if allocator.rate else AsGiven(),
        )

    def add(self, step: Step) -> tuple[int, int]:
        """Returns the places of its pair and its outcome."""
        pair = self.pairs.at(at_pair := self._pair(step))
        outcome = self.outcomes.at(at_outcome := self._outcome(pair, step))
        pair.count += 1
        outcome.count += 1
        self.rewards.add(outcome, step.reward)
        if step.discount != outcome.discount:  # as it is where durations vary
            outcome.discount += (step.discount - outcome.discount) / outcome.count
        return at_pair, at_outcome

    def any_pair(self, rng: Rng) -> Record:
        return self.pairs.at(rng.integers(self.pairs.size()))

    def any_outcome(self, pair: Record, rng: Rng) -> Outcome:
        outcome = self.outcomes.at(pair.newest)
        if outcome.older != _NONE:
            left = rng.integers(pair.count)
            while left >= outcome.count:
                left -= outcome.count
                outcome = self.outcomes.at(outcome.older)
        return Outcome(outcome.next_state, self.rewards.replayed(outcome), outcome.discount)

    def _pair(self, step: Step) -> int:
        if not self.numbers[step.state, u64(step.action)]:
            pair = self.pairs.append()
            pair.state, pair.action, pair.count, pair.newest = step.state, step.action, 0, _NONE
            self.numbers[step.state, u64(step.action)] = self.pairs.size()
        return i64(self.numbers[step.state, u64(step.action)]) - 1

    def _outcome(self, pair: Record, step: Step) -> int:
        index = pair.newest
        while index != _NONE:
            outcome = self.outcomes.at(index)
            if outcome.next_state == step.next_state and _is_alike(outcome.discount, step.discount):
                return index
            index = outcome.older
        outcome = self.outcomes.append()
        outcome.next_state, outcome.discount = step.next_state, step.discount
        outcome.reward, outcome.count, outcome.older = 0.0, 0, pair.newest
        pair.newest = self.outcomes.size() - 1
        return pair.newest


@inline
def _is_alike(discount: float, other: float) -> bool:
    """Whether both end the episode, keep the turn or pass it, however long they take."""
    return discount == other or np.sign(discount) == np.sign(other)
