"""Compressed and sparse files, sets of genes, and what is not a table at all."""

import bz2
import gzip
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

import gpuscore as gs
from gpuscore._util import limits
from gpuscore.io import sources
from tests.tables import NAMES, TABLE, X, assert_study, notes, read, tsv, write

TEXT = tsv(X).encode()
SPARSE = X.where(X > 500, 0)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip", "tar.gz"])
def test_compressed_files_whole_and_cut_off(ending):
    X.to_csv(matrix := Path(f"x.csv.{ending}"))
    TABLE.to_csv(table := f"s.csv.{ending}")
    assert_study(gs.read(matrix, samples=table), X, TABLE)
    with pytest.raises(gs.InputError, match=r"Cannot (read|open)"):
        gs.read(write(matrix, matrix.read_bytes()[:-120]))


def test_an_archive_of_several_files():
    with tarfile.open("study.tar.gz", "w:gz") as archive:
        archive.add(write("x.tsv", X))
        archive.add(write("s.tsv", TABLE))
    with pytest.raises(gs.InputError, match=r"archive.*'x.tsv', 's.tsv'.*Unpack"):
        gs.read("study.tar.gz")


def test_text_named_as_a_workbook():
    assert_study(gs.read(write("x.xls", X)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.tsv.gz", b"version https://git-lfs.github.com/spec/v1\nsize 5\n", "Git LFS pointer"),
        ("x.h5ad", b"/annex/objects/MD5E-s5--0a.h5ad\n", "git-annex pointer"),
        ("x.xls", b"\n<!DOCTYPE html><p>Not found, sorry", "web page"),
        ("x.rds", gzip.compress(b"X\n\0\0\0\3", mtime=0), "R data"),
        ("x.CEL.gz", gzip.compress(b";\1", mtime=0), "raw data"),
        ("x.txt", gzip.compress(TEXT), "gzip.*add .gz"),
        ("x.txt.gz", bz2.compress(TEXT), "bzip2"),
        ("x.txt.gz", gzip.compress(gzip.compress(TEXT)), "gzip. Unpack"),
        ("x.loom", b"\x89HDF\r\n", "HDF5.*h5ad"),
        ("x.mtx", b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1\n", "no ids.*x_features.tsv"),
    ],
)
def test_what_is_not_a_table_is_named(name, content, message):
    with pytest.raises(gs.InputError, match=message):
        gs.read(write(name, content))


def test_one_encoding_serves_both_files():
    with pytest.raises(gs.InputError, match=r"s\.txt is not utf-16.*same encoding"):
        read(tsv(X).encode("utf-16"), TABLE, encoding="utf-16")


@pytest.mark.parametrize(("start", "turned"), [("", False), ("GSM1_", True)])
def test_matrix_market(start, turned):
    io.mmwrite("plain.mtx", sparse.coo_array(SPARSE.T if turned else SPARSE))
    Path("cells").mkdir()
    content = Path("plain.mtx").read_bytes()
    matrix = write(f"cells/{start}matrix.mtx.gz", gzip.compress(content))
    features = "".join(f"{gene}\t{gene.lower()}\t{'Peaks' if gene == 'G1' else 'Genes'}\n" for gene in X.index)
    write(f"cells/{start}features.tsv.gz", gzip.compress(features.encode()))
    write(f"cells/{start}barcodes.tsv", "\n".join(NAMES))
    for path in (matrix, "cells"):
        data = gs.read(path, samples=write("s.tsv", TABLE[::-1]))
        assert_study(data, SPARSE, TABLE)
        assert data.genes["name"].tolist() == X.index.str.lower().tolist() and "'Genes', 'Peaks'" in notes(data)
    write(f"cells/{start}barcodes.tsv", "\n".join(NAMES[1:]))
    with pytest.raises(gs.InputError, match="12 features and 5 barcodes"):
        gs.read(matrix)
    with pytest.raises(gs.InputError, match=r"Cannot read.*Matrix Market"):
        gs.read(write(matrix, gzip.compress(content[:-30])))


@pytest.mark.parametrize(("group", "ids"), [("matrix", "features/id"), ("GRCh38", "genes")])
def test_10x_hdf5(group, ids):
    h5py, stored = pytest.importorskip("h5py"), sparse.csc_array(SPARSE)
    with h5py.File("x.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"{group}/{part}"] = getattr(stored, part)
        file[f"{group}/{ids}"], file[f"{group}/barcodes"] = np.array(X.index, "S"), np.array(NAMES, "S")
    assert_study(gs.read("x.h5"), SPARSE)
    with h5py.File("x.h5", "a") as file:
        del file[f"{group}/indptr"]
    with pytest.raises(gs.InputError, match=r"as a 10x matrix.*indptr"):
        gs.read("x.h5")


def test_a_sparse_matrix_scores_as_a_dense_one():
    values, response = np.log1p(SPARSE.to_numpy()), gs.TwoClass(TABLE["arm"].tolist())
    dense, packed = (gs.sam(x, response, backend="numpy").genes["score"] for x in (values, sparse.coo_array(values)))
    assert_array_equal(packed, dense)
    with pytest.raises(gs.InputError, match="limits are"):
        gs.sam(sparse.coo_array((10**7, 6)), response)


SETS = {"A": ["TP53", "MDM2", "ATM"], "B": ["ATM", "TP53", "ATR", "CHEK1"], "C": ["MDM2", "MYC", "ATM"]}


def gmt(description, sets=SETS):
    return "".join(f"{name}\t{description}" + "\t".join(genes) + "\n" for name, genes in sets.items())


def test_sets_under_other_names_and_twice():
    assert gs.read_clusters(write("sets.txt", gmt("\t"))) == SETS
    assert gs.read_clusters(write("sets.gmt", 2 * gmt("na\t"))) == SETS


def test_labels_whose_ids_are_not_first():
    labels = gs.read_clusters(write("modules.csv", ",gene,module\n1,TP53,blue\n2,ATM,unknown\n3,MYC,red\n"))
    assert labels["module"].to_dict() == {"TP53": "blue", "ATM": "unknown", "MYC": "red"}
    labels = gs.read_clusters(write("modules.csv", "module,gene\nred,TP53\nred,ATM\nred,MYC\n"))
    assert labels.index.tolist() == ["TP53", "ATM", "MYC"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sets.gmt", gmt(""), "description.*'TP53'"),
        ("sets.gmt", gmt("", {"A": ["ENSG0001", "ENSG0002"], "B": ["ENSG0003", "ENSG0004"]}), "description"),
        ("sets.gmt", gmt("na\t") + "B\tna\tKRAS\n", "line 4.*'B'"),
        ("sets.txt", gmt("about it\t"), r"\.gmt"),
        ("modules.txt", "TP53\tblue\nATM\tblue\nMYC\tred\n", "no header"),
    ],
)
def test_unclear_clusters_are_refused(name, content, message):
    with pytest.raises(gs.InputError, match=message):
        gs.read_clusters(write(name, content))


@pytest.mark.parametrize("reader", [gs.read, gs.read_clusters, lambda path: gs.read(write("x.tsv", X), samples=path)])
@pytest.mark.parametrize(
    ("line", "message"), [(b"\n", "blank lines"), (b"g" * 9999 + b"\t1" * 6 + b"\n", "unpacks to")]
)
def test_endless_filler_is_refused(reader, line, message, monkeypatch):
    monkeypatch.setattr(limits, "_MOST_BLANK_LINES", 999)
    monkeypatch.setattr(limits, "_MOST_FILLER", 4_000_000)
    with pytest.raises(gs.InputError, match=message):
        reader(write("x.tsv.gz", gzip.compress(TEXT) + gzip.compress(line * 1000) * 3))


def test_endless_short_lines_are_refused_early():
    with pytest.raises(gs.InputError, match=r"line 37\d\d\d: 1 fields"):
        read(tsv(X) + tsv(X, header=False) * 30 + "# and so on\n" * 60_000)


def test_a_compressed_file_is_not_judged_by_its_first_rows(monkeypatch):
    monkeypatch.setattr(limits, "MOST_GENES", 50_000)
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 100_000)
    values = np.random.default_rng(0).integers(10**9, size=(20_000, 2)) * (np.arange(20_000) > 15_000)[:, None]
    content = "id\ta\tb\n" + "".join(f"g\t{a}\t{b}\n" for a, b in values)
    assert_array_equal(gs.read(write("x.tsv.gz", gzip.compress(content.encode()))).values, values)


