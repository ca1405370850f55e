"""Learning rules, exploration and schedules. Importing a rule's file registers it."""

from tdkit.methods.method import METHODS, PLANNERS, RULES, Method, as_method, as_rule, rule
from tdkit.methods.planners import ModelPlanning
from tdkit.methods.rules.actor_critic import ActorCritic
from tdkit.methods.rules.afterstate_td import AfterstateTD
from tdkit.methods.rules.double_q_learning import DoubleQLearning
from tdkit.methods.rules.dyna_q import DynaQ
from tdkit.methods.rules.emphatic_td import EmphaticTD
from tdkit.methods.rules.expected_sarsa import ExpectedSarsa
from tdkit.methods.rules.monte_carlo import MonteCarlo
from tdkit.methods.rules.n_step_sarsa import NStepSarsa
from tdkit.methods.rules.prediction import TD0, NStepTD, TDLambda
from tdkit.methods.rules.prioritized_sweeping import PrioritizedSweeping
from tdkit.methods.rules.q_lambda import QLambda
from tdkit.methods.rules.q_learning import QLearning
from tdkit.methods.rules.retrace import Retrace
from tdkit.methods.rules.sarsa import Sarsa
from tdkit.methods.rules.sarsa_lambda import SarsaLambda
from tdkit.methods.rules.tdc import TDC
from tdkit.methods.rules.tree_backup import TreeBackup
from tdkit.methods.schedules import Decay, PerVisit

__all__ = [
    "METHODS",
    "PLANNERS",
    "RULES",
    "TD0",
    "TDC",
    "ActorCritic",
    "AfterstateTD",
    "Decay",
    "DoubleQLearning",
    "DynaQ",
    "EmphaticTD",
    "ExpectedSarsa",
    "Method",
    "ModelPlanning",
    "MonteCarlo",
    "NStepSarsa",
    "NStepTD",
    "PerVisit",
    "PrioritizedSweeping",
    "QLambda",
    "QLearning",
    "Retrace",
    "Sarsa",
    "SarsaLambda",
    "TDLambda",
    "TreeBackup",
    "as_method",
    "as_rule",
    "rule",
]
