"""Samples that are not independent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import gpuscore as gs
from tests.helpers import assert_agrees

RNG = np.random.default_rng(0)
PATIENT = RNG.permutation(np.repeat(np.arange(10), RNG.integers(2, 5, 10)))
X = RNG.standard_normal((80, 10))[:, PATIENT] + 0.3 * RNG.standard_normal((80, len(PATIENT)))
VISITS = pd.DataFrame(
    {"patient": np.arange(24) // 2, "visit": ["first", "second"] * 12, "arm": list("a" * 10 + "b" * 14)}
)
V = RNG.standard_normal((80, 24))
CELLS = pd.DataFrame({"donor_id": RNG.integers(6, size=600), "state": RNG.choice(["control", "hot"], 600)})
COUNTS = RNG.poisson(RNG.lognormal(0, 1, (120, 1)), (120, 600))
PLAIN = {"s0": 0, "null": "permute", "permutations": 20}


def means(x, groups):
    return pd.DataFrame(x.T).groupby(groups).mean().to_numpy().T


def assert_same(got, wanted):
    columns = got.genes.columns.intersection(["effect", "score", "q_value", "log_hazard_ratio"])
    assert_allclose(got.genes[columns], wanted.genes[columns], atol=1e-9)


@pytest.mark.parametrize(
    "response",
    [
        lambda of, **more: gs.TwoClass(of % 2, covariates=np.cos(of), **more),
        lambda of, **more: gs.MultiClass(of % 3, **more),
        lambda of, **more: gs.Quantitative(np.sin(of), blocks=of < 5, **more),
        lambda of, **more: gs.Survival(1 + np.sin(of), of % 4 > 0, **more),
        lambda of, **more: gs.OneClass(**more),
        lambda of, **more: gs.Paired(of % 2, of // 2, **more),
        lambda of, **more: gs.Model("~ y", test="y", data=pd.DataFrame({"y": np.sin(of)}), **more),
    ],
)
def test_every_response_takes_a_subjects_mean(response):
    result = gs.sam(X, response(PATIENT, subjects=PATIENT))
    assert_same(result, gs.sam(means(X, PATIENT), response(np.arange(10))))
    assert f"Averaged {len(PATIENT)} samples by subject into 10" in str(result)


def test_numeric_covariates_and_intensities_are_averaged_too():
    quality, logs = np.cos(np.arange(len(PATIENT))), 20 + X + 3 * np.cos(np.arange(80))[:, None]
    got = gs.sam(2**logs, gs.TwoClass(PATIENT % 2, covariates=quality, subjects=PATIENT))
    assert_same(
        got, gs.sam(2 ** means(logs, PATIENT), gs.TwoClass(np.arange(10) % 2, covariates=means(quality, PATIENT)[0]))
    )


def test_it_is_a_models_columns_that_are_averaged():
    table = pd.DataFrame({"arm": PATIENT % 2, "dose": np.exp(np.cos(np.arange(len(PATIENT))) * (1 + PATIENT % 2))})
    table["logged"] = np.log(table["dose"])
    assert_same(
        *(
            gs.sam(X, gs.Model(f"~ arm + {each}", test="arm", data=table, subjects=PATIENT))
            for each in ("log(dose)", "logged")
        )
    )


@pytest.mark.parametrize("treat", [np.asarray, np.log1p])
@pytest.mark.parametrize("total", [100, 1e4, 1e6])
def test_normalised_cells_give_one_answer_however_they_are_stored(total, treat):
    few = np.random.default_rng(0).binomial(COUNTS, 0.25)
    x, response = treat(few / few.sum(axis=0) * total), gs.TwoClass(CELLS["state"], subjects=CELLS["donor_id"])
    dense, stored = (gs.sam(form(x), response, permutations=20) for form in (np.asarray, sparse.csc_array))
    assert_same(dense, stored)
    assert [step["step"] for step in stored.run["steps"][:2]] == ["recovered_counts", "summed"]
    assert_same(stored, gs.sam(few, response, permutations=20))


def test_what_varies_within_subjects_is_tested_within_them():
    changes, in_b = V[:, 1::2] - V[:, ::2], np.arange(12) >= 5
    visit = gs.sam(V, gs.TwoClass(VISITS["visit"], subjects=VISITS["patient"]), **PLAIN)
    assert_allclose(visit.genes["score"], stats.ttest_1samp(changes, 0, axis=1).statistic)
    both = gs.sam(V, gs.Model("~ arm * visit", test="arm:visit", data=VISITS, subjects="patient"), **PLAIN)
    assert_allclose(both.genes["score"], stats.ttest_ind(changes[:, in_b], changes[:, ~in_b], axis=1).statistic)


def test_what_does_not_is_tested_on_their_means(fast_backend):
    model = gs.Model("~ arm + visit", test="arm", data=VISITS, subjects="patient")
    by_patient = means(V, VISITS["patient"])
    wanted = stats.ttest_ind(by_patient[:, 5:], by_patient[:, :5], axis=1).statistic
    assert_allclose(gs.sam(V, model, **PLAIN).genes["score"], wanted)
    assert_agrees(lambda backend: gs.cluster_score(V, model, permutations=50, backend=backend), fast_backend)


def test_a_subject_in_one_condition_is_counted_and_adds_nothing():
    short, whole = (
        gs.sam(V[:, first:], gs.TwoClass(VISITS["visit"][first:].array, subjects=VISITS["patient"][first:].array))
        for first in (1, 2)
    )
    assert_same(short, whole)
    assert "weight zero to 1 subject with no information on the test: '0'" in str(short)


def test_several_pairs_of_one_subject_count_once():
    got = gs.sam(V, gs.Paired(VISITS["visit"], VISITS["patient"], subjects=VISITS["patient"] // 2))
    pooled = means(V, np.arange(24) // 4 * 2 + np.arange(24) % 2)
    assert_same(got, gs.sam(pooled, gs.Paired(np.arange(12) % 2, np.arange(12) // 2)))


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (gs.Model("~ arm + visit", test="arm", data=VISITS, subjects="arm"), "from 2 subjects"),
        (gs.Survival(1 + np.arange(24), np.ones(24), subjects=VISITS["patient"]), "several survival times"),
        (gs.Paired(VISITS["visit"], VISITS["patient"], subjects=(np.arange(24) + 1) // 2), "cross each other"),
    ],
)
def test_designs_that_subjects_cannot_carry(response, message):
    with pytest.raises(gs.InputError, match=message):
        gs.sam(V, response)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_cells_are_summed_and_never_made_dense(form, monkeypatch):
    x = form(COUNTS.astype(np.float32))
    if form is not np.asarray:
        to_array = type(x).toarray
        # A subsample of the cells shows the data type.
        monkeypatch.setattr(type(x), "toarray", lambda self: to_array(self) if self.shape[1] <= 200 else None)
    sums = pd.DataFrame(COUNTS.T).groupby([CELLS["donor_id"], CELLS["state"]]).sum().to_numpy().T
    result = gs.sam(x, gs.TwoClass(CELLS["state"], subjects=CELLS["donor_id"]))
    assert_same(result, gs.sam(sums, gs.TwoClass(np.arange(12) % 2, blocks=np.arange(12) // 2)))
    assert result.samples.index[:2].tolist() == ["0, control", "0, hot"]


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_a_damaged_sparse_matrix_is_refused(form):
    x = form(COUNTS.astype(np.float32))
    x.indices[5] = 9999
    with pytest.raises(gs.InputError, match="damaged"):
        gs.sam(x, gs.TwoClass(CELLS["state"], subjects=CELLS["donor_id"]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_logged_cells_without_recoverable_counts_are_averaged_only_on_request(form):
    anndata = pytest.importorskip("anndata")
    logs = np.log1p(COUNTS * np.random.default_rng(0).lognormal(0, 0.3, COUNTS.shape))
    cells = anndata.AnnData(form(logs.T), CELLS.rename(index=str), uns={"log1p": {"base": None}})
    with pytest.raises(gs.InputError, match=r"raw counts.*transform='none'"):
        gs.sam(cells, gs.TwoClass("state", subjects="donor_id"))
    result = gs.sam(cells, gs.TwoClass("state", subjects="donor_id"), transform="none")
    assert_allclose(result.values, means(logs, [CELLS["donor_id"], CELLS["state"]]))
    assert "natural logarithms" in str(result)


def test_scaled_cells_are_refused():
    scaled = stats.zscore(np.log1p(1e4 * COUNTS / COUNTS.sum(axis=0)), axis=1)
    response = gs.TwoClass(CELLS["state"], subjects=CELLS["donor_id"])
    with pytest.raises(gs.InputError, match="raw counts"):
        gs.sam(scaled, response)
    assert len(gs.sam(np.random.default_rng(0).normal(size=COUNTS.shape), response).samples) == 12


@pytest.mark.parametrize("name", ["donor_id", "Patient", "orig.ident", "SampleID"])
def test_cells_are_not_taken_for_replicates(name):
    data = gs.Dataset(pd.DataFrame(COUNTS), CELLS.rename(columns={"donor_id": name}), pd.DataFrame())
    with pytest.raises(gs.InputError, match=f"subjects='{name}'"):
        gs.sam(data, gs.TwoClass("state", blocks=name))
    with pytest.raises(gs.InputError, match="not replicates"):
        gs.sam(data, gs.Model("~ state", test="state", data=CELLS[["state"]]))
    assert len(gs.sam(data, gs.TwoClass("state", subjects=False), permutations=5).samples) == 600
    assert len(gs.sam(data, gs.TwoClass("state", subjects=name)).samples) == 12


def test_a_trait_of_the_donors_is_no_donor():
    data = gs.Dataset(pd.DataFrame(COUNTS), CELLS.rename(columns={"donor_id": "donor_age"}), pd.DataFrame())
    assert len(gs.sam(data, gs.TwoClass("state"), permutations=5).samples) == 600
