"""Integer covariates that are identifiers or numbered batches."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs

RNG = np.random.default_rng(0)
CHIP = np.arange(60) // 4
X = RNG.normal(size=(50, 60))
TABLE = pd.DataFrame({"arm": RNG.permutation(["a", "b"] * 30), "batch": 1 + CHIP % 4, "age": RNG.normal(50, 9, 60)})


def compute_scores(response):
    return gs.sam(X, response, permutations=5).genes["score"]


def make_model(formula, test="arm", table=TABLE, **options):
    return gs.Model(formula, test=test, data=table, **options)


@pytest.mark.parametrize("identifiers", [2 * 10**11 + CHIP**3, 20240101 + 2 * CHIP, 2e11 + CHIP**3])
def test_large_repeated_integers_are_a_factor(identifiers):
    expected = compute_scores(gs.TwoClass(TABLE["arm"], covariates=pd.Categorical(CHIP)))
    assert_allclose(compute_scores(gs.TwoClass(TABLE["arm"], covariates=identifiers)), expected)
    assert_allclose(compute_scores(make_model("~ chip + arm", table=TABLE.assign(chip=identifiers))), expected)


def test_distinct_large_integers_are_a_number():
    depth = 10**6 + RNG.permutation(60) ** 2
    assert "as a number" in str(gs.sam(X, gs.TwoClass(TABLE["arm"], covariates=depth), permutations=5))


@pytest.mark.parametrize(
    ("formula", "test", "equivalent"),
    [
        ("~ batch + arm", "arm", "~ C(batch) + arm"),
        ("~ 0 + batch + arm", "arm[b] - arm[a]", "~ C(batch) + arm"),
        ("~ batch * age + arm", "arm", "~ I(batch) * age + arm"),
        ("~ batch + arm", "batch", "~ I(batch) + arm"),
        ("~ 0 + arm + batch", "arm[a]", "~ 0 + arm + I(batch)"),
    ],
)
def test_numbered_batches_are_a_factor_only_as_an_untested_main_effect(formula, test, equivalent):
    assert_allclose(compute_scores(make_model(formula, test)), compute_scores(make_model(equivalent, test)))


def test_i_forces_a_slope():
    expected = compute_scores(gs.TwoClass(TABLE["arm"], covariates=TABLE["batch"] / 7))
    assert_allclose(compute_scores(make_model("~ I(batch) + arm")), expected)


def test_numbered_batches_are_not_averaged_within_subjects():
    table = TABLE.assign(subject=np.arange(60) % 20, arm=np.where(np.arange(60) % 2, "a", "b"))
    actual, expected = (
        compute_scores(make_model(f"~ {term} + age + arm", table=table, subjects="subject"))
        for term in ("batch", "C(batch)")
    )
    assert_allclose(actual, expected)


def test_confounded_integer_factor_is_refused_with_the_way_to_a_slope():
    with pytest.raises(gs.InputError, match=r"confounded.*I\(batch\)"):
        compute_scores(make_model("~ batch + arm", table=TABLE.assign(arm=np.where(TABLE["batch"] > 2, "a", "b"))))
