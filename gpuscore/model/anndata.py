"""AnnData objects, which hold samples × genes. The package itself is needed only to open a file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuscore._util.arrays import to_host
from gpuscore._util.errors import InputError, listing
from gpuscore._util.limits import check_size


def is_anndata(x: object) -> bool:
    return all(hasattr(type(x), name) for name in ("obs_names", "var_names", "layers"))


def recorded_log_base(data: Any, layer: str | None) -> float | None:
    """Return the base that scanpy's `log1p` left in `uns`. It describes X, so for a layer that differs it is NaN."""
    if not isinstance(record := data.uns.get("log1p"), Mapping):
        return None
    if layer is not None:
        try:
            first_rows = [to_host(dense(each[:8])) for each in (data.X, data.layers[layer]) if each is not None]
        except KeyError:  # A file that is read lazily has no X to open.
            first_rows = []
        if len(first_rows) < 2 or not np.allclose(first_rows[0], first_rows[1], equal_nan=True):
            return math.nan
    return float(record.get("base") or math.e)


def anndata_values(data: Any, layer: str | None, source: object = "The AnnData") -> Any:
    """Genes × samples, on the host, and sparse if they are stored so."""
    layers = [name for name in data.layers if name is not None]
    if layer is not None and layer not in layers:
        raise InputError(f"{source} has no layer {layer!r}. Its layers are {listing(layers) or 'none'}.")
    try:
        values = data.X if layer is None else data.layers[layer]
    except KeyError:  # A file that is read lazily has no X to open.
        values = None
    if values is None:
        remedy = f"Choose one of its layers, {listing(layers)}, with layer= (--layer)." if layers else "Add one."
        raise InputError(f"{source} has no matrix X. {remedy}")
    values = values.to_memory() if hasattr(values, "to_memory") else values
    if is_sparse(values):
        return values.T
    check_size(source, data.n_vars, data.n_obs)
    return np.asarray(to_host(values)).T


def is_sparse(values: Any) -> bool:
    """SciPy's and CuPy's sparse matrices."""
    return hasattr(values, "tocsr") and values.ndim == 2


def dense(values: Any, source: object = "The sparse matrix") -> Any:
    if not is_sparse(values):
        return values
    check_size(source, *values.shape)
    return values.toarray()
