"""A world with a model, as a Gymnasium environment."""

from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

from tdkit.worlds.numbering import MASK_KEY, Range

if TYPE_CHECKING:
    from tdkit.worlds.tabular.world import TableWorld


class ModelEnv(gym.Env):
    """The legal actions come as `info["action_mask"]`. Any other action does nothing.

    If the model has durations, each step's is `info["duration"]`.
    """

    def __init__(self, world: "TableWorld") -> None:
        self.world = world
        self.observation_space = gym.spaces.Discrete(world.states.size)
        self.action_space = gym.spaces.Discrete(world.n_actions)
        self._state = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state = self._draw(self.world.model.start)
        return self._state, self._info()

    def step(self, action: object) -> tuple[int, float, bool, bool, dict]:
        model = self.world.model
        number = Range(model.n_actions).checked_index(action, "action")
        pair = self._state * model.n_actions + number
        first, last = model.offsets[pair : pair + 2]
        if first == last:
            return self._state, 0.0, False, False, self._info()
        outcome = first + self._draw(model.probability[first:last])
        reward = float(model.reward[outcome])
        if model.reward_std is not None:
            reward = self.np_random.normal(reward, model.reward_std[outcome])
        self._state = int(model.next_state[outcome])
        info = self._info()
        if model.duration is not None:
            info["duration"] = float(model.duration[outcome])
        return self._state, reward, bool(model.terminated[outcome]), False, info

    def _draw(self, chances: np.ndarray) -> int:
        return int(chances.cumsum()[:-1].searchsorted(self.np_random.random(), side="right"))

    def _info(self) -> dict:
        return {MASK_KEY: self.world.model.legal[self._state].astype(np.int8)}
