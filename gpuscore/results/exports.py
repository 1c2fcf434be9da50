"""Results in the formats of other tools: GMT, and TreeView's CDT and GTR."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gpuscore._util.errors import InputError
from gpuscore.io.tsv import write_tsv
from gpuscore.model.tree import Tree, TreeNodes


def write_gmt(path: Path, sets: Sequence[tuple[str, str, Sequence[object]]]) -> None:
    """Each set is a name, a description and its genes."""
    lines = [[name, description, *dict.fromkeys(map(str, genes))] for name, description, genes in sets]
    if broken := [cell for cells in lines for cell in cells if set(cell) & set("\t\r\n")]:
        raise InputError(f"GMT cannot hold {broken[0]!r}, which has a tab or a line break. Rename it.")
    path.write_bytes("".join("\t".join(cells) + "\n" for cells in lines).encode())


def write_treeview(path: Path, values: pd.DataFrame, names: Sequence[str], tree: Tree) -> None:
    """A CDT with its rows in the order of the tree's leaves, and the GTR beside it."""
    genes, layout = len(values), TreeNodes(tree.linkage).layout
    labels = np.array([f"GENE{i}X" for i in range(genes)] + [f"NODE{i}X" for i in range(1, genes)], dtype=object)
    leading = pd.DataFrame({"UID": values.index, "NAME": names, "GWEIGHT": 1})
    table = pd.concat([leading, values.reset_index(drop=True)], axis=1).set_axis(pd.Index(labels[:genes], name="GID"))
    header = [["GID", *map(str, table.columns)], ["EWEIGHT", "", "", "", *["1"] * values.shape[1]]]
    children = labels[tree.linkage[:, :2].astype(int)]
    # TreeView takes a similarity from −1 to 1.
    heights = tree.linkage[:, 2] / (tree.linkage[:, 2].max(initial=2) / 2)
    merges = pd.DataFrame({"a": children[:, 0], "b": children[:, 1], "similarity": 1 - heights}, index=labels[genes:])
    write_tsv(path, table.iloc[layout.nodes[layout.nodes < genes]], "", header)
    write_tsv(path.with_suffix(".gtr"), merges, header=[])
