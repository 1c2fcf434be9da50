"""Files of clusters: GMT sets, tables of labels, and Cluster's GTR trees."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from gpuscore._util.errors import InputError
from gpuscore._util.limits import MOST_GENES
from gpuscore.io.conventions import GENE_ID, ROW_NUMBER, is_titled
from gpuscore.io.fields import MISSING, is_row_numbering
from gpuscore.io.files import check_encoding, open_lines
from gpuscore.io.paths import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, checked_path, get_uncompressed_name
from gpuscore.io.sample_table import parse_variables, read_text_table
from gpuscore.model.tree import Tree


def read_clusters(path: str | os.PathLike[str], *, encoding: str | None = None) -> dict[str, list[str]] | pd.DataFrame:
    """Read gene sets or cluster labels, for `clusters=` and `set_score`.

    Parameters
    ----------
    path : path
        A `.gmt` file, or a table of gene ids with one column per clustering.
    encoding : str, optional
        The encoding of a text file that is not UTF-8.

    Returns
    -------
    dict or DataFrame
        Each set's genes by name, or the labels.

    Examples
    --------
    >>> import gpuscore as gs
    >>> from pathlib import Path
    >>> _ = Path("sets.gmt").write_text("apoptosis\\tcurated\\tTP53\\tBAX\\n")
    >>> gs.read_clusters("sets.gmt")
    {'apoptosis': ['TP53', 'BAX']}
    """
    path = checked_path("path", path)
    check_encoding(encoding)
    if ".gmt" in path.name.lower() or _has_gmt_content(path, encoding):
        return _read_sets(path, encoding)
    advice = "If each line is a set of genes, end the file's name with .gmt."
    if get_uncompressed_name(path).endswith((".gmx", ".grp")):
        raise InputError(f"{path} has a column for each set. Convert it to a .gmt file, which has a line for each.")
    try:
        table = read_text_table(path, encoding, MOST_GENES, allow_trimmed=False).fields
    except InputError as error:
        raise InputError(f"{error} {advice}" if "fields" in str(error) else str(error)) from error
    if table.shape[1] > 2 and is_titled(ROW_NUMBER, table.columns[0]) and is_row_numbering(table.iloc[:, 0].tolist()):
        table = table.iloc[:, 1:]
    titled = [index for index, title in enumerate(table) if is_titled(GENE_ID, title)]
    id_column = titled[0] if titled and 2 * table.iloc[:, 0].nunique() < len(table) else 0  # Labels may come first.
    labels = table.iloc[:, np.arange(table.shape[1]) != id_column].set_axis(pd.Index(table.iloc[:, id_column]))
    if id_column not in titled and any(title in set(column) for title, column in labels.items() if title):
        raise InputError(f"{path} has no header: its first row is like the others. Add a row of titles. {advice}")
    return parse_variables(labels, path, clinical=False)[0]


def _has_gmt_content(path: Path, encoding: str | None) -> bool:
    """A table's second column has a title, whereas the descriptions of sets are often all empty, or links."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES + PARQUET_SUFFIXES or not os.path.isfile(path):
        return False
    rows = [fields for _, fields in islice(iter_tsv_rows(path, encoding), 20)]
    return bool(rows) and all(any(row[2:]) and (row[1] in MISSING or row[1].startswith("http")) for row in rows)


def _read_sets(path: Path, encoding: str | None) -> dict[str, list[str]]:
    sets, descriptions = dict[str, list[str]](), dict[str, str]()
    for line, (name, *fields) in iter_tsv_rows(path, encoding):
        if not name or not fields:
            raise InputError(f"{path}, line {line}: a set needs a name, a description and ids, between tabs.")
        genes, descriptions[name] = [gene for gene in fields[1:] if gene], fields[0]
        if set(sets.setdefault(name, genes)) != set(genes):
            raise InputError(f"{path}, line {line}: an earlier set is called {name!r} too. Give each its own name.")
    if not sets:
        raise InputError(f"{path} is empty.")
    _check_descriptions(path, sets, descriptions)
    return sets


def _check_descriptions(path: Path, sets: dict[str, list[str]], descriptions: dict[str, str]) -> None:
    """In a file without them, every set would lose its first gene."""
    members = set().union(*sets.values()) - MISSING
    shapes = Counter(re.sub(r"\d", "0", gene) for gene in islice(chain.from_iterable(sets.values()), 200))
    numbered = {shape for shape, count in shapes.items() if 3 * count > shapes.total() and re.search(r"\D0{3}", shape)}
    texts = (text for name, text in descriptions.items() if text not in (name, str(len(sets[name])), *sets[name]))
    genes = [text for text in texts if text in members or re.sub(r"\d", "0", text) in numbered]
    if 4 * len(genes) > len(sets):
        raise InputError(
            f"{path}: the second field of a line is the set's description, but here it is a gene, such as "
            f"{genes[0]!r}. Put a description, such as na, between each set's name and its genes."
        )


def iter_tsv_rows(path: Path, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    with open_lines(path, encoding) as lines:
        for number, line in enumerate(lines, 1):
            if number > MOST_GENES:
                raise InputError(f"{path} has over {MOST_GENES:,} lines.")
            if line.strip():
                yield number, [field.strip() for field in line.split("\t")]


def read_gtr(path: Path, genes: pd.DataFrame, encoding: str | None) -> Tree:
    """Its leaves are the CDT's `GID` column, and its last column is a similarity."""
    if "GID" not in genes:
        raise InputError(f"The tree {path} belongs to a CDT file, with a GID column. Give that as the matrix.")
    free = {name: node for node, name in enumerate(genes["GID"].tolist())}
    sizes, rows = [1] * len(genes), []
    for line, fields in iter_tsv_rows(path, encoding):
        if fields[0] == "NODEID":
            continue
        try:
            pair, height = sorted([free.pop(fields[1]), free.pop(fields[2])]), 1 - float(fields[3])
        except (LookupError, ValueError) as error:
            raise InputError(f"{path}, line {line}: expected a node, its two children and a similarity.") from error
        free[fields[0]] = len(sizes)
        sizes.append(sizes[pair[0]] + sizes[pair[1]])
        rows.append([*pair, height, sizes[-1]])
    if len(rows) != len(genes) - 1:
        raise InputError(f"{path} has {len(rows):,} merges, but the CDT has {len(genes):,} genes.")
    return Tree(np.array(rows, dtype=float).reshape(-1, 4), None, genes.index)
