"""Worker processes, for work that Python does and that threads would therefore take turns at."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor

from tdkit.errors import InputError
from tdkit.signals import TERMINATIONS


@contextlib.contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    """Its workers are killed on leaving."""
    import loky  # unlike multiprocessing, it does not run the user's script again

    pool = loky.ProcessPoolExecutor(count, initializer=_exit_with, initargs=(os.getpid(),))
    try:
        yield pool
    except BrokenExecutor as error:
        raise InputError(
            "A worker process died, perhaps in the environment's code or short of memory; "
            "try threads=1 to see why."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _exit_with(parent: int) -> None:
    """Leave signals to the parent, and do not outlive it."""
    import psutil

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    for number in signal.SIGINT, *TERMINATIONS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
