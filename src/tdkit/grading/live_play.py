"""Playing a fixed policy on an environment that Python steps."""

import math
from collections.abc import Iterator

import numpy as np

from tdkit.errors import InputError
from tdkit.grading.play import (
    FEWEST_EPISODES,
    NEGLIGIBLE,
    Draws,
    Played,
    Task,
    TooMuchWork,
    continued,
)
from tdkit.policies.policy import Policy
from tdkit.worlds.live.adapter import Adapter

_STEP_COST = 1000  # in compiled steps


class LivePlayer:
    """An environment is seeded only when it is reset, so pairing holds for each episode's start."""

    def __init__(self, task: Task, policy: Policy, seed: int) -> None:
        self.task, self._policy, self._rng = task, policy, np.random.default_rng(seed)

    def play(self, draws: Draws, most: float = math.inf, enough_steps: float = math.inf) -> Played:
        """Episodes past the first few are begun only until `enough_steps` have been taken."""
        task, steps, count, largest = self.task, 0, 0, 0.0
        rows = draws.stretches(task.limit or task.world.episode_limit, 0.0)
        seed = int(self._rng.integers(2**31))
        with task.world.template().lease(seed) as lease:
            env = Adapter(lease.env, task.world.masked)
            for row in rows:
                if row["opens"]:
                    first = None if count else seed
                    walk = self._walk(env, int(row["key"]) % 2**31 if draws.is_paired else first)
                largest = max(largest, self._note(row, walk))
                steps, count = steps + int(row["steps"]), count + 1
                if steps * _STEP_COST > most:
                    raise TooMuchWork
                if count >= FEWEST_EPISODES and steps >= enough_steps:
                    draws, rows = draws[:count], rows[:count]
                    break
        rows = rows if task.limit or draws.length else continued(rows, task.objective.gamma)
        return Played(draws, rows, steps * _STEP_COST, largest)

    def _walk(self, env: Adapter, seed: int | None) -> Iterator[tuple[float, bool, bool]]:
        """Each step's reward, terminated and truncated, in one episode after another."""
        draw, decode, rng = self._policy.draw, self.task.world.actions.decoder(), self._rng
        limit = self.task.limit
        while True:
            (observation, mask), seed, t, is_over = env.reset(seed), None, 0, False
            while not is_over:
                outcome = env.step(decode(draw(observation, mask, rng, t)))
                observation, reward, terminated, truncated, mask = outcome
                t += 1
                truncated = truncated or t == limit
                is_over = terminated or truncated
                yield float(reward), terminated, truncated

    def _note(self, row: np.void, walk: Iterator[tuple[float, bool, bool]]) -> float:
        """Fill in a stretch, and return the size of its largest reward."""
        limit, objective, fades = int(row["limit"]), self.task.objective, not self.task.limit
        gamma, restarts, largest = objective.gamma, objective.is_average, 0.0
        discounted, undiscounted, late, squares, weight = 0.0, 0.0, 0.0, 0.0, 1.0
        for t, (reward, terminated, truncated) in zip(range(limit), walk, strict=False):
            discounted += weight * reward
            undiscounted += reward
            if t >= limit // 2:
                late, squares = late + weight * reward, squares + reward * reward
            weight *= gamma
            if abs(reward) > largest:
                largest = abs(reward)
            if terminated:
                row["terminated"] = True
            is_spent = fades and weight < NEGLIGIBLE and t >= 1000
            if (terminated or truncated or is_spent) and not restarts:
                late = squares = 0.0  # it was not cut off
                break
        if not math.isfinite(undiscounted):
            raise InputError("The environment gave a reward of NaN or infinity; keep them finite.")
        row["discounted"], row["undiscounted"] = discounted, undiscounted
        row["late"], row["squares"], row["late_time"] = late, squares, limit - limit // 2
        row["steps"] = row["time"] = t + 1
        return largest
