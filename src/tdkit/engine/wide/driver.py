"""The course of a run: cycles of training that double in length, each ending in a check."""

import contextlib
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.divergence import Diverged
from tdkit.engine.rounds import Rounds, Stage
from tdkit.engine.setup import Setup
from tdkit.engine.wide.checks import Checker, Showing, mean_and_error
from tdkit.engine.wide.crowd import FULL_PACE, Pace, Team
from tdkit.engine.wide.trainer import Trainer
from tdkit.engine.wide.walkers import KEPT, LARGEST, SHARDS
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.jit.blas import single_threaded
from tdkit.stores.network import NetworkStore
from tdkit.worlds.world import World

_FIRST_CYCLE, _SHORT_COURSE, _LONG_COURSE = 64, 256, 1024  # in rounds
# By default, a run may take a long course within the first, or else a short one within the second.
_USUAL_STEPS, _MOST_STEPS, _MOST_STEPS_IN_PYTHON = 50_000_000, 200_000_000, 2_000_000
_AVERAGED = 0.2  # the last share of a cycle's rounds, whose weights are averaged
_TOLERANCE, _PATIENCE = 1e-3, 2  # a run stops after so many cycles in a row that change less
_MOST_DOUBT = 2e-3
_HOPELESS = 500  # rounds, after which a policy that runs away is the problem's fault
_VERY_LONG = 100_000  # steps, to tell a drift from a slow start


class Wide(Rounds):
    def default_budget(self) -> Budget:
        world = self.setup.world
        most = _MOST_STEPS if world.compiled else _MOST_STEPS_IN_PYTHON
        cost = FULL_PACE.steps(world) / (1 - _checking(world, FULL_PACE))
        usual = max(min(_LONG_COURSE * cost, _USUAL_STEPS), _SHORT_COURSE * cost)
        return Budget("steps", int(min(usual, most)), True)

    def allocate(self, budget: Budget, memory: Memory) -> None:
        if self.setup.initial.any():
            raise InputError(
                "A Network has no starting values; leave initial out, or give baseline=."
            )
        super().allocate(budget, memory)
        Trainer.arrays(self.setup, _store(self.setup), memory)
        _plan(memory)
        memory.bound("plan", 2**62, "cycles", "began", "ends")
        memory.bound("trainer", 2**62, "rounds")

    def compile(self, budget: Budget, memory: Memory, threads: int | None) -> None:
        Trainer(self.setup, _store(self.setup), memory.view(0, 1))

    def rounds(self, budget: Budget, run: Memory, threads: int) -> Iterator[Stage | None]:
        team = Team(threads if self.setup.world.compiled else 1)
        with single_threaded(), contextlib.closing(team):
            yield from _Course(self.setup, budget, run, team).cycles()


def _store(setup: Setup) -> NetworkStore:
    return cast(NetworkStore, setup.store)


def _checking(world: World, pace: Pace) -> float:
    """The share of steps that checks take. Unless steps are scarce, it is a fifth of the time."""
    tries = world.n_actions + 1
    return 1 - tries / (1.2 * tries + 2) if pace == FULL_PACE else 0.15


def _plan(memory: Memory) -> np.ndarray:
    """`ends` is 0 between cycles."""
    return memory.record("plan", cycles=np.int64, began=np.int64, ends=np.int64, stalls=np.int64)


