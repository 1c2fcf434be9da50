"""A tree that the caller gives: checking it, and pruning it to the kept genes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Floats, Ints, to_host
from gpuscore._util.errors import InputError, listing
from gpuscore._util.jit import jit
from gpuscore.model.matrix import text_index
from gpuscore.model.tree import Tree


def is_tree(clusters: Any, genes: int) -> bool:
    """Four columns of numbers are a linkage matrix, unless they are whole and there is a row per gene."""
    if isinstance(clusters, Tree | Mapping | pd.DataFrame | pd.Series | pd.Categorical):
        return isinstance(clusters, Tree)
    try:
        values = np.asarray(to_host(clusters), dtype=float)
    except (TypeError, ValueError):
        return False
    return values.ndim == 2 and (len(values) != genes or bool((values > np.floor(values)).any()))


def fit_tree(given: Any, ids: pd.Index, kept: Bools) -> Tree:
    """The caller's `Tree` or linkage matrix, with the kept genes as its leaves."""
    if isinstance(given, Tree):
        linkage = check_linkage(given.linkage, len(given.ids))
        rows, metric = _leaf_rows(pd.Index(given.ids), ids, kept), given.metric
    else:
        linkage, rows, metric = check_linkage(given, len(ids)), np.arange(len(ids)), None
    if kept.all() and np.array_equal(rows, np.arange(len(ids))):
        return Tree(linkage, metric, ids)
    leaves = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[rows]
    if not np.array_equal(leaves, np.arange(len(leaves))):
        linkage = _prune(linkage, leaves, int(kept.sum()))
    return Tree(linkage, metric, ids[kept])


def _leaf_rows(leaves: pd.Index, ids: pd.Index, kept: Bools) -> Ints:
    """The matrix row of each leaf, or −1 if the matrix lacks it. Repeated ids are matched in order."""
    if leaves.equals(ids):
        return np.arange(len(ids))
    if leaves.equals(ids[kept]):
        return np.flatnonzero(kept)
    rows = _numbered(ids).get_indexer(_numbered(leaves))
    covered = np.zeros(len(ids), dtype=bool)
    covered[rows[rows >= 0]] = True
    if not (kept & ~covered).any():
        return rows
    cause = f"it lacks {listing(ids[kept & ~covered], 5)}"
    if (rows < 0).any():
        cause += f", and its leaves {listing(leaves[rows < 0], 5)} are not in the matrix"
    raise InputError(f"The tree was made for other genes: {cause}. Leave it out to build one for these genes.")


def _numbered(ids: pd.Index) -> pd.MultiIndex:
    text = text_index(ids).to_series(index=range(len(ids)))
    return pd.MultiIndex.from_arrays([text, text.groupby(text).cumcount()])


def check_linkage(given: Any, leaves: int) -> Floats:
    try:
        linkage = np.array(to_host(given), dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The tree is not a linkage matrix of numbers: {error}.") from error
    if linkage.shape != (leaves - 1, 4):
        raise InputError(
            f"A tree of {leaves:,} genes is a linkage matrix of shape ({leaves - 1}, 4), but this one has shape "
            f"{linkage.shape}. Build it on all the rows of this matrix, or leave it out."
        )
    if (row := _first_invalid(linkage)) >= 0:
        raise InputError(
            f"Row {row} of the tree, {linkage[row].tolist()}, is invalid. Each row must join two nodes that exist "
            "and are not yet joined, and give a finite height and the new cluster's size, as SciPy's linkage does."
        )
    return linkage


@jit
def _first_invalid(linkage: Floats) -> int:
    genes = len(linkage) + 1
    free = np.ones(2 * genes - 1, np.int32)  # A node's size, or 0 once it is joined.
    for row in range(genes - 1):
        size = 0
        for side in range(2):
            child = linkage[row, side]
            if not (0 <= child < genes + row) or child != int(child) or not free[int(child)]:
                return row
            size += free[int(child)]
            free[int(child)] = 0
        if size != linkage[row, 3] or not np.isfinite(linkage[row, 2]):
            return row
        free[genes + row] = size
    return -1


@jit
def _prune(linkage: Floats, leaves: Ints, kept: int) -> Floats:
    """Leaf i becomes `leaves[i]`, or is cut off if that is −1."""
    new = np.empty(2 * len(leaves) - 1, np.int64)
    for leaf in range(len(leaves)):
        new[leaf] = leaves[leaf]
    pruned = np.empty((kept - 1, 4))
    made = 0
    for row in range(len(linkage)):
        a, b = new[int(linkage[row, 0])], new[int(linkage[row, 1])]
        if a < 0 or b < 0:
            new[len(leaves) + row] = max(a, b)
            continue
        pruned[made, 0], pruned[made, 1], pruned[made, 2] = min(a, b), max(a, b), linkage[row, 2]
        pruned[made, 3] = (1 if a < kept else pruned[a - kept, 3]) + (1 if b < kept else pruned[b - kept, 3])
        new[len(leaves) + row] = kept + made
        made += 1
    return pruned
