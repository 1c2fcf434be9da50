"""Observation weights: effects equal weighted least squares on the observed values, and error rates hold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpuscore as gs
from gpuscore.model.weighted_fit import SampleModel, WeightedFit
from tests.helpers import assert_agrees

RNG = np.random.default_rng(0)
Y, SUBJECTS = np.arange(24) % 2, np.arange(24) // 2
AGE, BLOCKS = RNG.normal(50, 10, 24), np.arange(24) // 8
LOGS = RNG.normal(10, 2, (200, 1)) + RNG.normal(0, 0.4, (200, 24)) + np.outer(np.arange(200) < 30, Y)
INCOMPLETE = np.where(RNG.random(LOGS.shape) < 0.15, np.nan, LOGS)
PLAIN = {"permutations": 20, "null": "permute"}


def simulate_counts(rng, depths, effects=0.0, gene_count=400):
    means = rng.lognormal(2.5, 1.8, (gene_count, 1)) * depths * 2.0**effects
    return rng.poisson(means * rng.gamma(10, 0.1, means.shape))


def simulate_censored(rng, loadings, effects=0.0, gene_count=400):
    logs = rng.normal(24, 2, (gene_count, 1)) + rng.normal(0, 0.4, (gene_count, len(loadings)))
    logs += np.log2(loadings) + effects
    return 2**logs * (logs + rng.logistic(0, 0.7, logs.shape) > 23)


def simulate_dropouts(rng, loadings, gene_count=400):
    logs = rng.normal(8, 2, (gene_count, 1)) + rng.normal(0, 0.4, (gene_count, len(loadings)))
    return np.where(rng.random(logs.shape) < 0.1 * loadings**2, np.nan, logs)


def fit_observed(row, columns):
    """Return the last column's coefficient and its standard error, by least squares without the missing values."""
    model, row = np.column_stack(columns)[~np.isnan(row)], row[~np.isnan(row)]
    inverse = np.linalg.pinv(model)
    residuals = row - model @ inverse @ row
    variance = residuals @ residuals / (len(row) - np.linalg.matrix_rank(model))
    return inverse[-1] @ row, np.sqrt(variance * inverse[-1] @ inverse[-1])


@pytest.mark.parametrize("block_count", [1, 3, 70])
def test_weighted_fit_equals_lstsq(block_count):
    rng = np.random.default_rng(0)
    blocks, covariates = rng.permutation(np.arange(210) % block_count), rng.normal(size=(3, 210))
    covariates[2] = covariates[0] - covariates[1]
    weights, rows = rng.random((5, 210)) * (rng.random((5, 210)) > 0.4), rng.normal(size=(5, 210))
    fit = WeightedFit(weights, SampleModel(blocks, covariates, covariates[:0]))
    for index, roots in enumerate(np.sqrt(weights)):
        model = np.column_stack([np.eye(block_count)[blocks], covariates.T]) * roots[:, None]
        hat = model @ np.linalg.pinv(model, rcond=1e-10)
        assert_allclose(fit.residualize(rows)[index] * roots, (np.eye(210) - hat) @ (rows[index] * roots), atol=1e-9)
        assert_allclose(fit.compute_leverages()[index], np.diag(hat), atol=1e-9)
        assert fit.ranks[index] == round(np.trace(hat))


@pytest.mark.parametrize(
    ("response", "columns"),
    [
        (gs.TwoClass(Y), [np.ones(24), Y]),
        (gs.TwoClass(Y, blocks=BLOCKS, covariates=AGE), [np.eye(3)[BLOCKS], AGE, Y]),
        (gs.Quantitative(AGE), [np.ones(24), AGE]),
        (gs.Paired(Y, SUBJECTS), [np.eye(12)[SUBJECTS], Y]),
        (gs.Paired(Y, SUBJECTS, covariates=AGE), [np.eye(12)[SUBJECTS], AGE, Y]),
        (gs.OneClass(), [np.ones(24)]),
    ],
)
def test_effects_come_from_observed_values(response, columns):
    result = gs.sam(INCOMPLETE, response, **PLAIN)
    assert_allclose(result.genes[["effect", "se"]], [fit_observed(row, columns) for row in INCOMPLETE], atol=1e-9)
    assert_allclose(result.values.where(~np.isnan(INCOMPLETE)), INCOMPLETE)


