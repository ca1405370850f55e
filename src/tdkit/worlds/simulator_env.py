"""A simulator as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from tdkit.jit.keys import kinds_of
from tdkit.worlds.checker import Checked
from tdkit.worlds.numbering import MASK_KEY
from tdkit.worlds.world import World

_BOUNDS = {"i": (-(2**62), 2**62), "u": (0, 2**64 - 1), "f": (-1e300, 1e300)}


class SimulatorEnv(gym.Env[Any, Any]):
    """A state is shown as an array. An action that `info["action_mask"]` forbids does nothing."""

    def __init__(self, checked: Checked, world: World) -> None:
        self.world, self._checked = world, checked
        dtype = checked.dtypes["state"]
        kinds = set(kinds_of(dtype))
        kind = kinds.pop() if len(kinds) == 1 else "f"
        shape = (len(dtype),)
        self.observation_space = gym.spaces.Box(*_BOUNDS[kind], shape, np.dtype(f"{kind}8").type)
        self.action_space = gym.spaces.Discrete(checked.n_actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._checked.reset(self.np_random)
        self._mask = self._checked.mask(self._state)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action, reward, terminated = self.world.actions.checked_index(action, "action"), 0.0, False
        if self._mask[action]:
            self._state, reward, terminated = self._checked.step(
                self._state, action, self.np_random
            )
            self._mask = self._mask if terminated else self._checked.mask(self._state)
        return self._observation(), reward, terminated, False, self._info()

    def _observation(self) -> np.ndarray:
        return np.array(self._state, self.observation_space.dtype, ndmin=1)

    def _info(self) -> dict[str, Any]:
        return {MASK_KEY: self._mask.astype(np.int8)}
