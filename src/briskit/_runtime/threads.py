"""One pool of threads for the whole package, and the way to stop work that runs on it.

Kernels release the GIL, so plain threads run them in parallel. The calling thread works too,
and tasks are claimed one at a time, so a busy pool slows a caller but never blocks it.
"""

import contextlib
import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
import sklearn
from threadpoolctl import ThreadpoolController

from briskit._runtime.compile import CompileLog

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in simple operations on one value, a nanosecond or less each.
_MIN_CHUNK_WORK = 400_000  # below this, waking a thread costs more than it saves
_MAX_CHUNK_WORK = 200_000_000  # above this, Ctrl-C would wait too long
_USUAL_CHUNK_COUNT = 64


class Cancelled(BaseException):
    """The work is no longer wanted: its deadline passed, or a sibling task failed."""


class _ThreadState(threading.local):
    job: "_Job | None" = None  # the parallel job of which this thread is running a task
    deadline = math.inf


_this_thread = _ThreadState()
_usable_cores = functools.cache(joblib.cpu_count)  # heeds CPU affinity and container quotas


def _thread_limit() -> int:
    if (asked := os.environ.get("BRISKIT_THREADS")) is not None:
        if not asked.strip().isdecimal() or int(asked) < 1:
            raise ValueError(f"BRISKIT_THREADS must be a positive whole number, not {asked!r}.")
        return int(asked)
    # Worker processes of joblib and Dask announce their share of the cores here.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_usable_cores(), max(1, int(share))) if share.isdecimal() else _usable_cores()


def thread_count(n_jobs: int | None = None) -> int:
    """How many threads a call may use: all by default, one inside a parallel task."""
    if _this_thread.job is not None:
        return 1
    limit = _thread_limit()
    if n_jobs is None:
        return limit
    return max(1, min(n_jobs, limit) if n_jobs > 0 else limit + 1 + n_jobs)


def checkpoint() -> None:
    """Raise `Cancelled` if this thread's work is no longer wanted. Call it between kernels."""
    job = _this_thread.job
    if (job is not None and job.error is not None) or CompileLog.clock() > _this_thread.deadline:
        raise Cancelled


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Cancel the block, and the tasks that it starts, at the first checkpoint after `seconds`."""
    outer = _this_thread.deadline
    _this_thread.deadline = min(outer, CompileLog.clock() + seconds)
    try:
        yield
    finally:
        _this_thread.deadline = outer


class _Job:
    """One call of `parallel_map`, shared by the threads that work on it."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function, self.items = function, items
        self.results: list[Any] = [None] * len(items)
        self.error: BaseException | None = None
        self.deadline = _this_thread.deadline
        self.config = sklearn.get_config()  # scikit-learn keeps it for each thread
        self._tickets = itertools.count()
        self._helpers: list[threading.Lock] = []

    def work(self) -> None:
        """Run unclaimed tasks until none is left or one has failed."""
        try:
            _this_thread.job = self
            while (index := next(self._tickets)) < len(self.items):
                checkpoint()
                self.results[index] = self.function(self.items[index])
        except BaseException as error:
            if self.error is None:
                self.error = error
        finally:
            _this_thread.job = None

    def help(self) -> None:
        """Work on behalf of the caller, who waits only for the helpers that have started."""
        with (working := threading.Lock()):
            self._helpers.append(working)
            _this_thread.deadline = self.deadline
            if sklearn.get_config() != self.config:
                sklearn.set_config(**self.config)
            self.work()

    def finish(self) -> list[Any]:
        try:
            for working in self._helpers:
                while not working.acquire(timeout=0.2):  # Windows sees Ctrl-C only between waits
                    pass
        except BaseException as interrupt:
            self.error = interrupt
        if self.error is not None:
            raise self.error
        return self.results


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.size = 0
        self.blas_holders = 0
        self.blas_limit: Any = None

    def recruit(self, job: _Job, n_helpers: int) -> None:
        with self.lock:
            while self.size < n_helpers:
                threading.Thread(target=self._serve, name="briskit", daemon=True).start()
                self.size += 1
        for _ in range(n_helpers):
            self.requests.put(job)

    def _serve(self) -> None:
        while True:
            self.requests.get().help()


_pool = _Pool()


def _reset_after_fork() -> None:
    """A child inherits no threads, and may inherit a held lock."""
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its own would fight ours, and change the order of sums."""
    pool = _pool
    with pool.lock:
        if pool.blas_holders == 0:
            pool.blas_limit = _blas().limit(limits=1)
        pool.blas_holders += 1
    try:
        yield
    finally:
        with pool.lock:
            pool.blas_holders -= 1
            if pool.blas_holders == 0:
                pool.blas_limit.restore_original_limits()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> list[Result]:
    """``[function(item) for item in items]`` on the pool. Nested calls run in their own thread.

    The first error, or Ctrl-C, cancels the other tasks at their next `checkpoint`.
    """
    if len(items) <= 1:
        checkpoint()
        return [function(item) for item in items]
    n_threads = min(thread_count(n_jobs), len(items))
    with single_threaded_blas():
        if _this_thread.job is not None:
            return [parallel_map(function, [item])[0] for item in items]
        job = _Job(function, items)
        _pool.recruit(job, n_threads - 1)
        job.work()
        return job.finish()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep the block to the calling thread, as the task of some other pool should be."""
    outer = _this_thread.job
    _this_thread.job = outer or _Job(lambda _: None, [])
    try:
        with single_threaded_blas():
            yield
    finally:
        _this_thread.job = outer


def chunks(n_rows: int, work_per_row: float, multiple_of: int = 1) -> list[tuple[int, int]]:
    """Cut rows into (start, stop) ranges that are worth a task each and short enough to stop.

    The cuts ignore the number of threads, so sums over chunks have the same bits on any.
    """
    work = n_rows * work_per_row
    if work < 2 * _MIN_CHUNK_WORK:
        return [(0, n_rows)]
    count = max(min(work // _MIN_CHUNK_WORK, _USUAL_CHUNK_COUNT), work // _MAX_CHUNK_WORK)
    size = math.ceil(n_rows / count / multiple_of) * multiple_of
    return [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def map_chunks(
    function: Callable[[int, int], Result],
    n_rows: int,
    work_per_row: float,
    n_jobs: int | None = None,
    multiple_of: int = 1,
) -> list[Result]:
    """Call ``function(start, stop)`` on the pool for each of `chunks`; results are in order."""
    ranges = chunks(n_rows, work_per_row, multiple_of)
    return parallel_map(lambda bounds: function(*bounds), ranges, n_jobs)
