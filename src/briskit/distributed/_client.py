"""Reaching a cluster, and waiting on it without hanging."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import distributed

import briskit
from briskit._runtime.threads import checkpoint, one_thread

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60


@contextlib.contextmanager
def connect(address: str | None = None) -> Iterator[Any]:
    """A client whose workers run this version of briskit.

    With no address it is the current client or, failing that, threads of this process.
    """
    with contextlib.ExitStack() as stack:
        if address is not None:
            try:
                client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise ConnectionError(
                    f"Cannot reach a Dask scheduler at {address}: {error}"
                ) from None
            stack.enter_context(client)
        else:
            try:
                client = distributed.get_client()
            except ValueError:
                loopback = dict.fromkeys(
                    ("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0"
                )
                client = stack.enter_context(distributed.Client(processes=False, **loopback))
        _require_workers(client)
        _check_versions(client)
        yield client


def _require_workers(client: Any) -> None:
    give_up = time.monotonic() + NO_WORKER_SECONDS
    while not client.nthreads():
        if time.monotonic() > give_up:
            raise ConnectionError(
                f"The cluster has had no worker for {NO_WORKER_SECONDS} s. "
                f"Start one with: dask worker {client.scheduler.address}"
            )
        time.sleep(0.1)


def _check_versions(client: Any) -> None:
    # A lambda travels by value, so it also runs where briskit is missing.
    versions = client.run(lambda: __import__("briskit").__version__, on_error="return")
    for worker, version in versions.items():
        if version != briskit.__version__ and not isinstance(version, OSError):  # or just died
            found = f"briskit {version}" if isinstance(version, str) else "no briskit"
            raise ValueError(
                f"Worker {worker} has {found}, but this is briskit {briskit.__version__}. "
                "Install the same version on every worker."
            )


def on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task on one thread: Dask already gives each core of a worker a task."""
    with one_thread():
        return function(*arguments)


def finished_futures(futures: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Positions and results as they come. Dask itself repeats the work of a worker that dies."""
    waiting = {future: position for position, future in enumerate(futures)}
    try:
        while waiting:
            with contextlib.suppress(TimeoutError), futures[0].client.as_current():
                distributed.wait(list(waiting), timeout=0.5)
            done = [future for future in waiting if future.done()]
            if not done:
                _require_workers(futures[0].client)
            for future, result in zip(done, futures[0].client.gather(done), strict=True):
                yield waiting.pop(future), result
            checkpoint()
    finally:
        if waiting:
            futures[0].client.cancel(list(waiting))


def results(futures: Sequence[Any]) -> list[Any]:
    by_position = dict(finished_futures(futures))
    return [by_position[position] for position in range(len(futures))]
