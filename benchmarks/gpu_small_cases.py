"""Launches every kernel in every mode on small, awkward inputs, for compute-sanitizer to watch."""

import sys
from unittest import mock

import numpy as np

import gpuscore as gs
from gpuscore.backends.cuda import permuter, search
from gpuscore.backends.cuda.device import open_device
from tests.helpers import along_a_genome, force_fused_kernels, make_study, shaped_tree


def run_cases():
    options = {"permutations": 131, "backend": "cuda"}
    for design, shape in (("two_class", "comb"), ("survival", "random"), ("multi_class", "balanced")):
        gs.cluster_score(*make_study(design, 333, 14), clusters=shaped_tree(333, shape), **options)
    x, response = make_study("two_class", 131, 13)
    gs.cluster_score(x, response, clusters={size: x.index[:size] for size in range(2, 40)}, **options)
    gs.sam(x.mask(np.eye(*x.shape, dtype=bool)), response, min_fold_change=1.2, **options)
    gs.set_score(x, response, {size: x.index[:size] for size in range(2, 40)}, **options)
    *study, places = along_a_genome(genes=333, samples=14)
    gs.cluster_score(*study, clusters=gs.regions(manifest=places), **options)
    gs.sam(*study, **options)  # Step-down counts, over several tiles.
    gs.sam(*make_study("survival", 5, 1030), permutations=3, backend="cuda")  # Sums with carries.
    gs.linkage(x, backend="cuda")
    few = np.arange(13) < 3  # Weights, a second null and the floor, on counts.
    counts = np.random.default_rng(0).poisson(2 ** (6 + x.to_numpy() * (1 + few) / 2))
    gs.cluster_score(counts, gs.TwoClass(few), **options)
    gs.sam(counts, gs.MultiClass(np.arange(13) % 3), resamples=2, **options)
    gs.sam(x, gs.Eigengene(), **options)
    with force_fused_kernels():
        gs.sam(*study, **options)
        gs.cluster_score(*make_study("quantitative", 333, 30), **options)


if __name__ == "__main__":
    # Without a pool every array is its own allocation, so that an overrun cannot hide in a neighbour.
    open_device().cp.cuda.set_allocator(None)
    permuter._LARGEST_TILE = 2**19
    # racecheck itself fails inside cuBLAS's float16 product. Our kernel after that product has no shared memory.
    if "racecheck" not in sys.argv:
        with mock.patch.object(search, "HALF_PRECISION_PAIRS", 5000), mock.patch.object(search, "MAX_COLUMN_COUNT", 0):
            gs.linkage(make_study("two_class", 131, 13)[0], backend="cuda")
    run_cases()
