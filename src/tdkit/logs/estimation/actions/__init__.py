"""What a log says about its actions: their values, a policy's value, and what to change."""

from tdkit.logs.estimation.actions.advice import Advice, advise
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.evaluation import PolicyValue, evaluate
from tdkit.logs.estimation.actions.values import action_values, as_counts

__all__ = ["Advice", "Decisions", "PolicyValue", "action_values", "advise", "as_counts", "evaluate"]
