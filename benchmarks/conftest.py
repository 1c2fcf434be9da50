"""Each benchmark reports its figure beside its target. A miss is reported, and fails nothing.

`--write-page` puts each table that was measured into docs/performance.md.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numba
import numpy as np
import pytest

from benchmarks import pages
from benchmarks.common import seconds
from benchmarks.studies import SEED, SHAPES, Study
from gpuscore._util.workers import available_cores

#: Table → row → column → text.
TABLES = defaultdict(lambda: defaultdict(dict))
SENTENCES = {}


def pytest_addoption(parser):
    parser.addoption("--write-page", action="store_true", help="put the tables into docs/performance.md")


@pytest.fixture
def timed(benchmark):
    """The median time of a warm call. One on a large study is timed once: the smaller ones have compiled its code."""

    def run(call, once=False):
        time.sleep(0.3)  # BLAS threads spin for a while after a peer's or the floor's last product.
        benchmark.pedantic(call, rounds=1 if once else 5, warmup_rounds=0 if once else 1)
        return benchmark.stats["median"]

    return run


def report(table, row, column, value, *, most=None, least=None):
    text = value if isinstance(value, str) else format(value, ",.0f" if value >= 10 else "#.2g").rstrip(".")
    missed = (most is not None and value > most) or (least is not None and value < least)
    cells = TABLES[table][row]
    cells[column] = f"**{text}**" if missed else text
    if most is not None or least is not None:
        target = f"≤ {most:g}" if most is not None else f"≥ {least:g}"
        cells["Target"] = ", ".join(dict.fromkeys([*cells.get("Target", target).split(", "), target]))


def pytest_terminal_summary(terminalreporter, config):
    sections = dict(SENTENCES)
    for name, rows in TABLES.items():
        columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
        columns.sort(key=lambda column: (column == "Target", [*SHAPES, column].index(column)))
        lines = [[row, *(cells.get(column, "") for column in columns)] for row, cells in rows.items()]
        sections[name] = pages.table(["", *columns], lines)
    for name, text in sections.items():
        terminalreporter.section(name)
        terminalreporter.write_line(text)
    if config.getoption("--write-page"):
        pages.fill(pages.DOCS / "performance.md", sections)


@pytest.fixture(scope="session")
def product_rate():
    """Float32 operations per second in a large matrix product on all cores."""
    square = np.random.default_rng(0).random((3072, 3072), dtype=np.float32)
    rate = 2 * len(square) ** 3 / seconds(lambda: square @ square, repeats=7)
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    processor = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.machine())
    SENTENCES["hardware"] = (
        f"Measured on {available_cores()} cores ({processor}) that multiply float32 matrices at {rate / 1e9:.0f} "
        f"GFLOP/s, with Python {platform.python_version()}, NumPy {np.__version__} and Numba {numba.__version__}. "
        f"The seed was {SEED}."
    )
    return rate


@pytest.fixture(scope="session", params=SHAPES)
def study(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield Study(request.param, folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def usual(tmp_path_factory):
    return Study("usual", tmp_path_factory.mktemp("usual"))


@pytest.fixture
def full_size(study):
    if study.shape == "small":
        pytest.skip("eight samples have too few labellings to time permutations by")
    return study


def in_fresh_process(setup, call):
    """The seconds that the call took, and the whole process's peak memory in MB."""
    script = (
        f"import re, time, numpy as np, gpuscore as gs\n{setup}\nstart = time.perf_counter()\n{call}\n"
        "print(time.perf_counter() - start, re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    elapsed, kilobytes = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()
    return float(elapsed), int(kilobytes) * 1024 / 1e6


def r_seconds(package, script, data, folder):
    """What an R script prints, given the genes × samples `x` and the classes `y`. Any Rscript on PATH may serve."""
    data.values.to_numpy().tofile(folder / "x.bin")
    np.savetxt(folder / "y.txt", 1 + (data.samples["class"] == "treated"), fmt="%d")
    load = f"suppressMessages(library({package}))"
    inputs = f"""y <- scan("y.txt", quiet = TRUE)
    x <- matrix(readBin("x.bin", "double", {data.values.size}), ncol = length(y), byrow = TRUE)"""
    for program in filter(None, (shutil.which("Rscript", path=place) for place in os.get_exec_path())):
        if not subprocess.run([program, "-e", load], capture_output=True).returncode:
            command = [program, "-e", f"{load}\n{inputs}\n{script}"]
            return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    pytest.skip(f"the R package {package} is not installed")
