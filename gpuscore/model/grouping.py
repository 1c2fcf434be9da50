"""The nodes that are scored: the genes, numbered first, and then the clusters of a tree or named sets."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints
from gpuscore._util.jit import inline


class Layout(NamedTuple):
    """The order in which the hot loops visit the nodes. Arrays have one entry per position.

    A node reads the best score of its ancestors from `stack[level]`. A cluster writes its own best there and
    one level up, where its smaller child, which comes next, reads it. So the stack has log₂ p levels at most.
    Level 0 stays zero, for nodes without ancestors: a root writes as if it were at level 1.
    """

    nodes: Ints
    levels: Ints
    #: How many positions the node and its descendants take: 1 for a gene or a set.
    extents: Ints
    #: Sets come first. The gene at position i is in `sets[set_starts[i] : set_starts[i + 1]]`, largest first.
    set_starts: Ints
    sets: Ints


class Sums(NamedTuple):
    """Weighted sums of rows: row `targets[i]` adds up the terms `starts[i] … starts[i + 1] − 1`.

    The sums from one of `segments` to the next are made in order, and may use each other.
    """

    targets: Ints
    starts: Ints
    rows: Ints
    weights: Floats
    segments: Ints


def group_means(targets: Ints, sizes: Ints, members: Ints) -> Sums:
    """The plain means of consecutive groups of `members`."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return Sums(targets, starts, members, np.repeat(1 / sizes, sizes), np.arange(len(sizes) + 1))


class Grouping:
    genes: int
    #: The number of genes in each node.
    sizes: Array
    layout: Layout
    #: The clusters' names, and their genes one set after another, if they are sets.
    names: pd.Index | None = None
    set_members: Ints | None = None
    #: Whether the layout is of genes alone, weakest first. The running maximum then gives the step-down counts.
    is_ranked = False

    def to_host(self) -> "Grouping":
        return self

    def mean_steps(self) -> list[Sums]:
        """What makes every cluster's row the mean of its genes' rows."""
        raise NotImplementedError

    def winners(self, scores: Array) -> Array:
        """Genes × columns: the node of largest |score| that holds the gene. A tie goes to the larger node."""
        raise NotImplementedError

    def members(self, node: int) -> Ints:
        raise NotImplementedError

    def outermost(self, nodes: Ints, eligible: Bools) -> Ints:
        """For each of the nodes, the largest eligible node that contains it, or else itself."""
        raise NotImplementedError


@inline
def beats(score: float, best: float) -> bool:
    return abs(score) > abs(best) * (1 + 1e-11) + 1e-13
