"""The tree and the imputation on `cpu`, beside the floor and the peers."""

from functools import partial

import numpy as np
import pytest

import gpuscore as gs
from benchmarks.common import seconds
from benchmarks.conftest import in_fresh_process, report
from tests.conftest import real_data

GENES = 20_000


def matrix(shape):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((GENES, 100))
    return {
        "ALL": lambda: real_data("ALL").values.to_numpy(),
        "5,000 identical rows": lambda: noise[np.minimum(rng.permutation(GENES), GENES - 5000)],
        "one dominant factor": lambda: rng.uniform(0, 3, (GENES, 1)) * rng.standard_normal(100) + noise,
        "gradient": lambda: np.sin(np.linspace(0, 2, GENES)[:, None] ** 2 + np.arange(100)) + 1e-5 * noise,
        "4 samples": lambda: noise[:, :4].copy(),
    }[shape]()


@pytest.mark.parametrize("shape", ["ALL", "5,000 identical rows", "one dominant factor", "gradient", "4 samples"])
def test_linkage(shape, timed):
    x = np.ascontiguousarray(matrix(shape))
    ours = timed(partial(gs.linkage, x, backend="cpu"))
    report("hard trees", shape, "Seconds", ours)
    report(
        "hard trees",
        shape,
        "Times as fast as fastcluster",
        fastcluster_seconds(x) / ours,
        least=1 + 9 * (shape == "ALL"),
    )


def fastcluster_seconds(x):
    return seconds(partial(pytest.importorskip("fastcluster").linkage, x, "average", "correlation"), 1, warm=False)


def test_tree(study, product_rate):
    ours, floor = study.timed_tree[1], study.genes**2 * study.samples / product_rate
    report("tree", "The tree, seconds", study.shape, ours)
    if floor > 0.1:
        report("tree", "Times the floor", study.shape, ours / floor, most=2)
    if study.shape == "usual":  # The tall study's distances would take 800 GB, and the wide one's minutes.
        peer = fastcluster_seconds(np.ascontiguousarray(study.data.values))
        report("tree", "Times as fast as fastcluster", study.shape, peer / ours, least=60)


def test_imputation(study, timed):
    """Our time is that of a whole `sam` call with one permutation."""
    if study.shape == "tall":
        pytest.skip("it takes as long as several trees")
    x = study.data.values.mask(np.random.default_rng(0).random(study.data.values.shape) < 0.05)
    ours = timed(partial(gs.sam, x, study.two_classes, permutations=1, backend="cpu", impute="neighbours"), study.large)
    report("tree", "Imputing 5% gaps, seconds", study.shape, ours)
    imputer = pytest.importorskip("sklearn.impute").KNNImputer(n_neighbors=10)
    if not study.large:
        peer = seconds(lambda: imputer.fit_transform(x), 1, warm=False)
        report("tree", "Times as fast as scikit-learn's `KNNImputer`", study.shape, peer / ours, least=5)


def test_a_few_gaps(study):
    if study.shape != "tall":
        pytest.skip("the search for neighbours matters where genes are many")
    gapped = study.data.values.mask(np.random.default_rng(0).random(study.data.values.shape) < 0.002)
    slow, quick = (seconds(partial(gs.sam, x, study.two_classes, backend="cpu")) for x in (gapped, study.data.values))
    report("tree", "`sam` with 0.2% gaps, times the same without", study.shape, slow / quick, most=3)


def test_linkage_of_100000_genes(product_rate):
    setup = "x = gs.simulate(100_000, 100).data.values; gs.linkage(x[:999], backend='cpu')"
    elapsed, megabytes = in_fresh_process(setup, "gs.linkage(x, backend='cpu')")
    report(
        "others",
        "The tree of 100,000 × 100, times the floor",
        "Figure",
        elapsed / (100_000**2 * 100 / product_rate),
        most=5,
    )
    report("memory", "The tree of 100,000 × 100", "MB", megabytes, most=1000)
