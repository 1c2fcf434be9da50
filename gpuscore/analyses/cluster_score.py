"""Cluster scoring."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, to_host
from gpuscore._util.errors import check_number
from gpuscore.analyses import stages
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.analyses.tables import Findings, result_fields
from gpuscore.backends.base import Context, Job
from gpuscore.clusters.average_linkage import average_linkage
from gpuscore.clusters.coordinates import Regions, in_genome_order, locate
from gpuscore.clusters.forest import forest
from gpuscore.clusters.given_sets import match_sets
from gpuscore.clusters.given_tree import fit_tree, is_tree
from gpuscore.inference.evidence import Evidence, weigh_evidence
from gpuscore.inference.rates import QValues, Rates
from gpuscore.inference.s0 import s0_by_size
from gpuscore.inference.stretches import Stretches, link_q_values, links
from gpuscore.model.grouping import Grouping
from gpuscore.model.options import Options
from gpuscore.model.responses import Response
from gpuscore.model.tree import Tree, TreeNodes
from gpuscore.permute.nulls import Nulls
from gpuscore.permute.run import permute_few
from gpuscore.prepare.prepared import Prepared, prepare
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.columns import in_reported_units
from gpuscore.results.regions import RegionResult


@with_shared_options
def cluster_score(
    x: Any,
    response: Response,
    *,
    clusters: Any = None,
    s0_quantile: float = 0.5,
    statistic: Callable[..., Any] | None = None,
    ranks: bool = False,
    **shared: Unpack[SharedOptions],
) -> ClusterResult:
    """Score every gene and every cluster of genes against a response, with permutation error rates.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    response : Response
        A `TwoClass`, `MultiClass`, `Quantitative`, `Survival`, `OneClass`, `Paired` or `Model`.
    clusters : Tree, ndarray, mapping, DataFrame or Regions, optional
        A `Tree`, a SciPy linkage matrix over all rows, a mapping from names to gene ids, labels (one column per
        clustering), or what `regions` returns. By default, average linkage on correlation.
    s0_quantile : float
        s0 is this quantile of s among clusters of similar size.
    statistic : callable, optional
        A custom score, ``f(profile, y) -> (r, s)``, which Numba compiles.
    ranks : bool
        Whether to score each profile's ranks (Wilcoxon's tests, rank regression).

    Returns
    -------
    ClusterResult
        The tables of genes and clusters. With `regions`, a `RegionResult`.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.cluster_score(study.data, study.response, permutations=100)
    >>> bool(study.truth["changed"][result.significant(fdr=0.05).index].mean() > 0.9)
    True
    """
    options = Options.of(**shared, statistic=statistic, ranks=ranks)
    check_number("s0_quantile", s0_quantile, 0, 1)
    plan = stages.plan(x, response, options)
    located = locate(clusters, plan.study.matrix) if isinstance(clusters, Regions) else None
    with plan.opened(clusters=True, tree=clusters is None) as context:
        prepared, xp = prepare(plan.study, context), context.backend.xp
        with context.progress.timed("clusters"):
            grouped = (
                _group(prepared, clusters, context)
                if located is None
                else _runs(prepared, located, clusters.max_gap, context)
            )
        observed = stages.observe(plan, prepared, context, grouping := grouped.nodes, xp=xp)
        with context.progress.timed("observed"):
            s0_of = s0_by_size(observed.measured.se, grouping.sizes, s0_quantile)
            scored = observed.measured.scored(s0_of(move(grouping.sizes, xp)))
            found = weigh_evidence(scored, s0_of, grouping, context.backend)
        scores, winning, scorer = scored.scores, scored.scores[found.winner], scored.measured.statistic
        job, nulls = scored.job(grouping, found.evidence, winning), plan.nulls(context, scorer)
        alone = stages.rates_alone(scored, grouping.genes, nulls, context)
        bounds, settings = stages.bound(observed, nulls, context), {"s0_quantile": s0_quantile, **grouped.settings}
        of_regions = grouped.runs and _of_regions(grouped.runs, job, found.signed_support(scores), nulls, context)
        rates, exploration = stages.infer(job, scores, winning, nulls, context)
        by_gene = {"score": to_host(scores[: grouping.genes].copy()), "p_value": stages.p_values(job, rates, context)}
        with context.progress.timed("tables"):
            genes, nodes, winners = _columns(observed, scores, s0_of, found, rates, alone, context)
            findings = Findings(
                "cluster_score", settings, by_gene | genes, scorer, rates, exploration, grouped.notes, bounds
            )
            observed = observed._replace(measured=observed.measured.part(slice(grouping.genes)).to_host())
            return (RegionResult if of_regions else ClusterResult)(
                **result_fields(observed, findings, context),
                clusters=in_reported_units(winners, scorer, pd.Index(to_host(found.nodes), name="cluster")),
                nodes=in_reported_units(nodes, scorer, pd.RangeIndex(len(scores), name="node")),
                tree=grouped.tree,
                set_members=grouping.set_members,
                **of_regions or {},
            )


class _Runs(NamedTuple):
    places: pd.DataFrame
    joins: Bools
    merges: Floats


class _Grouped(NamedTuple):
    nodes: Grouping
    notes: list[str]
    settings: dict[str, Any]
    tree: Tree | None = None
    runs: _Runs | None = None


def _group(prepared: Prepared, clusters: Any, context: Context) -> _Grouped:
    matrix, kept = prepared.study.matrix, prepared.kept
    if clusters is None:
        tree = context.options.memo.get("tree", lambda: _tree_key(prepared), lambda: _build_tree(prepared, context))
    elif is_tree(clusters, len(matrix.ids)):
        tree = fit_tree(clusters, matrix.ids, kept)
        if isinstance(clusters, Tree) and (pruned_count := len(clusters.ids) - len(tree.ids)):
            note = f"Pruned {pruned_count:,} of the tree's {len(clusters.ids):,} leaves: absent or excluded genes."
            return _Grouped(TreeNodes(tree.linkage), [note], {}, tree)
    else:
        matched = match_sets(clusters, matrix, kept)
        return _Grouped(matched.nodes, matched.notes, {})
    return _Grouped(TreeNodes(move(tree.linkage, context.backend.xp)), [], {}, tree)


def _runs(prepared: Prepared, located: pd.DataFrame, max_gap: float, context: Context) -> _Grouped:
    design, values = prepared.study.design, prepared.get_host_units()
    places, joins, notes = in_genome_order(located, prepared.kept, max_gap)

    def rows_of(genes: Ints) -> Floats:
        return design.residuals(values.take(genes, axis=0))

    merges = forest(rows_of, places.index.to_numpy(), joins, len(values), context.backend)
    nodes = TreeNodes(move(merges, context.backend.xp), len(values), by_place=True)
    return _Grouped(nodes, notes, {"max_gap": max_gap}, runs=_Runs(places, joins, merges))


def _of_regions(runs: _Runs, job: Job, values: Array, nulls: Nulls, context: Context) -> dict[str, Any]:
    """The fields that a `RegionResult` adds."""
    nodes = runs.places.index.to_numpy()
    rates = Rates(permute_few(replace(job, derived=partial(Stretches, nodes=nodes, joins=runs.joins)), nulls, context))
    q_links = link_q_values(links(to_host(values), nodes, runs.joins), rates)
    return {"merges": runs.merges, "places": runs.places.assign(q_link=q_links)}


def _build_tree(prepared: Prepared, context: Context) -> Tree:
    design, ids = prepared.study.design, prepared.study.matrix.ids[prepared.kept]
    rows, metric = prepared.get_host_units(), "correlation" if design.centred else "cosine"
    rows = design.residuals(rows) if design.adjusted else rows
    return Tree(average_linkage(rows, metric, context.backend, context.progress), metric, ids)


def _tree_key(prepared: Prepared) -> Hashable:
    """Beside the values, a tree depends on what is removed from them, which any arbitrary row shows."""
    study = prepared.study
    probe = study.design.residuals(study.design.by_unit(np.cos(np.arange(len(study.samples)) ** 2.0)[None]))
    return study.selection, study.tests_level, prepared.kept.tobytes(), (probe.round(9) + 0).tobytes()


def _columns(
    observed: stages.Observed,
    scores: Array,
    s0_of: Callable[[Array], Array],
    found: Evidence,
    rates: Rates,
    alone: QValues,
    context: Context,
) -> tuple[dict[str, Any], ...]:
    """Those of the genes, of all nodes, and of the winners, on the host."""
    prepared, grouping, measured, won = observed.prepared, observed.grouping, observed.measured, found.nodes
    xp, backend, floor, width = namespace(scores), context.backend, alone.observed, alone.chance_width(observed.alike)
    q_values, q_averages = backend.map(rates.q_values, [found.evidence, abs(scores[found.winner])])
    genes = {
        "q_value": xp.minimum(q_values.observed, floor),
        "local_fdr": xp.minimum(*backend.map(lambda each: each.local(width), [q_values, alone])),
        "cluster": found.winner.astype(np.int64),
        "cluster_score": scores[found.winner],
        "evidence": found.evidence,
        "q_alone": floor,
        "p_pooled": q_values.pooled,
        "p_pooled_alone": alone.pooled,
    }
    sizes = move(grouping.sizes, xp).astype(np.int64)
    nodes = {"size": sizes, "effect": measured.effect, "se": measured.se, "score": scores}
    q_average = xp.empty(len(won))
    q_average[found.winner_row] = q_averages.observed
    gene_level_q = xp.where(won < grouping.genes, floor[xp.minimum(won, grouping.genes - 1)], 1.0)
    winners = {
        "size": sizes[won],
        "owned": found.owned,
        **{name: nodes[name][won] for name in ("effect", "se")},
        "s0": s0_of(sizes[won]),
        "score": scores[won],
        "own_score": found.own_score,
        "q_value": xp.minimum(q_values.at(found.support), gene_level_q),
        "q_average": q_average,
        "p_fwer": rates.p_fwer(scores[won]),
    }
    downloads = [
        {name: backend.start_download(each) for name, each in table.items()} for table in (genes, nodes, winners)
    ]
    genes, nodes, winners = ({name: wait() for name, wait in table.items()} for table in downloads)
    winner, genes["cluster"] = genes["cluster"], pd.array(genes["cluster"], dtype="Int64", copy=False)
    if grouping.names is not None:
        ids = prepared.study.matrix.ids[prepared.kept].astype(str)
        names = np.concatenate([ids.to_numpy(dtype=object), grouping.names.to_numpy(dtype=object)])
        nodes["name"], winners["name"], genes["cluster_name"] = names, names[to_host(won)], names[winner]
    return genes, nodes, winners
