"""Whole calls on `cpu` with 10,000 permutations, beside the floor and beside the two-class call."""

import math
import time

import numba
import numpy as np
import pytest

from benchmarks.common import random_sets, seconds
from benchmarks.conftest import report

B = 10_000
ANALYSES = pytest.mark.parametrize("analysis", ["cluster_score", "sam"])
#: The multiple of the two-class time that each design may take.
DESIGNS = {"a quantity": 1.3, "survival": 8, "one class": 1.3, "pairs": 1.3, "blocks": 1.3, "covariates": 1.3}
DESIGNS |= {"ranks": 2, "four classes": 4}


@ANALYSES
def test_floor(analysis, full_size, product_rate):
    ours, floor = full_size.seconds(analysis, B), 2 * full_size.data.values.size * B / product_rate
    usual, tall = {"cluster_score": (1.5, 2), "sam": (1.2, 1.5)}[analysis]
    most = tall if full_size.shape == "tall" else usual
    report("floor", "The floor, seconds", full_size.shape, floor)
    report("floor", f"`{analysis}`, seconds", full_size.shape, ours)
    report("floor", f"`{analysis}`, times the floor", full_size.shape, ours / floor, most=most)


@ANALYSES
def test_serial_share(analysis, full_size):
    """Of two threads, both are busy for as long as the process's time exceeds the clock's."""
    if full_size.shape != "tall":
        pytest.skip("it matters where the host's work is large")
    call = full_size.call(analysis, "two classes", permutations=B, threads=2)
    busy = time.process_time()
    took = seconds(call, 1, warm=False)
    share = 2 - (time.process_time() - busy) / took
    report("floor", f"`{analysis}`, the share with one thread at work", "tall", share, most=0.1)


@pytest.mark.parametrize("design", DESIGNS)
@ANALYSES
def test_design(analysis, design, full_size, timed):
    ours = timed(full_size.call(analysis, design, permutations=B), full_size.large)
    report(
        "designs",
        f"`{analysis}`, {design}",
        full_size.shape,
        ours / full_size.seconds(analysis, B),
        most=DESIGNS[design],
    )


def test_5000_overlapping_sets(full_size, timed):
    sets = random_sets(full_size.data.values.index, 5000)
    ours = timed(full_size.call("cluster_score", "two classes", permutations=B, clusters=sets), full_size.large)
    report(
        "designs", "`cluster_score`, 5,000 sets", full_size.shape, ours / full_size.seconds("cluster_score", B), most=3
    )


def covariance_score(profile, y):
    total = total_y = product = squares = 0.0
    for j in range(len(y)):
        total += profile[j]
        total_y += y[j]
        product += profile[j] * y[j]
        squares += profile[j] ** 2
    return product - total * total_y / len(y), math.sqrt(squares - total**2 / len(y))


def test_python_score(usual, timed):
    score = numba.njit(error_model="numpy")(covariance_score)

    @numba.njit(parallel=True, error_model="numpy")
    def bare(x, ys):
        reached = np.zeros(len(x))
        for i in numba.prange(len(x)):
            for y in ys:
                r, s = score(x[i], y)
                reached[i] += abs(r / (s + 0.1)) > 1
        return reached

    x, y = np.ascontiguousarray(usual.data.values), (usual.table["class"] == "treated").to_numpy(dtype=float)
    ys = np.random.default_rng(0).permuted(np.tile(y, (B, 1)), axis=1)
    usual.call("sam", "two classes", statistic=covariance_score, permutations=1)()
    ours = timed(usual.call("sam", "two classes", statistic=covariance_score, permutations=B), once=True)
    bare(x[:2], ys[:2])
    peer = seconds(lambda: bare(x, ys), repeats=1, warm=False)
    report("others", "A Python score on the usual study, times a bare Numba loop", "Figure", ours / peer, most=1.3)
