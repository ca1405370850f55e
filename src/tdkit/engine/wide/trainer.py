"""One round of training: walk, back up, adjust the scales, and descend."""

import math

import numpy as np

from tdkit.engine.divergence import Diverged
from tdkit.engine.setup import Setup
from tdkit.engine.wide.backups import GAP, SAMPLE, Targets, back_up
from tdkit.engine.wide.crowd import Crowd, Pace, Team
from tdkit.engine.wide.descent import Optimiser
from tdkit.engine.wide.frontier import Frontier
from tdkit.engine.wide.imitation import Teacher
from tdkit.engine.wide.scales import Scales
from tdkit.engine.wide.walkers import (
    FREE,
    KEPT,
    LONGEST,
    MAIN,
    PER_SHARD,
    SHARDS,
    STAY,
    UNBORN,
    WALKER,
    Manner,
)
from tdkit.jit import Memory
from tdkit.stores.network import BEST, NetworkStore, numbers_in
from tdkit.worlds.world import Guide

_STEP_SIZE = 5e-3
_HEAD_START = 48  # rounds, for a policy that begins as a rule of thumb
_SCOUTS_LENIENCY = 2
_LEAST_EPSILON = 0.02
_DOUBTED = 4  # so many times as far below the median value as the lower quartile is
_OVERFLOW = f"The values diverged to infinity or NaN; keep rewards and states within bounds. {KEPT}"


