"""The reduction of repeated measures to units, and the nulls that flip whole subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpuscore as gs
from gpuscore.statistics.base import compute_signed_ranks
from tests.helpers import assert_agrees

PLAIN = {"s0": 0, "null": "permute", "permutations": 20}


def make_visit_table(subject_count, visit_count, missing_fraction=0.0):
    rng = np.random.default_rng(1)
    subject, week = np.divmod(np.arange(subject_count * visit_count), visit_count)
    table = pd.DataFrame({"subject": subject, "week": week, "arm": np.where(subject % 2, "treated", "control")})
    table = table.assign(visit=[f"v{each}" for each in week], bmi=rng.normal(size=subject_count)[subject])
    table["bmi"] += rng.normal(0, 0.1, len(table))
    return table[(week == 0) | (rng.random(len(table)) >= missing_fraction)].reset_index(drop=True)


def simulate_values(table, correlation=0.6, gene_count=120):
    rng, subject = np.random.default_rng(2), table["subject"].to_numpy()
    intercepts = rng.normal(size=(gene_count, subject.max() + 1))[:, subject]
    return correlation**0.5 * intercepts + (1 - correlation) ** 0.5 * rng.normal(size=(gene_count, len(table)))


def make_model(formula, test, table):
    return gs.Model(formula, test=test, data=table, subjects="subject")


BALANCED, UNBALANCED = make_visit_table(14, 4), make_visit_table(24, 4, 0.3)


@pytest.mark.parametrize("correlation", [0.2, 0.8])
def test_effect_equals_gls_at_the_reml_correlation(correlation):
    table, x = UNBALANCED, simulate_values(UNBALANCED, correlation)
    result = gs.sam(x, make_model("~ visit + bmi", "bmi", table), **PLAIN)
    assert f"working correlation of {correlation}" in str(result)
    same_subject = table["subject"].to_numpy()[:, None] == table["subject"].to_numpy()
    precision = np.linalg.inv(correlation * same_subject + (1 - correlation) * np.eye(len(table)))
    columns = np.column_stack([pd.get_dummies(table["visit"]), table["bmi"]]).astype(float)
    expected = np.linalg.solve(columns.T @ precision @ columns, columns.T @ precision @ x.T)[-1]
    assert_allclose(result.genes["effect"], expected)
    assert len(result.samples) == len(table)


def test_within_subject_effect_equals_the_fit_with_fixed_subject_effects():
    x = simulate_values(UNBALANCED)
    result = gs.sam(x, make_model("~ arm * week", "arm:week", UNBALANCED), **PLAIN)
    week = UNBALANCED["week"]
    columns = np.column_stack([pd.get_dummies(UNBALANCED["subject"]), week, week * (UNBALANCED["arm"] == "treated")])
    assert_allclose(result.genes["effect"], np.linalg.lstsq(columns.astype(float), x.T)[0][-1])
    assert "fixed subject effects" in str(result)


def test_balanced_interaction_is_the_t_test_of_the_subjects_slopes():
    x = simulate_values(BALANCED)
    slopes = x.reshape(len(x), 14, 4) @ (np.arange(4) - 1.5)
    result = gs.sam(x, make_model("~ arm * week", "arm:week", BALANCED), **PLAIN)
    assert_allclose(result.genes["score"], stats.ttest_ind(slopes[:, 1::2], slopes[:, ::2], axis=1).statistic)


def test_contrast_at_one_visit_is_the_t_test_of_that_visit():
    x = simulate_values(BALANCED)
    result = gs.sam(x, make_model("~ arm * visit", "arm", BALANCED), **PLAIN)
    assert_allclose(result.genes["score"], stats.ttest_ind(x[:, 4::8], x[:, ::8], axis=1).statistic)


@pytest.mark.parametrize(
    ("formula", "test"), [("~ visit", "visit"), ("~ arm * visit", "arm:visit"), ("~ visit + site", "site")]
)
def test_balanced_effects_of_several_columns_equal_those_of_the_samples(formula, test):
    table = BALANCED.assign(site=[f"s{each % 3}" for each in BALANCED["subject"]])
    x = simulate_values(table)
    actual = gs.sam(x, make_model(formula, test, table), **PLAIN).genes
    expected = gs.sam(x, gs.Model(formula, test=test, data=table, subjects=False), **PLAIN).genes
    columns = expected.columns.intersection(["effect", "difference"])
    assert_allclose(actual[columns], expected[columns])


def test_level_is_tested_on_the_subjects():
    table = BALANCED
    x = simulate_values(table)
    result = gs.sam(x, make_model("~ C(visit, contr.sum)", "Intercept", table), **PLAIN)
    assert_allclose(result.genes["score"], stats.ttest_1samp(x.reshape(-1, 14, 4).mean(axis=2), 0, axis=1).statistic)
    assert result.run["tests_level"]


@pytest.mark.parametrize("ranks", [False, True])
@pytest.mark.parametrize("test", ["arm", "arm:visit"])
def test_backends_agree(test, ranks, fast_backend):
    x, model = simulate_values(UNBALANCED), make_model("~ arm * visit", test, UNBALANCED)
    assert_agrees(
        lambda backend: gs.cluster_score(x, model, permutations=50, ranks=ranks, backend=backend), fast_backend
    )


@pytest.mark.parametrize("ranks", [False, True])
def test_scores_do_not_depend_on_the_reference_level(ranks):
    x, renamed = simulate_values(BALANCED), BALANCED.assign(visit=BALANCED["visit"].replace("v0", "v9"))
    first, second = (
        gs.sam(x, make_model("~ arm * visit", "arm:visit", table), ranks=ranks, permutations=50).genes
        for table in (BALANCED, renamed)
    )
    assert_allclose(first[["score", "q_value"]], second[["score", "q_value"]])


def test_signed_ranks_of_groups_keep_each_direction():
    actual = compute_signed_ranks(np.array([[3.0, -4, -1, 0, 0]]), np.array([0, 0, 1, 2, 2]))
    assert_allclose(actual, [[3 * 0.6, 3 * -0.8, -2, 0, 0]])


def test_sign_flips_are_enumerated_by_subject():
    table = make_visit_table(5, 4)
    run = gs.sam(simulate_values(table), gs.MultiClass(table["visit"], subjects=table["subject"])).run
    assert (run["permutation_source"], run["permutations"], run["mirrors"]) == ("enumerated", 2**5 - 2, 2)


def test_supplied_permutations_are_signs_by_subject():
    table = make_visit_table(6, 4, 0.2)
    x, model = simulate_values(table), make_model("~ arm * visit", "arm:visit", table)
    signs = 1 - 2 * (np.arange(1, 63)[:, None] >> np.arange(6) & 1)
    supplied, enumerated = (gs.sam(x, model, s0=0, permutations=each) for each in (signs, 1000))
    assert_array_equal(
        (supplied.genes["p_value"] * 63 - 1).round(),
        (enumerated.genes["p_value"] * 64 - 2).round(),
    )
    with pytest.raises(gs.InputError, match="6 columns"):
        gs.sam(x, model, permutations=np.arange(len(table))[None])


def test_wild_bootstrap_is_drawn_only_for_unequal_leverages():
    equal, unequal = (
        gs.sam(simulate_values(table), make_model("~ arm * week", "arm:week", table), permutations=50).run
        for table in (BALANCED, make_visit_table(7, 4))
    )
    assert (equal["second_null"], unequal["second_null"]) == (0, 50)


def test_cat_score_takes_two_classes_within_subjects_as_pairs():
    table = make_visit_table(8, 2)
    x = simulate_values(table)
    actual = gs.cat_score(x, gs.TwoClass(table["visit"], subjects=table["subject"])).genes
    expected = gs.cat_score(x, gs.Paired(table["visit"], table["subject"])).genes
    assert_allclose(actual[["effect", "score", "q_value"]], expected[["effect", "score", "q_value"]])


def test_plan_study_counts_subjects():
    table = make_visit_table(8, 2)
    responses = gs.TwoClass(table["visit"], subjects=table["subject"]), gs.Paired(table["visit"], table["subject"])
    actual, expected = (
        gs.plan_study(simulate_values(table), each, sizes=[12], effects=[1.2], changed=0.2) for each in responses
    )
    assert 0.3 < expected["power"][0] < 1
    assert_allclose(actual["power"], expected["power"], atol=0.1)


@pytest.mark.parametrize(
    ("analysis", "options", "message"),
    [
        (gs.sam, {"statistic": lambda profile, y: (profile[0] * y[0], 1.0)}, "statistic= is not supported"),
        (gs.sam, {"resamples": 5}, "repeated"),
        (gs.car_score, {}, "repeated measures"),
    ],
)
def test_unsupported_scores_are_refused(analysis, options, message):
    with pytest.raises(gs.InputError, match=message):
        analysis(simulate_values(BALANCED), gs.Quantitative(BALANCED["week"], subjects=BALANCED["subject"]), **options)
