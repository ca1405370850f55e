"""Learning for the average reward, under which no episode's end is the end of the task."""

from typing import NamedTuple

from tdkit.engine.learner import Learner
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Memory, Record
from tdkit.methods import EmphaticTD, MonteCarlo
from tdkit.methods.differential import RewardRate
from tdkit.methods.schedules import schedule_part
from tdkit.values import State, StorePart
from tdkit.worlds.simulated.rules import Rules


class AverageLearner(NamedTuple):
    """A `Learner` for whom a step that terminates leads to the next episode's first state."""

    learner: Learner
    rate: RewardRate
    last: Record  # such a step, until that state is known
    values: StorePart
    clock: Record
    now: Record

    @classmethod
    def create(cls, setup: Setup, memory: Memory, rules: Rules | None) -> "AverageLearner":
        check_average(setup)
        clock = memory.clock()
        rate = RewardRate.create(memory, schedule_part(setup.method.settings["alpha"], clock))
        learner = Learner.create(setup, memory, rules, rate)
        last = memory.record("last_step", reward=float, is_waiting=bool)
        return cls(learner, rate, last, learner.values, clock, learner.now)

    def is_waiting(self) -> bool:
        return self.last.is_waiting

    def restart(self, state: State) -> None:
        """Learn from the step that is waiting. The handle does not outlast this."""
        if self.last.is_waiting:
            self.last.is_waiting = False
            self._count(-1)  # the learner counts it again
            self.learner.foresee(state, False)
            self._learn(self.last.reward, state, True)

    def begin(self, state: State) -> None:
        self.learner.begin(state)

    def foresee(self, state: State, ended: bool) -> None:
        self.learner.foresee(state, ended)

    def act(self) -> None:
        self.learner.act()

    def observe(
        self, reward: float, duration: float, state: State, sign: float, ended: bool, last: bool
    ) -> None:
        self.rate.now.duration = duration
        if ended:
            self.last.reward, self.last.is_waiting = reward, True
            self._count(1)
        else:
            self._learn(reward, state, last)

    def conclude(self) -> None:
        if not self.last.is_waiting:  # which has been counted already
            self.learner.conclude()

    def abandon(self) -> None:
        if not self.last.is_waiting:
            self.learner.abandon()

    def rms_error(self) -> float:
        return self.values.relative_error()

    def _learn(self, reward: float, state: State, last: bool) -> None:
        self.learner.observe(reward, 1.0, state, 1.0, False, last)
        self.learner.watchdog.note_reward(self.rate.rare_charge())

    def _count(self, endings: int) -> None:
        self.clock.steps += endings
        self.clock.episodes += endings


def check_average(setup: Setup) -> None:
    """Refuse what has no differential form."""
    if not (setup.objective.is_average and setup.method.plays):
        return
    if isinstance(setup.method, MonteCarlo):
        instead = "n-step-td or td-lambda" if setup.predicts else "n-step-sarsa or sarsa-lambda"
        raise InputError(
            f'{setup.method.name} waits for the whole return, which under gamma="average" has no '
            f"end; use {instead}."
        )
    if isinstance(setup.method, EmphaticTD):
        raise InputError(
            f'The emphasis of {setup.method.name} grows without limit under gamma="average"; use '
            "tdc, or a gamma below 1."
        )
    if setup.world.two_players:
        raise InputError(
            f'{setup.world.name} has two players, and gamma="average" is for one; use gamma=1.'
        )
