"""Sets or labels that the caller gives, matched to the kept genes."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Ints
from gpuscore._util.errors import InputError, counted
from gpuscore.clusters.id_matching import IdMatches, match_ids
from gpuscore.model.matrix import Matrix, label_text, labels_of
from gpuscore.model.samples import as_frame, categories
from gpuscore.model.sets import SetNodes


class Matched(NamedTuple):
    #: The sets that can be scored; and all by name, with their `size` and, if they cannot be, a `note`.
    nodes: SetNodes
    sets: pd.DataFrame
    #: The annotation through which they were matched, if not the ids.
    column: str | None
    notes: list[str]


def match_sets(
    given: Any, matrix: Matrix, kept: Bools, column: str | None = None, fewest: int = 2, most: int | None = None
) -> Matched:
    """From a mapping of names to genes, or from labels."""
    if isinstance(given, Mapping):
        names, owners, rows, pairs = _from_mapping(given, matrix, column)
    else:
        names, owners, rows, pairs = _from_labels(as_frame(given, "cluster"), matrix, column)
    genes, notes = int(kept.sum()), [*pairs.notes]
    keys = np.sort(owners[kept[rows]].astype(np.int64) * genes + (np.cumsum(kept) - 1)[rows[kept[rows]]])
    owners, members = np.divmod(keys[np.diff(keys, prepend=-1) > 0], genes)
    sizes, reasons = np.bincount(owners, minlength=len(names)), np.full(len(names), None, dtype=object)
    limits = {f"fewer than {'two' if fewest == 2 else fewest}": sizes < fewest, f"over {most}": sizes > (most or genes)}
    for limit, beyond in limits.items():
        if beyond.any():
            reasons[beyond] = f"{limit} scored genes"
            notes.append(f"Left out {counted(int(beyond.sum()), 'set')} with {limit} scored genes.")
    if not (usable := pd.isna(reasons)).any():
        wanted = f"{'two' if fewest == 2 else fewest} or more" if most is None else f"{fewest} to {most}"
        raise InputError(f"No cluster has {wanted} genes that can be scored. Check the sets, or use sam.")
    index = pd.Index(names, name="set")
    table = pd.DataFrame({"size": sizes, "note": pd.Series(reasons, index, dtype=object)}, index)
    nodes = SetNodes(genes, pd.Index(names)[usable], sizes[usable], members[usable[owners]])
    return Matched(nodes, table, pairs.column, notes)


def _from_mapping(
    sets: Mapping[Any, Any], matrix: Matrix, column: str | None
) -> tuple[list[str], Ints, Ints, IdMatches]:
    for name, genes in sets.items():
        if isinstance(genes, str) or not np.iterable(genes):
            raise InputError(f"clusters must map each name to a list of gene ids, but {name!r} maps to {genes!r}.")
    lists = [genes.tolist() if hasattr(genes, "tolist") else list(genes) for genes in sets.values()]
    pairs = match_ids(np.fromiter(chain.from_iterable(lists), dtype=object), matrix, column)
    owners = np.repeat(np.arange(len(lists)), [len(genes) for genes in lists])
    return [label_text(name) for name in sets], owners[pairs.entries], pairs.rows, pairs


def _from_labels(labels: pd.DataFrame, matrix: Matrix, match: str | None) -> tuple[list[str], Ints, Ints, IdMatches]:
    ids = matrix.ids
    if labels_of(labels.index) is not None and not labels.index.equals(ids):
        pairs = match_ids(labels.index.to_numpy(dtype=object), matrix, match)
    elif len(labels) == len(ids):
        pairs = IdMatches(np.arange(len(ids)), np.arange(len(ids)))
    else:
        raise InputError(
            f"clusters has shape {labels.shape}, but the matrix has {len(ids):,} genes. Give one label per gene, "
            "a mapping from names to gene ids, or for a tree a NumPy linkage matrix."
        )
    names: list[str] = []
    owners, members = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
    for title, column in labels.iloc[pairs.entries].items():
        codes, levels = categories(column.dropna())
        owners.append(len(names) + codes)
        members.append(pairs.rows[column.notna().to_numpy()])
        # A bare number would pass for a node's.
        plain = labels.shape[1] == 1 and not any(level.lstrip("-").isdigit() for level in levels)
        names += levels if plain else [f"{title}: {level}" for level in levels]
    return names, np.concatenate(owners), np.concatenate(members), pairs
