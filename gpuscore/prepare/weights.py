"""A weight w per observation, for counts and missing values. Nothing here reads the response.

With e the residual of a gene's own weighted fit on the nuisance terms, its profile is that fit plus w·e / √mean(w).
The unweighted kernels score the profiles, which are a complete matrix.
"""

from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, reciprocal, row_dots
from gpuscore.model.weighted_fit import SampleModel, WeightedFit
from gpuscore.prepare.censoring import fit_censored, fit_detection, has_detection_limit
from gpuscore.prepare.genes import Genes, evenly_ranked
from gpuscore.prepare.transform import CountScale

#: The number of elements, and the min number of rows, from which the shared parameters are estimated.
_SUBSAMPLE_SIZE, _MIN_SUBSAMPLE_ROWS = 2**17, 1000


class ObservationWeights(NamedTuple):
    #: The kept genes that have weights, in ascending order. All other genes have a weight of 1 throughout.
    rows: Ints
    #: Those genes × samples: the weights of the test, and those of the measured values, which are 0 where missing.
    weights: Array
    value_weights: Array

    def average_relative_weights(self, rows: Ints) -> Floats:
        """Return each sample's w / mean(w), averaged over the kept genes `rows`."""
        weights = self.weights[move(np.flatnonzero(np.isin(self.rows, rows)), namespace(self.weights))]
        totals = move((weights / weights.mean(axis=1, keepdims=True)).sum(axis=0), np)
        return (totals + len(rows) - len(weights)) / len(rows)


class WeightedMatrix(NamedTuple):
    #: The measured values, with each missing one at its expectation under the fit; and the rows to score.
    values: Array
    profiles: Array
    weights: ObservationWeights | None = None
    is_censored: bool = False

    def select_rows(self, is_kept: Bools, kept_values: Array | None) -> "WeightedMatrix":
        """`kept_values` are those rows of `values`, if the caller has them. No matrix is copied twice."""
        assert self.weights is not None
        (rows, weights, value_weights), xp = self.weights, namespace(self.values)
        kept, weighted = (move(np.flatnonzero(mask), xp) for mask in (is_kept, is_kept[rows]))
        kept_weights = weights[weighted]
        selection = ObservationWeights(
            np.cumsum(is_kept)[rows[is_kept[rows]]] - 1,
            kept_weights,
            kept_weights if value_weights is weights else value_weights[weighted],
        )
        values = self.values[kept] if kept_values is None else kept_values
        return WeightedMatrix(values, self.profiles[kept], selection if len(weighted) else None, self.is_censored)


