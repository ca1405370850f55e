"""A simulator's rules as compiled code calls them: compiled too, or left as Python to debug."""

import inspect
import math
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tdkit.jit import Memory, Record
from tdkit.jit.callback import Callback, call, mailbox
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.faithful.user_code import part_class
from tdkit.jit.keys import fetch, is_tuple, put, states_of
from tdkit.jit.layout import is_number
from tdkit.jit.memory import record_dtype, shared
from tdkit.jit.random import PythonStream
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.checker import Checked, Simulator

if TYPE_CHECKING:
    from tdkit.worlds.simulated.world import SimulatorWorld

Outcome = tuple[Observation, float, bool, float]  # the next state, reward, terminated and duration

NO_LEGAL_ACTION = "legal allows no action in a state that is not final"
_INHERITED = dir(NamedTuple("Empty", []))  # what every NamedTuple has
_BAD_REWARD = "a reward is NaN or infinite"


class Rules(Protocol):
    """What compiled code may ask of a simulator."""

    def reset(self, rng: Generator) -> Observation: ...

    def step(self, state: Observation, action: int, rng: Generator) -> Outcome: ...

    def move(self, state: Observation, action: int, symmetries: bool) -> tuple[Observation, float]:
        """The afterstate, in its canonical form if `symmetries`, and the reward so far."""

    def allows(self, state: Observation, action: int) -> bool:
        """Must be asked about each action in order."""

    def fill_mask(self, state: Observation, mask: np.ndarray) -> None: ...

    def player(self, state: Observation) -> int: ...


class _Defaults:
    """The methods that a simulator may leave out."""

    def step(self: Simulator, state: Observation, action: int, rng: Generator) -> tuple:
        afterstate, reward = self.move(state, action)
        next_state, more, terminated = self.reply(afterstate, rng)
        return next_state, reward + more, terminated

    def legal(self, state: Observation, action: int) -> bool:
        return True

    def canonical(self, afterstate: Observation) -> Observation:
        return afterstate

    def player(self, state: Observation) -> int:
        return 0


def user_part(simulator: Simulator) -> Simulator:
    """The simulator with its methods compiled, and its constants and properties as fields."""
    scope = {n: v for cls in type(simulator).__mro__[-3::-1] for n, v in vars(cls).items()}
    own = {n: v for n, v in scope.items() if not n.startswith("__") and n not in _INHERITED}
    functions = {name: value for name, value in own.items() if inspect.isfunction(value)}
    values = {name: getattr(simulator, name) for name in own.keys() - functions.keys()}
    fields = {
        n: shared(v) if isinstance(v, np.ndarray) else v for n, v in values.items() if _compiles(v)
    }
    defaults = {n: f for n, f in vars(_Defaults).items() if inspect.isfunction(f) and n not in own}
    cls = part_class(type(simulator).__name__, sorted(fields), defaults | functions, careful=True)
    return cls._make(fields[name] for name in sorted(fields))


