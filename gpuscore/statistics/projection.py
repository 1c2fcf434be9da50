"""The projection family: r is a dot product with the response, and s follows from the sum of squares.

With t the profile's projection on the response's unit directions and RSS = ‖x‖² − ‖t‖²:
r = effect_unit · t (its length, for several classes) and s = noise_unit · √RSS.
"""

from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, reciprocal, row_dots
from gpuscore._util.rounding import sum_error
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.base import Estimates, Statistic

#: Subjects take no noise weights, so their wild bootstrap starts at fewer degrees of freedom than that of samples.
MIN_SUBJECT_BOOTSTRAP_DOF = 4


class Directions(NamedTuple):
    #: Directions × permutations × units, orthonormal within each permutation.
    vectors: Array
    #: Each permuted response's length over the observed one's. r and s both shrink by it.
    scale: Array


class Projection(Statistic):
    #: What `scores` multiplies the profiles' norms by: a number, or profiles × 1.
    norm_factors: Floats | float = 1.0

    def __init__(self, design: Design, ranks: bool = False, *, keeps_length: bool = False) -> None:
        """With `keeps_length`, a permuted response that the nuisance partly absorbs is stretched back to the observed
        one's length. Otherwise its coefficient is larger than any gene's by chance, and repeats those that change."""
        super().__init__(design, ranks)
        self.keeps_length = keeps_length or design.subjects is not None
        self.signed = design.signed
        self.planes = design.contrast.shape[1]
        self._response = np.ascontiguousarray(design.contrast.T)
        self.length = float(np.linalg.norm(self._response[0]))
        self.basis = self._orthonormalise(self._response[:, None].copy()).vectors[:, 0].T
        self.effect_unit, self.noise_unit = 1 / self.length, 1 / (self.length * design.dof**0.5)
        units = design.units
        if not self.signed and design.classes is None:  # r is the fitted effect's root mean square, and d is √F.
            self.effect_unit = units**-0.5
            self.noise_unit = self.effect_unit * (self.planes / design.dof) ** 0.5
        elif not self.signed:
            sizes = self._count_classes()
            self.noise_unit = float(np.sqrt((1 / sizes).sum() / design.dof))
            # SAM's factor √(n / Π n_k) would underflow float32 with many large classes.
            self.effect_unit = self.noise_unit * (design.dof / self.planes) ** 0.5
            self.report_scale = float(np.exp((np.log(sizes.sum()) - np.log(sizes).sum()) / 2)) / self.effect_unit
        elif ranks and design.compares_means and not design.adjusted:  # Wilcoxon's two tests
            self.effect_unit = self.length if design.centred else self.length / 2
            rank_variance = units * (units + 1) / 12 if design.centred else (units + 1) * (2 * units + 1) / 6
            self.noise_unit, self.fixed_se = 0.0, self.effect_unit * rank_variance**0.5

    def _count_classes(self) -> Ints:
        design = self.design if self.design.subjects is None else self.design.subjects.sample_design
        return np.bincount(design.y.astype(int))

    def without_response(self, rows: Array) -> Array:
        basis = move(self.basis, namespace(rows))
        return rows - (rows @ basis) @ basis.T

    def second_null(self) -> tuple[Statistic, Floats] | None:
        """Where all samples carry equal shares of the comparison, it matters little which of them are noisy."""
        design, leverages = self.design, row_dots(self.basis, self.basis)
        by_group = np.bincount(design.sign_groups, leverages)
        min_dof = tuning.SECOND_NULL_DOF if design.subjects is None else MIN_SUBJECT_BOOTSTRAP_DOF
        is_supported = (design.centred or design.subjects is not None) and design.dof >= max(min_dof, self.planes + 2)
        if not (is_supported and np.ptp(by_group) > 1e-9 * by_group.max()):
            return None
        remainder = 1 - leverages - design.compute_factor_leverages()
        return self.of_residuals(), reciprocal(remainder * (remainder > 1e-9)) ** tuning.LEVERAGE_POWER

    def of_residuals(self) -> "Projection":
        return ResidualProjection(self)

    def freedom(self) -> Floats:
        """1 − leverage. It is 0 for a sample that the design fits exactly, which has no residual."""
        free = 1 - row_dots(self.basis, self.basis) - self.design.nuisance.leverages()
        return free * (free > 1e-9)

    def sample_noise(self, genes: Floats) -> Floats:
        """Each sample's residual variance, up to a factor, with all genes given equal weight."""
        profiles = self.gene_rows(genes)
        squares = self.without_response(profiles) ** 2
        totals = squares.sum(axis=1)
        shares = reciprocal(totals * (totals > 1e-20 * row_dots(profiles, profiles))) @ squares
        return shares * reciprocal(self.freedom())

    def observe(self, profiles: Array) -> Estimates:
        xp = namespace(profiles)
        basis = move(self.basis, xp)
        projections = profiles @ basis
        total, explained = row_dots(profiles, profiles), row_dots(projections, projections)
        rss = total - explained
        # The difference loses its digits where the fit is nearly perfect.
        if len(close := xp.flatnonzero(rss < 1e-3 * total)):
            residuals = profiles[close] - projections[close] @ basis.T
            rss[close] = row_dots(residuals, residuals)
        size = projections[:, 0] if self.signed else xp.sqrt(explained)
        return Estimates(self.effect_unit * size, self.noise_unit * xp.sqrt(rss), xp.sqrt(total), projections)

    def permute(self, draws: Draws) -> Directions:
        return self._orthonormalise(self._relabelled(draws))

    def _relabelled(self, draws: Draws) -> Array:
        design = self.design
        vectors = namespace(draws.rows).stack([draws.apply(row) for row in self._response])
        if draws.flips or design.adjusted or design.weights is not None:
            return design.nuisance.remove(vectors.reshape(-1, design.units)).reshape(vectors.shape)
        return vectors

    def _orthonormalise(self, vectors: Array) -> Directions:
        """Gram–Schmidt, in place. A response that the nuisance absorbs becomes zero, and scores zero."""
        xp = namespace(vectors)
        for plane, vector in enumerate(vectors):
            for earlier in vectors[:plane]:
                vector -= row_dots(vector, earlier)[:, None] * earlier
            length = xp.sqrt(row_dots(vector, vector))
            present = length > 1e-9 * self.length
            vector /= xp.where(present, length, np.inf)[:, None]
        return Directions(
            vectors, xp.where(present & (self.signed and not self.keeps_length), length / self.length, 1.0)
        )

    def scores(self, profiles: Floats, offsets: Floats, responses: Directions) -> Floats:
        projections = profiles @ responses.vectors.transpose(0, 2, 1)
        norms = np.linalg.norm(profiles, axis=1, keepdims=True) * self.norm_factors
        size = np.sqrt((projections**2).sum(axis=0))
        rss = np.maximum(norms**2 - (size + sum_error(self.design.units, np.float64) * norms) ** 2, 0)
        effect = self.effect_unit * (projections[0] if self.signed else size)
        return effect / (self.noise_unit * np.sqrt(rss) + offsets[:, None] * responses.scale)

    def class_contrasts(self, projections: Floats) -> Floats:
        sizes = self._count_classes()
        shares = sizes / sizes.sum()
        means = np.linalg.solve(self.basis.T @ self.design.contrast, projections.T).T
        means = np.column_stack([np.zeros(len(means)), means])
        return means - (means @ shares)[:, None]


class ResidualProjection(Projection):
    """A projection's score of the residuals on the whole design, against responses at right angles to the observed.

    Such a response has the same product with a profile as with its residual, so the profiles serve as they are.
    """

    def __init__(self, observed: Projection) -> None:
        vars(self).update(vars(observed), keeps_length=True)
        self.noise_unit *= (self.design.dof / (self.design.dof - self.planes)) ** 0.5

    def _relabelled(self, draws: Draws) -> Array:
        return self.without_response(super()._relabelled(draws))

    def scores(self, profiles: Floats, offsets: Floats, responses: Directions) -> Floats:
        return super().scores(self.without_response(profiles), offsets, responses)
