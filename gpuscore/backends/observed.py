"""The observed scores of all nodes, in float64."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.rounding import lowered
from gpuscore.backends.base import Backend, Job
from gpuscore.model.grouping import Grouping
from gpuscore.model.sets import SetNodes
from gpuscore.statistics.base import Estimates, Statistic


class Measured(NamedTuple):
    statistic: Statistic
    #: By node: its genes' mean row, and the profile that is scored, which differs for ranks.
    means: Array
    profiles: Array
    #: Each profile's r, s, length and direction. They are on the host, unless `measure` was told otherwise.
    effect: Array
    varying_se: Array
    norms: Array
    projections: Array
    #: See `Job.bootstrap_factors`.
    bootstrap_factors: Array | None = None

    @property
    def se(self) -> Array:
        return self.varying_se + self.statistic.fixed_se

    def part(self, nodes: slice) -> "Measured":
        statistic, *rows = self
        return Measured(statistic, *(each if each is None else each[nodes] for each in rows))

    def to_host(self) -> "Measured":
        """The means and profiles stay where they are."""
        return Measured(*self[:3], *map(to_host, self[3:]))

    def scored(self, s0: Array | float) -> "Scored":
        # A floor keeps a perfect fit finite when s0 is 0.
        offsets = namespace(self.effect).maximum(s0 + self.statistic.fixed_se, 1e-13 * abs(self.effect) + 1e-200)
        return Scored(self, self.effect / (self.varying_se + offsets), offsets)


class Scored(NamedTuple):
    measured: Measured
    scores: Array
    #: All of s + s0 that no permutation changes.
    offsets: Array

    def job(self, grouping: Grouping, *thresholds: Array, least_effects: Floats | None = None) -> Job:
        """The permutations that give V(t) at the sizes of these thresholds."""
        xp = namespace(self.scores)
        if not xp.isfinite(self.scores).all():
            raise InputError("Some scores are not finite. Check the matrix and the response for extreme values.")
        statistic, _, profiles, _, se, norms, _, factors = self.measured
        by_gene, pooled = lowered(abs(self.scores[: grouping.genes])), lowered(abs(xp.concatenate(thresholds)))
        job = Job(statistic, grouping, profiles, norms, se, self.offsets, by_gene, pooled, least_effects)
        return replace(job, bootstrap_factors=factors)

    def part(self, nodes: slice) -> "Scored":
        return Scored(self.measured.part(nodes), self.scores[nodes], self.offsets[nodes])

    def lone(self) -> Job:
        """The permutations of its nodes, each on its own."""
        return self.job(SetNodes.empty(len(self.scores)), self.scores)


def node_means(
    units: Array, statistic: Statistic, grouping: Grouping, backend: Backend, divisors: Floats | None = None
) -> Array:
    """One row per node: the mean of its genes' rows, each over its divisor."""
    means = backend.xp.empty((len(grouping.sizes), units.shape[1]))

    def fill(span: slice) -> None:
        means[span] = statistic.gene_rows(units[span])
        if divisors is not None:
            means[span] /= move(divisors[span, None], backend.xp)

    backend.by_rows(fill, *units.shape)
    for step in grouping.mean_steps():
        backend.add_rows(step, means, means)
    return means


def measure(means: Array, statistic: Statistic, backend: Backend, genes: int, xp: Any = np) -> Measured:
    """The first `genes` rows are single genes. The estimates are returned in the namespace `xp`."""
    profiles = backend.xp.empty_like(means) if statistic.ranks else means

    def observe(span: slice) -> Estimates:
        if statistic.ranks:
            profiles[span] = statistic.profiles(means[span])
        return statistic.observe(profiles[span])

    columns = zip(*backend.by_rows(observe, *means.shape), strict=True)
    effect, se, norms, projections = (move(namespace(parts[0]).concatenate(parts), xp) for parts in columns)
    # Where genes cancel exactly, their mean is rounding error, and must not be scored as if it were data.
    if genes and len(void := xp.flatnonzero(norms < 1e-11 * norms[:genes].min())):
        profiles[move(void, backend.xp)] = 0
        effect[void] = se[void] = norms[void] = projections[void] = 0
    return Measured(statistic, means, profiles, effect, se, norms, projections)
