"""Drawn, enumerated and supplied relabellings."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpuscore as gs
from gpuscore.model.matrix import as_matrix
from gpuscore.model.study import choose_study
from gpuscore.permute.draws import make_null
from gpuscore.statistics.projection import Projection

X = np.random.default_rng(0).standard_normal((40, 30))


def null_of(response, samples, count, flips=False):
    design = choose_study(as_matrix(X[:, :samples]), response).design
    return make_null(design, count, 0, flips, Projection(design).is_mirror)


def test_draws_are_uniform_within_blocks_and_depend_on_their_number_alone():
    blocks = np.array([0, 1, 0, 1, 0, 1, 0, *[2] * 13])
    null = null_of(gs.Quantitative(X[0, :20], blocks=blocks), 20, 24_000)
    rows = null.rows(slice(0, 24_000))
    assert_array_equal(blocks[rows], np.broadcast_to(blocks, rows.shape))
    counts = np.unique(rows[:, :7], axis=0, return_counts=True)[1]
    assert len(counts) == 24 * 6 and stats.chisquare(counts).pvalue > 0.001
    assert_array_equal(null.rows(slice(77, 99)), rows[77:99])


def test_signs_are_fair_and_independent():
    rows = null_of(gs.OneClass(), 30, 20_000, flips=True).rows(slice(0, 20_000))
    assert np.abs(rows.T @ rows / len(rows) - np.eye(30)).max() < 4.5 / len(rows) ** 0.5


@pytest.mark.parametrize(
    ("response", "samples", "labellings", "mirrors"),
    [
        (gs.TwoClass(list("aaabbb")), 6, 20, 2),
        (gs.TwoClass(list("aabbb")), 5, 10, 1),
        (gs.TwoClass(list("abababab"), blocks=[1, 1, 1, 1, 2, 2, 2, 2]), 8, 36, 2),
        (gs.MultiClass(list("aabbcc")), 6, 90, 6),
        (gs.Quantitative([1, 2, 3, 4]), 4, 24, 2),
        (gs.Quantitative([1, 1, 3, 7, 7]), 5, 30, 1),
        (gs.OneClass(), 5, 32, 2),
        (gs.Paired(list("abababab"), [1, 1, 2, 2, 3, 3, 4, 4]), 8, 16, 2),
        (gs.Survival([1, 2, 3, 4], [1, 1, 1, 0]), 4, 24, 1),
        (gs.Survival([1, 2, 3, 4], [1, 1, 0, 0]), 4, 24, 2),
    ],
)
def test_small_designs_are_enumerated(response, samples, labellings, mirrors):
    result = gs.sam(X[:, :samples], response, permutations=labellings - 1, null="permute")
    assert (result.run["permutations"] + result.run["mirrors"], result.run["mirrors"]) == (labellings, mirrors)
    assert f"Enumerated all {labellings} " in str(result)
    assert gs.sam(X[:, :samples], response, permutations=labellings - 2, null="permute").run["mirrors"] == 1


def test_enumerated_rates_follow_the_formulas(backend):
    x = X[:, :8] + (np.arange(40) < 8)[:, None] * np.repeat([0, 3], 4)
    result = gs.sam(x, gs.TwoClass(list("aaaabbbb")), s0=0, backend=backend)
    groups = [np.isin(np.arange(8), chosen) for chosen in itertools.combinations(range(8), 4)]
    t = np.abs([stats.ttest_ind(x[:, group], x[:, ~group], axis=1).statistic for group in groups])
    reach = t[0] - 1e-9
    assert_allclose(result.genes["p_value"], (t >= reach).mean(axis=0))
    steps = np.array([(t[:, reach <= u].max(axis=1) >= u).mean() for u in reach])
    assert_allclose(result.genes["p_fwer"], [steps[reach >= u].max() for u in reach])
    rates = np.array([min(1, (2 + (t[1:-1] >= u).sum()) / (68 * (t[0] >= u).sum())) for u in reach])
    exact = [rates[reach <= u].min() for u in reach]
    assert_allclose(result.genes["q_value"], exact, rtol=1e-12 if backend == "numpy" else 0.02)


def test_the_summary_says_when_a_lone_gene_is_out_of_reach():
    small = gs.sam(X[:, :6], gs.TwoClass(list("aaabbb")))
    assert "too small to call a lone gene" in str(small) and "0.11" in str(small)
    assert "lone gene" not in small.summary(fdr=0.2)
    assert "too few permutations" in str(gs.sam(X, gs.Quantitative(X[0]), permutations=10))


def test_supplied_rows_refer_to_the_matrix_order_whatever_its_labels():
    rows = np.random.default_rng(0).permuted(np.tile(np.arange(30), (50, 1)), axis=1)
    labelled = pd.DataFrame(X, columns=[f"s{(7 * j) % 30}" for j in range(30)])
    first, second = (gs.sam(x, gs.Quantitative(X[0]), permutations=rows, backend="numpy") for x in (X, labelled))
    assert_allclose(first.genes["p_value"], second.genes["p_value"])
    assert_allclose(first.expected, second.expected, atol=1e-9)


def test_signs_are_flipped_only_when_asked_and_noise_is_weighed_only_when_unequal():
    x, labels = np.random.default_rng(0).standard_normal((500, 50)), np.arange(50) < 10
    for factor, null, drawn, weighed in (
        (1, "auto", "permute", False),
        (2, "auto", "permute", True),
        (0.5, "auto", "permute", True),
        (2, "permute", "permute", False),
        (2, "flip", "flip", False),
    ):
        result = gs.sam(x * factor**labels, gs.TwoClass(labels), permutations=20, null=null)
        assert (result.run["null"], "less weight" in str(result)) == (drawn, weighed)
    assert "Widened the null" in str(gs.sam(x * 2**labels, gs.TwoClass(labels), permutations=20, ranks=True))
