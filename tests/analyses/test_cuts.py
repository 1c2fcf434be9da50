"""The local FDR, and how many features to keep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gpuscore as gs
from gpuscore.inference import cuts
from gpuscore.inference.local_fdr import convex_slopes
from tests.analyses.test_reference import read_case


def test_the_slopes_are_scipys_isotonic_regression():
    runs, rises = np.random.default_rng(0).random((2, 500))
    rises *= np.linspace(0, 1, 500)
    assert_allclose(convex_slopes(runs, rises), isotonic_regression(rises / runs, weights=runs).x)


@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score, gs.cat_score])
def test_the_local_fdr_is_the_share_of_null_genes(analysis):
    y, found = np.arange(30) % 2, []
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal((2000, 30))
        x[:200] += 1.1 * y
        found.append(analysis(x, gs.TwoClass(y), permutations=50).genes["local_fdr"].to_numpy())
    rates, null = np.concatenate(found), np.tile(np.arange(2000) >= 200, 4)
    for band in (rates < 0.2, (rates >= 0.2) & (rates < 0.8), rates >= 0.8):
        assert band.sum() > 100 and null[band].mean() < rates[band].mean() + 0.08
        # Its null is wider than its null genes, so it errs on the safe side.
        assert analysis is gs.cluster_score or null[band].mean() > rates[band].mean() - 0.08


def test_the_fitted_null_and_both_cuts_are_sdas():
    case = read_case("cat_two_class")
    z, fit, wanted = np.array(case["cat_vs_pooled"])[:, 0], case["null_fit"], case["ranking_entropy"]
    theirs = cuts.FittedNull(fit["eta0"], fit["sd"])
    assert_allclose(cuts.FittedNull.of(z), theirs, rtol=1e-4)  # sda solves for the spread no closer.
    assert_allclose(theirs.p_values(z), fit["p_values"], atol=1e-12)
    assert_allclose(theirs.local_fdr(z), wanted["lfdr"], atol=1e-9)
    assert_allclose(cuts.higher_criticism(theirs.p_values(z)), wanted["hc"], atol=1e-9)
    result = gs.cat_score(
        np.array(case["X"]).T, gs.TwoClass(case["y"]), permutations=0, transform="none", null="permute"
    )
    assert set(result.selected("fndr").index) == set(np.flatnonzero(np.less(wanted["lfdr"], 0.8)))
    assert set(result.selected("hc").index) == set(np.flatnonzero(abs(z) >= abs(z[np.argmax(wanted["hc"])])))


def test_several_classes_are_cut_near_sdas():
    """R finds the mode on a binned grid."""
    wanted = read_case("cat_multiclass")["ranking_entropy"]
    z = cuts.around_mode(np.sqrt(wanted["score"]))
    ours = cuts.FittedNull.of(z)
    assert_allclose(ours.local_fdr(z), wanted["lfdr"], atol=1e-3)
    # sda drops a gene that passes Bonferroni's test.
    assert ours.p_values(z)[95] < 0.05 / len(z) and wanted["lfdr"][95] > 0.99
    assert cuts.kept_by("fndr", np.sqrt(wanted["score"]), signed=False)[95]


@pytest.mark.parametrize("rule", cuts.RULES)
@pytest.mark.parametrize("scores", [[2.0], [1.0, 1.0], [0.0] * 9 + [5.0], [0.0] * 5, [-3.0, 0.1, 0.2]])
def test_degenerate_scores_keep_the_strongest(rule, scores):
    for signed in (True, False):
        assert cuts.kept_by(rule, np.array(scores) if signed else np.abs(scores), signed)[np.abs(scores).argmax()]


def test_the_selector_works_in_a_searched_pipeline():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    x = rng.standard_normal((60, 400))
    x[:, :10] += 1.5 * y[:, None]
    x[:, -1] = 1
    model = make_pipeline(gs.selector(), LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    search = GridSearchCV(model, {"selector__rule": cuts.RULES, "selector__shrinkage": [None, 1]}, cv=3).fit(x, y)
    assert search.cv_results_["mean_test_score"].min() > 0.7
    for each in (search.best_estimator_[0], gs.selector("fndr", by="car").fit(x, y + 0.0)):
        assert each.get_support()[:10].all() and each.transform(x).shape[1] < 100
    with pytest.raises(gs.InputError, match="rule"):
        gs.selector("best").fit(x, y)
