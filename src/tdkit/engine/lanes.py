"""The compiled loop for many runs at once: each has a lane, and they all take a step together."""

from typing import NamedTuple

import numpy as np

from tdkit.engine.curve import Budget, Curve
from tdkit.engine.loop import AnyLearner, assemble, begin_episode
from tdkit.engine.setup import Setup
from tdkit.jit import Bundle, Memory, Record, close_run, kernel, open_run, u64
from tdkit.jit.lanes import across, bundle_at, in_lane, last_of, move_lane, seat, unseat
from tdkit.jit.memory import record_dtype
from tdkit.worlds.world import Dynamics

# `until` is the slice's last step, and `stop` the next step after which there is more to do.
_TURN = record_dtype(
    **dict.fromkeys(["until", "stop", "terminated"], np.int64),
    **dict.fromkeys(["reward", "duration"], float),
    state=np.uint64,
)


class Lane(NamedTuple):
    """A run's parts, and the stages of a step. Each is plain code for one run."""

    world: Dynamics
    learner: AnyLearner
    curve: Curve
    turn: Record  # what one stage leaves for the next

    @classmethod
    def create(cls, setup: Setup, budget: Budget, memory: Memory) -> "Lane":
        memory = memory.for_lanes()
        return cls._make([*assemble(setup, budget, memory), memory.scratch((), _TURN)])

    def take_up(self, allowance: int) -> bool:
        """Whether the run has anything left to do."""
        self.world.prepare()
        self.learner.values.prepare()
        self.turn.until = self.curve.clock.steps + allowance
        is_playing, goes_on = self.curve.is_playing(), self._go_on()
        if goes_on and not is_playing:
            self.learner.act()
        return goes_on

    def move(self) -> bool:
        world, learner, curve, turn = self
        position, turn.reward, terminated, _, score, duration = world.step(learner.now.action)
        curve.earn(score, duration)
        turn.terminated = terminated
        turn.state = learner.now.state if terminated else learner.values.locate(position)
        if curve.timed:
            turn.duration = duration
        return True

    def foresee(self) -> bool:
        self.learner.foresee(self.turn.state, self.turn.terminated != 0)
        return True

    def learn(self) -> bool:
        """Whether the run has to `record` something."""
        _, learner, curve, turn = self
        terminated, duration = turn.terminated != 0, turn.duration if curve.timed else 1.0
        learner.observe(turn.reward, duration, turn.state, 1.0, terminated, False)
        return terminated | (learner.clock.steps >= turn.stop)

    def record(self) -> bool:
        """Whether the run goes on."""
        _, learner, curve, turn = self
        if turn.terminated or learner.clock.steps >= curve.deadline():
            learner.conclude()
            curve.record(not turn.terminated, learner)
        curve.pause(learner)
        goes_on = self._go_on()
        if not goes_on and curve.is_playing():  # it leaves its lane before the others act
            learner.act()
        return goes_on

    def act(self) -> bool:
        self.learner.act()
        return True

    def _go_on(self) -> bool:
        world, learner, curve, turn = self
        last = min(turn.until, curve.clock.steps + curve.steps_left())
        if curve.clock.steps >= last:
            return False
        if not curve.is_playing():
            begin_episode(world, learner)
        turn.stop = min(last, curve.rates.next_pause(), curve.deadline())
        return True


@kernel
def run_lanes(
    like: Bundle, frame: np.ndarray, queue: np.ndarray, first: int, runs: int, allowance: int
) -> tuple[int, int]:
    """Work through the `queue` from `first` on, for at most `allowance` steps in each lane.

    An entry of the queue is the address of a bundle of the same type as `like`, and the number of
    one of its runs. The result is as for `run_slice`.
    """
    busy, unfinished = 0, runs  # the lanes in use are always the first ones
    for left in range(allowance, 0, -1):
        while busy < len(frame) * len(frame[0, 0].words) and first < runs:
            bundle, number = bundle_at(like, queue[first, 0]), queue[first, 1]
            run = open_run(bundle, number)
            if run.take_up(left):
                close_run(bundle, number, run)
                seat(bundle, number, frame, busy)
                busy, unfinished = busy + 1, min(unfinished, first)
            first += 1
        if not busy:
            return runs, 0
        across(like, frame, "move", busy)
        across(like, frame, "foresee", busy)
        stopped = across(like, frame, "learn", busy)
        while stopped:
            lane = last_of(stopped)
            stopped ^= u64(1) << u64(lane)
            if not in_lane(like, frame, "record", lane):
                unseat(like, frame, lane)
                busy -= 1
                move_lane(frame, busy, lane)
        across(like, frame, "act", busy)
    return unfinished, 0
