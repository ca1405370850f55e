"""Running a simulator as ordinary Python, and naming the likely mistake."""

import contextlib
import inspect
import math
import random
import time
import traceback
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from tdkit.errors import InputError
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.faithful.python_generator import PythonGenerator
from tdkit.jit.forms import Form
from tdkit.jit.identity.bytecode import lookups
from tdkit.jit.identity.fingerprint import fields_in, functions_used
from tdkit.jit.identity.origins import is_users
from tdkit.jit.random import PythonStream
from tdkit.worlds.numbering import Numbering, Observation

Simulator = Any  # an instance of a user's class under @simulator
Outcome = tuple[Observation, float, bool, float]  # the next state, reward, terminated and duration
Rng = Generator | np.random.Generator

STEPS, _EPISODE_STEPS, _MOST_ACTIONS_TRIED = 600, 200, 50_000
_WHOLE = int, np.integer, np.bool_
_REAL = float, np.floating, *_WHOLE
_OUTCOME = "next_state, reward, terminated"
_PARAMETERS = "fields are parameters, so keep whatever changes in the state"
_MOST_NUMBERS = 1024


class Checked:
    """A simulator's methods, which here take and give keys and the numbers of actions.

    What they return is checked. The first state sets the form, and the first step whether it is
    `timed`.
    """

    def __init__(
        self,
        simulator: Simulator,
        actions: Numbering,
        forms: Mapping[str, Form] | None = None,
        timed: bool | None = None,
    ) -> None:
        self.simulator, self.actions, self.n_actions = simulator, actions, actions.size
        self.forms, self.timed = dict(forms or {}), timed  # of the "state" and the "afterstate"
        self._rng, self._fields = PythonGenerator(), fields_in(simulator)

    def has(self, method: str) -> bool:
        return inspect.ismethod(getattr(self.simulator, method, None))

    def state(self, given: object) -> Observation:
        return self.forms["state"].read(given)

    def shown(self, key: Observation, what: str = "state") -> Observation:
        return self.forms[what].shown(key)

    def reset(self, rng: Rng) -> Observation:
        return self._key("reset", "state", self.simulator.reset(self._numpys(rng)))

    def step(self, state: Observation, action: int, rng: Rng) -> Outcome:
        if self.has("step"):
            returned = self.simulator.step(
                self.shown(state), self.actions.value(action), self._numpys(rng)
            )
            return self._outcome("step", returned)
        afterstate, reward = self.move(state, action)
        returned = self.simulator.reply(self.shown(afterstate, "afterstate"), self._numpys(rng))
        state, more, terminated, duration = self._outcome("reply", returned)
        return state, reward + more, terminated, duration

    def move(
        self, state: Observation, action: int, symmetries: bool = False
    ) -> tuple[Observation, float]:
        returned = self.simulator.move(self.shown(state), self.actions.value(action))
        afterstate, reward = self._parts("move", returned, (2,), "afterstate, reward")
        afterstate = self._key("move", "afterstate", afterstate)
        if symmetries and self.has("canonical"):
            canonical = self.simulator.canonical(self.shown(afterstate, "afterstate"))
            afterstate = self._key("canonical", "afterstate", canonical)
        return afterstate, self._reward("move", reward)

    def moves(self, state: Observation, symmetries: bool) -> list[tuple[int, Observation, float]]:
        """Each legal action, with its afterstate and its reward."""
        actions = self.mask(state).nonzero()[0].tolist()
        return [(action, *self.move(state, action, symmetries)) for action in actions]

    def mask(self, state: Observation) -> np.ndarray:
        if not self.has("legal"):
            return np.ones(self.n_actions, bool)
        legal, shown, value = self.simulator.legal, self.forms["state"].shown, self.actions.value
        answers = [legal(shown(state), value(action)) for action in range(self.n_actions)]
        self._require_unchanged("legal")
        if not all(isinstance(answer, _WHOLE) for answer in answers):
            raise self._fault("legal", "does not always return True or False", "add the return")
        if not any(answers):
            problem = f"allows no action in state {shown(state)}"
            raise self._fault("legal", problem, "allow one, or terminate")
        return np.array(answers, bool)

    def player(self, state: Observation) -> int:
        player = self.simulator.player(self.shown(state)) if self.has("player") else 0
        if not isinstance(player, _WHOLE):
            raise self._fault("player", f"returned {player!r}", "return a whole number")
        return int(player)

    def _numpys(self, rng: Rng) -> np.random.Generator:
        if isinstance(rng, np.random.Generator):
            return rng
        self._rng.ours = rng
        return self._rng

    def _require_unchanged(self, method: str) -> None:
        if isinstance(self.simulator, tuple):
            return
        for name, value in fields_in(self.simulator).items():
            if name not in self._fields or self._fields[name] is not value:
                raise self._fault(method, f"changes self.{name}", _PARAMETERS)

    def _outcome(self, method: str, returned: object) -> Outcome:
        state, reward, terminated, *rest = self._parts(method, returned, (3, 4), _OUTCOME)
        if not isinstance(terminated, _WHOLE) or terminated not in (0, 1):
            raise self._fault(method, f"gave {terminated!r} for terminated", "give True or False")
        [duration] = rest or [1.0]
        if isinstance(duration, bool) or not (
            isinstance(duration, _REAL) and 0 <= duration < math.inf
        ):
            remedy = "give a finite number of at least 0"
            raise self._fault(method, f"gave a duration of {duration!r}", remedy)
        self.timed = bool(rest) if self.timed is None else self.timed
        if self.timed != bool(rest):
            problem = "returns a duration on some paths only"
            raise self._fault(method, problem, f"return {_OUTCOME}, duration on all of them")
        key = self._key(method, "state", state)
        return key, self._reward(method, reward), bool(terminated), float(duration)

    def _parts(self, method: str, returned: object, lengths: tuple[int, ...], names: str) -> tuple:
        if type(returned) is not tuple or len(returned) not in lengths:
            problem = "has no return on some path" if returned is None else f"returned {returned!r}"
            raise self._fault(method, problem, f"return {names}")
        return returned

    def _reward(self, method: str, reward: object) -> float:
        if not isinstance(reward, _REAL) or not math.isfinite(reward):
            raise self._fault(method, f"gave a reward of {reward!r}", "give a finite number")
        return float(reward)

    def _key(self, method: str, what: str, state: Observation) -> Observation:
        self._require_unchanged(method)
        if known := self.forms.get(what):
            with contextlib.suppress(ValueError, OverflowError):
                return known.key(state)
        try:
            form = Form.of(state)
            key = form.key(state)
        except ValueError:
            problem = "has no return" if state is None else f"gave the {what} {state!r}"
            remedy = "use a finite 64-bit number, a flat tuple of them, a NamedTuple or an array"
            raise self._fault(method, problem, remedy) from None
        if known:
            change = "type" if len(form.elements) == len(known.elements) else "shape"
            change = "shape" if form.shape != known.shape and form.shape and known.shape else change
            raise self._fault(
                method,
                f"changes the {change} of the {what}, from ({known}) to {state!r}",
                "keep its length, and write 0.0 from the start for what may be fractional",
            )
        if len(form.elements) > _MOST_NUMBERS:
            problem = f"gave a {what} of {len(form.elements):,} numbers"
            raise self._fault(method, problem, f"keep it to {_MOST_NUMBERS:,}")
        self.forms[what] = form
        return key

    def _fault(self, method: str, problem: str, remedy: str) -> InputError:
        return InputError(f"{type(self.simulator).__name__}.{method} {problem}; {remedy}.")


