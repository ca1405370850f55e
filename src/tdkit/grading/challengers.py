"""Looking for a policy that beats a learned one, with nothing but the simulator and its values.

Many tactics are tried briefly. The most promising then play again on fresh draws, so that having
been picked does not flatter them.
"""

import contextlib
import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdkit.errors import InputError
from tdkit.grading.comparison import Duel, lower_bound
from tdkit.grading.compiled_play import CompiledPlayer
from tdkit.grading.lookahead import GREEDY, RANDOM, TACTIC, Lookahead, Tactic
from tdkit.grading.play import Draws, Played, Task, TooMuchWork
from tdkit.grading.rollouts import affordable
from tdkit.policies.policy import Policy
from tdkit.worlds.world import World

_MOST_CONSTANTS = 16
_ON_VALUES = (2, 1), (12, 1), (64, 1), (8, 4)  # samples and depth
_BY_ROLLOUTS = (4, 16), (32, 4)
_MOST_EPISODES, _LONGEST_REPLICATION = 50_000, 250_000
_TRIAL_REPLICATIONS, _FINAL_REPLICATIONS = 4, 12
_LEAST_DISCOUNT = 0.1
_PROMISE_RISK = 0.3
# A tactic may lead the simulator where its code fails, and that says nothing about the policy.
_NO_CONTEST = TooMuchWork, InputError


def can_challenge(world: World) -> bool:
    """In a game the other player would change too, and only a simulator can be asked what if."""
    is_simulator = world.state_dtype is not None and not world.is_live
    return is_simulator and world.n_actions > 1 and not world.two_players


class Tactician(CompiledPlayer):
    """Plays a learned policy, or any tactic on its values, with one compiled kernel."""

    def __init__(self, task: Task, policy: Policy, seed: int) -> None:
        self._tactic = np.array([Tactic()], TACTIC)
        super().__init__(
            task, policy, seed, functools.partial(Lookahead.create, task, self._tactic)
        )

    def play(self, draws: Draws, most: float = math.inf, tactic: Tactic | None = None) -> Played:
        self._tactic[0] = tactic or Tactic()
        return super().play(draws, most)


@dataclass(frozen=True)
class _Challenger:
    tactician: Tactician
    tactic: Tactic

    def play(self, draws: Draws, most: float = math.inf) -> Played:
        return self.tactician.play(draws, most, self.tactic)


def challenge(
    tactician: Tactician, value: float, seed: int, work: float, has_peers: bool
) -> dict[str, Played]:
    """What the best challengers earn, by their descriptions. `value` is that of the policy.

    If it `has_peers`, it is the best of several runs, and so a challenger itself.
    """
    world, is_average = tactician.task.world, tactician.task.objective.is_average
    constants = np.unique(np.linspace(0, world.n_actions - 1, _MOST_CONSTANTS).round()).astype(int)
    simple = [Tactic(base) for base in (*constants.tolist(), RANDOM)]
    rate = value if is_average else 0.0
    plain = _tried(tactician, simple, seed, 0.15 * work)
    # A simple rule that is poor by itself can still be a good one to look ahead with.
    bases = [GREEDY, *(each.tactic.base for each in plain[:1])]
    clever = [Tactic(GREEDY, *effort, True, rate) for effort in _ON_VALUES]
    clever += [Tactic(base, *effort, False, rate) for base in bases for effort in _BY_ROLLOUTS]
    first, second = (
        tried[0].tactic if tried and tried[0].gain > 0 else None
        for tried in (plain, _tried(tactician, clever, seed, 0.45 * work))
    )
    found, first = {}, first or (Tactic() if has_peers else None)
    for tactic, share in (first, 0.1 * work), (second, 0.3 * work):
        if tactic:
            draws = _within_reach(tactician, seed, "final", _FINAL_REPLICATIONS, share)
            with contextlib.suppress(*_NO_CONTEST):
                played = affordable(_Challenger(tactician, tactic), draws, share, gives_up=True)
                found[_describe(tactic, world)] = played
    return found


class _Promise(NamedTuple):
    gain: float  # on the policy, by a slightly cautious estimate
    value: float
    tactic: Tactic


def _tried(tactician: Tactician, tactics: list[Tactic], seed: int, work: float) -> list[_Promise]:
    """Those that could be played in their share of the work, with the most promising first."""
    share = work / (len(tactics) + 1)
    draws = _within_reach(tactician, seed, "trial", _TRIAL_REPLICATIONS, share)

    @functools.cache
    def own(count: int, length: int) -> np.ndarray:
        return tactician.play(replace(draws[:count], length=length)).samples

    promises = []
    for tactic in tactics:
        with contextlib.suppress(*_NO_CONTEST):
            played = affordable(_Challenger(tactician, tactic), draws, share, gives_up=True)
            duel = Duel(played, own(len(played.draws), played.draws.length), 0.0)
            if duel.is_sound:
                gain = lower_bound(duel.gains, _PROMISE_RISK)
                promises.append(_Promise(gain, played.samples.mean(), tactic))
    return sorted(promises, reverse=True)


def _within_reach(
    tactician: Tactician, seed: int, name: str, replications: int, work: float
) -> Draws:
    """Draws that the policy itself can play in about this much work."""
    objective = tactician.task.objective
    if objective.is_average:
        pilot = tactician.play(Draws.of(seed, "pilot", 1, 1000))
        length = int(np.clip(1000 * work / pilot.work / replications, 1000, _LONGEST_REPLICATION))
        return Draws.of(seed, name, replications, length)
    least = _LEAST_DISCOUNT * objective.is_discounted
    pilot = tactician.play(replace(Draws.of(seed, "pilot", 4), least_discount=least))
    count = int(np.clip(4 * work / pilot.work, 10, _MOST_EPISODES))
    return replace(Draws.of(seed, name, count), least_discount=least)


def _describe(tactic: Tactic, world: World) -> str:
    """As the subject of a sentence."""
    if tactic.samples:
        steps = "one step" if tactic.depth == 1 else f"{tactic.depth} steps"
        return f"looking {steps} ahead"
    if tactic.base < 0:
        return "the best run" if tactic.base == GREEDY else "acting at random"
    nearest = ", or the nearest legal one," * world.masked
    return f"always taking action {world.actions.label(tactic.base)!r}{nearest}"
