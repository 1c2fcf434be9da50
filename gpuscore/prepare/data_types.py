"""Infer the data type from a subsample of the rows, by the relation of the standard deviation (sd) to the mean.

That relation does not depend on the unit. The unit only excludes types: no logarithm exceeds `tuning.MAX_LOGARITHM`,
and fractions are at most 1 or 100.
"""

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Bools, Floats, row_dots
from gpuscore._util.errors import InputError

#: The fraction of the values at either end that has no influence on the data type.
OUTLIER_FRACTION = 0.01
#: The min number of genes from which a trend or size factors are estimated.
MIN_GENE_COUNT = 30
#: Log sd on log mean, between the lower and the upper half of the genes: real unlogged values have 0.8 to 1.4.
_MAX_UNLOGGED_SLOPE = 2.5


def compute_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return the means and sds of the rows with at least two values, in ascending order of the mean."""
    is_observed = ~np.isnan(values)
    values, is_observed = (each[is_observed.sum(axis=1) > 1] for each in (values, is_observed))
    counts = is_observed.sum(axis=1)
    means = np.where(is_observed, values, 0).sum(axis=1) / counts
    centered, order = np.where(is_observed, values - means[:, None], 0), np.argsort(means, kind="stable")
    return means[order], np.sqrt(row_dots(centered, centered) / (counts - 1))[order]


def are_integers(values: Floats, tolerance: float = 0, min_fraction: float = 1 - OUTLIER_FRACTION) -> bool:
    positive = values[values > 0]
    return bool((np.abs(positive - np.rint(positive).clip(1)) <= tolerance).sum() >= min_fraction * len(positive))


def are_unscaled_counts(values: Floats) -> bool:
    """Return whether most values are integers, or the smallest are near integers, as estimated counts are."""
    smallest = values[(values > 0) & (values < 3.5)]
    is_piled = len(smallest) >= 20 and are_integers(smallest, 0.15, 0.5 + 1.5 / len(smallest) ** 0.5)
    return are_integers(values, 0, 0.5) or (is_piled and int((values > 3.5).sum()) > OUTLIER_FRACTION * len(smallest))


def select_deep_samples(values: Floats) -> Bools:
    """Return the mask of the samples with at least a tenth of the median total. The others are mostly zeros."""
    totals = np.nansum(np.abs(values), axis=0)
    return totals >= np.median(totals) / 10


def has_integer_multiples(values: Floats) -> bool:
    """Return whether most samples are counts times a factor: a frequent smallest value, followed by its double."""
    positive = np.where(values > 0, values, np.inf)[:, :: values.shape[1] // 64 + 1]
    positive = positive[:, np.isfinite(positive).any(axis=0)]
    multiples = positive / positive.min(axis=0)
    is_frequent = (multiples < 1.02).sum(axis=0) >= np.maximum(0.05 * np.isfinite(positive).sum(axis=0), 3)
    is_doubled = np.abs(np.where(multiples < 1.02, np.inf, multiples).min(axis=0) - 2) < 0.02
    return bool(positive.size and (is_frequent & is_doubled).mean() > 0.5)


def are_zeros_missing(logs: Floats) -> bool:
    """Return whether the nonzero values are too many sds above zero for a zero to be a measurement."""
    nonzero = np.where(logs == 0, np.nan, logs)
    sds = compute_moments(nonzero)[1]
    return bool(len(sds) and np.nanquantile(nonzero, OUTLIER_FRACTION) > tuning.MIN_SDS_ABOVE_ZERO * np.median(sds))


def infer_data_type(values: Floats, log_base: float | None = None) -> str:
    """Return the one type that fits `values`. `log_base` is the file's claim that they are logarithms."""
    if (
        (log_base or 0) > 0
        and np.nanquantile(values, 1 - OUTLIER_FRACTION) <= tuning.MAX_LOGARITHM
        and not are_integers(values)
    ):
        return "logged"
    if len(candidates := list_data_types(values)) > 1:
        raise InputError(
            f"The values fit two data types, {' and '.join(map(repr, candidates))}, which give different results. Pass "
            f"{' or '.join(f'transform={name!r}' for name in candidates)} (--transform)."
        )
    return candidates[0]