BAD_PATHS = [None, 3, b"x.tsv", "", "a\0b", "x" * 999, ".", "absent", "~nobody-at-all/x", "https://example.org/x", X]


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: value} for name in ("path", "samples", "tree") for value in BAD_PATHS[name != "path" :]),
        *({name: value} for name in ("sheet", "layer", "decimal", "encoding", "threads") for value in (0, "?", [1])),
        *({"path": f"absent.{ending}"} for ending in ("xlsx", "parquet", "h5ad", "h5", "mtx", "zip")),
        {"encoding": "hex"},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_bad_arguments(arguments):
    with pytest.raises(gs.InputError):
        gs.read(**{"path": write("x.tsv", X), **arguments})
    if arguments.keys() <= {"path", "encoding"}:
        with pytest.raises(gs.InputError):
            gs.read_clusters(**{"path": write("sets.gmt", gmt("na\t")), **arguments})


def test_zip_written_by_macos_finder():
    with zipfile.ZipFile("x.zip", "w") as archive:
        archive.mkdir("study")
        archive.writestr("study/x.tsv", TEXT)
        archive.writestr("__MACOSX/study/._x.tsv", b"\0\5\26\7")
    assert_study(gs.read("x.zip"))


@pytest.mark.slow
def test_compressed_table_of_many_blocks_matches_its_values():
    values = np.random.default_rng(0).integers(0, 10_000, size=(200_000, 100))
    table = pd.DataFrame(values).add_prefix("s").rename(index="g{}".format)
    table.to_csv("x.tsv.gz", sep="\t", index_label="gene", compression={"method": "gzip", "compresslevel": 1})
    data = gs.read("x.tsv.gz")
    assert_array_equal(data.values, values)
    assert_array_equal(data.values.index, table.index)


