"""Bounds on the null genes in any list, after Blanchard, Neuvial and Roquain (2020).

With p-like values of m genes, ψ is a relabelling's least m·p_(k)/k, and λ is ψ's α quantile. Then with a chance of
1 − α, for every k fewer than k null genes have p < λk/m.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, to_host
from gpuscore.backends.base import Derived, Tally
from gpuscore.permute.tallies import Tallies
from gpuscore.statistics.base import Statistic

#: The table of p-like values has so many steps per unit of log(1 + |t|), and so many in all.
_STEPS, _TABLE = 1024, 6 * 1024
#: A larger λ would gain little, and finding it would take most genes' p-values.
_LARGEST_PIVOT = 0.9


def p_like(sizes: Array, statistic: Statistic) -> Array:
    """The textbook p-value of each |t| or √F. The bounds hold whether it is right or not, and are best if it is."""
    is_studentised = statistic.planes and statistic.noise_unit
    xp = namespace(sizes)
    logs = move(_log_tails(max(statistic.planes, 1), statistic.design.dof if is_studentised else 10**7), xp)
    positions = xp.minimum(xp.log1p(sizes.astype(float, copy=False)) * _STEPS, _TABLE - 1)
    below = positions.astype(np.intp)
    return xp.exp(logs[below] + (positions - below) * (logs[below + 1] - logs[below]))


@lru_cache(maxsize=16)
def _log_tails(planes: int, dof: int) -> Floats:
    from scipy.special import fdtrc

    return np.log(np.maximum(fdtrc(planes, dof, np.expm1(np.arange(_TABLE + 1) / _STEPS) ** 2), 1e-300))


class Pivots(Derived):
    """Tallies each relabelling's ψ in the place of its maximum."""

    def tally(self, batch: Any) -> Tally:
        scores, statistic, none = self.inner.winning(batch), self.job.statistic, np.zeros(0, dtype=int)
        xp, genes = namespace(scores), scores.shape[1]
        ascending = self.backend.sort_rows(xp.abs(scores, out=scores))

        def p_values(rows: Ints, ranks: Ints) -> Floats:
            indices = move((rows + 1) * genes, xp) - move(ranks, xp)
            return to_host(p_like(ascending.take(indices) * statistic.widening, statistic))

        # p rises with k, so a few ranks show between which of them the least ratio may lie.
        ranks = np.unique(np.geomspace(1, genes, 60 * int(np.log(genes) + 1)).round().astype(int))
        coarse = p_values(np.arange(len(scores))[:, None], ranks)
        least = np.minimum((coarse / ranks).min(axis=1), _LARGEST_PIVOT / genes)
        rows, steps = np.nonzero(coarse[:, :-1] / (ranks[1:] - 1) < least[:, None])
        between = np.diff(ranks)[steps] - 1
        rows, fine = np.repeat(rows, between), np.repeat(ranks[steps + 1] - np.cumsum(between), between)
        fine += np.arange(len(fine))
        np.minimum.at(least, rows, p_values(rows, fine) / fine)
        return Tally(none, none, genes * least, none)


class Bounds(NamedTuple):
    #: By kept gene.
    p_like: Floats
    #: λ for α from i/len(this) on.
    quantiles: Floats

    @classmethod
    def of(cls, scores: Array, statistic: Statistic, pivots: Tallies) -> "Bounds":
        """The observed labelling and its mirrors take the lowest places. The second null can only lower λ."""
        quantiles = pivots.first.maxima.astype(float)
        if pivots.second:
            others = pivots.second.maxima
            quantiles = np.minimum(quantiles, others[np.arange(len(quantiles)) * len(others) // len(quantiles)])
        quantiles = np.append(np.zeros(pivots.first.null.mirrors), quantiles)
        return cls(to_host(p_like(abs(scores), statistic)), quantiles)

    def true_discoveries(self, rows: Ints, sizes: Ints, alpha: float) -> Ints:
        """For lists of these sizes, one after another in `rows`."""
        level = self.quantiles[min(int(alpha * len(self.quantiles) + 1e-9), len(self.quantiles) - 1)]
        found, genes = np.zeros(len(sizes), dtype=int), len(self.p_like)
        if level:
            # A gene counts from the first k with p < λk/m. Of the j genes that count by then, j − k + 1 are not null.
            lists, firsts = np.repeat(np.arange(len(sizes)), sizes), self.p_like[rows] * genes // level + 1
            firsts = np.sort(lists * (genes + 2) + np.minimum(firsts, genes + 1).astype(int)) % (genes + 2)
            counted = np.arange(1, len(rows) + 1) - (np.cumsum(sizes) - sizes)[lists]
            np.maximum.at(found, lists, counted - firsts + 1)
        return found
