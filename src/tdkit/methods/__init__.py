"""Learning rules, exploration and schedules. Importing a rule's file registers it."""

from tdkit.methods.double_q_learning import DoubleQLearning
from tdkit.methods.expected_sarsa import ExpectedSarsa
from tdkit.methods.method import RULES, Method, as_method, find_rule, rule
from tdkit.methods.monte_carlo import MonteCarlo
from tdkit.methods.q_learning import QLearning
from tdkit.methods.sarsa import Sarsa
from tdkit.methods.schedules import Decay, PerVisit

__all__ = [
    "RULES",
    "Decay",
    "DoubleQLearning",
    "ExpectedSarsa",
    "Method",
    "MonteCarlo",
    "PerVisit",
    "QLearning",
    "Sarsa",
    "as_method",
    "find_rule",
    "rule",
]
