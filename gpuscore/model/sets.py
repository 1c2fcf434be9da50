"""Named sets of genes, which may overlap: pathways, or the labels of one or more clusterings."""

from functools import cached_property

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, to_host
from gpuscore._util.jit import jit
from gpuscore.model.grouping import Grouping, Layout, Sums, beats, group_means


class SetNodes(Grouping):
    """Set i is node `genes + i`, and holds the next `set_sizes[i]` of `members`. `sam` has no sets."""

    names: pd.Index
    set_members: Ints

    def __init__(self, genes: int, names: pd.Index, set_sizes: Ints, members: Ints) -> None:
        self.genes, self.names, self.set_sizes, self.set_members = genes, names, set_sizes, members
        self.sizes = np.concatenate([np.ones(genes, dtype=np.int32), set_sizes]).astype(np.int32)
        self._starts = np.concatenate([[0], np.cumsum(set_sizes)])
        count = len(set_sizes)
        by_size = np.argsort(-set_sizes, kind="stable")
        keys = np.sort(members.astype(np.int64) * count + np.repeat(by_size.argsort(), set_sizes))
        per_position = np.bincount(members + count + 1, minlength=count + genes + 1)
        self.layout = Layout(
            nodes=np.concatenate([genes + by_size, np.arange(genes)]).astype(np.int32),
            levels=np.repeat(np.array([1, 0], dtype=np.int32), [count, genes]),
            extents=np.ones(count + genes, dtype=np.int32),
            set_starts=np.cumsum(per_position if count else []).astype(np.int32),
            sets=(keys % max(count, 1)).astype(np.int32),
        )

    @classmethod
    def empty(cls, genes: int) -> "SetNodes":
        return cls(genes, pd.Index([]), np.zeros(0, dtype=np.int32), np.zeros(0, dtype=np.int32))

    @classmethod
    def ranked(cls, strengths: Floats) -> "SetNodes":
        nodes = cls.empty(len(strengths))
        nodes.layout, nodes.is_ranked = nodes.layout._replace(nodes=np.argsort(strengths).astype(np.int32)), True
        return nodes

    @cached_property
    def sums(self) -> Sums:
        """Each set's plain sum, as a row of its own number."""
        means = group_means(np.arange(len(self.set_sizes)), self.set_sizes, self.set_members)
        return means._replace(weights=np.ones(len(means.rows)))

    def mean_steps(self) -> list[Sums]:
        return [group_means(np.arange(self.genes, len(self.sizes)), self.set_sizes, self.set_members)]

    def winners(self, scores: Array) -> Array:
        layout, xp = self.layout, namespace(scores)
        if not len(self.set_sizes):
            return xp.broadcast_to(xp.arange(self.genes)[:, None], scores.shape)
        scores = np.ascontiguousarray(to_host(scores))
        return move(_winners(layout.nodes, layout.set_starts, layout.sets, self.genes, scores), xp)

    def members(self, node: int) -> Ints:
        if node < self.genes:
            return np.array([node])
        return self.set_members[self._starts[node - self.genes] : self._starts[node - self.genes + 1]]

    def outermost(self, nodes: Ints, eligible: Bools) -> Ints:
        layout = self.layout
        distinct, inverse = np.unique(nodes, return_inverse=True)
        given = layout.nodes, layout.set_starts, layout.sets, self._starts, self.set_members
        return _outermost(*given, distinct, eligible)[inverse]


@jit
def _outermost(
    ids: Ints, set_starts: Ints, sets: Ints, starts: Ints, members: Ints, nodes: Ints, eligible: Bools
) -> Ints:
    found, count = nodes.copy(), len(starts) - 1
    genes = len(ids) - count
    for i, node in enumerate(nodes):
        position = count + (node if node < genes else members[starts[node - genes]])
        for holder in sets[set_starts[position] : set_starts[position + 1]]:
            other = ids[holder] - genes
            if not eligible[ids[holder]]:
                continue
            # Both sets are sorted, so one pass finds the node's genes in the other's.
            wanted, stop = (0, 0) if node < genes else (starts[node - genes], starts[node - genes + 1])
            for gene in members[starts[other] : starts[other + 1]]:
                wanted += wanted < stop and members[wanted] == gene
            if wanted == stop:
                found[i] = ids[holder]
                break
    return found


@jit
def _winners(nodes: Ints, set_starts: Ints, sets: Ints, genes: int, scores: Floats) -> Ints:
    best = np.empty((genes, scores.shape[1]), np.int32)
    for gene in range(genes):
        position = len(nodes) - genes + gene
        first, stop = set_starts[position], set_starts[position + 1]
        for i in range(first, stop + 1):
            node = nodes[sets[i]] if i < stop else gene
            for column in range(scores.shape[1]):
                if i == first or beats(scores[node, column], scores[best[gene, column], column]):
                    best[gene, column] = node
    return best
