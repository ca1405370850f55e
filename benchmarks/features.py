"""Tile coding beside NumPy on Gymnasium, and 2048. `--full` plays its 100,000 games."""

import sys
from functools import partial

import gymnasium as gym
import numpy as np

import tdkit as td
from benchmarks.timing import one_core, rates, show

TILINGS, TILES, ALPHA, EPSILON, LAM, GAMMA = 16, 8, 0.3, 0.1, 0.8, 0.99
TILE_CODING = td.Tiles(TILINGS, TILES, low=(-1.2, -0.07), high=(0.6, 0.07))
GAMES = 10_000


def numpy_sarsa_lambda(steps: int) -> int:
    """Replacing traces, with all the tilings worked out at once."""
    env, rng = gym.make("MountainCar-v0"), np.random.default_rng(0)
    low, high = env.observation_space.low, env.observation_space.high
    shifts = np.outer(np.arange(TILINGS), [1, 3]) % TILINGS / TILINGS
    scale, strides = TILES / (high - low), np.array([TILES + 1, 1])
    firsts = np.arange(TILINGS) * (TILES + 1) ** 2
    weights, traces = np.zeros((2, 3, TILINGS * (TILES + 1) ** 2))

    def look(observation: np.ndarray) -> tuple[np.ndarray, int, float]:
        active = firsts + ((observation - low) * scale + shifts).astype(int) @ strides
        values = weights[:, active].sum(axis=1)
        action = int(rng.integers(3) if rng.random() < EPSILON else values.argmax())
        return active, action, values[action]

    active, action, _ = look(env.reset(seed=0)[0])
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        next_active, next_action, next_value = look(observation)
        error = reward + GAMMA * next_value * (not terminated) - weights[action, active].sum()
        traces[action, active] = 1
        weights += ALPHA / TILINGS * error * traces
        traces *= GAMMA * LAM
        active, action = next_active, next_action
        if terminated or truncated:
            traces[:] = 0
            active, action, _ = look(env.reset()[0])
    return steps


def ours(world: object, steps: int) -> int:
    method = td.SarsaLambda(alpha=ALPHA, epsilon=EPSILON, lam=LAM)
    td.train(world, method, GAMMA, steps=steps, features=TILE_CODING, threads=1)
    return steps


def main() -> None:
    simulator, live = td.make("mountain-car"), td.make("MountainCar-v0")
    with one_core():
        found = rates(
            {
                "numpy": partial(numpy_sarsa_lambda, 30_000),
                "live": partial(ours, live, 30_000),
                "simulator": partial(ours, simulator, 1_000_000),
            }
        )
        detail = f"{found['live']:,.0f} against {found['numpy']:,.0f} steps/s"
        show("Sarsa(λ) on Gymnasium, over NumPy", found["live"] / found["numpy"], 2, detail)
        print(f"On the compiled simulator, which is other work: {found['simulator']:,.0f} steps/s")
        td.train("2048", episodes=1)
        result = td.train("2048", episodes=100_000 if "--full" in sys.argv else GAMES)
    scores, rate = result.returns[0, -1000:], result.steps[0] / result.seconds / 1e6
    print(
        f"2048: {result.episodes[0]:,} games at {rate:.2f} million moves/s; "
        f"the last 1,000 average {scores.mean():,.0f} points"
    )


if __name__ == "__main__":
    main()
