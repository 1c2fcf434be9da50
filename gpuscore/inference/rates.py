"""The p-values and q-values that a tally gives."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from gpuscore._util.arrays import Array, Floats, compute_running_minimum, namespace
from gpuscore._util.rounding import lowered
from gpuscore.inference.local_fdr import chance_width, local_fdr
from gpuscore.permute.tallies import Counts, Tallies


@dataclass(frozen=True, eq=False)
class QValues:
    """q(t): the least estimated FDR over the observed thresholds at or below t. The arrays are where those were."""

    #: At the observed values, in their given order and in ascending order.
    observed: Array
    thresholds: Array
    ascending: Array
    #: In the given order: the share of all genes' permuted values that reach each. q is Benjamini and Hochberg's of it.
    pooled: Array

    #: The given indices, in ascending order.
    order: Array

    def chance_width(self, alike: float) -> float:
        return chance_width(self.thresholds, self.pooled[self.order], alike)

    def local(self, width: float) -> Array:
        local = namespace(self.order).empty(len(self.order))
        local[self.order] = local_fdr(self.thresholds, self.pooled[self.order], width)
        return local

    def at(self, values: Array) -> Array:
        xp = namespace(values)
        order, indices = xp.argsort(values), xp.empty(len(values), dtype=int)
        indices[order] = xp.searchsorted(self.thresholds, values[order], side="right")
        return xp.concatenate([xp.ones(1), self.ascending])[indices]


class Rates:
    def __init__(self, tallies: Tallies) -> None:
        """The first null gives the p-values. The second can only raise the rates that look at all genes, and the
        labellings within levels can only lower the q-values."""
        self.tallies, self._null = tallies, tallies.first.null
        self._first, self._second, self._within_levels, _ = tallies

    def _share(self, reaching: Floats) -> Floats:
        return (self._null.mirrors + reaching) / (self._null.mirrors + self._null.count)

    def p_values(self) -> Floats:
        return self._share(self._first.exceedances)

    def p_fwer(self, scores: Array) -> Array:
        """Westfall and Young's maxT: step-down if the job's genes were ranked, and otherwise single-step."""
        nulls, grouping = [each for each in (self._first, self._second) if each], self._first.grouping
        if not grouping.is_ranked:
            counts = (each.maxima_reaching(lowered(abs(scores)), self._null.count) for each in nulls)
            return self._share(reduce(namespace(scores).maximum, counts))
        reached = reduce(np.maximum, (each.weaker_reaching(self._null.count) for each in nulls))
        strongest_first = grouping.layout.nodes[::-1]
        reached[strongest_first] = np.maximum.accumulate(reached[strongest_first])
        return self._share(reached)

    def of_lone_genes(self, scores: Floats, winning: Floats, alike: float) -> dict[str, Floats]:
        """The gene table's rates where no cluster lends a gene evidence."""
        q_values = self.q_values(np.abs(winning))
        local = q_values.local(q_values.chance_width(alike))
        rates = {"p_pooled": q_values.pooled, "q_value": q_values.observed, "local_fdr": local}
        return rates | {"p_fwer": self.p_fwer(scores)}

    def false_shares(self, thresholds: Array, called: Array) -> Array:
        """F(t), before it is cut off at 1."""
        xp = namespace(thresholds)

        def estimate(labellings: Counts) -> Array:
            null = labellings.null
            counts = (each.genes_reaching(thresholds, null.count) for each in (labellings, self._second) if each)
            return (null.mirrors + reduce(xp.maximum, counts)) / (null.count * called)

        return reduce(xp.minimum, (estimate(each) for each in (self._first, self._within_levels) if each))

    def q_values(self, evidence: Array) -> QValues:
        """From one observed value per gene."""
        xp = namespace(evidence)
        order = xp.argsort(evidence)
        ascending = evidence[order]
        thresholds = lowered(ascending)
        called = xp.arange(len(order), 0, -1)  # Right for the first of equal values, whose rate the others inherit.

        least = self.false_shares(thresholds, called)
        rates, shares = compute_running_minimum(xp.minimum(least, 1)), xp.minimum(least * called / len(order), 1)
        observed, pooled = xp.empty((2, len(order)))
        observed[order], pooled[order] = rates, shares
        return QValues(observed, thresholds, rates, pooled, order)


def benjamini_hochberg(p_values: Floats) -> Floats:
    order = np.argsort(-p_values)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return q_values