def fit_weights(
    genes: Genes, model: SampleModel, scale: CountScale | None, may_be_censored: bool, ranks: bool
) -> WeightedMatrix:
    """For `ranks` and for time courses, the profiles are the completed values, or Pearson residuals of counts."""
    values, xp = genes.values, genes.backend.xp
    rows = np.arange(len(values)) if scale else np.flatnonzero(genes.gaps)
    if not len(rows):
        return WeightedMatrix(values, values)
    row_count = max(_MIN_SUBSAMPLE_ROWS, _SUBSAMPLE_SIZE // values.shape[1])
    subsample = genes.take(evenly_ranked(genes.low + genes.high, row_count))
    dispersion = _estimate_dispersion(subsample, model, scale) if scale and scale.has_exact_reads else None
    censoring_model, detection = model, None
    if may_be_censored and model.blocks is not None and has_detection_limit(subsample):
        if model.has_courses:
            censoring_model = SampleModel(0 * model.blocks, model.tested, model.tested)
        elif model.blocks.any() and np.bincount(model.blocks).mean() < tuning.MIN_CENSORING_BLOCK_SIZE:
            censoring_model = model._replace(blocks=0 * model.blocks)
        detection = fit_detection(subsample, censoring_model)
    completed, profiles = (
        values.copy() if genes.gaps.any() else values,
        xp.empty_like(values) if scale else values.copy(),
    )
    weights = xp.empty((len(rows), values.shape[1]))
    value_weights = weights if scale else xp.empty(weights.shape, dtype=bool)

    def fit_rows(span: slice) -> bool:
        indices = span if len(rows) == len(values) else move(rows[span], xp)
        logs, censored = values[indices], rows[:0]
        is_observed = ~xp.isnan(logs) if genes.gaps[rows[span]].any() else None
        fitted, residuals, weights[span] = _fit_observed(logs, is_observed, model, scale, dispersion)
        scores = weights[span] * residuals
        if detection is not None:
            censored, fit = fit_censored(logs, censoring_model, detection)
            fitted[censored], scores[censored] = fit.means, fit.scores
            # Blocks that the censored fit ignored are removed later, without weights.
            expected = fit.compute_expected_weights(detection)
            weights[span][censored] = expected if censoring_model is model else expected.mean(axis=1)[:, None]
        if is_observed is not None:
            completed[indices] = logs = xp.where(is_observed, logs, fitted + scores)
            if not scale:
                value_weights[span] = is_observed
        if not (ranks or model.has_courses):
            profiles[indices] = fitted + scores * weights[span].mean(axis=1, keepdims=True) ** -0.5
        elif scale:  # Pearson residuals: ranks need equal variances.
            profiles[indices] = fitted + residuals * np.sqrt(weights[span])
        else:
            if ranks and detection and len(censored):  # The rank of an expectation is not the expectation of the rank.
                logs[censored] += fit.draw_deviations(detection)
            profiles[indices] = logs
        return len(censored) > 0

    is_censored = any(genes.backend.by_rows(fit_rows, len(rows), model.row_size))
    return WeightedMatrix(completed, profiles, ObservationWeights(rows, weights, value_weights), is_censored)


def _fit_observed(
    logs: Array, is_observed: Array | None, model: SampleModel, scale: CountScale | None, dispersion: float | None
) -> tuple[Array, Array, Array]:
    """Return the fitted values, the residuals and the weights, which are 0 for missing values."""
    xp = namespace(logs)
    # A block without a value is fitted at the level. Where the mean is tested, that must be 0.
    levels = 0 if model.blocks is None or is_observed is None else xp.nanmean(logs, axis=1, keepdims=True)
    counts = scale.compute_counts(logs) if scale else None
    weights = xp.ones(logs.shape)
    if scale and dispersion:
        weights = 1 / (1 / scale.compute_expected(counts) + dispersion)
        weights *= 1 / weights.mean(axis=1, keepdims=True)
    if is_observed is not None:
        logs, weights = xp.where(is_observed, logs, levels), weights * is_observed
    fit = WeightedFit(weights, model)
    residuals = fit.residualize(logs - levels)
    fitted = logs - residuals
    if scale:
        _remove_depth_bias(residuals, counts if is_observed is None else xp.nan_to_num(counts), fit, scale)
    return fitted, residuals, weights


def _remove_depth_bias(residuals: Array, counts: Array, fit: WeightedFit, scale: CountScale) -> None:
    """Shrink, in place, the residuals' slope on log depth to that of the unlogged counts where that is nearer zero.

    The bias of log(count + ½) depends on the depth, and that of count / depth does not.
    """
    xp, weights = namespace(residuals), fit.weights
    log_depths = fit.residualize(move(np.log(scale.depths / scale.depths.mean()), xp))
    unlogged = fit.residualize(counts / (counts + 0.5) * np.exp2(residuals))
    ratios = row_dots(weights * residuals, residuals) * reciprocal(row_dots(weights * unlogged, unlogged))
    weighted_depths = weights * log_depths
    logged, unlogged = row_dots(weighted_depths, residuals), row_dots(weighted_depths, unlogged) * np.sqrt(ratios)
    changes = xp.where(abs(unlogged) < abs(logged), unlogged - logged, 0)
    residuals += (changes / (row_dots(weighted_depths, log_depths) + 1e-12))[:, None] * log_depths


def _estimate_dispersion(logs: Floats, model: SampleModel, scale: CountScale) -> float:
    """Return the abundant half's median moment estimate of φ in Var(log count) = 1 / expected count + φ."""
    levels = np.nanmean(logs, axis=1)
    logs = logs[levels >= np.median(levels)]
    poisson, is_observed, dispersion = 1 / scale.compute_expected(scale.compute_counts(logs)), ~np.isnan(logs), 0.1
    for _ in range(3):
        fit = WeightedFit(weights := is_observed / (poisson + dispersion), model)
        fractions = (1 - fit.ranks / is_observed.sum(axis=1)).clip(1e-9)[:, None]
        squares = fit.residualize(np.nan_to_num(logs) * np.log(2)) ** 2 / fractions
        dispersion = max(float(np.median(row_dots(weights**2, squares - poisson) / row_dots(weights, weights))), 1e-3)
    return dispersion
