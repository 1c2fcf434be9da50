"""The input matrix in one form, whatever the caller passed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, on_device
from gpuscore._util.errors import InputError, listing
from gpuscore.model.anndata import anndata_values, dense, is_anndata, is_sparse, recorded_log_base

_COLUMN_NOTE_PREFIX = "In the column "


@dataclass(frozen=True, eq=False)
class Dataset:
    """A matrix with its annotations, as `read` returns it.

    Attributes
    ----------
    values : DataFrame
        Genes × samples, indexed by gene id.
    samples : DataFrame
        One row per column of `values`, in the same order.
    genes : DataFrame
        One row per row of `values`: annotations, which are copied to the results.
    tree : Tree or None
        The dendrogram of a CDT's GTR file, for `clusters=`.
    format : str
        The format that the file was read as.
    notes : tuple of str
        What was excluded or merged in reading, which a result's summary repeats.
    log_base : float or None
        The base of the logarithms, if the file says that it holds some. NaN if the base is unknown.

    Examples
    --------
    >>> import gpuscore as gs
    >>> list(gs.simulate().data.samples)
    ['class', 'quantity', 'time', 'status']
    """

    values: pd.DataFrame
    samples: pd.DataFrame
    genes: pd.DataFrame
    tree: Any = None
    format: str = "table"
    notes: tuple[str, ...] = ()
    log_base: float | None = None

    def __repr__(self) -> str:
        genes, samples = self.values.shape
        return f"<Dataset: {genes:,} genes x {samples:,} samples; sample columns {list(self.samples.columns)}>"


@dataclass(frozen=True, eq=False)
class Matrix:
    """The caller's numbers, never written to. `samples` is None if the columns have no labels."""

    #: Sparse only until a study is planned and its subjects are pooled.
    values: Array
    ids: pd.Index
    samples: pd.Index | None
    annotations: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    log_base: float | None = None
    #: The sample table, if the matrix came with one.
    variables: pd.DataFrame | None = None

    def select_notes(self, named_columns: Iterable[object]) -> list[str]:
        """Return the reader's notes, less those that quote values of sample columns other than `named_columns`."""
        named = tuple(format_column_note(name, "") for name in named_columns)
        return [note for note in self.notes if note.startswith(named) or not note.startswith(_COLUMN_NOTE_PREFIX)]

    def densified(self) -> "Matrix":
        return replace(self, values=dense(self.values))

    def sample_names(self) -> pd.Index:
        return pd.RangeIndex(self.values.shape[1]) if self.samples is None else self.samples


def format_column_note(column: object, text: str) -> str:
    """Return a note about a sample column, which a result repeats only if the analysis names that column."""
    return f"{_COLUMN_NOTE_PREFIX}{str(column)!r}, {text}"


def label_text(label: object) -> str:
    """One spelling for a label, so that 1, 1.0 and "1" are the same sample, class or gene."""
    if isinstance(label, float | np.floating) and float(label).is_integer() and abs(float(label)) < 1e16:
        return str(int(label))
    return str(label)


def text_index(labels: Any) -> pd.Index:
    if isinstance(labels, pd.Index) and labels.inferred_type == "string":
        return labels
    return pd.Index([label_text(label) for label in labels], dtype=object)