@pytest.mark.parametrize("analysis", [gs.cluster_score, gs.cat_score])
def test_other_analyses_report_the_same_effects(analysis):
    expected = gs.sam(INCOMPLETE, gs.TwoClass(Y), **PLAIN).genes[["effect", "fold_change"]]
    assert_allclose(analysis(INCOMPLETE, gs.TwoClass(Y), **PLAIN).genes[["effect", "fold_change"]], expected)


def test_several_classes_report_the_range_of_observed_means():
    means = pd.DataFrame(INCOMPLETE.T).groupby(np.arange(24) % 3).mean()
    genes = gs.sam(INCOMPLETE, gs.MultiClass(np.arange(24) % 3), **PLAIN).genes
    assert_allclose(genes["difference"], means.max() - means.min())


def test_subjects_use_their_complete_pairs():
    genes = gs.sam(INCOMPLETE, gs.TwoClass(Y, subjects=SUBJECTS), **PLAIN).genes
    differences = INCOMPLETE[:, 1::2] - INCOMPLETE[:, ::2]
    assert_allclose(genes["effect"], np.nanmean(differences, axis=1), atol=1e-9)
    assert_allclose(genes["se"], stats.sem(differences, axis=1, nan_policy="omit"), rtol=0.1)


@pytest.mark.parametrize("covariates", [None, AGE])
def test_hazard_ratios_omit_missing_samples(covariates):
    times, events = np.random.default_rng(1).integers(1, 12, 24), np.arange(24) % 5 > 0
    genes = gs.sam(INCOMPLETE, gs.Survival(times, events, covariates=covariates), **PLAIN).genes
    for row, is_observed in enumerate(~np.isnan(INCOMPLETE[:6])):
        response = gs.Survival(
            times[is_observed], events[is_observed], covariates=None if covariates is None else AGE[is_observed]
        )
        expected = gs.sam(LOGS[:, is_observed], response, **PLAIN).genes.filter(like="hazard").iloc[row]
        assert_allclose(genes.filter(like="hazard").iloc[row], expected, rtol=1e-4)


def test_time_course_slopes_come_from_observed_values():
    times, courses = np.arange(24) % 4, np.arange(24) // 4
    x = LOGS[:, :1] + np.outer(np.linspace(1, 2, 200), times) * (1 + courses / 10)
    options = {"time_course": gs.TimeCourse(times, courses), "transform": "none", "s0": 1, **PLAIN}
    complete, incomplete = (
        gs.sam(each, gs.OneClass(), **options) for each in (x, np.where(np.eye(200, 24), np.nan, x))
    )
    assert_allclose(incomplete.genes["effect"], complete.genes["effect"])


def test_complete_genes_are_scored_as_in_a_complete_matrix():
    x = np.vstack([LOGS[:100], INCOMPLETE[100:]])
    scores = [gs.sam(each, gs.TwoClass(Y), s0=0.1, **PLAIN).genes["score"][:100] for each in (x, LOGS)]
    assert_allclose(*scores)


def test_min_fold_change_filters_on_the_reported_fold_change():
    genes = gs.sam(INCOMPLETE, gs.TwoClass(Y), min_fold_change=2, **PLAIN).genes
    assert (genes["passes_fold_change"] == (genes["effect"].abs() >= 1)).all()
    assert 5 < genes["passes_fold_change"].sum() < 30