def try_out(simulator: Simulator, actions: Numbering) -> tuple[Checked, bool]:
    """Play twice at random with the same draws, to find its types and its likely mistakes.

    Also returns whether its states are continuous.
    """
    name, checked = type(simulator).__name__, Checked(simulator, actions)
    functions = functions_used(type(simulator))
    if any(_is_generator(thing) for each in functions for thing in _globals_used(each)):
        raise InputError(
            f"{name} draws from a global random generator, so runs could not be repeated; "
            "draw from its rng argument."
        )
    if any(_is_clock(t) for each in functions if is_users(each) for t in _globals_used(each)):
        raise InputError(
            f"{name} reads the clock, so runs could not be repeated; keep the time in the state."
        )
    try:
        first, second = random_play(checked, STEPS), random_play(checked, _EPISODE_STEPS)
        # In another order too, or a clock that `reset` winds back would go unnoticed.
        is_repeatable = first[: len(second)] == second and all(
            checked.step(state, action, Generator(PythonStream(word))) == outcome
            for state, action, word, outcome in reversed(first)
        )
    except InputError:
        raise
    except Exception as error:
        raise at_users_line(name, error) from error
    if not is_repeatable:
        raise InputError(
            f"{name} gives different results from the same draws, so it remembers something, or "
            "reads a clock or another generator; keep whatever changes in the state, and draw "
            "only from rng."
        )
    return checked, _is_continuous([state for state, *_ in first])