def write_10x(field, entry):
    for name, content in {"features.tsv": "g1\ng2\n", "barcodes.tsv": "a\nb\n", "._matrix.mtx": b"\0\5\26\7"}.items():
        write(name, content)
    write("matrix.mtx", f"%%MatrixMarket matrix coordinate {field} general\n2 2 2\n1 1 {entry}\n2 2 {entry}\n")
    return "."


@pytest.mark.parametrize("field", ["integer", "unsigned-integer", "\tinteger\t"])
@pytest.mark.parametrize("entry", ["2.75", "1e3", "7"])
def test_matrix_market_values_are_not_truncated(field, entry):
    assert_array_equal(gs.read(write_10x(field, entry)).values, float(entry) * np.eye(2))


@pytest.mark.parametrize(("field", "entry"), [("integer", "5 7 2"), ("real", "2,75"), ("pattern", "5")])
def test_matrix_market_entries_with_unread_text_are_refused(field, entry):
    with pytest.raises(gs.InputError, match=f"'1 1 {entry}' should have"):
        gs.read(write_10x(field, entry))


@pytest.mark.parametrize("entry", ["2,75", "2.75D+02"])
def test_matrix_market_checks_the_last_of_many_entries(entry):
    write_10x("real", 1)
    entries = "1 1 1\n" * 20_000 + f"2 2 {entry}\n"
    write("matrix.mtx", f"%%MatrixMarket matrix coordinate real general\n% Donor 1, day 2\n2 2 20001\n{entries}")
    with pytest.raises(gs.InputError, match=r"'2 2 2.75.*should have"):
        gs.read(".")


def test_integer_ids_may_follow_the_samples():
    ids = pd.Index(7 * np.arange(12), name="EntrezID")
    write("x.csv", X.assign(EntrezID=ids).to_csv(index=False))
    assert_study(gs.read("x.csv"), X.set_axis(ids.astype(str)))


@pytest.mark.parametrize("index", [pd.RangeIndex(1, 13, name="ID_REF"), pd.RangeIndex(12)])
def test_parquet_range_index_holds_the_ids(index):
    X.set_axis(index).to_parquet("x.parquet")
    assert_study(gs.read("x.parquet"), X.set_axis(index.astype(str)))


def test_parquet_ids_may_be_an_integer_column():
    X.set_axis(ids := pd.Index(7 * np.arange(12), name="egid")).reset_index().to_parquet("x.parquet")
    assert_study(gs.read("x.parquet"), X.set_axis(ids.astype(str)))


def test_parquet_list_column_is_an_annotation():
    X.assign(synonyms=[["a", "b"], None, []] * 4).to_parquet("x.parquet")
    assert_study(data := gs.read("x.parquet"))
    assert data.genes["synonyms"].tolist() == ["a;b", "", ""] * 4


def test_cluster_labels_stay_distinct():
    labels = gs.read_clusters(write("modules.csv", "gene,tree,case\ng1,1.1,A\ng2,1.10,a\ng3,1.2,b\n"))
    assert labels.nunique().tolist() == [3, 3]


def test_only_a_tar_suffix_marks_a_tar_archive():
    assert_study(gs.read(write("hiv.tar.tsv", X)))
    with tarfile.open("x.tgz", "w:gz") as archive:
        archive.add("hiv.tar.tsv")
    assert_study(gs.read("x.tgz"))