def _compiles(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_compiles, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf" and value.ndim > 0
    return isinstance(value, str) or is_number(value)


class Compiled(NamedTuple):
    """Calls the methods of a `user_part`, and checks what they return."""

    user: Simulator
    afterstate: Record

    def reset(self, rng: Generator) -> Observation:
        return self.user.reset(rng)

    def step(self, state: Observation, action: int, rng: Generator) -> Outcome:
        next_state, reward, terminated = self.user.step(state, action, rng)
        if not math.isfinite(reward):
            raise ValueError(_BAD_REWARD)
        if terminated != 0 and terminated != 1:
            raise ValueError("terminated is neither True nor False")
        return next_state, 1.0 * reward, terminated != 0, 1.0

    def move(self, state: Observation, action: int, symmetries: bool) -> tuple[Observation, float]:
        afterstate, reward = self.user.move(state, action)
        if not math.isfinite(reward):
            raise ValueError(_BAD_REWARD)
        put(self.afterstate, afterstate)
        if symmetries:
            put(self.afterstate, self.user.canonical(fetch(self.afterstate)))
        return fetch(self.afterstate), 1.0 * reward

    def allows(self, state: Observation, action: int) -> bool:
        return self.user.legal(state, action)

    def fill_mask(self, state: Observation, mask: np.ndarray) -> None:
        allowed = False
        for action in range(len(mask)):
            mask[action] = self.user.legal(state, action)
            allowed |= mask[action]
        if not allowed:
            raise ValueError(NO_LEGAL_ACTION)

    def player(self, state: Observation) -> int:
        return self.user.player(state)


_RESET, _STEP, _MOVE, _CANONICAL_MOVE, _LEGAL, _PLAYER = range(6)


class Interpreted(NamedTuple):
    """Arguments and answers pass through mailboxes."""

    python: Callback
    states: np.ndarray
    afterstates: np.ndarray
    numbers: np.ndarray

    @classmethod
    def create(cls, memory: Memory, world: "SimulatorWorld") -> "Interpreted":
        dtypes = world.state_dtype, world.afterstate_dtype or world.state_dtype
        numbers = record_dtype(word=np.uint64, reward=float)
        boxes = [mailbox(memory.runs, dtype) for dtype in (*dtypes, numbers)]
        return cls(Callback(_Interpreter(world.checked(), *boxes)), *boxes)

    def reset(self, rng: Generator) -> Observation:
        self._draw(_RESET, 0, rng)
        return fetch(self.states[0])

    def step(self, state: Observation, action: int, rng: Generator) -> Outcome:
        put(self.states[0], state)
        terminated = self._draw(_STEP, action, rng)
        return fetch(self.states[0]), self.numbers[0].reward, terminated != 0, 1.0

    def move(self, state: Observation, action: int, symmetries: bool) -> tuple[Observation, float]:
        put(self.states[0], state)
        call(self.python, _CANONICAL_MOVE if symmetries else _MOVE, action)
        return fetch(self.afterstates[0]), self.numbers[0].reward

    def allows(self, state: Observation, action: int) -> bool:
        put(self.states[0], state)
        return call(self.python, _LEGAL, action) != 0

    def fill_mask(self, state: Observation, mask: np.ndarray) -> None:
        for action in range(len(mask)):
            mask[action] = self.allows(state, action)

    def player(self, state: Observation) -> int:
        put(self.states[0], state)
        return call(self.python, _PLAYER, 0)

    def _draw(self, request: int, action: int, rng: Generator) -> int:
        self.numbers[0].word = rng.stream.counter.word
        answer = call(self.python, request, action)
        rng.stream.counter.word = self.numbers[0].word
        return answer


class _Interpreter:
    def __init__(self, checked: Checked, *boxes: np.ndarray) -> None:
        self._checked, (self._states, self._afterstates, self._numbers) = checked, boxes

    def __call__(self, request: int, action: int) -> int:
        checked, numbers = self._checked, self._numbers[0, 0]
        state, answer = checked.state(states_of(self._states[0])[0]), 0
        if request == _PLAYER:
            return checked.player(state)
        if request == _LEGAL:
            if action == 0:
                self._mask = checked.mask(state)
            return int(self._mask[action])
        if request in (_MOVE, _CANONICAL_MOVE):
            afterstate, numbers["reward"] = checked.move(state, action, request == _CANONICAL_MOVE)
            _post(self._afterstates, afterstate)
            return 0
        rng = Generator(PythonStream(int(numbers["word"])))
        if request == _RESET:
            state = checked.reset(rng)
        else:
            state, numbers["reward"], answer = checked.step(state, action, rng)
        _post(self._states, state)
        numbers["word"] = rng.stream.word
        return int(answer)


def _post(box: np.ndarray, state: Observation) -> None:
    box[0, 0] = state if is_tuple(box.dtype) else (state,)
