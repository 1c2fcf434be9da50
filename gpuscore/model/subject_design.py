"""Repeated measures: reduce each subject's samples to at most K units, for a test of K columns.

The units of different subjects are uncorrelated apart from the fit of the nuisance terms, so flipping one sign per
subject is valid under any within-subject covariance. The working correlation affects only the power.
"""

from dataclasses import replace

import numpy as np

from gpuscore._util.arrays import Floats, Ints, row_dots
from gpuscore._util.errors import InputError, counted, listing
from gpuscore._util.limits import check_size
from gpuscore.model.design import Design, SubjectUnits
from gpuscore.model.nuisance import Nuisance

#: Candidates for the REML estimate, and the value that is used until the matrix has been prepared.
_CORRELATION_GRID, _INITIAL_CORRELATION = np.arange(1, 10) / 10, 0.5
#: Subjects are fixed effects if that retains this fraction of the information at `_INITIAL_CORRELATION`. Dropout
#: that depends on a subject's level then cannot bias the estimate.
_MIN_WITHIN_INFORMATION = 0.7
#: A direction of the units with a larger nuisance leverage is projected out; the others are rescaled.
_MAX_RESCALED_LEVERAGE = 0.5
_REML_GENE_COUNT = 500
_TOLERANCE = 1e-7


def build_subject_design(sample_design: Design, subjects: Ints) -> Design:
    """Return the design on units. `subjects` has one code from 0 for each row of `sample_design`."""
    within, total = (_whiten_model(sample_design, subjects, each)[1] for each in (1.0, _INITIAL_CORRELATION))
    information = np.linalg.eigvals(np.linalg.solve(total.T @ total, within.T @ within)).real.min()
    is_within = information >= _MIN_WITHIN_INFORMATION
    return _reduce_to_units(sample_design, subjects, 1.0 if is_within else _INITIAL_CORRELATION)


def fit_subject_design(design: Design, gene_rows: Floats) -> Design:
    """Return `design` with its working correlation estimated from `gene_rows`, a subsample of genes × samples."""
    if (units := design.subjects) is None or units.correlation == 1:
        return design
    gene_rows = gene_rows[np.isfinite(gene_rows).all(axis=1)]
    gene_rows = gene_rows[:: len(gene_rows) // _REML_GENE_COUNT + 1]
    correlation = _estimate_correlation(gene_rows, units.sample_design, units.sample_subjects)
    return _reduce_to_units(units.sample_design, units.sample_subjects, correlation)


def describe_subject_design(units: SubjectUnits, subject_names: list[str]) -> list[str]:
    """Return the summary's notes. `subject_names` is indexed by subject code."""
    used = np.unique(units.unit_subjects)
    method = (
        "with fixed subject effects"
        if units.correlation == 1
        else f"by generalized least squares with a working correlation of {units.correlation:g} within subjects"
    )
    notes = [f"Tested on {len(used):,} subjects, {method}."]
    if unused := [subject_names[code] for code in np.setdiff1d(units.sample_subjects, used)]:
        names = listing(unused, 5)
        notes.append(f"Gave weight zero to {counted(len(unused), 'subject')} with no information on the test: {names}.")
    return notes


def whiten_columns(columns: Floats, subjects: Ints, correlation: float) -> Floats:
    """Multiply by the inverse square root of the compound-symmetry matrix, up to a factor. 1 centres each subject."""
    sizes = np.bincount(subjects)
    sums = np.add.reduceat(columns[np.argsort(subjects, kind="stable")], np.cumsum(sizes) - sizes, axis=0)
    retained = np.sqrt((1 - correlation) / (1 + (sizes - 1) * correlation))
    return columns - (sums * ((1 - retained) / sizes)[:, None])[subjects]


def _compute_basis(columns: Floats) -> Floats:
    """Return an orthonormal basis of `columns`, whose norms must be at most about 1."""
    vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, singular_values > _TOLERANCE]


def _residualize_columns(columns: Floats, basis: Floats) -> Floats:
    return columns - basis @ (basis.T @ columns)


def _whiten_model(design: Design, subjects: Ints, correlation: float) -> tuple[Floats, Floats]:
    """Return a basis of the whitened nuisance terms, and the whitened, orthonormal contrast residualized on it."""
    basis = _compute_basis(whiten_columns(design.nuisance.directions().T, subjects, correlation))
    tested = whiten_columns(np.linalg.qr(design.contrast)[0], subjects, correlation)
    return basis, _residualize_columns(tested, basis)


