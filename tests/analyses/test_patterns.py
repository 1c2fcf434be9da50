"""Pattern discovery."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.statistics import pattern
from tests.analyses.test_reference import read_case


@pytest.mark.parametrize("number", [1, 2])
def test_scores_are_samrs_given_its_shuffles(number, monkeypatch):
    case = read_case(f"pattern_{number}")
    # samr takes s0 from the first eigengene, whichever it tests.
    options = {"s0": case["s0"]} if number > 1 else {}
    shuffles = iter(np.array(case["perms"] * 3))
    monkeypatch.setattr(pattern.Pattern, "scores", shuffled_by(shuffles))
    result = gs.sam(
        case["x"], gs.Eigengene(number), permutations=8, transform="none", standardize=False, threads=1, **options
    )
    assert result.s0 == pytest.approx(case["s0"], rel=1e-10)
    assert_allclose(result.samples["eigengene"], case["eigengene"], atol=1e-10)
    assert_allclose(result.genes["score"], case["d"], atol=1e-10)
    assert_allclose(result.expected, case["d_expected"], atol=1e-10)


def shuffled_by(shuffles):
    def scores(self, rows, offsets, keys, **effort):
        each = (np.take_along_axis(rows, next(shuffles), axis=1) for _ in keys)
        return np.column_stack([self.scores_of(shuffled, (rows**2).sum(axis=1), offsets) for shuffled in each])

    return scores


def test_each_gene_is_shuffled_evenly_and_on_its_own():
    rows = np.tile(np.arange(3.0), (6000, 1))
    pattern._shuffle_rows(np.uint64(5), rows, out := np.empty_like(rows))
    orders, counts = np.unique(out, axis=0, return_counts=True)
    assert (np.sort(orders) == [0, 1, 2]).all() and len(orders) == 6 and abs(counts - 1000).max() < 110


def test_a_planted_pattern_is_found_and_the_result_is_whole(backend, tmp_path):
    rng = np.random.default_rng(0)
    x, hidden = rng.standard_normal((300, 24)), rng.standard_normal(24)
    x[:40] += 1.5 * hidden
    result = gs.sam(x, gs.Eigengene(), permutations=100, backend=backend)
    called = result.significant().index
    assert (called < 40).sum() >= 38 and (called >= 40).sum() <= 4
    assert np.corrcoef(result.samples["eigengene"], hidden)[0, 1] > 0.98
    assert gs.load(result.save(tmp_path / "out", report=True)).samples.equals(result.samples)
    with pytest.raises(gs.InputError, match="no bound is proved"):
        result.true_discoveries(called)


@pytest.mark.parametrize("shape", [(60, 20), (12, 40)])
def test_noise_has_no_pattern(shape):
    """Held against permutations of the eigengene, most of these would show one."""
    studies = (np.random.default_rng(seed).standard_normal(shape) for seed in range(40))
    assert sum(len(gs.sam(x, gs.Eigengene(), permutations=100).significant(0.1)) > 0 for x in studies) <= 7


def test_what_it_cannot_do_is_refused():
    x = np.random.default_rng(0).standard_normal((50, 6))
    for call, cause in (
        (lambda: gs.cluster_score(x, gs.Eigengene()), "Only sam"),
        (lambda: gs.sam(x, gs.Eigengene(4)), "needs 7 samples"),
        (lambda: gs.sam(x[:2], gs.Eigengene(3)), "no eigengene 3"),
        (lambda: gs.sam(x, gs.Eigengene(0)), "number"),
        (lambda: gs.sam(x, gs.Eigengene(), ranks=True), "ranks cannot"),
        (lambda: gs.sam(x, gs.Eigengene(), null="flip"), "null of its own"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            call()
