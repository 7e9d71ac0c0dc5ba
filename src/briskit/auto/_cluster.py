"""Running a search's folds on the workers of a Dask cluster."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from briskit.auto._folds import FoldRunner, Outcome, Task
from briskit.distributed import connect, finished_futures, on_worker


@dataclass
class _Parcel:
    """Carries the rows to the scheduler once; each worker then fetches them once."""

    runner: FoldRunner

    def __call__(self) -> FoldRunner:
        return self.runner


def _run(task: Task, runner: FoldRunner) -> tuple[Outcome, float]:
    return on_worker(runner.run, task), runner.preparation_seconds


@dataclass
class _RemoteRunner(FoldRunner):
    client: Any = None
    local: Any = None

    def __post_init__(self) -> None:
        # A task's result, unlike scattered data, can be made again when a worker dies with it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._remote = self.client.submit(_Parcel(self.local), pure=False)

    @property
    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def run_all(self, tasks: Sequence[Task], outcomes: dict[int, Outcome]) -> None:
        futures = [
            self.client.submit(partial(_run, task), self._remote, pure=False) for task in tasks
        ]
        for position, (outcome, seconds) in finished_futures(futures):
            outcomes[position], self.preparation_seconds = outcome, seconds


@contextlib.contextmanager
def on_cluster(runner: FoldRunner, address: str) -> Iterator[FoldRunner]:
    with connect(address) as client:
        yield _RemoteRunner(**vars(runner), client=client, local=runner)
