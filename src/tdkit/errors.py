"""The error for bad input, and the checks that every package shares."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any, cast


class InputError(ValueError):
    """Something the caller can fix. The message names the cause and the remedy."""

    result: Any = None  # the work that was done, if the error came after some


class UnseenStateWarning(UserWarning):
    """A policy has acted in a state of which it has no experience."""


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high:
            return number
    wanted = "a finite number"
    if math.isfinite(low):
        span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of at least {low:g}"
        wanted = f"a number {span}"
    raise InputError(f"{name} must be {wanted}, not {value!r}.")


def check_count(name: str, value: object, low: int = 1, high: int = 10**15) -> int:
    """`value` as an int from `low` to `high`. Whole floats such as 1e6 pass."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        if whole and low <= (count := int(cast(float, value))) <= high:
            return count
    is_tight = high < 10**9 or (isinstance(value, int | float) and value > high)
    span = f"from {low:,} to {high:,}" if is_tight else f"of at least {low:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def check_fits(what: str, size: float, remedy: str) -> None:
    """Refuse to allocate `size` bytes that the machine, or this process's container, lacks."""
    if size < 2**26:
        return
    import proclimits
    import psutil

    free = psutil.virtual_memory().available
    if budget := proclimits.get_memory_budget():
        free = min(free, budget.available)
    if size > free:
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free; "
            f"{remedy}."
        )


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"{otherwise}."
