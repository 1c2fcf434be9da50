"""Each peer's time per permutation over ours. The slow ones get few permutations, and their start-up is left out."""

import numpy as np
import pytest

from benchmarks.common import seconds, widestats_call
from benchmarks.conftest import r_seconds, report

B = 10_000
#: The seconds that `count` more permutations take in the R function `run`.
EXTRA = """
took <- function(b) system.time(capture.output(invisible(run(b))))[["elapsed"]]
cat(took({least} + {count}) - took({least}))
"""
SAMR = 'run <- function(b) samr(list(x = x, y = y, logged2 = TRUE), resp.type = "Two class unpaired", nperms = b)'
MULTTEST = 'run <- function(b) mt.maxT(x, y - 1, test = "t.equalvar", B = b)'
ST = 'cat(system.time(shrinkcat.stat(t(x), y, verbose = FALSE))[["elapsed"]])'


def compare(name, study, per_permutation, least=None, table="slow peers"):
    report(table, name, study.shape, per_permutation / (study.seconds("sam", B) / B), least=least)


def test_widestats(full_size):
    count = 1000 if full_size.large else B
    call = widestats_call(pytest.importorskip("widestats"), full_size.data, count, "cpu")
    peer, least = seconds(call, 1, warm=not full_size.large) / count, 10 if full_size.shape == "wide" else 50
    compare("`sam` against widestats' `ttest_perm`", full_size, peer, least, "peers")


def test_samr(full_size, tmp_path):
    count = 20 if full_size.large else 100
    peer = r_seconds("samr", SAMR + EXTRA.format(least=5, count=count), full_size.data, tmp_path)
    compare("`sam` against samr", full_size, peer / count, 500)


def test_multtest(full_size, tmp_path):
    count = 50 if full_size.large else 500
    peer = r_seconds("multtest", MULTTEST + EXTRA.format(least=5, count=count), full_size.data, tmp_path)
    compare("`sam` against multtest's `mt.maxT`", full_size, peer / count)


def test_scipy(full_size):
    stats, x = pytest.importorskip("scipy.stats"), full_size.data.values.to_numpy()
    treated, count = (full_size.table["class"] == "treated").to_numpy(), 20 if full_size.large else 200

    def t(first, second, axis):
        spread = np.sqrt(first.var(axis, ddof=1) + second.var(axis, ddof=1))
        return (first.mean(axis) - second.mean(axis)) / spread

    options = {"n_resamples": count, "batch": 2 if full_size.large else 10, "axis": -1, "vectorized": True}
    peer = seconds(lambda: stats.permutation_test((x[:, treated], x[:, ~treated]), t, **options), 1, warm=False)
    compare("`sam` against SciPy's `permutation_test`", full_size, peer / count)


def test_st(full_size, tmp_path, timed):
    """A refit's time is the whole call's over their number."""
    alone, count = timed(full_size.call("cat_score", "two classes", permutations=0), full_size.large), full_size.refits
    whole = seconds(full_size.call("cat_score", "two classes", permutations=count), 1, warm=False)
    each = (whole - alone) / count
    peer = r_seconds("st", ST, full_size.data, tmp_path)
    report("peers", "cat scores against st's `shrinkcat.stat`", full_size.shape, peer / alone, least=5)
    report(
        "peers",
        "Each refit of cat against the same",
        full_size.shape,
        peer / each,
        least=50 if full_size.large else 500,
    )
