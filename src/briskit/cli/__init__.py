"""The ``briskit`` command: arguments, messages and exit codes.

Each command imports what it needs when it runs, so that ``--help`` is instant.
"""

import os
import sys

import typer

from briskit import __version__
from briskit.cli import _analysis, _models, _tools
from briskit.cli._terminal import complain

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    _models.train,
    _models.predict,
    _models.evaluate,
    _analysis.explore,
    _analysis.cluster,
    _analysis.topics,
    _tools.demo,
    _tools.warmup,
):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(_tools.run)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"briskit {__version__}")
        raise typer.Exit


@app.callback()
def _briskit(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    """Turn a table into a validated model and a report. Start with: briskit demo"""


def main() -> None:
    """Run the command. An error is a line on standard error and status 1; misuse is status 2."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="briskit")
    except Exception as error:
        if "BRISKIT_TRACEBACK" in os.environ:
            raise
        complain(error)
        sys.exit(1)
