"""Preparing more genes than are looked at."""

import numpy as np
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.prepare import impute


def test_a_sample_of_donors_fills_nearly_as_well_and_in_any_order(monkeypatch):
    study = gs.simulate(3000, 30, module_size=100)
    x = study.data.values
    gaps = np.random.default_rng(0).random(x.shape) < 0.01

    def filled(values):
        return gs.sam(values, study.response, permutations=1, impute="neighbours").values.loc[x.index].to_numpy()

    exact = filled(x.mask(gaps))
    monkeypatch.setattr(impute, "MOST_DONORS", 1000)
    sampled = filled(x.mask(gaps))
    errors = [(each - x.to_numpy())[gaps].std() for each in (exact, sampled)]
    assert errors[0] != errors[1] < 1.05 * errors[0]
    assert_allclose(filled(x.mask(gaps)[::-1]), sampled)


def test_a_negative_value_is_not_reported_as_zeros():
    x = np.random.default_rng(0).normal(8, 1, (500, 12)) + np.linspace(0, 6, 500)[:, None]
    x[0, 0] = -0.5
    assert [step["step"] for step in gs.sam(x, gs.TwoClass([0, 1] * 6)).run["steps"]] == ["as_given"]
