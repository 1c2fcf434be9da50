"""Average linkage within runs of neighbours, where only adjacent clusters may merge: the most correlated first."""

import heapq
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, reciprocal, row_dots
from gpuscore._util.jit import summing
from gpuscore.backends.base import Backend


def forest(rows_of: Callable[[Ints], Floats], nodes: Ints, joins: Bools, genes: int, backend: Backend) -> Floats:
    """A linkage matrix with one merge for each of `nodes` that `joins` the next. `rows_of` gives centred rows."""
    in_runs = joins | np.append(False, joins[:-1])
    nodes, joins = nodes[in_runs], joins[in_runs]
    ends, merges_before = np.flatnonzero(~joins) + 1, np.append(0, np.cumsum(joins))
    linkage = np.empty((merges_before[-1], 4))

    def merge(edges: tuple[int, int]) -> None:
        span = slice(*edges)
        rows = rows_of(nodes[span])
        rows *= reciprocal(np.sqrt(row_dots(rows, rows)))[:, None]
        _merge(rows, nodes[span].copy(), joins[span], merges_before[span.start], genes, linkage)

    cuts = np.unique(ends[np.searchsorted(ends, np.arange(0, len(nodes), 1024))])
    backend.workers.map(merge, pairwise(np.union1d(cuts, [0, len(nodes)]).tolist()))
    return linkage


@summing
def _likeness(means: Floats, left: int, right: int) -> float:
    total = 0.0
    for j in range(means.shape[1]):
        total += means[left, j] * means[right, j]
    return total


@summing
def _merge(means: Floats, nodes: Ints, joins: Bools, made: int, genes: int, linkage: Floats) -> None:
    """A cluster lives in its first probe's row. The heap's entries go stale when either side grows."""
    sizes, before = np.ones(len(means), np.int64), np.arange(len(means)) - 1
    heap = [(0.0, 0, 0)][:0]
    for last in range(len(means)):
        if joins[last]:
            heapq.heappush(heap, (1 - _likeness(means, last, last + 1), last, 2))
            continue
        while heap:
            height, left, size = heapq.heappop(heap)
            right = left + sizes[left]
            if not sizes[left] or right > last or sizes[left] + sizes[right] != size:
                continue
            linkage[made, 0], linkage[made, 1], linkage[made, 2], linkage[made, 3] = (
                nodes[left],
                nodes[right],
                height,
                size,
            )
            share = sizes[right] / size
            for j in range(means.shape[1]):
                means[left, j] += share * (means[right, j] - means[left, j])
            nodes[left], sizes[left], sizes[right], made = genes + made, size, 0, made + 1
            if left and joins[left - 1]:
                other = before[left]
                heapq.heappush(heap, (1 - _likeness(means, other, left), other, size + sizes[other]))
            after = left + size
            if after <= last:
                before[after] = left
                heapq.heappush(heap, (1 - _likeness(means, left, after), left, size + sizes[after]))
