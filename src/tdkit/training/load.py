"""Opening a saved file."""

from tdkit.errors import InputError
from tdkit.files import PathLike
from tdkit.training import saving
from tdkit.training.agent import Agent
from tdkit.training.result import Result
from tdkit.worlds.make import Source


def load(path: PathLike, world: Source | None = None) -> Result | Agent:
    """What was saved at `path`. No code in the file runs.

    A file holds a world's model, but no live environment: to resume on one, pass it as `world`.
    """
    saved = saving.read(path, world)
    if saved.agent:
        return Agent.restore(saved)
    return Result(saved.setup, saved.budget, saved.memory, saved.seconds)


def load_result(path: PathLike, world: Source | None = None) -> Result:
    loaded = load(path, world)
    if isinstance(loaded, Agent):
        raise InputError(
            f"{path} holds an Agent, which only your own loop can train; give a result."
        )
    return loaded
