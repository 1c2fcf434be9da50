"""SAMseq and pattern discovery beside samr, on 5,000 genes × 60 samples."""

from dataclasses import replace

import numpy as np
import pytest

import gpuscore as gs
from benchmarks.common import seconds
from benchmarks.conftest import r_seconds, report
from benchmarks.studies import SEED
from benchmarks.test_peers import EXTRA

SEQ = ', assay.type = "seq", nresamp = 20, nresamp.perm = 20'
PLACES = np.arange(60)
#: Our response; and in R, what the data gain, the kind of response, and how many permutations are timed.
CASES = {
    "SAMseq, two classes": (gs.TwoClass(PLACES % 2), "y = 1 + 0:59 %% 2", f'"Two class unpaired"{SEQ}', 100),
    "SAMseq, three classes": (gs.MultiClass(PLACES % 3), "y = 1 + 0:59 %% 3", f'"Multiclass"{SEQ}', 100),
    "SAMseq, survival": (
        gs.Survival(1 + PLACES, PLACES % 3 > 0),
        "y = 1:60, censoring.status = 1 * (0:59 %% 3 > 0)",
        f'"Survival"{SEQ}',
        20,
    ),
    "Pattern discovery": (gs.Eigengene(), "eigengene.number = 1", '"Pattern discovery"', 100),
}


@pytest.mark.parametrize("name", CASES)
def test_beside_samr(name, tmp_path):
    (response, fields, kind, count), data, options = CASES[name], gs.simulate(5000, 60, seed=SEED).data, {}
    if name.startswith("SAMseq"):
        x, options = data.values - data.values.to_numpy().mean(), {"resamples": 20}
        data = replace(data, values=0 * x + np.random.default_rng(SEED).poisson(2 ** (x + 6)))
    ours = seconds(lambda: gs.sam(data, response, backend="cpu", **options), 1)
    script = f"run <- function(b) samr(list(x = x, {fields}, logged2 = TRUE), resp.type = {kind}, nperms = b)"
    peer = r_seconds("samr", script + EXTRA.format(least=2, count=count), data, tmp_path)
    report("samr", name, "Seconds, B = 1,000", ours)
    report("samr", name, "Per permutation, times as fast as samr", peer / count / (ours / 1000), least=100)
