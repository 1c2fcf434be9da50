"""Effect sizes in the data's units, and the filters on them."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, move, namespace, row_dots, spans, to_host
from gpuscore._util.errors import InputError
from gpuscore.backends.base import Backend
from gpuscore.model.weighted_fit import WeightedFit, build_sample_model, invert_gram
from gpuscore.prepare.prepared import Prepared
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.projection import Projection


class WeightedEstimates(NamedTuple):
    """Weighted least squares on the measured values of the kept genes `rows`. NaN where inestimable."""

    rows: Ints
    #: Those of `Design.contrast`, genes × tested columns; and the same as a projection's r and s.
    coefficients: Floats
    effect: Floats
    se: Floats
    #: The fraction of the information that equal weights of 1 would give.
    information: Floats
    #: The residual degrees of freedom of `se`.
    dof: Floats


def estimate_weighted_effects(prepared: Prepared, statistic: Statistic, backend: Backend) -> WeightedEstimates | None:
    """Return None if no gene has observation weights, or the design has no coefficient at the level of samples."""
    study, design, xp = prepared.study, statistic.design, backend.xp
    if prepared.weights is None or study.courses is not None or design.event is not None:
        return None
    (rows, _, value_weights), linear, model = prepared.weights, Projection(design), build_sample_model(study)
    # Where a subject has several samples, the standard error comes from the subjects' units.
    is_clustered = design.subjects is not None or design.members is not None
    sample_weights = np.ones(len(study.columns)) if design.weights is None or is_clustered else design.weights**2
    unit_fit = WeightedFit(sample_weights[None], model)
    unit_gram = move(unit_fit.compute_gram(unit_fit.residualize_columns(model.tested))[0], xp)
    unit_variance = 1 if design.pairs is None else 2  # That of a difference, relative to a sample's.
    tested_squares, contrast_inverse = move(model.tested.T**2, xp), move(np.linalg.pinv(design.contrast).T, xp)

    def estimate(span: slice) -> Floats:
        values = prepared.values[span if len(rows) == len(prepared.values) else move(rows[span], xp)]
        fit = WeightedFit(weights := value_weights[span] * move(sample_weights, xp), model)
        residuals, tested = fit.residualize(values), fit.residualize_columns(model.tested)
        inverses, ranks = invert_gram(fit.compute_gram(tested), weights @ tested_squares)
        coefficients = (inverses @ row_dots(tested, (weights * residuals)[:, None])[:, :, None])[:, :, 0]
        for index in range(linear.planes):
            residuals -= coefficients[:, index, None] * tested[:, index]
        inflation = (inverses * unit_gram).sum(axis=(1, 2)) / linear.planes
        dof = (weights > 0).sum(axis=1) - fit.ranks - ranks
        if is_clustered:
            units = design.residuals(design.by_unit(weights * residuals))
            coefficients += (units @ contrast_inverse) * inflation[:, None]  # One step to generalized least squares.
            se = linear.observe(units).se * inflation
            is_informative = abs(units) > 1e-9 * abs(values).max(axis=1, keepdims=True)
            dof = xp.minimum(dof, is_informative.sum(axis=1) - linear.planes)
        else:
            variances = row_dots(weights * residuals, residuals) / dof.clip(1, None) * inflation * unit_variance
            se = linear.noise_unit * np.sqrt(design.dof * variances)
        columns = xp.concatenate([coefficients, se[:, None], inflation[:, None], 1.0 * dof[:, None]], axis=1)
        return to_host(xp.where(((ranks == linear.planes) & (dof > 0))[:, None], columns, np.nan))

    table = np.concatenate(backend.by_rows(estimate, len(rows), model.row_size))
    coefficients, (se, inflation, dof) = table[:, :-3], table[:, -3:].T
    projections = coefficients @ (design.contrast.T @ linear.basis)
    effect = linear.effect_unit * (projections[:, 0] if linear.signed else np.linalg.norm(projections, axis=1))
    return WeightedEstimates(rows, coefficients, effect, se, 1 / inflation, dof)


def compute_readable_effects(
    prepared: Prepared, statistic: Statistic, estimates: WeightedEstimates | None
) -> dict[str, Floats]:
    """Return a fold change where the values allow one, and otherwise a difference in their own units."""
    study, units = prepared.study, prepared.units
    design, xp, base = statistic.design, namespace(units), prepared.transformed.log_base
    if not (design.is_difference or design.levels) or study.courses is not None:
        return {}
    coefficients = np.linalg.pinv(design.contrast).T * (1 if design.weights is None else design.weights[:, None])
    differences = to_host(units @ move(coefficients, xp))
    if estimates:
        differences[estimates.rows] = estimates.coefficients
    if not design.signed:
        return {"difference": differences.max(axis=1).clip(0) - differences.min(axis=1).clip(None, 0)}
    difference = differences[:, 0]
    if base:
        return {"fold_change": np.exp((difference * np.log(base)).clip(-700, 700))}
    if prepared.transformed.kind in ("fractions", "linear"):
        return {"difference": difference}
    if not prepared.positive or design.adjusted or design.classes is None:
        folds = np.full(len(difference), np.nan)
    elif design.pairs is not None:
        values = _mask_missing(prepared, prepared.host_values())
        ratios = values[:, design.pairs[1]] / values[:, design.pairs[0]]
        folds = np.nansum(ratios, axis=1) / np.where(np.isnan(difference), np.nan, (ratios > 0).sum(axis=1))
    else:
        references = _mask_missing(prepared, prepared.host_values())[:, design.y == 0]
        folds = 1 + difference * (references > 0).sum(axis=1) / np.nansum(references, axis=1).clip(1e-300)
    return {"fold_change": folds, "difference": difference}


def _mask_missing(prepared: Prepared, values: Floats) -> Floats:
    """Return `values`, kept genes × samples, with NaN where they were not measured."""
    if prepared.weights is None or not prepared.gaps.any():
        return values
    rows, values = prepared.weights.rows, values.copy()
    values[rows] = np.where(to_host(prepared.weights.value_weights) > 0, values[rows], np.nan)
    return values


def estimate_hazard_ratios(prepared: Prepared, backend: Backend) -> dict[str, Floats]:
    """Fit Cox's model with each gene and the covariates, per unit of the prepared values."""
    design = prepared.study.design
    if (follow_up := design.follow_up) is None:
        return {}
    units = _mask_missing(prepared, prepared.host_values())
    if design.members is not None:
        counts = design.by_unit(1.0 * ~np.isnan(units))
        units = design.by_unit(np.nan_to_num(units)) / np.where(counts > 0, counts, np.nan)
    parts = spans(len(units), max(64, 2**18 // units.shape[1]))
    ratios, se = np.hstack(backend.workers.map(lambda span: follow_up.log_hazard_ratios(units[span]), parts))
    return {"log_hazard_ratio": ratios, "log_hazard_ratio_se": se}


def least_effect(least: float, genes: int, statistic: Statistic) -> Floats:
    """Genes × 2: the least fall and the least rise, in the data's units."""
    if not (statistic.is_linear and statistic.signed):
        raise InputError(
            "min_effect needs two classes, pairs, one class or a quantity, and the built-in score without ranks."
        )
    return np.full((genes, 2), float(least))


def least_fold(least: float, prepared: Prepared, statistic: Statistic) -> Floats:
    """The same, for a fold change."""
    design, transformed = prepared.study.design, prepared.transformed
    if not design.is_difference or prepared.study.courses or not (statistic.is_linear and statistic.signed):
        raise InputError(
            "min_fold_change needs two classes, pairs or a contrast of classes, and the built-in score, "
            "without ranks or time courses."
        )
    if transformed.log_base and np.isnan(transformed.log_base):
        raise InputError("min_fold_change needs the layer's log base, which is unknown. If it is 2, pass logged=True.")
    if transformed.log_base:
        return least_effect(np.log(least) / np.log(transformed.log_base), len(prepared.values), statistic)
    if transformed.kind in ("fractions", "linear"):
        raise InputError("Fractions and dosages have a difference, and no fold change. Use min_effect (--min-effect).")
    if not prepared.positive or design.pairs is not None or design.adjusted or design.classes is None:
        raise InputError(
            "min_fold_change needs log2 values for this design, and these do not look like logarithms. "
            "Pass positive values with transform='log2', or use min_effect."
        )
    shares = np.array([1 - design.y.mean(), design.y.mean()])
    return to_host(prepared.values.mean(axis=1))[:, None] * (least - 1) / (shares[::-1] + least * shares)


def select_large_effects(
    prepared: Prepared, statistic: Statistic, effect: Floats, thresholds: Floats, backend: Backend
) -> tuple[Bools, Floats]:
    """Return the mask of the genes whose reported effect reaches `thresholds`, and those for their profiles' r.

    `effect` is the profiles' r in the data's units. It stands in where the measured values give no estimate.
    """
    gains, effect = np.ones(len(effect)), effect.copy()
    if prepared.weights and (estimates := estimate_weighted_effects(prepared, statistic, backend)):
        rows, mean_weights = estimates.rows, to_host(prepared.weights.weights.mean(axis=1))
        gains[rows] = np.fmin(estimates.information, mean_weights) / np.sqrt(mean_weights)
        effect[rows] = np.where(np.isnan(estimates.effect), effect[rows] / gains[rows], estimates.effect)
    return (-effect >= thresholds[:, 0]) | (effect >= thresholds[:, 1]), thresholds * gains[:, None]
