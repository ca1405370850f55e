"""Grading the runs' greedy policies, from the best source that there is."""

from tdkit.engine.training import Training
from tdkit.grading import by_model, by_rollouts
from tdkit.grading.report import Report


def grade(training: Training) -> Report:
    """Exactly where there is a model, and otherwise by rollouts."""
    model = training.setup.world.model
    return by_model.grade(training, model) if model else by_rollouts.grade(training)
