"""The five whitening transforms."""

from typing import Any, NamedTuple

import pandas as pd

from gpuscore._util.arrays import Array, namespace, on_device, to_host
from gpuscore._util.errors import InputError, check_choice, gigabytes, listing
from gpuscore._util.limits import host_memory
from gpuscore.backends.cuda.device import device_of
from gpuscore.model.anndata import is_anndata
from gpuscore.model.matrix import Dataset, as_matrix
from gpuscore.statistics.residuals import Residuals
from gpuscore.statistics.shrinkage import Correlation, Intensities, moments, shrunken_variances

METHODS = ("zca-cor", "zca", "pca", "pca-cor", "cholesky")


def whiten(
    x: Any,
    method: str = "zca-cor",
    *,
    shrinkage: float | None = None,
    variance_shrinkage: float | None = None,
    sample_axis: int = 1,
) -> Any:
    """Decorrelate the genes: return W·x, where W·Σ·Wᵀ = I. The values are neither centred nor transformed.

    Parameters
    ----------
    x : ndarray or DataFrame
        A NumPy or CuPy array or a DataFrame, without missing values.
    method : {"zca-cor", "zca", "pca", "pca-cor", "cholesky"}
        "zca-cor" stays closest to the standardised genes, and works at any size. After the two PCA methods, rows are
        components, largest first.
    shrinkage : float, optional
        The shrinkage intensity of Σ's correlations toward 0, from 0 to 1. By default 0 if the sample covariance can
        be inverted, and the analytic estimate if it cannot, as when p > n.
    variance_shrinkage : float, optional
        The same for the variances, toward their median. By default it is estimated, unless `shrinkage` is 0.
    sample_axis : {1, 0}
        1 for genes × samples, 0 for samples × genes.

    Returns
    -------
    ndarray or DataFrame
        Shaped and labelled like `x`.

    Examples
    --------
    >>> import gpuscore as gs
    >>> import numpy as np
    >>> x = np.random.default_rng(0).standard_normal((3, 50)).cumsum(axis=0)
    >>> np.allclose(np.cov(gs.whiten(x)), np.eye(3))
    True
    """
    method = method.lower() if isinstance(method, str) else method
    check_choice("method", method, METHODS)
    wanted = Intensities.checked(shrinkage, variance_shrinkage)
    if sample_axis not in (0, 1):
        raise InputError(f"sample_axis must be 0 or 1, not {sample_axis!r}.")
    x = x.values if isinstance(x, Dataset) else x
    if is_anndata(x):
        raise InputError("whiten takes an array or a DataFrame. For an AnnData, pass adata.to_df() with sample_axis=0.")
    matrix = as_matrix(x).densified()
    with device_of(matrix.values):
        if sample_axis:
            whitened = _whiten_rows(matrix.values, matrix.ids, method, wanted)
        else:
            whitened = _whiten_rows(matrix.values.T, matrix.sample_names(), method, wanted).T
    return (
        pd.DataFrame(whitened, index=x.index, columns=x.columns, copy=False)
        if isinstance(x, pd.DataFrame)
        else whitened
    )


def _whiten_rows(values: Array, ids: pd.Index, method: str, wanted: Intensities) -> Array:
    xp = namespace(values)
    rows = xp.ascontiguousarray(values, dtype=float)
    if rows.shape[1] < 3:
        raise InputError(f"Whitening needs at least three samples, and there are {rows.shape[1]}. Check sample_axis.")
    if not (finite := to_host(xp.isfinite(rows).all(axis=1))).all():
        raise InputError(
            f"The genes {listing(ids[~finite], 5)} have missing or infinite values. Remove or impute them."
        )
    if method != "zca-cor":
        _check_room(method, rows)
    return _transform(method, rows, _fit(rows, wanted, ids))


class _Fit(NamedTuple):
    deviations: Array
    #: The residuals at unit length are `residuals.rows * factors`.
    residuals: Residuals
    factors: Array
    correlation: Correlation


def _fit(rows: Array, wanted: Intensities, ids: pd.Index) -> _Fit:
    residuals = Residuals.centred(rows)
    found = moments(residuals, 2**25 if on_device(rows) else 2**18)
    correlation = Correlation(residuals, found, wanted.correlation)
    invertible = correlation.rank[0] == len(rows)
    if invertible and wanted.correlation is None:
        correlation.intensity[:] = 0
        wanted = Intensities.checked(0, wanted.variance)
    variances = shrunken_variances(found.squares[:, 0], found.fourths[:, 0], rows.shape[1], wanted.variance)[0][0]
    if (flat := to_host(variances <= 1e-26 * abs(rows[:, 0]) ** 2)).any():
        raise InputError(f"The genes {listing(ids[flat], 5)} are constant, and cannot be whitened. Remove them.")
    if not invertible and correlation.intensity[0] == 0:
        raise InputError(
            f"The covariance of {len(rows):,} genes has rank {correlation.rank[0]:,}, so it cannot be whitened "
            "without shrinkage. Set shrinkage above 0, or leave it out."
        )
    return _Fit(variances**0.5, residuals, found.factors[0], correlation)


def _check_room(method: str, rows: Array) -> None:
    need = 6 * 8 * len(rows) ** 2  # The matrix, its decomposition and LAPACK's workspace.
    room = namespace(rows).cuda.runtime.memGetInfo()[1] if on_device(rows) else host_memory()
    if need > room:
        raise InputError(
            f"{method} forms a {len(rows):,} x {len(rows):,} matrix and needs about {gigabytes(need)}, but there are "
            f"{gigabytes(room)}. Use ZCA-cor (method='zca-cor'), which never forms one, or check sample_axis."
        )


def _transform(method: str, rows: Array, fit: _Fit) -> Array:
    xp, deviations = namespace(rows), fit.deviations[:, None]
    if method == "zca-cor":
        return fit.correlation.apply(-0.5, (rows / deviations).T[None])[0].T
    unit = fit.residuals.rows * fit.factors[:, None]
    matrix = (1 - float(fit.correlation.intensity[0])) * (unit @ unit.T)
    xp.fill_diagonal(matrix, 1.0)
    if method == "cholesky":
        return xp.linalg.solve(xp.linalg.cholesky(matrix), rows / deviations)
    if method == "pca-cor":
        rows = rows / deviations
    else:
        matrix *= deviations * deviations.T
    values, vectors = xp.linalg.eigh(matrix)
    if not values[0] > 1e-14 * values[-1]:
        raise InputError(f"The genes' scales differ too much for {method}. Use ZCA-cor (method='zca-cor').")
    values, vectors = values[::-1], vectors[:, ::-1]
    vectors = vectors * xp.where(xp.diag(vectors) < 0, -1.0, 1.0)
    components = (vectors.T @ rows) / values[:, None] ** 0.5
    return vectors @ components if method == "zca" else components
