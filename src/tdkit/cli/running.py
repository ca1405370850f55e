"""What `train` and `predict` share: starting or resuming the runs, and keeping their work."""

import contextlib
import itertools
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tdkit as td
from tdkit.cli import destinations, output
from tdkit.cli.options import Several
from tdkit.errors import InputError
from tdkit.source_files import load_class, names_a_class
from tdkit.tables.writing import TABLES, write_table

if TYPE_CHECKING:
    from tdkit.policies.given import AnyPolicy
    from tdkit.results.runs import Runs
    from tdkit.worlds.world import World

Kind = TypeVar("Kind", "td.Result", "td.Prediction")


def to_resume(
    kind: type[Kind],
    path: Path,
    world: "World | None",
    method: str | None,
    given: dict,
    is_changed: bool,
    **policies: "AnyPolicy",
) -> Kind:
    """The result to resume. `given` are the options that were set and that it cannot change."""
    from tdkit.features import MatrixFeatures

    # A user's rule or features have to be named again, since a file holds no code.
    is_own = isinstance(given.get("features"), td.Features | MatrixFeatures)
    own = given.pop("features") if is_own else None
    if fixed := list(given) + ["method"] * (method is not None and not names_a_class(method)):
        raise InputError(f"A resumed run keeps its own settings; leave out --{fixed[0]}.")
    if method:
        load_class(method)  # which defines the rule
    same, its_policies = (None, {}) if is_changed else (world, policies)
    result = td.load(path, same, features=own, **its_policies)
    if not isinstance(result, kind):
        raise InputError(f"{path} holds a {type(result).__name__}; give a {kind.__name__}.")
    return result.with_world(world, **policies) if is_changed and world else result


def check_change(is_changed: bool, resume: Path | None, world: str | None) -> None:
    if is_changed and not (resume and world):
        raise InputError("--changed-world carries a result on; give both --resume and the world.")


def check_outputs(
    out: Path | None, plot: Path | None, resume: Path | None, *inputs: object
) -> None:
    out = None if destinations.is_resaving(out, resume) else out
    destinations.check(out, plot=plot, inputs=[resume, *inputs])


@contextlib.contextmanager
def run_and_save(
    command: str,
    work: Callable[..., Kind],
    out: Path | None,
    plot: Path | None,
    resume: Path | None,
    **drawing: Any,
) -> Iterator[Kind]:
    """Do the work with progress, write its files, and give its result to be printed.

    Work that is stopped, or that cannot be written where it was asked for, is saved all the same.
    `drawing` goes to the result's `plot`.
    """
    from tdkit.results.kept import add_note, take_work

    def rescue(runs: "Runs", error: BaseException) -> None:
        path = Path("interrupted.npz") if out is None or _is_table(out) else out.expanduser()
        path = _rescue(runs, path if destinations.is_resaving(path, resume) else _unused(path))
        more = f" --{runs.budget.unit} {runs.budget.total}" * runs.finished
        advice = f"Stopped. To go on: tdkit {command} --resume {shlex.quote(str(path))}{more}"
        if isinstance(error, KeyboardInterrupt | InputError | MemoryError | SystemExit):
            output.tell(advice)
        else:
            add_note(error, advice)  # to stand beneath its traceback

    try:
        with output.progress("Training") as progress:
            result = work(progress=progress)
    except td.Diverged as error:
        with destinations.written((plot, partial(error.result.plot, **drawing))):
            raise
    except BaseException as error:
        so_far = take_work(error)
        if so_far is not None and (so_far.steps.any() or isinstance(error, td.Interrupted)):
            rescue(so_far, error)
        raise
    with destinations.written(
        (out, partial(_write, result)), (plot, partial(result.plot, **drawing))
    ):
        try:
            yield result
        except Exception as error:  # grading steps the environment too
            is_saved = out and not _is_table(out)
            if result.world.is_live and not (is_saved or isinstance(error, BrokenPipeError)):
                rescue(result, error)
            raise


def command_for(
    name: str, world: "World | None", source: str | None, keywords: Several, **given: str | None
) -> str:
    """The command with all that a saved file cannot hold, and that resuming has to name again."""
    words = [name]
    if source and world and not world.model:
        words += [source, *(word for pair in keywords or () for word in ("--with", pair))]
    for option, text in given.items():
        if text and (
            names_a_class(text) or (option in ("policy", "behaviour") and source in words)
        ):
            words += [f"--{option}", text]
    return shlex.join(words)


def _is_table(out: Path) -> bool:
    return out.suffix.lower() in TABLES


def _write(result: Kind, out: Path) -> None:
    try:
        if _is_table(out):
            write_table(result.values(), out)
        else:
            result.save(out)
    except InputError as error:  # such as a full disk, or states that are too many to list
        with contextlib.suppress(InputError):
            path = _rescue(result, _unused(out.expanduser().with_suffix(".npz")))
            error.args = (f"{error} The result is in {path}.",)
        raise


def _rescue(result: "Runs", path: Path) -> Path:
    """Save at `path` or, failing that, among the temporary files."""
    try:
        result.save(path)
    except InputError:
        result.save(path := _unused(Path(tempfile.gettempdir(), path.name)))
    return path


def _unused(path: Path) -> Path:
    """So that unfinished work replaces no other file."""
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def facts(result: "Runs") -> dict[str, object]:
    from tdkit.results.description import describe_features, describe_settings

    return {
        "world": result.world.name,
        "live": result.world.is_live,
        "live_because": result.world.reason,
        "time_limit": result.world.time_limit,
        "method": result.method.name,
        "settings": describe_settings(result.settings),
        "features": describe_features(result.features),
        "gamma": result.gamma,
        "reward_rate": result.reward_rate.mean() if result.gamma == "average" else None,
        "runs": result.runs,
        "seed": result.seed,
        "steps": result.steps.mean(),
        "episodes": result.episodes.mean(),
        "seconds": result.seconds,
    }
