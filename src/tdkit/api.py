"""The public names, which `tdkit` offers as its own."""

from tdkit.errors import InputError
from tdkit.mdp import MDP
from tdkit.methods import (
    Decay,
    DoubleQLearning,
    ExpectedSarsa,
    MonteCarlo,
    PerVisit,
    QLearning,
    Sarsa,
    rule,
)
from tdkit.training.agent import Agent
from tdkit.training.evaluate import evaluate
from tdkit.training.load import load
from tdkit.training.result import Interrupted, Result
from tdkit.training.solve import solve
from tdkit.training.train import train
from tdkit.worlds.make import make

__all__ = [
    "MDP",
    "Agent",
    "Decay",
    "DoubleQLearning",
    "ExpectedSarsa",
    "InputError",
    "Interrupted",
    "MonteCarlo",
    "PerVisit",
    "QLearning",
    "Result",
    "Sarsa",
    "evaluate",
    "load",
    "make",
    "rule",
    "solve",
    "train",
]
