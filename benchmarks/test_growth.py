"""How time and memory grow with the genes, the samples and the permutations."""

from functools import partial

import numpy as np
import pytest

import gpuscore as gs
from benchmarks.common import seconds
from benchmarks.conftest import in_fresh_process, report
from benchmarks.studies import SEED

ANALYSES = pytest.mark.parametrize("analysis", ["cluster_score", "sam"])


def module_tree(study):
    """A balanced tree over the modules, where the real one would take long to build."""
    genes = len(study.truth)
    children = np.concatenate([np.argsort(study.truth["module"]), np.arange(genes, 2 * genes - 2)]).reshape(-1, 2)
    sizes = [1] * genes
    for a, b in children.tolist():
        sizes.append(sizes[a] + sizes[b])
    return np.column_stack([children, np.arange(genes - 1.0), sizes[genes:]])


def call(analysis, genes=20_000, samples=100, permutations=10_000, **options):
    study = gs.simulate(genes, samples, seed=SEED)
    options |= {"clusters": module_tree(study)} if analysis == "cluster_score" else {}
    return partial(
        getattr(gs, analysis), study.data, study.response, permutations=permutations, backend="cpu", **options
    )


@ANALYSES
def test_time(analysis):
    base, longer = seconds(call(analysis), 7), seconds(call(analysis, permutations=100_000))
    for row, ratio, most in (
        ("Genes: 20,000 to 200,000", seconds(call(analysis, genes=200_000)) / base, 12),
        ("Samples: 100 to 1,000", seconds(call(analysis, samples=1000)) / base, 12),
        ("Permutations: 10,000 to 100,000", longer / base, 12),
        ("Permutations: 100,000 to 1,000,000", seconds(call(analysis, permutations=10**6), 1, warm=False) / longer, 12),
    ):
        report("growth", row, f"`{analysis}`", ratio, most=most)


@pytest.mark.parametrize("permutations", [10_000, 100_000, 1_000_000])
def test_peak_memory(permutations):
    call = f"gs.cluster_score(study.data, study.response, permutations={permutations}, backend='cpu')"
    peak = in_fresh_process("study = gs.simulate(20_000, 100)", call)[1]
    report("memory", f"`cluster_score` on the usual study, B = {permutations:,}", "MB", peak, most=600)


@pytest.mark.parametrize("megabytes", [500, 700])
def test_budget(megabytes):
    """The growth of the process's peak, from just before the call."""
    setup = (
        "from benchmarks.test_growth import call\n"
        "call('cluster_score', 2000, 50)()\n"
        f"run = call('cluster_score', 200_000, 50, 1000, memory={megabytes}e6)\n"
        "open('/proc/self/clear_refs', 'w').write('5')"
    )
    before, after = (in_fresh_process(setup, line)[1] for line in ("pass", "run()"))
    row = f"What `cluster_score` adds on 200,000 × 50 with `memory={megabytes}e6`"
    report("memory", row, "MB", after - before, most=1.2 * megabytes)


def test_cat_on_500000_genes():
    call = "gs.cat_score(study.data, study.response, permutations=50, backend='cpu')"
    peak = in_fresh_process("study = gs.simulate(500_000, 100)", call)[1]
    report("memory", "`cat_score` on 500,000 × 100", "MB", peak, most=3000)
