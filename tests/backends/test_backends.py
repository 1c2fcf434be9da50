"""The float32 backends against `numpy`, on the shapes that stress their loops."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuscore as gs
from gpuscore.analyses import stages
from gpuscore.model.options import Options
from tests.emulator import fake_cupy
from tests.emulator.arrays import unwrap
from tests.helpers import DESIGNS, assert_agrees, make_study, shaped_tree


def runner(analysis, x, response, **options):
    return lambda backend: analysis(x, response, backend=backend, **{"permutations": 70, **options})


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_every_design(analysis, design, fast_backend):
    assert_agrees(runner(analysis, *make_study(design, genes=150)), fast_backend)


@pytest.mark.parametrize("design", ["two_class", "quantitative", "survival", "multi_class", "paired", "blocks"])
def test_ranks(design, fast_backend):
    assert_agrees(runner(gs.cluster_score, *make_study(design), ranks=True), fast_backend)


@pytest.mark.parametrize("design", ["two_class", "multi_class", "covariates"])
def test_sign_flips(design, fast_backend):
    assert assert_agrees(runner(gs.cluster_score, *make_study(design), null="flip"), fast_backend).run["null"] == "flip"


@pytest.mark.parametrize("design", ["quantitative", "survival"])
@pytest.mark.parametrize(
    ("genes", "samples", "permutations"),
    [(1, 9, 5), (2, 7, 1), (3, 33, 129), (128, 8, 63), (129, 17, 257), (513, 65, 64)],
)
def test_awkward_sizes(design, genes, samples, permutations, fast_backend):
    # With seed 0, a permuted cluster of 69 genes lies 3e-5 below a Δ cut: within Cox's rounding margin, so it counts.
    seed = int((design, genes) == ("survival", 513))
    study = make_study(design, genes, samples)
    assert_agrees(runner(gs.cluster_score, *study, permutations=permutations, seed=seed), fast_backend)


@pytest.mark.parametrize("design", ["two_class", "survival"])
@pytest.mark.parametrize("shape", ["comb", "balanced", "random"])
def test_trees_that_span_many_runs_and_tiles(shape, design, fast_backend):
    x, response = make_study(design, genes=1300, samples=12)
    run = runner(gs.cluster_score, x, response, clusters=shaped_tree(1300, shape), permutations=40, memory=2**21)
    assert_agrees(run, fast_backend)


@pytest.mark.parametrize("design", ["two_class", "survival", "multi_class"])
def test_overlapping_sets(design, fast_backend):
    x, response = make_study(design, genes=400)
    rng = np.random.default_rng(0)
    sets = {f"set {i}": rng.choice(x.index, rng.integers(2, 40), replace=False) for i in range(300)}
    assert_agrees(runner(gs.cluster_score, x, response, clusters=sets, memory=2**21), fast_backend)


@pytest.mark.parametrize("design", ["two_class", "covariates", "paired"])
def test_fold_change_filter(design, fast_backend):
    assert_agrees(runner(gs.sam, *make_study(design), min_fold_change=1.3), fast_backend)


@pytest.mark.parametrize("design", ["two_class", "survival", "one_class"])
def test_no_tie_is_lost(design, fast_backend):
    """With three values and eight samples, most permuted scores equal an observed one."""
    _, response = make_study(design, samples=8)
    x = np.random.default_rng(0).integers(0, 3, (200, 8)) / 10
    result = assert_agrees(runner(gs.sam, x, response, s0=0.05, permutations=300, null="permute"), fast_backend)
    assert_array_equal(result.genes["p_value"].dropna() >= 2 / 301, True)
    clustered = runner(gs.cluster_score, x, response, clusters=shaped_tree(200, "random"), permutations=300)
    assert (clustered(fast_backend).clusters["p_fwer"] >= clustered("numpy").clusters["p_fwer"]).all()


def test_perfect_separation_without_s0(backend):
    x = np.random.default_rng(0).standard_normal((30, 8))
    x[0] = [1, 1, 1, 1, 3, 3, 3, 3]
    result = gs.sam(x, gs.TwoClass(list("aaaabbbb")), s0=0, backend=backend)
    assert result.genes["p_value"][0] == result.genes["p_fwer"][0] == 2 / 70
    assert np.isfinite(result.delta_table["delta"]).all()


def test_survival_of_many_samples_keeps_a_small_margin(fast_backend):
    x, response = make_study("survival", 8, 1500)
    assert_agrees(runner(gs.sam, x, response, permutations=20), fast_backend)


def test_the_margin_at_50000_samples_is_under_a_hundredth_of_a_z():
    rng = np.random.default_rng(0)
    x, response = rng.standard_normal((1, 50_000)), gs.Survival(rng.random(50_000), rng.random(50_000) < 0.7)
    result = gs.sam(x, response, permutations=1, backend="numpy")
    sums = stages.plan(x, response, Options.of()).statistic.running_sums
    of_r, of_s = sums.margins * np.linalg.norm(x) / result.genes["se"].iloc[0]
    assert 0 < of_r + 3 * of_s < 0.01  # At a z of 3.


def test_many_large_classes_do_not_underflow(fast_backend):
    labels = np.arange(40 * 100) % 40
    x = np.random.default_rng(0).standard_normal((8, len(labels)))
    result = assert_agrees(runner(gs.sam, x, gs.MultiClass(labels), permutations=20), fast_backend)
    assert result.genes["score"].max() < 1e-36


@pytest.mark.parametrize("design", ["two_class", "survival"])
def test_batches_and_threads_change_nothing(design, backend, monkeypatch):
    def rounded_once(left, right, out, beta=0):
        out.held[...] = unwrap(left).astype(float) @ unwrap(right).astype(float) + (out.held if beta else 0)

    # The last bits of a BLAS product depend on its shape. All the rest must not.
    monkeypatch.setattr(fake_cupy, "dot", rounded_once)
    x, response = make_study(design, genes=300)
    run = partial(gs.cluster_score, x, response, permutations=600, backend=backend)
    first = run(threads=1)
    for other in (run(threads=3), run(memory=2**20)):
        assert_array_equal(other.genes[["p_value", "q_value"]], first.genes[["p_value", "q_value"]])
        assert_array_equal(other.clusters["p_fwer"], first.clusters["p_fwer"])
        assert_array_equal(other.delta_table["false_mean"], first.delta_table["false_mean"])
