"""The refusal of a sample table whose subjects repeat within classes and are not given as `subjects`."""

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs

PATIENT = np.arange(24) // 3
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 24)), columns=[f"s{index}" for index in range(24)])
TABLE = pd.DataFrame(
    {
        "group": np.where(PATIENT < 4, "control", "treated"),
        "age": 30.5 + 3 * PATIENT,
        "event": 1,
        "visit": ["a", "b", "c"] * 8,
        "centre": PATIENT % 2,
    },
    X.columns,
)


def run_sam(response, **columns):
    return gs.sam(gs.Dataset(X, TABLE.assign(**columns), pd.DataFrame()), response, permutations=5)


@pytest.mark.parametrize(
    "name",
    [
        "patient",
        "Patient ID",
        "donor",
        "mouse_no",
        "BioSample",
        "USUBJID",
        "case_id",
        "individual:ch1",
        "host_subject_id",
        "bcr_patient_barcode",
        "subject_accession",
        "PID",
    ],
)
def test_subject_column_within_classes_is_refused_until_subjects_is_given(name):
    with pytest.raises(gs.InputError, match=f"subjects='{name}'.*subjects=False"):
        run_sam(gs.TwoClass("group"), **{name: PATIENT})
    assert len(run_sam(gs.TwoClass("group", subjects=name), **{name: PATIENT}).samples) == 8
    assert len(run_sam(gs.TwoClass("group", subjects=False), **{name: PATIENT}).samples) == 24


@pytest.mark.parametrize(
    "response",
    [
        gs.TwoClass("group", blocks="centre"),
        gs.TwoClass("group", covariates="age"),
        gs.Quantitative("age"),
        gs.Survival("age", "event"),
        gs.OneClass(),
        gs.Model("~ visit + group", test="group"),
        gs.Model("~ visit * group", test="visit:group"),
    ],
)
def test_every_response_that_is_constant_within_subjects_is_refused(response):
    with pytest.raises(gs.InputError, match="'patient'"):
        run_sam(response, patient=PATIENT)


@pytest.mark.parametrize(
    "patient",
    [np.where(PATIENT == 0, np.nan, PATIENT), np.where(PATIENT == 7, 0, PATIENT), np.r_[0, 0, np.arange(1, 23)]],
    ids=["missing values", "one subject in both classes", "one repeated subject"],
)
def test_partly_nested_subjects_are_refused(patient):
    with pytest.raises(gs.InputError, match="'patient'"):
        run_sam(gs.TwoClass("group"), patient=patient)


def test_a_models_table_is_matched_by_sample_name():
    table = TABLE.assign(patient=PATIENT).sample(frac=1, random_state=0)
    with pytest.raises(gs.InputError, match="'patient'"):
        gs.sam(X, gs.Model("~ group", test="group", data=table))


@pytest.mark.parametrize(
    "columns",
    [
        {"batch": PATIENT},
        {"sex": np.where(PATIENT < 4, "f", "m")},
        {"patient": np.where(PATIENT < 4, "no", "yes")},
        {"patient_age": 40 + PATIENT},
        {"patient": np.arange(24)},
        {"patient": np.arange(24) % 12},
        {"replicate": np.arange(24) % 3},
        {"donor": "D1"},
    ],
)
def test_columns_that_do_not_show_pseudoreplication_are_accepted(columns):
    assert len(run_sam(gs.TwoClass("group"), **columns).samples) == 24


@pytest.mark.parametrize(
    "response",
    [gs.MultiClass("visit"), gs.MultiClass("strain"), gs.Model("~ C(mouse) + visit * group", test="visit:group")],
    ids=["varies within subjects", "recodes the classes", "is in the formula"],
)
def test_subject_column_that_the_test_accounts_for_is_accepted(response):
    assert len(run_sam(response, mouse=PATIENT, strain=[f"strain{each}" for each in PATIENT]).samples) == 24
