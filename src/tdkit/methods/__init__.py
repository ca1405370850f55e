"""Learning rules, exploration and schedules. Importing a rule's file registers it."""

from tdkit.methods.afterstate_td import AfterstateTD
from tdkit.methods.double_q_learning import DoubleQLearning
from tdkit.methods.dyna_q import DynaQ
from tdkit.methods.expected_sarsa import ExpectedSarsa
from tdkit.methods.method import RULES, Method, as_method, as_rule, rule
from tdkit.methods.monte_carlo import MonteCarlo
from tdkit.methods.n_step_sarsa import NStepSarsa
from tdkit.methods.prediction import TD0, NStepTD, TDLambda
from tdkit.methods.q_lambda import QLambda
from tdkit.methods.q_learning import QLearning
from tdkit.methods.sarsa import Sarsa
from tdkit.methods.sarsa_lambda import SarsaLambda
from tdkit.methods.schedules import Decay, PerVisit
from tdkit.methods.tree_backup import TreeBackup

__all__ = [
    "RULES",
    "TD0",
    "AfterstateTD",
    "Decay",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "Method",
    "MonteCarlo",
    "NStepSarsa",
    "NStepTD",
    "PerVisit",
    "QLambda",
    "QLearning",
    "Sarsa",
    "SarsaLambda",
    "TDLambda",
    "TreeBackup",
    "as_method",
    "as_rule",
    "rule",
]
