import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn
from threadpoolctl import threadpool_info

from briskit._runtime.progress import Progress
from briskit._runtime.threads import (
    Cancelled,
    checkpoint,
    chunks,
    parallel_map,
    thread_count,
    time_limit,
)
from tests.support import threads


def until_cancelled():
    while True:
        checkpoint()
        time.sleep(0.001)


def on_threads(count, function):
    """What `function` returns on each of `count` threads that are all at work at once."""
    barrier = threading.Barrier(count, timeout=60)
    with threads(count):
        return parallel_map(lambda item: (barrier.wait(), function(item))[1], range(count))


def test_results_are_in_order_and_nested_calls_stay_in_their_thread():
    def inner(_):
        return {threading.get_ident(), *parallel_map(lambda _: threading.get_ident(), range(9))}

    assert [len(idents) for idents in on_threads(3, inner)] == [1, 1, 1]
    assert parallel_map(str, range(100)) == [str(i) for i in range(100)]


def test_an_error_cancels_the_other_tasks():
    with pytest.raises(ZeroDivisionError):
        on_threads(3, lambda item: 1 / 0 if item == 2 else until_cancelled())


def test_ctrl_c_cancels_every_task():
    def task(_):
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        until_cancelled()

    with pytest.raises(KeyboardInterrupt):
        on_threads(2, task)
    assert on_threads(2, abs) == [0, 1]


def test_a_time_limit_reaches_the_tasks_and_then_ends():
    with pytest.raises(Cancelled), time_limit(0.05):
        parallel_map(lambda _: until_cancelled(), range(4))
    assert on_threads(2, lambda _: checkpoint()) == [None, None]


def test_blas_is_held_to_one_thread_and_restored():
    def blas_threads(_=None):
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = blas_threads()
    assert set(on_threads(2, blas_threads)[1]) == {1}
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda _: parallel_map(abs, range(50)), range(40)))
    assert blas_threads() == before


def test_tasks_see_the_callers_scikit_learn_settings():
    with sklearn.config_context(transform_output="pandas"):
        assert on_threads(2, lambda _: sklearn.get_config()["transform_output"]) == ["pandas"] * 2
    assert on_threads(2, lambda _: sklearn.get_config()["transform_output"]) == ["default"] * 2


def test_thread_count(monkeypatch):
    with threads(8):
        assert [thread_count(n) for n in (None, -1, -2, -99, 3, 99)] == [8, 8, 7, 1, 3, 8]
    monkeypatch.delenv("BRISKIT_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    with threads("many"), pytest.raises(ValueError, match="BRISKIT_THREADS"):
        thread_count()


@pytest.mark.parametrize("n_rows, work", [(1, 1e12), (10, 1), (1000, 1e4), (10**7, 1e5)])
def test_chunks_cover_the_rows(n_rows, work):
    starts, stops = zip(*chunks(n_rows, work, multiple_of=8), strict=True)
    assert (0, *stops) == (*starts, n_rows)
    assert all(start % 8 == 0 for start in starts)


@pytest.mark.parametrize("show", [True, False])
def test_progress_is_shown_on_request(show, capsys):
    with Progress("[red]trees", 2, show) as progress:
        progress.advance(2)
    assert ("[red]trees" in capsys.readouterr().err) == show
