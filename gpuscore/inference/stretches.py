"""Regions: stretches of two or more neighbours whose winning scores share a sign and reach a threshold.

Their false discovery rate counts stretches. One that counted probes would let a few long, true regions pay for
many short, false ones.
"""

from typing import Any

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, move, namespace
from gpuscore.backends.base import Derived, Permuter, Tally
from gpuscore.backends.single_precision import GRID_SHIFT, grid_bin
from gpuscore.inference.rates import Rates

_BINS = int(grid_bin(np.float32(np.inf))) + 1


def links(values: Floats, nodes: Ints, joins: Bools) -> Floats:
    """For each of `nodes`, the threshold up to which it is in one stretch with the next."""
    own = values[nodes]
    following = np.append(own[1:], 0)
    return np.minimum(np.abs(own), np.abs(following)) * (joins & (own * following > 0))


class Stretches(Derived):
    """Counts a stretch once for each winner in it. The observed ones go by support, which can break them up there."""

    def __init__(self, inner: Permuter, nodes: Ints, joins: Bools) -> None:
        super().__init__(inner)
        columns = np.empty(inner.job.grouping.genes, dtype=np.int32)
        columns[inner.winning_genes] = np.arange(len(columns))
        pairs = np.column_stack([columns[nodes[joins]], columns[nodes[1:][joins[:-1]]]])
        self._links = [pairs, np.append(False, joins[:-1])[joins].astype(np.int32)]
        self.bins = grid_bin

    def tally(self, batch: Any) -> Tally:
        winning, none = self.inner.winning(batch), np.zeros(0, dtype=int)
        self._links = [move(part, namespace(winning)) for part in self._links]
        histogram = self.backend.count_stretches(winning, self._links[0], self._links[1], GRID_SHIFT)
        return Tally(histogram, none, np.zeros(len(winning)), none)


def link_q_values(strengths: Floats, rates: Rates) -> Floats:
    """For each of the `links`, the least FDR at which it is part of a region."""
    bins = grid_bin(strengths)
    starts = np.bincount(bins, minlength=_BINS) - np.bincount(np.minimum(bins[1:], bins[:-1]), minlength=_BINS)
    levels = np.flatnonzero(np.bincount(bins)[1:]) + 1
    thresholds = (levels << GRID_SHIFT).astype(np.int32).view(np.float32).astype(float)
    by_bin = np.full(_BINS, np.nan)
    by_bin[levels] = np.minimum.accumulate(
        rates.false_shares(thresholds, np.cumsum(starts[::-1])[::-1][levels]).clip(max=1)
    )
    return by_bin[bins]
