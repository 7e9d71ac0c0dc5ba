"""Fitting and predicting on Dask arrays and DataFrames, whose rows stay on the workers.

No algorithm is written again here. The solvers already ask their data for sums of statistics;
`_rows` and `_points` answer from partitions on a cluster where they usually ask one matrix.
"""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError('Clusters need Dask. In briskit\'s folder, run: pip install ".[distributed]"')

from briskit.distributed._client import connect, finished_futures, on_worker
from briskit.distributed._fit import fit
from briskit.distributed._predict import predict

__all__ = ["connect", "finished_futures", "fit", "on_worker", "predict"]
