"""The tree and the imputation, which share the neighbour search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import gpuscore as gs
from gpuscore.backends.cuda import search
from gpuscore.clusters import average_linkage, merging
from tests.conftest import real_data


def assert_equals_scipy(x, metric="correlation", distances=None, **options):
    tree = gs.linkage(x, metric=metric, **options)
    assert hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree)
    difference = hierarchy.cophenet(tree)
    difference -= hierarchy.cophenet(hierarchy.linkage(x if distances is None else distances, "average", metric))
    assert np.abs(difference).max() <= 1e-9


def hard_shape(name, genes):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((genes, 24))
    return {
        "modules": lambda: gs.simulate(genes, 24).data.values.to_numpy(),
        "near duplicates": lambda: noise[np.arange(genes) % 7] + 1e-4 * noise[::-1],
        "one factor": lambda: rng.uniform(0, 3, (genes, 1)) * rng.standard_normal(24) + noise,
        "gradient": lambda: np.sin(np.linspace(0, 2, genes)[:, None] ** 2 + np.arange(24)) + 1e-5 * noise,
        "three samples": lambda: noise[:, :3],
        "identical rows": lambda: noise[np.minimum(np.arange(genes), genes // 2)],
        "scaled copies": lambda: noise[np.arange(genes) % 3] * rng.uniform(1, 9, (genes, 1)) + noise[:, :1],
        "few values": lambda: np.array([rng.permutation([0, 0, 1, 1, 2, 3]) for _ in range(genes)]),
    }[name]()


@pytest.fixture(params=["sweeps", "rounds"])
def schedule(request, monkeypatch):
    """Only large trees are merged in parallel rounds, unless told otherwise."""
    if request.param == "rounds":
        monkeypatch.setattr(average_linkage, "_MANY", 8)
        monkeypatch.setattr(merging, "_TASK", 16)


UNTIED = ["modules", "near duplicates", "one factor", "gradient", "three samples"]
TIED = ["identical rows", "scaled copies", "few values"]


@given(st.integers(2, 400), st.integers(3, 70), st.sampled_from(["correlation", "cosine"]), st.integers(0, 99))
def test_random_matrices_match_scipy(genes, samples, metric, seed):
    assert_equals_scipy(np.random.default_rng(seed).standard_normal((genes, samples)) + 0.3, metric)


@pytest.mark.parametrize("shape", UNTIED)
def test_hard_shapes_match_scipy(shape, schedule):
    assert_equals_scipy(hard_shape(shape, 1500))


@pytest.mark.parametrize("name", ["golub", "khan2001", "kuriakose", "tusher", "rosenwald", "ALL", "alizadeh"])
def test_real_matrices_match_scipy(name):
    x = real_data(name).values.dropna().to_numpy()
    assert_equals_scipy(x, distances=1 - squareform(np.corrcoef(x), checks=False))  # Far faster than pdist.


@pytest.mark.parametrize("shape", TIED)
def test_with_ties_every_merge_is_a_closest_pair(shape, schedule):
    x = hard_shape(shape, 250)
    distances = np.pad(squareform(pdist(x, "correlation")), (0, len(x) - 1), constant_values=np.inf)
    np.fill_diagonal(distances, np.inf)
    sizes = [1] * len(x)
    for a, b, height, size in gs.linkage(x):
        a, b, new = int(a), int(b), len(sizes)
        assert distances[a, b] == pytest.approx(height, abs=1e-12)
        assert distances[a, b] <= distances.min() + 1e-12
        distances[new] = distances[:, new] = (sizes[a] * distances[a] + sizes[b] * distances[b]) / size
        distances[[a, b]] = distances[:, [a, b]] = np.inf
        sizes.append(size)


@pytest.mark.parametrize("shape", UNTIED + TIED)
def test_every_backend_and_thread_count_gives_the_same_tree(shape, schedule, fast_backend, monkeypatch):
    monkeypatch.setattr(search, "HALF_PRECISION_PAIRS", 5000)
    monkeypatch.setattr(search, "MAX_COLUMN_COUNT", 0)  # The fused search has tests of its own.
    x = hard_shape(shape, 203)
    assert_array_equal(gs.linkage(x, backend=fast_backend, threads=3), gs.linkage(x, backend="numpy", threads=1))


def test_a_search_in_many_tiles(fast_backend, monkeypatch):
    monkeypatch.setattr(search, "HALF_PRECISION_PAIRS", 10**5)
    monkeypatch.setattr(search, "MAX_COLUMN_COUNT", 0)  # The fused search has tests of its own.
    x = hard_shape("modules", 1101)
    assert_array_equal(gs.linkage(x, backend=fast_backend, memory=800_000), gs.linkage(x, backend="numpy"))


def test_a_deep_tree_needs_no_recursion():
    x = hard_shape("identical rows", 6000)
    result = gs.cluster_score(x, gs.TwoClass(list("ab" * 12)), permutations=20)
    assert len(result.members(len(result.nodes) - 1)) == 6000


def test_one_row_has_an_empty_tree():
    assert gs.linkage([[1, 2, 3]]).shape == (0, 4)


def imputed_slowly(x):
    means = np.nanmean(x, axis=1)
    centred, filled = x - means[:, None], x.copy()
    for gene in np.flatnonzero(np.isnan(x).any(axis=1)):
        squares = np.ma.masked_invalid((centred - centred[gene]) ** 2)
        order = np.argsort(squares.mean(axis=1).filled(1e10), kind="stable")
        borrowed = np.ma.masked_invalid(centred[order[order != gene][:10]]).mean(axis=0).filled(0)
        filled[gene] = np.where(np.isnan(x[gene]), means[gene] + borrowed, x[gene])
    return filled


@pytest.mark.parametrize(("genes", "samples", "share"), [(300, 21, 0.1), (6, 6, 0.3), (120, 8, 0.45)])
def test_imputation_follows_the_rule(genes, samples, share, backend):
    rng = np.random.default_rng(3)
    x = rng.standard_normal((genes, samples)) * rng.lognormal(0, 2, (genes, 1)) + 50 * rng.random((genes, 1))
    gaps = rng.random(x.shape) < share
    gaps[gaps.sum(axis=1) > samples // 2] = False
    x[gaps] = np.nan
    x[genes // 2 : genes // 2 + 30] = x[genes // 2]  # More equal neighbours than a search returns.
    options = {"permutations": 5, "transform": "none", "impute": "neighbours", "backend": backend}
    result = gs.sam(x, gs.Quantitative(np.arange(samples)), **options)
    assert_allclose(result.values, imputed_slowly(x), rtol=1e-10)
    assert_array_equal(result.genes["gaps"], np.isnan(x).sum(axis=1))
