"""The demo, compiling ahead, and running a script on briskit."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from briskit.cli import _models
from briskit.cli import _options as o
from briskit.cli._terminal import say


def demo(
    folder: Annotated[
        Path, o.option("Where to put the results (default: briskit-demo).", "DIR")
    ] = Path("briskit-demo"),
) -> None:
    """Train on a real table of breast-cancer biopsies, and predict with the model."""
    from sklearn.datasets import load_breast_cancer

    from briskit.tables import write_table

    bunch = load_breast_cancer(as_frame=True)
    folder.mkdir(parents=True, exist_ok=True)
    data, model = o.unused(folder / "biopsies.csv"), folder / "biopsies.brisk"
    write_table([bunch.data.assign(diagnosis=bunch.target_names[bunch.target])], data)
    say(f"$ briskit train {data} --target diagnosis --out {model} --time 15")
    _models.train(data, "diagnosis", model, seconds=15)
    predictions = o.unused(folder / "predictions.csv")
    say(f"$ briskit predict {model} {data} --out {predictions}")
    _models.predict(model, data, predictions)
    say(f"Open the report: {model.with_suffix('.html').resolve().as_uri()}")


def warmup() -> None:
    """Compile every kernel now, so that no later call has to."""
    from briskit import warmup

    say(f"The compiled kernels are in {warmup.compile_everything(show=True)}.")


def run(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT", exists=True, dir_okay=False)],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...")] = None,
) -> None:
    """Run a scikit-learn script, unchanged, on briskit's classes."""
    from briskit import dropin

    sys.argv = [str(script), *(arguments or [])]
    dropin.run_script(script)
