"""Small p-values, step-down p-values, and bounds for any list."""

import gzip
import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import gpuscore as gs
from gpuscore.backends.cuda import permuter
from tests.helpers import assert_rates_agree, make_study

PLAIN = {"s0": 0, "null": "permute", "transform": "none", "deltas": [1]}


@cache
def peers():
    case = json.loads(gzip.decompress((Path(__file__).parents[1] / "reference/claims.json.gz").read_bytes()))
    return np.array(case["x"]), gs.TwoClass(case["y"]), case


@pytest.mark.parametrize("name", ["numpy", "cpu"])
def test_step_down_p_values_are_multtests(name):
    x, response, case = peers()
    p_fwer = gs.sam(x, response, permutations=2000, backend=name, **PLAIN).genes["p_fwer"]
    assert_allclose(p_fwer, case["maxT"], rtol=1e-9, atol=0 if name == "numpy" else 1.1 / 1716)
    assert (p_fwer >= np.array(case["maxT"]) - 1e-12).all() and 0 < (p_fwer < 0.05).sum() < (p_fwer < 1).sum()


def test_step_down_counts_carry_from_tile_to_tile(cupy, monkeypatch):
    monkeypatch.setattr(permuter, "_LARGEST_TILE", 2**19)
    study = gs.simulate(1400, 16, modules=24, effect=3)
    got, exact = (
        gs.sam(study.data, study.response, permutations=40, backend=name, **PLAIN).genes["p_fwer"]
        for name in ("cuda", "numpy")
    )
    assert_rates_agree(got.to_frame(), exact.to_frame(), None, 40)
    assert (exact < 1).sum() > 1000


def test_the_bounds_are_sanssoucis(backend):
    x, response, case = peers()
    result = gs.sam(x, response, permutations=case["permutations"], backend=backend, transform="none", deltas=[1])
    assert_allclose(result.pivot_quantiles[1:], np.sort(case["pivots"]).clip(max=0.9), rtol=2e-3)
    for alpha, wanted in case["true_discoveries"].items():
        assert [result.true_discoveries(genes, float(alpha)) for genes in case["lists"]] == wanted


def test_a_list_may_be_ids_rows_or_a_mask(tmp_path):
    study = gs.simulate(300, 24, effect=2)
    x = study.data.values.rename(index={"g2": "g1"})
    x.iloc[5] = 1
    result = gs.load(gs.cluster_score(x, study.response, permutations=200).save(tmp_path / "out"))
    called, modules = result.significant(), result.modules()
    bound = result.true_discoveries(called)
    assert (
        20 < bound <= study.truth["changed"].sum() and result.true_discoveries([]) == result.true_discoveries("g6") == 0
    )
    assert (
        bound
        == result.true_discoveries(result.genes["q_value"] <= 0.05)
        == result.true_discoveries([*called.index] * 2)
    )
    assert modules["true_discoveries"].tolist() == [result.true_discoveries(genes) for genes in modules["genes"]]
    assert result.true_discoveries(called, alpha=0.004) == 0 and modules["true_discoveries"].sum() > 20
    for given, message in ((["g1", "nobody"], "'nobody'"), ([True, False], "300 rows")):
        with pytest.raises(gs.InputError, match=message):
            result.true_discoveries(given)
    with pytest.raises(gs.InputError, match="version without bounds"):
        gs.load(Path(__file__).parents[1] / "saved/format_1_sam").true_discoveries([])


def test_the_bounds_hold_where_genes_differ_in_noise_between_classes():
    rng, small, broken = np.random.default_rng(0), np.arange(30) < 6, 0
    for seed in range(60):
        x = rng.standard_normal((500, 30)) * np.exp(rng.uniform(-0.7, 0.7, (500, 1)) * small)
        broken += (
            gs.sam(x, gs.TwoClass(small), permutations=100, seed=seed, deltas=[1]).true_discoveries(range(500)) > 0
        )
    assert broken <= 6


def exact_tail(choices, observed):
    """P(|T − E T| ≥ |observed − E T|), where T adds up independent whole numbers with these chances from 0 on."""
    chances = np.ones(1)
    for each in choices:
        chances = signal.convolve(chances, each, method="direct")
    apart = np.arange(len(chances)) - chances @ np.arange(len(chances))
    return chances[np.abs(apart) >= abs(apart[observed]) - 1e-9].sum()


def subset_sums(values, count):
    ways = np.zeros((count + 1, values.sum() + 1))
    ways[0, 0] = 1
    for value in values:
        ways[1:, value:] += ways[:-1, : ways.shape[1] - value].copy()
    return ways[count] / math.comb(len(values), count)


@pytest.mark.parametrize("blocks", [1, 3, 12, 24])
def test_small_p_values_are_near_the_exact_ones(blocks):
    """Whole numbers have an exact distribution. They are skewed, so that Student's t would not do."""
    rng, y, block = (
        np.random.default_rng(1),
        np.arange(48) % (2 if blocks == 24 else 4) == 0,
        np.arange(48) * blocks // 48,
    )
    x = (20 * (rng.exponential(size=(40, 48)) + rng.uniform(1, 3, (40, 1)) * y)).astype(int)
    exact = np.array(
        [
            exact_tail([subset_sums(row[block == b], y[block == b].sum()) for b in range(blocks)], row[y].sum())
            for row in x
        ]
    )
    ratios = (gs.sam(x, gs.TwoClass(y, blocks=block), **PLAIN).genes["p_value"] / exact)[exact < 1e-3]
    assert exact.min() < 1e-6 and len(ratios) > 20 and ratios.between(0.5, 2).mean() >= 0.9


@pytest.mark.parametrize("design", ["quantitative", "paired", "covariates"])
def test_small_p_values_are_near_those_of_many_permutations(design):
    x, response = make_study(design, 400, 36)
    sizes = gs.sam(x, response, s0=0, permutations=1).genes["score"].abs()
    x = x.loc[(sizes - 3.7).abs().nsmallest(8).index] if design != "quantitative" else x[:8] + 0.3 * response.y
    few, many = (gs.sam(x, response, permutations=count, deltas=[1]).genes["p_value"] for count in (200, 300_000))
    assert (few / many).between(0.5, 2).all() and (few < 1 / 201).sum() > 3


def test_no_p_value_is_below_what_the_labellings_allow():
    y = np.arange(16) < 8
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 16)) + 50 * y)
    assert_allclose(gs.sam(x, gs.TwoClass(y), **PLAIN).genes["p_value"], 2 / math.comb(16, 8), rtol=0.25)
    assert gs.sam(x, gs.TwoClass(y), **PLAIN).genes["p_value"].min() >= 2 / math.comb(16, 8) * (1 - 1e-12)
    huge = np.arange(3000) < 1500
    assert (
        gs.sam(np.sin(np.arange(3000.0))[None] + 99 * huge, gs.TwoClass(huge), permutations=20).genes["p_value"].min()
        > 0
    )


@pytest.mark.parametrize("design", ["multi_class", "survival"])
def test_scores_that_are_no_single_product_keep_the_count(design):
    counts = gs.sam(*make_study(design), permutations=99).genes["p_value"] * 100
    assert_allclose(counts, counts.round())


def test_a_gene_of_zeros_and_ones_gets_the_whole_step_of_its_tail():
    y, x = np.arange(30) < 4, (np.arange(30) < np.array([[5], [6], [7]])) * 1.0
    exact = [math.comb(ones, 4) / math.comb(30, 4) for ones in (5, 6, 7)]
    assert (gs.sam(x, gs.TwoClass(y), **PLAIN).genes["p_value"] / exact).between(1, 2.5).all()
