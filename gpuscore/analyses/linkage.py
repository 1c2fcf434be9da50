"""The gene tree on its own."""

from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, spans, to_host
from gpuscore._util.errors import InputError, check_choice, listing
from gpuscore._util.workers import Workers
from gpuscore.backends.selection import Workload, open_context
from gpuscore.clusters.average_linkage import METRICS, average_linkage
from gpuscore.model.matrix import as_matrix
from gpuscore.model.options import Options


def linkage(
    x: Any,
    *,
    metric: str = "correlation",
    backend: str = "auto",
    memory: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """Build the exact average-linkage tree of the rows, in memory proportional to `x`.

    Every backend and thread count gives the same tree.

    Parameters
    ----------
    x : ndarray, DataFrame or Dataset
        Genes × samples, without missing values. The values are not transformed.
    metric : {"correlation", "cosine"}
        The distance: 1 − Pearson's r, or 1 − the uncentred correlation.
    backend : {"auto", "cuda", "cpu", "numpy"}
        "auto" takes the fastest that works.
    memory : int, optional
        A budget in bytes, of device memory on `cuda`.
    threads : int, optional
        The maximum thread count. By default, all the cores that the process may use.
    progress : bool, optional
        Whether to draw a progress bar. By default, in a terminal or a notebook.

    Returns
    -------
    ndarray
        A SciPy linkage matrix.

    Examples
    --------
    >>> import gpuscore as gs
    >>> gs.linkage([[1, 2, 3], [3, 2, 2], [2, 4, 7]])[:, :2].tolist()
    [[0.0, 2.0], [1.0, 3.0]]
    """
    options = Options.of(backend=backend, memory=memory, threads=threads, progress=progress)
    check_choice("metric", metric, METRICS)
    matrix = as_matrix(x).densified()
    rows = to_host(matrix.values)
    with open_context(options, Workload(matrix.values, 0, 0, True)) as context:
        _check_rows(rows, matrix.ids, metric, context.backend.workers)
        return average_linkage(rows, metric, context.backend, context.progress)


def _check_rows(rows: Floats, ids: pd.Index, metric: str, workers: Workers) -> None:
    parts = spans(len(rows), 2**18 // rows.shape[1] + 1)
    low, high = np.hstack(workers.map(lambda span: [rows[span].min(axis=1), rows[span].max(axis=1)], parts))
    if not (finite := np.isfinite(low) & np.isfinite(high)).all():
        raise InputError(
            f"The rows {listing(ids[~finite], 5)} have missing or infinite values. Remove or impute them, "
            "or let cluster_score prepare the matrix and build the tree."
        )
    if (flat := (low == high) & ((high == 0) | (metric == "correlation"))).any():
        raise InputError(f"The rows {listing(ids[flat], 5)} are constant, so they have no {metric}. Remove them.")
