"""Samples that are unequally noisy, under which plain permutations give too many false calls."""

from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Floats, reciprocal, row_dots
from gpuscore.model.design import Design
from gpuscore.model.step import Step, step
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.projection import Projection

_ROUNDS, _SHUFFLED_GENES = 3, 2**15


class Noise(NamedTuple):
    #: Each unit's fitted variance, with a mean of 1.
    variances: Floats
    #: The log of a ratio that so few genes could show by chance.
    by_chance: float = 0.0

    @property
    def ratio(self) -> float:
        return float(self.variances.max() / self.variances.min())

    @property
    def strength(self) -> float:
        """From 0 to 1. The correction comes in by degrees, so that no small change in the data switches it on."""
        return float(np.interp(np.log(self.ratio) - self.by_chance, np.log(tuning.UNEQUAL_NOISE), [0, 1]))

    @property
    def weights(self) -> Floats:
        return self.variances ** (-self.strength / 2)


def fit_noise(genes: Floats, design: Design, explained: Floats | None = None) -> Noise:
    """Fit a smooth curve of the samples' variance against the response: for classes, one value each.

    `explained` is each sample's relative variance that observation weights account for.
    """
    statistic = Projection(design)
    usable = statistic.freedom() > 0
    terms = np.column_stack([np.ones(design.units), statistic.basis, row_dots(statistic.basis, statistic.basis)])
    # Three standard errors of the log variance of the smallest class.
    by_chance = 3 * (4 * terms[:, -1].max() / len(genes)) ** 0.5
    noise, exponent = Noise(np.ones(design.units)), 1.0
    for iteration in range(_ROUNDS):
        variances = (statistic.sample_noise(genes) * reciprocal(_expect_variances(statistic, explained)))[usable]
        if not variances.any():
            break
        logs = np.log(np.maximum(variances, 1e-3 * variances.mean()) * noise.variances[usable])
        coefficients, _, rank, _ = np.linalg.lstsq(terms[usable], logs, rcond=1e-9)
        if not iteration and statistic.planes > 1 and design.classes is None:
            exponent = _compute_exponent(logs, terms[usable] @ coefficients, int(rank))
        fitted = np.exp((terms @ coefficients).clip(logs.min(), logs.max()))
        noise = Noise(fitted / fitted.mean(), by_chance)
        if not noise.strength or not exponent:
            break
        statistic = Projection(design.weighted(noise.variances**-0.5))
    return noise._replace(variances=noise.variances**exponent / (noise.variances**exponent).mean())


def _expect_variances(statistic: Projection, variances: Floats | None) -> Floats:
    """Return the expectation of `sample_noise`, up to a factor, for independent samples with these `variances`."""
    if variances is None:
        return np.ones(statistic.design.units)
    basis, freedom = np.hstack([statistic.design.nuisance.directions().T, statistic.basis]), statistic.freedom()
    return (variances * (2 * freedom - 1) + row_dots(basis @ (basis.T * variances @ basis), basis)) * reciprocal(
        freedom
    )


def _compute_exponent(log_variances: Floats, fitted: Floats, rank: int) -> float:
    """Return the power of the fitted variances: 0 unless the curve's F test is significant. Many terms overfit."""
    from scipy.special import fdtri

    if (dof := len(fitted) - rank) < 4:
        return 1.0
    inverse_f = np.var(log_variances - fitted) / dof * (rank - 1) / (np.var(fitted) + 1e-300)
    return float(np.clip(2 * (1 - fdtri(rank - 1, dof, 0.95) * inverse_f), 0, 1))


def _equalize_variances(genes: Floats, statistic: Statistic, explained: Floats | None) -> "Weighed":
    """Divide each sample by its shrunken sd, without the response. One noisy sample would dominate Cox's null."""
    squares = statistic.profiles(statistic.gene_rows(genes)) ** 2
    variances = reciprocal(squares.sum(axis=1)) @ squares / (1 if explained is None else explained)
    logs = np.log(variances.clip(1e-3 * variances.mean()))
    logs -= np.median(logs)
    # Few genes show ratios by chance: three standard errors of a log variance, if that is more.
    logs -= logs.clip(-(ignored := max(np.log(tuning.UNEQUAL_NOISE[0]), 3 * (2 / len(genes)) ** 0.5)), ignored)
    if not logs.any():
        return Weighed(statistic)
    weighted, ratio = (
        statistic.changed(design=statistic.design.weighted(np.exp(-logs / 2))),
        float(np.exp(np.ptp(logs))),
    )
    return Weighed(weighted, ratio, (step("equalized", ratio=ratio),))


def widening_of_ranks(genes: Floats, noise: Noise, statistic: Statistic) -> float:
    """How much further the scores of ranks reach under this noise than under equal noise.

    Ranks take no weights, so their null is widened instead. Genes without signal show by how much: the residuals,
    brought to one noise and shuffled, with and without the noise of their new places.
    """
    spreads, rng = np.sqrt(noise.variances), np.random.default_rng(0)
    weighted = Projection(statistic.design.weighted(1 / spreads))
    residuals = weighted.without_response(weighted.gene_rows(genes))
    # Residuals sum to zero, and true noise does not.
    residuals += rng.standard_normal((len(genes), 1)) * residuals.std(axis=1, keepdims=True) / len(spreads) ** 0.5
    orders = [rng.permutation(len(spreads)) for _ in range(-(-_SHUFFLED_GENES // len(genes)))]

    def far_tail(factors: Floats | float) -> float:
        shuffled = (
            statistic.observe(statistic.profiles(residuals[:, order] * factors)).projections for order in orders
        )
        squares = np.sort(np.concatenate([row_dots(projections, projections) for projections in shuffled]))
        return float(squares[-len(squares) // 1000 :].mean())

    return max(far_tail(spreads) / (far_tail(1.0) or np.inf), 1) ** (noise.strength / 2)


class Weighed(NamedTuple):
    statistic: Statistic
    #: The largest fitted variance over the smallest, if it was measured.
    noise_ratio: float | None = None
    steps: tuple[Step, ...] = ()


def allow_for_noise(genes: Floats, statistic: Statistic, explained: Floats | None = None) -> Weighed:
    design = statistic.design
    if statistic.source or not design.centred:
        return Weighed(statistic)
    if not statistic.planes:
        return _equalize_variances(genes, statistic, explained)
    noise = fit_noise(genes, design, explained)
    if not noise.strength:
        return Weighed(statistic.changed(keeps_length=True), noise.ratio)
    if statistic.ranks:
        widening = widening_of_ranks(genes, noise, statistic)
        done = step("widened", widening=widening, ratio=noise.ratio)
        return Weighed(statistic.changed(keeps_length=True, widening=widening), noise.ratio, (done,))
    weighted = Projection(design.weighted(noise.weights), keeps_length=True)
    return Weighed(weighted, noise.ratio, (step("weighted", ratio=noise.ratio),))
