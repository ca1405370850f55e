"""A world that Python has to step."""

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Self

import gymnasium as gym
import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.worlds.description import plain, rich
from tdkit.worlds.live.adapter import Adapter, any_allowed
from tdkit.worlds.live.observations import TRIAL_STEPS, seldom_repeat
from tdkit.worlds.live.template import Template
from tdkit.worlds.live.vector import Vector
from tdkit.worlds.numbering import Observation, Range
from tdkit.worlds.ratios import latest_ratio, ratios_in
from tdkit.worlds.world import Guide, Make, World

# Only these are made again by name: a file must not choose what gets imported or run.
_TRUSTED = "gymnasium.envs.toy_text.", "gymnasium.envs.classic_control."


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LiveWorld(World):
    """A file holds only its description."""

    reason: str = "it has no transition table"
    compiled: bool = False
    masked: bool = True
    env: Template | None = None  # absent for an Agent, and after loading

    kind = "live"

    def tried(self) -> Self:
        """With random play deciding whether it is continuous, where the space leaves that open."""
        if not self.encoding:
            return self
        with contextlib.closing(self._random_play(TRIAL_STEPS)) as played:
            return dataclasses.replace(self, continuous=seldom_repeat(self.states, played))

    def template(self) -> Template:
        if self.env is None:
            raise InputError(
                f"A saved file does not hold its live environment; "
                f"supply {self.name} again with load(path, world=...)."
            )
        return self.env

    def environment(self) -> gym.Env:
        return self.template().fresh()

    def sample(self, steps: int, afterstates: bool) -> list[Observation]:
        return [] if self.env is None else list(map(copy.deepcopy, self._random_play(steps)))

    def _random_play(self, steps: int) -> Generator[Observation, None, None]:
        rng = np.random.default_rng(0)
        with self.template().lease(0) as spare:
            if isinstance(spare.env, Vector):
                yield from itertools.islice(spare.env.random_play(rng), steps)
                return
            env = Adapter(spare.env, self.masked)
            observation, mask = env.reset(0)
            yield observation
            for _ in range(steps - 1):
                action = self.actions.value(any_allowed(mask, self.n_actions, rng))
                observation, _, terminated, truncated, mask = env.step(action)
                if terminated or truncated:
                    observation, mask = env.reset()
                yield observation

    def following(self, guide: Guide) -> Self:
        return self._wrapped(functools.partial(_Following, guide=guide))

    def observing(self, behaviour: Guide, target: Guide) -> Self:
        wrapped = self._wrapped(functools.partial(Observing, guide=behaviour, target=target))
        return dataclasses.replace(wrapped, is_off_policy=True)

    def _wrapped(self, wrap: Callable[[gym.Env], gym.Env]) -> Self:
        env = dataclasses.replace(self.template(), wrap=wrap)
        return dataclasses.replace(self, env=env, actions=Range(1), masked=False)

    def with_time_limit(self, limit: int) -> Self:
        """The environment's own limit stays in force beside the new one."""
        return super().with_time_limit(min(limit, self.time_limit or limit))

    def without_masks(self) -> Self:
        return dataclasses.replace(self, masked=False)

    @contextlib.contextmanager
    def contents(self) -> Iterator[object]:
        if self.template().obstacle:
            yield self
            return
        with self.template().lease(0) as spare:
            spare.env.reset(seed=0)  # forget where it was left
            yield [dataclasses.replace(self, env=None), spare.env]

    def facts(self) -> tuple[Header, Arrays]:
        facts = {"reason": self.reason, "masks": self.masked, "recipe": _recipe(self.env)}
        facts["off_policy"] = self.is_off_policy
        return facts | {"encoding": plain(self.encoding), "continuous": self.continuous}, {}

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> World:
        world = cls(
            reason=facts["reason"],
            masked=facts["masks"],
            encoding=rich(facts.get("encoding")),
            continuous=bool(facts.get("continuous", not fields["states"].size)),
            is_off_policy=bool(facts.get("off_policy")),
            **fields,
        )
        recipe = facts["recipe"]
        spec = gym.registry.get(recipe["id"]) if recipe else None
        if given is None and spec and str(spec.entry_point).startswith(_TRUSTED):
            limit = world.time_limit or -1
            given = gym.make(spec.id, max_episode_steps=limit, **recipe["keywords"])
        if given is None:
            return world
        other = make(given, live=True)
        size = world.states.size
        alike = other.states.size == size if size else other.states == world.states
        alike &= world.encoding in (None, other.encoding)
        if not alike or other.n_actions != world.n_actions:
            raise InputError(
                f"The file was trained on {world.name}, not on {other!r}; supply that."
            )
        if other.is_off_policy != world.is_off_policy:
            had, remedy = ("a", "supply it") if world.is_off_policy else ("no", "leave it out")
            raise InputError(f"The file was trained with {had} behaviour; {remedy}.")
        return dataclasses.replace(world, env=other.template())


def _recipe(env: Template | None) -> Header | None:
    spec = env.spec if env else None
    if spec is None or spec.additional_wrappers or not str(spec.entry_point).startswith(_TRUSTED):
        return None
    if not all(isinstance(value, str | int | float | None) for value in spec.kwargs.values()):
        return None
    # The spec misses wrappers that do not record themselves, so compare with the real thing.
    return {"id": spec.id, "keywords": spec.kwargs} if str(gym.make(spec)) == str(env) else None


class _Following(gym.Wrapper):
    def __init__(self, env: gym.Env, guide: Guide) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(1)
        self._guide, self._inner = guide, Adapter(env, guide.world.masked)
        self._decode = guide.world.actions.decoder()

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, Header]:
        self._observation, self._mask = self._inner.reset(seed)
        return self._observation, {}

    def step(self, action: object) -> tuple[object, float, bool, bool, Header]:
        chosen = self._decode(self._draw())
        self._observation, reward, terminated, truncated, self._mask = self._inner.step(chosen)
        return self._observation, reward, terminated, truncated, {}

    def _draw(self) -> int:
        # The environment's generator is the one that is saved with a run.
        return self._guide.draw(self._observation, self._mask, self.np_random)


class Observing(_Following):
    """Leaves each step's ratio in `latest`, which a run replaces with its own record."""

    def __init__(self, env: gym.Env, guide: Guide, target: Guide) -> None:
        super().__init__(env, guide)
        self._target, self.latest = target, latest_ratio(Memory(1))

    def _draw(self) -> int:
        ratios = ratios_in(self._observation, self._mask, self._target, self._guide)
        self.latest["rho"] = ratios[action := super()._draw()]
        return action
