"""Opening any file that tdkit has saved."""

from typing import Any

from tdkit import logs
from tdkit.features import Features
from tdkit.files import PathLike
from tdkit.policies.given import AnyPolicy
from tdkit.results import saving
from tdkit.results.prediction import Prediction
from tdkit.results.result import Result
from tdkit.training.agent import Agent
from tdkit.training.predict import following
from tdkit.worlds.make import Source, make


def load(
    path: PathLike,
    world: Source | None = None,
    *,
    policy: AnyPolicy | None = None,
    behaviour: AnyPolicy | None = None,
    features: Features | None = None,
) -> Any:
    """The result, prediction, agent or fit that was saved at `path`. No code in the file runs.

    A file holds a world's model, but no simulator or live environment. To resume on one, pass it
    as `world`, and for a prediction its `policy` and any `behaviour` too. `features` of your own
    are code as well.
    """
    if logs.is_fit(path):
        return logs.load_fit(path)
    if world is not None and (policy is not None or behaviour is not None):
        world = following(make(world), policy, behaviour)
    training, place = saving.read(path, world, features)
    if place:
        return Agent.restore(training, place)
    return (Prediction if training.setup.predicts else Result)(training)
