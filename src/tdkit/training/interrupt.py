"""Ctrl-C as a request to stop, so that work halts at a point from which it can resume."""

import signal
import threading
import time
from typing import Any, Self


class Stop:
    """While entered, the first Ctrl-C only sets `requested`. A second one raises as usual."""

    def __init__(self) -> None:
        self.requested = False
        self._since = 0.0

    def __enter__(self) -> Self:
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self.request)
        return self

    def __exit__(self, *error: object) -> None:
        if signal.getsignal(signal.SIGINT) == self.request:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def request(self, *signal_details: Any) -> None:
        if self.requested and signal_details:
            raise KeyboardInterrupt
        self.requested, self._since = True, time.monotonic()

    def waited(self) -> float:
        return time.monotonic() - self._since
