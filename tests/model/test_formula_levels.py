"""A formula never drops or merges a level silently."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.linalg import null_space, subspace_angles

import gpuscore as gs
from gpuscore.model.formula import model_matrix

TABLE = pd.DataFrame(
    {
        "arm": np.resize(["placebo", "low", "high"], 24),
        "batch": np.repeat([1, 2, 3], 8),
        "age": np.random.default_rng(0).uniform(20, 80, 24),
        "smoker": np.arange(24) % 4 == 0,
    }
)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(arm, levels=['placebo', 'high'])", "omits 'low'"),
        ("factor(batch, levels=[1, 2])", "omits '3'"),
        ("C(arm, contr.sum, levels=['placebo', 'hihg', 'low'])", "omits 'high'"),
        ("C(arm, levels=['none', 'placebo', 'low', 'high'])", "'none', which no sample has"),
        ("C(arm.map({'low': 'drug', 'high': 'drug'}))", "no level to 8"),
        ("I(arm.map({'low': 'a', 'high': 'b'}))", "no level to 8"),
        ("I(arm.cat.set_categories(['low', 'high']))", "no level to 8"),
        ("I(arm.isin(['low', 'hihg']))", "no level 'hihg'"),
        ("I((arm == 'low') | (arm == 'hihg'))", "no level 'hihg'"),
        ("I(arm == 'High')", "same for every sample.*'high'"),
        ("age:C(batch == '1')", "same for every sample"),
        ("I(age > 200)", "same for every sample"),
        ("ns(batch, df=6)", "knots"),
    ],
)
def test_model_matrix_refuses_lost_levels(term, message):
    with pytest.raises(gs.InputError, match=message):
        model_matrix(f"~ {term}", TABLE)


@pytest.mark.parametrize("dtype", [int, str, "category"])
def test_levels_set_the_reference(dtype):
    model = model_matrix("~ C(batch, levels=[3, 1, 2])", TABLE.astype({"batch": dtype}))
    assert_allclose(model.values[:, 1:], np.equal.outer(TABLE["batch"].to_numpy(), [1, 2]))


@pytest.mark.parametrize("labels", [(False, True), ("False", "True"), ("FALSE", "TRUE")])
@pytest.mark.parametrize("term", ["I(smoker == True)", "I(smoker != FALSE)", "C(smoker, levels=[False, True])"])
def test_booleans_compare_with_literals(term, labels):
    table = TABLE.assign(smoker=np.array(labels)[TABLE["smoker"].astype(int)])
    assert_allclose(model_matrix(f"~ {term}", table).values[:, 1], TABLE["smoker"])


@pytest.mark.parametrize(
    ("levels", "reference"),
    [(["week2", "week10"], "week2"), (["wt", "ko"], "wt"), (["drug", "control"], "drug"), (["ko", "wt"], "wt")],
)
def test_categorical_order_sets_the_reference(levels, reference):
    table = pd.DataFrame({"visit": pd.Categorical(levels * 3, categories=levels)})
    assert model_matrix("~ visit", table).levels["visit"][0] == reference


def test_numerically_equal_labels_are_distinct_levels():
    table = pd.DataFrame({"cage": ["3.1", "3.10", "3.2", "3.2", "3.3"]})
    assert model_matrix("~ C(cage)", table).levels["C(cage)"] == ["3.1", "3.10", "3.2", "3.3"]


def test_numerically_equal_labels_of_incomplete_pairs_are_a_factor():
    table = pd.DataFrame({"animal": [f"3.{1 + row // 2}" for row in range(23)]})
    assert len(model_matrix("~ animal", table).levels["animal"]) == 12


def test_measurements_with_two_spellings_stay_numeric():
    table = pd.DataFrame({"rin": ["7.1", "7.10", "6.5", "8.2", "8.2", "9.4"]})
    assert model_matrix("~ rin", table).names == ["Intercept", "rin"]


@pytest.mark.parametrize("term", ["I(arm.isin(['low', 'high']))", "I((arm == 'low') | (arm == 'high'))"])
def test_comparisons_may_join_levels(term):
    assert_allclose(model_matrix(f"~ {term}", TABLE).values[:, 1], TABLE["arm"] != "placebo")


def test_ns_spans_b_splines_with_linear_boundaries():
    age = TABLE["age"].to_numpy()
    knots = np.pad(np.quantile(age, np.linspace(0, 1, 5)), 3, mode="edge")
    basis = BSpline(knots, np.eye(len(knots) - 4), 3)
    expected = basis(age) @ null_space(basis([age.min(), age.max()], nu=2))
    actual = model_matrix("~ ns(age, df=4)", TABLE).values
    assert actual.shape == expected.shape and subspace_angles(actual, expected).max() < 1e-8
