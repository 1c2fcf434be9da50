"""The checks that name suspect samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from tests.conftest import real_data


def simulate_study(class_size, seed, *, is_swapped, is_paired=False, changed_count=100):
    """2,000 genes with unequal variances and three latent factors. Changed genes shift by 2 to 4 SDs."""
    rng, classes = np.random.default_rng(seed), np.arange(2 * class_size) % 2
    values = rng.normal(size=(2000, len(classes))) + rng.normal(0, 0.3, (2000, 3)) @ rng.normal(size=(3, len(classes)))
    values[:changed_count] += np.outer(rng.uniform(2, 4, changed_count) * rng.choice([-1, 1], changed_count), classes)
    if is_paired:
        values += rng.normal(0, 2, (2000, class_size)).repeat(2, axis=1)
    if is_swapped:
        values[:, [0, 1]] = values[:, [1, 0]]
    values = pd.DataFrame(8 + values * rng.lognormal(-1, 0.4, (2000, 1))).add_prefix("sample_")
    return values, gs.Paired(classes, np.arange(len(classes)) // 2) if is_paired else gs.TwoClass(classes)


def find_suspects(values, response):
    checks = gs.sam(values, response, permutations=20, backend="numpy").check_samples()
    return set(checks.index[checks["note"].notna()])


@pytest.mark.parametrize("is_paired", [False, True])
def test_summary_names_a_swapped_pair_and_computes_it_on_demand(is_paired):
    result = gs.sam(*simulate_study(4, 0, is_swapped=True, is_paired=is_paired), permutations=20)
    assert "sample_checks" not in vars(result)
    assert "sample_0, sample_1: more like another class" in result.summary()
    assert (result.check_samples()["fit"][:2] < -0.5).all()
    assert "sample_" not in gs.sam(*simulate_study(4, 0, is_swapped=False, is_paired=is_paired)).summary()


def test_screen_summary_names_a_swapped_pair():
    values, response = simulate_study(5, 0, is_swapped=True)
    assert "sample_0, sample_1: more like" in gs.screen(values, {"class": response}, permutations=20).summary()


def test_swapped_pair_in_airway_is_named():
    data = real_data("airway")
    labels = data.samples["dex"].to_numpy()
    assert find_suspects(data, gs.TwoClass(labels, blocks="cell")) == set()
    swapped = gs.TwoClass(labels[[1, 0, *range(2, 8)]], blocks="cell")
    assert find_suspects(data, swapped) == set(data.samples.index[:2])


@pytest.mark.slow
@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize("class_size", [3, 4, 6, 10, 20])
def test_sensitivity_and_false_alarm_rate(class_size, is_paired):
    # The checks take all 2,000 genes whatever their scores, so one analysis serves as the template of every study.
    template = gs.sam(*simulate_study(class_size, 0, is_swapped=False, is_paired=is_paired), permutations=20)

    def check_study(seed, **options):
        values = simulate_study(class_size, seed, is_paired=is_paired, **options)[0]
        checks = replace(template, values=values[template.values.columns]).check_samples()
        return set(checks.index[checks["note"].notna()])

    pair = {"sample_0", "sample_1"}
    swapped, clean, null = (
        [check_study(seed, **options) for seed in range(100)]
        for options in ({"is_swapped": True}, {"is_swapped": False}, {"is_swapped": False, "changed_count": 0})
    )
    sensitivity = np.mean([pair <= suspects for suspects in swapped])
    false_alarms = [np.mean(list(map(bool, each))) for each in ([each - pair for each in swapped], clean, null)]
    print(f"Sensitivity {sensitivity:.0%}; false alarms", *(f"{rate:.0%}" for rate in false_alarms))
    assert sensitivity >= 0.9 and max(false_alarms[:2]) <= 0.05
    # Three pairs have four labellings, all one swap apart. Without signal, a latent factor may favour any of them.
    assert false_alarms[2] <= (0.1 if is_paired and class_size == 3 else 0.05)
