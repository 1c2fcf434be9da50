"""The default s0, the wild bootstrap's leverage, and the pooled p-values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpuscore as gs
from gpuscore.analyses.stages import plan
from gpuscore.figures import scores
from gpuscore.inference.s0 import estimate_moderated_s0
from gpuscore.model.options import Options

STUDY = gs.simulate(600, 20, effect=1.5)


@pytest.mark.parametrize(("prior_dof", "expected_fraction"), [(2, 0.1), (5, 0.25), (10**6, 1)])
def test_s0_is_the_median_se_times_the_prior_dof_over_the_residual_dof(prior_dof, expected_fraction):
    rng = np.random.default_rng(0)
    se = np.sqrt(rng.f(20, prior_dof, 20_000))
    assert estimate_moderated_s0(se, se, 20) == pytest.approx(expected_fraction * np.median(se), rel=0.05)


def test_s0_ignores_perfect_fits():
    se = np.sqrt(np.random.default_rng(0).f(20, 5, 500))
    with_perfect_fits = estimate_moderated_s0(np.ones(502), np.append(se, [0, 1e-17]), 20)
    assert with_perfect_fits == estimate_moderated_s0(np.ones(500), se, 20)


def test_sam_searches_for_s0_only_under_plain_permutations():
    default, permuted = (gs.sam(STUDY.data, STUDY.response, null=null, permutations=5) for null in ("auto", "permute"))
    assert default.s0 == estimate_moderated_s0(*default.genes[["effect", "se"]].to_numpy().T, 18)
    assert np.isclose(np.quantile(permuted.genes["se"], np.arange(21) / 20), permuted.s0).any()


def test_bootstrap_leverage_counts_factors_but_not_numeric_covariates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": ["a", "b"] * 10, "site": list("x" * 4 + "y" * 16), "age": rng.normal(size=20)})
    for response in (
        gs.TwoClass(table["arm"], covariates=table[["site", "age"]]),
        gs.Model("~ site + age + arm", test="arm", data=table),
    ):
        design = plan(rng.normal(size=(5, 20)), response, Options.of()).study.design
        assert_allclose(design.compute_factor_leverages(), [1 / 4] * 4 + [1 / 16] * 16)


@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score, gs.cat_score])
def test_q_value_is_benjamini_hochberg_of_p_pooled(analysis):
    genes = analysis(STUDY.data, STUDY.response, permutations=50).genes
    expected = stats.false_discovery_control(genes.filter(like="p_pooled")).min(axis=1)
    assert_allclose(genes["q_value"], expected)


@pytest.mark.parametrize(("sample_count", "column"), [(6, "p_pooled"), (20, "p_value")])
def test_figures_show_p_pooled_where_p_value_is_coarse(sample_count, column):
    study = gs.simulate(300, sample_count, effect=2)
    result = gs.sam(study.data, study.response)
    volcano = scores.volcano(result, y="p_value")
    assert np.nanmax(volcano.marks[0].y) == pytest.approx(-np.log10(result.genes[column].min()))
    for chart in (volcano, scores.p_histogram(result)):
        assert ("p_pooled" in chart.caption) == (column == "p_pooled")


def test_moderated_s0_uses_welch_dof_for_unequal_classes():
    se = np.random.default_rng(0).lognormal(0, 1, 2000)
    plain, equal, unequal = (estimate_moderated_s0(se, se, 12, sizes) for sizes in (None, *np.array([[7, 7], [9, 5]])))
    assert equal == plain and unequal == pytest.approx(plain * 12 / 8.385, rel=1e-3)
