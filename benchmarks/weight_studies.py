"""The calibration's studies of missing values, unequal depth and ambiguous data types.

Each takes null log2 values, every gene's standard deviation and its planted effect, and returns the matrix and the
response.
"""

import numpy as np
from scipy import sparse

import gpuscore as gs


def add_class_effect(x, effect, sample_count):
    """Return the first samples, centred by gene, with the effect in every second one; and their classes."""
    classes, x = np.arange(sample_count) % 2, x[:, :sample_count]
    return x - x.mean(axis=1, keepdims=True) + effect * (classes - 0.5), classes


def draw_levels(x, rng, mean, sd):
    return x + rng.normal(mean, sd, (len(x), 1))


def simulate_insensitive_sample(x, sds, effect, rng):
    logs, classes = add_class_effect(x, effect, 30)
    logs = draw_levels(logs, rng, 17, 2)
    return 2**logs * (logs > np.where(np.arange(30) == 0, 16, 13)), gs.TwoClass(classes)


def simulate_missing_plexes(x, sds, effect, rng):
    (logs, classes), plexes = add_class_effect(x, effect, 36), np.arange(36) // 6
    is_present = rng.random((len(x), 6)).argsort(axis=1) >= rng.integers(-4, 5, (len(x), 1))
    logs = draw_levels(logs, rng, 20, 2) + rng.normal(0, 0.5, (len(x), 6))[:, plexes]
    return 2**logs * is_present[:, plexes], gs.TwoClass(classes, blocks=plexes)


def simulate_gradual_detection(x, sds, effect, rng):
    logs, classes = add_class_effect(x, effect, 200)
    logs = draw_levels(logs, rng, 24, 2) + classes
    return 2**logs * (logs + rng.logistic(0, 0.7, logs.shape) > 23), gs.TwoClass(classes)


def simulate_unequal_dropout(x, sds, effect, rng):
    logs, classes = add_class_effect(x, effect, 40)
    return np.where(rng.random(logs.shape) < 0.1 + 0.2 * classes, np.nan, draw_levels(logs, rng, 10, 2)), gs.TwoClass(
        classes
    )


def simulate_background_subtraction(x, sds, effect, rng):
    logs, classes = add_class_effect(x, effect, 30)
    return (2 ** draw_levels(logs, rng, 9, 2) * 1.4**classes + rng.normal(0, 60, logs.shape)) / 1e3, gs.TwoClass(
        classes
    )


def simulate_tenfold_depth(x, sds, effect, rng):
    logs, classes = add_class_effect(x, effect, 200)
    return rng.poisson(2 ** draw_levels(logs, rng, 3.6, 2.6) * 0.1**classes), gs.TwoClass(classes)


def simulate_tpm(x, sds, effect, rng):
    (logs, classes), lengths = add_class_effect(x, effect, 150), rng.lognormal(0.7, 0.8, (len(x), 1))
    rates = rng.poisson(2 ** draw_levels(logs, rng, 1.5, 2.6) * lengths * 4**classes) / lengths
    return 1e6 * rates / rates.sum(axis=0), gs.TwoClass(classes)


def simulate_markers(x, sds, effect, rng):
    """The changed genes have no reads outside the small class."""
    is_rare, logs = np.arange(206) < 6, draw_levels(add_class_effect(x, 0, 206)[0], rng, 3.6, 2.6)
    return rng.poisson(np.where(effect != 0, 60 * is_rare * 2 ** x[:, :206], 2**logs)), gs.TwoClass(is_rare)


def simulate_small_donors(x, sds, effect, rng):
    """The cells are normalized to 10,000 reads and logged, as scanpy leaves them."""
    (logs, classes), donors = add_class_effect(x, effect, 16), np.repeat(np.arange(16), [40] * 12 + [1, 2, 2, 3])
    counts = rng.poisson(2 ** draw_levels(logs, rng, -1, 1.8)[:, donors] * 2 ** classes[donors])
    return sparse.csc_array(np.log1p(1e4 * counts / counts.sum(axis=0))), gs.TwoClass(classes[donors], subjects=donors)


def simulate_noisy_survivors(x, sds, effect, rng):
    """Two samples have ten times the variance."""
    risks, x = rng.standard_normal(60), x[:, :60] + 3 * sds * rng.standard_normal((len(x), 60)) * (np.arange(60) < 2)
    deaths, ends = rng.exponential(np.exp(-risks)), rng.exponential(2, 60)
    return x + effect * risks, gs.Survival(np.minimum(deaths, ends), deaths <= ends)
