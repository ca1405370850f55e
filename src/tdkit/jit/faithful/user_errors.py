"""Numba's long reports, cut down to the user's own line and the cause."""

import contextlib
import linecache
import re
from collections.abc import Iterator
from pathlib import Path

import numba

from tdkit.errors import InputError
from tdkit.jit.callback import take_failure
from tdkit.jit.identity.origins import PACKAGE

_LIBRARY_FOLDERS = str(Path(PACKAGE)), str(Path(numba.__file__).parent)
_PLACE = re.compile(r"^\s*During: [^\n]*? at ([^\n]+?) \((\d+)\)", re.MULTILINE)
_CAUSES = [
    (r"The (state changes type[^\n]*)", "the {}"),
    (
        r"Can't unify return type from[^\n]*?types: ([^\n]*)",
        "it returns two kinds of thing ({}), such as a duration on some paths only",
    ),
    (
        r"(?:Cannot resolve setattr:|for lowering) [^\n]*?\.(\w+) =",
        "it sets {!r}, but fields are parameters, so keep whatever changes in the state, or for a "
        "rule in td.memory",
    ),
    (
        r">>> (?:static_)?setitem\((readonly) array",
        "it writes to an array that is a constant, so keep whatever changes in the state, or for "
        "a rule in td.memory",
    ),
    (r"(A dict whose values[^\n]*)", "{}"),
    (r"The use of (yield) in a closure", "a generator expression needs square brackets round it"),
    (r"(~ does not negate[^\n]*)", "{}"),
    (
        r"Unknown attribute '(\w+)' of type [A-Z]",
        "there is no attribute {!r} there that compiled code can use",
    ),
    (r"Untyped global name '(\w+)'", "compiled code cannot use {!r}"),
    (r"NameError: name '(\w+)' is not defined", "{!r} is not defined"),
    (r"((?:missing a required|too many positional) argument[^\n]*)", "{}"),
    (r"(Cannot unify [^\n]*? for '\w+)", "one variable holds two types ({}')"),
    (r"(Unknown attribute [^\n]*|Use of unsupported [^\n]*)", "{}"),
    (r"(?s).*>>> ([^\n]*)", "there is no such operation as {}"),
]


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """The full report stays available as the error's cause."""
    try:
        yield
    except (numba.NumbaError, numba.UnsupportedBytecodeError, NotImplementedError) as error:
        report = re.sub(r"\x1b\[\d+m", "", str(error))
        places = [(str(Path(file).resolve()), file, int(n)) for file, n in _PLACE.findall(report)]
        users = [(file, n) for path, file, n in places if not path.startswith(_LIBRARY_FOLDERS)]
        where = "Your code"
        if users:
            file, line = users[0]
            where = f"{Path(file).name}, line {line} (`{linecache.getline(file, line).strip()}`)"
        raise InputError(
            f"{where} does not compile: {_cause(report)}; "
            "use numbers, tuples, arrays and the documented methods (or for a simulator, "
            "compiled=False)."
        ) from error


def raised(error: Exception) -> BaseException:
    """Compiled code raises only on behalf of users' code, and has no traceback to give."""
    return take_failure() or InputError(
        f"Your code raised {type(error).__name__}: {str(error).rstrip('.')}; fix that "
        "(a simulator made with compiled=False shows the line)."
    )


def _cause(report: str) -> str:
    for pattern, wording in _CAUSES:
        if found := re.search(pattern, report):
            return wording.format(found[1][:160].rstrip("."))
    lines = (line.strip() for line in report.splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), "")[:160]
