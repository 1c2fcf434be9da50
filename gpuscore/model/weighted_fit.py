"""Weighted least squares in which every gene has its own weights, for NumPy and CuPy arrays."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, reciprocal, row_dots
from gpuscore.model.nuisance import Nuisance
from gpuscore.model.study import Study

#: Up to this many blocks, a product with their indicators is faster than cumulative sums.
_MAX_INDICATOR_COUNT = 64
#: A pivot below this fraction of the column's weighted sum of squares marks the column as inestimable.
PIVOT_TOLERANCE = 1e-9


class SampleModel(NamedTuple):
    """A study's linear model with one column per sample, before any pairing or reduction to subjects."""

    #: Codes from 0, or None where the mean itself is tested.
    blocks: Ints | None
    #: Covariates × samples, and tested columns × samples. The latter have the coefficients of `Design.contrast`.
    covariates: Floats
    tested: Floats
    #: Whether the blocks are time courses and the covariates their lines. No column is tested then.
    has_courses: bool = False

    @property
    def row_size(self) -> int:
        """The number of elements per gene in a `WeightedFit`, for `Backend.by_rows`."""
        return self.tested.shape[1] * (2 + len(self.covariates) + len(self.tested))


def build_sample_model(study: Study) -> SampleModel:
    design, sample_count = study.design, len(study.columns)
    if study.courses is not None:  # Each course has its own line, so that a missing value does not flatten it.
        members, times = study.courses.members, study.courses.times
        is_member = np.array([np.isin(np.arange(sample_count), columns) for columns in members])
        lines = is_member * (times - np.array([times[columns].mean() for columns in members])[:, None])
        return SampleModel(is_member.argmax(axis=0), lines, np.zeros((0, sample_count)), True)
    if (subjects := design.subjects) is not None:
        design = subjects.sample_design
        if subjects.correlation == 1:
            nuisance = Nuisance(subjects.sample_subjects, design.nuisance.directions().T)
            return SampleModel(subjects.sample_subjects, nuisance.of_covariates.T, design.contrast.T)
    covariates, tested = design.nuisance.of_covariates.T, design.contrast.T
    if design.pairs is not None:
        sides, pairs = np.divmod(design.pairs.ravel().argsort(), design.units)
        return SampleModel(pairs, covariates[:, pairs] * (sides - 0.5), tested[:, pairs] * (sides - 0.5))
    units = np.arange(sample_count) if design.members is None else design.members
    return SampleModel(design.blocks[units] if design.centred else None, covariates[:, units], tested[:, units])


def invert_gram(matrices: Array, scales: Array) -> tuple[Array, Array]:
    """Return generalized inverses of genes × k × k Gram matrices, and their ranks, by the sweep operator.

    A column whose pivot is negligible beside its entry in `scales`, genes × k, gets zeros.
    """
    xp, swept = namespace(matrices), matrices.copy()
    ranks = xp.zeros(len(swept))
    for index in range(swept.shape[1]):
        column = swept[:, index].copy()
        factors = reciprocal(column[:, index] * (column[:, index] > PIVOT_TOLERANCE * scales[:, index]))
        scaled = column * factors[:, None]
        swept -= column[:, :, None] * scaled[:, None, :]
        swept[:, index], swept[:, :, index] = scaled, scaled
        swept[:, index, index] = -factors
        ranks += factors > 0
    return -swept, ranks


class WeightedFit:
    """The projection on a model's blocks and covariates under `weights`, genes × samples."""

    def __init__(self, weights: Array, model: SampleModel) -> None:
        self.weights, self.model, self._xp = weights, model, namespace(weights)
        #: By gene, the number of estimable parameters.
        self.ranks = self._xp.zeros(len(weights))
        if model.blocks is not None:
            self._inverse_totals = reciprocal(self._sum_blocks(weights))
            self.ranks += (self._inverse_totals > 0).sum(axis=1)
        if len(model.covariates):
            covariates = move(model.covariates, self._xp)
            self._covariates = self._xp.stack([self._center(row) for row in covariates], axis=1)
            self._inverses, ranks = invert_gram(self.compute_gram(self._covariates), weights @ (covariates**2).T)
            self.ranks += ranks

    def _sum_blocks(self, rows: Array) -> Array:
        blocks, xp = self.model.blocks, self._xp
        assert blocks is not None
        if not len(rows):  # CuPy cannot scan along the rows of an empty array.
            return xp.zeros((0, blocks.max() + 1))
        if blocks.max() < _MAX_INDICATOR_COUNT:
            return rows @ move(np.eye(blocks.max() + 1)[blocks], xp)
        sums = xp.cumsum(rows.take(move(blocks.argsort(), xp), axis=1), axis=1)
        sums = sums.take(move(np.bincount(blocks).cumsum() - 1, xp), axis=1)
        return xp.concatenate([sums[:, :1], xp.diff(sums, axis=1)], axis=1)

    def _expand_blocks(self, by_block: Array) -> Array:
        return by_block if by_block.shape[1] == 1 else by_block.take(move(self.model.blocks, self._xp), axis=1)

    def _center(self, rows: Array) -> Array:
        if self.model.blocks is None:
            return rows + 0 * self.weights
        if self._inverse_totals.shape[1] == 1:
            return rows - row_dots(self.weights, rows)[:, None] * self._inverse_totals
        return rows - self._expand_blocks(self._sum_blocks(self.weights * rows) * self._inverse_totals)

    def select_estimable(self) -> Array:
        """Return the mask of the elements whose block has a positive weight. It may have one column."""
        return self._expand_blocks(self._inverse_totals > 0)

    def compute_gram(self, columns: Array) -> Array:
        """Return genes × k × k weighted cross products of genes × k × samples."""
        if columns.shape[1] == 1:
            return row_dots(columns[:, 0] * self.weights, columns[:, 0])[:, None, None]
        return (columns * self.weights[:, None]) @ columns.transpose(0, 2, 1)

    def residualize(self, rows: Array) -> Array:
        """Return the residuals of genes × samples, or those of one vector under each gene's weights."""
        rows = self._center(rows)
        if len(self.model.covariates):
            coefficients = self._inverses @ (self._covariates @ (self.weights * rows)[:, :, None])
            rows -= (coefficients.transpose(0, 2, 1) @ self._covariates)[:, 0]
        return rows

    def residualize_columns(self, columns: Floats) -> Array:
        """Return genes × k × samples, from k × samples."""
        return self._xp.stack([self.residualize(row) for row in move(columns, self._xp)], axis=1)

    def compute_leverages(self) -> Array:
        total = 0 if self.model.blocks is None else self._expand_blocks(self._inverse_totals)
        if len(self.model.covariates):
            total = total + ((self._inverses @ self._covariates) * self._covariates).sum(axis=1)
        return self.weights * total
