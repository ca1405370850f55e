"""Choosing how to derive a model: exactly if the draws allow it, and otherwise by sampling."""

import contextlib
import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit.identity.fingerprint import TRANSIENT
from tdkit.jit.identity.imprint import OwnCode
from tdkit.mdp import MDP, Objective
from tdkit.worlds.derived.survey import Draws, Limits, NeedsSamples, Survey, TooLarge
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.world import World

Result = TypeVar("Result")
# Work that yields the number of steps taken so far, now and then, and returns a result.
Job = Generator[int, None, Result]

REPLICATES = 8
_SEEDS = range(REPLICATES)
TRAINING_STEPS = 420_000_000
_SLOWDOWN = 1000  # how many compiled steps take as long as one that is left as Python
_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 2048  # in each replicate
_SMALL_TREE, _MIXED_TREE = 256, 16  # replays of a pair that are worth it alone, and per sample
_FIRST_LOOK = 2**21
_SAMPLE_COST = 4  # a sampled draw is slower than a listed one, and the replicates repeat it
_ASKING_AT_ALL = 10_000  # what one call of a policy in Python costs, in steps
_ROUGH_SAMPLES, _MOST_STRAYS = 16, 0.2


class Follower(NamedTuple):
    """A policy."""

    shares: Callable[[Keys, Mask], Floats]  # each action's chance in some states, given the legal
    cost: int  # of asking it about one state, in steps


@dataclass(frozen=True, eq=False)
class Derived:
    """A simulator's model, whose states are numbered in the order of `keys`."""

    world: World
    model: MDP
    keys: np.ndarray
    cut: float  # the most chance that any row has lost to the cutting of tails
    samples: int  # for each state and action, or 0 if the model is exact
    steps: int
    shares: Floats | None  # of the policy that it follows, which is all that it has rows for
    again: Callable[[int], "Derived"]  # one replicate of a sampled model, by its number

    @cached_property
    def states(self) -> Keys:
        """The same states in sorted order."""
        return Keys.of(self.world, self.keys)

    @cached_property
    def order(self) -> Ints:
        """The model's number of each of `states`."""
        return self.states.numbers.argsort()

    def numbers_of(self, keys: np.ndarray) -> Ints:
        """In the model, which must have them all."""
        return self.order[self.states.find(keys)]

    def replicates(self) -> Iterator["Derived"]:
        """Independent models, each from a share of its samples."""
        return map(self.again, range(REPLICATES * bool(self.samples)))