def list_data_types(values: Floats) -> tuple[str, ...]:
    """Return the types that fit. "counts" includes sparse and normalized counts, and "signed" is scored as given."""
    values = values[:, select_deep_samples(values)]
    candidates = _list_types_by_trend(values)
    # Over a narrow range of means, gene-specific variances hide the trend of intensities.
    is_ambiguous = candidates in (("logged",), ("fractions",)) and _has_size_factors(values)
    return (*candidates, "intensities") if is_ambiguous else candidates


def _list_types_by_trend(values: Floats) -> tuple[str, ...]:
    nonzero = np.where(values == 0, np.nan, values)
    observed, (means, sds) = np.sort(nonzero[~np.isnan(nonzero)]), compute_moments(nonzero)
    positive, (means, sds) = observed[observed > 0], (means[means > 0], sds[means > 0])
    negative_fraction = 1 - len(positive) / max(len(observed), 1)
    if not len(means):
        return ("signed" if negative_fraction > OUTLIER_FRACTION else "logged",)
    low, median, upper, high, top = np.quantile(positive, [0.01, 0.5, 0.9, 0.99, 0.999], method="lower")
    # The sd of unlogged values is proportional to the mean. So is that of some logarithms, but over a narrow range.
    slope, mean_ratio = _fit_slope(means, sds, 0.5, 0.9, 1)
    is_proportional, is_wide = slope >= tuning.MIN_UNLOGGED_SLOPE, mean_ratio >= tuning.MIN_UNLOGGED_RANGE
    top_slope, top_ratio = _fit_slope(means, sds, 0.9, 0.98, 1) if len(means) >= 500 else (slope, mean_ratio)
    if not is_proportional:  # Background noise may hide it in all but the highest genes.
        is_proportional = is_wide and top_slope >= tuning.MIN_UNLOGGED_SLOPE and top_ratio >= tuning.MIN_UNLOGGED_RANGE
    trend = _compute_rank_correlation(sds)
    if negative_fraction > OUTLIER_FRACTION:
        is_one_sided = negative_fraction < 0.4 and -5 * np.quantile(observed, OUTLIER_FRACTION) < high
        is_unlogged = is_one_sided and is_proportional and is_wide and np.median((sds / means)[-len(sds) // 10 :]) < 1
        return ("intensities" if is_unlogged else "signed",)
    reached = (
        high if slope < 0.45 and not is_proportional and not are_integers(positive) else upper if trend < 0.7 else 0
    )
    if any(limit / 2 < reached and high <= limit for limit in (1, 100)):
        return ("fractions",)
    if top <= 2 and (values < 0.1).mean() > 0.05 and are_integers(positive[positive > 0.1], 0.1, 0.6) and high > 0.9:
        return ("linear",)  # Genotype dosages, called or imputed.
    if _are_ratios(means, sds) and 0.75 < median < 4 / 3 and 2 * len(positive) > (~np.isnan(values)).sum():
        return ("ratios",)
    if top <= tuning.MAX_LOGARITHM and are_integers(positive):
        all_means, all_sds = (each[-len(each) // 50 :] for each in compute_moments(values))
        if np.median(all_sds**2) < 0.7 * np.median(all_means):
            return ("logged" if median >= 5 and not is_wide else "linear",)  # Less variable than Poisson counts.
        return ("counts",)
    if has_integer_multiples(values) and (slope >= 0.4 or high > tuning.MAX_LOGARITHM):
        return ("counts",)
    is_too_steep = _fit_slope(means, sds, 0, 0.5, 1)[0] > _MAX_UNLOGGED_SLOPE and np.median(sds / means) < 0.1
    if 1 < high <= tuning.MAX_LOGARITHM and is_too_steep and not is_wide:
        return ("logged",)  # Such as qPCR cycle thresholds, and log intensities that include the background.
    unlogged = "counts" if low < tuning.MAX_LOGARITHM and _has_poisson_noise(values) else "intensities"
    if high > tuning.MAX_LOGARITHM or (high > 20 and trend >= 0.7):
        return (unlogged,)
    if is_proportional and is_wide:
        could_be_fractions = top <= 1 and means[len(means) // 100] > 1e-3 and np.median(means) > 5 / len(values)
        return ("fractions", unlogged) if could_be_fractions else (unlogged,)
    if high <= 1:
        return ("fractions", unlogged) if is_proportional and trend >= 0.8 else ("fractions",)
    if is_proportional and trend >= 0.8 and not (values == 0).mean() > 0.5:
        return ("logged", unlogged)
    if is_wide and top > 12 * median:  # A few sites are far above the rest, without a proportional sd.
        return ("fractions",) if top > 40 else ("logged",) if min(slope, top_slope) < 0.4 else ("logged", unlogged)
    return ("logged",)


def _fit_slope(means: Floats, sds: Floats, *quantiles: float) -> tuple[float, float]:
    """Return the slope of log sd on log mean between two adjacent quantile ranges, and the ratio of their means."""
    if len(means) < MIN_GENE_COUNT // 2:
        return 0.0, 1.0
    start, middle, stop = (np.array(quantiles) * len(means)).astype(int)
    medians = [[np.median(each[part]) for each in (means, sds)] for part in (slice(start, middle), slice(middle, stop))]
    run, rise = np.diff(np.log(np.maximum(medians, 1e-300)), axis=0)[0]
    return float(rise / max(run, 1e-9)), float(np.exp(min(run, 700)))


def _compute_rank_correlation(values: Floats) -> float:
    """Return Spearman's correlation of `values` with their index."""
    if len(values) < MIN_GENE_COUNT // 2:
        return 0.0
    ranks = np.arange(len(values)) - (len(values) - 1) / 2
    return float(ranks[np.argsort(values, kind="stable")] @ ranks / (ranks @ ranks))


def _has_size_factors(values: Floats) -> bool:
    """Return whether the genes' means span a narrow range, and each sample's offset is proportional to them.

    Unequal loading gives logarithms the same offset at every mean.
    """
    values = values[(values > 0).all(axis=1)]
    if len(values) < 3 * MIN_GENE_COUNT:
        return False
    lower, _, upper = np.array_split(values[np.argsort(values.mean(axis=1), kind="stable")], 3)
    low, high = (np.median(part - part.mean(axis=1, keepdims=True), axis=0) for part in (lower, upper))
    ratio, sd, rise = np.median(upper) / np.median(lower), np.median(lower.std(axis=1)), (high - low).std()
    is_significant = low.std() > 0.25 * sd and rise > 4 * sd / len(lower) ** 0.5
    return bool(ratio < 4 and is_significant and (high - ratio * low).std() < 0.4 * rise)


def _are_ratios(means: Floats, sds: Floats) -> bool:
    """Return whether most genes' means are near 1, and within their own sd of it."""
    distances = np.abs(np.log(means))
    return bool(np.median(distances) < min(0.35, np.median(sds / means)))


def _has_poisson_noise(values: Floats) -> bool:
    """Return whether the coefficient of variation (CV) rises toward zero as it does for counts of reads."""
    zero_fractions = (values == 0).mean(axis=1)
    if (values < 0).mean() > OUTLIER_FRACTION / 10:
        return False
    if are_unscaled_counts(values) or np.median(zero_fractions) > 0.8:
        return True
    totals = np.nansum(values.clip(None, np.nanquantile(values, 0.9)), axis=0)
    nonzero = np.where(values > 0, values, np.nan) * (np.median(totals) / totals)
    means, sds = compute_moments(nonzero)
    if len(means) < MIN_GENE_COUNT // 2:
        return False
    abundant_cv, faint = np.median((sds / means)[-len(sds) // 4 :]), slice(len(sds) // 10 + 1)
    near_means, near_sds = compute_moments(nonzero[(zero_fractions > 0) & (zero_fractions <= 0.5)])
    if len(near_means) < MIN_GENE_COUNT // 2:  # Without zeros, only the variance of reads of size 1 tells.
        faint_cv = np.median(sds[faint] / means[faint])
        return bool(faint_cv > 1.1 * abundant_cv and 0.5 < (faint_cv**2 - abundant_cv**2) * np.median(means[faint]) < 2)
    if (near_cv := np.median(near_sds / near_means)) > max(1.25 * abundant_cv, tuning.COUNT_CV_RANGE[0]):
        return _fit_slope(*compute_moments(values), 0, 0.1, 0.3)[0] >= 0.35  # Background noise has a constant sd.
    # Where all genes are that noisy, intensities are known by abundant dropouts, or by truncation in unequal totals.
    most_abundant = np.argsort(np.nansum(values, axis=1))[-len(values) // 10 :]
    has_dropouts = zero_fractions[most_abundant].mean() > zero_fractions.mean() / 2
    is_truncated = (
        near_cv < 0.9 * abundant_cv and np.std(np.log(np.nansum(values, axis=0))) > 0.15 and abundant_cv < 0.9
    )
    return bool(near_cv > tuning.COUNT_CV_RANGE[1] and not has_dropouts and not is_truncated)
