"""The work that an error has cut short, kept on that very error so that it is caught as before."""

from typing import TYPE_CHECKING

from tdkit.errors import InputError

if TYPE_CHECKING:
    from tdkit.results.runs import Runs

_NOTE = "tdkit: the work so far is this exception's .{}, which can be saved, graded or resumed."
_NAME_USED = "_tdkit_work"


def keep_work(error: BaseException, work: "Runs") -> None:
    """As its `result`, or as `tdkit_result` if it has a result of its own."""
    take_work(error)
    name = "result" if getattr(error, "result", None) is None else "tdkit_result"
    vars(error).update({name: work, _NAME_USED: name})
    if not isinstance(error, InputError | KeyboardInterrupt):
        add_note(error, _NOTE.format(name))


def take_work(error: BaseException) -> "Runs | None":
    """Undo `keep_work`. Returns the work, if there was any."""
    if not (name := vars(error).pop(_NAME_USED, None)):
        return None
    if _NOTE.format(name) in (notes := vars(error).get("__notes__", [])):
        notes.remove(_NOTE.format(name))
    return vars(error).pop(name, None)


def add_note(error: BaseException, note: str) -> None:
    """Unlike the method, this works on a frozen dataclass too."""
    vars(error).setdefault("__notes__", []).append(note)
