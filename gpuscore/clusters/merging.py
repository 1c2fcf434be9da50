"""Average linkage on dot products: merging as far as the cached neighbours allow.

The mean similarity of two clusters is the dot product of their mean rows. Each cluster caches a few
candidates, with an upper bound on its similarity to each, and one bound for all the other clusters. Merging
only averages similarities, so the bounds stay true, and a pair of mutual nearest neighbours may merge at once.
"""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, aligned_zeros, spans
from gpuscore._util.jit import in_place, inline
from gpuscore._util.workers import Workers
from gpuscore.backends.neighbours import dot

CACHED = 8
#: Similarities closer than this are tied: it is the rounding error of the means.
_TIE = 1e-14
#: A candidate this near the bound on the rest is the nearest. Being well below a tie, it lets no chain loop.
_CERTAIN = _TIE / 4
_TASK = 8192


class Forest(NamedTuple):
    """Clusters live in slots. A merge takes the lower slot of its two, and a new node number."""

    means: Floats
    squared_norms: Floats
    sizes: Ints  # 0 for an empty slot
    node: Ints
    #: Candidates are node numbers, or −1. `values` bounds each similarity, and equals it where `exact`.
    candidates: Ints
    values: Floats
    exact: Bools
    #: Bounds on the similarity to the clusters that are not candidates, and to all clusters.
    rest: Floats
    best: Floats
    #: By node: what it merged into (itself, while it is a cluster), and its slot.
    parent: Ints
    slot: Ints
    #: Rows of a linkage matrix, in the order in which they were found.
    merges: Floats
    #: The last sweep in which the slot lay on a chain that needs a search.
    blocked: Ints


#: A slot's fields lie together, in two cache lines: a sweep spends its time waiting for memory.
_RECORD = np.dtype(
    {
        "names": ["values", "candidates", "rest", "exact", "sizes", "node", "blocked"],
        "formats": [("f8", CACHED), ("i4", CACHED), "f8", ("?", CACHED), "i4", "i4", "i4"],
        "itemsize": 128,
    }
)


def plant(means: Floats) -> Forest:
    """Every row, of unit length, as a cluster of its own."""
    count = len(means)
    records = aligned_zeros((count,), _RECORD)
    records["sizes"], records["node"] = 1, np.arange(count)
    return Forest(
        means=means,
        squared_norms=np.ones(count),
        best=np.full(count, np.inf),
        parent=np.arange(2 * count - 1, dtype=np.int32),
        slot=np.arange(2 * count - 1, dtype=np.int32),
        merges=np.empty((count - 1, 4)),
        **{name: records[name] for name in _RECORD.names or ()},
    )


@in_place
def remember(forest: Forest, slots: Ints, found: Ints, values: Floats) -> None:
    """Cache the result of a search for CACHED + 1 neighbours."""
    for i, here in enumerate(slots):
        for place in range(CACHED):
            forest.candidates[here, place] = forest.node[found[i, place]] if found[i, place] >= 0 else -1
            forest.values[here, place], forest.exact[here, place] = values[i, place], True
        forest.rest[here], forest.best[here] = values[i, CACHED], values[i, 0]