def _estimate_correlation(gene_rows: Floats, design: Design, subjects: Ints) -> float:
    """Return the REML estimate on `_CORRELATION_GRID`. Each gene has its own variance."""
    model = np.hstack([design.nuisance.directions().T, np.linalg.qr(design.contrast)[0]])
    residuals, sizes = _residualize_columns(gene_rows.T, model), np.bincount(subjects)
    residuals = residuals[:, np.linalg.norm(residuals, axis=0) > 1e-12 * np.linalg.norm(gene_rows, axis=1)]
    if not residuals.size:
        return _INITIAL_CORRELATION

    def compute_deviance(correlation: float) -> float:
        basis, triangle = np.linalg.qr(whiten_columns(model, subjects, correlation))
        whitened = _residualize_columns(whiten_columns(residuals, subjects, correlation), basis).T
        covariance_term = np.log((1 + (sizes - 1) * correlation) / (1 - correlation)).sum()
        model_term = 2 * np.log(np.abs(np.diag(triangle))).sum()
        return float(design.dof * np.log(row_dots(whitened, whitened)).mean() + covariance_term + model_term)

    return float(min(_CORRELATION_GRID, key=compute_deviance))


def _compute_unit_vectors(contrast_basis: Floats, subjects: Ints) -> tuple[Floats, Ints]:
    """Return samples × units, an orthonormal basis of each subject's rows of the contrast; and each unit's subject."""
    members = np.split(np.argsort(subjects, kind="stable"), np.cumsum(np.bincount(subjects))[:-1])
    bases = [_compute_basis(contrast_basis[rows]) for rows in members]
    widths = [basis.shape[1] for basis in bases]
    check_size("The reduction from samples to subjects", len(subjects), sum(widths))
    vectors = np.zeros((len(subjects), sum(widths)))
    for rows, basis, stop in zip(members, bases, np.cumsum(widths), strict=True):
        vectors[rows, stop - basis.shape[1] : stop] = basis
    return vectors, np.repeat(np.arange(len(members)), widths)


def _reduce_to_units(design: Design, subjects: Ints, correlation: float) -> Design:
    """The least-squares estimate from the units equals the GLS estimate from the samples."""
    basis, tested = _whiten_model(design, subjects, correlation)
    vectors, unit_subjects = _compute_unit_vectors(_compute_basis(tested), subjects)
    unit_count, dimension = len(unit_subjects), tested.shape[1]

    # Fitting the nuisance terms leaves the units with the covariance I − directions · diag(leverages) · directions′.
    directions, singular_values, _ = np.linalg.svd(vectors.T @ basis, full_matrices=False)
    leverages = singular_values**2
    is_projected = leverages > _MAX_RESCALED_LEVERAGE + _TOLERANCE
    subject_count, dof = len(np.unique(unit_subjects)), unit_count - dimension - is_projected.sum()
    if subject_count < 2 or dof < 1:
        raise InputError(
            f"The test has information from {counted(subject_count, 'subject')}, which leaves no residual degree of "
            "freedom between subjects. Samples of one subject are not replicates: add subjects, use fewer "
            "covariates, or test fewer columns."
        )
    scales = np.where(is_projected, 0, np.maximum(1 - leverages, _TOLERANCE) ** -0.5)
    reduction = whiten_columns(_residualize_columns(vectors, basis), subjects, correlation)
    reduction += (reduction @ directions * (scales - 1)) @ directions.T

    # A common factor of the units and the contrast changes no coefficient. This one undoes the mean shrinkage by
    # whitening, so that an effect of several columns is on the scale of the samples.
    factor = 1.0 if correlation == 1 else (dimension / (tested**2).sum()) ** 0.5
    if not design.signed and design.classes is None:
        factor *= (unit_count / np.isin(subjects, unit_subjects).sum()) ** 0.5
    contrast = factor * vectors.T @ tested @ np.linalg.qr(design.contrast)[1]
    return replace(
        design,
        y=np.ones(unit_count),
        blocks=np.zeros(unit_count, dtype=int),
        nuisance=Nuisance(None, directions[:, is_projected]),
        contrast=contrast,
        centred=False,
        cells=None,
        subjects=SubjectUnits(design, subjects, unit_subjects, factor * reduction, correlation),
    )
