"""The rules that predict.

Under a fixed policy a world is a reward process, which has one action. Its action values are the
state values, so each of these is its control rule at work on a table with one column.
"""

from tdkit.methods.method import rule, setting
from tdkit.methods.n_step_sarsa import NStepSarsa
from tdkit.methods.sarsa import Sarsa
from tdkit.methods.sarsa_lambda import SarsaLambda
from tdkit.methods.traces import check_kind


@rule
class TD0(Sarsa):
    """Prediction: move each state's value towards the reward plus the next state's value."""

    controls = False


@rule
class NStepTD(NStepSarsa):
    """Prediction from n rewards and the value of the state that follows them."""

    controls = False


@rule
class TDLambda(SarsaLambda):
    """Prediction with eligibility traces: "accumulating", "replacing" or "true-online"."""

    trace: str = setting("accumulating", check=check_kind)

    controls = False
