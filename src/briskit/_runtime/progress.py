"""A progress bar whose every step is also a place to stop."""

from typing import Any, Self

from briskit._runtime.threads import checkpoint


class Progress:
    """Count the steps of a long job, on standard error when `show` is true.

    Any thread may call `advance`, which raises `Cancelled` when the job is no longer wanted.
    """

    def __init__(self, label: str, total: float | None, show: bool | int) -> None:
        self._bar: Any = None
        if show:
            from rich import console, progress  # slow to import, and rarely needed

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[status]}", markup=False),
                console=console.Console(stderr=True),
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(label, total=total, status="")

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, steps: float = 1, status: str = "") -> None:
        if self._bar is not None:
            self._bar.update(self._task, advance=steps, status=status)
        checkpoint()
