"""A search's outcomes as the table ``cv_results_``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from briskit._runtime.notices import warn
from briskit.model_selection._scheduler import Outcome, score_tables, time_table


def results_table(
    grid: Sequence[Mapping[str, Any]], outcomes: list[list[Outcome]]
) -> dict[str, Any]:
    results: dict[str, Any] = {}

    def summarise(name: str, table: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            results[f"mean_{name}"], results[f"std_{name}"] = table.mean(axis=1), table.std(axis=1)

    for name in ("fit_time", "score_time"):
        summarise(name, time_table(outcomes, name))
    for name in dict.fromkeys(name for settings in grid for name in settings):
        results[f"param_{name}"] = _parameter_column(grid, name)
    results["params"] = list(grid)
    tables = [score_tables(outcomes, part)[0] for part in range(len(outcomes[0][0].scores))]
    for metric in tables[0]:
        for part, table in zip(("test", "train"), tables, strict=False):
            name = f"{part}_{metric}"
            results |= {f"split{i}_{name}": column for i, column in enumerate(table[metric].T)}
            summarise(name, table[metric])
            means = results[f"mean_{name}"]
            if not np.isfinite(means).all():
                warn(f"One or more of the {part} scores are non-finite: {means}")
            if part == "test":  # failures share the last place
                worst_last = np.where(np.isnan(means), np.inf, -means)
                results[f"rank_{name}"] = rankdata(worst_last, "min").astype(np.int32)
    return results


def _parameter_column(grid: Sequence[Mapping[str, Any]], name: str) -> np.ma.MaskedArray:
    """A parameter's values, masked for the candidates that do not set it."""
    values = {row: settings[name] for row, settings in enumerate(grid) if name in settings}
    numeric = all(
        isinstance(value, int | float | np.number | np.bool_) for value in values.values()
    )
    dtype = np.array(list(values.values())).dtype if numeric else object
    column = np.zeros(len(grid), dtype)
    for row, value in values.items():
        column[row] = value
    return np.ma.MaskedArray(column, [row not in values for row in range(len(grid))])
