"""Every reader and writer."""

import gzip
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from benchmarks.common import seconds
from benchmarks.conftest import in_fresh_process, report


def with_header(study, path, header, footer=b""):
    with path.open("wb") as file, study.files[0].open("rb") as text:
        file.write(header)
        shutil.copyfileobj(text, file)
        file.write(footer)


def write_gzip(study, path):
    path.write_bytes(gzip.compress(study.files[0].read_bytes(), 1))


def write_gct(study, path):
    lines = (line.replace(b"\t", b"\tna\t", 1) for line in study.files[0].read_bytes().splitlines(keepends=True))
    path.write_bytes(f"#1.2\n{study.genes}\t{study.samples}\n".encode() + b"".join(lines))


def write_geo(study, path):
    header = b'!Series_title\t"Simulated"\n!series_matrix_table_begin\n'
    with_header(study, path, header, b"!series_matrix_table_end\n")


def write_excel(study, path):
    if study.large:
        pytest.skip("too large for a workbook")
    study.data.values.round(4).to_excel(path, engine="xlsxwriter")


def write_h5ad(study, path):
    pytest.importorskip("anndata").AnnData(study.data.values.T).write_h5ad(path)


FORMATS = {
    "x.csv": lambda study, path: path.write_bytes(study.files[0].read_bytes().replace(b"\t", b",")),
    "x.tsv.gz": write_gzip,
    "x.gct": write_gct,
    "x_series_matrix.txt": write_geo,
    "x.xlsx": write_excel,
    "x.parquet": lambda study, path: study.data.values.to_parquet(path),
    "x.h5ad": write_h5ad,
}


def test_text(study):
    ours, peer = partial(gs.read, study.files[0]), partial(pd.read_csv, study.files[0], sep="\t", index_col=0)
    # In turns, since the cost of fresh memory drifts by as much as the reading takes.
    turns = np.array([[seconds(each, 1, warm=False) for each in (ours, peer)] for _ in range(5)])
    report("files", "Reading `x.tsv`", study.shape, np.median(turns[:, 0]))
    if study.shape != "small":
        report(
            "files", "Times as fast as `pandas.read_csv`", study.shape, np.median(turns[:, 1] / turns[:, 0]), least=2
        )
    if study.large:
        peak = in_fresh_process("", f"gs.read({str(study.files[0])!r})")[1]
        report(
            "files",
            "The process's peak memory over the matrix's size",
            study.shape,
            peak / (study.data.values.size * 8e-6),
            most=3,
        )


@pytest.mark.parametrize("name", FORMATS)
def test_reader(name, study, timed):
    path = study.folder / name
    FORMATS[name](study, path)
    report("files", f"Reading `{name}`", study.shape, timed(partial(gs.read, path), study.large))
    path.unlink()


@pytest.mark.parametrize("name", ["save", "load", "to_excel", "to_gmt", "to_treeview"])
def test_writer(name, study, timed):
    result = gs.load(study.saved_tree)
    call = partial(gs.load, study.saved_tree) if name == "load" else partial(getattr(result, name), study.folder / name)
    report("files", f"`{name}`", study.shape, timed(call, study.large), most=2 if name == "save" else None)