def finish(job: Job[Result]) -> Result:
    """Do all of the work."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            return end.value


def limits_for(steps: int) -> Limits:
    """Of a job that is worth so many steps."""
    return Limits(500_000, 30_000_000, min(steps, TRAINING_STEPS))


def usual(world: World, steps: float) -> int:
    """As many steps of `world` as take about as long as so many compiled ones."""
    return int(steps if world.compiled else steps / _SLOWDOWN)


def obstacle(world: World) -> str | None:
    """Why no model can be derived, whatever the effort, as the end of a sentence."""
    if world.state_dtype is None or world.is_live:
        return world.reason or "it is no simulator"
    if world.two_players:
        return "it has two players"
    return "its states are continuous" if world.continuous else None


def derive(
    world: World,
    objective: Objective | None,
    limits: Limits,
    policy: Follower | None = None,
    keep: bool = True,
) -> Job[Derived]:
    """The model of all that can be reached, or that `policy` reaches. It may serve one objective.

    With `keep`, the latest whole model stays in memory for the next call.

    Raises:
        TooLarge: with the cause.
    """
    if cause := obstacle(world):
        raise TooLarge(cause)
    gamma = objective.gamma if objective and world.timed else 0.0
    code = [OwnCode(each).digest for each in world.code.values()]
    # Code that is left as Python may read anything.
    is_known = code and world.compiled and not policy and TRANSIENT not in str(code)
    key = (code, world.name, gamma) if is_known else None
    if (known := _latest.recall(key, limits)) is None:
        deriving = _Deriving(world, gamma, limits, policy)
        try:
            known = yield from deriving.best()
        except TooLarge as error:
            known = TooLarge(str(error), deriving.steps)  # without the frames and their arrays
        _latest.keep(key if keep else None, limits, known)
    if isinstance(known, TooLarge):
        raise TooLarge(str(known), known.steps)
    return replace(known, world=world)


class _Latest:
    """Training and its report ask for the same model, one after the other."""

    _entry: tuple[object, Limits, Derived | TooLarge] | None = None

    def recall(self, key: object, limits: Limits) -> Derived | TooLarge | None:
        """Only what deriving it again would give."""
        if key is None or not (entry := self._entry):
            return None
        known, old, found = entry
        if isinstance(found, TooLarge):
            holds = old.states >= limits.states and old[1:] == limits[1:]
        else:
            same_draws = old.steps == limits.steps or not found.samples
            needs = len(found.keys), len(found.model.next_state), found.steps
            holds = same_draws and all(map(operator.le, needs, limits))
        if known == key and holds:
            return found
        self._entry = None  # so that two are never in memory together
        return None

    def keep(self, key: object, limits: Limits, found: Derived | TooLarge) -> None:
        if key is not None:
            self._entry = key, limits, found


_latest = _Latest()


class _Deriving:
    def __init__(self, world: World, gamma: float, limits: Limits, policy: Follower | None) -> None:
        world.check_code(None, None)
        self._world, self._gamma, self._limits, self._policy = world, gamma, limits, policy
        self.steps = 0

    def best(self) -> Job[Derived]:
        exact = self._survey(Draws.exact())
        replays = None  # of a state and action, as long as they can all be listed
        with contextlib.suppress(NeedsSamples):
            if derived := (yield from self._close(exact, _FIRST_LOOK)):
                return derived
            replays = exact.steps / max(1, exact.n_pairs)
            if replays <= _SMALL_TREE:
                return (yield from self._whole(exact))
        # How much each state and action can have depends on how many there are.
        seeds = range(REPLICATES, REPLICATES + 1)
        rough = yield from self._whole(self._survey(Draws.sampled(_ROUGH_SAMPLES, False, seeds)))
        each = (self._limits.steps - self.steps) / (pairs := rough.model.legal.sum())
        if replays and replays < each:
            with contextlib.suppress(NeedsSamples):
                return (yield from self._whole(exact))
        derived = yield from self._sampled(min(each, TRAINING_STEPS / pairs) / _SAMPLE_COST)
        if (derived.states.find(rough.keys) < 0).mean() > _MOST_STRAYS:
            raise TooLarge("fresh draws keep reaching new states")
        return derived

    def _sampled(self, each: float) -> Job[Derived]:
        """With about `each` steps for a pair. Listing the discrete draws catches rare events."""
        probe = self._survey(Draws.sampled(2, True, range(1)))
        replays = np.inf
        with contextlib.suppress(NeedsSamples):
            yield from self._close(probe, min(_FIRST_LOOK, self._limits.steps // 16))
            replays = probe.steps / max(1, 2 * probe.n_pairs)
        lists = replays <= min(_MIXED_TREE, each / (16 * REPLICATES))
        affordable = each / REPLICATES / (max(1, replays) if lists else 1)
        count = 2 ** int(np.log2(np.clip(affordable, _FEWEST_SAMPLES, _MOST_SAMPLES)))
        if lists:
            with contextlib.suppress(NeedsSamples):
                return (yield from self._whole(self._survey(Draws.sampled(count, True, _SEEDS))))
        return (yield from self._whole(self._survey(Draws.sampled(count, False, _SEEDS))))

    def _survey(self, draws: Draws) -> "_Followed":
        return _Followed(self._world, self._gamma, draws, self._limits)

    def _whole(self, survey: "_Followed") -> Job[Derived]:
        derived = yield from self._close(survey, None)
        assert derived
        return derived

    def _close(self, survey: "_Followed", pause: int | None) -> Job[Derived | None]:
        """Expand all that can be reached; or give None once it has taken `pause` steps."""
        others = self.steps - survey.cost
        survey.limits = self._limits._replace(steps=self._limits.steps - others)
        try:
            for _ in survey.close(self._policy):
                yield others + survey.cost
                if pause is not None and survey.steps >= pause and survey.n_expanded:
                    return None
        finally:
            self.steps = others + survey.cost
        samples = survey.draws.samples * survey.is_sampled
        shares = np.concatenate(survey.shares) if self._policy else None
        found = survey.model(), survey.keys, survey.cut, samples, self.steps, shares
        return Derived(self._world, *found, self._replicator(samples, survey.draws.lists))

    def _replicator(self, samples: int, lists: bool) -> Callable[[int], Derived]:
        def again(seed: int) -> Derived:
            self.steps, draws = 0, Draws.sampled(samples // REPLICATES, lists, _SEEDS[seed:][:1])
            return finish(self._whole(self._survey(draws)))

        return again


class _Followed(Survey):
    """It expands states in the order that they were found, with the actions that a policy takes."""

    def __init__(self, world: World, gamma: float, draws: Draws, limits: Limits) -> None:
        super().__init__(world, gamma, draws, limits)
        self.shares: list[Floats] = []
        self._asked = self._asking = 0

    @property
    def cost(self) -> int:
        """In steps."""
        return self.steps + self._asking

    def close(self, policy: Follower | None) -> Iterator[None]:
        """It can be left at any yield, and called again."""
        yield from self.begin()
        if policy is None:
            yield from self.expand()
        while policy and self.n_expanded < self.n_found:
            if self.n_expanded == self._asked:
                first, self._asked = self._asked, self.n_found
                self._asking += usual(
                    self.world, _ASKING_AT_ALL + policy.cost * (self._asked - first)
                )
                if self.cost > self.limits.steps:
                    raise TooLarge("it has too many states to ask the policy about")
                keys, legal = self.keys[first:], self.legal[first:]
                self.shares.append(shares_in(policy, self.world, keys, legal))
            order = np.arange(self.n_expanded, self._asked)
            yield from self.expand(order, self.shares[-1][-len(order) :] > 0)
            yield


def shares_in(policy: Follower, world: World, keys: np.ndarray, legal: Mask) -> Floats:
    """What `policy` does in these states, which are in any order."""
    states = Keys.of(world, keys)
    return policy.shares(states, legal[states.numbers.argsort()])[states.numbers]
