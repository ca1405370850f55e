"""Opening a saved file."""

from typing import Any

from tdkit.files import PathLike
from tdkit.training import saving
from tdkit.training.agent import Agent
from tdkit.training.given_policy import AnyPolicy
from tdkit.training.predict import following
from tdkit.training.prediction import Prediction
from tdkit.training.result import Result
from tdkit.worlds.make import Source, make


def load(path: PathLike, world: Source | None = None, *, policy: AnyPolicy | None = None) -> Any:
    """The result, prediction or agent that was saved at `path`. No code in the file runs.

    A file holds a world's model, but no live environment. To resume on one, pass it as `world`,
    and for a prediction its `policy` too.
    """
    if world is not None and policy is not None:
        world = following(make(world), policy)
    saved = saving.read(path, world)
    if saved.agent:
        return Agent.restore(saved)
    kind = Prediction if saved.setup.predicts else Result
    return kind(saved.setup, saved.budget, saved.memory, saved.seconds)