class Trainer:
    """It keeps nothing from one round to the next, except in the memory."""

    def __init__(self, setup: Setup, store: NetworkStore, run: Memory) -> None:
        self.setup, self.best = setup, store.network(run, BEST)
        self.network, self.mean = store.network(run, "learner"), store.network(run, "mean")
        arrays = (array[0, ...] for array in self.arrays(setup, store, run))
        self._record, gauge, self._best_gauge, moments, count, walkers, places, *frontier = arrays
        self.scales, self._frontier = Scales(self.network, gauge), Frontier(*frontier)
        self._crowd = Crowd(setup, self.network, walkers, places)
        self._optimiser, shape = (
            Optimiser(self.network, moments, count),
            (SHARDS, PER_SHARD, LONGEST),
        )
        self._targets = Targets(np.zeros(shape, SAMPLE), np.zeros((*shape, store.columns), GAP))

    @staticmethod
    def arrays(setup: Setup, store: NetworkStore, memory: Memory) -> list[np.ndarray]:
        dtype, shape = setup.world.state_dtype, (SHARDS, PER_SHARD)
        assert dtype is not None
        for name in BEST, "learner", "mean":
            store.arrays(memory, name)
        return [
            # The best network's own offset is the objective's. This is the one it was trained with.
            memory.record(
                "trainer",
                rounds=np.int64,
                head_start=np.int64,
                averaged=np.int64,
                best_offset=float,
            ),
            Scales.array(memory, "gauge"),
            Scales.array(memory, "best.gauge"),
            *Optimiser.arrays(memory, store.sizes),
            memory.array("walkers", shape, WALKER, np.array((UNBORN, FREE), WALKER)),
            memory.array("places", (*shape, 2), dtype),
            *Frontier.arrays(memory, dtype),
        ]

    @property
    def rounds(self) -> int:
        return int(self._record["rounds"])

    def initialise(self, rng: np.random.Generator) -> None:
        self._record["head_start"] = _HEAD_START * bool(self.setup.baselines)
        self.network.randomise(rng)
        self.scales.initialise()
        self._optimiser.initialise()
        self.average(False)
        self.keep()

    def average(self, goes_on: bool) -> None:
        """Add the network to its `mean` over the latest rounds, or start that afresh."""
        self._record["averaged"] = count = 1 + goes_on * int(self._record["averaged"])
        if goes_on:
            self.mean.move_towards(self.network, 1 / count)
        else:
            self.mean.take(self.network)

    def keep(self) -> None:
        """Take the mean as the best."""
        self.best.take(self.mean)
        self._record["best_offset"], self._best_gauge[...] = (
            self.scales.terms.offset,
            self.scales.gauge,
        )
        is_relative = self.setup.objective.is_average
        self.best.outputs["offset"] = 0 if is_relative else self.scales.offset_at(self._true_rate)

    def go_back(self) -> None:
        """Train on from the best network."""
        self.network.take(self.best)
        self.network.outputs["offset"] = self._record["best_offset"]
        self.scales.gauge[...], self._crowd.walkers["age"] = self._best_gauge, UNBORN
        self._optimiser.initialise()
        self._frontier.rewards[:] = np.nan

    def round(
        self, team: Team, pace: Pace, vigour: float, rng: np.random.Generator, rule: Guide | None
    ) -> int:
        """`vigour` scales the step size. It imitates any `rule`. Returns the steps."""
        scales, crowd, rounds = self.scales, self._crowd, self.rounds
        scales.discount_at(max(self._true_rate, 1 / (self._horizon * scales.duration)))
        self._frontier.send_out(crowd, pace, -math.expm1(-scales.terms.rate * scales.duration), rng)
        steps = self._walk(team, pace, teacher := Teacher(rule) if rule else None, rng)
        states, samples, gaps = map(pace.used, (crowd.log.states, *self._targets))
        if not np.isfinite(samples["error"] + samples["gap_error"]).all():
            raise Diverged(_OVERFLOW)
        trust, states = self._trust(pace, samples), _flat(states)
        targets, numbers = Targets(_flat(samples), _flat(gaps)), numbers_in(states)
        if teacher:
            teacher.correct(states[:, MAIN], targets, scales.terms.gap)
        drift = max(1 / (1 + rounds) ** 2, 0.1 * vigour * min(1, 50 / (1 + rounds)))
        scales.fit_inputs(numbers, trust[:, :2], drift)
        lesson = scales.lesson(numbers, targets, trust, rounds)
        if not self._optimiser.learn(lesson, _STEP_SIZE * vigour, rng):
            raise Diverged(_OVERFLOW)
        walked = trust[:, 0].reshape(samples.shape)
        self._frontier.call_in(crowd, pace, samples, walked, self._leniency, rng)
        self._record["rounds"] += 1
        return steps

    @property
    def _true_rate(self) -> float:
        return -math.log(max(self.setup.objective.gamma, 1e-300))

    @property
    def _age(self) -> int:
        """The rounds that the horizon and exploration go by."""
        return self.rounds + int(self._record["head_start"])

    @property
    def _horizon(self) -> float:
        """In steps. A short one keeps values tame while the policy is still bad."""
        longest = 20 * (self.setup.world.time_limit or math.inf)
        return min(4 + (self._age / 7) ** 2, longest)

    @property
    def _leniency(self) -> float:
        """At first a terrible state is the policy's fault. Later it is part of the problem."""
        return 0.25 * 2 ** min(self.rounds / 18, 100)

    def _walk(
        self, team: Team, pace: Pace, teacher: Teacher | None, rng: np.random.Generator
    ) -> int:
        terms, rngs = self.scales.terms, rng.spawn(SHARDS)
        epsilon = max(_LEAST_EPSILON, 1 / (1 + (self._age / 6) ** 2))
        manner = Manner(2, terms.temperature / terms.gap, epsilon, int(2 * self._horizon))

        def walk(number: int) -> int:
            shard = self._crowd.shards[number]
            steps, stride = 0, 1 if teacher else pace.moves
            for first in range(0, pace.moves, stride):
                if teacher:
                    teacher.lead(shard)
                steps += shard.walk(
                    pace.walkers, range(first, first + stride), manner, rngs[number]
                )
            back_up(shard.log, *pace, terms, Targets(*(each[number] for each in self._targets)))
            return steps

        if not teacher:
            return sum(team.map(walk))
        steps = sum(map(walk, range(SHARDS)))  # the user's rule may not be fit for threads
        self._crowd.walkers["habit"] = FREE
        return steps

    def _trust(self, pace: Pace, samples: np.ndarray) -> np.ndarray:
        """How much each move counts: for the value, the difference from the twin's, and the gaps.

        Errors in states far worse than the usual ones would drown all the others.
        """
        own, twins = samples["value"], samples["twin_value"]
        values = np.stack([own, np.minimum(own, twins), own], axis=-1)
        usual = samples[:, pace.usual]
        low, middle = np.quantile(usual["value"], [0.25, 0.5])
        width = max(middle - low, _DOUBTED * np.median(abs(usual["reward"])))
        below = np.maximum(middle - values, 0) / (_DOUBTED * width or math.inf)
        below[:, : pace.scouts] /= min(self._leniency, _SCOUTS_LENIENCY)
        below[:, pace.scouts :] /= self._leniency
        habits = self._crowd.walkers["habit"][:, : pace.walkers, None, None]
        # Values are learned along the policy's own paths, where they cannot feed on their errors.
        counts = (habits == FREE) | ((habits == STAY) & [False, False, True])
        return np.asarray(counts / (1 + below**2) ** 2).reshape(-1, 3)


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[3:])
