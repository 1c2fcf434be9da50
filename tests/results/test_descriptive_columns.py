"""`mean`, `ci_low` and `ci_high`, and what the rows are called."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpuscore as gs
from gpuscore.results.row_nouns import infer_row_noun
from tests.helpers import make_study

CLASSES = np.arange(12) % 2


def simulate_values():
    return np.random.default_rng(0).normal(8, 1, (200, 12))


@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score, gs.cat_score])
def test_mean_and_interval_match_scipy(analysis, backend):
    values = simulate_values()
    genes = analysis(values, gs.TwoClass(CLASSES), permutations=20, backend=backend).genes
    assert_allclose(genes["mean"], values.mean(axis=1))
    expected = stats.ttest_ind(values[:, 1::2], values[:, ::2], axis=1).confidence_interval()
    assert_allclose(genes[["ci_low", "ci_high"]].T, expected, atol=1e-9)


def test_paired_interval_matches_scipy():
    values = simulate_values()
    genes = gs.sam(values, gs.Paired(CLASSES, np.arange(12) // 2), permutations=20).genes
    expected = stats.ttest_rel(values[:, 1::2], values[:, ::2], axis=1).confidence_interval()
    assert_allclose(genes[["ci_low", "ci_high"]].T, expected, atol=1e-9)


def test_missing_values_count_in_neither(backend):
    values = simulate_values()
    values[3, :3] = values[7, 4] = np.nan
    genes = gs.sam(values, gs.TwoClass(CLASSES), permutations=20, backend=backend).genes
    assert_allclose(genes["mean"], np.nanmean(values, axis=1))
    expected = stats.ttest_ind(values[3, 3::2], values[3, 4::2]).confidence_interval()
    assert_allclose(genes[["ci_low", "ci_high"]].iloc[3], expected, atol=1e-9)


def test_survival_has_a_wald_interval_and_ranks_have_none():
    genes = gs.sam(*make_study("survival"), permutations=20).genes
    assert_allclose(genes["ci_high"] - genes["log_hazard_ratio"], 1.959964 * genes["log_hazard_ratio_se"], rtol=1e-6)
    assert "ci_low" not in gs.sam(*make_study("two_class"), ranks=True, permutations=20).genes


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["cg09002677"], "probe"),
        (["1007_s_at"], "probe"),
        (["A0AV96-2", "P04637;Q1"], "protein"),
        (["TP53", "P2RY12"], "gene"),
    ],
)
def test_row_noun_follows_the_ids(ids, expected):
    assert infer_row_noun(pd.Index(ids)) == expected
