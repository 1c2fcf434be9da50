"""CAR's permutation null, which divides each labelling's scores by its residual standard deviation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.analyses.car import _whiten_rows
from gpuscore.analyses.stages import plan
from gpuscore.model.options import Options


@pytest.mark.parametrize("is_survival", [False, True])
def test_q_value_has_the_power_of_t_q_value_when_many_genes_change(is_survival):
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=60), rng.normal(size=(1000, 60))
    x[:150] += 0.6 * np.outer(rng.choice([-1, 1], 150), y)
    response = gs.Survival(np.exp(y), np.ones(60)) if is_survival else gs.Quantitative(y)
    genes = gs.car_score(x, response, permutations=200).genes
    called, called_by_t = genes["q_value"] <= 0.05, genes["t_q_value"] <= 0.05
    assert called[:150].sum() >= 0.85 * called_by_t[:150].sum() > 75
    assert called[150:].sum() <= 0.07 * called.sum()
    assert "local_fdr" not in genes


@pytest.mark.parametrize("gene_count", [8, 50])
def test_residual_variance_is_proportional_to_that_of_ridge_regression(gene_count):
    rng = np.random.default_rng(0)
    x, responses = (each - each.mean(axis=1, keepdims=True) for each in np.split(rng.normal(size=(55, 20)), [50]))
    x, responses = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (x[:gene_count], responses))
    planned = plan(x, gs.Quantitative(responses[0]), Options.of(backend="numpy"))
    with planned.opened() as context:
        variance = _whiten_rows(x, planned.study.design, 0.3, context.backend)[2]
    r = x @ responses.T
    expected = 1 - 0.7 * (r * np.linalg.solve(0.3 * np.eye(gene_count) + 0.7 * x @ x.T, r)).sum(axis=0)
    actual = variance.compute_deviations(responses) ** 2
    assert_allclose(actual / actual[0], expected / expected[0])
