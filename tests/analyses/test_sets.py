"""`set_score`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from tests.helpers import DESIGNS, make_study, sets_result

STUDY = gs.simulate(1000, 30, modules=2, effect=1.2)
PLANTED = {f"m{module}": ids.tolist() for module, ids in STUDY.truth.groupby("module").groups.items() if module >= 0}


def random_sets(rng, ids, count, sizes=(5, 100)):
    return {f"r{k}": rng.choice(ids, rng.integers(*sizes), replace=False).tolist() for k in range(count)}


def test_planted_sets_are_found_with_their_direction_and_leading_genes():
    sets = PLANTED | {"lone": ["g1"], "foreign": ["x", "y"], "all": STUDY.truth.index}
    result = gs.set_score(STUDY.data, STUDY.response, sets)
    table = result.sets
    assert table.index.tolist() == list(sets) and set(result.significant().index) == {"m0", "m1"}
    assert table["score"]["m0"] > 0 > table["score"]["m1"] and table["p_mean"]["m0"] < 1e-4
    leading = result.genes["score"][table["leading_genes"]["m1"]]
    assert len(leading) > 25 and set(leading.index) <= set(PLANTED["m1"]) and leading.is_monotonic_increasing
    assert table["true_discoveries"]["m0"] == result.true_discoveries(result.members("m0")) > 0
    assert table.loc[["lone", "foreign"], "size"].tolist() == [1, 0] and table["note"].notna().sum() == 2
    assert table.loc["all", ["score", "p_value"]].tolist() == [0, 1]
    nodes = gs.cluster_score(STUDY.data, STUDY.response, clusters=sets, permutations=1).nodes
    assert_allclose(table["mean_score"].dropna(), nodes["score"][1000:])


@pytest.mark.parametrize(("samples", "effect"), [(8, 3), (8, 12), (30, 12)])
def test_a_strong_change_does_not_raise_its_own_bar(samples, effect):
    """Permuted, the genes of such a set move as one, and so does a fifth of all genes."""
    study = gs.simulate(2000, samples, modules=2, effect=effect)
    x, treated = study.data.values.copy(), (study.data.samples["class"] == "treated").to_numpy()
    x.iloc[:400] += np.outer(np.random.default_rng(0).normal(0, effect / 8, 400), treated)
    sets = {module: ids for module, ids in study.truth.groupby("module").groups.items() if module >= 0}
    assert set(gs.set_score(x, study.response, sets, permutations=200).significant().index) == {"0", "1"}


def test_a_sets_p_value_does_not_depend_on_the_other_sets():
    more = PLANTED | random_sets(np.random.default_rng(0), STUDY.truth.index, 200)
    few, many = (gs.set_score(STUDY.data, STUDY.response, sets, permutations=300).sets for sets in (PLANTED, more))
    assert_allclose(few[["score", "p_value", "p_mean"]], many.loc[few.index, ["score", "p_value", "p_mean"]], rtol=1e-5)


@pytest.mark.parametrize(("changed", "shift", "correlation"), [(0, 0, 0.5), (400, 1.5, 0), (50, 4, 0)])
def test_null_sets_are_seldom_called(changed, shift, correlation):
    """Genes that move together defeat tests that permute genes, and a few strong genes a normal approximation."""
    rng, y, runs = np.random.default_rng(1), np.arange(24) % 2, []
    for seed in range(40):
        x = (1 - correlation) ** 0.5 * rng.normal(size=(1000, 24)) + correlation**0.5 * rng.normal(
            size=(50, 24)
        ).repeat(20, 0)
        x[:changed] += shift * np.outer(rng.choice([-1, 1], changed), y)
        sets = np.arange(1000) // 20 if correlation else random_sets(rng, 1000, 100, (5, 30))
        runs.append(len(gs.set_score(x, gs.TwoClass(y), sets, permutations=100, seed=seed).significant()) > 0)
    assert sum(runs) <= 4


@pytest.mark.parametrize(
    ("design", "name"), [*((design, "cpu") for design in DESIGNS), ("covariates", "cuda"), ("multi_class", "cuda")]
)
def test_backends_agree(design, name, request):
    if name == "cuda":
        request.getfixturevalue("cupy")
    x, response = make_study(design)
    sets = random_sets(np.random.default_rng(0), x.index, 30)
    got, exact = (gs.set_score(x, response, sets, permutations=70, backend=each).sets for each in (name, "numpy"))
    assert_allclose(got[["score", "mean_score"]], exact[["score", "mean_score"]], atol=1e-4)
    assert_allclose(got[["p_value", "p_mean"]], exact[["p_value", "p_mean"]], atol=1.1 / 71)
    assert_allclose(got[["q_value", "q_mean"]], exact[["q_value", "q_mean"]], atol=0.02)
    assert (got["p_value"] > exact["p_value"]).sum() <= 2 and exact["p_value"].nunique() > 10


def test_genes_are_matched_through_whichever_annotation_fits():
    ids = STUDY.truth.index
    symbols = pd.DataFrame({"kind": "probe", "entrez": np.arange(1000.0), "symbol": "S" + ids + " /// LOC1" + ids}, ids)
    symbols.iloc[:3] = None
    data, wanted = (
        gs.Dataset(STUDY.data.values, STUDY.data.samples, symbols),
        {"m0": [each for each in PLANTED["m0"] if each not in ids[:3]]},
    )
    exact = gs.set_score(data, STUDY.response, wanted, permutations=50).sets
    for genes, options in (
        (["S" + each for each in PLANTED["m0"]], {}),
        ([str(int(each[1:]) - 1) for each in PLANTED["m0"]], {"match": "entrez"}),
    ):
        result = gs.set_score(data, STUDY.response, {"m0": genes}, permutations=50, **options)
        pd.testing.assert_frame_equal(result.sets, exact)
        assert f"by the column {options.get('match', 'symbol')!r}" in str(result)
    with pytest.raises(gs.InputError, match="Did you mean 'symbol'"):
        gs.set_score(data, STUDY.response, wanted, match="symbols")


def test_it_is_saved_and_loaded(tmp_path):
    loaded = gs.load(sets_result().save(tmp_path / "out", export=["xlsx"]))
    pd.testing.assert_frame_equal(loaded.sets, sets_result().sets)
    written = pd.read_csv(tmp_path / "out/significant.tsv", sep="\t", index_col=0)
    assert (
        len(written)
        and written["leading_genes"].str.split(";").tolist() == loaded.significant()["leading_genes"].tolist()
    )


@pytest.mark.parametrize(
    ("analysis", "words"), [(gs.cluster_score, "its mean changes"), (gs.cat_score, "random sets pass too")]
)
def test_other_analyses_say_what_a_sets_rate_answers(analysis, words):
    x, response = make_study("two_class")
    assert words in analysis(x, response, clusters={"a": x.index[:9]}, permutations=10).summary()


def test_sets_that_do_not_change_are_not_called_for_going_against_a_trend():
    y = np.arange(24) % 2
    x = np.random.default_rng(0).normal(size=(1000, 24)) + 1.5 * np.outer(np.arange(1000) < 300, y)
    called = gs.set_score(x, gs.TwoClass(y), np.arange(1000) // 50, permutations=200).significant()
    assert sorted(called.index) == [f"cluster: {each}" for each in range(6)] and (called["score"] > 0).all()


def test_leading_names_are_the_sets_own_where_ids_repeat():
    ids = pd.Index([f"p{row % 500}" for row in range(1000)])
    data = gs.Dataset(
        STUDY.data.values.set_axis(ids), STUDY.data.samples, pd.DataFrame({"symbol": STUDY.truth.index}, ids)
    )
    result = gs.set_score(data, STUDY.response, {"m0": PLANTED["m0"]}, permutations=20)
    (names,) = result.leading_names(result.sets)
    assert len(names) > 25 and set(names) <= set(PLANTED["m0"])