def merge_mutual(forest: Forest, starts: Ints, made: int, workers: Workers) -> tuple[int, Ints]:
    """Merge the starts that are each other's nearest, on all threads.

    Returns how many merges there are now, and the starts whose nearest is not certain.
    """
    nearest, values = np.full(len(forest.node), -1, dtype=np.int32), np.empty(len(forest.node))
    workers.map(lambda span: _look(forest, starts[span], nearest, values), spans(len(starts), _TASK))
    partners = nearest[starts]
    lows = starts[(partners > starts) & (nearest[partners] == starts)]
    tasks = [(forest, lows[span], nearest, values, made + span.start) for span in spans(len(lows), _TASK // 4)]
    # Pooling candidates reads what they have merged into, so all are joined first.
    workers.map(lambda task: _join_each(*task), tasks)
    workers.map(lambda task: _blend_each(*task), tasks)
    return made + len(lows), starts[partners < 0]


@in_place
def _look(forest: Forest, slots: Ints, nearest: Ints, values: Floats) -> None:
    for here in slots:
        other, values[here] = _nearest(forest, here)
        if values[here] >= forest.rest[here] - _CERTAIN:
            nearest[here] = other


@in_place
def _join_each(forest: Forest, lows: Ints, nearest: Ints, values: Floats, made: int) -> None:
    for i, low in enumerate(lows):
        _join(forest, low, nearest[low], values[low], made + i)


@in_place
def _blend_each(forest: Forest, lows: Ints, nearest: Ints, values: Floats, made: int) -> None:
    for i, low in enumerate(lows):
        _blend(forest, low, nearest[low], values[low], made + i)


@in_place
def sweep(
    forest: Forest, starts: Ints, number: int, made: int, chain: Ints, links: Floats, wanted: Ints
) -> tuple[int, int]:
    """Follow chains of nearest neighbours from the starts, merging where two point at each other.

    This copes with ties, and with a cluster that swallows genes one by one, where few pairs are mutual at once.

    Returns how many merges there are now, and how many slots were written to `wanted`, to be searched.
    """
    sizes, blocked, rest = forest.sizes, forest.blocked, forest.rest
    stale = 0
    for start in starts:
        if not sizes[start] or blocked[start] == number:
            continue
        chain[0], links[0], top = start, -np.inf, 0
        while made < len(forest.merges):
            here = chain[top]
            nearest, value = _nearest(forest, here)
            if top and links[top] >= max(value, rest[here]) - _TIE:
                low, high = min(chain[top - 1], here), max(chain[top - 1], here)
                _join(forest, low, high, links[top], made)
                _blend(forest, low, high, links[top], made)
                made += 1
                top -= 2
                if top < 0:
                    chain[0], top = low, 0
            elif blocked[here] == number or value < rest[here] - _CERTAIN:
                if blocked[here] != number:
                    wanted[stale] = here
                    stale += 1
                for i in range(top + 1):
                    blocked[chain[i]] = number
                break
            else:
                top += 1
                chain[top], links[top] = nearest, value
    return made, stale


@inline
def _root(parent: Ints, node: int) -> int:
    """Shortens the path as it goes. Threads may race here, since every value written is a true ancestor."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@in_place
def _refresh(forest: Forest, here: int) -> None:
    """Replace the candidates that have merged by the clusters that hold them now."""
    candidates, values, exact, parent = forest.candidates, forest.values, forest.exact, forest.parent
    for i in range(CACHED):
        old = candidates[here, i]
        if old < 0 or parent[old] == old:
            continue
        new, bound = _root(parent, old), max(values[here, i], forest.rest[here])
        candidates[here, i], values[here, i] = -1, -np.inf
        if new == forest.node[here]:
            continue
        place = _place(candidates, here, new)
        if place < 0:
            candidates[here, i], values[here, i], exact[here, i] = new, bound, False
        elif not exact[here, place]:
            values[here, place] = max(values[here, place], bound)


@inline
def _place(candidates: Ints, here: int, node: int) -> int:
    place = -1
    for i in range(CACHED):
        if candidates[here, i] == node:
            place = i
    return place


@in_place
def _nearest(forest: Forest, here: int) -> tuple[int, float]:
    """The best candidate's slot and exact similarity. Only candidates that could be best are multiplied out."""
    _refresh(forest, here)
    candidates, values, exact, means = forest.candidates, forest.values, forest.exact, forest.means
    while True:
        best = 0
        for i in range(1, CACHED):
            if values[here, i] > values[here, best]:
                best = i
        if candidates[here, best] < 0 or exact[here, best]:
            forest.best[here] = max(values[here, best], forest.rest[here])
            return forest.slot[candidates[here, best]], values[here, best]
        values[here, best] = dot(means, here, means, forest.slot[candidates[here, best]])
        exact[here, best] = True


@inline
def _join(forest: Forest, low: int, high: int, similarity: float, made: int) -> None:
    node, merges, new = forest.node, forest.merges, len(forest.node) + made
    merges[made, 0], merges[made, 1], merges[made, 2] = node[low], node[high], 1 - similarity
    forest.parent[node[low]] = forest.parent[node[high]] = new
    node[low] = node[high] = new
    forest.slot[new] = low


@in_place
def _blend(forest: Forest, low: int, high: int, similarity: float, made: int) -> None:
    means, sizes, norms = forest.means, forest.sizes, forest.squared_norms
    size = sizes[low] + sizes[high]
    w_low, w_high = sizes[low] / size, sizes[high] / size
    kept, taken = means[low], means[high]
    for column in range(len(kept)):
        kept[column] = w_low * kept[column] + w_high * taken[column]
    norms[low] = max(w_low * w_low * norms[low] + w_high * w_high * norms[high] + 2 * w_low * w_high * similarity, 0)
    sizes[low], sizes[high], forest.merges[made, 3] = size, 0, size
    forest.best[low], forest.blocked[low] = similarity, 0
    _refresh(forest, low)
    _refresh(forest, high)
    _pool_candidates(forest, low, high, w_low, w_high)


@inline
def _pool_candidates(forest: Forest, low: int, high: int, w_low: float, w_high: float) -> None:
    """Keep the best of both lists in `low`. Each bound is the weighted mean of the two sides' bounds."""
    candidates, values, rest = forest.candidates, forest.values, forest.rest
    for i in range(CACHED):
        forest.exact[low, i] = False
        if candidates[low, i] >= 0:
            twin = _place(candidates, high, candidates[low, i])
            values[low, i] = w_low * values[low, i] + w_high * (rest[high] if twin < 0 else values[high, twin])
            if twin >= 0:
                candidates[high, twin] = -1
    pooled_rest = w_low * rest[low] + w_high * rest[high]
    for i in range(CACHED):
        if candidates[high, i] >= 0:
            bound, worst = w_low * rest[low] + w_high * values[high, i], 0
            for other in range(1, CACHED):
                if values[low, other] < values[low, worst]:
                    worst = other
            pooled_rest = max(pooled_rest, min(bound, values[low, worst]))
            if bound > values[low, worst]:
                candidates[low, worst], values[low, worst] = candidates[high, i], bound
    rest[low] = pooled_rest


@in_place
def monotone_heights(merges: Floats) -> None:
    """Rounding must not put a merge below zero or below its children, since sorting by height comes next."""
    genes = len(merges) + 1
    for row in range(len(merges)):
        merges[row, 2] = max(merges[row, 2], 0.0)
        for side in range(2):
            if merges[row, side] >= genes:
                merges[row, 2] = max(merges[row, 2], merges[int(merges[row, side]) - genes, 2])
