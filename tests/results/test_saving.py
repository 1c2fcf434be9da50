"""Saving and loading results."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuscore as gs
from tests.helpers import DESIGNS, make_study

IDS = ["NA", "007", "1e5", "1-Mar", "a b", "=1+1", "007"]


def assert_same_result(loaded, result):
    assert type(loaded) is type(result) and str(loaded) == str(result)
    for field in dataclasses.fields(result):
        got, wanted = getattr(loaded, field.name), getattr(result, field.name)
        if isinstance(wanted, pd.DataFrame):
            pd.testing.assert_frame_equal(got, wanted, check_exact=True)
        elif isinstance(wanted, gs.Tree):
            assert got.metric == wanted.metric and got.ids.equals(wanted.ids)
            assert_array_equal(got.linkage, wanted.linkage)
        else:
            assert_array_equal(got, wanted)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_a_result_comes_back_whole(analysis, design, tmp_path):
    x, response = make_study(design)
    x.index = [*IDS, "tab\there", 'quo"te', "é\n", "", *x.index[11:]]
    x.iloc[3] = 0
    result = analysis(x, response, permutations=50)
    assert_same_result(gs.load(result.save(tmp_path / "a" / "b")), result)
    text = pd.read_csv(tmp_path / "a/b/genes.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert text["id"].tolist() == [f"'{gene}" if gene == "=1+1" else gene for gene in x.index]


@pytest.mark.parametrize(
    "run",
    [
        lambda x, labels: gs.sam(x.to_numpy(), gs.TwoClass(labels.to_numpy()), min_fold_change=np.float32(1.5)),
        lambda x, labels: gs.sam(x, gs.TwoClass(labels.astype("category")), seed=np.int64(3)),
        lambda x, labels: gs.cat_score(x, gs.TwoClass(labels), permutations=20, clusters=np.arange(len(x)) % 9),
        lambda x, labels: gs.cat_score(x, gs.TwoClass(labels), permutations=0, unequal_variances=True),
        lambda x, labels: gs.car_score(x, gs.Quantitative(x.iloc[0]), permutations=20),
        lambda x, labels: gs.cluster_score(x, gs.TwoClass(labels == "control"), clusters=np.arange(len(x)) % 9),
    ],
)
def test_other_kinds_of_result_come_back_whole(run, tmp_path):
    x, response = make_study("two_class")
    result = run(x, response.labels)
    assert_same_result(gs.load(result.save(tmp_path / "out")), result)


@pytest.mark.parametrize("name", ["cluster", "sam", "cat"])
def test_format_1_still_opens(name):
    """These folders were written by the first release, and must never be rewritten."""
    folder = Path(__file__).parents[1] / "saved" / f"format_1_{name}"
    result = gs.load(folder)
    text = pd.read_csv(folder / "genes.tsv", sep="\t", index_col=0)
    assert result.genes.index.tolist() == text.index.tolist() and result.genes.columns.tolist() == text.columns.tolist()
    np.testing.assert_allclose(result.genes.drop(columns="note").astype(float), text.drop(columns="note").astype(float))
    assert result.significant().index.tolist() == pd.read_csv(folder / "significant.tsv", sep="\t")["id"].tolist()
    assert result.values.shape == (29, 12) and "control" in str(result)


def test_a_screen_of_format_1_still_opens():
    folder = Path(__file__).parents[1] / "saved" / "format_1_screen"
    many, text = gs.load(folder), pd.read_csv(folder / "table.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(many.table[["score", "q_value", "q_own"]], text[["score", "q_value", "q_own"]])
    assert list(many.results) == ["class", "model"] and many.results["model"].tree.linkage.shape == (19, 4)


@pytest.mark.parametrize("name", ["sets", "regions"])
def test_sets_and_regions_of_format_1_still_open(name):
    folder = Path(__file__).parents[1] / "saved" / f"format_1_{name}"
    result, text = gs.load(folder), pd.read_csv(folder / f"{name}.tsv", sep="\t", index_col=0)
    columns = ["size", "score", "q_value", "true_discoveries"]
    table = result.sets if name == "sets" else result.regions()
    assert len(text)
    np.testing.assert_allclose(table.loc[text.index, columns].astype(float), text[columns])


def test_saving_never_loses_anything(tmp_path, monkeypatch):
    first, second = (analysis(*make_study("two_class"), permutations=9) for analysis in (gs.cluster_score, gs.sam))
    out = first.save(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", lambda *_, **__: Path("/dev/full").write_text("x"))
        with pytest.raises(gs.InputError, match="Cannot write"):
            second.save(out)
    assert_same_result(gs.load(out), first)
    second.save(out)
    assert not (out / "clusters.tsv").exists() and list(tmp_path.iterdir()) == [out]
    (out / "notes.txt").write_text("mine")
    for target, message in ((out, "'notes.txt'"), (tmp_path, "'out'"), (out / "notes.txt", "is a file")):
        with pytest.raises(gs.InputError, match=message):
            first.save(target)
    assert (out / "notes.txt").read_text() == "mine"


def test_a_folder_that_cannot_be_loaded_says_why(tmp_path):
    with pytest.raises(gs.InputError, match="not a saved result"):
        gs.load(tmp_path)
    out = gs.sam(*make_study("two_class"), permutations=9).save(tmp_path / "out")
    (out / "arrays.npz").write_bytes((out / "arrays.npz").read_bytes()[:999])
    with pytest.raises(gs.InputError, match="damaged"):
        gs.load(out)
    (out / "run.json").write_text(json.dumps(json.loads((out / "run.json").read_text()) | {"format_version": 99}))
    with pytest.raises(gs.InputError, match="Upgrade"):
        gs.load(out)
