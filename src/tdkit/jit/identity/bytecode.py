"""What a function's code does and which names it uses, wherever its lines stand."""

import bisect
import contextlib
import dis
import functools
from types import CodeType, FunctionType
from typing import Any


@functools.cache
def operations(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """Each instruction with its argument. Comments, docstrings and line breaks leave no trace."""
    bytecode: Any = dis.Bytecode(code)
    kept = [each for each in bytecode if each.opname not in ("NOP", "EXTENDED_ARG")]
    place = functools.partial(bisect.bisect_left, [each.offset for each in kept])

    def argument(instruction: dis.Instruction) -> object:
        if instruction.opcode in dis.hasconst:
            return code.co_consts[instruction.arg or 0]
        is_jump = instruction.opcode in dis.hasjrel
        return place(instruction.argval) if is_jump else instruction.argval

    counts = code.co_argcount, code.co_kwonlyargcount
    handlers = [tuple(map(place, entry[:3])) for entry in bytecode.exception_entries]
    return (
        ("PARAMETERS", (counts, code.co_varnames)),
        *((each.opname, argument(each)) for each in kept),
        ("HANDLERS", tuple(handlers)),
    )


@functools.cache
def lookups(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """Each global that `code` and its inner functions load, with the attributes that follow it."""
    chains: list[list[str]] = []
    is_open = False
    for operation, argument in operations(code):
        if is_open and operation in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(argument)
        elif is_open := operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            chains.append([argument])
    inner = [chain for c in code.co_consts if isinstance(c, CodeType) for chain in lookups(c)]
    return (*map(tuple, chains), *inner)


def names_in(code: CodeType) -> list[str]:
    """The global and attribute names that `code` and its inner functions mention."""
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c)]
    return [*code.co_names, *inner]


def has_loop(function: FunctionType) -> bool:
    return any("BACKWARD" in operation for operation, _ in operations(function.__code__))


def imports_in(code: CodeType) -> list[str]:
    return [module for operation, module in operations(code) if operation == "IMPORT_NAME"]


def globals_of(function: FunctionType) -> dict[str, object]:
    """The globals that a function and its inner functions load."""
    scope = function.__globals__
    return {name: scope[name] for name, *_ in lookups(function.__code__) if name in scope}


def closure_of(function: FunctionType) -> dict[str, object]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            found[name] = cell.cell_contents
    return found
