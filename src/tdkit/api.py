"""The public names, which `tdkit` offers as its own."""

from tdkit.engine.divergence import Diverged
from tdkit.errors import InputError, UnseenStateWarning
from tdkit.features import Bins, Features, Fourier, Network, NTuples, Tiles
from tdkit.grading.evaluate import evaluate
from tdkit.grading.explore import explore
from tdkit.grading.solve import solve
from tdkit.loading import load
from tdkit.logs import batch_updates, fit, read_log
from tdkit.mdp import MDP
from tdkit.methods import (
    TD0,
    TDC,
    ActorCritic,
    AfterstateTD,
    Decay,
    DoubleQLearning,
    DynaQ,
    EmphaticTD,
    ExpectedSarsa,
    ModelPlanning,
    MonteCarlo,
    NStepSarsa,
    NStepTD,
    PerVisit,
    PrioritizedSweeping,
    QLambda,
    QLearning,
    Retrace,
    Sarsa,
    SarsaLambda,
    TDLambda,
    TreeBackup,
    memory,
    rule,
)
from tdkit.methods.planners import WideTD
from tdkit.methods.settings import setting
from tdkit.results.prediction import Prediction
from tdkit.results.result import Result
from tdkit.results.runs import Interrupted
from tdkit.studies import Study, sweep
from tdkit.training.agent import Agent
from tdkit.training.predict import predict
from tdkit.training.train import train
from tdkit.worlds.make import make
from tdkit.worlds.simulated.declaration import simulator

__all__ = [
    "MDP",
    "TD0",
    "TDC",
    "ActorCritic",
    "AfterstateTD",
    "Agent",
    "Bins",
    "Decay",
    "Diverged",
    "DoubleQLearning",
    "DynaQ",
    "EmphaticTD",
    "ExpectedSarsa",
    "Features",
    "Fourier",
    "InputError",
    "Interrupted",
    "ModelPlanning",
    "MonteCarlo",
    "NStepSarsa",
    "NStepTD",
    "NTuples",
    "Network",
    "PerVisit",
    "Prediction",
    "PrioritizedSweeping",
    "QLambda",
    "QLearning",
    "Result",
    "Retrace",
    "Sarsa",
    "SarsaLambda",
    "Study",
    "TDLambda",
    "Tiles",
    "TreeBackup",
    "UnseenStateWarning",
    "WideTD",
    "batch_updates",
    "evaluate",
    "explore",
    "fit",
    "load",
    "make",
    "memory",
    "predict",
    "read_log",
    "rule",
    "setting",
    "simulator",
    "solve",
    "sweep",
    "train",
]
