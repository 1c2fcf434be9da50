"""SAMseq's scores (Li and Tibshirani, 2013): a rank statistic, averaged over resamples of the counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Bools, Floats, move, namespace
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.base import Estimates, Statistic, average_ranks
from gpuscore.statistics.projection import Projection
from gpuscore.statistics.risk_set import RiskSet


class MeanRanks(Projection):
    """A sum of ranks, or Spearman's ρ. Both are linear, so the resamples' mean ranks give their mean.

    It is computed as a z, and reported in samr's units.
    """

    def __init__(self, design: Design, samples: int) -> None:
        if design.classes is None:
            design = replace(design, contrast=design.residuals(average_ranks(design.y[None])).T)
        super().__init__(design)
        variance = samples * (samples + 1) / 12
        self.ranks, self.noise_unit = True, 0.0
        if design.pairs is not None:
            self.effect_unit, variance = self.length / 2, 2 * variance
        else:
            self.effect_unit = self.length / (1 if design.classes is not None else variance * (samples - 1))
        self.fixed_se = self.score_factor = self.effect_unit * variance**0.5

    def gene_rows(self, units: Array) -> Array:
        return self.design.residuals(units)

    def profiles(self, means: Array) -> Array:
        return means


class MeanScore(Statistic):
    """Kruskal and Wallis's H, or Cox's z. A profile is a gene's centred ranks in each resample, side by side."""

    refits, fixed_se = True, 1.0

    def __init__(self, design: Design, resamples: int) -> None:
        super().__init__(design, ranks=False)
        self.resamples, self.signed = resamples, design.signed
        self.part: Statistic = RiskSet(design) if self.signed else Projection(design)
        if not self.signed:
            spread = (design.units * (design.units + 1) / 12) ** 0.5
            self.part = self.part.changed(effect_unit=1 / spread, noise_unit=0.0, fixed_se=1.0)
        self.cost = self.part.cost * resamples

    def part_rows(self, profiles: Array) -> Array:
        return profiles.reshape(-1, self.design.units)

    def combined(self, part_scores: Array) -> Array:
        """Along the last axis, from the scores of `part_rows` to those of the genes."""
        parts = part_scores.reshape(*part_scores.shape[:-1], -1, self.resamples)
        weights = move(np.full(self.resamples, 1 / self.resamples, parts.dtype), namespace(parts))
        return (parts if self.signed else parts * parts) @ weights

    def observe(self, profiles: Array) -> Estimates:
        effect, se, norms, projections = self.part.observe(self.part_rows(profiles))
        scores = self.combined(effect / (se + self.part.fixed_se + 1e-200))
        means = projections.reshape(len(profiles), self.resamples, -1).mean(axis=1)
        return Estimates(scores, 0 * scores, norms[:: self.resamples], means)

    def permute(self, draws: Draws) -> Any:
        return self.part.permute(draws)

    def is_mirror(self, draws: Draws) -> Bools:
        return self.part.is_mirror(draws)

    def class_contrasts(self, projections: Floats) -> Floats:
        """Each class's rank sum against the rest, as a z."""
        sizes, units = np.bincount(self.design.y.astype(int)), self.design.units
        return self.part.class_contrasts(projections) * np.sqrt(12 * sizes / ((units - sizes) * (units + 1)))
