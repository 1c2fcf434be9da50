"""gpuscore inside other people's programs and machines."""

import multiprocessing
import os
import random
import re
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import gpuscore as gs
from gpuscore._util import workers
from gpuscore.backends.cuda import sources
from gpuscore.backends.cuda.device import open_device
from gpuscore.cli import main
from tests.helpers import make_study, shaped_tree

ROOT = Path(__file__).parents[2]


def q_values(seed):
    analysis = (gs.cluster_score, gs.sam, gs.cat_score)[seed % 3]
    return analysis(*make_study("two_class", seed=seed), permutations=200, backend="cpu").genes["q_value"].to_numpy()


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_calls_from_several_threads():
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        assert_array_equal(list(pool.map(q_values, range(12))), [q_values(seed) for seed in range(12)])
        assert blas_threads() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_call():
    wanted = [q_values(seed) for seed in range(3)]
    with threadpool_limits(2):
        before = blas_threads()
        with workers.open_workers(2), multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.map_async(q_values, range(3)).get(60), wanted)
            assert pool.apply(blas_threads) == before


def test_a_forked_child_leaves_its_parents_gpu_alone(emulator, monkeypatch):
    monkeypatch.setattr(open_device(), "process", -1)
    with pytest.raises(gs.InputError, match="forked"):
        gs.sam(*make_study("two_class"), backend="cuda")


def test_joblib_with_its_read_only_memory_maps():
    joblib = pytest.importorskip("joblib")
    x, labels = np.random.default_rng(0).standard_normal((300, 12)), gs.TwoClass(np.arange(12) % 2)
    calls = (joblib.delayed(gs.cluster_score)(x, labels, seed=seed) for seed in range(2))
    for seed, result in enumerate(joblib.Parallel(2, max_nbytes=1)(calls)):
        assert_array_equal(result.genes["q_value"], gs.cluster_score(x, labels, seed=seed).genes["q_value"])


def test_global_state_is_left_as_it_was(tmp_path):
    def state():
        generators = random.getstate(), repr(np.random.get_state())  # noqa: NPY002
        settings = dict(os.environ), np.geterr(), numba.config.NUMBA_NUM_THREADS, dict(dict.items(matplotlib.rcParams))
        return generators, settings, blas_threads(), threading.active_count()

    q_values(0)
    with matplotlib.rc_context({"font.size": 31}), threadpool_limits(2):
        before = state()
        gs.cluster_score(*make_study("survival"), threads=3).report(tmp_path)
        assert state() == before


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_holds_for_a_whole_command(threads, tmp_path, monkeypatch):
    counts, start = [], workers.Workers.__init__
    monkeypatch.setattr(workers.Workers, "__init__", lambda *args: counts.append(args[2]) or start(*args))
    make_study("one_class")[0].to_csv(tmp_path / "x.csv")
    assert main(f"cluster {tmp_path}/x.csv --one-class --out {tmp_path}/out --threads {threads}".split()) == 0
    assert len(counts) > 3 and set(counts) == {threads}


@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score, gs.cat_score])
def test_a_memory_budget_holds_or_says_what_the_data_need(analysis):
    study, options = gs.simulate(50_000, 20), {"permutations": 16 if analysis is gs.cat_score else 200, "threads": 2}
    options |= {"clusters": shaped_tree(50_000, "comb")} if analysis is gs.cluster_score else {}

    def peak_and_result(memory):
        tracemalloc.start()
        try:
            result = analysis(study.data, study.response, backend="cpu", memory=memory, **options)
            assert len(result.delta_table)  # It is made now, within the same budget.
            return tracemalloc.get_traced_memory()[1], result
        finally:
            tracemalloc.stop()

    least = 1e9 * float(re.search(r"take about (\S+) GB", str(peak_and_result(1e7)[1]))[1])
    unbounded, wanted = peak_and_result(None)
    for budget in (1.01 * least, 1.5 * least):
        peak, result = peak_and_result(budget)
        assert peak < 1.2 * budget and result.genes["q_value"].equals(wanted.genes["q_value"])
    assert unbounded > 1.3 * least


def test_the_default_is_the_cores_that_the_process_may_use(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 2, 4, 6, 8}, raising=False)
    for quota, cores in (("max 100000", 5), ("250000 100000", 3), ("900000 100000", 5)):
        (tmp_path / "cpu.max").write_text(quota)
        assert workers.available_cores(tmp_path / "cpu.max") == cores


def test_the_wheel_works_where_nothing_can_be_written_and_says_that_it_compiles(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    site, blocked = tmp_path / "site", tmp_path / "blocked"
    wheel = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    with zipfile.ZipFile(next(wheel.build(directory=str(tmp_path)))) as archive:
        archive.extractall(site)
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {"gpuscore"}
    for path in (blocked, *(file.with_name("__pycache__") for file in site.rglob("__init__.py"))):
        path.touch()
    files = set(site.rglob("*"))
    script = (
        "from gpuscore.cli import main; from gpuscore.backends.cuda.sources import *\n"
        f"assert main(['demo', '--out', {str(tmp_path / 'out')!r}]) == 0; print(FOLDER, len(kernels()))"
    )
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    environment = os.environ | homes | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=site, env=environment, text=True)
    assert done.stdout.split()[-2:] == [str(site / "gpuscore" / "kernels"), str(len(sources.kernels()))], done.stderr
    assert done.stderr.count("compiling") == 1 and "NUMBA_CACHE_DIR" in done.stderr
    assert (tmp_path / "out" / "report.html").exists() and set(site.rglob("*")) == files
