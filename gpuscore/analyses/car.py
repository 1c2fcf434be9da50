"""CAR scores, and CARS for survival."""

from functools import partial
from typing import Any, Unpack

import numpy as np

from gpuscore._util.arrays import Array, move, namespace, to_host
from gpuscore._util.errors import check_flag
from gpuscore.analyses import stages
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.analyses.tables import Findings
from gpuscore.analyses.whitened import plain_t, plan_whitened, whitened_result
from gpuscore.backends.base import Backend
from gpuscore.backends.observed import measure
from gpuscore.model.design import Design
from gpuscore.model.options import Options
from gpuscore.model.responses import Response
from gpuscore.prepare.prepared import prepare
from gpuscore.results.whitened import WhitenedResult
from gpuscore.statistics.car import Correlations, ResidualVariance
from gpuscore.statistics.residuals import Residuals
from gpuscore.statistics.shrinkage import Correlation, Intensities, moments


@with_shared_options
def car_score(
    x: Any,
    response: Response,
    *,
    shrinkage: float | None = None,
    normalise_weights: bool = True,
    **shared: Unpack[SharedOptions],
) -> WhitenedResult:
    """Rank genes by CAR scores: their decorrelated correlations with a quantity, or CARS for survival.

    A q-value marks a predictor, as in `cat_score`. ``permutations=0`` gives the scores alone.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    response : Response
        A `Quantitative` or a `Survival`.
    shrinkage : float, optional
        The shrinkage intensity of the correlations toward 0, from 0 to 1. By default it is estimated.
    normalise_weights : bool
        For CARS, whether to divide by the sum of the censoring weights. False divides by n, as the R package carSurv
        does by default; if the longest times are censored, the scores and their signs then depend on the unit of time.

    Returns
    -------
    WhitenedResult
        The gene table, with the CAR scores and the plain t-scores.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.car_score(data, gs.Quantitative("quantity"), permutations=0)
    >>> len(result.genes)
    400
    """
    options = Options.of(**shared, fewest_permutations=0)
    wanted = Intensities.checked(shrinkage, None)
    check_flag("normalise_weights", normalise_weights)
    plan = plan_whitened(x, response, options, "car_score")
    with plan.opened(whitens=True) as context:
        observed = stages.observe(plan, prepare(plan.study, context), context)
        plain = observed.measured
        if plain.statistic.design.event is not None:  # Only Cox's score rescales noisy samples.
            plain = stages.observe(plan, observed.prepared, context, weighs=False).measured
        design = plain.statistic.design
        with context.progress.timed("observed"):
            car = Correlations(design, normalise_weights)
            profiles, intensity, variance = _whiten_rows(plain.means, design, wanted.correlation, context.backend)
            # The factor is left out of the permutations, so that they still work when it is 0.
            car = car.changed(
                score_factor=1 - intensity if design.event is None else car.gain, residual_variance=variance
            )
            scored = measure(profiles, car, context.backend, genes=0).scored(0.0)
            marginal = to_host(plain.means @ move(car.basis[:, 0], context.backend.xp)) / plain.norms
        scores, limit, notes = scored.scores, np.inf if design.event is None else 1 / car.gain, [*car.notes]
        columns, nulls, rates, exploration = {"score": scores.clip(-limit, limit)}, None, None, None
        if options.count:
            nulls = plan.nulls(context, plain.statistic, car)
            rates, exploration = stages.infer(scored.job(observed.grouping, scores), scores, scores, nulls, context)
            columns |= {"p_value": rates.p_values(), **rates.of_lone_genes(scores, scores, observed.alike)}
            del columns["local_fdr"]  # Decorrelation gives weight to unchanged genes, so none is simply null.
        if not car.score_factor:
            exploration = None  # A band around scores of 0 means nothing.
            notes.append("The shrinkage is complete, so every CAR score is 0. Genes are ranked by correlation.")
        columns |= {"marginal": marginal, **plain_t(observed, nulls, context)}
        settings = {"shrinkage": shrinkage, "normalise_weights": normalise_weights}
        findings = Findings("car_score", settings, columns, car, rates, exploration, notes)
        return whitened_result(observed, findings, nulls, context, (intensity, None))


def _whiten_rows(
    rows: Array, design: Design, intensity: float | None, backend: Backend
) -> tuple[Array, float, ResidualVariance]:
    """R_λ^(−1/2)·z for the genes at unit length, and λ, which for a quantity is estimated with it included."""
    xp, (genes, samples) = namespace(rows), rows.shape
    moments_of = partial(moments, cells=backend.cells, workers=backend.workers)
    mean = move(design.nuisance.directions()[None], xp)
    if intensity is None and design.event is None:
        joint = Residuals.of(xp.concatenate([move(design.contrast.T, xp), rows]), mean)
        intensity = float(moments_of(joint).intensity[0])
        del joint
    residuals = Residuals.of(rows, mean)
    found = moments_of(residuals)
    correlation, z = Correlation(residuals, found, intensity), rows * found.factors[0, :, None]
    host_matrix, intensity = correlation.of_residuals(-0.5), float(correlation.intensity[0])
    matrix = move(host_matrix, xp)
    if genes <= samples:
        z = matrix @ z
        return z, intensity, ResidualVariance(to_host(z).T.copy(), 1.0, intensity - 1)

    def whiten(span: slice) -> None:
        z[span] = z[span] @ matrix

    backend.by_rows(whiten, genes, samples if xp is not np else min(samples, 256))  # Enough rows for a fast product.
    return z, intensity, ResidualVariance(host_matrix, 0.0, 1.0)  # 1 − R² = λ·‖v·matrix‖², without cancellation.