def in_native_order(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas cannot select rows of big-endian numbers, which come from binary files."""
    swapped = [isinstance(dtype, np.dtype) and not dtype.isnative for dtype in frame.dtypes]
    if not any(swapped):
        return frame
    columns = [
        column.astype(column.dtype.newbyteorder("=")) if swap else column
        for (_, column), swap in zip(frame.items(), swapped, strict=True)
    ]
    return pd.concat(columns, axis=1)


def labels_of(index: pd.Index) -> pd.Index | None:
    unlabelled = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
    return None if unlabelled else text_index(index)


def check_unique(samples: pd.Index, where: str) -> None:
    if samples.has_duplicates:
        repeated = listing(samples[samples.duplicated()].unique())
        raise InputError(f"{where} repeats the sample ids {repeated}. Give each sample its own id.")


def match_samples(wanted: pd.Index, given: pd.Index, genes: pd.Index, where: str) -> Any:
    """The position in `given` of each sample of the matrix."""
    check_unique(wanted, "The matrix")
    check_unique(given, where)
    positions = given.get_indexer(wanted)
    if (positions >= 0).all():
        return positions
    if (positions >= 0).sum() < given.isin(text_index(genes)).sum():
        raise InputError(
            f"The matrix looks transposed: {where[0].lower() + where[1:]} names its rows, not its columns. "
            "Put genes in rows and samples in columns."
        )
    spare = given.difference(wanted, sort=False)
    raise InputError(
        f"{where} lacks the matrix's samples {listing(wanted[positions < 0])}"
        + (f", and has {listing(spare)}, which the matrix lacks" if len(spare) else "")
        + ". Make the ids agree, or remove those columns from the matrix."
    )


def numeric_values(frame: pd.DataFrame, where: str = "The matrix") -> Any:
    """The frame as a float array, or an error that points at the first cell that is not a number."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "fiub":
            continue
        cells = frame.iloc[:, position].astype(object)
        text = (pd.to_numeric(cells, errors="coerce").isna() & cells.notna()).to_numpy()
        if text.any() or dtype.kind == "c":
            row = int(text.argmax())
            raise InputError(
                f"{where} has {str(cells.iloc[row])!r} where a number belongs: gene "
                f"{str(frame.index[row])!r} (data row {row + 1}), column {str(frame.columns[position])!r}. "
                "Correct the cell, write NA if it is missing, or remove the column if it is not a sample."
            )
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in frame.dtypes):
        return frame.to_numpy()
    return frame.apply(pd.to_numeric).to_numpy(dtype=float, na_value=np.nan)


def as_matrix(x: Any, layer: str | None = None) -> Matrix:
    if is_anndata(x):
        matrix = as_matrix(anndata_values(x, layer))
        return Matrix(
            matrix.values, x.var_names, text_index(x.obs_names), x.var, (), recorded_log_base(x, layer), x.obs
        )
    if layer is not None:
        raise InputError(f"Only an AnnData has layers, so there is no layer {layer!r}. For a file, give it to `read`.")
    if isinstance(x, Matrix):
        return x
    if isinstance(x, Dataset):
        if x.genes.shape[1] and not x.genes.index.equals(x.values.index):
            raise InputError("The Dataset's genes no longer match its values. Pass data.values, or change both alike.")
        return replace(
            as_matrix(x.values), annotations=x.genes, notes=x.notes, log_base=x.log_base, variables=x.samples
        )
    if isinstance(x, np.ma.MaskedArray):
        x = np.ma.filled(x.astype(float), np.nan)
    if isinstance(x, pd.DataFrame):
        if x.index.nlevels > 1:
            raise InputError("The matrix's index has several levels. Keep the one with the gene ids.")
        matrix = Matrix(numeric_values(x), x.index, labels_of(x.columns))
    else:
        values = x if on_device(x) or is_sparse(x) else _as_array(x)
        if values.ndim != 2:
            raise InputError(
                f"The matrix must be an array or a DataFrame of genes x samples, not this {type(x).__name__} "
                f"of shape {values.shape}. For a file, call gpuscore.read first."
            )
        if values.dtype.kind not in "fiub":
            values = numeric_values(pd.DataFrame(dense(values)))
        matrix = Matrix(values, pd.RangeIndex(values.shape[0]), None)
    if not min(matrix.values.shape):
        raise InputError(f"The matrix is empty: its shape is {matrix.values.shape}.")
    return matrix


def _as_array(x: Any) -> Any:
    try:
        return np.asarray(x)
    except ValueError as error:
        raise InputError("The matrix's rows differ in length. Give every gene one value per sample.") from error
