"""The policy of a PettingZoo game, which takes the game's own observations."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tdkit.errors import InputError
from tdkit.policies.policy import Policy
from tdkit.worlds.live.game import PLAYER_KEY, GameWorld, with_player
from tdkit.worlds.numbering import Observation

if TYPE_CHECKING:
    from tdkit.policies.given import AnyPolicy

_ALIKE = 0.1  # of the values' size: the most that one move for both players may lose for either
_ROUNDING = 1e-8  # in the values of a drawn position

Player = str | int | None  # a name among the game's possible_agents, or a place among them


class GamePolicy(Policy):
    """It needs to be told the `player` only where both have had the same observation to move in."""

    world: GameWorld

    def __call__(
        self, observation: Observation, mask: object = None, player: Player = None
    ) -> Observation:
        """The greedy move."""
        return super().__call__(self._state(observation, player), mask)

    def probabilities(
        self, observation: Observation, mask: object = None, player: Player = None
    ) -> np.ndarray:
        """The chance of each move, in the order of their numbers."""
        return super().probabilities(self._state(observation, player), mask)

    def action_values(self, state: Observation, player: Player = None) -> np.ndarray:
        """Each move's estimated value to the player who makes it. Illegal moves are -inf."""
        return super().action_values(self._state(state, player))

    def seen(self, observation: Observation, player: Player = None) -> bool:
        """Whether the policy has any experience of this position."""
        return any(map(self.values.seen, self._states(observation, player)))

    def with_fallback(self, rule: "AnyPolicy") -> "GamePolicy":
        """This policy where it has `seen` the position, and `rule` elsewhere."""
        return GamePolicy(self.world, super().with_fallback(rule).values, self.epsilon, self.rng)

    def _states(self, observation: Observation, player: Player) -> list[Observation]:
        """Those that it could be. One of the world's own states says whose turn it is."""
        world, names = self.world, self.world.players
        if not (world.is_nested or isinstance(observation, Mapping)):
            raise InputError(f"The observations of {world.name} are dicts; give the whole dict.")
        keys = set(observation) if isinstance(observation, Mapping) else set()
        if player is None and PLAYER_KEY in keys and (not world.is_nested or "observation" in keys):
            return [observation]
        if player is None:
            numbers = [0, 1]
        elif str(player) in names or player in (0, 1):
            numbers = [names.index(str(player)) if str(player) in names else int(player)]
        else:
            raise InputError(f"There is no player {player!r}; give {' or '.join(names)}.")
        return [with_player(observation, number, world.is_nested) for number in numbers]

    def _state(self, observation: Observation, player: Player) -> Observation:
        states = self._states(observation, player)
        if len(seen := list(filter(self.values.seen, states))) < 2:
            return (seen or states)[0]
        q = np.array([self.values.action_values(state) for state in states])
        losses = q.max(axis=1) - q[[0, 1], q.argmax(axis=1)[::-1]]  # by the other's choice
        if losses.min() > _ALIKE * np.abs(q[q > -np.inf]).max() + _ROUNDING:
            raise InputError(
                f"Either player of {self.world.name} may have this observation, and they move "
                "differently; say whose turn it is, as in policy(observation, player=agent)."
            )
        return states[1 - int(losses.argmin())]
