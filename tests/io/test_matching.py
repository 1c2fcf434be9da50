"""Sample tables: their ids, names that tools have changed, and clinical spellings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuscore as gs
from gpuscore.model.samples import statuses
from tests.tables import NAMES, ORDER, TABLE, X, assert_study, named, notes, read, tsv, write

NUMBERS = [str(number) for number in range(1, 7)]
NUMBERED = named(NUMBERS, TABLE).iloc[ORDER].reset_index().set_axis(NUMBERS)
PATIENTS = [f"TCGA-AB-10{number}" for number in range(10, 16)]
ARRAYS = [f"20012345{chip}_R0{row}C01" for chip in (1, 2) for row in (1, 2, 3)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        (["X1", "X2.a", "ko.d", "ko", "a.b..c.", "X_7"], ["1", "2-a", "ko-d", "ko", "a b (c)", "_7"]),
        (
            ["CD4._1", "CD4._2", "CD8._1", "CD8._2", "KO.WT", "WT"],
            ["CD4+_1", "CD4+_2", "CD8-_1", "CD8-_2", "KO/WT", "wt"],
        ),
        ([f"{name}-01A-11R".replace("-", ".") for name in PATIENTS], PATIENTS),
        (PATIENTS, [f"{name}-01" for name in PATIENTS]),
        ("star/{}Aligned.sortedByCoord.out.bam", NAMES),
        ("X.data.run.{}.markdup.bam", NAMES),
        ("results/{}/quant.sf", NAMES),
        ("20240101_QE_{}.mzML", NAMES),
        ("LFQ intensity {}", NAMES),
        (NAMES, [f"{name}.CEL.gz" for name in NAMES]),
        ([f"{number}_S{7 - int(number)}_L001_R1_001.fastq.gz" for number in NUMBERS], NUMBERS),
        ([f"S{number}_S{7 - int(number)}_L002.bam" for number in NUMBERS], [f"S{number}" for number in NUMBERS]),
        (["a_x", "a_2_x", "b_x", "b_2_x", "c_x", "c_2_x"], ["a", "a_2", "b", "b_2", "c", "c_2"]),
    ],
)
def test_changed_names_match_with_a_note(columns, ids):
    data = read(named(columns), named(ids, TABLE))
    assert_study(data, X, TABLE)
    assert "Matched" in notes(data) or data.values.columns.tolist() == NAMES


@pytest.mark.parametrize(
    ("columns", "ids", "message"),
    [
        ([f"{name}-01" for name in PATIENTS[:5]] + [f"{PATIENTS[0]}-11"], PATIENTS, "one to one.*1010-01', '.*1010-11"),
        ([f"{name}_L00{lane}.bam" for name in NAMES[:3] for lane in (1, 2)], NAMES, "one to one"),
        (["a.1", *NAMES[1:]], ["a-1", "a 1", *NAMES[2:]], "one to one"),
        (["CD4+", *NAMES[1:]], ["CD4-", *NAMES[1:]], "lacks the matrix's samples 'CD4\\+'"),
        (["m1_redone", *NAMES[1:]], NAMES, "lacks the matrix's samples 'm1_redone'"),
        (["traeted_7", *NAMES[1:]], ["treated_7", *NAMES[1:]], "lacks the matrix's samples 'traeted_7'"),
        (["ctrl_7", *NAMES[1:]], ["control_7", *NAMES[1:]], "lacks the matrix's samples 'ctrl_7'"),
        ([f"{number}.5" for number in NUMBERS], NUMBERS, "lacks the matrix's samples"),
        ([f"day_{number}" for number in NUMBERS], NUMBERS, "lacks the matrix's samples"),
    ],
)
def test_names_that_may_be_other_samples_do_not_match(columns, ids, message):
    with pytest.raises(gs.InputError, match=message):
        read(named(columns), named(ids, TABLE))


def test_each_file_may_have_samples_of_its_own():
    data = read(X.assign(blank=1), pd.concat([TABLE, TABLE[:1].set_axis(["refused"])]))
    assert_study(data, X, TABLE)
    assert "'blank'" in notes(data) and "'refused'" in notes(data)


SHEET = TABLE.assign(Slide=[name[:9] for name in ARRAYS], Array=[name[10:] for name in ARRAYS]).iloc[ORDER]
TABLES = {
    "R's row numbers": (NUMBERS, NUMBERED.to_csv()),
    "write.table's": (NUMBERS, NUMBERED.to_csv(sep=" ", index_label=False)),
    "numbers first, and a rank": (NUMBERS, tsv(named(NUMBERS, TABLE).assign(rank=NUMBERS[::-1]))),
    "row names that are ids": (NUMBERS, named(NUMBERS, TABLE).rename_axis("").to_csv()),
    "row numbers, and names": ("{}.bam", tsv(TABLE.iloc[ORDER].reset_index())),
    "a later column": (NAMES, tsv(TABLE.iloc[ORDER].reset_index().set_axis(PATIENTS).rename_axis("patient"))),
    "a sample sheet": (ARRAYS, "[Header],,,,\nDate,today,a,b,\n[Data],,,,\n" + SHEET.to_csv()),
    "cBioPortal": (NAMES, "#Sample\tArm\tAge\n#STRING\tSTRING\tNUMBER\n#1\t1\t1\n" + tsv(TABLE)),
    "QIIME": (NAMES, tsv(TABLE).replace("sample", "#SampleID").replace("\n", "\n#q2:types\tcategorical\tnumeric\n", 1)),
    "trimmed": (NAMES, tsv(TABLE.assign(remark=["late", *[""] * 5])).replace("\t\n", "\n")),
}


@pytest.mark.parametrize("form", TABLES)
def test_the_ids_are_found(form):
    columns, table = TABLES[form]
    data = read(named(columns), table)
    assert_study(data, X, TABLE)
    assert data.samples["years"].dtype == float


@pytest.mark.parametrize(
    ("columns", "table", "message"),
    [
        (NUMBERS, NUMBERED.rename(columns={"sample": "mouse"}).to_csv(), "ambiguous which column"),
        (NUMBERS, NUMBERED.rename_axis("id").to_csv(), "ambiguous which column"),
        (NUMBERS, NUMBERED.replace({"sample": {"2": "22"}}).to_csv(), "lacks the matrix's samples '2'"),
        (NAMES, tsv(TABLE, header=False), "no header.*'m1'"),
        (NUMBERS, tsv(named(NUMBERS, TABLE), header=False), "no header"),
        (NAMES, tsv(TABLE)[:-6], "2 fields"),
        (NAMES, tsv(TABLE).replace("m2\tb\t", "m2\t"), "2 fields"),
    ],
)
def test_unclear_tables_are_refused(columns, table, message):
    with pytest.raises(gs.InputError, match=message):
        read(named(columns), table)


@pytest.mark.parametrize("word", ["[Not Evaluated]", "not applicable", "Not Reported", "'--", "Unknown", "missing"])
def test_clinical_words_for_missing(word):
    table = TABLE.astype(object)
    table.iloc[1] = None
    data = read(X, table.where(table.notna(), word))
    assert_study(data, X, table)
    assert data.samples["years"].dtype == float and repr(word) in notes(data)


@pytest.mark.parametrize("labels", [["known", "unknown"], ["+", "-"], ["None", "drug", "other"], ["null", "wt", "het"]])
def test_classes_that_resemble_missing_stay(labels):
    table = TABLE.assign(arm=np.resize(labels, 6))
    assert_study(read(X, table), X, table)


@pytest.mark.parametrize(
    "words",
    [
        ("0:LIVING", "1:DECEASED"),
        ("0:DiseaseFree", "1:Recurred/Progressed"),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("Alive, no evidence of disease", "Died of Disease"),
        ("no relapse", "relapse"),
        ("N", "Y"),
    ],
)
def test_survival_status(words):
    assert statuses(pd.Series(words)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((1, 2), "Surv, subtract 1"),
        (("1:Alive", "0:Dead"), "Recode"),
        (("Living", "Died of Other Causes"), "'died of other causes'"),
        ((-1, 1), "'-1'"),
        ((0.1, 1), "'0.1'"),
    ],
)
def test_an_unclear_status_is_refused(words, message):
    with pytest.raises(gs.InputError, match=message):
        statuses(pd.Series(words))


def test_cls_codes_out_of_order_are_noted():
    data = gs.read(write("x.txt", X), samples=write("y.cls", "6 2 1\n# ko wt\n1 1 1 0 0 0\n"))
    assert data.samples["class"].tolist() == ["wt"] * 3 + ["ko"] * 3 and "took 0 as 'ko'" in notes(data)
    assert not gs.read("x.txt", samples=write("y.cls", "6 2 1\n# ko wt\n0 1 1 0 0 1\n")).notes


def test_big_endian_input():
    def scores(kind):
        response = gs.Quantitative(TABLE["years"].iloc[ORDER].astype(kind))
        return gs.sam(np.log(X).astype(kind), response, backend="numpy").genes["score"]

    assert_array_equal(scores(">f8"), scores("<f8"))


@pytest.mark.parametrize(
    "labels",
    [["3.1", "3.10", "3.2"], ["1", "01", "2"], ["1E2", "100", "7"], [f"9007199254740{n}" for n in (992, 993, 2)]],
)
def test_labels_that_are_equal_as_numbers_stay_distinct(labels):
    data = read(X, TABLE.assign(animal=labels * 2))
    assert data.samples["animal"].tolist() == labels * 2 and "numbers as labels" in notes(data)


def test_integers_with_and_without_decimals_are_one_number():
    assert read(X, TABLE.assign(dose=["1", "1.0", "2.5"] * 2)).samples["dose"].tolist() == [1, 1, 2.5] * 2
