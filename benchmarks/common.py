"""What the benchmarks and the studies share."""

import time
from functools import cache
from pathlib import Path

import numpy as np

import gpuscore as gs

#: Other people's data, which may lie beside the checkout. docs/calibration.md gives their sources.
SHARED = Path(__file__).parents[2] / "shared"


def available(*names):
    return [name for name in names if (SHARED / "data" / name).is_dir()]


@cache
def real_data(name):
    folder = SHARED / "data" / name
    return gs.read(folder / "expression.tsv.gz", samples=folder / "samples.tsv")


def seconds(call, repeats=3, warm=True):
    """The median time of a call."""
    if warm:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def responses(table):
    """The three main responses of a simulated study."""
    return {
        "two classes": gs.TwoClass(table["class"]),
        "quantity": gs.Quantitative(table["quantity"]),
        "survival": gs.Survival(table["time"], table["status"]),
    }


def random_sets(ids, count):
    """Of 10 to 200 genes each."""
    rng, ids = np.random.default_rng(0), ids.to_numpy(dtype=object)
    return {
        f"set {i}": list(rng.choice(ids, size, replace=False)) for i, size in enumerate(rng.integers(10, 200, count))
    }


def array_like_places(probes):
    """Six in ten probes lie near the one before, as on the 450k array."""
    steps = np.where(np.random.default_rng(0).random(probes) < 0.6, 100, 5000)
    return gs.regions(1 + 23 * np.arange(probes) // probes, np.cumsum(steps))


def widestats_call(widestats, data, permutations, device):
    """Student's t with permutation and maxT p-values: less than `sam` does, which adds q-values and the Δ table."""
    x, labels = np.ascontiguousarray(data.values.to_numpy().T), data.samples["class"].to_numpy(dtype=str)
    return lambda: widestats.ttest_perm(x, labels, equal_var=True, B=permutations, seed=0, device=device)
