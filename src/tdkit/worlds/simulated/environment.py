"""A simulator as a Gymnasium environment."""

import gymnasium as gym
import numpy as np

from tdkit.errors import InputError
from tdkit.jit.keys import kinds_of
from tdkit.worlds.numbering import MASK_KEY, Range
from tdkit.worlds.simulated.checker import Checked
from tdkit.worlds.world import World


class SimulatorEnv(gym.Env):
    """A state is shown as an array. An action that `info["action_mask"]` forbids does nothing."""

    def __init__(self, checked: Checked, world: World) -> None:
        self.world, self._checked = world, checked
        self.observation_space = _space_of(checked)
        self.action_space = gym.spaces.Discrete(checked.n_actions)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._state = self._checked.reset(self.np_random)
        self._mask = self._checked.mask(self._state)
        return self._observation(), self._info()

    def step(self, action: object) -> tuple[np.ndarray, float, bool, bool, dict]:
        is_number = isinstance(action, int | np.integer | np.ndarray) and not np.ndim(action)
        actions = Range(self.world.n_actions) if is_number else self.world.actions
        action = actions.checked_index(action, "action")
        reward, terminated, duration = 0.0, False, 0.0
        if self._mask[action]:
            outcome = self._checked.step(self._state, action, self.np_random)
            self._state, reward, terminated, duration = outcome
            self._mask = self._mask if terminated else self._checked.mask(self._state)
        info = self._info() | ({"duration": duration} if self.world.timed else {})
        return self._observation(), reward, terminated, False, info

    def _observation(self) -> np.ndarray:
        return np.array(self._state, self.observation_space.dtype, ndmin=1)

    def _info(self) -> dict:
        return {MASK_KEY: self._mask.astype(np.int8)}


def _space_of(checked: Checked) -> gym.spaces.Box:
    """Within the simulator's `state_bounds`. Without them, nothing is known but the types."""
    kinds = kinds_of(checked.forms["state"].dtype)
    dtype: np.dtype = np.dtype(f"{kinds[0]}8" if len(set(kinds)) == 1 else float)
    widest = (0, 2**64 - 1) if dtype.kind == "u" else (-np.inf, np.inf)
    try:
        bounds = getattr(checked.simulator, "state_bounds", widest)
        low, high = (np.array(each) if np.ndim(each) else each for each in bounds)
        return gym.spaces.Box(low, high, (len(kinds),), dtype.type)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The state_bounds make no space ({error}); give (low, high), where each is a number "
            f"or a tuple of {len(kinds)}."
        ) from None
