"""What the two float32 backends share: the score in terms of a correlation, and the histogram's grid.

With profiles and responses of unit length, a projection's score is ρ / (spread·√(1 − ρ²) + ease·scale), where
`ease` belongs to the node and `scale` to the permutation. Adding a margin to |ρ| makes it an upper bound,
so a permuted score that equals the observed one mathematically always counts as reaching it.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Ints, aligned_zeros, interleave, move, namespace, reciprocal, to_host
from gpuscore._util.rounding import FLOAT32_TIE, product_error
from gpuscore.backends.base import Backend, Job, Permuter

#: A score's bin is its float32 bits shifted right by this: a grid of 0.098%.
GRID_SHIFT = 13
#: What a pass does with its scores.
TALLY, KEEP_SCORES, KEEP_WINNERS = range(3)


def grid_bin(values: Any) -> Any:
    return namespace(values).maximum(values, 0).astype(np.float32).view(np.int32) >> GRID_SHIFT


def _bins_between(low: int, high: int, thresholds: Array) -> Array:
    return grid_bin(thresholds).clip(low, high) - low


class SinglePrecisionPermuter(Permuter):
    """Per-node tables are in the order of the layout, and in the namespace `xp`."""

    precision = FLOAT32_TIE

    def __init__(self, job: Job, backend: Backend, xp: Any) -> None:
        super().__init__(job, backend)
        statistic, genes = job.statistic, job.grouping.genes
        #: Bin 0 holds all that is below the lowest threshold, and the last all that reaches the highest.
        lowest = float(namespace(job.thresholds).where(job.thresholds > 0, job.thresholds, 1.0).min())
        self.low_bin = max(int(grid_bin(min(lowest, 1.0))) - 1, 0)
        self.high_bin = max(int(grid_bin(float(job.thresholds.max()))), self.low_bin + 1)
        self.bins = partial(_bins_between, self.low_bin, self.high_bin)
        #: Products per node, or 0 if the scorer gives finished scores.
        self.planes, self.spread = statistic.planes, statistic.noise_unit / statistic.effect_unit
        self.margin = product_error(statistic.design.units) * self.planes**0.5
        self.nodes = move(job.grouping.layout.nodes, xp)
        norms = move(job.norms, xp)[self.nodes]
        per_effect = reciprocal(statistic.effect_unit * norms)
        ease = xp.where(norms > 0, move(job.offsets, xp)[self.nodes] * per_effect, 1e30)
        self.ease = ease.clip(1e-30, 1e30).astype(np.float32)
        gene = xp.minimum(self.nodes, genes - 1)
        self.gene_thresholds = move(job.gene_thresholds, xp)[gene].astype(np.float32)
        self.least_effects = xp.zeros((0, 2), dtype=np.float32)
        if job.least_effects is not None:
            self.least_effects = (move(job.least_effects, xp)[gene] * per_effect[:, None]).astype(np.float32)

    @cached_property
    def winning_genes(self) -> Ints:  # type: ignore[override]
        nodes = self.job.grouping.layout.nodes
        return to_host(nodes[nodes < self.job.grouping.genes])

    def lead(self, mode: int) -> float:
        """The factor by which a node must beat a larger one. Ranks often tie exactly with opposite signs, and
        rounding must not decide the winner's sign then. The tally ignores signs."""
        return 1 + 1e-4 * (self.job.statistic.ranks and mode == KEEP_WINNERS)

    def unit_rows(self, nodes: Array, lanes: int | None = None) -> Array:
        """The nodes' profiles at unit length, in float32, where the profiles are; interleaved, if `lanes` is given."""
        profiles, group = self.job.profiles, lanes or 1
        xp, units = namespace(profiles), profiles.shape[1]
        nodes = move(nodes, xp)
        factors = reciprocal(move(self.job.norms, xp)[nodes])
        shape = (-(-len(nodes) // lanes), units, lanes) if lanes else (len(nodes), units)
        rows = (aligned_zeros if xp is np else xp.empty)(shape, np.float32)

        def fill(span: slice) -> None:
            these = slice(span.start * group, span.stop * group)
            part = profiles.take(nodes[these], axis=0)
            part *= factors[these, None]
            rows[span] = interleave(part, lanes) if lanes else part

        self.backend.by_rows(fill, len(rows), units * group)
        return rows
