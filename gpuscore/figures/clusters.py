"""Figures of cluster scoring: the tree, the genome, and the scores of the nodes."""

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, check_number
from gpuscore.figures.chart import DOWN, INK, UP, Axis, Chart, Marks, calls, cloud, diagonal, lines, points, require
from gpuscore.figures.labels import labels
from gpuscore.figures.scores import gene_marks, keys
from gpuscore.inference.s0 import s0_by_size
from gpuscore.model.tree import TreeNodes
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.regions import RegionResult

_MOST_WINNERS = 500
_SIZE = Axis("Genes in the cluster", log=True)


def _clustered(result: ClusterResult, figure: str) -> ClusterResult:
    return require(result, ClusterResult, figure, "cluster_score")


def dendrogram(result: ClusterResult, *, delta: float | None = None, branches: int = 200) -> Chart:
    """The tree, with the 500 strongest winners as rings and the called clusters as dots on a bar over their genes.

    Only the `branches` largest merges are drawn. A wedge stands for each subtree below them. With `delta`, the
    called clusters are the winners beyond that Δ's cuts.
    """
    if (tree := _clustered(result, "dendrogram").tree) is None:
        raise InputError("This result scored sets or regions, and has no tree to draw.")
    check_number("branches", branches, 1, whole=True)
    nodes = result.grouping
    assert isinstance(nodes, TreeNodes)
    left = nodes.first_leaves()
    x, y = left + nodes.sizes / 2, np.concatenate([np.zeros(nodes.genes), tree.linkage[:, 2]])
    winners = result.clusters.index.to_numpy()
    scores, q_values = result.clusters[["score", "q_value"]].to_numpy().T
    if delta is not None:
        q_values = np.where(np.isin(winners, result.significant(delta=delta)["cluster"].to_numpy(dtype=int)), 0, np.nan)
    strongest = winners[np.argsort(-np.abs(scores))[:_MOST_WINNERS]]
    called, wide = (
        calls(x[winners], y[winners], q_values, scores, keys(result), 5.5),
        nodes.sizes[winners] > max(1, nodes.genes / 200),
    )
    for colour, rows in ((DOWN, wide & (scores < 0)), (UP, wide & (scores >= 0))):
        ends = left[winners[rows], None] + nodes.sizes[winners[rows], None] * [0, 1]
        called.append(lines(ends, y[winners[rows], None], colour, 1.6, since=q_values[rows]))
    return Chart(
        "Dendrogram" if delta is None else f"Beyond Δ = {delta:.3g}",
        "The largest branches of the gene tree. Coloured clusters are called. A winner is the best-scoring cluster "
        "of at least one gene.",
        Axis(f"{nodes.genes:,} genes, in the tree's order", (-0.01 * nodes.genes, 1.01 * nodes.genes), ([], [])),
        Axis(f"1 − {tree.metric}" if tree.metric else "Height"),
        [
            *_branches(tree.linkage, nodes.sizes, x, y, branches),
            points("rings", x[strongest], y[strongest], "#666666", 3, key="winner"),
            *(called if delta is None else [each.at(0) for each in called]),
        ],
        wide=True,
    )


def _branches(linkage: Floats, sizes: Ints, x: Floats, y: Floats, branches: int) -> list[Marks]:
    """A parent is larger than its children, so the largest merges are a tree themselves."""
    rows = np.argsort(-linkage[:, 3])[:branches]
    merges, children = rows + len(linkage) + 1, linkage[rows, :2].astype(int)
    heights = y[np.column_stack([children[:, 0], merges, merges, children[:, 1]])]
    below = np.setdiff1d(children, merges)
    below = below[sizes[below] > 1]
    return [
        Marks("areas", x[below, None] + sizes[below, None] * [0, -0.5, 0.5], y[below, None] * [1, 0, 0], "#DDDDDD"),
        Marks("lines", x[children[:, [0, 0, 1, 1]]], heights, "#777777", 0.5),
    ]


def genome(result: RegionResult) -> Chart:
    """Every probe's score along the chromosomes, with those in called regions coloured."""
    places = require(result, RegionResult, "genome", "cluster_score with regions").places
    spans = places.groupby("chromosome", observed=True)["position"].agg(["min", "max"])
    lengths = (spans["max"] - spans["min"] + 1).to_numpy()
    starts = np.cumsum(lengths + 0.01 * lengths.sum()) - lengths
    x = places["position"].to_numpy() + (starts - spans["min"]).reindex(places["chromosome"].array).to_numpy()
    scores, q_links = result.nodes["score"].to_numpy()[places.index], places["q_link"].to_numpy()
    named = lengths > 0.01 * lengths.sum()
    ticks = (starts + lengths / 2)[named].tolist(), labels((name.removeprefix("chr") for name in spans.index[named]), 8)
    return Chart(
        "Along the genome",
        "Each probe's own score. Coloured probes lie in a called region.",
        Axis("Chromosome", ticks=ticks),
        Axis("Score"),
        [cloud(x, scores), *calls(x, scores, np.fmin(q_links, np.roll(q_links, 1)), scores, keys(result))],
        wide=True,
    )


def se_by_size(result: ClusterResult) -> Chart:
    """Every node's s against its size, and the s0 for each size."""
    sizes, se = (_clustered(result, "se_by_size").nodes[name].to_numpy() for name in ("size", "se"))
    steps = np.flatnonzero(np.bincount(sizes))
    s0 = s0_by_size(se, sizes, result.run["settings"]["s0_quantile"])(steps)
    is_corner = (np.diff(s0, prepend=np.nan) != 0) | (np.diff(s0, append=np.nan) != 0)
    return Chart(
        "Noise by cluster size",
        "Averages vary less than genes, so s0, which is added to each standard error, depends on the size.",
        _SIZE,
        Axis("Standard error s"),
        [cloud(sizes, se, log=True), lines(steps[is_corner], s0[is_corner], INK, 1.2, key="s0")],
    )


def score_by_size(result: ClusterResult) -> Chart:
    """Every node's score against its size, with the called clusters."""
    nodes = _clustered(result, "score_by_size").nodes
    sizes, scores, q_values = result.clusters[["size", "score", "q_value"]].to_numpy().T
    marks = [cloud(nodes["size"].to_numpy(), nodes["score"].to_numpy(), log=True)]
    marks += calls(sizes, scores, q_values, scores, keys(result), 4.5, log=True)
    caption = "Every gene and cluster that was scored. Coloured winners are called."
    return Chart("Score by cluster size", caption, _SIZE, Axis("Score"), marks)


def cluster_vs_gene(result: ClusterResult) -> Chart:
    """The score of each gene's winner against the gene's own."""
    own, winning = _clustered(result, "cluster_vs_gene").genes[["score", "cluster_score"]].to_numpy().T
    return Chart(
        "Cluster against gene",
        "Genes off the diagonal have a cluster that beats them.",
        Axis("The gene's own score"),
        Axis("Its winning cluster's score"),
        [diagonal(own, winning), *gene_marks(result, own, winning)],
    )
