"""With no signal, at most 8% of the runs may call anything at an FDR of 5%, and at least one must.

Each case runs on a real matrix if that is present, and otherwise on a simulated one that is as awkward.
"""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

import gpuscore as gs
from benchmarks import calibration, repeated_measures, weight_studies
from benchmarks.common import available
from tests.conftest import real_data

pytestmark = pytest.mark.slow

RUNS, GENES = int(os.environ.get("ERROR_RATE_RUNS", 500)), 300
SOURCE = "ALL" if available("ALL") else "skewed"


@cache
def pool(source):
    """Log values of 50 or more samples."""
    rng = np.random.default_rng(0)
    if source == "ALL":
        return rng.choice(real_data(source).values.to_numpy(), GENES, replace=False)
    values = gs.simulate(GENES, 128, modules=0).data.values.to_numpy()
    if source == "gaussian":
        return values
    # Shared factors, and genes with their own skew and scale.
    values = stats.zscore(values, axis=1) + 0.3 * rng.standard_normal((GENES, 5)) @ rng.standard_normal((5, 128))
    values += rng.normal(0.05, 0.07, (GENES, 1)) * values**2
    return rng.normal(6, 1.5, (GENES, 1)) + rng.lognormal(-1.2, 0.5, (GENES, 1)) * values


