"""Where each run, grading and trial of a live world gets an environment of its own."""

import contextlib
import copy
import dataclasses
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from tdkit.errors import InputError
from tdkit.worlds.live.contract import Env, layers
from tdkit.worlds.live.generators import RandomSource, Streams, generators_among, generators_of
from tdkit.worlds.live.reach import named_by

if TYPE_CHECKING:
    from tdkit.worlds.live.copying import Snapshot

Made = TypeVar("Made")


@dataclass(frozen=True, eq=False)
class Paused:
    """An environment and its generators, as a run left them."""

    snapshot: "Snapshot"
    streams: Streams


class Lease(NamedTuple):
    """An environment for one user. Its generators hold that user's `streams`."""

    env: Env
    streams: Streams


@dataclass(frozen=True, eq=False)
class Template:
    """Environments come from the `factory` if there is one, and otherwise are copies."""

    original: Env | None = None  # never stepped, unless there is an obstacle
    factory: Callable[[], Env] | None = None
    obstacle: str | None = None  # why there can be only the one environment
    wrap: Callable[[Env], Env] | None = None  # for a wrapper that remembers nothing past an episode
    is_of_vectors: bool = False
    has_processes: bool = False  # each environment starts some of its own

    @classmethod
    def of(cls, env: Env) -> "Template":
        """For copies of `env` as it is now."""
        try:
            return cls(_snapshot(env).restore())
        except Exception as error:  # it holds a window, a connection or the like
            return cls(env, obstacle=f"{type(error).__name__}: {error}")

    @property
    def is_vector(self) -> bool:
        """Whether it leases a `Vector`."""
        return self.is_of_vectors and not self.wrap

    @property
    def spec(self) -> EnvSpec | None:
        """The original's, if it is one of Gymnasium's own and nobody has altered it."""
        from gymnasium.utils.env_checker import data_equivalence

        if self.original is None or self.wrap:
            return None
        core = self.original.unwrapped
        if core.spec is None or not type(core).__module__.startswith("gymnasium."):
            return None
        with gym.make(core.spec) as new:
            is_alike = all(
                value is None or name == "spec" or data_equivalence(value, vars(core)[name], True)
                for name, value in vars(new.unwrapped).items()
            )
        return self.original.spec if is_alike else None

    def fresh(self) -> Env:
        """One to keep. It has no streams of its own."""
        return self._wrapped(self._bare())

    @contextlib.contextmanager
    def lease(self, seed: int, paused: Paused | None = None) -> Iterator[Lease]:
        """A new environment whose generators start from `seed`, or else the `paused` one."""
        bare = paused.snapshot.restore() if paused else self._bare()
        env = self._wrapped(bare)
        if paused:
            streams = copy.copy(paused.streams)
        elif self.factory or self.obstacle:
            streams = Streams.seeded(generators_of(env), seed)
        else:
            streams = Streams.seeded(self._generators_in(self._original_snapshot), seed)
        # Closing a copy could close what it shares.
        close = bare.close if self.factory and not paused else lambda: None
        with streams:
            try:
                yield Lease(env, streams)
            except BaseException:
                with contextlib.suppress(Exception):  # the first error is the one to show
                    close()
                raise
            close()

    def pause(self, env: Env, like: Paused | None = None) -> Paused | None:
        """Of an environment that is on lease. None if it cannot be copied."""
        if self.obstacle:
            return None
        try:
            bare = layers(env)[bool(self.wrap)]
            snapshot = _snapshot(bare, like.snapshot if like else None)
        except Exception:
            return None
        return Paused(snapshot, Streams.current(self._generators_in(snapshot)))

    def require_several(self, name: str) -> None:
        if self.obstacle:
            raise InputError(
                f"Each run needs an environment of its own, and {name} cannot be copied "
                f"({self.obstacle}); give its class, or a function that makes a new one."
            )

    def __str__(self) -> str:
        return str(self.original or self.factory)

    def __reduce__(self) -> tuple[Callable[[bytes], "Template"], tuple[bytes]]:
        from tdkit.worlds.live.copying import pickled_whole

        return _unpickled, (pickled_whole(self.fields()),)

    def fields(self) -> tuple[object, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def _bare(self) -> Env:
        if self.factory:
            return built_by(self.factory)
        assert self.original is not None
        return self.original if self.obstacle else self._original_snapshot.restore()

    def _wrapped(self, env: Env) -> Env:
        return self.wrap(env) if self.wrap else env

    def _generators_in(self, snapshot: "Snapshot") -> list[RandomSource]:
        """Quicker than searching a copy, which shares them with its snapshot."""
        return generators_among(named_by([*snapshot.outside, self.wrap]))

    @cached_property
    def _original_snapshot(self) -> "Snapshot":
        generators_of(self.original)  # so that it has made all of them
        return _snapshot(self.original)


def built_by(factory: Callable[[], Made]) -> Made:
    """Always on the same draws, so that a maze that is drawn at random is one maze for all runs."""
    with Streams.seeded(generators_among(named_by([factory])), 0):
        return factory()


def _snapshot(env: object, like: "Snapshot | None" = None) -> "Snapshot":
    from tdkit.worlds.live.copying import Snapshot  # and with it cloudpickle

    return Snapshot(env, like)


def _unpickled(fields: bytes) -> Template:
    return Template(*pickle.loads(fields))
