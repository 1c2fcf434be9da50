"""`read`: a matrix and its sample table, from any supported format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gpuscore._util.errors import InputError, check_choice
from gpuscore._util.limits import MOST_SAMPLES
from gpuscore._util.workers import using_threads
from gpuscore.io import sample_table, single_cell
from gpuscore.io.clusters import read_gtr
from gpuscore.io.fields import find_decimal_mark
from gpuscore.io.files import check_encoding
from gpuscore.io.formats import find_special_layout
from gpuscore.io.grid import read_body
from gpuscore.io.manifest import annotate_intervals
from gpuscore.io.paths import WORKBOOK_SUFFIXES, checked_path, get_uncompressed_name
from gpuscore.io.plain import check_is_wide, find_plain_layout
from gpuscore.io.rows import drop_non_gene_rows
from gpuscore.io.sample_columns import check_sample_columns
from gpuscore.io.sources import open_grid
from gpuscore.model.anndata import is_anndata
from gpuscore.model.matrix import Dataset


def read(
    path: Any,
    *,
    samples: str | os.PathLike[str] | None = None,
    tree: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
) -> Dataset:
    """Read a matrix, with its gene annotations and sample table.

    Parameters
    ----------
    path : path or AnnData
        A table (text, compressed text, Excel or Parquet), a GEO series matrix, GCT, featureCounts, Perseus, PCL, CDT
        or SAM file, a 10x directory, an `.mtx`, `.h5` or `.h5ad` file, or an AnnData object.
    samples : path, optional
        A table with one row per sample, matched by id, or a CLS file.
    tree : path, optional
        A CDT's GTR file. By default the one beside it, if there is one.
    sheet : str, optional
        A workbook's sheet. By default the first that holds a table.
    layer : str, optional
        An AnnData's layer. By default `X`.
    decimal : {".", ","}, optional
        The decimal separator, for files in which it is ambiguous.
    encoding : str, optional
        The encoding of a text file that is not UTF-8.
    threads : int, optional
        The maximum thread count. By default, all the cores that the process may use.

    Returns
    -------
    Dataset
        The values, the sample table and the annotations.

    Examples
    --------
    >>> import gpuscore as gs
    >>> gs.simulate(genes=100, samples=8).data.values.to_csv("expression.csv")
    >>> gs.read("expression.csv").values.shape
    (100, 8)
    """
    source = path if is_anndata(path) else checked_path("path", path)
    table_path, table = None if samples is None else checked_path("samples", samples), None
    tree_path = None if tree is None else checked_path("tree", tree)
    suffix = source.suffix.lower() if isinstance(source, Path) else ".h5ad"
    check_encoding(encoding)
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    for name, value, suffixes in (("sheet", sheet, WORKBOOK_SUFFIXES), ("layer", layer, (".h5ad",))):
        if value is not None and not (isinstance(value, str) and suffix in suffixes):
            raise InputError(f"There is no {name} {value!r}: {name} must be a name, in a {suffixes[0]} file.")
    with using_threads(threads):
        if table_path is not None and not get_uncompressed_name(table_path).endswith(".cls"):
            table = sample_table.read_text_table(table_path, encoding, 10 * MOST_SAMPLES, allow_trimmed=True)
        if suffix == ".h5ad":
            data = single_cell.read_anndata(source, layer)
        elif suffix in (".h5", ".hdf5"):
            data = single_cell.read_10x_h5(source)
        elif os.path.isdir(source) or get_uncompressed_name(source).endswith(".mtx"):
            data = single_cell.read_matrix_market(source, encoding)
        else:
            data = _read_table(source, table, sheet, decimal, encoding)
    if tree_path is None and data.format == "CDT" and source.with_suffix(".gtr").is_file():
        tree_path = source.with_suffix(".gtr")
    if tree_path is not None:
        data = replace(data, tree=read_gtr(tree_path, data.genes, encoding))
    if table is not None:
        data, fields = sample_table.match_table(data, table)
        variables, notes = sample_table.parse_variables(fields, table.path, table.separator, decimal)
    elif table_path is not None:
        variables, notes = sample_table.read_cls(table_path, encoding, data.samples.index)
    else:
        if data.format == "table":
            check_sample_columns(source, data.values.columns.tolist(), data.values.to_numpy())
        return data
    own_variables = data.samples.loc[:, ~data.samples.columns.isin(variables.columns)]
    return replace(data, samples=pd.concat([variables, own_variables], axis=1), notes=(*data.notes, *notes))


def _read_table(
    path: Path, table: sample_table.TextTable | None, sheet: str | None, decimal: str | None, encoding: str | None
) -> Dataset:
    with open_grid(path, encoding, sheet) as grid:
        id_candidates = sample_table.list_id_candidates(table) if table else []
        layout = find_special_layout(grid) or find_plain_layout(grid, id_candidates)
        head, layout.allow_thousands = grid.get_head(layout.start), decimal is not None
        fields = (row.get(column) for row in head for column in layout.numeric if column not in layout.excluded)
        source = f"{path}, from line {head[0].line}" if head else path
        layout.decimal = decimal or find_decimal_mark(fields, grid.separator, source)
        values, text = read_body(grid, layout)
    labels = pd.Index([layout.titles[column] for column in layout.numeric])
    titles = [layout.titles[column] or f"column {column + 1}" for column in layout.text]
    genes = annotate_intervals(pd.DataFrame(dict(enumerate(text))).set_axis(titles, axis=1), path)
    ids, genes = pd.Index(genes.iloc[:, 0]), genes.iloc[:, 1:]
    if layout.format.startswith("table") and text[1:] and 2 * ids.nunique() <= len(ids) > 3:
        check_is_wide(path, labels)
    variables = pd.DataFrame(layout.variables, index=labels, dtype=object)
    if layout.is_transposed:
        values, ids, labels, variables, genes = values.T, labels, ids, genes.set_axis(ids), pd.DataFrame(index=labels)
    variables, notes = sample_table.parse_variables(variables.rename_axis("sample"), path, decimal=decimal)
    frame = pd.DataFrame(values, index=ids.rename("id"), columns=labels.rename(None), copy=False)
    data = Dataset(frame, variables, genes.set_axis(frame.index), None, layout.format, (*layout.notes, *notes))
    return data if layout.format == "CDT" else drop_non_gene_rows(data, path)  # A CDT's tree needs every row.
