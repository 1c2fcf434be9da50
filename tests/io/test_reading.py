"""Tables as people save them, and sample tables as people type them."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuscore as gs
from gpuscore.io import sources

IDS = ["NA", "007", "1e5", "1-Mar", "a b", "=1+1", "007"]
ROWS = [["id", "01", "02", "03"], *([gene, f"{row}.5", "NA", f"-{row}"] for row, gene in enumerate(IDS))]
VALUES = [[row + 0.5, np.nan, -row] for row in range(len(IDS))]
TABLE = "sample,dose,drug\n03,3,None\n99,9,x\n01,1,x\n02,NA,x\n"


def joined(rows=ROWS, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


MATRIX = joined()


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        content = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return write


def assert_reads_right(data):
    assert data.values.index.tolist() == IDS
    assert data.values.columns.tolist() == data.samples.index.tolist() == ["01", "02", "03"]
    assert_array_equal(data.values, VALUES)


FORMS = {
    "tabs": MATRIX,
    "commas": joined(separator=","),
    "decimal commas": joined(separator=";").replace(".", ","),
    "quoted decimal commas": joined([[f'"{cell}"' for cell in row] for row in ROWS], ",").replace(".", ","),
    "Windows": "\ufeff" + joined(end="\r\n") + "\r\n",
    "old Mac": joined(end="\r"),
    "write.table": joined(
        [[f'"{name}"' for name in ROWS[0][1:]], *([f'"{row[0]}"', *row[1:]] for row in ROWS[1:])], " "
    ),
    "write.csv": joined(separator=",").replace("id", '""'),
    "titles": "My study\t\t\t\n# made\tby hand\n\nExported\ttoday\n" + MATRIX,
    "empty rows and columns": joined([*ROWS[:3], [""] * 4, ["  "], *ROWS[3:], [""] * 4], end="\t\t\n"),
    "spaces": joined(separator=", "),
    "ids last": joined([[*row[1:], row[0]] for row in ROWS]).replace("007", "g7").replace("1e5", "g5"),
    "other gaps": MATRIX.replace("\tNA", "\t#N/A", 1).replace("\tNA", "\t", 1).replace("\tNA", "\tnull", 1),
    "minus signs": MATRIX.replace("\t-", "\t−"),
    "a total": MATRIX + "Total\t1\t2\t3\n",
}


@pytest.mark.parametrize("with_table", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_matrix(form, with_table, write):
    data = gs.read(write("x.txt.gz", FORMS[form]), samples=write("s.csv", TABLE) if with_table else None)
    if form == "ids last":
        data.values.index = data.values.rename({"g7": "007", "g5": "1e5"}).index
    assert_reads_right(data)
    if with_table:
        assert_array_equal(data.samples["dose"], [1, np.nan, 3])
        assert data.samples["drug"].tolist() == ["x", "x", "None"]


def test_excel_and_parquet(tmp_path):
    xlsxwriter = pytest.importorskip("xlsxwriter")
    with xlsxwriter.Workbook(tmp_path / "x.xlsx", {"strings_to_formulas": False}) as book:
        book.add_worksheet("notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("data")
        sheet.write_row(2, 1, ROWS[0])
        for row, (gene, values) in enumerate(zip(IDS, VALUES, strict=True), 3):
            sheet.write_row(row, 1, [gene, values[0], None, values[2]])
    assert_reads_right(gs.read(tmp_path / "x.xlsx"))
    with pytest.raises(gs.InputError, match="Its sheets are 'notes', 'data'"):
        gs.read(tmp_path / "x.xlsx", sheet="other")
    frame = pd.DataFrame(VALUES, pd.Index(IDS, name="id"), ROWS[0][1:])
    for form in (frame, frame.reset_index()):
        form.to_parquet(tmp_path / "x.parquet")
        assert_reads_right(gs.read(tmp_path / "x.parquet"))


def test_samples_in_rows(write):
    rows = [[*row, extra] for row, extra in zip(zip(*ROWS, strict=True), ["site", "a", "b", "a"], strict=True)]
    data = gs.read(write("x.tsv", joined(rows)), samples=write("s.csv", TABLE))
    assert_reads_right(data)
    assert data.samples["site"].tolist() == ["a", "b", "a"]


def test_annotations_are_never_scored_and_come_through(write):
    study = gs.simulate(30, 8).data
    frame = study.values.set_axis(["g1", *study.values.index[:-1]]).assign(logFC=0.5, score="high", weight=7.5)
    frame.insert(0, "Length", 1500)
    frame.insert(4, "symbol", [f"00{i}x" for i in range(30)])
    data = gs.read(write("x.csv", frame.to_csv()), samples=write("s.csv", study.samples.to_csv()))
    result = gs.sam(data, gs.TwoClass(data.samples["class"]))
    assert_array_equal(result.values, study.values)
    assert result.genes[["occurrence", "Length", "symbol", "score (input)"]].iloc[1].tolist() == [
        2,
        "1500",
        "001x",
        "high",
    ]
    assert "'Length', 'logFC'" in str(result) and "table lacks: 'weight'" in str(result)


def test_a_sample_table_as_people_type_it(write):
    table = "Sample ;Group;Status;Time;Genotype\n"
    table += " C.bam ;tumor ;Dead;1,5;aa\nb;Tumor;alive;2;Aa\nA;Tumor;dead;3;AA\nd;normal;ALIVE;4;AA\n"
    data = gs.read(write("x.tsv", "id\t/data/a.bam\tB\tc\td\ng\t1\t2\t3\t5\n"), samples=write("s.csv", table))
    assert data.samples["Group"].tolist() == ["Tumor", "Tumor", "Tumor", "normal"]
    assert data.samples["Genotype"].tolist() == ["AA", "Aa", "aa", "AA"]
    result = gs.sam(data, gs.Survival(data.samples["Time"], data.samples["Status"]))
    assert "2 events" in str(result) and "Tumor" not in str(result)
    assert "read 'tumor' as 'Tumor'" in str(gs.sam(data, gs.Quantitative("Time", covariates="Group")))


def test_many_blocks_with_line_breaks_in_quotes(write, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 333)
    frame = gs.simulate(2000, 4).data.values.assign(text=["two\nlines", "one"] * 1000)
    text = frame.to_csv(lineterminator="\n")
    data = gs.read(write("x.csv", text))
    assert_array_equal(data.values, frame.iloc[:, :4])
    assert data.genes["text"].tolist() == frame["text"].tolist()
    with pytest.raises(gs.InputError, match="line 2999: 'x"):
        gs.read(write("x.csv", text.replace("g1999,", "g1999,x")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX[:-6], "line 8: 3 fields"),
        (MATRIX.replace("\t-3", "\t-3\t9"), "line 5: 5 fields"),
        (MATRIX.replace("3.5", "high"), "line 5: 'high' where a number belongs: row '1-Mar', column '01'"),
        (MATRIX.replace("3.5", "3,5"), "from line 2: the decimal mark is ambiguous in '3,5'"),
        ("id\ta\tb\ng\t1,234\t12\n", "ambiguous in '1,234'.*--decimal"),
        ("id\ta\tb\n" + "g\t2.850\t950\n" * 10, "ambiguous in '2.850'"),
        ("id;a;b\ng;1.234;12\n", "ambiguous in '1.234'"),
        (MATRIX.encode("utf-16"), "not UTF-8.*--encoding"),
        ("g1\t1.5\t2.5\ng2\t3.5\t4.5\n", "line 1: this is a row of values"),
        ("id\ta\tb\n", "no genes"),
        ("", "is empty"),
        ("#1.2\n2\t1\nName\tDescription\ta\tb\n", "line 2: it declares 1 samples"),
        ('!Series_title\t"x"\n!series_matrix_table_begin\nID_REF\ta\tb\ng\t1\t2\n', "cut off"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(text, message, write):
    with pytest.raises(gs.InputError, match=f"x.tsv.*{message}"):
        gs.read(write("x.tsv", text))


def test_options_settle_what_is_ambiguous(write):
    file = write("x.tsv", "id\ta\tb\né\t1,234\t12\n".encode("utf-16"))
    assert gs.read(file, encoding="utf-16", decimal=",").values.loc["é", "a"] == 1.234
    assert gs.read(file, encoding="utf-16", decimal=".").values.loc["é", "a"] == 1234


@pytest.mark.parametrize(
    ("matrix", "table", "message"),
    [
        (MATRIX.replace("02", "01"), TABLE, "repeats the sample ids '01'"),
        (MATRIX, TABLE.replace("99", "01"), "repeats the sample ids '01'"),
        (MATRIX, TABLE.replace("02", "2"), "lacks the matrix's samples '02', and has '99', '2'"),
    ],
)
def test_samples_that_cannot_be_matched(matrix, table, message, write):
    with pytest.raises(gs.InputError, match=message):
        gs.read(write("x.tsv", matrix), samples=write("s.csv", table))


def test_a_cut_off_gzip_file(write):
    file = write("x.tsv.gz", gs.simulate(999, 9).data.values.to_csv())
    file.write_bytes(file.read_bytes()[:-999])
    with pytest.raises(gs.InputError, match=r"Cannot read.*ended before"):
        gs.read(file)


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on the address space")
@pytest.mark.parametrize(
    ("samples", "gigabytes", "message"), [(50_001, 0, "limits are"), (2, 1, "limits are"), (1000, 3, "GB of memory")]
)
def test_input_past_the_limits_is_refused_under_a_memory_cap(samples, gigabytes, message, write):
    """The file is sparse: past its first megabytes it holds only zero bytes, which nothing may reach."""
    row = "g" + "\t1" * samples + "\n"
    file = write("x.tsv", "id" + "".join(f"\ts{j}" for j in range(samples)) + "\n" + row * (40_000_000 // len(row)))
    with file.open("ab") as growing:
        growing.truncate(max(gigabytes * 10**9, file.stat().st_size))
    cap = "import os, resource; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    cap += "; resource.setrlimit(resource.RLIMIT_AS, (4 << 30,) * 2)"
    script = f"{cap}\nfrom gpuscore.cli import main\nraise SystemExit(main(['inspect', {str(file)!r}]))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr
