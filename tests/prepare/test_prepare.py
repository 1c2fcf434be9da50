"""What is done to the values: each kind's transform, gaps, scaling, and the effects that are reported."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpuscore as gs
from gpuscore.prepare.size_factors import thinned_logs

RNG = np.random.default_rng(0)
LOGS = RNG.normal(9, 1, (300, 1)) + RNG.normal(0, 0.3, (300, 12))
Y = np.arange(12) % 2
RESPONSE = gs.TwoClass(list("ab" * 6))
#: Means from all but unexpressed to abundant, with biological noise.
MEANS = RNG.lognormal(3, 2, (2000, 1)) * RNG.gamma(20, 1 / 20, (2000, 12))
COUNTS = RNG.poisson(MEANS).astype(float)
KINDS = {
    "log2 intensities": (LOGS, "logged"),
    "log ratios": (LOGS - 9, "logged"),
    "log2(1 + count)": (np.log2(1 + COUNTS), "logged"),
    "counts": (COUNTS, "counts"),
    "estimated counts": (COUNTS * RNG.uniform(0.9, 1.1, COUNTS.shape), "counts"),
    "low counts": (RNG.poisson(MEANS.clip(3, 60)).astype(float), "counts"),
    "TPM": (COUNTS / RNG.lognormal(2, 0.8, (2000, 1)), "counts"),
    "sparse counts": (RNG.poisson(MEANS / 100).astype(float), "sparse"),
    "intensities": (2 ** (LOGS + 12), "intensities"),
    "whole intensities with zeros": (np.round(2 ** (LOGS + 12)) * (RNG.random(LOGS.shape) > 0.1), "intensities"),
    "ratios": (2 ** (LOGS - LOGS.mean(axis=1, keepdims=True)), "ratios"),
    "fractions": (special.expit(2 * (LOGS - 9)), "fractions"),
    "percentages": (100 * special.expit(2 * (LOGS - 9)), "fractions"),
}


def prepared(x, **options):
    return gs.sam(x, RESPONSE, permutations=5, **options)


def with_cell(x, value):
    x = x.copy()
    x[5, 5] = value
    return x


@pytest.mark.parametrize("name", KINDS)
def test_no_one_cell_changes_what_the_values_are_taken_for(name):
    x, kind = KINDS[name]
    assert prepared(x).run["values"] == kind
    for cell in (0, 0.37, -1, 50.5, 3 * x.max(), np.nan):
        assert prepared(with_cell(x, cell)).run["values"] == kind, cell


@pytest.mark.parametrize("name", KINDS)
def test_the_recorded_transform_repeats_the_analysis(name):
    first = prepared(KINDS[name][0])
    assert_allclose(prepared(KINDS[name][0], transform=first.run["settings"]["transform"]).values, first.values)


def test_plain_transforms_correct_nothing():
    assert_allclose(prepared(2**LOGS, transform="none").values, 2**LOGS)
    assert_allclose(prepared(2 ** (LOGS + Y), transform="log2").values, LOGS + Y)
    assert_allclose(prepared(with_cell(2**LOGS, 0), transform="log2").values, np.log2(with_cell(2**LOGS, 0) + 1))


def test_loading_is_removed_and_reported():
    plain, loaded = prepared(2 ** (LOGS + 12)), prepared(2 ** (LOGS + 12) * 4**Y)
    assert_allclose(loaded.genes["effect"], plain.genes["effect"], atol=0.05)
    assert "on average, by 0.5" in str(loaded)


def test_counts_lose_their_depth_even_when_many_genes_change():
    means = 2 ** LOGS[:, :1] * np.tile([1, 3], 6) * np.where(np.arange(300)[:, None] < 90, np.tile([1, 8], 6), 1)
    means[-20:] = 2
    rng = np.random.default_rng(0)
    tables = [prepared(rng.poisson(means * 2 ** rng.normal(0, 0.3, means.shape))).genes for _ in range(20)]
    assert (tables[0]["note"][-20:] == "too few reads").all()
    assert abs(np.mean([genes["effect"][90:].mean() for genes in tables])) < 0.03
    assert np.mean([genes["effect"][:90].mean() for genes in tables]) == pytest.approx(3, abs=0.05)


def test_thinning_gives_the_binomial_expectation():
    counts, reads = np.array([0, 1, 2, 7, 40, 333, 5000.0]), np.arange(5001)
    wanted = stats.binom.pmf(reads, counts[:, None], 0.3) @ np.log2(1 + reads)
    assert_allclose(thinned_logs(counts[:, None], np.array([0.3]))[:, 0], wanted, atol=1e-3)


@pytest.mark.parametrize("x", [2 ** (LOGS + 12), LOGS + 12], ids=["unlogged", "logged"])
def test_zeros_far_below_the_rest_are_gaps(x):
    result = prepared(with_cell(x, 0))
    assert_allclose(result.values, prepared(with_cell(x, np.nan)).values)
    assert result.genes["gaps"].sum() == 1 and "zeros as missing" in str(result)


def test_a_gap_is_filled_as_asked():
    x = with_cell(LOGS + 5 * (np.arange(300) == 5)[:, None], np.nan)
    filled = {way: prepared(x, impute=way).values.iloc[5, 5] for way in ("auto", "neighbours", "low")}
    assert filled["auto"] == pytest.approx(np.nanmean(x[5]))
    assert filled["neighbours"] == pytest.approx(filled["auto"], abs=0.5) and filled["neighbours"] != filled["auto"]
    assert filled["low"] < np.quantile(LOGS, 0.05)
    assert prepared(x).genes.loc[5, ["seen_a", "seen_b", "gaps"]].tolist() == [6, 5, 1]


def test_centring_and_standardising():
    assert_allclose(prepared(LOGS, center_samples=True).values, LOGS - np.median(LOGS, axis=0))
    result = prepared(LOGS, standardize=True)
    assert_allclose(result.values, LOGS / LOGS.std(axis=1, ddof=1, keepdims=True))
    assert_allclose(result.genes["fold_change"], prepared(LOGS).genes["fold_change"])


def test_cluster_scoring_scales_the_genes_and_reports_them_in_their_own_units():
    x = LOGS * np.random.default_rng(0).lognormal(0, 1, (300, 1))
    options = {"transform": "none", "clusters": gs.linkage(x), "permutations": 5}
    scaled, plain = (gs.cluster_score(x, RESPONSE, standardize=way, **options) for way in (None, False))
    assert_allclose(scaled.genes[["effect", "se"]], plain.genes[["effect", "se"]])
    by_hand = gs.cluster_score(x / x.std(axis=1, keepdims=True) ** 0.5, RESPONSE, standardize=False, **options)
    assert_allclose(scaled.nodes["score"], by_hand.nodes["score"])


def test_a_gene_that_the_covariates_explain_is_set_aside():
    result = gs.sam(LOGS, gs.TwoClass(RESPONSE.labels, covariates=3 * LOGS[7] + 1), permutations=5)
    assert result.genes["note"].dropna().to_dict() == {7: "no variation left after adjustment"}


def test_the_median_gene_is_set_aside_if_centring_flattens_it():
    result = prepared(LOGS[:5] + 10 * np.arange(5)[:, None], center_samples=True)
    assert result.genes["note"].dropna().to_dict() == {2: "no variation left after centring"}


def test_fold_changes_say_which_scale_they_assume():
    x = np.random.default_rng(0).uniform(10, 12, (50, 12)) * np.tile([1, 1.3], 6)
    assert "as log2" in str(prepared(x))
    result = prepared(x, logged=False, min_fold_change=2)
    assert_allclose(result.genes["fold_change"], x[:, 1::2].mean(axis=1) / x[:, ::2].mean(axis=1))
    assert "as unlogged" in str(result) and not result.genes["passes_fold_change"].any()


@pytest.mark.parametrize("base", [None, 2, 10])
def test_fold_changes_take_the_base_that_scanpy_recorded(base):
    logs = np.log1p(1000 * 4.0 ** np.outer(Y, np.arange(300) < 30) * 2 ** (LOGS.T / 30)) / np.log(base or np.e)
    cells = pytest.importorskip("anndata").AnnData(logs, uns={"log1p": {"base": base}})
    assert prepared(cells).genes["fold_change"][:30].median() == pytest.approx(4, rel=0.01)


def test_fractions_have_a_difference_and_no_fold_change():
    x = KINDS["fractions"][0]
    genes = prepared(x, min_effect=0.05).genes
    assert "fold_change" not in genes
    assert_allclose(genes["difference"], x[:, 1::2].mean(axis=1) - x[:, ::2].mean(axis=1))
    assert (genes["passes_effect"] == (genes["difference"].abs() >= 0.05)).all()
    assert 0 < genes["passes_effect"].sum() < 300 and (genes["q_value"][~genes["passes_effect"]] == 1).all()
    with pytest.raises(gs.InputError, match="min_effect"):
        prepared(x, min_fold_change=2)


def test_several_classes_report_the_range_of_their_means():
    labels = np.arange(12) % 3
    means = pd.DataFrame(LOGS.T).groupby(labels).mean()
    genes = gs.sam(LOGS, gs.MultiClass(labels), permutations=5).genes
    assert_allclose(genes["difference"], means.max() - means.min())
