"""What must not change a result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpuscore as gs
from tests.helpers import DESIGNS, make_study

ANALYSES = st.sampled_from([gs.sam, gs.cluster_score])
SEEDS = st.integers(0, 10_000)
RATES = ["p_value", "q_value"]


def assert_same_genes(first, second, rtol=1e-9):
    numbers = first.columns.difference(["cluster", "note"])
    assert_allclose(second.loc[first.index, numbers].astype(float), first[numbers].astype(float), rtol=rtol, atol=rtol)


@given(ANALYSES, st.sampled_from(DESIGNS), SEEDS)
def test_the_order_of_genes(analysis, design, seed):
    x, response = make_study(design, genes=700, seed=seed)
    shuffled = x.sample(frac=1, random_state=seed)
    assert_same_genes(analysis(x, response, permutations=99).genes, analysis(shuffled, response, permutations=99).genes)


@given(ANALYSES, st.sampled_from(DESIGNS), SEEDS)
def test_the_order_of_labelled_samples(analysis, design, seed):
    x, response = make_study(design, seed=seed)
    shuffled = x.sample(frac=1, axis=1, random_state=seed)
    first, second = (analysis(matrix, response, permutations=99) for matrix in (x, shuffled))
    pd.testing.assert_frame_equal(first.genes, second.genes, check_exact=True)


@given(ANALYSES, st.sampled_from(DESIGNS), st.integers(1, 5), st.integers(1, 10**7), SEEDS)
def test_threads_and_batch_sizes(analysis, design, threads, memory, seed):
    x, response = make_study(design, seed=seed)
    first = analysis(x, response, permutations=700, seed=seed)
    second = analysis(x, response, permutations=700, seed=seed, threads=threads, memory=memory)
    pd.testing.assert_frame_equal(first.genes, second.genes, check_exact=True)
    pd.testing.assert_frame_equal(first.delta_table, second.delta_table, rtol=1e-12)


@given(ANALYSES, st.integers(6, 21), st.sampled_from(["permute", "flip"]), SEEDS)
def test_swapping_the_classes_flips_the_signs_alone(analysis, samples, null, seed):
    x, response = make_study("two_class", samples=samples, seed=seed)
    first, second = (
        analysis(x, gs.TwoClass(response.labels, reference), permutations=99, null=null).genes
        for reference in ("control", "treated")
    )
    signed = first.columns.intersection(["effect", "score", "cluster_score"])
    second[signed], second["fold_change"] = -second[signed], 1 / second["fold_change"]
    second["ci_low"], second["ci_high"] = -second["ci_high"], -second["ci_low"]
    assert_same_genes(first, second)


@given(ANALYSES, st.sampled_from([design for design in DESIGNS if design != "one_class"]), SEEDS)
def test_adding_a_million_to_a_gene(analysis, design, seed):
    x, response = make_study(design, seed=seed)
    shifted = x.copy()
    shifted.iloc[seed % len(x)] += 1e6
    first, second = (analysis(matrix, response, permutations=99, transform="none").genes for matrix in (x, shifted))
    second.loc[x.index[seed % len(x)], "mean"] -= 1e6
    assert_same_genes(first, second, rtol=1e-7)
    assert_array_equal(first[RATES], second[RATES])


@pytest.mark.parametrize("scale", ["logs", "counts"])
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_genes_that_are_set_aside(analysis, scale):
    x, response = make_study("two_class", genes=600)
    x = (x + 8 if scale == "logs" else np.round(2 ** (x + 8))).mask(np.eye(*x.shape, dtype=bool))
    unfit = x.iloc[:5].set_axis(["zero", "constant", "empty", "sparse", "absent"])
    unfit.loc["zero"], unfit.loc["constant"], unfit.loc["empty"] = 0, 1234.5, np.nan
    unfit.iloc[3, 5:16] = np.nan
    unfit.loc["absent"] = x.iloc[40].where(response.labels == "control")
    first = analysis(x, response, permutations=99, impute="neighbours")
    second = analysis(pd.concat([unfit[:2], x, unfit[2:]]), response, permutations=99, impute="neighbours")
    pd.testing.assert_frame_equal(second.genes.loc[x.index], first.genes, check_exact=True)
    aside = second.genes.loc[unfit.index]
    assert aside.drop(columns="note").isna().all(axis=None)
    assert aside["note"].tolist() == [
        *["no variation"] * 2,
        "fewer than two values",
        "more than half of the values are missing",
        "no value in class treated",
    ]
    assert "no value in class treated): 'absent'" in str(second)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_callers_arrays_and_global_state_are_left_alone(design):
    import threadpoolctl

    x, response = make_study(design)
    x = (2 ** (x + 9)).mask(np.eye(*x.shape, dtype=bool))
    before, state = x.copy(), (np.random.get_state()[1].tobytes(), threadpoolctl.threadpool_info())  # noqa: NPY002
    result = gs.cluster_score(x, response, permutations=9, standardize=True, center_samples=True)
    pd.testing.assert_frame_equal(x, before, check_exact=True)
    assert not np.shares_memory(result.values, x)
    assert state == (np.random.get_state()[1].tobytes(), threadpoolctl.threadpool_info())  # noqa: NPY002


def test_the_seed_matters():
    first, second = (gs.sam(*make_study("two_class"), seed=seed).genes["p_value"] for seed in (0, 1))
    assert (first != second).mean() > 0.5
