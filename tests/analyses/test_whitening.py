"""What whitening, cat and CAR are for, and their permutations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpuscore as gs
from gpuscore.analyses.whiten import METHODS
from tests.helpers import assert_agrees, make_study


@pytest.mark.parametrize("method", METHODS)
def test_the_articles_example_whitens_to_the_identity(method):
    x = np.random.default_rng(0).multivariate_normal([3, 1], [[5, 2.4], [2.4, 2]], 500)
    frame = pd.DataFrame(x, columns=["a", "b"], index=[f"s{j}" for j in range(500)])
    whitened = gs.whiten(frame, method, sample_axis=0)
    assert whitened.index.equals(frame.index) and whitened.columns.equals(frame.columns)
    assert_allclose(whitened.cov(), np.eye(2), atol=1e-12)


def test_only_zca_cor_takes_a_matrix_whose_square_cannot_fit():
    x = np.random.default_rng(0).standard_normal((400_000, 4))
    assert np.isfinite(gs.whiten(x)).all()
    with pytest.raises(gs.InputError, match=r"400,000 x 400,000.*ZCA-cor"):
        gs.whiten(x, "cholesky")


@pytest.mark.parametrize(
    ("analysis", "design", "options"),
    [
        *((gs.cat_score, design, {}) for design in ("two_class", "multi_class", "one_class", "paired")),
        (gs.cat_score, "two_class", {"unequal_variances": True, "null": "flip", "clusters": np.arange(150) % 7}),
        (gs.cat_score, "two_class", {"unequal_variances": True}),
        *((gs.car_score, design, {}) for design in ("quantitative", "survival")),
    ],
)
def test_backends_agree(analysis, design, options, fast_backend):
    x, response = make_study(design, genes=150)
    if design == "survival":
        response = gs.Survival(response.time + 0.1, response.event)
    assert_agrees(lambda backend: analysis(x, response, permutations=70, backend=backend, **options), fast_backend)


@pytest.mark.parametrize("genes", [9, 60])
@pytest.mark.parametrize(
    ("design", "unequal"), [("two_class", False), ("two_class", True), ("multi_class", False), ("one_class", False)]
)
def test_each_permutation_refits_everything(design, unequal, genes):
    x, response = make_study(design, genes)
    x, rng, sets = x.to_numpy(), np.random.default_rng(0), np.arange(genes) % 3
    if design == "one_class":
        rows = rng.choice([-1, 1], (30, 20))
        studies = [(x * row, response) for row in rows]
    else:
        rows = rng.permuted(np.tile(np.arange(20), (30, 1)), axis=1)
        studies = [(x, type(response)(response.labels.to_numpy()[row])) for row in rows]
    options = {"clusters": sets, "unequal_variances": unequal, "null": "permute"}
    result = gs.cat_score(x, response, permutations=rows, **options)
    refits = [gs.cat_score(*study, permutations=0, **options) for study in studies]
    assert_allclose(result.expected, np.sort([refit.genes["score"] for refit in refits]).mean(axis=0), atol=1e-9)
    for name in ("genes", "clusters"):
        reached = sum(getattr(refit, name)["score"].abs() >= getattr(result, name)["score"].abs() for refit in refits)
        assert_allclose(getattr(result, name)["p_value"], (1 + reached) / 31)


def test_car_permutations_keep_the_intensity_and_divide_by_the_residual_deviation():
    x, response = make_study("quantitative")
    rows = np.random.default_rng(0).permuted(np.tile(np.arange(20), (30, 1)), axis=1)
    result = gs.car_score(x, response, permutations=rows, backend="numpy")
    responses = (gs.Quantitative(response.y.to_numpy()[row]) for row in rows)
    scores = [gs.car_score(x, each, permutations=0, shrinkage=result.shrinkage).genes["score"] for each in responses]
    squares = np.square([result.genes["score"], *scores]).sum(axis=1)
    deviations = np.sqrt(1 - squares / (1 - result.shrinkage))
    rescaled = np.array(scores) * (deviations[0] / deviations[1:, None]) ** 0.8
    assert_allclose(result.expected, np.sort(rescaled).mean(axis=0), atol=1e-10)


def test_cars_moves_an_event_at_time_zero_to_half_the_shortest_time():
    x, response = make_study("survival")
    time = 2 + np.arange(20.0)
    at_zero, moved = (
        gs.car_score(x, gs.Survival(np.r_[first, time[1:]], response.event), permutations=20) for first in (0, 1.5)
    )
    assert_allclose(at_zero.genes[["score", "q_value"]], moved.genes[["score", "q_value"]])
    assert "1 event at time 0" in str(at_zero)


def test_cars_does_not_depend_on_the_unit_of_time():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((50, 200))
    time = rng.exponential(np.exp(-x[0]))
    years, days = (gs.car_score(x, gs.Survival(unit * time.clip(0, 3), time < 3)).genes for unit in (1, 365))
    assert_allclose(days["score"], years["score"])
    assert years["score"].idxmax() == 0


def test_complete_shrinkage_still_finds_a_lone_gene():
    x = np.random.default_rng(0).standard_normal((200, 40))
    result = gs.car_score(x, gs.Quantitative(x[7] + 0.2 * x[8]), shrinkage=1)
    assert not result.genes["score"].any() and result.significant().index[0] == 7


def test_grouped_cat_and_the_plain_t():
    x, response = make_study("two_class")
    result = gs.cat_score(x, response, permutations=0, clusters={"first": x.index[:9], "second": x.index[5:30]})
    members = result.genes["score"].iloc[5:30]
    assert result.clusters.loc["second", "score"] == pytest.approx(np.sign(members.sum()) * np.linalg.norm(members))
    treated = response.labels == "treated"
    assert_allclose(result.genes["t"], stats.ttest_ind(x.loc[:, treated], x.loc[:, ~treated], axis=1).statistic)
    assert "q_value" not in result.genes and "Largest scores" in str(result)
    with pytest.raises(gs.InputError, match="scores alone"):
        result.significant()


def correlated_classes(samples, seed):
    """Twenty blocks of ten genes, correlated at 0.8. In each of five blocks, one gene differs by 1 sd."""
    rng, labels = np.random.default_rng(seed), np.arange(samples) % 2
    x = 0.8**0.5 * np.repeat(rng.standard_normal((20, samples)), 10, axis=0) + 0.2**0.5 * rng.standard_normal(
        (200, samples)
    )
    x[0:50:10] += labels
    return x, labels


def test_neighbours_that_only_help_are_not_presented_as_differing():
    selected, marked = [], []
    for seed in range(10):
        x, labels = correlated_classes(80, seed)
        x[1:50:10] += labels
        x[2:50:10] += labels
        result = gs.cat_score(x, gs.TwoClass(labels), permutations=100)
        called = result.significant()
        unchanged = (called.index >= 50) | (called.index % 10 > 2)
        selected.append(unchanged.mean())
        marked.append(unchanged[called["differs_alone"]].mean())
    print(f"unchanged genes: {np.mean(selected):.2f} of those selected, {np.mean(marked):.3f} of those marked")
    assert np.mean(selected) > 0.2 and np.mean(marked) <= 0.05
    assert "do not report them as differentially expressed" in str(result) and "called" not in str(result)


def test_cat_selects_better_features_than_t_in_a_cross_validated_pipeline():
    pytest.importorskip("sklearn")
    from sklearn import discriminant_analysis, feature_selection, model_selection, pipeline

    def accuracy(score):
        model = pipeline.make_pipeline(
            feature_selection.SelectKBest(score, k=15), discriminant_analysis.LinearDiscriminantAnalysis()
        )
        studies = (correlated_classes(80, seed) for seed in range(8))
        return np.mean([model_selection.cross_val_score(model, x.T, labels) for x, labels in studies])

    by_cat, by_t = accuracy(gs.f_cat), accuracy(feature_selection.f_classif)
    print(f"held-out accuracy: {by_cat:.3f} by cat, {by_t:.3f} by t")
    assert by_cat > by_t + 0.03


def test_score_functions_take_samples_in_rows_and_give_constant_genes_zero():
    x, labels = correlated_classes(30, 0)
    x[3] = 1
    assert_allclose(
        gs.f_cat(x.T, labels), gs.cat_score(x, gs.TwoClass(labels), permutations=0).genes["score"].abs().fillna(0)
    )
    assert gs.f_car(x.T, x[77]).argmax() == 77 and gs.f_car(x.T, x[77])[3] == 0


X, RESPONSE = make_study("two_class", genes=30, samples=12)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("blocks, covariates", lambda: gs.cat_score(*make_study("covariates"))),
        ("Use the other one", lambda: gs.cat_score(*make_study("quantitative"))),
        ("Use the other one", lambda: gs.car_score(X, RESPONSE)),
        ("unequal_variances", lambda: gs.cat_score(X, gs.OneClass(), unequal_variances=True)),
        ("not a tree", lambda: gs.cat_score(X, RESPONSE, clusters=gs.linkage(X))),
        ("shrinkage must", lambda: gs.cat_score(X, RESPONSE, shrinkage=2)),
        ("rank 11", lambda: gs.whiten(X, shrinkage=0)),
        ("missing", lambda: gs.whiten(X.mask(X > 2))),
        ("'g1' are constant", lambda: gs.whiten(X[:3] * np.array([[0], [1], [1]]), variance_shrinkage=0)),
        ("method must", lambda: gs.whiten(X, "ica")),
        ("three samples", lambda: gs.whiten(X.iloc[:, :2])),
    ],
)
def test_bad_input(message, call):
    with pytest.raises(gs.InputError, match=message):
        call()
