"""AnnData, and the sparse matrices of 10x Genomics: its HDF5 file, and Matrix Market files with their ids beside."""

import importlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from gpuscore._util.arrays import to_host
from gpuscore._util.errors import InputError, listing
from gpuscore._util.limits import check_size
from gpuscore.io.clusters import iter_tsv_rows
from gpuscore.io.files import open_decompressed, translate_errors
from gpuscore.io.paths import get_uncompressed_name, is_system_file
from gpuscore.model.anndata import anndata_values, dense, recorded_log_base
from gpuscore.model.matrix import Dataset

_MAX_HEADER_BYTES, _MAX_ENTRY_BYTES = 2**20, 80


def _import_package(name: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"Reading {path} needs the {name} package. Install it with: pip install {name}") from error


@contextmanager
def open_h5ad(path: Path) -> Iterator[Any]:
    """Yield the AnnData, whose matrix is read on demand. Warnings about files of older versions are suppressed."""
    with warnings.catch_warnings(action="ignore"):
        with translate_errors(path, "an AnnData file", KeyError, TypeError, ValueError):
            data = _import_package("anndata", path).read_h5ad(path, backed="r")
        with closing(data.file):
            yield data


def read_anndata(source: Any, layer: str | None) -> Dataset:
    """`source` is a path or an AnnData object."""
    with open_h5ad(source) if isinstance(source, Path) else nullcontext(source) as data:
        check_size(name := source if isinstance(source, Path) else "The AnnData", data.n_vars, data.n_obs)
        array = to_host(dense(anndata_values(data, layer, name)))
        values = pd.DataFrame(array, data.var_names, data.obs_names, copy=False)
        log_base = recorded_log_base(data, layer)
        return Dataset(values, data.obs.copy(), data.var.copy(), format="AnnData", log_base=log_base)


def read_10x_h5(path: Path) -> Dataset:
    from scipy import sparse

    expected = "a 10x matrix of one genome (convert other HDF5 files to .h5ad)"
    errors = KeyError, TypeError, ValueError, AttributeError
    with translate_errors(path, expected, *errors), _import_package("h5py", path).File(path, "r") as file:
        # Before version 3, Cell Ranger named the group after the genome.
        (group,) = [file["matrix"]] if "matrix" in file else file.values()
        check_size(path, *(shape := tuple(map(int, group["shape"]))))
        matrix = sparse.csc_array(tuple(group[key][:] for key in ("data", "indices", "indptr")), shape=shape)
        matrix.check_format()
        keys = ["features/id", "features/name", "features/feature_type", "genes", "gene_names"]
        features = list(zip(*(group[key].asstr("utf-8")[:] for key in keys if key in group), strict=True))
        return _build_dataset(path, matrix, features, list(group["barcodes"].asstr("utf-8")[:]), "10x HDF5")


def read_matrix_market(path: Path, encoding: str | None) -> Dataset:
    """`path` is the matrix, or its directory."""
    from scipy import sparse
    from scipy.io import mminfo, mmread

    if path.is_dir():
        if len(matrices := _find_files(path, r".*\.mtx")) != 1:
            raise InputError(f"{path} is a folder, and not one with a single 10x matrix (.mtx). Name a file in it.")
        path = matrices[0]
    with open_decompressed(path) as (_, stream), translate_errors(path, "Matrix Market", ValueError, OverflowError):
        *shape, entry_count, storage, field, _ = mminfo(io.BytesIO(header := stream.read(_MAX_HEADER_BYTES)))
        features, barcodes = (_read_ids(path, kind, encoding) for kind in ("features|genes", "barcodes"))
        check_size(path, len(features), len(barcodes))
        check_size(path, max(shape), min(shape), text_bytes=16 * entry_count)
        # SciPy truncates decimals under an integer banner, and ignores the rest of a line after a value.
        content = re.sub(rb"(?i)\A(.*?)\S*integer", rb"\1real", header) + stream.read(_MAX_ENTRY_BYTES * entry_count)
        expected = 2 * (storage == "coordinate") + (field != "pattern")
        # Check the first entries, and the last ones that have a decimal comma or a Fortran exponent.
        starts = [content.rfind(b"\n", 0, offset) + 1 for offset in map(content.rfind, b",Dd") if offset >= 0]
        lines = [header[: header.rfind(b"\n", 0, 2**16)], *(content[i : i + 80].splitlines()[0] for i in starts)]
        entries = re.findall(rb"(?m)^[^%\s].*", b"\n".join(lines))[1:]
        bad = [line for line in entries if len(line.split()) != expected or re.search(b"[,Dd]", line)]
        if field != "complex" and bad:
            raise ValueError(
                f"the entry {bad[0].decode().strip()!r} should have {expected} fields, and no decimal comma or D "
                "exponent. Of several values per entry, as in STARsolo's Velocyto output, keep one"
            )
        matrix = sparse.coo_array(mmread(io.BytesIO(content), spmatrix=False))
    if matrix.shape != (len(features), len(barcodes)) and matrix.shape == (len(barcodes), len(features)):
        matrix = matrix.T
    return _build_dataset(path, matrix, features, [fields[0] for fields in barcodes], "Matrix Market")


def _find_files(directory: Path, pattern: str) -> list[Path]:
    paths = (path for path in sorted(directory.glob("*")) if not is_system_file(path.name))
    return [path for path in paths if re.fullmatch(pattern, get_uncompressed_name(path))]


def _read_ids(matrix_path: Path, kind: str, encoding: str | None) -> list[list[str]]:
    """Read the file of this `kind` whose name has the matrix's prefix."""
    prefix = re.sub(r"[._-]?(matrix)?\.mtx$", "", get_uncompressed_name(matrix_path))
    if not (paths := _find_files(matrix_path.parent, rf"{re.escape(prefix)}[._-]?({kind})\.(tsv|txt)")):
        name = f"{prefix and prefix + '_'}{kind.partition('|')[0]}.tsv"
        raise InputError(f"{matrix_path} is a Matrix Market file, which holds no ids. Put {name} beside it.")
    return [[field.strip('"') for field in fields] for _, fields in iter_tsv_rows(paths[0], encoding)]


def _build_dataset(path: Path, matrix: Any, features: list[Any], barcodes: list[str], format: str) -> Dataset:
    if matrix.shape != (len(features), len(barcodes)) or not min(matrix.shape) or matrix.dtype.kind == "c":
        raise InputError(
            f"{path} is a sparse matrix of {matrix.shape[0]:,} x {matrix.shape[1]:,} ({matrix.dtype}), but comes with "
            f"{len(features):,} features and {len(barcodes):,} barcodes. Check that they belong together, and that "
            "the lists have no header."
        )
    genes = pd.DataFrame(features).iloc[:, :3].fillna("")
    genes = genes.set_axis(["id", "name", "feature_type"][: genes.shape[1]], axis=1).set_index("id")
    kinds = list(dict.fromkeys(genes.get("feature_type", [])))
    notes = [f"Kept features of several types, which may be on different scales: {listing(kinds)}."] * (len(kinds) > 1)
    values = pd.DataFrame(matrix.astype(float).toarray(), genes.index, barcodes, copy=False)
    return Dataset(values, pd.DataFrame(index=values.columns.rename("sample")), genes, None, format, tuple(notes))
