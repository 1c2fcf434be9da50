"""Standardize the observed scores of genes with observation weights, so that the permutations need one product."""

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, reciprocal, row_dots, to_host
from gpuscore.backends.base import Backend
from gpuscore.backends.observed import Measured
from gpuscore.model.grouping import Grouping
from gpuscore.model.weighted_fit import PIVOT_TOLERANCE, WeightedFit, build_sample_model
from gpuscore.prepare.prepared import Prepared
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.choice import linear_part

#: cuSOLVER's batched eigensolver takes about this many elements of workspace per matrix, however small that is.
_DEVICE_EIGH_WORKSPACE = 1100
#: Relative to a gene's mean weight. A missing value far above the detection limit has a weight that is nearly zero.
_NEGLIGIBLE_WEIGHT = 0.01


def needs_norm_correction(prepared: Prepared, statistic: Statistic, null: str) -> bool:
    """Return False where the null keeps the weighted norm (sign flips), or the profiles are unweighted."""
    design = prepared.study.design
    is_permuted = design.centred and not (null == "flip" and statistic.planes) and design.kind != "eigengene"
    return bool(
        prepared.weights and is_permuted and not statistic.ranks and design.units == len(prepared.study.columns)
    )


def correct_observed_norms(prepared: Prepared, backend: Backend) -> Array:
    """Return the units with their components along the response multiplied by √E · N^(−1/2).

    N is a gene's weighted Gram matrix of the residualized response, and E its expectation under permutation.
    """
    assert prepared.weights is not None
    (rows, weights, _), design, xp = prepared.weights, prepared.study.design, backend.xp
    basis = linear_part(design).basis
    model = build_sample_model(prepared.study)._replace(tested=basis.T)
    block_sizes = np.bincount(design.blocks)
    variances = (np.bincount(design.blocks, row_dots(basis, basis)) * reciprocal(block_sizes - 1))[design.blocks]
    variances = move(variances / (variances @ (1 - design.nuisance.leverages())), xp)
    units, basis = prepared.units.copy(), move(basis, xp)

    def correct(span: slice) -> None:
        indices, fit = span if len(rows) == len(units) else move(rows[span], xp), WeightedFit(weights[span], model)
        expected = ((fit.weights * (1 - fit.compute_leverages())) @ variances).clip(0, None)[:, None]
        exact, projections = fit.compute_gram(fit.residualize_columns(model.tested)), units[indices] @ basis
        values, vectors = (exact[:, 0], None) if basis.shape[1] == 1 else xp.linalg.eigh(exact)
        factors = np.sqrt(expected * reciprocal(values * (values > PIVOT_TOLERANCE * expected + 1e-14))) - 1
        if vectors is None:
            units[indices] += factors * projections * basis.T
        else:
            rotated = (projections[:, None] @ vectors) * factors[:, None]
            units[indices] += (rotated @ vectors.transpose(0, 2, 1))[:, 0] @ basis.T

    workspace = _DEVICE_EIGH_WORKSPACE if xp is not np and basis.shape[1] > 1 else 0
    backend.by_rows(correct, len(rows), model.row_size + workspace)
    return units


def remove_missing_leakage(measured: Measured, prepared: Prepared) -> Measured:
    """Take out of s the part of a gene's effect that one missing value leaves in its residual.

    A value of weight zero lies at the mean of the profile, so it would count as an outlier and bound the score. With
    two equal classes, every relabelling keeps 1 − 1/(ν + 1) of its squared length without that sample. The gene's
    squared norm is multiplied by this, for the observed and the permuted scores alike.

    Sign flips are excluded: flipping a missing pair repeats the observed score, which would raise every q-value.
    """
    statistic, xp = measured.statistic, namespace(measured.norms)
    design = statistic.design
    if not (statistic.is_linear and statistic.planes == 1 and statistic.noise_unit and prepared.gaps.any()):
        return measured
    shares = statistic.basis**2
    is_balanced = design.centred and not design.adjusted and np.ptp(shares) < 1e-9 * shares.max()
    if prepared.weights is None or not is_balanced or design.dof < 2 or design.units != len(prepared.study.columns):
        return measured
    rows, weights, _ = prepared.weights
    has_zero_weight = to_host(weights.min(axis=1) < _NEGLIGIBLE_WEIGHT * weights.mean(axis=1))
    rows = move(rows[has_zero_weight & (prepared.gaps[rows] > 0)], xp)
    norms, se, lost_fraction = measured.norms.copy(), measured.varying_se.copy(), 1 / (design.dof + 1)
    se[rows] = (se[rows] ** 2 - lost_fraction * (statistic.noise_unit * norms[rows]) ** 2).clip(0, None) ** 0.5
    norms[rows] *= (1 - lost_fraction) ** 0.5
    return measured._replace(statistic=statistic.changed(has_reduced_norms=True), varying_se=se, norms=norms)


def compute_bootstrap_factors(
    prepared: Prepared, statistic: Statistic, grouping: Grouping, backend: Backend
) -> Floats | None:
    """Return by how much the weights alone widen each node's scores in the wild bootstrap, if that is drawn.

    The observed norm has removed that heteroscedasticity from the observed scores, so it must not count twice.
    """
    assert prepared.weights is not None
    if (bootstrap := statistic.second_null()) is None:
        return None
    (rows, weights, _), xp = prepared.weights, backend.xp
    squares = row_dots(statistic.basis, statistic.basis) * bootstrap[1] ** 2
    variances = xp.ones((len(grouping.sizes), 1))
    variances[move(rows, xp), 0] = weights @ move(squares * reciprocal(squares.sum()), xp) / weights.mean(axis=1)
    for sums in grouping.mean_steps():
        backend.add_rows(sums, variances, variances)
    return np.sqrt(to_host(variances[:, 0]).clip(1e-6))
