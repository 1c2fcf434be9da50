"""Sets, regions and small p-values, each as a ratio within one run."""

import numpy as np
import pytest

import gpuscore as gs
from benchmarks.common import array_like_places, random_sets, seconds
from benchmarks.conftest import r_seconds, report
from benchmarks.studies import SEED

SETS = 'sets <- lapply(strsplit(readLines("sets.txt"), " "), as.integer)\n'
GSA = """ids <- as.character(seq_len(nrow(x))); sets <- lapply(sets, as.character)
took <- function(b) system.time(capture.output(
  GSA(x, y, sets, ids, resp.type = "Two class unpaired", nperms = b, minsize = 5)))[["elapsed"]]
cat((took(45) - took(5)) / 40)"""
CAMERA = 'cat(system.time(camera(x, sets, model.matrix(~ y), inter.gene.cor = NA))[["elapsed"]])'


@pytest.fixture(scope="module")
def with_sets(usual):
    """The sets, and the seconds of the whole call with 1,000 permutations."""
    sets = random_sets(usual.data.values.index, 5000)
    rows = (" ".join(gene.removeprefix("g") for gene in genes) for genes in sets.values())
    (usual.folder / "sets.txt").write_text("\n".join(rows) + "\n")
    ours = seconds(lambda: gs.set_score(usual.data, usual.two_classes, sets, backend="cpu"))
    report("claims", "`set_score` of 5,000 sets on the usual study, B = 1,000, seconds", "Figure", ours)
    return sets, ours


def test_gseapy(usual, with_sets):
    gseapy, (sets, ours), labels = pytest.importorskip("gseapy"), with_sets, usual.table["class"].tolist()
    options = {"permutation_type": "phenotype", "min_size": 5, "threads": 2, "outdir": None}
    few, more = (
        seconds(
            lambda b=count: gseapy.gsea(usual.data.values, sets, labels, permutation_num=b, **options), 1, warm=False
        )
        for count in (20, 120)
    )
    report(
        "claims", "Per permutation, times as fast as GSEApy", "Figure", (more - few) / 100 / (ours / 1000), least=100
    )


def test_gsa(usual, with_sets):
    peer = r_seconds("GSA", SETS + GSA, usual.data, usual.folder)
    report("claims", "Per permutation, times as fast as GSA", "Figure", peer / (with_sets[1] / 1000))


def test_camera(usual, with_sets):
    peer = r_seconds("limma", SETS + CAMERA, usual.data, usual.folder)
    report(
        "claims", "The whole call, times as fast as `camera` with estimated correlations", "Figure", peer / with_sets[1]
    )


def test_regions():
    study, places = gs.simulate(850_000, 100, seed=SEED), array_like_places(850_000)
    gs.cluster_score(study.data.values[:999], study.response, clusters=array_like_places(999), backend="cpu")
    alone = seconds(lambda: gs.sam(study.data, study.response, backend="cpu"), 2, warm=False)
    ours = seconds(lambda: gs.cluster_score(study.data, study.response, clusters=places, backend="cpu"), 2, warm=False)
    report("claims", "Regions on 850,000 × 100, B = 1,000, seconds", "Figure", ours)
    report("claims", "The same, times `sam`", "Figure", ours / alone, most=3)


@pytest.mark.parametrize("response", ["two_class", "quantitative"])
def test_small_p_values(response):
    study = gs.simulate(20_000, 100, modules=160, response=response, seed=SEED)
    runs = [gs.sam(study.data, study.response, backend="cpu").run["seconds"] for _ in range(6)]
    share = np.median([each["small p-values"] / sum(each.values()) for each in runs[1:]])
    row = f"Small p-values' share of `sam`, where 40% of the genes need them: {response.replace('_', ' ')}"
    report("claims", row, "Figure", share, most=0.2)
