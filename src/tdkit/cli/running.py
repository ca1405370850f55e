"""What `train` and `predict` share: starting or resuming the runs, and keeping their work."""

import itertools
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdkit.cli import output
from tdkit.cli.options import TABLES
from tdkit.errors import InputError
from tdkit.source_files import names_a_class

if TYPE_CHECKING:
    from tdkit.training.runs import Runs


def saved(
    kind: type,
    path: Path,
    world: Any,
    method: str | None,
    given: dict[str, Any],
    policy: Any = None,
) -> Any:
    """The result to resume. `given` are the options that were set and that it cannot change."""
    import tdkit as td

    # A user's rule or features have to be named again, since a file holds no code.
    own = given.pop("features") if isinstance(given.get("features"), td.Features) else None
    if fixed := list(given) + ["method"] * (method is not None and not names_a_class(method)):
        raise InputError(f"A resumed run keeps its own settings; leave out --{fixed[0]}.")
    result = td.load(path, world, policy=policy, features=own)
    if not isinstance(result, kind):
        raise InputError(f"{path} holds a {type(result).__name__}; give a {kind.__name__}.")
    return result


def carry_out(command: str, work: Callable[..., Any], out: Path | None, resume: Path | None) -> Any:
    """Do the work with progress, and write `out`. On Ctrl-C, save what there is."""
    from tdkit.tables import write_table
    from tdkit.training.runs import Interrupted
    from tdkit.values.hashed import OutOfRoom

    is_table = out is not None and out.suffix.lower() in TABLES
    try:
        with output.progress("Training") as progress:
            result = work(progress=progress)
    except (Interrupted, OutOfRoom) as stopped:
        path = Path("interrupted.npz") if out is None or is_table else out
        path = path if path == resume else _unused(path)  # unfinished work replaces no other file
        stopped.result.save(path)
        again = f"tdkit {command} --resume {shlex.quote(str(path))}"
        print(f"Stopped. To go on: {again}", file=sys.stderr)
        raise
    if out and is_table:
        try:
            write_table(result.values(), out)
        except InputError as error:  # such as states that are too many to list
            result.save(path := _unused(out.with_suffix(".npz")))
            raise InputError(f"{error} The result is in {path}.") from None
    elif out:
        result.save(out)
    return result


def _unused(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def facts(result: "Runs") -> dict[str, Any]:
    from tdkit.training.saving import describe_features, describe_settings

    return {
        "world": result.world.name,
        "live": hasattr(result.world, "reason"),
        "live_because": getattr(result.world, "reason", None),
        "time_limit": result.world.time_limit,
        "method": result.method.name,
        "settings": describe_settings(result.settings),
        "features": describe_features(result.features),
        "gamma": result.gamma,
        "runs": result.runs,
        "seed": result.seed,
        "steps": result.steps.mean(),
        "episodes": result.episodes.mean(),
        "seconds": result.seconds,
    }
