"""The command line."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuscore as gs
from gpuscore.cli import main
from tests.conftest import data_folder

ROOT = Path(__file__).parents[2]
STUDY = gs.simulate(200, 24)
TABLE = STUDY.data.samples.assign(
    pair=lambda table: table.groupby("class").cumcount(),
    site=list("xyz" * 8),
    hour=lambda table: table["pair"] % 3,
    culture=lambda table: table["class"] + (table["pair"] // 3).astype(str),
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command on a small study, and returns its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    STUDY.data.values.to_csv("x.tsv.gz", sep="\t")
    TABLE[::-1].to_csv("samples.csv")

    def run(line, files="x.tsv.gz --samples samples.csv --out out --permutations 50 --no-report"):
        name, *rest = shlex.split(line)
        return main([name, *shlex.split(files), *rest]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "response", "options"),
    [
        ("cluster --classes class --levels treated control", gs.TwoClass(TABLE["class"], "treated"), {}),
        (
            "cluster --survival time status --blocks site",
            gs.Survival(TABLE["time"], TABLE["status"], blocks=TABLE["site"]),
            {},
        ),
        (
            "sam --quantity time --covariates site pair",
            gs.Quantitative(TABLE["time"], covariates=TABLE[["site", "pair"]]),
            {},
        ),
        ("cluster --classes class --pairs pair --ranks", gs.Paired(TABLE["class"], TABLE["pair"]), {"ranks": True}),
        ("cluster --multiclass site --seed 4", gs.MultiClass(TABLE["site"]), {"seed": 4}),
        ("sam --classes site --levels x y z", gs.MultiClass(TABLE["site"]), {}),
        ("cat --classes class --unequal-variances", gs.TwoClass(TABLE["class"]), {"unequal_variances": True}),
        ("car --quantity quantity --shrinkage 0.5", gs.Quantitative(TABLE["quantity"]), {"shrinkage": 0.5}),
        ("sam --one-class --center-samples --s0 0", gs.OneClass(), {"center_samples": True, "s0": 0}),
        ("sam --classes class --min-fold-change 1.5", gs.TwoClass(TABLE["class"]), {"min_fold_change": 1.5}),
        (
            "sam --classes class --time-course hour culture --course-summary area",
            gs.TwoClass(TABLE["class"]),
            {"time_course": gs.TimeCourse(TABLE["hour"], TABLE["culture"], "area")},
        ),
    ],
)
def test_a_command_gives_what_the_call_gives(line, response, options, command):
    status, printed, errors = command(line)
    wanted = (gs.sam if line.startswith("sam") else getattr(gs, f"{line.split()[0]}_score"))(
        STUDY.data, response, permutations=50, **options
    )
    assert (status, errors) == (0, "") and str(wanted) in printed
    pd.testing.assert_frame_equal(gs.load("out").genes, wanted.genes)


def test_trees_sets_and_scores_come_from_files(command):
    command("cluster --classes class --out first")
    assert command("cluster --one-class --tree first")[0] == 0
    np.testing.assert_array_equal(gs.load("out").tree.linkage, gs.load("first").tree.linkage)
    Path("sets.gmt").write_text("early\tna\tg1\tg2\tg3\nlate\t\tg199\tg200\t\n")
    STUDY.truth[["module"]].to_csv("labels.tsv", sep="\t")
    for file, last in (("sets.gmt", "late"), ("labels.tsv", "module: 9")):
        assert command(f"cluster --classes class --clusters {file}")[0] == 0
        assert gs.load("out").nodes["name"].iloc[-1] == last
    assert "has no tree" in command("cluster --classes class --tree out")[2]
    Path("mine.py").write_text("def first(profile, y):\n    return profile[0] * (y[0] + 1), 1.0\n")
    assert "by first" in command("sam --classes class --statistic mine.py:first")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sam --classes group", "no column 'group'. Its columns are 'class', 'quantity'"),
        ("sam --classes site", "Two classes are needed"),
        ("sam --survival time pair", "0/1"),
        ("sam --model ~site", "--model and --test go together"),
        ("sam --model ~site --test site --covariates time", "--covariates cannot"),
        ("screen --method sam", "Name each response once"),
        ("screen --one-vs-rest site --quantity time", "--quantity cannot"),
        ("sam --classes class --null shuffle", "--null must be one of"),
        ("sam --quantity time --pairs pair", "--pairs cannot"),
        ("sam --classes class --samples nowhere.tsv", "Cannot read nowhere.tsv"),
        ("sam --classes class --fdr 5", "0.05 is 5%"),
        ("sam --classes class --out .", "not part of a gpuscore result"),
        ("sam --classes class --statistic mine", "FILE.py:FUNCTION"),
        ("sam", "one of the arguments --classes"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(line, message, command):
    status, printed, errors = command(line)
    assert (status, printed) == (2, "") and message in errors and errors.count("\n") == 1
    assert sorted(os.listdir()) == ["samples.csv", "x.tsv.gz"]


def test_models_subjects_and_screens(command):
    data = gs.read("x.tsv.gz", samples="samples.csv")
    for line, response in (
        ("--model ~site*time --test site:time", gs.Model("~site*time", test="site:time")),
        ("--classes class --subjects pair", gs.TwoClass("class", subjects="pair")),
        ("--survival time status --covariates site --no-subjects", gs.Survival("time", "status", covariates="site")),
    ):
        assert command(f"sam {line}")[0] == 0
        pd.testing.assert_frame_equal(gs.load("out").genes, gs.sam(data, response, permutations=50).genes)
    for line, names in (
        ("--quantity time --classes class --quantity quantity", ["class", "time", "quantity"]),
        ("--model ~site+time --test site time --method sam", ["site", "time"]),
        ("--one-vs-rest class", ["control", "treated"]),
    ):
        assert "joint FDR" in command(f"screen {line}")[1] and list(gs.load("out").results) == names


def test_cells_are_summed_from_their_file(command, monkeypatch):
    anndata, rng = pytest.importorskip("anndata"), np.random.default_rng(0)
    table = pd.DataFrame({"donor": rng.integers(6, size=400), "state": rng.integers(2, size=400)}).rename(index=str)
    counts = sparse.csr_matrix(rng.poisson(1.0, (400, 60)))
    anndata.AnnData(0 * counts, table, layers={"counts": counts}).write_h5ad("cells.h5ad")
    files = "cells.h5ad --layer counts --out out --no-report"
    assert "--subjects" in command("sam --classes state", files)[2]
    to_array = sparse.csc_matrix.toarray

    def densify_subsample(matrix):
        assert matrix.shape[1] <= 200, "only the subsample that shows the data type may be made dense"
        return to_array(matrix)

    monkeypatch.setattr(sparse.csc_matrix, "toarray", densify_subsample)
    assert "Summed 400 samples by subject into 12" in command("sam --classes state --subjects donor", files)[1]


def test_the_report_comes_with_a_command_or_afterwards(command):
    assert command("sam --classes class --fdr 0.1")[0] == 0 and not Path("out/report.html").exists()
    assert command("report", "out")[:2] == (0, f"Wrote {Path('out/report.html')}\n")
    assert "at an FDR of 10%" in Path("out/report.html").read_text(encoding="utf-8").split("</h1>")[0]
    assert command("car --quantity time", "x.tsv.gz --samples samples.csv --out out")[0] == 0
    assert "CAR scores" in Path("out/report.html").read_text(encoding="utf-8")
    assert command("sam --classes class")[0] == 0 and not Path("out/report.html").exists()
    Path("out/report.html").write_text("mine")
    for line, files in (("report", "out"), ("sam --classes class", "x.tsv.gz --samples samples.csv --out out")):
        assert command(line, files)[0] == 2 and Path("out/report.html").read_text() == "mine"
    assert "not a saved result" in command("report", ".")[2]


def test_inspect(command):
    printed = command("inspect", "x.tsv.gz --samples samples.csv")[1]
    for fact in (
        "200 genes x 24 samples",
        "'g1'",
        "as given",
        "site: 3 classes: ",
        "time: a quantity",
        "or a survival status",
    ):
        assert fact in printed


def test_exports_go_into_the_folder_and_a_cdt_brings_its_tree_back(command):
    assert command("cluster --classes CLASS --export xlsx gmt cdt --out first")[0] == 0
    assert {"tables.xlsx", "modules.gmt", "tree.cdt", "tree.gtr"} < set(os.listdir("first"))
    line = "cluster --classes class --tree first/tree.gtr"
    assert command(line, "first/tree.cdt --samples samples.csv --out out --permutations 50")[0] == 0
    first, again = (gs.load(folder).genes["q_value"] for folder in ("first", "out"))
    np.testing.assert_allclose(again[first.index], first)
    for result in ("first/tables.xlsx", "first/genes.tsv"):
        assert "of results" in command("inspect", result)[2]


def test_demo_info_and_help(command, capsys):
    assert "Top modules" in command("demo", "")[1]
    assert "cpu    works" in command("info", "")[1]
    for name in ("cluster", "sam", "cat", "car", "report", "inspect", "demo", "info"):
        with pytest.raises(SystemExit):
            main([name, "--help"])
        assert f"\n  gpuscore {name}" in capsys.readouterr().out


def test_ctrl_c_stops_a_long_run_that_shows_progress(command):
    line = (
        "sam x.tsv.gz --samples samples.csv --quantity time --out out --permutations 900000000 --progress --backend cpu"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, "-m", "gpuscore", *line.split()],
        stderr=subprocess.PIPE,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert b"Permutations" in process.stderr.read(400)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and b"Traceback" not in errors and not Path("out").exists()


def test_import_is_quiet_and_light():
    script = "import sys, gpuscore; gpuscore.sam; assert not {'cupy', 'matplotlib', 'numba.cuda'} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("name", "line", "least", "most"),
    [
        ("alizadeh", "cluster --survival time status", 0, 0),
        ("alizadeh", "cluster --classes subtype", 280, 340),
        ("kuriakose", "cluster --classes tissue --pairs pair", 100, 2000),
        ("cervical_mirna", "sam --classes tissue --pairs pair", 20, 713),
        ("khan2001", "cluster --classes class --levels EWS RMS NB BL", 500, 2308),
        ("pasilla", "cluster --classes condition --blocks library", 100, 5000),
        ("ALL", "cluster --classes mol_biol --levels NEG BCR/ABL --covariates age sex", 20, 3000),
    ],
)
def test_real_studies(name, line, least, most, command):
    folder = data_folder(name)
    assert command(line, f"{folder}/expression.tsv.gz --samples {folder}/samples.tsv --out out")[0] == 0
    assert least <= len(gs.load("out").significant()) <= most
