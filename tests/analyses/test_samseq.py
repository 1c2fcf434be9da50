"""SAMseq, against samr's output and on simulated counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.analyses import samseq
from tests.analyses.test_reference import cases, read_case, sam_arguments


def counts_study(seed=0, genes=400, samples=20, fold=1, depth=1):
    """The first tenth of the genes change."""
    rng, treated = np.random.default_rng(seed), np.arange(samples) % 2 == 1
    means = rng.lognormal(3, 1, (genes, 1)) * rng.gamma(10, 0.1, (genes, samples)) * depth**treated
    means[: genes // 10, treated] *= fold
    return rng.poisson(means), treated


@pytest.mark.parametrize("name", cases("seq"))
def test_scores_are_samrs_given_its_ranks(name, backend, monkeypatch):
    case = read_case(name)
    x, response, settings = sam_arguments(case)
    ranks = np.array(case["resampled_ranks"]).transpose(1, 0, 2) - (len(case["y"]) + 1) / 2

    def theirs(counts, depths, resamples, seed, workers, mean):
        assert counts.tolist() == x
        return ranks.mean(axis=1, keepdims=True) if mean else ranks

    monkeypatch.setattr(samseq, "resampled_ranks", theirs)
    options = {"permutations": settings["permutations"], "transform": "sparse", "backend": backend}
    result = gs.sam(x, response, resamples=ranks.shape[1], **options)
    # samr adds 1e-8 to Cox's s.
    assert_allclose(result.genes["score"], case["d"], rtol=1e-8 if "survival" in name else 1e-10, atol=1e-11)
    tolerance = 1e-8 if backend == "numpy" else 1e-4
    assert_allclose(result.expected, case["d_expected"], atol=tolerance * np.abs(case["d"]).max())
    if "contrasts" in case:
        assert_allclose(result.genes.filter(like="contrast_"), case["contrasts"], atol=1e-10)


def test_it_finds_the_changed_genes_and_the_result_is_whole(tmp_path):
    x, treated = counts_study(fold=3, depth=4)
    result = gs.sam(x, gs.TwoClass(treated), resamples=20)
    called = result.significant()
    assert (called.index < 40).sum() >= 36 and (called.index >= 40).sum() <= 8
    assert called["fold_change"].median() == pytest.approx(3, rel=0.15)
    assert 30 <= result.true_discoveries(called) <= 40
    assert gs.load(result.save(tmp_path / "out", report=True)).genes.equals(result.genes)
    assert "SAMseq" in (tmp_path / "out/report.html").read_text()
    assert gs.sam(x, gs.TwoClass(treated), resamples=20, threads=1).genes.equals(result.genes)


def test_unequal_depth_alone_calls_nothing():
    studies = (counts_study(seed, 200, 40, depth=10) for seed in range(30))
    calls = [len(gs.sam(x, gs.TwoClass(y), resamples=5, permutations=100).significant()) for x, y in studies]
    assert np.count_nonzero(calls) <= 4


def test_what_it_cannot_do_is_refused():
    x, treated = counts_study()
    for values, response, options, cause in (
        (np.log2(x + 1.5), gs.TwoClass(treated), {}, "needs counts"),
        (np.where(np.eye(*x.shape), np.nan, x), gs.TwoClass(treated), {}, "missing counts"),
        (x, gs.TwoClass(treated, blocks=np.arange(20) // 10), {}, "no blocks"),
        (x, gs.OneClass(), {}, "takes classes"),
        (x, gs.TwoClass(treated), {"s0": 1}, "s0 cannot"),
        (x, gs.TwoClass(treated), {"resamples": 0}, "resamples"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            gs.sam(values, response, **{"resamples": 2} | options)


@pytest.mark.parametrize("class_count", [2, 3])
def test_samseq_is_refused_under_heteroscedasticity(class_count):
    rng, classes = np.random.default_rng(0), np.repeat([0, 1, class_count - 1], [6, 15, 15])
    counts = rng.poisson(rng.lognormal(6, 1, (300, 1)) * rng.lognormal(0, np.where(classes, 0.1, 0.8), (300, 36)))
    with pytest.raises(gs.InputError, match=r"heteroscedasticity.*Leave resamples out"):
        gs.sam(counts, gs.MultiClass(classes), resamples=5)
    assert (
        gs.sam(counts, gs.MultiClass(classes), resamples=5, null="permute", permutations=20).run["permutations"] == 20
    )