class _Course:
    """In its first cycles, the network imitates each of the user's baselines in turn."""

    def __init__(self, setup: Setup, budget: Budget, run: Memory, team: Team) -> None:
        self.setup, self.budget, self.team, self.number = setup, budget, team, run.first
        [self.clock], [self.plan] = run.clock(), _plan(run)
        self.trainer, self.teachers = (
            Trainer(setup, _store(setup), run),
            [*setup.baselines.values()],
        )
        self.checker = Checker(setup, team, self.trainer.best, self.trainer.mean)
        self.pace = Pace.within(budget.total // _SHORT_COURSE, setup.world)
        self.round_steps = self.pace.steps(setup.world)
        self.checking = _checking(setup.world, self.pace)

    def cycles(self) -> Iterator[Stage | None]:
        if not self.trainer.rounds:
            self.trainer.initialise(self._rng(0))
        while self.plan["ends"] or self._begin_cycle():
            yield from self._train()
            yield from self._check()

    @property
    def _steps(self) -> int:
        return int(self.clock["steps"])

    @property
    def _is_imitating(self) -> bool:
        return bool(self.plan["cycles"] < len(self.teachers))

    @property
    def _thoroughness(self) -> float:
        """Below 1 for a cycle that is much shorter than all that went before it."""
        return min(1.0, float(3 * (self.plan["ends"] - self.plan["began"]) / self.plan["ends"]))

    def _rng(self, *purpose: int) -> np.random.Generator:
        """Draws depend on what they are for, so a resumed run goes just as an unbroken one."""
        return np.random.default_rng([*purpose, self.number, self.setup.seed])

    def _begin_cycle(self) -> bool:
        plan, left = self.plan, self.budget.total - self._steps
        length = int(_FIRST_CYCLE * self.round_steps / (1 - self.checking))
        is_over = plan["stalls"] >= _PATIENCE or left < self.budget.total // 6
        if left < 2 * self.round_steps or (self.budget.is_open and is_over):
            return False
        if self._is_imitating:
            length = min(length, left // (len(self.teachers) - int(plan["cycles"]) + 1))
        elif left < 1.8 * (length := max(length, self._steps)):
            length = left
        plan["began"], plan["ends"] = self._steps, self._steps + max(length, 2 * self.round_steps)
        return True

    def _train(self) -> Iterator[None]:
        """The step size falls to 0 by the time of the check."""
        trainer, plan = self.trainer, self.plan
        teacher = self.teachers[plan["cycles"]] if self._is_imitating else None
        last = int(plan["ends"] - self.checking * (plan["ends"] - plan["began"]))
        while self._steps + self.round_steps <= last:
            left = (last - self._steps) / (last - int(plan["began"]))
            vigour = self._thoroughness * (left if teacher else left**2)
            with np.errstate(all="ignore"):  # overflow is reported as divergence
                rng = self._rng(1, trainer.rounds)
                self.clock["steps"] += trainer.round(self.team, self.pace, vigour, rng, teacher)
            trainer.average(left < _AVERAGED)
            if not plan["cycles"]:
                trainer.keep()
            yield None

    def _check(self) -> Iterator[Stage | None]:
        """It changes nothing until it is over, so it can be broken off and begun again."""
        checker, plan, allowance = self.checker, self.plan, int(self.plan["ends"]) - self._steps
        length, rng = (
            checker.length(allowance, self.trainer.scales.duration),
            self._rng(2, self._steps),
        )
        showings = yield from checker.compare(2 if plan["cycles"] else 1, allowance, length, rng)
        steps, best = checker.steps, showings[0] if showings else None
        is_hopeless = best and self.trainer.rounds >= _HOPELESS and all(map(self._fault, showings))
        if is_hopeless and self._steps + steps + SHARDS * _VERY_LONG <= self.budget.total:
            [longer] = yield from checker.compare(1, SHARDS * _VERY_LONG, _VERY_LONG, rng)
            steps += checker.steps
            if fault := self._fault(longer):
                raise Diverged(f"{fault} {KEPT}")
        if len(showings) == 2:
            best = self._judge(*showings)
        self.clock["steps"] += steps
        plan["cycles"], plan["ends"] = plan["cycles"] + 1, 0
        yield best and best.stage

    def _judge(self, old: Showing, new: Showing) -> Showing:
        """Keep the better network. In doubt, that is the one that has had more training."""
        gain, error = mean_and_error(new.scores - old.scores)
        if new.runaways != old.runaways:
            gain, error = math.copysign(math.inf, old.runaways - new.runaways), 0.0
        has_learned_more = self._thoroughness == 1 and not self._is_imitating
        # One disastrous episode makes the error as large as the loss, and must not excuse it.
        doubt = min(1.5 * error, _MOST_DOUBT * abs(old.scores.mean()))
        is_better = gain >= -doubt if has_learned_more else gain > 1.5 * error
        best = new if is_better else old
        size = abs(best.scores.mean())
        if best is new:
            self.trainer.keep()
        elif self._is_imitating or gain + 3 * error < -0.05 * size:
            self.trainer.go_back()
        may_gain = self._is_imitating or best.is_blank or self._fault(best)
        has_stalled = abs(gain) + error <= _TOLERANCE * size and not may_gain
        self.plan["stalls"] = self.plan["stalls"] + 1 if has_stalled else 0
        return best

    def _fault(self, showing: Showing) -> str | None:
        """Why the policy has no finite value, if it seems so."""
        objective = self.setup.objective
        if showing.runaways:
            return (
                f"The states run away under the best policy that was found: they pass {LARGEST:g}; "
                "keep them within bounds, or end the episode when they leave."
            )
        if objective.is_average and showing.drifts:
            return (
                "The states run away under the best policy that was found: the reward per step "
                "keeps growing in size; check that some policy can keep up, or bound the states."
            )
        if objective.can_be_unbounded and not self.setup.world.time_limit and showing.never_settles:
            return (
                "The values diverged: the best policy that was found never ends an episode, so its "
                'total reward has no limit; give gamma="average", a gamma below 1, or a time limit.'
            )
        return None
