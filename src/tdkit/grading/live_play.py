"""Playing a fixed policy on an environment that Python steps."""

import itertools
import math
from collections import deque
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
from tdkit.worlds.live.game import Game
from tdkit.worlds.live.vector import Vector, VectorAdapter

_STEP_COST = 1000  # in compiled steps
_Step = tuple[float, bool, bool]  # the reward, terminated and truncated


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
            walks = None
            if isinstance(lease.env, Vector) and not draws.is_paired:
                walks = self._walks_together(lease.env, seed)
            for row in rows:
                if row["opens"]:
                    first = None if count else seed
                    own_seed = int(row["key"]) % 2**31 if draws.is_paired else first
                    walk = next(walks) if walks else self._walk(env, own_seed)
                largest = max(largest, self._note(row, walk))
                steps, count = steps + int(row["steps"]), count + 1
                if steps * _STEP_COST > most:
                    raise TooMuchWork
                if count >= FEWEST_EPISODES and steps >= enough_steps:
                    draws, rows = draws[:count], rows[:count]
                    break
        rows = rows if task.limit or draws.length else continued(rows, task.objective.gamma)
        return Played(draws, rows, steps * _STEP_COST, largest)

    def _walk(self, env: Adapter, seed: int | None) -> Iterator[_Step]:
        """One episode after another. In a game, the rewards are the first player's."""
        draw, decode, rng = self._policy.draw, self.task.world.actions.decoder(), self._rng
        limit, core = self.task.limit, env.env.unwrapped
        game = core if isinstance(core, Game) else None
        while True:
            (observation, mask), seed, t, is_over = env.reset(seed), None, 0, False
            while not is_over:
                outcome = env.step(decode(draw(observation, mask, rng, t)))
                observation, reward, terminated, truncated, mask = outcome
                t += 1
                truncated = truncated or t == limit
                is_over = terminated or truncated
                yield float(reward * game.side if game else reward), terminated, truncated

    def _walks_together(self, vector: Vector, seed: int) -> Iterator[Iterator[_Step]]:
        """Episodes in the order of their starts, since that of their ends favours short ones."""
        world, draw, rng = self.task.world, self._policy.draw, self._rng
        envs = VectorAdapter(vector, world.masked, self.task.limit or world.episode_limit)
        begun: deque[tuple[int, list[_Step]]] = deque()
        playing: dict[int, list[_Step]] = {}

        def step_all() -> None:
            actions: list[int | None] = [None] * vector.count
            for number, place in enumerate(envs.places):
                if place and number not in playing:
                    begun.append((number, playing.setdefault(number, [])))
                if place:
                    actions[number] = draw(*place, rng, len(playing[number]))
            for number, outcome in enumerate(envs.step(actions)):
                if outcome:
                    playing[number].append((float(outcome[1]), outcome[2], outcome[3]))
                    if outcome[2] or outcome[3]:
                        del playing[number]

        def walk(steps: list[_Step]) -> Iterator[_Step]:
            for t in itertools.count():
                if t == len(steps):
                    step_all()
                yield steps[t]

        envs.reset(seed)
        while True:
            while not begun:
                step_all()
            number, steps = begun.popleft()
            yield walk(steps)
            if playing.get(number) is steps:  # the discount had left nothing of the rest
                del playing[number]
                envs.give_up(number)

    def _note(self, row: np.void, walk: Iterator[_Step]) -> float:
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
