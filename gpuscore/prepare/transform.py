"""Bring each data type to the scale on which it is scored. Nothing here reads the design."""

import math
from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, reciprocal, to_host
from gpuscore._util.errors import InputError, listing
from gpuscore._util.rounding import SMALLEST
from gpuscore.model.step import Step, step
from gpuscore.prepare import data_types, size_factors
from gpuscore.prepare.data_types import MIN_GENE_COUNT
from gpuscore.prepare.genes import Genes, evenly_ranked

#: The max number of genes from which size factors are estimated.
_MAX_SIZE_FACTOR_GENES = 4000
#: Genes that span more than this are not logarithms.
_MAX_LOG_RANGE = 32
LOW_COUNT_REASON = "too few reads"


class CountScale(NamedTuple):
    """Maps the transformed values, log2((count + ½) / depth), back to reads."""

    depths: Floats
    #: False for TPM and the like, in which the value of one read depends on the gene.
    has_exact_reads: bool

    def compute_counts(self, logs: Array) -> Array:
        return np.exp2(logs) * move(self.depths, namespace(logs)) - 0.5

    def compute_expected(self, counts: Array) -> Array:
        """Return each gene's total, distributed over its observed samples in proportion to their depths."""
        xp = namespace(counts)
        depths, totals = move(self.depths, xp), counts.sum(axis=1)
        rates = totals / depths.sum()
        if xp.isnan(totals).any():
            rates = xp.nan_to_num(counts).sum(axis=1) / (~xp.isnan(counts) * depths).sum(axis=1)
        return rates.clip(SMALLEST, None)[:, None] * depths


class Transformed(NamedTuple):
    #: The data type, and the `transform` that repeats what was done.
    kind: str
    transform: str
    steps: list[Step]
    #: Of the logarithms that the values now are, or None if they are not. NaN if it is unknown.
    log_base: float | None = 2.0
    #: What was subtracted from each sample's log2 values.
    corrections: Floats | None = None
    count_scale: CountScale | None = None
    #: Whether the values were raw or estimated counts.
    is_unscaled: bool = False


def transform(
    genes: Genes, name: str, log_base: float | None = None, logged: bool | None = None, data_type: str | None = None
) -> Transformed:
    """`log_base` is the file's claim, `logged` the caller's, and `data_type` what was inferred before pooling."""
    subsample = genes.take(genes.bulk_rows())
    if name == "none":
        data_type = "fractions" if data_types.list_data_types(subsample) == ("fractions",) else name
    data_type = data_type or (data_types.infer_data_type(subsample, log_base) if name == "auto" else name)
    if data_type not in _TRANSFORMS:
        return _keep_values(genes, subsample, data_type, name, log_base, logged)
    steps = []
    if genes.low.min() < 0:
        if name == "log2" or (subsample < 0).mean() > (0.4 if data_type == "intensities" else 0.02):
            raise InputError(
                f"transform={name!r} needs values of 0 or more, but gene {genes.name(int(genes.low.argmin()))} has "
                f"{genes.low.min():g}. If the values are logarithms already, use transform='none'."
            )
        genes.replace(genes.backend.xp.where(genes.values < 0, 0.0, genes.values))
        steps, subsample = [step("negatives_as_zeros")], subsample.clip(0)
    if name == "auto" and data_type == "counts" and _are_sparse(subsample):
        data_type = "sparse"
    done = _TRANSFORMS[data_type](genes, subsample)
    genes.drop_unscorable()
    return done._replace(steps=steps + done.steps)


def _keep_values(
    genes: Genes, subsample: Floats, data_type: str, name: str, log_base: float | None, logged: bool | None
) -> Transformed:
    if data_type in ("fractions", "linear") and not logged:
        return Transformed(data_type, "none" if name == "none" else data_type, [step(data_type)], None)
    if logged and log_base and math.isnan(log_base):
        log_base = 2.0
    if logged is None:
        logged = name == "logged" or bool((genes.high - genes.low > _MAX_LOG_RANGE).mean() < 0.05)
    base = (log_base or 2.0) if logged else None
    may_have_zeros = data_type == "logged" and genes.low.min() <= 0 and data_types.are_zeros_missing(subsample)
    if may_have_zeros and (genes.take(np.flatnonzero(genes.low <= 0)) == 0).any():
        _mark_zeros_missing(genes)
        return Transformed(data_type, data_type, [step("logged_with_zeros")], base)
    return Transformed("logged" if logged else "unlogged", "none", [step("as_given")], base)


