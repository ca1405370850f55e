"""Training on an environment that has to be stepped."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tdkit.jit import Memory
from tdkit.jit.random import stream_keys
from tdkit.training.curve import Budget
from tdkit.training.interrupt import Stop
from tdkit.training.setup import Setup
from tdkit.training.stepper import BEGIN, OUT_OF_BUDGET, STEP, TERMINATED, TRUNCATED, Stepper
from tdkit.worlds.numbering import MASK_KEY
from tdkit.worlds.world import LiveWorld

_GRACE_SECONDS = 0.4  # after Ctrl-C, an episode has this long to finish
_TICK_SECONDS = 0.1


def run_live(
    setup: Setup, world: LiveWorld, budget: Budget, memory: Memory, tick: Callable[[], None]
) -> bool:
    """Advance `memory` in place, one run after another. Returns False if Ctrl-C stopped it."""
    views = {}
    with Stop() as stop:
        for run in range(memory.runs):
            if stop.requested:
                break
            view = views[run] = memory.view(run, run + 1)
            _LiveRun(world, Stepper(setup, budget, view), view, stop, tick).play(budget, setup.seed)
            view.trim()
    memory.absorb(views)
    return not stop.requested


class _LiveRun:
    def __init__(
        self,
        world: LiveWorld,
        stepper: Stepper,
        memory: Memory,
        stop: Stop,
        tick: Callable[[], None],
    ) -> None:
        self._env, self._stepper, self._memory = world.require_env(), stepper, memory
        self._decode, self._limit = world.actions.decoder(), world.episode_limit
        self._stop, self._tick, self._next_tick = stop, tick, 0.0

    def play(self, budget: Budget, seed: int) -> None:
        left = budget.total - int(budget.spent(self._memory)[0])
        if left <= 0:
            return
        by_steps, steps = budget.unit == "steps", int(self._memory.arrays["clock"]["steps"][0])
        env_seed = int(
            stream_keys(seed, f"env from step {steps}", np.array([self._memory.first]))[0] >> 33
        )
        start = self._env.reset(seed=env_seed)
        if _restore_generator(self._env, self._memory.arrays["env_rng"][0]):
            start = self._env.reset()
        while True:
            length = self._episode(*start, left if by_steps else self._limit + 1)
            left -= length if by_steps else 1
            if left <= 0 or self._stop.requested:
                break
            start = self._env.reset()
        _save_generator(self._env, self._memory.arrays["env_rng"][0])

    def _episode(self, observation: Any, info: dict[str, Any], most: int) -> int:
        """Returns how many steps it took."""
        tell, step, decode, limit = self._stepper.tell, self._env.step, self._decode, self._limit
        action, length = tell(BEGIN, observation, info.get(MASK_KEY)), 0
        while True:
            observation, reward, terminated, truncated, info = step(decode(action))
            length += 1
            event = (
                TERMINATED if terminated else TRUNCATED if truncated or length == limit else STEP
            )
            if event == STEP and (length == most or self._must_stop()):
                event = OUT_OF_BUDGET
            action = tell(event, observation, info.get(MASK_KEY), reward)
            if (now := time.monotonic()) > self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self._tick()
            if event != STEP:
                return length

    def _must_stop(self) -> bool:
        return self._stop.requested and self._stop.waited() > _GRACE_SECONDS


def _save_generator(env: Any, words: np.ndarray) -> None:
    state = env.np_random.bit_generator.state
    if state["bit_generator"] == "PCG64":  # the one that Gymnasium makes
        wide = [*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64)]
        words[:] = np.array([*wide, state["has_uint32"], state["uinteger"]], np.uint64)


def _restore_generator(env: Any, words: np.ndarray) -> bool:
    if not words.any():
        return False
    state_high, state_low, step_high, step_low, has_spare, spare = words.tolist()
    env.np_random.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": state_high << 64 | state_low, "inc": step_high << 64 | step_low},
        "has_uint32": has_spare,
        "uinteger": spare,
    }
    return True
