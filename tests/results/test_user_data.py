"""Saved results and reports neither destroy nor disclose the user's data."""

import json
import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from gpuscore.figures.overview import checks

STUDY = gs.simulate(40, 12, modules=2, module_size=5, effect=4)
SAVED = Path(__file__).parents[1] / "saved"


@cache
def get_result():
    return gs.cluster_score(STUDY.data, STUDY.response, permutations=50)


@pytest.mark.parametrize("name", ["significant.tsv", "summary.txt", "tables.xlsx", "modules.gmt"])
def test_save_refuses_to_replace_an_edited_file(name, tmp_path):
    path = get_result().save(tmp_path / "out", export=["xlsx", "gmt"]) / name
    times, edited = (path.stat().st_atime_ns, path.stat().st_mtime_ns), b"#" + path.read_bytes()[1:]
    path.write_bytes(edited)
    os.utime(path, ns=times)
    with pytest.raises(gs.InputError, match=f"edited.*{name}"):
        get_result().save(path.parent)
    assert path.read_bytes() == edited
    path.unlink()
    assert gs.load(get_result().save(path.parent)).run == get_result().run


def test_save_replaces_touched_files(tmp_path):
    output_directory = get_result().save(tmp_path / "out")
    os.utime(output_directory / "genes.tsv", (2**31, 2**31))
    get_result().save(output_directory, fdr=0.2)
    assert json.loads((output_directory / "run.json").read_text())["fdr"] == 0.2


def test_edits_without_checksums_are_found_by_mtime(tmp_path):
    output_directory = shutil.copytree(SAVED / "format_1_sam", tmp_path / "out")
    for path in output_directory.iterdir():
        os.utime(path, (1e9, 1e9 + 60 * (path.name == "genes.tsv")))
    with pytest.raises(gs.InputError, match=r"saved: 'genes\.tsv'\."):
        get_result().save(output_directory)
    (output_directory / "genes.tsv").unlink()
    assert isinstance(gs.load(get_result().save(output_directory)), gs.ClusterResult)


def test_saved_text_is_not_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "-1.5", "-", "a=b"]
    expected = [f"'{text}" for text in texts[:5]] + texts[5:]
    values = STUDY.data.values.set_axis(texts * 5).rename(columns={STUDY.data.values.columns[0]: "=B1"})
    data = gs.Dataset(values, pd.DataFrame(index=values.columns), pd.DataFrame({"=title": values.index}, values.index))
    output_directory = gs.sam(data, gs.TwoClass(["+/+", "-/-"] * 6), permutations=20).save(tmp_path / "out")
    genes = pd.read_csv(output_directory / "genes.tsv", sep="\t")
    assert genes["id"].tolist() == genes["'=title"].tolist() == expected * 5
    assert "\n'=B1\t'+/+" in (output_directory / "samples.tsv").read_text()
    assert gs.load(output_directory).genes.index.tolist() == texts * 5


def test_report_omits_sample_columns_that_the_call_did_not_name(tmp_path):
    STUDY.data.values.to_csv(tmp_path / "x.csv")
    table = STUDY.data.samples.assign(batch=np.resize(["Lab_a", "lab_A", "Lab_b"], 12))
    table.to_csv(tmp_path / "samples.csv")
    data = gs.read(tmp_path / "x.csv", samples=tmp_path / "samples.csv")
    for covariates in (None, "batch"):
        result = gs.sam(data, gs.TwoClass("class", covariates=covariates), permutations=20)
        assert ("lab_a" in result.report(tmp_path / "report.html").read_text().lower()) == bool(covariates)
        assert any("batch" in chart.title for chart in checks(result)[0]) == bool(covariates)


def test_result_of_version_0_2_loads_and_reports_its_second_null(tmp_path):
    result = gs.load(directory := SAVED / "format_1_version_0_2")
    expected = pd.read_csv(directory / "significant.tsv", sep="\t", index_col=0)
    assert result.run["versions"]["gpuscore"] == "0.2.0" and len(expected)
    np.testing.assert_allclose(result.genes.loc[expected.index, "q_value"], expected["q_value"])
    assert result.significant().index.tolist() == expected.index.tolist()
    factor = json.loads((directory / "run.json").read_text())["guard"]["factor"]
    assert f"scores were multiplied by {factor:.2f}." in result.report(tmp_path).read_text()
