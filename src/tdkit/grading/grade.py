"""Grading the runs' greedy policies, from the best source that there is."""

from tdkit.engine.training import Training
from tdkit.grading import by_model, by_rollouts
from tdkit.grading.report import Report


def grade(training: Training) -> Report:
    """On a model where there is one or it is cheap to derive, and otherwise by rollouts."""
    world = training.setup.world
    if world.model:
        return by_model.grade(training, world.model)
    # After a change of world, what the runs have counted is partly of another one.
    if training.setup.learns_a_model and not training.setup.earlier:
        from tdkit.grading import by_learned_model

        return by_learned_model.grade(training)
    if world.form() and not world.continuous:
        from tdkit.grading import by_simulator

        if report := by_simulator.grade(training):
            return report
    return by_rollouts.grade(training)
