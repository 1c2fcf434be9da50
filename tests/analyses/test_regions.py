"""Cluster scoring over regions of the genome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from tests.helpers import along_a_genome, assert_agrees, regions_result

X, RESPONSE, PLACES = along_a_genome()


def run(clusters, x=X):
    return gs.cluster_score(x, RESPONSE, clusters=clusters, permutations=200)


def test_the_forest_merges_the_most_correlated_neighbours_first():
    result, correlations = regions_result(), np.corrcoef(X)
    places = PLACES.reset_index(drop=True).sort_values(["chr", "pos"])
    runs = ((places["pos"].diff() > 500) | (places["chr"] != places["chr"].shift())).cumsum()
    wanted = set()
    for genes in places.groupby(runs).groups.values():
        clusters = [(gene,) for gene in genes]
        while len(clusters) > 1:
            best = np.argmax([correlations[np.ix_(a, b)].mean() for a, b in zip(clusters, clusters[1:], strict=False)])  # noqa: RUF007
            clusters[best : best + 2] = [clusters[best] + clusters[best + 1]]
            wanted.add(frozenset(clusters[best]))
    assert {frozenset(result.grouping.members(node)) for node in range(len(X), len(result.nodes))} == wanted


def test_the_table_and_the_bed_file(tmp_path):
    result = gs.load(regions_result().save(tmp_path / "out", export=["bed"]))
    regions = result.regions()
    assert sorted(regions["size"][:2]) == [20, 20] and regions["score"][:2].prod() < 0
    for name, region in regions.iterrows():
        genes = result.genes.loc[region["genes"]]
        assert PLACES["pos"][genes.index[[0, -1]]].tolist() == [region["start"], region["end"]]
        assert_allclose(
            region[["effect", "true_discoveries"]].tolist(), [genes["effect"].mean(), result.true_discoveries(genes)]
        )
        assert result.members(name).index.tolist() == region["genes"] and region["q_value"] <= 0.05
    bed = pd.read_csv(tmp_path / "out/regions.bed", sep="\t", header=None)
    ordered = regions.sort_values(["chromosome", "start"])
    assert (
        bed[[0, 1, 2]].to_numpy().tolist() == ordered.assign(start=ordered["start"] - 1).iloc[:, :3].to_numpy().tolist()
    )
    assert bed[4].between(130, 1000).all() and bed.shape[1] == 6 and result.regions(0).empty


def test_the_rate_counts_regions():
    """Long true regions must not pay for short false ones."""
    rng, y, shares = np.random.default_rng(0), np.arange(20) % 2, []
    changed = np.arange(1500) < 500
    position = 100 * np.arange(1500) + 1000 * np.where(changed, np.arange(1500) // 50, np.arange(1500) // 2)
    for seed in range(25):
        x = (
            rng.normal(size=(1500, 20))
            + rng.normal(size=(750, 20)).repeat(2, axis=0) * ~changed[:, None]
            + 2 * np.outer(changed, y)
        )
        result = gs.cluster_score(
            x, gs.TwoClass(y), clusters=gs.regions([1] * 1500, position), permutations=100, seed=seed, deltas=[1]
        )
        is_true = np.array([changed[genes].any() for genes in result.regions(0.1)["genes"]])
        assert is_true.sum() >= 10
        shares.append(1 - is_true.mean())
    assert np.mean(shares) <= 0.13


@pytest.mark.parametrize(
    ("design", "name"), [("two_class", "cuda"), ("survival", "cpu"), ("paired", "cpu"), ("multi_class", "cpu")]
)
def test_backends_agree(design, name, request):
    if name == "cuda":
        request.getfixturevalue("cupy")
    x, response, places = along_a_genome(design, 400, 20)
    results = {}

    def on(backend):
        clusters = gs.regions(places["chr"], places["pos"])
        result = gs.cluster_score(x, response, clusters=clusters, permutations=40, seed=1, backend=backend)
        results.setdefault(backend, result)
        return result

    assert_agrees(on, name)
    assert_allclose(results[name].places["q_link"], results["numpy"].places["q_link"], rtol=0.05)


def illumina(table):
    heading = "Illumina, Inc.,,,,\n[Heading],,,,\nDescriptor File Name,a.bpm,,,\n[Assay],,,,\n"
    columns = {"Name": table.index, "AddressA_ID": 5, "CHR": table["chr"], "MAPINFO": table["pos"]}
    return (
        heading
        + pd.DataFrame(columns).rename_axis("IlmnID").to_csv()
        + "[Controls],,,,\n2163,STAINING,Red,DNP (20K),\n"
    )


MANIFESTS = {
    "manifest.csv": illumina,
    "probes.bed": lambda t: (
        "track name=a\n"
        + t.assign(pos=t["pos"] - 1, end=t["pos"], name=t.index).to_csv(sep="\t", header=False, index=False)
    ),
    "titled.bed": lambda t: pd.DataFrame(
        {"#chrom": t["chr"], "start": t["pos"] - 1, "end": t["pos"], "name": t.index}
    ).to_csv(sep="\t", index=False),
    "sesame.tsv": lambda t: pd.DataFrame({"CpG_chrm": t["chr"], "CpG_beg": t["pos"] - 1, "probeID": t.index}).to_csv(
        sep="\t", index=False
    ),
    "r.txt": lambda t: t.to_csv(sep="\t", index_label=False),
}


@pytest.mark.parametrize("source", [*MANIFESTS, "annotations", "series", "frame"])
def test_places_may_come_from_anywhere(source, tmp_path):
    x, shuffled = X, pd.concat([PLACES, PLACES[:5].rename(index="other{}".format)]).sample(frac=1, random_state=0)
    if source in MANIFESTS:
        (tmp_path / source).write_text(MANIFESTS[source](shuffled))
        clusters = gs.regions(manifest=tmp_path / source)
    elif source == "annotations":
        PLACES.join(X).to_csv(tmp_path / "x.csv")
        x, clusters = gs.read(tmp_path / "x.csv"), gs.regions()
    else:
        clusters = (
            gs.regions(shuffled["chr"], shuffled["pos"])
            if source == "series"
            else gs.regions(manifest=shuffled.reset_index())
        )
    pd.testing.assert_frame_equal(run(clusters, x).regions(), regions_result().regions())


def test_probes_without_a_place_are_scored_alone():
    places = PLACES.astype(object)
    places.iloc[:3, 0], places.iloc[3:5, 1] = [None, "0", "*"], np.nan
    result = run(gs.regions(places["chr"], places["pos"]))
    assert "Scored 5 probes without a place" in str(result) and result.genes["cluster"][:5].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (gs.regions, "annotation has no columns for the chromosome"),
        (lambda: gs.regions([1, 1], [5, 6]), "2 values, but the matrix has 400"),
        (lambda: gs.regions(PLACES["chr"], PLACES["pos"] / 3), "whole numbers of bases"),
        (lambda: gs.regions(PLACES["chr"], PLACES["pos"], max_gap=5), "within 5 bases"),
        (lambda: gs.regions(manifest=PLACES.rename(index="cg{}".format)), "Only 0 of the matrix's 400 ids"),
        (lambda: gs.regions(PLACES), "A whole table goes in manifest="),
    ],
)
def test_bad_places_are_refused(make, message):
    with pytest.raises(gs.InputError, match=message):
        run(make())


def test_a_long_run_of_noise_is_not_broken_into_findings():
    """Scores without a sign make one stretch of a whole permuted run."""
    places, three = gs.regions([1] * 600, 100 * np.arange(600)), gs.MultiClass(np.arange(24) % 3)
    noises = np.random.default_rng(0).normal(size=(10, 600, 24))
    assert sum(len(gs.cluster_score(x, three, clusters=places, permutations=100).regions()) for x in noises) <= 2