def _mark_zeros_missing(genes: Genes) -> None:
    genes.replace(genes.backend.xp.where(genes.values == 0, np.nan, genes.values))
    genes.drop_unscorable()


def _transform_log2(genes: Genes, subsample: Floats) -> Transformed:
    shift = int(genes.low.min() == 0)
    genes.replace(genes.backend.xp.log2(genes.values + shift))
    return Transformed("unlogged", "log2", [step("log2_plus_one" if shift else "log2")])


def _transform_ratios(genes: Genes, subsample: Floats, data_type: str = "ratios") -> Transformed:
    steps = [step("unlogged", kind=data_type)]
    if genes.low.min() == 0:
        _mark_zeros_missing(genes)
        steps.append(step("zeros_as_gaps"))
    genes.replace(genes.backend.xp.log2(genes.values))
    return Transformed(data_type, data_type, steps)


def _transform_intensities(genes: Genes, subsample: Floats) -> Transformed:
    done = _transform_ratios(genes, subsample, "intensities")
    if len(genes.rows) < MIN_GENE_COUNT:
        return done._replace(steps=[*done.steps, step("too_few_for_loading")])
    abundant = _take_abundant(genes, np.arange(len(genes.rows)))
    offsets = size_factors.select_background(abundant, np.ones(len(genes.samples)))[1]
    genes.replace(genes.values - move(offsets, genes.backend.xp))
    return done._replace(steps=[*done.steps, step("loading")], corrections=offsets)


