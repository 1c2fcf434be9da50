"""Efron and Tibshirani's restandardised maxmean: whether a set's genes change more than the other genes do.

The job's rows are the genes, and then each set's mean less the mean of all genes, with no s0.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, reciprocal, row_dots, to_host
from gpuscore.backends.base import Backend, Derived, Permuter, Tally
from gpuscore.backends.reference import ExactCounter
from gpuscore.model.sets import SetNodes
from gpuscore.statistics.base import Statistic


def standardised(scores: Array, signed: bool) -> Array:
    """Within each row of draws × genes, in place. A sign keeps its meaning, so scores that have one are not centred."""
    if not signed:
        scores -= scores.mean(axis=1, keepdims=True)
    scores *= reciprocal((row_dots(scores, scores)[:, None] / scores.shape[1]) ** 0.5)
    return scores


class Parts(NamedTuple):
    #: Directions × sets × draws: the mean of each set's positive parts, and of its negative ones, restandardised.
    means: Array
    #: Directions × draws: the skewness of those parts over all genes.
    skews: Array
    #: Sets × draws: the t of the set's own row; or 0, if the job has no such rows.
    own: Array

    @classmethod
    def of(cls, scores: Array, sets: SetNodes, signed: bool, backend: Backend) -> "Parts":
        xp, genes, skews = namespace(scores), sets.genes, []
        values = standardised(xp.ascontiguousarray(scores[:, :genes]), signed)
        means = backend.part_sums(values, sets)[: 1 + signed]
        means *= move((1 / sets.set_sizes[:, None]).astype(means.dtype), xp)
        tilt = values.mean(axis=1) / 2
        for direction, of_sets in enumerate(means):
            part = xp.maximum(-values if direction else values, 0)
            part -= (mean := part.mean(axis=1))[:, None]
            inverse = reciprocal((row_dots(part, part) / genes) ** 0.5)
            skews.append(xp.maximum(row_dots(part * part, part) / genes * inverse**3, 0.1))
            # Where most changes go one way, a set that does not change must not seem to go the other.
            of_sets -= mean + xp.maximum(tilt if direction else -tilt, 0)
            of_sets *= inverse
        return cls(means, xp.stack(skews), scores[:, genes:].T.clip(-1e6, 1e6) if scores.shape[1] > genes else 0)

    def scores(self, factors: Array, sizes: Array, statistic: Statistic) -> Array:
        """Sets × draws: the lesser of the larger part's two normal scores.

        One allows for the genes' correlation. It is the part over its spread under permutation, less the share of that
        spread which is the draw's own effect: a strong change would otherwise raise its own bar. The other is its
        score among random sets, by Wilson and Hilferty's cube root: where a few genes are very strong, a random set
        that held some would otherwise be called.
        """
        xp, dof = namespace(self.means), statistic.design.dof
        larger, skews = self.means.max(axis=0), xp.where(self.means[0] >= self.means[-1], self.skews[0], self.skews[-1])
        odds = (larger * factors) ** 2 * (1 + self.own**2 * (max(statistic.planes, 1) / dof))
        by_spread = xp.sign(larger) * (xp.log1p(odds / (dof + 1)) * (dof - 0.5)) ** 0.5
        root, skews = xp.cbrt(1 + larger * (skews / 2)), skews * sizes**-0.5
        return xp.minimum(by_spread, (root - 1) * 6 / skews + skews / 6)


class _OfSets(Derived):
    def __init__(self, inner: Permuter, sets: SetNodes) -> None:
        super().__init__(inner)
        self.sets, backend = sets, inner.backend
        threads, widest = (backend.workers.count, 64) if backend.xp is np else (1, inner.width)
        self.width = int(np.clip(backend.memory // (threads * 64 * len(sets.sizes)), 1, widest))

    def parts(self, batch: Any) -> Parts:
        scores = move(self.inner.scores(batch), self.backend.xp)
        return Parts.of(scores, self.sets, self.job.statistic.signed, self.backend)


class Spreads(_OfSets):
    """Tallies the squares of each set's parts in the place of its exceedances."""

    def tally(self, batch: Any) -> Tally:
        found, none = self.parts(batch).means, np.zeros(0, dtype=int)
        return Tally(none, to_host(row_dots(found, found).mean(axis=0)), np.zeros(found.shape[2]), none)


class Maxmean(_OfSets):
    """Tallies the sets as others do genes."""

    def __init__(self, inner: Permuter, sets: SetNodes, factors: Floats, thresholds: Floats) -> None:
        super().__init__(inner, sets)
        xp, thresholds = self.backend.xp, thresholds / self.job.statistic.widening
        self._factors, self._sizes = [
            move(each[:, None].astype(np.float32 if inner.precision > 1e-9 else float), xp)
            for each in (factors, sets.set_sizes)
        ]
        self._counter = ExactCounter(thresholds, thresholds, xp)
        self.bins = self._counter.bins

    def tally(self, batch: Any) -> Tally:
        # The margin is far above the rounding, so that a draw which repeats the observed labelling counts.
        sizes = self.parts(batch).scores(self._factors, self._sizes, self.job.statistic) + 100 * self.inner.precision
        return self._counter.tally(sizes, sizes, sizes.max(axis=0))
