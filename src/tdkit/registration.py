"""The built-in worlds' Gymnasium ids. Nothing is imported until one is made."""

import gymnasium

ENVIRONMENTS: dict[str, dict[str, object]] = {
    "tdkit/RandomWalk-v0": {"name": "random-walk"},
    "tdkit/DrivingHome-v0": {"name": "driving-home"},
    "tdkit/Windy-v0": {"name": "windy"},
    "tdkit/WindyKing-v0": {"name": "windy", "king": True},
    "tdkit/WindyRandom-v0": {"name": "windy", "king": True, "random_wind": True},
    "tdkit/Cliff-v0": {"name": "cliff"},
    "tdkit/MaxBias-v0": {"name": "max-bias"},
    "tdkit/NoisyGrid-v0": {"name": "noisy-grid"},
    "tdkit/Maze-v0": {"name": "maze"},
}


def register_environments() -> None:
    for env_id, keywords in ENVIRONMENTS.items():
        gymnasium.register(env_id, "tdkit.worlds.builtin:built_in_env", kwargs=keywords)
