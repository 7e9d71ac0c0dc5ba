"""Write the golden files that the current format version lacks. Old ones are never rewritten."""

import warnings
from pathlib import Path

import briskit
from briskit.storage._archive import FORMAT_VERSION
from tests.golden.models import BUILDERS, outputs

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(__file__).with_name(f"version{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, build in BUILDERS.items():
        if not (path := folder / f"{name}.brisk").exists():
            model, rows = build()
            briskit.save([model, rows, outputs(model, rows)], path)
            print(path.name, path.stat().st_size)