def _take_abundant(genes: Genes, rows: Ints, units: Floats | None = None) -> Floats:
    """Return the upper half of the complete `rows`. Faint genes are noisy, and incomplete ones are seen when high.

    Counts are divided by `units`. Abundance is a low quantile, since a mean would favour the genes that rise.
    """
    rows = rows[genes.gaps[rows] <= np.sort(genes.gaps[rows])[max(MIN_GENE_COUNT, len(rows) // 10) - 1]]
    rows = rows[evenly_ranked((genes.low + genes.high)[rows], 2 * _MAX_SIZE_FACTOR_GENES)]
    values, levels = genes.take(rows), genes.low[rows]
    if units is not None:
        values = values / units
        logs = np.log(np.nan_to_num(values[:, data_types.select_deep_samples(values)]) + 0.5)
        logs = np.sort(logs - size_factors.column_medians(logs - logs.mean(axis=1, keepdims=True)), axis=1)
        levels = logs[:, logs.shape[1] // 4] + 1e-6 * logs.mean(axis=1)
    return values[levels >= np.sort(levels)[-min(len(rows), max(4 * MIN_GENE_COUNT, len(rows) // 2))]]


def estimate_read_sizes(values: Floats) -> tuple[Floats, bool]:
    """Return what one read adds to a value in each sample, and whether that is the same for all genes."""
    deep, ones = values[:, data_types.select_deep_samples(values)], np.ones(values.shape[1])
    if data_types.are_unscaled_counts(deep):
        return ones, True
    positive = np.where(deep > 0, deep, np.inf)
    means, sds = (each[: len(each) // 4 + 1] for each in data_types.compute_moments(deep[(deep > 0).any(axis=1)]))
    # Poisson noise gives an upper bound. So do the smallest values: one read beside zeros, and several otherwise.
    minima = positive[(deep == 0).any(axis=1) & (deep > 0).any(axis=1)].min(axis=1, initial=np.inf)
    bound = np.median(minima) if len(minima) >= MIN_GENE_COUNT // 2 else np.quantile(deep[deep > 0], 0.01) / 2
    size = float(np.clip(np.median(sds**2 / means) if len(means) else bound, SMALLEST, bound))
    if data_types.has_integer_multiples(deep):  # Proportions or CPM; or rounded values, whose step is not a read.
        steps = np.array(
            [np.quantile(each[each > 0], 0.02, method="lower") if (each > 0).any() else size for each in values.T]
        )
        if np.ptp(steps) or size < 2 * steps[0]:
            return steps, True
    if 0.5 < size < 3 and np.nanstd(np.log(np.nansum(deep, axis=0))) > 0.15:  # Estimated counts are not normalized.
        return ones, True
    # In TPM a shallow sample's reads are larger, which its faint genes' noise shows.
    faint = values[(values.mean(axis=1) > size) & (values.mean(axis=1) < 2 * tuning.MIN_MEAN_COUNT * size)]
    if len(faint) < MIN_GENE_COUNT or not faint.any(axis=0).all():
        return size * ones, False
    totals = faint.sum(axis=0) / faint.sum(axis=0).mean()
    squares = (faint / totals - (faint / totals).mean(axis=1, keepdims=True)) ** 2
    return size * totals * (reciprocal(squares.mean(axis=1)) @ squares / len(faint)).clip(0.1, 10), False


def _are_sparse(values: Floats) -> bool:
    """Return whether few genes have enough reads, or even those are often zero.

    The filter of dense counts must not discard much of what was sequenced.
    """
    counts = values / estimate_read_sizes(values)[0]
    counts = counts[:, data_types.select_deep_samples(counts)]
    expressed = counts[np.nansum(counts, axis=1) >= tuning.MIN_MEAN_COUNT * counts.shape[1]]
    if 10 * len(expressed) <= len(counts) or np.nansum(expressed) < tuning.MIN_RETAINED_READS * np.nansum(counts):
        return True
    return bool((expressed == 0).mean() > tuning.SPARSE_ZERO_FRACTION)


def _transform_counts(genes: Genes, subsample: Floats) -> Transformed:
    xp, (reads, has_exact_reads) = genes.backend.xp, estimate_read_sizes(subsample)
    min_mean = tuning.MIN_MEAN_COUNT * (read_size := float(1 / np.mean(1 / reads)))
    means = to_host(xp.nanmean(genes.values, axis=1) if genes.gaps.any() else genes.values.mean(axis=1))
    if len(expressed := np.flatnonzero(means >= min_mean)) < MIN_GENE_COUNT:
        raise InputError(
            f"These look like counts, but estimating the sequencing depth needs {MIN_GENE_COUNT} genes with a mean of "
            f"{min_mean:.2g} or more, and {len(expressed):,} have it. For a small panel, normalise first, and pass "
            "transform='none' (--transform none)."
        )
    factors = size_factors.estimate_count_size_factors(_take_abundant(genes, expressed, reads)) * reads
    corrections = np.log2(factors) - np.log2(factors).mean()
    genes.drop(genes.high < tuning.MIN_MEAN_COUNT * reads.min(), LOW_COUNT_REASON)
    _check_not_empty(genes, to_host((genes.values > 0).any(axis=0)))
    genes.replace(xp.log2((genes.values + move(reads / 2, xp)) * move(np.exp2(-corrections), xp)))
    scale = CountScale(np.exp2(corrections) / reads, has_exact_reads)
    return Transformed(
        "counts", "counts", [step("counts", added=read_size / 2)], 2.0, corrections, scale, bool((reads == 1).all())
    )


def _transform_sparse(genes: Genes, subsample: Floats) -> Transformed:
    min_count = max(2, min(math.ceil(len(genes.samples) / 10), tuning.MIN_NONZERO_COUNT))
    genes.drop(to_host((genes.values > 0).sum(axis=1)) < min_count, f"seen in fewer than {min_count} samples")
    values = to_host(genes.values)
    counts = np.nan_to_num(values)
    _check_not_empty(genes, counts.sum(axis=0))
    if not (
        is_unscaled := data_types.are_unscaled_counts(subsample)
    ):  # Each sample's faintest values are its single reads.
        counts /= [np.quantile(column[column > 0], 0.1) for column in counts.T]
    fractions = size_factors.thinning_shares(size_factors.sparse_depths(counts))
    genes.replace(np.where(np.isnan(values), np.nan, size_factors.thinned_logs(counts, fractions)))
    return Transformed(
        "sparse",
        "sparse",
        [step("sparse")],
        corrections=np.log2(fractions).mean() - np.log2(fractions),
        is_unscaled=is_unscaled,
    )


def _check_not_empty(genes: Genes, totals: Floats) -> None:
    if not totals.all():
        raise InputError(
            f"The samples {listing(genes.samples[totals == 0])} have no counts among the expressed genes, so they have "
            "no depth. Remove them."
        )


_TRANSFORMS = {
    "log2": _transform_log2,
    "counts": _transform_counts,
    "sparse": _transform_sparse,
    "intensities": _transform_intensities,
    "ratios": _transform_ratios,
}
