"""The clusters that a caller may give, winners and modules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import gpuscore as gs
from tests.helpers import DESIGNS, make_study

X, RESPONSE = make_study("two_class", genes=300, samples=30)


def scored(clusters, x=X, response=RESPONSE):
    return gs.cluster_score(x, response, clusters=clusters, permutations=200, backend="numpy")


@pytest.fixture(scope="module")
def result():
    return scored(None)


def test_a_tree_is_reused_in_any_gene_order_and_pruned(result):
    pd.testing.assert_frame_equal(scored(result.tree).genes, result.genes)
    pd.testing.assert_frame_equal(scored(hierarchy.linkage(X, "average", "correlation")).genes, result.genes)
    assert_allclose(scored(result.tree, X[::-1]).genes["q_value"][::-1], result.genes["q_value"])
    flat = X.copy()
    flat.iloc[::7] = 1.0
    pruned = scored(result.tree, flat).tree
    kept = X.index.isin(pruned.ids)
    assert_array_equal(kept, np.arange(300) % 7 > 0)
    whole = hierarchy.cophenet(result.tree.linkage)[np.outer(kept, kept)[np.triu_indices(300, 1)]]
    assert_array_equal(hierarchy.cophenet(pruned.linkage), whole)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_trees_clusters_as_sets_give_the_same_result(design):
    x, response = make_study(design, genes=80)
    by_tree = scored(None, x, response)
    by_sets = scored({node: by_tree.members(node).index for node in range(80, 159)}, x, response)
    pd.testing.assert_frame_equal(by_sets.genes.drop(columns="cluster_name"), by_tree.genes)
    pd.testing.assert_frame_equal(by_sets.modules(0.3).drop(columns="name"), by_tree.modules(0.3))


def test_labels_in_every_form():
    labels = pd.DataFrame({"k3": np.arange(300) % 3, "wgcna": ["blue"] * 100 + ["red"] * 100 + [None] * 100}, X.index)
    result = scored(labels)
    assert result.nodes["name"][300:].tolist() == ["k3: 0", "k3: 1", "k3: 2", "wgcna: blue", "wgcna: red"]
    assert result.members("wgcna: red").index.equals(X.index[100:200])
    pd.testing.assert_frame_equal(scored(labels.sample(frac=1, random_state=0)).genes, result.genes)
    single = scored(labels["k3"].rename("cluster")).genes
    for form in (labels["k3"].to_numpy(), labels["k3"].tolist(), labels[["k3"]].to_numpy()):
        pd.testing.assert_frame_equal(scored(form).genes, single)


def test_unknown_ids_are_counted_and_a_tie_goes_to_the_earlier_set():
    changed = gs.simulate(300, 30, modules=2).truth.query("module == 0").index.tolist()
    result = scored({"first": [*changed, "nowhere", changed[0]], "twin": changed, "tiny": ["g1"], "rest": X.index[:99]})
    assert "lacks 1 of the clusters'" in str(result) and "Left out 1 set" in str(result)
    assert result.modules()["name"].iloc[0] == "first"
    assert "twin" not in result.clusters["name"].tolist()
    assert len(result.members("first")) == len(changed)


def test_a_repeated_gene_id_joins_its_sets_with_every_row():
    result = scored({"set": ["g1", "g3"]}, X.rename({"g2": "g1"}))
    assert result.members("set").index.tolist() == ["g1", "g1", "g3"]


@pytest.mark.parametrize("fdr", [0.05, 0.5])
def test_modules_follow_their_definition(result, fdr):
    members = {node: set(result.members(node).index) for node in result.clusters.index}
    called, groups = result.clusters.query("q_value <= @fdr"), {}
    for gene, winner, score in result.significant(fdr)[["cluster", "score"]].itertuples():
        same_sign = called.index[called["score"] * score > 0]
        held = members[winner] if winner in same_sign else {gene}
        if homes := [node for node in same_sign if held <= members[node]]:
            groups.setdefault(max(homes, key=lambda node: len(members[node])), []).append(gene)
    wanted = {node: genes for node, genes in groups.items() if len(genes) > 1}
    assert wanted and result.modules(fdr)["genes"].to_dict() == wanted


def test_calls(result):
    called = result.significant()
    assert set(called.index) == set(result.genes.query("q_value <= 0.05").index)
    assert called["evidence"].is_monotonic_decreasing
    for row in result.delta_table.iloc[[5, 20, 40]].itertuples():
        assert len(result.significant(delta=row.delta)) == row.called
    assert result.modules(0).empty and "Best candidates" in result.summary(0)
