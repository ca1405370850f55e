"""Checking, before it is trusted, that a user's compiled code gives what their Python gives.

Python plays at random. Compiled code is then asked the same questions, with the same draws.
"""

import contextlib
import io
import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tdkit.errors import InputError
from tdkit.features import Features, FeatureSet
from tdkit.jit import Bundle, Memory, Record, Stream, close_run, kernel, open_run
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.faithful.user_errors import raised
from tdkit.jit.identity.fingerprint import fingerprint
from tdkit.jit.keys import fetch, is_tuple, put, states_of
from tdkit.jit.random import PythonStream
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.checker import STEPS, at_users_line, random_play
from tdkit.worlds.simulated.rules import Compiled

if TYPE_CHECKING:
    from tdkit.worlds.simulated.world import SimulatorWorld


_AGREED: set[str] = set()
_ONE_AT_A_TIME = threading.Lock()


def check_agreement(
    world: "SimulatorWorld",
    part: Compiled,
    given: FeatureSet | None,
    symmetries: bool | None,
) -> None:
    """Once in a process, and only for the code that this run will use."""
    features, moves = given if isinstance(given, Features) else None, symmetries is not None
    if world.recipe and not features:
        return
    key = fingerprint(part, moves, symmetries, features and (features.function, features.real))
    # What the code prints here is no part of the user's run.
    with _ONE_AT_A_TIME, contextlib.redirect_stdout(io.StringIO()):
        if key in _AGREED:
            return
        try:
            trial = _Trial(world, part)
            states = trial.compare_moves(bool(symmetries)) if moves else trial.states
            if features:
                trial.compare_features(features, states, "afterstate" if moves else "state")
            if not world.recipe:
                trial.compare_steps()
        except InputError:
            raise
        except Exception as error:
            raise at_users_line(world.name, error) from error
        _AGREED.add(key)


class _Trial:
    """Each question is put to a run of its own."""

    def __init__(self, world: "SimulatorWorld", part: Compiled) -> None:
        self._name, self._checked = world.name, world.checked()
        self.states, self._actions, *_ = zip(*random_play(self._checked, STEPS), strict=True)
        self._memory = Memory(len(self.states))
        self._rules = part
        self._question = self._memory.record(
            "question", action=int, reward=float, ended=bool, duration=float
        )
        self._question["action"] = self._actions
        self._asked = self._keys("state", self.states)

    def compare_steps(self) -> None:
        checked, memory = self._checked, self._memory
        stream = Stream.create(memory, "rng", 0)
        generators = [Generator(PythonStream(word)) for word in stream.counter["word"].tolist()]
        starts, ends = self._keys("state"), self._keys("state")
        masks, players = memory.scratch((checked.n_actions,), bool), memory.scratch((1,), int)
        found = starts, ends, masks, players
        _ask(_Steps(self._rules, self._asked, self._question, Generator(stream), *found))
        outcomes = zip(states_of(ends), *self._answers("reward", "ended", "duration"), strict=True)
        answers = zip(states_of(starts), outcomes, masks, players[:, 0].tolist(), strict=True)
        for state, action, rng, (start, outcome, mask, player) in zip(
            self.states, self._actions, generators, answers, strict=True
        ):
            self._compare("reset", (), checked.reset(rng), start)
            self._compare("step", (state, action), checked.step(state, action, rng), outcome)
            legal = (each.nonzero()[0].tolist() for each in (checked.mask(state), mask))
            self._compare("legal", (state,), *legal)
            self._compare("player", (state,), checked.player(state), player)

    def compare_moves(self, symmetries: bool) -> list[Observation]:
        """Returns the afterstates."""
        found, afterstates = self._keys("afterstate"), []
        _ask(_Moves(self._rules, self._asked, self._question, symmetries, found))
        answers = zip(states_of(found), *self._answers("reward"), strict=True)
        for state, action, answer in zip(self.states, self._actions, answers, strict=True):
            expected = self._checked.move(state, action, symmetries)
            self._compare("move or canonical", (state, action), expected, answer)
            afterstates.append(expected[0])
        return afterstates

    def compare_features(
        self, features: Features, states: Sequence[Observation], what: str
    ) -> None:
        memory, asked = self._memory, self._keys(what, states)
        expected = [features.active_in(state).tolist() for state in states]
        found, counts = (
            memory.scratch((features.n_active,), features.writes),
            memory.scratch((1,), int),
        )
        _ask(_Features(features.encoder(memory, asked.dtype, True), asked, found, counts))
        for state, python, row, [count] in zip(states, expected, found, counts, strict=True):
            self._compare("feature function", (state,), python, row[:count].tolist())

    def _keys(self, what: str, states: Sequence[Observation] = ()) -> np.ndarray:
        keys = self._memory.scratch((), self._checked.forms[what].dtype)
        keys[: len(states)] = [state if is_tuple(keys.dtype) else (state,) for state in states]
        return keys

    def _answers(self, *fields: str) -> list[list[float]]:
        return [self._question[field].tolist() for field in fields]

    def _compare(
        self, what: str, given: tuple[object, ...], python: object, compiled: object
    ) -> None:
        if not _agree(python, compiled):
            where = f"For {' and action '.join(map(str, given))}, " if given else ""
            raise InputError(
                f"{where}{self._name}'s {what} gives {python} in Python but {compiled} when "
                "compiled; write that calculation with plain ints and floats, or use "
                "compiled=False."
            )


def _agree(python: Observation, compiled: Observation) -> bool:
    """NumPy and compiled code may round a sum or a sine differently, in 32 bits too."""
    if python == compiled:
        return True
    if isinstance(python, tuple | list):
        return len(python) == len(compiled) and all(map(_agree, python, compiled))
    return isinstance(python, float) and math.isclose(python, compiled, rel_tol=1e-5, abs_tol=1e-9)


class _Steps(NamedTuple):
    rules: Compiled
    state: Record
    question: Record
    rng: Generator
    start: Record
    end: Record
    mask: np.ndarray
    player: np.ndarray

    def answer(self) -> None:
        rules, state, question = self.rules, fetch(self.state), self.question
        put(self.start, rules.reset(self.rng))
        outcome = rules.step(state, question.action, self.rng)
        end, question.reward, question.ended, question.duration = outcome
        put(self.end, end)
        rules.fill_mask(state, self.mask)
        self.player[0] = rules.player(state)


class _Moves(NamedTuple):
    rules: Compiled
    state: Record
    question: Record
    symmetries: bool
    afterstate: Record

    def answer(self) -> None:
        question = self.question
        after, question.reward = self.rules.move(
            fetch(self.state), question.action, self.symmetries
        )
        put(self.afterstate, after)


class _Features(NamedTuple):
    encoder: Any
    state: Record
    found: np.ndarray
    counts: np.ndarray

    def answer(self) -> None:
        self.counts[0] = self.encoder.encode(fetch(self.state), self.found)


def _ask(probe: _Steps | _Moves | _Features) -> None:
    answer_all = Bundle(probe).bind(_answer_all, 0)
    try:
        answer_all(len(probe.state))
    except Exception as error:
        raise raised(error) from None


@kernel
def _answer_all(bundle: Bundle, runs: int) -> None:
    for number in range(runs):
        probe = open_run(bundle, number)
        probe.answer()
        close_run(bundle, number, probe)