@pytest.mark.parametrize("dropout_rate", [0, 0.1])
@pytest.mark.parametrize("response", [gs.TwoClass(Y), gs.Paired(Y, SUBJECTS), gs.TwoClass(Y, subjects=SUBJECTS)])
def test_a_protein_absent_from_one_class_has_a_call_and_no_effect(response, dropout_rate):
    rng = np.random.default_rng(0)
    x = simulate_censored(rng, np.ones(24)) * (rng.random((400, 24)) > dropout_rate)
    x[:10] = 2 ** rng.normal(26, 0.4, (10, 24)) * Y
    genes = gs.sam(x, response, permutations=200, min_fold_change=2).genes[:10]
    assert (genes["q_value"] <= 0.05).all() and (genes["score"] > 0).all() and genes["effect"].isna().all()


def test_the_tree_does_not_depend_on_the_response():
    x = simulate_counts(np.random.default_rng(0), 0.2**Y)
    first, second = (gs.cluster_score(x, gs.TwoClass(y), **PLAIN).tree.linkage for y in (Y, np.arange(24) // 12))
    assert_allclose(first, second)


@pytest.mark.parametrize("fraction", [0, 0.1, 1])
def test_shallow_samples_cost_little_power(fraction):
    """`fraction` of the counts are not integers."""
    rng, y = np.random.default_rng(0), np.arange(16) % 2
    x = simulate_counts(rng, np.repeat([3, 0.03], [12, 4]), 1.5 * np.outer(np.arange(400) < 40, y))
    x = x * np.where(rng.random(x.shape) < fraction, rng.uniform(0.9, 1.1, x.shape), 1)
    deep, every = (gs.sam(x[:, :count], gs.TwoClass(y[:count]), permutations=200) for count in (12, 16))
    assert "count_weights" in [step["step"] for step in every.run["steps"]]
    assert (every.genes["q_value"][:40] <= 0.05).sum() >= 0.9 * (deep.genes["q_value"][:40] <= 0.05).sum() > 20


@pytest.mark.parametrize("as_model", [False, True])
def test_markers_of_a_small_class_pass_the_count_filter(as_model):
    rng, table = np.random.default_rng(0), pd.DataFrame({"type": np.where(np.arange(106) < 6, "rare", "common")})
    x = simulate_counts(rng, np.ones(106))
    x[:10] = rng.poisson(40, (10, 106)) * (np.arange(106) < 6)
    response = gs.Model("~ type", test="type", data=table) if as_model else gs.TwoClass(table["type"])
    assert (gs.sam(x, response, permutations=200).genes["q_value"][:10] <= 0.05).all()


@pytest.mark.parametrize("simulate", [simulate_counts, simulate_censored])
@pytest.mark.parametrize("response", [gs.TwoClass(np.arange(24) < 8, covariates=AGE), gs.MultiClass(np.arange(24) % 3)])
def test_backends_agree(simulate, response, fast_backend):
    x = simulate(np.random.default_rng(0), 2.0 ** (np.arange(24) < 8), gene_count=80)
    analysis = gs.sam if isinstance(response, gs.TwoClass) else gs.cluster_score
    assert_agrees(lambda backend: analysis(x, response, permutations=30, backend=backend), fast_backend)


def test_survival_is_not_suppressed_by_two_noisy_samples():
    rng = np.random.default_rng(0)
    risks = rng.standard_normal(80)
    times = rng.exponential(np.exp(-risks))
    x = rng.standard_normal((1000, 80)) + 0.7 * np.outer(np.arange(1000) < 100, risks)
    noisy = x + 4 * rng.standard_normal(x.shape) * (np.arange(80) < 2)
    quiet, result = (gs.sam(each, gs.Survival(times, np.ones(80)), permutations=300) for each in (x, noisy))
    assert len(result.significant()) >= 0.8 * len(quiet.significant()) > 30
    assert "equalized" in [step["step"] for step in result.run["steps"]]
    plain = gs.sam(noisy, gs.Survival(times, np.ones(80)), **PLAIN)
    assert_allclose(result.genes["log_hazard_ratio"], plain.genes["log_hazard_ratio"])


@pytest.mark.parametrize("has_trend", [False, True])
def test_a_spline_takes_noise_weights_only_for_a_significant_trend(has_trend):
    rng, table = np.random.default_rng(0), pd.DataFrame({"dose": np.linspace(0, 1, 30)})
    sds = np.exp(table["dose"].to_numpy() if has_trend else rng.normal(0, 0.3, 30))
    result = gs.sam(
        rng.normal(0, sds, (1000, 30)), gs.Model("~ bs(dose, df=4)", test="bs(dose, df=4)", data=table), permutations=5
    )
    assert ("weighted" in [step["step"] for step in result.run["steps"]]) == has_trend


@pytest.mark.slow
@pytest.mark.parametrize("design", ["two classes", "ranks", "three classes", "quantity", "pairs", "subjects"])
@pytest.mark.parametrize(
    ("simulate", "ratio"), [(simulate_counts, 0.1), (simulate_censored, 2), (simulate_dropouts, 2)]
)
def test_size_factors_that_follow_the_response_give_no_false_calls(simulate, ratio, design):
    rng, indices, run_count = np.random.default_rng(0), np.arange(96), 100
    y = {"three classes": indices % 3 == 0, "quantity": indices / 95, "subjects": indices // 2 % 2}.get(
        design, indices % 2
    )
    response = {
        "three classes": lambda: gs.MultiClass(indices % 3),
        "quantity": lambda: gs.Quantitative(y),
        "pairs": lambda: gs.Paired(y, indices // 2),
        "subjects": lambda: gs.TwoClass(y, blocks=indices % 2, subjects=indices // 2),
    }.get(design, lambda: gs.TwoClass(y))()
    results = (
        gs.sam(simulate(rng, float(ratio) ** y), response, permutations=100, ranks=design == "ranks")
        for _ in range(run_count)
    )
    assert sum(len(result.significant()) > 0 for result in results) <= stats.binom.ppf(0.995, run_count, 0.05)


@pytest.mark.slow
def test_chance_patterns_of_censoring_give_no_false_calls_in_small_classes():
    rng, response, run_count = np.random.default_rng(0), gs.TwoClass(np.arange(8) % 2), 300
    studies = (
        simulate_censored(rng, np.ones(8), gene_count=800) * (rng.random((800, 8)) > 0.05) for _ in range(run_count)
    )
    call_count = sum(len(gs.sam(x, response).significant()) > 0 for x in studies)
    assert call_count <= stats.binom.ppf(0.995, run_count, 0.05)


def simulate_one_missing_value(class_size, changed_count, seed):
    """A third of the genes lack one value. The first `changed_count` change fourfold."""
    rng, labels, genes = np.random.default_rng(seed), np.arange(2 * class_size) % 2, np.arange(1000)
    x = rng.normal(24, 2, (1000, 1)) + rng.normal(0, 0.3, (1000, len(labels))) * rng.lognormal(0, 0.3, (1000, 1))
    x += 2 * np.outer((genes < changed_count) * (-1.0) ** genes, labels)
    is_incomplete = genes % 3 == 0
    x[is_incomplete, rng.integers(0, len(labels), is_incomplete.sum())] = np.nan
    return x, gs.TwoClass(labels), is_incomplete


def test_one_missing_value_does_not_bound_the_score(fast_backend):
    x, response, is_incomplete = simulate_one_missing_value(3, 60, seed=0)
    scores = assert_agrees(lambda backend: gs.sam(x, response, backend=backend), fast_backend).genes["score"][:60].abs()
    # Five of six values keep √0.8 of the signal. The bounded score was 0.6 of a complete gene's.
    assert scores[is_incomplete[:60]].median() > 0.8 * scores[~is_incomplete[:60]].median()


@pytest.mark.slow
@pytest.mark.parametrize("class_size", [2, 3, 4, 6])
def test_one_missing_value_keeps_the_error_rate(class_size):
    min_q_values = [
        gs.sam(*simulate_one_missing_value(class_size, 0, seed)[:2], threads=1).genes["q_value"].min()
        for seed in range(200)
    ]
    print(class_size, fraction := np.mean(np.array(min_q_values) <= 0.05))
    assert fraction <= 0.08
