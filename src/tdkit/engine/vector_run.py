"""One run that learns from all the sub-environments of a vector environment.

A rule follows one episode at a time. Each sub-environment's steps therefore wait until there is a
stretch of them, which the rule then sees in order, as an episode that a time limit cuts off. A rule
that remembers nothing of an episode has stretches of one step, and so loses nothing by this.
"""

import contextlib
import math
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from tdkit.engine.average import AverageLearner
from tdkit.engine.live_run import LiveRun
from tdkit.engine.setup import Setup
from tdkit.engine.stepper import ABANDON, BEGIN, STEP, TERMINATED, TRUNCATED, Stepper
from tdkit.jit import Stream
from tdkit.methods import Method
from tdkit.methods.exploration import Behaviour
from tdkit.values import State
from tdkit.values.protocols import ActionValues
from tdkit.worlds.live.vector import Outcome, Place, Vector, VectorAdapter

_FREE = -1
_HORIZONS = 8  # in a stretch, so that few of a rule's returns or traces reach its end


class Scripted(NamedTuple):
    """Chooses the action that has already been taken, if there is one."""

    behaviour: Behaviour
    taken: np.ndarray

    def choose(self, q: ActionValues, state: State, rng: Stream) -> int:
        if self.taken[0] != _FREE:
            return self.taken[0]
        return self.behaviour.choose(q, state, rng)


class ScriptedStepper(Stepper):
    def _parts(self) -> Any:
        parts, taken = super()._parts(), self._memory.scratch((1,), np.int64)
        taken[:], self.taken = _FREE, taken.ravel().data
        outer = parts.learner
        learner = outer.learner if isinstance(outer, AverageLearner) else outer
        learner = learner._replace(behaviour=Scripted(learner.behaviour, taken))
        is_nested = isinstance(outer, AverageLearner)
        return parts._replace(learner=outer._replace(learner=learner) if is_nested else learner)

    def tell_taken(self, taken: int, event: int, place: Place, reward: float = 0.0) -> int:
        """`taken` is the action that follows, or `_FREE` for the learner to choose it."""
        self.taken[0] = taken
        try:
            return self.tell(event, *place, reward)
        finally:
            self.taken[0] = _FREE


@dataclass(slots=True)
class _Episode:
    place: Place  # these three are as far as the rule has seen it
    earned: float = 0.0
    length: int = 0
    actions: list[int] = field(default_factory=list)  # since then, and last the one to take next
    outcomes: list[Outcome] = field(default_factory=list)


class VectorRun(LiveRun):
    stepper_class = ScriptedStepper
    _stepper: ScriptedStepper

    def play(self, seed: int | None) -> None:
        vector, arrays = self._lease.env, self._memory.arrays
        assert isinstance(vector, Vector)
        self._envs = VectorAdapter(vector, self._setup.world.masked, self._limit)
        self._episodes: list[_Episode | None] = [None] * vector.count
        self._stretch, self._steps = stretch_for(self._setup), arrays["clock"]["steps"]
        self._tally = [arrays["tally"][name] for name in ("earned", "dropped", "began")]
        self._entered = [arrays["entered"][name] for name in ("reward", "time")]
        self._envs.reset(seed)
        try:
            while not self._is_over():
                self._step_all()
                if monotonic() > self._next_tick:
                    self._report()
        except BaseException:
            with contextlib.suppress(Exception):  # the first error is the one to show
                self._break_off()
                self._learn_what_waits()
            raise
        self._learn_what_waits()

    def _step_all(self) -> None:
        episodes, tell = self._episodes, self._stepper.tell
        for number, place in enumerate(self._envs.places):
            if place and not episodes[number]:
                self._latest_start = place
                episodes[number] = _Episode(place, actions=[tell(BEGIN, *place)])
        outcomes = self._envs.step([each.actions[-1] if each else None for each in episodes])
        for number, (episode, outcome) in enumerate(zip(episodes, outcomes, strict=True)):
            if episode and outcome and self._left > 0:
                observation, _, terminated, truncated, mask = outcome
                episode.outcomes.append(outcome)
                if has_ended := bool(terminated or truncated):
                    episodes[number] = None
                if has_ended or len(episode.outcomes) >= self._stretch:
                    self._learn(episode)
                else:
                    episode.actions.append(tell(BEGIN, observation, mask))
                self._left -= self._by_steps or has_ended

    def _learn_what_waits(self) -> None:
        for episode in self._episodes:
            if episode and episode.outcomes:
                self._learn(episode)

    def _learn(self, episode: _Episode) -> None:
        """From the steps that wait. If the episode goes on, this chooses its next action."""
        outcomes, episode.outcomes = episode.outcomes, []
        first, *later = episode.actions[: len(outcomes)]
        tell, (earned, dropped, began) = self._stepper.tell_taken, self._tally
        tell(first, BEGIN, episode.place)
        # The curve carries on with the episode where it dropped it.
        earned[0] = self._entered[0][0] = episode.earned
        began[0], self._entered[1][0] = self._steps[0] - episode.length, episode.length
        dropped[0] -= episode.earned
        for outcome, following in zip(outcomes, [*later, _FREE], strict=True):
            observation, reward, terminated, truncated, mask = outcome
            event = TERMINATED if terminated else TRUNCATED if truncated else STEP
            action = tell(following, event, (observation, mask), reward)
        if event == STEP:
            episode.place, episode.actions = (observation, mask), [action]
            episode.earned, episode.length = float(earned[0]), episode.length + len(outcomes)
            self._stepper.tell(ABANDON)
        elif event == TERMINATED and self._setup.objective.is_average:
            self._stepper.tell(BEGIN, *self._latest_start)  # by which its last step is valued


def kind_of_run(setup: Setup) -> type[LiveRun]:
    return VectorRun if setup.world.template().is_vector else LiveRun


def stretch_for(setup: Setup) -> float:
    """How many steps wait. For a rule that does not say how far it looks, a whole episode does."""
    settings = setup.method.settings
    if type(setup.method).end is Method.end:
        return 1
    if "n" in settings:
        return float(_HORIZONS * settings["n"])
    fading = setup.gamma * settings.get("lam", math.inf)
    return _HORIZONS / (1 - fading) if fading < 1 else math.inf
