"""Running a search's folds on the workers of a Dask cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from briskit.auto._folds import FoldRunner, Outcome, Task
from briskit.distributed import connect, finished_futures, on_workers


def _run(runner: FoldRunner, task: Task) -> tuple[Outcome, float]:
    return on_workers(runner.run, task), runner.preparation_seconds


@dataclass
class _RemoteRunner(FoldRunner):
    client: Any = None
    local: Any = None

    def __post_init__(self) -> None:
        # A task's result, unlike scattered data, can be made again when a worker dies with it.
        self._remote = self.client.submit(lambda runner: runner, self.local, pure=False)

    @property
    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def run_all(self, tasks: Sequence[Task], outcomes: dict[int, Outcome]) -> None:
        futures = [self.client.submit(_run, self._remote, task, pure=False) for task in tasks]
        for position, (outcome, seconds) in finished_futures(futures):
            outcomes[position], self.preparation_seconds = outcome, seconds


@contextlib.contextmanager
def on_cluster(runner: FoldRunner, address: str) -> Iterator[FoldRunner]:
    with connect(address) as client:
        yield _RemoteRunner(**vars(runner), client=client, local=runner)
