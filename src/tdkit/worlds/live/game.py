"""PettingZoo's turn-based games for two, as one environment in which a learner plays both sides.

PettingZoo itself is never imported: its classes are known by their names.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import InputError
from tdkit.worlds.encoding import encoding_of
from tdkit.worlds.live.world import LiveWorld
from tdkit.worlds.numbering import MASK_KEY, Observation
from tdkit.worlds.world import Make, World

PLAYER_KEY, _OBSERVATION_KEY = "player", "observation"
_TRIAL_STEPS = 100  # which finish most games, so that their rewards are seen to sum to zero
_ONLY = "tdkit learns games in which two players take turns, and one wins what the other loses"
_OR_WRAP = "write a gymnasium.Env for one player, with the others as part of it"


def is_pettingzoo(cls: type) -> bool:
    return _derives_from(cls, "AECEnv") or _derives_from(cls, "ParallelEnv")


class Game(gym.Env):
    """Each reward is that of the player who moved.

    A game need not show whose turn it is, though that may decide everything, so an observation is
    a dict of the game's own and the number of the player to move.
    """

    sign = 1.0  # -1 if the latest move passed the turn
    side = 1.0  # -1 if it was made by the player who moved second

    def __init__(self, game: Any) -> None:
        self.game, self.render_mode = game, getattr(game.unwrapped, "render_mode", None)
        self.name = str(getattr(game, "metadata", {}).get("name", type(game.unwrapped).__name__))
        self.players = _two_players(game, self.name)
        self.action_space, theirs = map(game.action_space, self.players)
        own, other = map(game.observation_space, self.players)
        if self.action_space != theirs or encoding_of(own) != encoding_of(other):
            raise InputError(
                f"The players of {self.name} have different spaces; give them the same ones, "
                "with an action_mask for the moves that one of them cannot make."
            )
        self.is_nested = not isinstance(own, gym.spaces.Dict) or PLAYER_KEY in own.spaces
        fields = {_OBSERVATION_KEY: own} if self.is_nested else own.spaces
        pairs = [*fields.items(), (PLAYER_KEY, gym.spaces.Discrete(2))]
        self.observation_space = gym.spaces.Dict(pairs)

    def reset(
        self, *, seed: int | None = None, options: Header | None = None
    ) -> tuple[Observation, Header]:
        super().reset(seed=seed)
        self.game.reset(seed=seed, options=options)
        self._first = self._mover = self.game.agent_selection
        return self._shown()

    def step(self, action: object) -> tuple[Observation, float, bool, bool, Header]:
        game, mover = self.game, self._mover
        game.step(action)
        reward = self._reward_of(mover)
        self.side = 1.0 if mover == self._first else -1.0
        if any(game.terminations.values()) or not game.agents:
            self.sign = 1.0
            return self._latest, reward, True, False, {}  # a final observation is never looked at
        self._mover = game.agent_selection
        self.sign = 1.0 if self._mover == mover else -1.0
        observation, info = self._shown()
        if truncated := any(game.truncations.values()):
            for holder in observation, info:  # a game that is over may allow no move
                if not np.any(holder.get(MASK_KEY, True)):
                    del holder[MASK_KEY]
        return observation, reward, False, truncated, info

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def _shown(self) -> tuple[Observation, Header]:
        own, mover = self.game.observe(self._mover), self._mover
        self._latest = with_player(own, self.players.index(mover), self.is_nested)
        return self._latest, dict(self.game.infos.get(mover) or {})

    def _reward_of(self, mover: object) -> Any:
        rewards = self.game.rewards
        first, second = (rewards.get(player, 0) for player in self.players)
        # A reward that is not finite has an error of its own.
        if (
            first + second
            and math.isfinite(first)
            and not math.isclose(first, -second, rel_tol=1e-6)
        ):
            raise InputError(
                f"A move in {self.name} paid {first} to {self.players[0]} and {second} to "
                f"{self.players[1]}, and {_ONLY}; make each move's rewards sum to zero, or "
                f"{_OR_WRAP}."
            )
        return rewards.get(mover, 0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GameWorld(LiveWorld):
    """Its table is always one of the observations that are seen."""

    two_players: bool = True
    players: tuple[str, ...]
    is_nested: bool  # the game's own observation is one field of a state

    kind = "game"

    @classmethod
    def of(cls, world: World, game: Game) -> Self:
        fields = {field.name: getattr(world, field.name) for field in dataclasses.fields(world)}
        fields |= {"name": game.name, "reason": "it is a PettingZoo game", "two_players": True}
        fields |= {"encoding": encoding_of(game.observation_space), "continuous": False}
        made = cls(players=tuple(map(str, game.players)), is_nested=game.is_nested, **fields)
        try:
            made.sample(_TRIAL_STEPS, False)
        except InputError:
            raise
        except Exception:
            pass  # the game's own errors are left for the real work to meet
        return made

    def shown(self, state: Observation) -> Observation:
        return state[_OBSERVATION_KEY] if self.is_nested else state

    def facts(self) -> tuple[Header, Arrays]:
        facts, arrays = super().facts()
        return facts | {"players": self.players, "is_nested": self.is_nested}, arrays

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> World:
        own = {"players": tuple(map(str, facts["players"])), "is_nested": bool(facts["is_nested"])}
        return super().restored(fields | own, facts, arrays, given, make)


def with_player(own: Observation, player: int, is_nested: bool) -> Header:
    """A state, from a game's own observation."""
    if not is_nested:
        return {**own, PLAYER_KEY: player}
    has_mask = isinstance(own, Mapping) and MASK_KEY in own
    mask = {MASK_KEY: own[MASK_KEY]} if has_mask else {}
    return {_OBSERVATION_KEY: own, **mask, PLAYER_KEY: player}


def _two_players(game: Any, name: str) -> tuple[object, ...]:
    if _derives_from(type(game), "ParallelEnv"):
        raise InputError(
            f"The players of {name} all move at once, and {_ONLY}; give the game's AEC form if "
            f"it has turns, or {_OR_WRAP}."
        )
    players = tuple(getattr(game, "possible_agents", ()))
    if len(players) != 2:
        raise InputError(f"{name} has {len(players)} possible_agents, and {_ONLY}; {_OR_WRAP}.")
    if getattr(game, "metadata", {}).get("is_parallelizable"):
        raise InputError(
            f"The metadata of {name} say is_parallelizable, so neither player sees the other's "
            f"move, and {_ONLY}; correct that if it is wrong, or {_OR_WRAP}."
        )
    return players


def _derives_from(cls: type, name: str) -> bool:
    return any(b.__name__ == name and b.__module__.startswith("pettingzoo.") for b in cls.__mro__)