def null_study(case, values, rng):
    samples = 50 if case == "noisy small class" else 30
    x = values[:, rng.choice(values.shape[1], samples, replace=False)]
    halves, batch = rng.permutation(samples) % 2, np.arange(samples) % 3
    shifts = rng.standard_normal((len(x), 1)) * x.std(axis=1, keepdims=True)
    if case == "noisy small class":
        small = np.arange(samples) < 10
        return (x - values.mean(axis=1, keepdims=True)) * (1 + small), gs.TwoClass(small)
    if case == "noisy high values":
        y = rng.exponential(size=samples)
        return (x - values.mean(axis=1, keepdims=True)) * (1 + (y > 1.5)), gs.Quantitative(y)
    if case == "counts at unequal depth":
        return rng.poisson(2 ** (x - np.median(values) + 6) * (1 + halves)), gs.TwoClass(halves)
    if case == "confounder":
        age = rng.standard_normal(samples)
        return x + shifts * age, gs.TwoClass(
            np.argsort(age + rng.standard_normal(samples)).argsort() < 15, covariates=age
        )
    if case == "blocks":
        return x + shifts * batch, gs.TwoClass(
            np.argsort(batch + rng.standard_normal(samples)).argsort() < 15, blocks=batch
        )
    if case == "strata":
        return x + shifts * batch, gs.Survival(rng.exponential(3.0**batch), rng.random(samples) < 0.7, blocks=batch)
    if case == "one class with gaps":
        return np.where(rng.random((len(x), 15)) < 0.15, np.nan, x[:, :15] - x[:, 15:]), gs.OneClass()
    if case == "one class":
        return x[:, :15] - x[:, 15:], gs.OneClass()
    return x, {
        "two classes": gs.TwoClass(halves),
        "ranks": gs.TwoClass(halves),
        "quantity": gs.Quantitative(rng.standard_normal(samples)),
        "survival": gs.Survival(rng.exponential(size=samples), rng.random(samples) < 0.6),
        "three classes": gs.MultiClass(batch),
        "pairs": gs.Paired(np.arange(samples) % 2, np.arange(samples) // 2),
    }[case]


MAIN = ["two classes", "quantity", "survival", "noisy small class", "counts at unequal depth"]
OTHERS = ["one class", "one class with gaps", "pairs", "three classes", "blocks", "strata", "confounder", "ranks"]


def assert_calibrated(analysis, case, source, genes=GENES, **options):
    rng, least = np.random.default_rng(1), []
    for run in range(RUNS):
        x, response = null_study(case, pool(source)[:genes], rng)
        least.append(analysis(x, response, seed=run, threads=1, **options).genes["q_value"].min())
    at_5, at_25 = (np.mean(np.array(least) <= fdr) for fdr in (0.05, 0.25))
    print(f"{analysis.__name__}, {case}, {source}: {at_5}, {at_25}")
    assert at_5 <= 0.08
    assert at_5 > 0, "no run of a null study reaches q <= 0.05, so the upper bound tests nothing"
    assert at_25 >= 0.05, "the rates are more than five times too cautious"


@pytest.mark.parametrize(("case", "source"), [*((case, SOURCE) for case in MAIN + OTHERS), ("two classes", "gaussian")])
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_few_null_runs_call_anything(analysis, case, source):
    assert_calibrated(analysis, case, source, permutations=200, **({"ranks": True} if case == "ranks" else {}))


@pytest.mark.parametrize(
    ("analysis", "case"),
    [
        *((gs.cat_score, case) for case in ("two classes", "noisy small class", "pairs")),
        *((gs.car_score, case) for case in ("quantity", "noisy high values", "survival")),
    ],
)
def test_few_null_runs_select_anything_after_whitening(analysis, case):
    assert_calibrated(analysis, case, SOURCE, genes=200, permutations=40 if analysis is gs.cat_score else 200)


def test_cat_with_unequal_variances_survives_skew_in_a_noisy_small_class():
    assert_calibrated(gs.cat_score, "noisy small class", SOURCE, genes=200, permutations=40, unequal_variances=True)


def test_planted_modules_are_found_with_few_false_calls():
    found, false = {gs.sam: [], gs.cluster_score: []}, []
    for seed in range(20):
        study = gs.simulate(2000, 40, effect=0.9, seed=seed)
        for analysis, shares in found.items():
            truth = study.truth["changed"][analysis(study.data, study.response, permutations=200).significant().index]
            shares.append(truth.sum() / study.truth["changed"].sum())
            false.append((~truth).sum() / max(len(truth), 1))
    assert np.mean(found[gs.cluster_score]) > 1.3 * np.mean(found[gs.sam]) > 0.1
    assert np.mean(false) <= 0.07


@pytest.mark.parametrize(
    "name", ["3 noisy against 12: no signal", "4 very noisy against 4: no signal", "100 lone genes, 1.3 sd"]
)
def test_the_calibration_study_passes_where_the_plain_rules_fail(name):
    """Plain permutations give 0.11 or more in the first two, and the full lift gives 0.08 in the last."""
    scenario = next(each for each in calibration.SCENARIOS if each.name == name)
    mean = calibration.measure(scenario, "simulated", runs=50)[0]
    assert (mean[:2, 0] < 0.065).all()
    assert not scenario.shift or (mean[:, 1] > 0.55).all()


SIGNAL_SCENARIOS = [scenario for scenario in calibration.SCENARIOS if scenario.design and scenario.shift]
WEIGHT_SCENARIOS = [scenario for scenario in SIGNAL_SCENARIOS if scenario.design in vars(weight_studies).values()]


@pytest.mark.parametrize(
    "scenario", [each for each in SIGNAL_SCENARIOS if each not in WEIGHT_SCENARIOS], ids=lambda each: each.name
)
def test_models_subjects_and_screens_keep_the_rate_and_find_the_genes(scenario):
    mean = calibration.measure(replace(scenario, genes=400), "simulated", runs=15)[0]
    assert (mean[:, 0] < 0.07).all() and (mean[:, 1] > 0.5).all()


@pytest.mark.parametrize("scenario", WEIGHT_SCENARIOS, ids=lambda each: each.name)
def test_observation_weights_control_the_fdr_and_have_power(scenario):
    source = "simulated" if scenario.sizes[0] <= 80 else "rosenwald"
    if source != "simulated":
        real_data(source)  # The simulated matrix has too few samples.
    means, errors = calibration.measure(scenario, source, runs=40)
    assert (means[:2, 0] - 2 * errors[:2, 0] <= repeated_measures.MAX_FDP).all()
    # The shallow class of the two scenarios of unequal depth has few reads, which bounds their power.
    assert (means[:2, 1] > (0.2 if "depth" in scenario.name else 0.5)).all()


@pytest.mark.parametrize("scenario", repeated_measures.SCENARIOS, ids=lambda each: each.name)
def test_repeated_measures_and_car_control_the_fdr_and_have_power(scenario):
    scenario = scenario._replace(analyses=scenario.analyses[:1])
    for has_signal, run_count in ((False, 100), (True, 20)):
        (means,), (errors,) = repeated_measures.measure_scenario(scenario, has_signal, run_count)
        assert means[0] - 2 * errors[0] <= repeated_measures.MAX_FDP
    # The ranks of nine subjects saturate, so no effect size gives that scenario more power.
    assert means[1] > (0.2 if scenario.name == "Ranks: `arm:week`, 3 noisy + 6" else 0.5)


def test_a_tiny_noisy_class_keeps_its_power():
    scenario = next(each for each in calibration.SCENARIOS if each.name == "3 noisy against 12: 6 sd")
    assert calibration.measure(scenario, "simulated", runs=10)[0][1, 1] > 0.4
