"""Keeps Ctrl-C working during one long call into compiled code."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")


def interruptibly(long: bool, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`, which frees the GIL. A `long` call runs on a thread that can be left."""
    if not long:
        return function(*arguments)
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()
