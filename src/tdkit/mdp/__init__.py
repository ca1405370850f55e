"""The sparse finite model, and exact planning and evaluation on it."""

from tdkit.mdp.evaluation import (
    Worth,
    end_probabilities,
    evaluate,
    fewest_steps,
    reachable,
    start_values,
    too_slow,
)
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.graph import UNREACHED, Graph, strong_components
from tdkit.mdp.model import MDP
from tdkit.mdp.model.exploring import explore
from tdkit.mdp.objective import Gamma, Objective
from tdkit.mdp.planning import Plan, best_within, plan
from tdkit.mdp.process import Process

__all__ = [
    "MDP",
    "UNREACHED",
    "Chain",
    "Gamma",
    "Graph",
    "Objective",
    "Plan",
    "Process",
    "Worth",
    "best_within",
    "end_probabilities",
    "evaluate",
    "explore",
    "fewest_steps",
    "plan",
    "reachable",
    "start_values",
    "strong_components",
    "too_slow",
]
