"""A simulator's rules as compiled code calls them: compiled too, or left as Python to debug."""

import inspect
import math
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Memory, inline
from tdkit.jit.callback import Callback, call, mailbox
from tdkit.jit.faithful.dicts import Column, column, nth
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.forms import key_of, shown
from tdkit.jit.intrinsics import real
from tdkit.jit.keys import fetch, is_tuple, put, states_of
from tdkit.jit.layout import Known
from tdkit.jit.memory import record_dtype
from tdkit.jit.parts import careful
from tdkit.jit.random import PythonStream
from tdkit.worlds.numbering import Listed, Observation
from tdkit.worlds.simulated.checker import Checked, Outcome, Simulator
from tdkit.worlds.simulated.parameters import part_of, user_part

if TYPE_CHECKING:
    from tdkit.worlds.simulated.world import SimulatorWorld

NO_LEGAL_ACTION = "legal allows no action in a state that is not final"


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
        outcome = self.reply(afterstate, rng)
        return (outcome[0], reward + outcome[1]) + outcome[2:]  # noqa: RUF005

    def legal(self, state: Observation, action: int) -> bool:
        return True

    def canonical(self, afterstate: Observation) -> Observation:
        return afterstate

    def player(self, state: Observation) -> int:
        return 0


@inline
def _reward(reward: float) -> float:
    if not math.isfinite(reward):
        raise ValueError("a reward is NaN or infinite")
    return reward


@careful
class Compiled(NamedTuple):
    """Calls the user's methods with states and actions as they write them, and checks the rest."""

    user: Simulator
    actions: Column | tuple[()]  # empty if each is its own number
    form: Known
    after_form: Known

    @classmethod
    def of(cls, checked: Checked) -> "Compiled":
        """It fixes the globals that the code uses."""
        actions, forms = checked.actions, checked.forms
        try:
            values = column(actions.names, part_of) if isinstance(actions, Listed) else ()
        except TypeError:
            raise InputError(
                "Compiled code takes actions that are all numbers, all text, or all tuples of "
                "these that are alike; make them so, or use compiled=False."
            ) from None
        defaults = {name: f for name, f in vars(_Defaults).items() if inspect.isfunction(f)}
        form, after_form = forms["state"], forms.get("afterstate", forms["state"])
        return cls(
            user_part(checked.simulator, defaults), values, form.compiled, after_form.compiled
        )

    def reset(self, rng: Generator) -> Observation:
        return key_of(self.form, self.user.reset(rng))

    def step(self, state: Observation, action: int, rng: Generator) -> Outcome:
        outcome = self.user.step(shown(self.form, state), nth(self.actions, action), rng)
        terminated, duration = outcome[2], real((outcome + (1.0,))[3])  # noqa: RUF005
        reward = _reward(real(outcome[1]))
        if terminated != 0 and terminated != 1:
            raise ValueError("terminated is neither True nor False")
        if not 0.0 <= duration < math.inf:
            raise ValueError("a duration is negative, NaN or infinite")
        return key_of(self.form, outcome[0]), reward, terminated != 0, duration

    def move(self, state: Observation, action: int, symmetries: bool) -> tuple[Observation, float]:
        afterstate, reward = self.user.move(shown(self.form, state), nth(self.actions, action))
        key = key_of(self.after_form, afterstate)
        if symmetries:
            key = key_of(self.after_form, self.user.canonical(shown(self.after_form, key)))
        return key, _reward(real(reward))

    def allows(self, state: Observation, action: int) -> bool:
        return self.user.legal(shown(self.form, state), nth(self.actions, action)) != 0

    def fill_mask(self, state: Observation, mask: np.ndarray) -> None:
        allowed = False
        for action in range(len(mask)):
            mask[action] = self.allows(state, action)
            allowed |= mask[action]
        if not allowed:
            raise ValueError(NO_LEGAL_ACTION)

    def player(self, state: Observation) -> int:
        return self.user.player(shown(self.form, state))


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
        numbers = record_dtype(word=np.uint64, reward=float, duration=float)
        boxes = [mailbox(memory.runs, dtype) for dtype in (*dtypes, numbers)]
        return cls(Callback(_Interpreter(world.checked(), *boxes)), *boxes)

    def reset(self, rng: Generator) -> Observation:
        self._draw(_RESET, 0, rng)
        return fetch(self.states[0])

    def step(self, state: Observation, action: int, rng: Generator) -> Outcome:
        put(self.states[0], state)
        terminated = self._draw(_STEP, action, rng)
        numbers = self.numbers[0]
        return fetch(self.states[0]), numbers.reward, terminated != 0, numbers.duration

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
            state, numbers["reward"], answer, numbers["duration"] = checked.step(state, action, rng)
        _post(self._states, state)
        numbers["word"] = rng.stream.word
        return int(answer)


def _post(box: np.ndarray, state: Observation) -> None:
    box[0, 0] = state if is_tuple(box.dtype) else (state,)
