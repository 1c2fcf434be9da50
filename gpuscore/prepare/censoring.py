"""Missing values as left-censored observations. Nothing here reads the response.

Sample i detects a value y with probability (1 − πᵢ)·Φ((y − Lᵢ)/τ). The weighted residual u of a missing value is its
expected residual given that it is missing, and its weight w is the information in that event.
"""

from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Floats, compute_normal_cdf, move, namespace, reciprocal, row_dots, to_host
from gpuscore.model.weighted_fit import SampleModel, WeightedFit
from gpuscore.prepare.data_types import compute_moments

#: The number of iterations, and how many of them use the initial dropout rates.
_ITERATION_COUNT, _INITIAL_COUNT = 10, 3


class Detection(NamedTuple):
    #: Lᵢ, τ, πᵢ, and the genes' median residual variance.
    limits: Floats
    width: float
    dropout_rates: Floats
    prior_variance: float


def has_detection_limit(logs: Floats) -> bool:
    """Return False for log ratios, whose genes lie around zero or differ less than their samples do."""
    means, sds = compute_moments(logs)
    counts = np.isnan(logs).sum(axis=1)[np.argsort(np.nanmean(logs, axis=1))]
    faint, abundant = counts[: len(counts) // 4 + 1], counts[len(counts) // 2 :]
    # By two standard errors of a count, so that a handful of missing values shows no trend.
    is_missing_when_faint = faint.mean() > 1.5 * abundant.mean() + 2 * (faint.sum() + 1) ** 0.5 / len(faint)
    return bool(means.std() >= np.median(sds) and (is_missing_when_faint or means[len(means) // 20] > 0))


def estimate_quantile_limits(logs: Floats) -> Floats:
    """Return each sample's quantile at its fraction of missing values, at most at DETECTION_QUANTILE."""
    counts, ordered = (~np.isnan(logs)).sum(axis=0), np.sort(logs.T, axis=1)
    positions = np.minimum(1 - counts / len(logs), tuning.DETECTION_QUANTILE) * (counts - 1).clip(0)
    below, above = (ordered[np.arange(len(ordered)), each(positions).astype(int)] for each in (np.floor, np.ceil))
    return below + (above - below) * (positions % 1)


def _compute_hazards(z: Array, dropout_rates: Array | float = 0.0) -> Array:
    density = np.exp(-0.5 * z**2) * ((1 - dropout_rates) / np.sqrt(2 * np.pi))
    return density / (dropout_rates + (1 - dropout_rates) * compute_normal_cdf(z))


class CensoredFit:
    """Iteratively reweighted least squares for each gene's nuisance terms. It starts from the observed values."""

    def __init__(self, logs: Array, model: SampleModel, dropout_rates: Floats) -> None:
        from scipy import special

        xp = namespace(logs)
        logs = xp.ascontiguousarray(logs)  # So that `ravel` returns views.
        self.model, self.is_observed, self.values = model, ~xp.isnan(logs), xp.nan_to_num(logs)
        self.weights = self.is_observed.astype(float)
        fit = WeightedFit(self.weights, model)
        levels = (self.values.sum(axis=1) / self.weights.sum(axis=1))[:, None]  # For blocks without a value.
        residuals = fit.residualize(self.values - levels)
        self.means, self.scores, self.ranks = self.values - residuals, self.weights * residuals, fit.ranks
        # A block without an observed value, such as a TMT plex that lacks the protein, says nothing about its level.
        self._is_estimable = fit.select_estimable()
        is_censorable = self._is_estimable & ~self.is_observed
        #: Into the flattened matrix, which is faster to index.
        self.indices = xp.flatnonzero(is_censorable)
        self.rows, self.columns = self.indices // logs.shape[1], self.indices % logs.shape[1]
        self.missing_counts, self.observed_counts = (to_host(m.sum(axis=1)) for m in (is_censorable, self.is_observed))
        totals = self.missing_counts + self.observed_counts
        tails = special.bdtrc((self.missing_counts - 1).clip(0), totals, dropout_rates.mean())
        # A gene that one class lacks is a second local optimum, which the fit reaches only from π = 0. With many
        # genes, some have an excess by chance, so π returns unless the excess is overwhelming.
        self._initial_rates, self._final_rates = (
            move((self.missing_counts < 2) | (tails > alpha), xp)[self.rows] * move(dropout_rates, xp)[self.columns]
            for alpha in tuning.DROPOUT_ALPHAS
        )
        self._iteration = 0

    def _compute_variances(self, detection: Detection) -> Array:
        dof = (self.weights.sum(axis=1) - self.ranks).clip(0, None) + tuning.CENSORING_PRIOR_DOF
        return (row_dots(self.scores, self.scores) + tuning.CENSORING_PRIOR_DOF * detection.prior_variance) / dof

    def _standardize_limits(self, detection: Detection) -> tuple[Array, Array, Array]:
        """Return z = (Lᵢ − mean) / S, S = √(σ² + τ²) and σ² for each censorable element."""
        variances = self._compute_variances(detection)
        total_sds = np.sqrt(variances + detection.width**2)[self.rows]
        limits = move(detection.limits, namespace(variances))[self.columns]
        return (
            ((limits - self.means.take(self.indices)) / total_sds).clip(-30, None),
            total_sds,
            variances[self.rows],
        )

    def select_censored(self, detection: Detection) -> Array:
        """Return the indices of the genes whose missing values may be below the limit, and not just dropouts."""
        xp, rates = namespace(self.means), self._initial_rates
        below = (1 - rates) * compute_normal_cdf(self._standardize_limits(detection)[0])
        probabilities = xp.zeros(self.means.shape)
        probabilities.ravel()[self.indices] = below / (below + rates)
        return xp.flatnonzero(
            probabilities.sum(axis=1) > tuning.MIN_CENSORING_PROBABILITY * move(self.missing_counts, xp)
        )

    def update_means(self, detection: Detection) -> tuple[Array, Array, Array]:
        """Take one step. Return z, the hazard λ and S of the censorable elements before it."""
        z, total_sds, variances = self._standardize_limits(detection)
        hazards = _compute_hazards(z, self._initial_rates if self._iteration < _INITIAL_COUNT else self._final_rates)
        self._iteration += 1
        weights = (hazards * (hazards + z)).clip(0, 1) * variances / total_sds**2
        self.weights.ravel()[self.indices] = weights = weights * (weights > 1e-12)
        working = self.values - self.means  # The weight of any other missing value is 0.
        working.ravel()[self.indices] = -variances * hazards / (total_sds * weights + (weights == 0))
        residuals = WeightedFit(self.weights, self.model).residualize(working)
        max_step = 4 * (detection.prior_variance + detection.width**2) ** 0.5
        self.means += (working - residuals).clip(-max_step, max_step)
        self.scores = self.weights * residuals
        return z, hazards, total_sds

    def compute_expected_weights(self, detection: Detection) -> Array:
        """Return each element's expected information, given the gene's mean and the sample's limit.

        Which values are missing is itself data. Standardizing only the observed score by it would favour the genes
        whose missing values follow the response by chance.
        """
        xp, variances = namespace(self.means), self._compute_variances(detection)[:, None]
        total_variances, rates = variances + detection.width**2, move(detection.dropout_rates, xp)
        z = ((move(detection.limits, xp) - self.means) * total_variances**-0.5).clip(-8, 8)
        probabilities = rates + (1 - rates) * compute_normal_cdf(z)
        hazards = np.exp(-0.5 * z * z) * ((1 - rates) / np.sqrt(2 * np.pi)) / probabilities
        weights = (hazards * (hazards + z)).clip(0, 1) * (variances / total_variances)
        return (1 - probabilities * (1 - weights)).clip(1e-9, None) * self._is_estimable

    def draw_deviations(self, detection: Detection) -> Array:
        """Return normal draws with each censored value's conditional variance. A gene's own values select its draws."""
        xp, variances = namespace(self.means), self._standardize_limits(detection)[2]
        draws = move(np.random.default_rng(0).standard_normal((256, self.means.shape[1])), xp)
        choices = (abs(self.values).max(axis=1) * 1e5).astype(int)[self.rows] % len(draws)
        deviations = xp.zeros(self.means.shape)
        deviations.ravel()[self.indices] = draws[choices, self.columns] * np.sqrt(
            variances * (1 - self.weights.take(self.indices))
        )
        return deviations


def fit_detection(logs: Floats, model: SampleModel) -> Detection:
    """Estimate the parameters that all genes share, from a subsample of the rows."""
    fit, levels = CensoredFit(logs, model, np.zeros(logs.shape[1])), np.nanmean(logs, axis=1)
    # The dropout rate comes from abundant genes with one missing value or none, which censoring does not inflate.
    counts, observed_counts = (each[levels >= np.median(levels)] for each in (fit.missing_counts, fit.observed_counts))
    sample_count, single_count = (counts + observed_counts).mean(), (counts == 1).sum() + 1
    rate = (counts.sum() + 0.5) / (len(counts) * sample_count)
    rate = min(rate, single_count / (single_count + sample_count * (counts == 0).sum()))
    by_sample = np.bincount(fit.columns[(levels >= np.quantile(levels, 0.75))[fit.rows]], minlength=logs.shape[1]) + 5
    rates = (rate * by_sample / by_sample.mean()).clip(None, 0.99)
    dof = fit.observed_counts - fit.ranks
    variances = (row_dots(fit.scores, fit.scores) * reciprocal(dof))[dof > 0]
    variance = float(np.median(variances[variances > 0])) if variances.any() else 1.0
    limits = np.nan_to_num(estimate_quantile_limits(logs), nan=float(np.nanmax(logs)))
    # Steps are in units of the genes' sd, so that the base of the logarithms changes nothing.
    detection, max_step = Detection(limits, variance**0.5, rates, variance), 2.5 * variance**0.5
    fit = CensoredFit(logs[fit.missing_counts > 0], model, rates)
    for _ in range(_ITERATION_COUNT):  # One Newton step for each Lᵢ, and one BHHH step for log τ.
        (z, hazards, total_sds), (limits, width) = fit.update_means(detection), detection[:2]
        near = np.nonzero(logs < limits + 6 * width)
        observed_z = ((logs[near] - limits[near[1]]) / width).clip(-30)
        observed_hazards, columns = _compute_hazards(observed_z), np.concatenate([fit.columns, near[1]])
        gradient = np.bincount(columns, np.append(hazards / total_sds, -observed_hazards / width), len(limits))
        curvatures = (hazards * (hazards + z)).clip(0, 1) / total_sds**2
        curvatures = np.append(curvatures, observed_hazards * (observed_hazards + observed_z) / width**2)
        steps = gradient / (np.bincount(columns, curvatures, len(limits)) + max_step**-2)
        scores = np.append(-hazards * z * (width / total_sds) ** 2, -observed_hazards * observed_z)
        width *= np.exp(np.clip(scores.sum() / (scores @ scores + 1), -0.3, 0.3))
        detection = detection._replace(limits=limits + steps.clip(-max_step, max_step), width=float(width))
    return detection


def fit_censored(logs: Array, model: SampleModel, detection: Detection) -> tuple[Array, CensoredFit]:
    """Return the indices of the censored rows of `logs`, and their converged fit."""
    rows = CensoredFit(logs, model, detection.dropout_rates).select_censored(detection)
    fit = CensoredFit(logs[rows], model, detection.dropout_rates)
    for _ in range(_ITERATION_COUNT if len(rows) else 0):
        fit.update_means(detection)
    return rows, fit
