"""Many responses at once."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.analyses import cluster_score
from gpuscore.prepare import prepared

STUDY = gs.simulate(200, 24, modules=2, module_size=15, effect=2.5).data
TABLE = STUDY.samples.assign(site=list("abc" * 8), partial=STUDY.samples["quantity"].where(np.arange(24) > 1))
VALUES = STUDY.values.mask(np.eye(200, 24, dtype=bool))
VALUES.iloc[30] = 1.0
DATA = gs.Dataset(VALUES, TABLE, STUDY.genes)
RESPONSES = {
    "class": gs.TwoClass("class"),
    "quantity": gs.Quantitative("quantity"),
    "survival": gs.Survival("time", "status"),
    "adjusted": gs.Model("~ site + quantity", test="quantity"),
    "<b>partial": gs.Quantitative("partial"),
}


@pytest.mark.parametrize(("method", "analysis"), [("sam", gs.sam), ("cluster", gs.cluster_score)])
def test_each_result_is_what_it_would_be_alone(method, analysis, backend):
    options = {"permutations": 40, "backend": backend, "center_samples": True}
    responses = dict(list(RESPONSES.items())[: 2 if backend == "cuda" else None])  # The emulator is slow.
    for name, result in gs.screen(DATA, responses, method=method, **options).results.items():
        alone = analysis(DATA, RESPONSES[name], **options)
        pd.testing.assert_frame_equal(result.genes[alone.genes.columns], alone.genes, check_exact=True)
        assert result.notes == alone.notes


def test_the_preparation_and_the_tree_are_shared_where_they_can_be():
    with (
        mock.patch.object(prepared, "fit_weights", wraps=prepared.fit_weights) as weighting,
        mock.patch.object(cluster_score, "average_linkage", wraps=cluster_score.average_linkage) as linking,
    ):
        gs.screen(DATA, RESPONSES, permutations=5)
    assert (weighting.call_count, linking.call_count) == (3, 3)


@pytest.mark.parametrize("method", ["sam", "cluster"])
def test_the_joint_rate_of_one_response_is_its_own_and_null_responses_raise_it(method):
    one = gs.screen(DATA, {"class": RESPONSES["class"]}, method=method).table
    assert_allclose(one["q_value"], one["q_own"])
    nulls = {k: gs.Quantitative(y) for k, y in enumerate(np.random.default_rng(0).standard_normal((5, 24)))}
    many = gs.screen(DATA, {"class": RESPONSES["class"], **nulls}, method=method)
    assert len(many.table) == 6 * 200 and many.table["q_value"].isna().sum() == 6
    assert many.table["q_value"].min() == pytest.approx(6 * one["q_value"].min(), rel=0.05)
    assert 15 < len(many.significant()) == many.counts().loc["class", "called"]


def test_one_class_against_the_rest():
    labels = TABLE["site"].where(np.arange(24) > 0)
    by_values = gs.screen(DATA, gs.one_vs_rest(labels, blocks="class"), method="sam")
    named = gs.Dataset(VALUES, TABLE.assign(site=labels), STUDY.genes)
    pd.testing.assert_frame_equal(
        gs.screen(named, gs.one_vs_rest("site", blocks="class"), method="sam").table, by_values.table
    )
    alone = gs.sam(VALUES.iloc[:, 1:], gs.TwoClass(labels[1:] == "b", blocks=TABLE["class"]))
    assert list(by_values.results) == ["a", "b", "c"]
    assert_allclose(by_values.results["b"].genes["score"], alone.genes["score"])


def test_one_folder_holds_it_all_and_the_matrix_once(tmp_path):
    many = gs.screen(DATA, RESPONSES, permutations=50, impute="neighbours")
    loaded = gs.load(many.save(tmp_path / "out", export=["xlsx"], report=True))
    pd.testing.assert_frame_equal(loaded.table, many.table, check_exact=True)
    assert [str(each) for each in (loaded, *loaded.results.values())] == [
        str(each) for each in (many, *many.results.values())
    ]
    with np.load(tmp_path / "out/arrays.npz") as arrays:
        assert sum(array.shape == (199, 24) for array in arrays.values()) == 1
    page = loaded.report(tmp_path / "out").read_text(encoding="utf-8")
    assert many.headline(0.05)[1] in page and "&lt;b&gt;partial" in page and "<b>partial" not in page


def test_a_screen_without_calls_is_reported(tmp_path):
    many = gs.screen(DATA, {"site": gs.MultiClass("site")}, method="sam", permutations=5)
    assert many.significant().empty and "Best candidates" in many.report(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("responses", "options", "message"),
    [
        (RESPONSES | {"last": gs.TwoClass("site")}, {}, "For the response 'last': Two classes are needed"),
        ({}, {}, "must map names"),
        ([gs.OneClass()], {}, "must map names"),
        ({1: gs.OneClass(), "1": gs.OneClass()}, {}, "same name"),
        (RESPONSES, {"method": "cat"}, "method must be"),
    ],
)
def test_bad_input(responses, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.screen(DATA, responses, **options)
