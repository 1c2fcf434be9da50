"""Coordinates keep their convention and their ends, from the reader to the BED export."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from tests.tables import before, tsv, write

ROWS, LABELS = np.arange(60), np.arange(12) % 2
IDS = pd.Index([f"cg{row:08}" for row in ROWS], name="id")
X = pd.DataFrame(
    np.random.default_rng(0).normal(size=(60, 12)) + 9 * np.outer(ROWS // 10 == 2, LABELS), IDS
).add_prefix("s")
#: 0-based intervals of 800 bases, 100 apart, in runs of 10. The third run changes.
STARTS = 50_000 * (ROWS // 10) + 900 * (ROWS % 10)
ENDS = STARTS + 800
BED = before(X, chr="chr1", start=STARTS, end=ENDS, name=IDS)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score_regions(x, regions):
    return gs.cluster_score(x, gs.TwoClass(LABELS), clusters=regions, permutations=200, backend="numpy")


def from_bed_columns(dtype="str"):
    data = gs.read(write("x.bed", tsv(BED, index=False)))
    return data, gs.regions(data.genes["chr"], data.genes["start"].astype(dtype))


EPIC = pd.DataFrame({"CHR": 1, "MAPINFO": STARTS + 7, "CHR_hg38": "chr1", "Start_hg38": STARTS, "End_hg38": ENDS}, IDS)
SOURCES = {
    "BED matrix": lambda: (gs.read(write("x.bed", tsv(BED, index=False))), gs.regions()),
    "BED header": lambda: (gs.read(write("x.txt", "#" + tsv(BED, index=False))), gs.regions("chr", "start")),
    "BED without ids": lambda: (gs.read(write("x.bed", tsv(BED.drop(columns="name"), index=False))), gs.regions()),
    "BED columns as Series": from_bed_columns,
    "BED columns as integers": lambda: from_bed_columns(int),
    "BED with stop": lambda: (gs.read(write("x.bed", tsv(BED, index=False).replace("end", "stop"))), gs.regions()),
    "BioMart": lambda: (
        gs.read(write("x.txt", before(X, chromosome_name=1, start_position=STARTS + 1, end_position=ENDS))),
        gs.regions(),
    ),
    "EPIC, chromosome by build": lambda: (X, gs.regions(position="Start_hg38", manifest=EPIC.assign(CHR=2))),
    "BED manifest": lambda: (X, gs.regions(manifest=write("p.bed", tsv(BED.iloc[:, :4], index=False, header=False)))),
    "1-based table": lambda: (gs.read(write("x.txt", BED.assign(start=STARTS + 1))), gs.regions()),
    "zero_based": lambda: (gs.read(write("x.txt", BED)), gs.regions(zero_based=True)),
    "EPIC": lambda: (X, gs.regions("CHR_hg38", "Start_hg38", manifest=write("epic.csv", EPIC.to_csv()))),
    "EPICv2 ids": lambda: (X.add_suffix("_TC21", axis=0), gs.regions("CHR_hg38", "Start_hg38", manifest=EPIC)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_exported_region_covers_its_intervals(source):
    result = gs.load(score_regions(*SOURCES[source]()).save("out", export=["bed"]))
    assert result.regions().iloc[0][["start", "end"]].tolist() == [STARTS[20] + 1, ENDS[29]]
    assert f"1\t{STARTS[20]}\t{ENDS[29]}\t" in Path("out/regions.bed").read_text()


@pytest.mark.parametrize("ids", [IDS, IDS[::2].repeat(2), None], ids=["distinct", "repeated", "none"])
def test_probes_at_one_position_score_alike_in_any_row_order(ids):
    def compute_evidence(order):
        x = X.to_numpy()[order] if ids is None else X.set_axis(ids).iloc[order]
        return score_regions(x, gs.regions([1] * 60, (100 * (ROWS // 2))[order])).genes["evidence"].to_numpy()[order]

    np.testing.assert_allclose(compute_evidence(ROWS[::-1]), compute_evidence(ROWS))


def test_manifest_mismatch_shows_the_manifests_ids():
    with pytest.raises(gs.InputError, match="positions like 'cg00000000'"):
        score_regions(X.add_prefix("other", axis=0), gs.regions(manifest=write("epic.csv", EPIC.to_csv())))


def test_tree_is_pruned_to_the_genes_of_the_matrix():
    tree, constant = score_regions(X, None).tree, X.copy()
    constant.iloc[::7] = 1.0
    actual, expected = score_regions(X.drop(IDS[::7]), tree), score_regions(constant, tree)
    np.testing.assert_array_equal(actual.tree.linkage, expected.tree.linkage)
    assert "Pruned 9 of the tree's 60 leaves" in str(actual)
