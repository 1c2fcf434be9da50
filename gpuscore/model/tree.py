"""A dendrogram of genes, or a forest of them, and passes over it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints, namespace, on_device, to_host
from gpuscore.model.grouping import Grouping, Layout, Sums
from gpuscore.model.tree_passes import arrange_nodes, find_winners

_FIRST_BLOCK_LENGTH, _BLOCK_GROWTH = 1024, 16


@dataclass(frozen=True, eq=False)
class Tree:
    """A gene dendrogram, as `cluster_score` returns and accepts it.

    Attributes
    ----------
    linkage : ndarray
        A SciPy linkage matrix.
    metric : {"correlation", "cosine"} or None
        None for a linkage matrix that the caller made.
    ids : Index
        The genes at its leaves.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> tree = gs.cluster_score(data, gs.TwoClass("class"), permutations=100).tree
    >>> gs.cluster_score(data, gs.Quantitative("quantity"), clusters=tree, permutations=100).tree.metric
    'correlation'
    """

    linkage: Floats
    metric: str | None
    ids: pd.Index

    def __repr__(self) -> str:
        return f"<Tree of {len(self.ids):,} genes, metric {self.metric}>"


class TreeNodes(Grouping):
    """The arrays are on the device if `linkage` is. `members`, `first_leaves` and `outermost` need them on the host."""

    def __init__(self, linkage: Array, genes: int | None = None, *, by_place: bool = False) -> None:
        """With more `genes` than the merges join, it is a forest. `by_place` says that only neighbours could merge."""
        xp, self.by_place = namespace(linkage), by_place
        self.genes = len(linkage) + 1 if genes is None else genes
        self.sizes = xp.concatenate([xp.ones(self.genes, dtype=np.int32), linkage[:, 3].astype(np.int32)])
        self._linkage = linkage

    def to_host(self) -> "TreeNodes":
        if not on_device(self._linkage):
            return self
        return TreeNodes(to_host(self._linkage), self.genes, by_place=self.by_place)

    @cached_property
    def _arrangement(self) -> tuple[Array, Array, Layout]:
        children, positions, nodes, levels, extents = arrange_nodes(self._linkage, self.sizes)
        none = np.zeros(0, dtype=np.int32)
        return children, positions, Layout(nodes, levels, extents, none, none)

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        return self._arrangement[2]

    def mean_steps(self) -> list[Sums]:
        """Each step takes the remaining subtrees that lie within one block of the layout, the blocks in parallel."""
        children, _, layout = self._arrangement
        xp, steps, block_length = namespace(children), [], _FIRST_BLOCK_LENGTH
        remaining = xp.flatnonzero(layout.extents > 1)[::-1]  # Children first.
        while len(remaining):
            is_inside = remaining % block_length + layout.extents[remaining] <= block_length
            positions, remaining = remaining[is_inside], remaining[~is_inside]
            if len(positions):
                merges = layout.nodes[positions]
                pairs = children.take(merges - self.genes, axis=0)
                weights = self.sizes[pairs] / self.sizes[merges][:, None]
                segments = xp.flatnonzero(xp.diff(positions // block_length, prepend=-1, append=-1))
                steps.append(Sums(merges, xp.arange(0, pairs.size + 1, 2), pairs.ravel(), weights.ravel(), segments))
            block_length *= _BLOCK_GROWTH
        return steps

    def winners(self, scores: Array) -> Array:
        return find_winners(self._arrangement[0], scores)[: self.genes]

    def members(self, node: int) -> Ints:
        _, positions, layout = self._arrangement
        below = layout.nodes[positions[node] : positions[node] + 2 * self.sizes[node] - 1]
        return np.sort(below[below < self.genes])

    def first_leaves(self) -> Ints:
        """For every node, the place of its first gene when the genes are drawn in a row."""
        _, positions, layout = self._arrangement
        is_gene = layout.nodes < self.genes
        return (np.cumsum(is_gene) - is_gene)[positions]

    def outermost(self, nodes: Ints, eligible: Bools) -> Ints:
        """Subtrees are ranges of the layout. The outermost ones begin beyond the ends of all earlier ones."""
        _, positions, layout = self._arrangement
        starts = np.sort(positions[eligible])
        ends = starts + layout.extents[starts]
        is_outer = starts >= np.append(0, np.maximum.accumulate(ends)[:-1])
        starts, ends = np.append(0, starts[is_outer]), np.append(0, ends[is_outer])
        holders = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(starts, append=len(positions)))[
            positions[nodes]
        ]
        return np.where(positions[nodes] < ends[holders], layout.nodes[starts[holders]], nodes)
