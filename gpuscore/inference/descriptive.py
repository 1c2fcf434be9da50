"""Each gene's mean, and the confidence interval of its effect."""

import numpy as np

from gpuscore._util.arrays import Floats, move, namespace, row_dots, spans, to_host
from gpuscore.prepare.prepared import Prepared

_UPPER_QUANTILE = 0.975


def compute_means(prepared: Prepared) -> Floats:
    """Return the mean of each kept gene's observed values. Only the means leave the backend."""
    values, xp, sample_count = prepared.values, namespace(prepared.values), prepared.values.shape[1]
    means, incomplete_rows = (
        to_host(values @ move(np.full(sample_count, 1 / sample_count), xp)),
        np.flatnonzero(prepared.gaps),
    )
    for span in spans(len(incomplete_rows), max(1, 2**20 // sample_count)):
        rows, is_observed = (
            incomplete_rows[span],
            1.0 - np.unpackbits(prepared.missing_bits[span], axis=1, count=sample_count),
        )
        means[rows] = to_host(row_dots(values[move(rows, xp)], move(is_observed, xp))) / is_observed.sum(axis=1)
    return means


def compute_intervals(estimates: Floats, errors: Floats, dof: Floats | float) -> dict[str, Floats]:
    """Return 95% intervals from Student's t. An infinite `dof` gives Wald's, and one below 1 gives NaN."""
    from scipy.special import stdtrit

    unique_dof, indices = np.unique(dof, return_inverse=True)
    half_widths = stdtrit(np.where(unique_dof >= 1, unique_dof, np.nan), _UPPER_QUANTILE)[indices] * errors
    return {"ci_low": estimates - half_widths, "ci_high": estimates + half_widths}
