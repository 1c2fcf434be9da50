"""Passes from a tree's roots to its leaves: a compiled loop on the host, and pointer jumping on a device.

In pointer jumping every node combines its value with that of the node that it points to, and then points to that
node's target. After log₂(height) rounds of array operations, each node has seen all of its ancestors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, namespace, on_device
from gpuscore._util.jit import jit
from gpuscore.model.grouping import beats


class Arrangement(NamedTuple):
    """Parent first, smaller child next. Equal sizes go by height, so the order of the genes does not matter."""

    #: By merge: its smaller and its larger child.
    children: Array
    #: By node: its position in the layout.
    positions: Array
    #: By position, as in `Layout`.
    nodes: Array
    levels: Array
    extents: Array


def arrange_nodes(linkage: Array, sizes: Array) -> Arrangement:
    return _arrange_on_device(linkage, sizes) if on_device(linkage) else Arrangement(*_arrange_on_host(linkage, sizes))


def find_winners(children: Array, scores: Array) -> Array:
    """For every node and column of `scores`, the best of the node and its ancestors."""
    if not on_device(scores):
        return _find_winners_on_host(children, np.ascontiguousarray(scores))
    xp = namespace(scores)
    columns = xp.arange(scores.shape[1])
    best = xp.arange(len(scores), dtype=np.int32)[:, None] + xp.zeros(scores.shape, dtype=np.int32)
    for ancestors in _iter_ancestors(children, len(scores)):
        above = best.take(ancestors, axis=0)
        best = xp.where(beats.py_func(scores[best, columns], scores[above, columns]), best, above)
    return best


def _iter_ancestors(children: Array, node_count: int) -> Iterator[Array]:
    """Yield each node's ancestor 1, 2, 4, … steps up, or its root if that is nearer, until all are roots."""
    xp = namespace(children)
    ancestors = xp.arange(node_count, dtype=np.int32)
    ancestors[children] = xp.arange(node_count - len(children), node_count, dtype=np.int32)[:, None]
    while True:
        yield ancestors
        previous, ancestors = ancestors, ancestors.take(ancestors)
        if (previous == ancestors).all():
            return


def _arrange_on_device(linkage: Array, sizes: Array) -> Arrangement:
    """A node's position and level are sums over the edges of its path from the root."""
    xp, node_count = namespace(linkage), len(sizes)
    children = linkage[:, :2].astype(np.int32)
    heights = xp.concatenate([xp.zeros(node_count - len(linkage)), linkage[:, 2]])[children]
    left, right = sizes[children].T
    is_swapped = (left > right) | ((left == right) & (heights[:, 0] > heights[:, 1]))
    children = xp.where(is_swapped[:, None], children[:, ::-1], children)
    small, large = children.T
    # The offset from the root is in the upper half of each sum, and the count of smaller children in the lower half.
    sums = xp.zeros(node_count, dtype=np.int64)
    sums[small], sums[large] = 2**32 + 1, sizes[small].astype(np.int64) << 33
    is_root, extents = sums == 0, 2 * sizes - 1
    for roots in _iter_ancestors(children, node_count):
        sums += sums.take(roots)
    root_starts = xp.cumsum(extents * is_root) - extents
    positions, nodes = (root_starts.take(roots) + (sums >> 32)).astype(np.int32), xp.empty(node_count, dtype=np.int32)
    nodes[positions] = xp.arange(node_count, dtype=np.int32)
    levels = sums.astype(np.int32) + ~is_root
    return Arrangement(children, positions, nodes, levels.take(nodes), extents.take(nodes))


@jit
def _arrange_on_host(linkage: Floats, sizes: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    count, genes = len(sizes), len(sizes) - len(linkage)
    children = np.empty((len(linkage), 2), np.int32)
    positions, nodes = np.zeros(count, np.int32), np.empty(count, np.int32)
    levels, extents = np.zeros(count, np.int32), np.empty(count, np.int32)
    is_root, here = np.ones(count, np.bool_), 0
    for row in range(len(linkage)):
        is_root[int(linkage[row, 0])] = is_root[int(linkage[row, 1])] = False
    for node in range(count):
        if is_root[node]:
            positions[node], nodes[here], extents[here] = here, node, 2 * sizes[node] - 1
            here += extents[here]
    for row in range(len(linkage) - 1, -1, -1):
        small, large = int(linkage[row, 0]), int(linkage[row, 1])
        if sizes[small] > sizes[large] or (
            sizes[small] == sizes[large] > 1 and linkage[small - genes, 2] > linkage[large - genes, 2]
        ):
            small, large = large, small
        children[row, 0], children[row, 1] = small, large
        here = positions[genes + row]
        first, second = here + 1, here + 2 * sizes[small]
        positions[small], positions[large] = first, second
        nodes[first], nodes[second] = small, large
        levels[first], levels[second] = max(levels[here], 1) + 1, max(levels[here], 1)
        extents[first], extents[second] = 2 * sizes[small] - 1, 2 * sizes[large] - 1
    return children, positions, nodes, levels, extents


@jit
def _find_winners_on_host(children: Ints, scores: Floats) -> Ints:
    genes, best = len(scores) - len(children), np.empty(scores.shape, np.int32)
    for node in range(len(scores)):
        for column in range(scores.shape[1]):
            best[node, column] = node
    for row in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = children[row, side]
            for column in range(scores.shape[1]):
                above = best[genes + row, column]
                best[child, column] = child if beats(scores[child, column], scores[above, column]) else above
    return best
