"""Where tasks run: on threads, in local processes or on a Dask cluster."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from tdkit.engine.pool import thread_count
from tdkit.engine.processes import process_pool
from tdkit.errors import InputError
from tdkit.studies.grid import ParameterGrid
from tdkit.studies.remote import PickledGrid, pickle_grid, run_remote_task
from tdkit.studies.tasks import Task, run_task

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10

# Gives a future of the finished pieces. The flag says that a worker has asked for the grid.
Submit = Callable[[Task, bool], Future]


class Workers(NamedTuple):
    submit: Submit
    size: Callable[[], int]


def worker_pool(
    grid: ParameterGrid, threads: int | None, client: "Client | str | None"
) -> contextlib.AbstractContextManager[Workers]:
    if client is not None:
        if threads is not None:
            raise InputError("A cluster's workers have their own threads; leave out threads.")
        return _cluster(pickle_grid(grid), client)
    count = thread_count(threads)
    if count > 1 and any(world.is_live for world in grid.worlds.values()):
        try:  # Python steps these, so threads would take turns
            return _processes(pickle_grid(grid), count)
        except InputError:
            count = 1
    return _threads(grid, count)


@contextlib.contextmanager
def _threads(grid: ParameterGrid, count: int) -> Iterator[Workers]:
    cancelled = threading.Event()

    def tick(share: float) -> None:
        if cancelled.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(lambda task, _: pool.submit(run_task, grid, task, tick), lambda: count)
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)  # a compiler cannot be interrupted


@contextlib.contextmanager
def _processes(pickled: PickledGrid, count: int) -> Iterator[Workers]:
    with process_pool(count) as pool:
        yield Workers(_sender(pool.submit, pickled), lambda: count)


@contextlib.contextmanager
def _cluster(pickled: PickledGrid, given: "Client | str") -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise InputError("Clusters need Dask; pip install 'tdkit[cluster]'.") from None

    def count() -> int:  # asked again and again, because a cluster may grow
        return max(1, sum(client.nthreads().values()))

    with contextlib.ExitStack() as stack:
        client = stack.enter_context(_connected(given)) if isinstance(given, str) else given
        if not isinstance(client, distributed.Client):
            raise InputError(f"client must be a Dask Client or an address, not {given!r}.")
        try:
            yield Workers(_sender(functools.partial(client.submit, pure=False), pickled), count)
        except distributed.KilledWorker as error:
            raise InputError(
                "One task killed several workers in turn; give them more memory, or see their logs."
            ) from error
        except ImportError as error:
            raise InputError(f"The cluster lacks {error.name}; install it there.") from error
        except Exception as error:
            lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if not lost and client.status == "running":
                raise
            raise InputError("The scheduler has gone; start it and run the sweep again.") from error


def _connected(address: str) -> "Client":
    import distributed

    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}; check the address, as in tcp://host:8786."
        ) from error


def _sender(submit: Callable[..., Future], pickled: PickledGrid) -> Submit:
    """A model may be large, so it is sent only when a worker turns out to lack it."""
    light = pickled._replace(content=None)
    return lambda task, asked: submit(run_remote_task, pickled if asked else light, task)
