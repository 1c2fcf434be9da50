"""The field's formats: small made-up files, and the real ones where they are present."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import gpuscore as gs
from tests.conftest import shared_path

BODY = "1\t2\t3\t4\n"
SMALL = {
    "GEO series matrix": (
        f'!Series_summary\t"{"Long. " * 30_000}"\n!Sample_title\t"wt 1"\t"wt 2"\t"ko 1"\t"ko 2"\n'
        '!Sample_characteristics_ch1\t"age: 5"\t"sex: f"\t"age: NA"\t"age: 7"\n'
        '!Sample_characteristics_ch1\t"sex: m"\t"age: 6"\t""\t"sex: m"\n'
        f'!series_matrix_table_begin\n"ID_REF"\t"a"\t"b"\t"c"\t"d"\n007\t{BODY}!series_matrix_table_end\n',
        {"age": [5, 6, None, 7], "sex": ["m", "f", None, "m"], "title_group": ["wt", "wt", "ko", "ko"]},
    ),
    "GCT 1.2": (f"#1.2\n1\t4\nName\tDescription\ta\tb\tc\td\n007\t9\t{BODY}", {}),
    "GCT 1.3": (
        f"#1.3\n1\t4\t1\t1\nid\tx\ta\tb\tc\td\ndose\tna\t1\t-666\t2\t2\n007\t9\t{BODY}",
        {"dose": [1, None, 2, 2]},
    ),
    "PCL": (f"UID\tNAME\tGWEIGHT\ta\tb\tc\td\nEWEIGHT\t\t\t1\t1\t1\t1\n007\tx\t1\t{BODY}", {}),
    "Perseus matrix": (
        "A title\na\tb\tc\td\tn\tName\n#!{Type}E\tE\tE\tE\tN\tT\n#!{C:Group}x\tx\ty\ty\t\t\n1\t2\t3\t4\t9\t007\n",
        {"Group": list("xxyy")},
    ),
    "table": (f"# featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta\tb\tc\td\n007\t1\t5\t9\t+\t4\t{BODY}", {}),
}
SAM_ROWS = {
    "1 1 2 2": {"class": [1, 1, 2, 2]},
    "1 -1 -2 2": {"class": [2, 1, 1, 2], "pair": [1, 1, 2, 2]},
    "1Block1 1Block2 2Block1 2Block2": {"class": [1, 1, 2, 2], "block": [1, 2, 1, 2]},
    "(5.5,1) (2,0) (3,1) (4,1)": {"time": [5.5, 2, 3, 4], "status": [1, 0, 1, 1]},
    "0.5 7 -2 3": {"quantity": [0.5, 7, -2, 3]},
    "1Time1Start 1Time2.5End 2Time1Start 2Time3End": {
        "class": [1, 1, 2, 2],
        "time": [1, 2.5, 1, 3],
        "course": [1, 1, 2, 2],
    },
}


@pytest.mark.parametrize(
    ("name", "text", "variables"),
    [
        *((name, *case) for name, case in SMALL.items()),
        *(
            ("SAM sheet", "\t".join(["", "", *row.split()]) + f"\n\t007\t{BODY}", found)
            for row, found in SAM_ROWS.items()
        ),
    ],
)
def test_small_files(name, text, variables, tmp_path):
    (tmp_path / "x.txt").write_text(text)
    data = gs.read(tmp_path / "x.txt")
    assert (data.format, data.values.index.tolist(), data.values.to_numpy().tolist()) == (name, ["007"], [[1, 2, 3, 4]])
    for variable, values in variables.items():
        assert data.samples[variable].to_numpy(dtype=object, na_value=None).tolist() == values


# File: shape, first id, sum of the observed values, and gaps.
REAL = {
    "geo_series_matrix/GSE42872_series_matrix.txt.gz": ((33297, 6), "7892501", 1566853, 0),
    "geo_series_matrix/GSE42872_series_matrix.txt": ((515, 6), "7892501", 25387.158, 0),
    "geo_series_matrix/GSE19161_series_matrix.txt.gz": ((658, 61), "121_at", 269210.4, 0),
    "gct_1.2/all_aml_train.gct": ((7129, 38), "AFFX-BioB-5_at", 1.727765e8, 0),
    "gct_1.2/BRCA_minimal_60x19.gct": ((60, 19), "COL1A1", 40691004, 0),
    "gct_1.3/test_p100.gct": ((96, 96), "10011_DYRK_Y321", -16065.167, 1),
    "gct_1.3/mini_gctoo_for_testing.gct": ((6, 6), "LJP007_MCF10A", 78.993081, 0),
    "gct_1.3/GSE63040.gct": ((10, 4), "XM_005248884.1_at", 326.95, 0),
    "pcl/Dunham2002.pcl": ((6694, 16), "YKR005C", 1137.09, 7983),
    "pcl/cyano.txt": ((90, 5), "sll0617", -37.759129, 0),
    "cdt_gtr/spellman.cdt": ((97, 60), "YKR091W", -187.09, 404),
    "cdt_gtr/DLim_color.cdt": ((5927, 13), "YGR100W", 463.29, 11062),
    "cdt_gtr/BRCA_minimal_60x19.cdt": ((60, 19), "TIMP3", 0, 0),
    "cdt_gtr/whitfieldCC.cdt": ((1134, 118), "IMAGE:302221", -807.21, 21501),
    "sam_excel/Survival.xlsx": ((7129, 8), "GENE1", -0.003645092, 0),
    "sam_excel/Two Class.xlsx": ((1000, 20), "g1", -186.40695, 1),
    "sam_excel/Paired Sequencing.xlsx": ((713, 58), "let-7a*", 13416891, 0),
    "r_write_table/sample_input.txt": ((500, 10), "C9orf152", 33777.833, 0),
    "featurecounts/pbpG_lpsB_counts.txt": ((3683, 9), "gene-ACX60_RS00005", 1.4817891e8, 0),
    "maxquant_perseus/perseuspy_matrix.txt": ((100, 15), "Row 1", 12.429956, 0),
    "maxquant_perseus/perseuspy_matrix3.txt": ((10, 3), "O43166-1;O43166", 4.5429986, 16),
    "maxquant_perseus/PerseusR_matrix2.txt": ((11, 14), "A0A024R6I7;A0A0G2JRN3", 1220.2, 14),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files(name):
    values, (shape, first, total, gaps) = gs.read(shared_path(f"formats/{name}")).values, REAL[name]
    assert values.shape == shape and values.index[0].startswith(first) and values.isna().to_numpy().sum() == gaps
    assert np.nansum(values) == pytest.approx(total, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("geo_series_matrix/GSE99709_series_matrix.txt.gz", "line 80.*no rows"),
        ("gct_1.2/Leukemia_hgu95av2.gct", "line 2: it declares 12,564 rows, but 500 follow"),
        ("sam_excel/result.xlsx", "workbook of results"),
        ("h5ad/anndata_v0.11.4.h5ad", "no matrix|pip install anndata"),
    ],
)
def test_real_files_that_are_refused(name, message):
    with pytest.raises(gs.InputError, match=message):
        gs.read(shared_path(f"formats/{name}"))


def test_real_protein_groups():
    path = shared_path("formats/maxquant_perseus/proteinGroups.txt")
    table = pd.read_csv(path, sep="\t", index_col=0)
    wanted = table[table["Only.identified.by.site"] != "+"].filter(like="LFQ.intensity.")
    values = gs.read(path).values
    assert values.shape == (120, 36) and values.index.tolist() == wanted.index.tolist()
    assert_array_equal(values.add_prefix("LFQ.intensity.")[wanted.columns], wanted)


def test_real_responses_trees_and_sets():
    folder = shared_path("formats")
    geo = gs.read(folder / "geo_series_matrix/GSE19161_series_matrix.txt.gz")
    assert "61 samples" in str(
        gs.sam(geo, gs.Survival(geo.samples["survival in months"], geo.samples["event indicator"]))
    )
    gct = folder / "gct_1.2/all_aml_train.gct"
    assert gs.read(gct, samples=folder / "cls/all_aml_train.cls").samples["class"].value_counts().to_dict() == {
        "ALL": 27,
        "AML": 11,
    }
    assert gs.read(gct, samples=folder / "cls/tmp.continuous.cls").samples.iloc[0].tolist() == [206, 75]
    with pytest.raises(gs.InputError, match="48 values"):
        gs.read(gct, samples=folder / "cls/Leukemia.cls")
    cdt = gs.read(folder / "cdt_gtr/spellman.cdt")
    tree = gs.cluster_score(cdt, gs.OneClass(), clusters=cdt.tree, permutations=9).tree
    assert set(cdt.genes["GID"].iloc[tree.linkage[0, :2].astype(int)]) == {"GENE9X", "GENE8X"}
    sets = [gs.read_clusters(path) for path in sorted(folder.glob("gmt/*.gmt"))]
    assert [(len(each), len(next(iter(each.values())))) for each in sets] == [(50, 200), (4, 110), (92, 6)]


@pytest.mark.parametrize(
    ("name", "shape"), [("krumsiek11", (11, 640)), ("example_anndata", (459, 200)), ("anndata_v0.7.8", (20, 30))]
)
def test_real_anndata(name, shape):
    pytest.importorskip("anndata")
    assert gs.read(shared_path(f"formats/h5ad/{name}.h5ad")).values.shape == shape


def test_anndata_in_and_out(tmp_path, monkeypatch):
    anndata, study = pytest.importorskip("anndata"), gs.simulate(60, 12)
    values = study.data.values.to_numpy()
    adata = anndata.AnnData(
        values.T, study.data.samples, study.truth[["module"]], layers={"twice": sparse.csr_matrix(2 * values.T)}
    )
    adata.write_h5ad(tmp_path / "x.h5ad")
    for source in (adata, tmp_path / "x.h5ad"):
        assert_array_equal(gs.read(source, layer="twice").values, 2 * values)
        with pytest.raises(gs.InputError, match="Its layers are 'twice'"):
            gs.read(source, layer="raw")
    result = gs.sam(adata[:, 10:], gs.TwoClass(adata.obs["class"]))
    result.to_anndata(adata)
    assert_array_equal(
        adata.var["sam_q_value"],
        [np.nan] * 10 + gs.sam(study.data.values[10:], study.response).genes["q_value"].tolist(),
    )
    adata.write_h5ad(tmp_path / "x.h5ad")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(gs.InputError, match="pip install anndata"):
        gs.read(tmp_path / "x.h5ad")


AWKWARD = st.sampled_from(["=1+1", "007", "NA", "1e5", "1-Mar", "+x", "@x", 'a"b', "a,b", "TRUE", "http://x", "#x"])
ID_LISTS = st.lists(AWKWARD | st.text("abé中-_;.'1", min_size=1, max_size=5), min_size=30, max_size=30, unique=True)


def result_with(ids, seed):
    study = gs.simulate(30, 12, modules=2, module_size=6, effect=4, seed=seed)
    return gs.cluster_score(study.data.values.set_axis(ids), study.response, permutations=99)


@given(ID_LISTS, st.integers(0, 99))
def test_tsv_and_workbook_round_trips(tmp_path_factory, ids, seed):
    result = result_with(ids, seed)
    folder = result.save(tmp_path_factory.mktemp("out"), export="xlsx")
    numbers = result.genes.drop(columns="note").astype(float)
    text = pd.read_csv(folder / "genes.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert [field[len(field) - len(gene) :] for field, gene in zip(text["id"], ids, strict=True)] == ids
    assert not text["id"].str.match(r"[=@]|[-+][^\d.]").any()
    assert_array_equal(text[numbers.columns].to_numpy(dtype=str).astype(float), numbers)
    load_workbook = pytest.importorskip("python_calamine").load_workbook
    header, *rows = (
        load_workbook(folder / "tables.xlsx").get_sheet_by_name("genes", load_merged_cells=False).to_python()
    )
    assert header == ["id", *result.genes.columns] and [row[0] for row in rows] == ids
    assert_allclose([row[1:-1] for row in rows], numbers, rtol=1e-15)


@given(ID_LISTS, st.integers(0, 99))
def test_gmt_and_treeview_round_trips(tmp_path_factory, ids, seed):
    result = result_with(ids, seed)
    folder = result.save(tmp_path_factory.mktemp("out"), export=["gmt", "cdt"], fdr=0.5)
    assert list(gs.read_clusters(folder / "modules.gmt").values()) == result.modules(0.5)["genes"].tolist() != []
    data = gs.read(folder / "tree.cdt")
    assert_array_equal(data.values.loc[ids], result.values.sub(result.values.mean(axis=1), axis=0))
    again = gs.cluster_score(data.values.loc[ids], gs.OneClass(), clusters=data.tree, permutations=1).tree
    assert_allclose(hierarchy.cophenet(again.linkage), hierarchy.cophenet(result.tree.linkage), atol=1e-15)
