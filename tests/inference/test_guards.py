"""The rules that go beyond the plain method: noise weights, the second null, loose clusters and the floor."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpuscore as gs
from gpuscore import tuning
from gpuscore.statistics.risk_set import RiskSet
from tests.helpers import assert_agrees


def tiny_noisy_class(design="two classes"):
    rng, small = np.random.default_rng(0), np.arange(15) < 3
    x = rng.standard_normal((150, 15)) * (1 + small)
    x[:10] += 8 * small
    return x, {
        "two classes": gs.TwoClass(small),
        "covariates": gs.TwoClass(small, covariates=rng.standard_normal(15)),
        "three classes": gs.MultiClass(np.digitize(np.arange(15), [3, 9])),
    }[design]


@pytest.mark.parametrize("design", ["two classes", "covariates", "three classes"])
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_backends_agree_under_unequal_noise(analysis, design, fast_backend):
    call = partial(analysis, *tiny_noisy_class(design), permutations=150)
    run = assert_agrees(lambda backend: call(backend=backend), fast_backend).run
    assert run["second_null"] == 150 and run["noise_ratio"] > 3


def test_the_second_null_changes_only_the_rates_that_look_at_all_genes(monkeypatch):
    guarded = gs.sam(*tiny_noisy_class(), threads=1).genes
    pd.testing.assert_frame_equal(guarded, gs.sam(*tiny_noisy_class(), threads=3).genes)
    monkeypatch.setattr(tuning, "SECOND_NULL_DOF", 99)
    plain, rates = gs.sam(*tiny_noisy_class()).genes, ["p_pooled", "q_value", "p_fwer"]
    pd.testing.assert_frame_equal(guarded.drop(columns=rates), plain.drop(columns=rates))
    assert (guarded["p_fwer"] >= plain["p_fwer"]).all() and (guarded[rates] > plain[rates]).any().all()


@pytest.mark.parametrize(("correlation", "least", "most"), [(0, 0.99, 1.1), (0.4, 1.65, 1.66)])
def test_a_cluster_that_only_the_response_holds_together_lifts_less(correlation, least, most, backend):
    study = gs.simulate(1500, 40, modules=1, module_size=50, correlation=correlation, effect=1.4)
    options = {"clusters": gs.linkage(study.data, backend="cpu"), "permutations": 20, "backend": backend}
    genes = gs.cluster_score(study.data, study.response, **options).genes[study.truth["changed"]]
    assert least < (genes["evidence"] / genes["score"].abs()).max() < most


def test_clusters_from_the_same_matrix_lend_less_than_sets_chosen_beforehand(backend):
    kmeans = pytest.importorskip("sklearn.cluster").KMeans(20, n_init=1, random_state=0)
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    x = rng.standard_normal((600, 40)) + np.outer(np.arange(600) < 30, 1.3 * y)

    def largest_lift(labels):
        genes = gs.cluster_score(x, gs.TwoClass(y), clusters=labels, permutations=20, backend=backend).genes[:30]
        return (genes["evidence"] / genes["score"].abs()).max()

    assert (
        largest_lift(np.arange(600) // 30) > 1.5 and largest_lift(kmeans.fit_predict(x - x.mean(axis=1)[:, None])) == 1
    )


def test_weighted_scores_are_those_of_weighted_least_squares():
    rng, small = np.random.default_rng(0), np.arange(16) < 4
    x = rng.standard_normal((4000, 16)) * (1 + 2 * small)
    result = gs.sam(x, gs.TwoClass(small), s0=0, permutations=5)
    ratio = result.run["noise_ratio"]
    assert ratio == pytest.approx(9, rel=0.15)
    weights = np.where(small, ratio**-0.5, 1)
    model = np.column_stack([np.ones(16), small]) * weights[:, None]
    (_, slopes), squares, *_ = np.linalg.lstsq(model, (x * weights).T)
    assert_allclose(result.genes["score"], slopes / (squares / 14 * np.linalg.inv(model.T @ model)[1, 1]) ** 0.5)


def test_the_plain_null_takes_no_weights_and_no_second_null():
    x, response = tiny_noisy_class()
    result = gs.sam(x, response, s0=0, null="permute")
    assert_allclose(result.genes["score"], stats.ttest_ind(x[:, :3], x[:, 3:], axis=1).statistic)
    assert result.run["second_null"] == 0


def test_no_gene_has_a_higher_q_value_than_without_clusters():
    study = gs.simulate(600, 20, modules=4, module_size=100, effect=2)
    options = {"permutations": 200, "standardize": False, "backend": "numpy"}
    together = gs.cluster_score(study.data, study.response, **options)
    s0 = together.genes["effect"] / together.genes["score"] - together.genes["se"]
    alone = gs.sam(study.data, study.response, s0=s0.iloc[0], **options).genes["q_value"]
    assert (together.genes["q_value"] <= alone + 1e-12).all() and (together.genes["q_value"] < alone).any()


def test_the_direction_of_coxs_score():
    rng = np.random.default_rng(0)
    time, event, blocks = (pd.DataFrame(rng.integers(high, size=30)) for high in (9, 2, 3))
    statistic = RiskSet(gs.Survival(time, event).design({"time": time, "event": event, "blocks": blocks}, 30))
    effects = statistic.observe(np.eye(30)).effect
    assert_allclose(statistic.numerator().basis[:, 0], effects / np.linalg.norm(effects), atol=1e-14)
