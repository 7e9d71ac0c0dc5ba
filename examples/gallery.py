"""What the examples share: where their pictures go, and whether to run in a small form.

EXAMPLES_OUT names the folder for the pictures. EXAMPLES_SMALL=1 makes every example quick, and
keeps it from downloading data.
"""

import os
from pathlib import Path

from matplotlib import pyplot

SMALL = os.environ.get("EXAMPLES_SMALL") == "1"


def panels(n_rows, n_columns):
    size = 5 * n_columns, 3.8 * n_rows
    return pyplot.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1].ravel()


def save(name):
    """Save the current figure."""
    folder = Path(os.environ.get("EXAMPLES_OUT") or Path(__file__).with_name("output"))
    folder.mkdir(parents=True, exist_ok=True)
    pyplot.savefig(folder / f"{name}.png", dpi=75)
    pyplot.close()
    print(f"Saved {folder / name}.png")
