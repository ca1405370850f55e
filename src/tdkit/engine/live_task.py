"""What a worker process does with some runs of a live world."""

import contextlib
import functools
import itertools
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from tdkit.archive import Arrays
from tdkit.engine.curve import Budget
from tdkit.engine.live_run import play_run
from tdkit.engine.own_code import code_of
from tdkit.engine.setup import Setup
from tdkit.engine.vector_run import kind_of_run
from tdkit.jit import Memory
from tdkit.signals import Stop
from tdkit.worlds.live.adapter import Adapter, any_allowed
from tdkit.worlds.live.sending import Shipment
from tdkit.worlds.live.template import Paused
from tdkit.worlds.world import World

Check = Callable[[Setup, Budget, Memory], None]  # raises if runs are past saving
STOP = -1  # the place on the board that asks workers to stop. Each other is a run's count so far
_TRIAL_SECONDS, _TRIAL_STEPS = 0.05, 100


class Job(NamedTuple):
    """It lies in a folder, beside the board."""

    setup: Setup
    check: Check
    registry: dict[str, EnvSpec]  # a function may make an environment that its script registered


class Standing(NamedTuple):
    """One run, on its way to a worker or back."""

    place: int  # among the runs of the job
    number: int
    arrays: Arrays
    paused: bytes | None


class Reply(NamedTuple):
    runs: list[Standing]
    error: bytes | None = None  # that stopped them
    traceback: str = ""


class WorkerTraceback(Exception):
    """Stands as the cause of an error that a worker has sent back."""


def board_in(folder: Path) -> np.ndarray:
    return np.memmap(folder / "board", np.int64, "r+")


def written(shipment: Shipment, paused: Paused | None) -> bytes | None:
    return shipment.write_reply(paused, paused.snapshot.landmarks) if paused else None


def trial(world: World) -> list[int]:
    """A digest of each step of some random play, to tell whether two processes have one world."""
    digests, rng, deadline = (
        list[int](),
        np.random.default_rng(0),
        time.monotonic() + _TRIAL_SECONDS,
    )
    with world.template().lease(0) as spare:
        env = Adapter(spare.env, world.masked)
        _, mask = env.reset(0)
        while not digests or (len(digests) < _TRIAL_STEPS and time.monotonic() < deadline):
            outcome = env.step(world.actions.value(any_allowed(mask, world.n_actions, rng)))
            digests.append(zlib.crc32(repr(outcome).encode()))
            mask = env.reset()[1] if outcome[2] or outcome[3] else outcome[4]
    return digests


def agree(one: list[int], other: list[int]) -> bool:
    """Of two trials, as far as both went."""
    return one[: len(other)] == other[: len(one)]


def prepare(folder: Path) -> list[int]:
    """A `trial`, which is empty if no two are alike. Raises if runs cannot be played here."""
    shipment, (setup, *_) = _job_in(folder)
    with _writing_nothing_outside(setup):
        with (template := setup.world.template()).lease(0) as spare:
            spare.env.reset(seed=0)
            written(shipment, template.pause(spare.env))
        first, second = (trial(setup.world) for _ in range(2))
    return first if agree(first, second) else []


def play(folder: Path, budget: Budget, runs: list[Standing]) -> Reply:
    """Raises only if the runs have to be played in the process that sent them."""
    with _writing_nothing_outside(_job_in(folder)[1].setup):
        return _played(folder, budget, runs)


@contextlib.contextmanager
def _writing_nothing_outside(setup: Setup) -> Iterator[None]:
    """A list that keeps a function's environments, or logs their steps, is only a copy here."""
    world = setup.world
    template = world.template()
    guides = getattr(template.wrap, "keywords", {}).values()
    code = template.original, template.factory, code_of(world, setup.features)
    users = [*code, *(guide.source for guide in guides)]
    before = Shipment.pack(users)[1]
    yield
    if Shipment.pack(users)[1] != before:
        raise RuntimeError("The runs write to something outside themselves.")


def _played(folder: Path, budget: Budget, runs: list[Standing]) -> Reply:
    shipment, (setup, check, _) = _job_in(folder)
    board, stop, kind, done = board_in(folder), Stop(), kind_of_run(setup), list[Standing]()

    def tick() -> None:
        board[run.place] = memory.arrays["clock"][budget.unit][0]
        if board[STOP] and not stop.requested:
            stop.request()
        check(setup, budget, memory)

    for run in itertools.takewhile(lambda _: not board[STOP], runs):
        memory, after = Memory(1, run.arrays, run.number).copy(), None
        try:
            before = shipment.read_reply(run.paused) if run.paused else None
            paused = play_run(kind, setup, budget, memory, before, None, stop, tick)
            with contextlib.suppress(Exception):  # as for one that cannot be copied
                after = written(shipment, paused)
            tick()
        except BaseException as error:
            done.append(run._replace(arrays=memory.arrays, paused=after))
            return Reply(done, _written_error(shipment, error), traceback.format_exc())
        done.append(run._replace(arrays=memory.arrays, paused=after))
    return Reply(done)


@functools.lru_cache(1)
def _job_in(folder: Path) -> tuple[Shipment, Job]:
    shipment, job = Shipment.unpack((folder / "job").read_bytes())
    gym.registry.update(job.registry)
    return shipment, job


def _written_error(shipment: Shipment, error: BaseException) -> bytes:
    try:
        return shipment.write_reply(error)
    except Exception:  # it holds a connection or the like, and its class and words will have to do
        error.args = (str(error),)
        vars(error).clear()
        return shipment.write_reply(error)