def _is_continuous(states: list[Observation]) -> bool:
    """Whether one of their numbers mostly has many decimals, and is seldom the same twice."""
    columns = np.array(states, float, ndmin=2).reshape(len(states), -1).T
    with np.errstate(all="ignore"):
        unrounded = (column[abs(column - column.round(4)) > 1e-9] for column in columns)
        return any(len(np.unique(column.round(9))) > len(states) / 3 for column in unrounded)


def random_play(checked: Checked, steps: int) -> list[tuple]:
    """For each step: the state, the action, the stream's word and the outcome. Always the same."""
    rng, choices, history = Generator(PythonStream(1)), PythonStream(2**63), []
    state, ended = None, True
    for step in range(min(steps, max(10, _MOST_ACTIONS_TRIED // checked.n_actions))):
        if ended or step % _EPISODE_STEPS == 0:
            state = checked.reset(rng)
        legal = checked.mask(state).nonzero()[0]
        action = int(legal[choices.integers(len(legal))])
        checked.player(state)
        if checked.has("move") and checked.has("reply"):
            checked.move(state, action, symmetries=True)
        history.append((state, action, rng.stream.word, checked.step(state, action, rng)))
        state, _, ended, _ = history[-1][-1]
    return history


def _globals_used(function: FunctionType) -> Iterator[object]:
    for name, *attributes in lookups(function.__code__):
        thing = function.__globals__.get(name)
        while attributes and (inspect.ismodule(thing) or thing is datetime or thing is date):
            thing = getattr(thing, attributes.pop(0), None)
        yield thing


def _is_generator(thing: object) -> bool:
    generators = np.random.Generator, np.random.RandomState, random.Random
    return isinstance(getattr(thing, "__self__", thing), generators)


def _is_clock(thing: object) -> bool:
    """Of those that may not tick during a trial."""
    clocks = time.time, time.time_ns, datetime.now, datetime.today, date.today
    return inspect.isbuiltin(thing) and thing in clocks


def at_users_line(name: str, error: Exception) -> InputError:
    """An error from a user's code, named by the line that raised it and with a likely remedy."""
    ours = str(Path(__file__).parents[2])
    trace = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in trace if not frame.filename.startswith(ours)]
    where = name
    if frames:
        own = [frame for frame in frames if frame.filename == frames[0].filename][-1]
        where = f"{Path(own.filename).name}, line {own.lineno} (`{own.line}`)"
    remedy = "fix that line"
    if "read-only" in str(error) or "set attribute" in str(error) or "assign to" in str(error):
        remedy = _PARAMETERS
    elif isinstance(error, AttributeError) and "Generator" in str(error):
        remedy = "rng has the methods of NumPy's Generator"
    elif isinstance(error, TypeError) and trace[-1].filename.startswith(ours):
        remedy = "rng takes its arguments in NumPy's order, up to size"
    return InputError(f"{where} raised {type(error).__name__}: {str(error).rstrip('.')}; {remedy}.")
