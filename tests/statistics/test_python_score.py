"""Scores written in Python."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuscore as gs
from gpuscore.backends.cuda import python_score
from tests.conftest import has_gpu
from tests.helpers import assert_agrees, make_study


def slope(profile, y):
    """The built-in score of a quantity or of two classes, written out."""
    n = len(y)
    mean_x = mean_y = xx = xy = yy = 0.0
    for j in range(n):
        mean_x += profile[j] / n
        mean_y += y[j] / n
    for j in range(n):
        xx += (profile[j] - mean_x) ** 2
        xy += (profile[j] - mean_x) * (y[j] - mean_y)
        yy += (y[j] - mean_y) ** 2
    return xy / yy, math.sqrt(max(xx - xy * xy / yy, 0.0) / ((n - 2) * yy))


def concordance(profile, y):
    total = 0.0
    for i in range(len(y)):
        for j in range(len(y)):
            if y[i, 1] == 1 and y[j, 0] > y[i, 0]:
                total += 1.0 if profile[i] > profile[j] else -1.0
    return total, float(len(y))


CASES = [(slope, "two_class"), (slope, "covariates"), (concordance, "survival")]


@pytest.mark.parametrize("design", ["two_class", "quantitative"])
@pytest.mark.parametrize("analysis", [gs.sam, gs.cluster_score])
def test_a_built_in_score_written_out_gives_its_results(analysis, design):
    x, response = make_study(design, genes=700)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(20), (150, 1)), axis=1)  # So that p-values are counts.
    options = {"permutations": orders, "standardize": False}
    written = assert_agrees(lambda backend: analysis(x, response, statistic=slope, backend=backend, **options), "cpu")
    built_in = analysis(x, response, backend="numpy", **options)
    assert_allclose(written.genes[["effect", "se", "score"]], built_in.genes[["effect", "se", "score"]], rtol=1e-9)
    assert_array_equal(written.genes["p_value"], built_in.genes["p_value"])


def check_on_device(function, design, genes):
    x, response = make_study(design, genes=genes, samples=8)
    assert_agrees(
        lambda backend: gs.cluster_score(x, response, statistic=function, permutations=40, backend=backend), "cuda"
    )


@pytest.mark.cuda
@pytest.mark.parametrize(("function", "design"), CASES)
def test_on_the_device(function, design):
    pytest.importorskip("numba_cuda")
    if has_gpu():
        return check_on_device(function, design, 300)
    # The simulator must be chosen before Numba's CUDA target is imported.
    script = (
        "from tests.statistics.test_python_score import *\nfrom tests.emulator.fake_cupy import installed, make_cupy\n"
        f"with installed(make_cupy()): check_on_device({function.__name__}, {design!r}, 2)"
    )
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(("function", "dimensions"), [(slope, 1), (concordance, 2)])
def test_the_kernel_compiles_to_ptx(function, dimensions, monkeypatch):
    pytest.importorskip("numba_cuda")
    with python_score.kernel_module() as module:
        device = type("Device", (), {"compute_capability": (9, 0)})
        monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
        ptx = module.cuda.compile_ptx(module.make_kernel(function), module.signature(dimensions), cc=(9, 0))[0]
    assert ".target sm_90" in ptx and "%ctaid.y" in ptx


def uses_a_dict_of_objects(profile, y):
    return {"r": object()}["r"], 1.0


def changes_its_profile(profile, y):
    profile[0] = 0
    return 1.0, 1.0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (uses_a_dict_of_objects, "does not compile"),
        (changes_its_profile, "does not compile"),
        (lambda profile, y: profile[0], "does not compile"),
        (lambda profile: (1.0, 1.0), "does not compile"),
        (lambda profile, y: (profile[len(y)], 1.0), "out of bounds"),
        (lambda profile, y: (profile[0], -1.0), "s < 0"),
        ("median", "not a Python function"),
    ],
)
def test_a_bad_score_is_told_what_is_allowed(function, message):
    with pytest.raises(gs.InputError, match=f"(?s){message}.*may use"):
        gs.sam(*make_study("two_class"), statistic=function)


def test_a_changed_outside_value_is_noticed():
    factor = 1.0

    def scaled(profile, y):
        return factor * profile[0] * (y[0] + 1), 1.0

    first = gs.sam(*make_study("two_class"), statistic=scaled, permutations=5)
    factor = 2.0
    second = gs.sam(*make_study("two_class"), statistic=scaled, permutations=5)
    assert_allclose(second.genes["effect"], 2 * first.genes["effect"])
