"""One run on one live environment."""

import contextlib
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.setup import Setup
from tdkit.engine.stepper import ABANDON, BEGIN, OUT_OF_BUDGET, STEP, TERMINATED, TRUNCATED, Stepper
from tdkit.jit import Memory
from tdkit.jit.random import stream_keys
from tdkit.signals import Stop
from tdkit.worlds.live.adapter import Adapter
from tdkit.worlds.live.game import Game
from tdkit.worlds.live.template import Lease, Paused
from tdkit.worlds.live.world import Observing
from tdkit.worlds.numbering import Observation
from tdkit.worlds.ratios import latest_ratio
from tdkit.worlds.world import Mask

_GRACE_SECONDS = 0.4  # after Ctrl-C, an episode has this long to finish
_TICK_SECONDS = 0.1


class LiveRuns(NamedTuple):
    """The runs of one job, each known by its place among them."""

    views: dict[int, Memory]
    paused: dict[int, Paused | None]
    waiting: deque[int]


def play_run(
    kind: type["LiveRun"],
    setup: Setup,
    budget: Budget,
    memory: Memory,
    paused: Paused | None,
    like: Paused | None,
    stop: Stop,
    tick: Callable[[], None],
) -> Paused | None:
    """Advance one run, in its `paused` environment or a new one. Returns that as it is left.

    Whatever is raised, `memory` is left between two episodes. `like` is another run's environment.
    """
    template, name = setup.world.template(), f"env from step {memory.arrays['clock']['steps'][0]}"
    seed = int(stream_keys(setup.seed, name, np.array([memory.first]))[0] >> 33)
    try:
        with template.lease(seed, paused) as lease:
            kind(setup, budget, memory, lease, stop, tick).play(None if paused else seed)
            return template.pause(lease.env, like)
    finally:
        memory.trim()


class LiveRun:
    stepper_class = Stepper

    def __init__(
        self,
        setup: Setup,
        budget: Budget,
        memory: Memory,
        lease: Lease,
        stop: Stop,
        tick: Callable[[], None],
    ) -> None:
        self._setup, self._memory, self._lease = setup, memory, lease
        self._stepper = self.stepper_class(setup, budget, memory)
        self._tell, self._decode = self._teller(), setup.world.actions.decoder()
        self._env, self._limit = Adapter(lease.env, setup.world.masked), setup.world.episode_limit
        self._left = budget.total - int(budget.spent(memory)[0])
        self._by_steps = budget.unit == "steps"
        self._stop, self._tick, self._next_tick = stop, tick, 0.0
        if isinstance(lease.env, Observing):
            lease.env.latest = latest_ratio(memory)

    def play(self, seed: int | None) -> None:
        """With no seed, the environment carries on from where it stands."""
        saved_generator = self._memory.arrays["env_rng"][0]
        start = self._env.reset(seed)
        if seed is not None and _restore_generator(self._lease.env, saved_generator):
            start = self._env.reset()
        try:
            self._play_from(start)
        except BaseException:
            with contextlib.suppress(Exception):  # the first error is the one to show
                self._break_off()
            raise
        finally:
            _save_generator(self._lease.env, saved_generator)

    def _play_from(self, start: tuple[Observation, Mask]) -> None:
        while True:
            length = self._episode(*start, self._left if self._by_steps else self._limit + 1)
            self._left -= length if self._by_steps else 1
            if self._is_over():
                return
            start = self._env.reset()

    def _episode(self, observation: Observation, mask: Mask, most: int) -> int:
        """Returns how many steps it took."""
        tell, step, decode, limit = self._tell, self._env.step, self._decode, self._limit
        action, length, stop = tell(BEGIN, observation, mask), 0, self._stop
        while True:
            observation, reward, terminated, truncated, mask = step(decode(action))
            length += 1
            if terminated:
                event = TERMINATED
            elif truncated or length == limit:
                event = TRUNCATED
            elif length == most or (stop.requested and stop.waited() > _GRACE_SECONDS):
                event = OUT_OF_BUDGET
            else:
                event = STEP
            action = tell(event, observation, mask, reward)
            if monotonic() > self._next_tick:
                self._report()
            if event != STEP:
                return length

    def _is_over(self) -> bool:
        return self._left <= 0 or self._stop.requested

    def _teller(self) -> Callable[..., int]:
        """The stepper's `tell`, which in a game also has to hear whose turn it is."""
        tell: Callable[..., int] = self._stepper.tell
        game = self._lease.env.unwrapped
        if not isinstance(game, Game):
            return tell
        return lambda *news: tell(*news, sign=game.sign, side=game.side)

    def _report(self) -> None:
        self._next_tick = monotonic() + _TICK_SECONDS
        with self._lease.streams.aside():
            self._tick()

    def _break_off(self) -> None:
        """Learn what there is to learn from the episode in progress."""
        arrays = self._memory.arrays
        if arrays["clock"]["steps"][0] > arrays["tally"]["began"][0]:
            self._stepper.tell(ABANDON)


def _save_generator(env: gym.Env, words: np.ndarray) -> None:
    state = env.np_random.bit_generator.state
    if state["bit_generator"] == "PCG64":  # the one that Gymnasium makes
        wide = [*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64)]
        words[:] = np.array([*wide, state["has_uint32"], state["uinteger"]], np.uint64)


def _restore_generator(env: gym.Env, words: np.ndarray) -> bool:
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
