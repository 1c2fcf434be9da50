"""Every analysis and response under default settings, as a warm call and as a command, and where the time goes."""

import json
import os
import subprocess
import sys
import time

import pytest

from benchmarks.common import seconds
from benchmarks.conftest import report
from tests.conftest import data_folder

STAGES = ("import", "compile", "read", "prepare", "tree", "permutations", "inference", "write", "report")
MAIN = ("two classes", "a quantity", "survival", "one class", "pairs", "blocks", "covariates", "ranks", "four classes")
CASES = [(analysis, design) for analysis in ("sam", "cluster_score") for design in MAIN]
CASES += [("cat_score", design) for design in ("two classes", "pairs", "four classes")]
CASES += [("car_score", design) for design in ("a quantity", "survival")]
REAL = {
    "golub": "cluster --classes class",
    "alizadeh": "cluster --survival time status",
    "ALL": "cluster --classes mol_biol --levels NEG BCR/ABL --covariates age sex",
    "rosenwald": "cluster --survival time status",
    "khan2001": "cat --multiclass class",
    "pasilla": "sam --classes condition --blocks library",
    "kuriakose": "sam --classes tissue --pairs pair",
}


def command(line, matrix, samples, out, **environment):
    """The seconds of a whole process, in all and by stage."""
    name, *rest = line.split()
    arguments = [name, matrix, "--samples", samples, "--out", out, "--backend", "cpu", *rest]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.staged_command", *arguments],
        capture_output=True,
        check=True,
        env=os.environ | environment,
    )
    return {"all": time.perf_counter() - start, **json.loads(done.stdout)}


def report_stages(row, spent):
    for stage in ("all", *STAGES):
        report("stages", row, stage.capitalize(), f"{spent.get(stage, 0):.2f}")


@pytest.mark.parametrize(("analysis", "design"), CASES)
def test_call_and_command(analysis, design, study, timed):
    count = study.refits if analysis == "cat_score" else 1000
    call = timed(
        study.call(analysis, design, permutations=count),
        study.large or (analysis == "cat_score" and study.shape != "small"),
    )
    line = f"{analysis.removesuffix('_score')} {study.designs[design].arguments} --permutations {count}"
    line += f" --tree {study.saved_tree}" * (analysis == "cluster_score")
    whole = command(line, *study.files, study.folder / "out")["all"]
    report("calls", f"`{analysis}`, {design}", study.shape, f"{call:#.2g} / {whole:.1f}")
    if (analysis, design, study.shape) == ("sam", "two classes", "small"):
        report("others", "A warm `sam` call on the small study, ms", "Figure", 1000 * call, most=20)


@pytest.mark.parametrize("name", ["sam", "cluster"])
def test_stages(name, study):
    spent = command(f"{name} --classes class", *study.files, study.folder / "out")
    report_stages(f"{name}, {study.shape}", spent)
    if name == "cluster" and study.shape in ("usual", "tall"):
        seconds_limit, megabytes = {"usual": (1.1, 6), "tall": (3.3, 12)}[study.shape]
        size = (study.folder / "out" / "report.html").stat().st_size / 1e6
        report("others", f"The {study.shape} study's report, seconds", "Figure", spent["report"], most=seconds_limit)
        report("others", f"The {study.shape} study's report, MB", "Figure", size, most=megabytes)
    if (name, study.shape) == ("cluster", "tall"):
        report("memory", "`gpuscore cluster` on the tall study", "MB", spent["MB"], most=3000)


@pytest.mark.parametrize("name", REAL)
def test_real_study(name, tmp_path):
    files = data_folder(name) / "expression.tsv.gz", data_folder(name) / "samples.tsv"
    spent = [command(REAL[name], *files, tmp_path / "out") for _ in range(2)][1]
    report_stages(f"{REAL[name].split()[0]}, {name}", spent)
    if name == "golub":
        report("others", "`gpuscore cluster` on golub, seconds", "Figure", spent["all"], most=3)


def test_first_run(usual, tmp_path):
    spent = command("cluster --classes class", *usual.files, tmp_path / "out", NUMBA_CACHE_DIR=str(tmp_path / "numba"))
    report_stages("cluster, usual, first run", spent)
    report("others", "Compiling in the first run, seconds", "Figure", spent["compile"], most=15)


def test_help():
    took = seconds(
        lambda: subprocess.run([sys.executable, "-m", "gpuscore", "--help"], capture_output=True, check=True)
    )
    report("others", "`gpuscore --help`, seconds", "Figure", took, most=0.3)
