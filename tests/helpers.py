"""Small studies, trees of awkward shapes, and the comparison of a fast backend with the reference."""

from contextlib import contextmanager
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import gpuscore as gs
from gpuscore.backends.cuda import fused_permuter, fused_search, kernel_choice, search
from gpuscore.backends.reference import ArrayPermuter

RATES = ["p_value", "p_fwer", "q_value", "q_average", "t_q_value", "q_alone", "p_pooled", "p_pooled_alone"]
DESIGNS = [
    *("two_class", "quantitative", "survival", "multi_class", "one_class", "paired"),
    *("blocks", "covariates", "strata", "multi_class_covariates"),
]


def make_study(design, genes=120, samples=20, seed=0):
    """A labelled matrix with modules and some signal, and a response of the named design."""
    rng = np.random.default_rng(seed)
    study = gs.simulate(genes, samples, modules=min(2, genes), seed=seed)
    x, table = study.data.values - 8, study.data.samples
    three = pd.Series(rng.permutation(samples) % 3, table.index)
    batch = pd.Series(np.arange(samples) // (samples // 2 + 1), table.index)
    age = pd.DataFrame({"age": rng.normal(50, 9, samples), "sex": list("fm" * samples)[:samples]}, table.index)
    time, status = table["time"].round(1), table["status"].where(np.arange(samples) > 2, 1)
    responses = {
        "two_class": lambda: gs.TwoClass(table["class"]),
        "quantitative": lambda: gs.Quantitative(table["quantity"]),
        "survival": lambda: gs.Survival(time, status),
        "multi_class": lambda: gs.MultiClass(three),
        "one_class": gs.OneClass,
        "paired": lambda: gs.Paired(table["class"], table.groupby("class").cumcount()),
        "blocks": lambda: gs.TwoClass(table["class"], blocks=batch),
        "covariates": lambda: gs.TwoClass(table["class"], covariates=age),
        "strata": lambda: gs.Survival(time, status, blocks=batch),
        "multi_class_covariates": lambda: gs.MultiClass(three, covariates=age),
    }
    return x, responses[design]()


@cache
def sets_result():
    study = gs.simulate(400, 30, effect=2)
    return gs.set_score(
        study.data, study.response, study.truth["module"].where(study.truth["module"] >= 0), permutations=200
    )


def along_a_genome(design="two_class", genes=400, samples=30):
    """A study whose modules are runs of neighbours, on two chromosomes; and those places."""
    x, response = make_study(design, genes, samples)
    module = gs.simulate(genes, samples, modules=2).truth["module"]
    place = module.argsort(kind="stable").argsort()
    position = 100 * place + 1000 * np.where(module < 0, place // 7, 100 + module)
    return x, response, pd.DataFrame({"chr": np.where(module % 2, "chrX", "chr2"), "pos": position})


@cache
def regions_result():
    x, response, places = along_a_genome()
    return gs.cluster_score(x, response, clusters=gs.regions(places["chr"], places["pos"]), permutations=200)


def shaped_tree(genes, shape, seed=0):
    """A linkage matrix that is a "comb", "balanced" or "random"."""
    rng = np.random.default_rng(seed)
    free, sizes, rows = list(rng.permutation(genes)), [1] * genes, []
    while len(free) > 1:
        picks = {"comb": (-1, 0), "balanced": (0, 0), "random": rng.integers([len(free), len(free) - 1])}[shape]
        a, b = (free.pop(pick) for pick in picks)
        free.append(len(sizes))
        sizes.append(sizes[a] + sizes[b])
        rows.append([a, b, len(rows), sizes[-1]])
    return np.array(rows, dtype=float).reshape(-1, 4)


@contextmanager
def force_fused_kernels():
    """Small jobs take the fused kernels, as if those had been timed and were faster. They are still verified."""
    with (
        mock.patch.object(fused_permuter, "MIN_FUSED_SCORES", 0),
        mock.patch.object(search, "HALF_PRECISION_PAIRS", 5000),
        mock.patch.object(fused_search, "MIN_RANGE_LENGTH", 50),
        mock.patch.object(kernel_choice, "_get_speedup", return_value=2),
    ):
        yield


def assert_between(got, low, high, name):
    got, low, high = (np.asarray(values, dtype=float) for values in (got, low, high))
    assert_array_equal(np.isnan(got), np.isnan(low), name)
    assert not (got < low - 1e-12).any(), f"{name} is below the exact value"
    assert not (got > high + 1e-12).any(), f"{name} is further above the exact value than the method allows"


def most_cautious(run):
    """The `numpy` result with each |g*| raised by all that is allowed: the 0.1% grid and the rounding margin."""
    exact = ArrayPermuter._winning

    def raised(*args):
        winning = exact(*args)
        return 1.001 * winning + 2e-4 * np.sign(winning)

    with mock.patch.object(ArrayPermuter, "_winning", raised):
        return run("numpy")


def assert_rates_agree(got, exact, cautious, permutations):
    """No rate is below the exact one. Float32 may make a false tie now and then."""
    for name in exact.columns.intersection(["p_value", "p_fwer"]):
        assert_between(got[name], exact[name], exact[name] + 2 / permutations, name)
        false_ties = np.abs(got[name] - exact[name].to_numpy()) > 1e-12
        assert false_ties.sum() <= 2 + len(got) * permutations * 2e-4, name
    for name in exact.columns.intersection(RATES[2:]):
        assert_between(got[name], exact[name], cautious[name], name)


def assert_false_counts_agree(got, exact):
    """Not only from above: two nodes of opposite sign may tie within float32 rounding, and either may win."""
    assert_allclose(got["false_mean"], exact["false_mean"], rtol=2e-3, atol=0.05)


def assert_agrees(run, backend):
    """Holds `run(backend)` to `run("numpy")`, and returns it."""
    result, reference, cautious = run(backend), run("numpy"), most_cautious(run)
    assert result.backend == backend
    for name in ("genes", "clusters"):
        if getattr(reference, name, None) is not None:
            got, exact = getattr(result, name), getattr(reference, name)
            observed = exact.columns.difference([*RATES, "local_fdr"])
            pd.testing.assert_frame_equal(got[observed], exact[observed], rtol=1e-9, atol=1e-11)
            assert_rates_agree(got, exact, getattr(cautious, name), reference.run["permutations"])
            if "local_fdr" in exact:  # It is a slope, which a more cautious count may move either way.
                assert abs(got["local_fdr"] - exact["local_fdr"]).mean() < 0.02
    assert_allclose(result.expected, reference.expected, rtol=1e-4, atol=1e-5 * np.abs(reference.expected).max())
    assert abs(result.pi0 - reference.pi0) <= 2.1 / len(reference.expected)
    # The grid's last Δ is the largest gap, so rounding decides that row.
    got, exact = result.delta_table.iloc[:-1], reference.delta_table.iloc[:-1]
    same = np.isclose(got["cut_up"], exact["cut_up"]) & np.isclose(got["cut_low"], exact["cut_low"])
    assert same.mean() > 0.9
    assert_array_equal(got["called"][same], exact["called"][same])
    assert_false_counts_agree(got[same], exact[same])
    return result
