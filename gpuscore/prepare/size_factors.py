"""Size factors: each sample's sequencing depth, or the amount that was loaded."""

import numpy as np

from gpuscore._util.arrays import Array, Bools, Floats, Ints, namespace, reciprocal, row_dots

_ITERATION_COUNT = 5


def column_medians(values: Array) -> Array:
    """Ignoring gaps; 0 for a column without values."""
    xp = namespace(values)
    columns = values.T.copy()
    columns.sort(axis=1)
    counts = (~xp.isnan(columns)).sum(axis=1)
    each = xp.arange(len(columns))
    return xp.nan_to_num((columns[each, xp.maximum(counts - 1, 0) // 2] + columns[each, counts // 2]) / 2)


def select_background(logs: Floats, sample_weights: Floats) -> tuple[Bools, Floats]:
    """Return the mask of the background, the quarter of these genes that agree best, and each sample's offset in it.

    A median over all genes would fail where most of them change, as in a pull-down.
    """
    centered, weights = logs - np.nanmean(logs, axis=1, keepdims=True), sample_weights * ~np.isnan(logs)
    offsets = column_medians(centered[_select_densest_quarter(centered, sample_weights)])
    for _ in range(_ITERATION_COUNT):
        residuals = np.nan_to_num(centered - offsets)
        levels = (row_dots(weights, residuals) / weights.sum(axis=1))[:, None]
        variances = row_dots(weights, (residuals - levels) ** 2) / ((weights > 0).sum(axis=1) - 1)
        is_background = variances <= np.quantile(variances, 0.25)
        offsets += column_medians((centered - offsets - levels)[is_background])
    return is_background, offsets - offsets.mean()


def _select_densest_quarter(centered: Floats, sample_weights: Floats) -> Ints:
    """Return the genes that lie closest together along the first principal component."""
    rows = np.nan_to_num(centered - column_medians(centered))
    rows = (rows - np.average(rows, axis=1, weights=sample_weights)[:, None]) * np.sqrt(sample_weights)
    component = rows @ rows[row_dots(rows, rows).argmax()]
    for _ in range(2 * _ITERATION_COUNT):
        component = rows @ (component @ rows)
        component /= np.abs(component).max() or 1
    order, width = np.argsort(component), len(component) // 4
    start = (component[order[width:]] - component[order[:-width]]).argmin()
    return order[start : start + width + 1]


def estimate_count_size_factors(counts: Floats) -> Floats:
    """Return each sample's mean of count / gene mean over the background. Unlike a median of logs, it allows zeros."""
    totals = np.nansum(counts, axis=0).clip(1)
    background = counts[select_background(np.log2(counts + 0.5), np.minimum(totals / np.median(totals), 1))[0]]
    means = np.nanmean(background, axis=1, keepdims=True)
    ratios = np.nansum(background / means, axis=0) / (~np.isnan(background)).sum(axis=0).clip(1)
    return np.maximum(ratios, 0.5 / means.sum())


def sparse_depths(counts: Floats) -> Floats:
    """Each sample's total, in which a gene counts for less the more it varies beyond sampling noise.

    With plain totals, one taxon that blooms would make all the others seem to fall.
    """
    depths = counts.sum(axis=0)
    for _ in range(2):
        scaled = counts * (np.median(depths) / depths)
        means = scaled.mean(axis=1)
        variances = row_dots(scaled, scaled) / len(depths) - means**2
        depths = (means * reciprocal(np.maximum(variances, means))) @ counts
    return depths


def thinned_logs(counts: Floats, shares: Floats) -> Floats:
    """The expected log2(1 + count) if each of a sample's reads were kept with the chance `shares`.

    Unlike the logarithm of a scaled count, its mean does not depend on the depth. With K binomial,
    E ln(1 + K) = ∫ e^(−t)·(1 − E e^(−tK)) dt/t, and E e^(−tK) = (1 − share·(1 − e^(−t)))^count.
    A sample that is too shallow to be thinned is scaled up.
    """
    step, top = 0.5, counts.max(initial=1)
    t = np.exp(np.arange(-np.log(top) - 16, 3.5, step))
    grid: Floats = np.unique(np.concatenate([np.arange(16), np.geomspace(16, 16 + top, 100)]))
    logs = np.empty_like(counts)
    for sample, share in enumerate(shares):
        column = counts[:, sample]
        logs[:, sample] = np.log1p(share * column)
        if share < 1:
            expected = -np.expm1(np.outer(grid, np.log1p(share * np.expm1(-t)))) @ (step * np.exp(-t))
            logs[:, sample] += np.interp(column, grid, expected - np.log1p(share * grid)) * (column > 0)
    return logs / np.log(2)


def thinning_shares(depths: Floats) -> Floats:
    """The share of each sample's reads that brings it to the depth of the 10th percentile."""
    return np.quantile(depths, 0.1) / depths
