"""Gene sets: whether each changes, and whether it changes more than the other genes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints, move, reciprocal, to_host
from gpuscore._util.errors import InputError, check_number
from gpuscore._util.rounding import lowered
from gpuscore.analyses import stages
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.analyses.tables import Findings, result_fields
from gpuscore.backends.base import Context
from gpuscore.backends.observed import Scored, measure
from gpuscore.clusters.given_sets import Matched, match_sets
from gpuscore.clusters.given_tree import is_tree
from gpuscore.inference import maxmean
from gpuscore.inference.bounds import Bounds
from gpuscore.inference.rates import Rates
from gpuscore.inference.s0 import s0_by_size
from gpuscore.model.options import Options
from gpuscore.model.responses import Response
from gpuscore.model.sets import SetNodes
from gpuscore.permute.nulls import Nulls
from gpuscore.permute.run import counts_of, few_draws, permute
from gpuscore.prepare.prepared import prepare
from gpuscore.results.sets import SetResult


@with_shared_options
def set_score(
    x: Any,
    response: Response,
    sets: Any,
    *,
    match: str | None = None,
    min_size: int = 2,
    max_size: int | None = None,
    statistic: Callable[..., Any] | None = None,
    ranks: bool = False,
    **shared: Unpack[SharedOptions],
) -> SetResult:
    """Test each gene set twice: whether it changes more than the other genes (`q_value`), and at all (`q_mean`).

    Samples are permuted, not genes, so the tests allow for the genes' correlation.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    response : Response
        A `TwoClass`, `MultiClass`, `Quantitative`, `Survival`, `OneClass`, `Paired` or `Model`.
    sets : mapping or array_like
        A mapping from names to genes, as `read_clusters` returns for a GMT file; or one label per gene.
    match : str, optional
        The annotation column that holds the sets' identifiers, such as the symbol. By default the best match.
    min_size, max_size : int, optional
        A set with fewer or more scored genes gets a `note` and no scores.
    statistic : callable, optional
        A custom score, ``f(profile, y) -> (r, s)``, which Numba compiles.
    ranks : bool
        Whether to score each profile's ranks (Wilcoxon's tests, rank regression).

    Returns
    -------
    SetResult
        The tables of sets and genes.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> modules = study.truth["module"]
    >>> sets = {"up": modules.index[modules == 0], "down": modules.index[modules == 1]}
    >>> result = gs.set_score(study.data, study.response, sets, permutations=100)
    >>> result.sets["score"].gt(0).tolist()
    [True, False]
    """
    options = Options.of(**shared, statistic=statistic, ranks=ranks)
    if options.deltas is not None:
        raise InputError("deltas is not supported by set_score, which has no Δ table.")
    check_number("min_size", min_size, 2, whole=True)
    if max_size is not None:
        check_number("max_size", max_size, min_size, whole=True)
    plan = stages.plan(x, response, options)
    if sets is None or isinstance(sets, str) or is_tree(sets, len(plan.study.matrix.ids)):
        raise InputError("sets must map names to genes, or hold labels. For a file, call gpuscore.read_clusters first.")
    with plan.opened(clusters=True) as context:
        prepared = prepare(plan.study, context)
        with context.progress.timed("clusters"):
            matched = match_sets(sets, plan.study.matrix, prepared.kept, match, min_size, max_size)
        nodes, genes = matched.nodes, matched.nodes.genes
        observed = stages.observe(plan, prepared, context, nodes)
        with context.progress.timed("observed"):
            s0_of = s0_by_size(move(observed.measured.se, context.backend.xp), nodes.sizes, 0.5)
            scored = observed.measured.scored(s0_of(nodes.sizes))
        scorer, scores = scored.measured.statistic, scored.scores[:genes]
        nulls = plan.nulls(context, scorer)
        columns, rates = _against_other_genes(_with_own_rows(scored, genes, context), nodes, nulls, context)
        columns |= _of_means(scored, genes, nulls, context)
        alone, bounds = stages.rates_alone(scored, genes, nulls, context), stages.bound(observed, nulls, context)
        with context.progress.timed("tables"):
            settings = {"match": matched.column, "min_size": min_size, "max_size": max_size}
            by_gene = {"score": scores, "p_pooled": alone.pooled, "q_value": alone.observed}
            findings = Findings("set_score", settings, by_gene, scorer, rates, None, matched.notes, bounds)
            fields = result_fields(observed, findings, context)
            columns["true_discoveries"] = Bounds(*bounds.get().values()).true_discoveries(
                nodes.set_members, nodes.set_sizes, 0.05
            )
            columns["leading_genes"] = _leading(scores, columns["score"], nodes, fields["values"].index, scorer.signed)
            return SetResult(**fields, sets=_table(columns, matched), set_members=nodes.set_members)


def _with_own_rows(scored: Scored, genes: int, context: Context) -> Scored:
    """The rows that `maxmean` takes. A Python score may not be defined on a difference, and gets the genes alone."""
    statistic, means, xp = scored.measured.statistic, scored.measured.means, context.backend.xp
    if statistic.source:
        return scored.part(slice(genes))
    rows = xp.concatenate([means[:genes], means[genes:] - means[:genes].mean(axis=0)])
    s0 = np.where(np.arange(len(rows)) < genes, scored.offsets - statistic.fixed_se, 0)
    return measure(rows, statistic, context.backend, genes).scored(s0)


def _against_other_genes(
    scored: Scored, sets: SetNodes, nulls: Nulls, context: Context
) -> tuple[dict[str, Any], Rates]:
    job, backend, null = scored.lone(), context.backend, nulls.first
    signed = job.statistic.signed
    parts = maxmean.Parts(
        *map(to_host, maxmean.Parts.of(move(scored.scores[None].copy(), backend.xp), sets, signed, backend))
    )
    # The spreads must favour neither the observed labelling nor those tallied: so other draws give them, or all do.
    spare, own = (null.spare(few_draws(context)), 0) if null.source == "drawn" else (null, null.mirrors)
    squares = counts_of(replace(job, derived=partial(maxmean.Spreads, sets=sets)), spare, context).exceedances
    spreads = np.sqrt((squares + own * (parts.means**2).mean(axis=(0, 2))) / (spare.count + own))
    factors = reciprocal(spreads * (sets.set_sizes < sets.genes))
    sizes = parts.scores(factors[:, None], sets.set_sizes[:, None], job.statistic)[:, 0]
    counter = partial(maxmean.Maxmean, sets=sets, factors=factors, thresholds=lowered(sizes))
    rates = Rates(permute(replace(job, derived=counter), nulls, context))
    score = (
        np.where(parts.means[0, :, 0] >= parts.means[-1, :, 0], 1, -1) * np.maximum(sizes, 0) + 0.0 if signed else sizes
    )
    return {"score": score, "p_value": rates.p_values(), "q_value": rates.q_values(sizes).observed}, rates


def _of_means(scored: Scored, genes: int, nulls: Nulls, context: Context) -> dict[str, Floats]:
    job, scores = scored.part(slice(genes, None)).lone(), scored.scores[genes:]
    rates = Rates(permute(job, nulls, context))
    return {
        "mean_score": scores * job.statistic.score_scale,
        "p_mean": stages.p_values(job, rates, context),
        "q_mean": rates.q_values(np.abs(scores)).observed,
    }


def _leading(scores: Floats, of_sets: Floats, sets: SetNodes, ids: pd.Index, signed: bool) -> pd.Series:
    """The members that lie a standard deviation or more toward their set's side, strongest first."""
    owners: Ints = np.repeat(np.arange(len(of_sets)), sets.set_sizes)
    sides = np.sign(of_sets)[owners] if signed else 1
    leads = maxmean.standardised(scores[None].copy(), signed)[0][sets.set_members] * sides >= 1
    owners, members = owners[leads], sets.set_members[leads]
    members = members[np.lexsort((-(scores[sets.set_members] * sides)[leads], owners))]
    lists = np.split(ids.to_numpy()[members], np.searchsorted(owners, np.arange(1, len(of_sets))))
    return pd.Series([each.tolist() for each in lists], dtype=object)


def _table(columns: dict[str, Any], matched: Matched) -> pd.DataFrame:
    table = pd.DataFrame(columns).astype({"true_discoveries": "Int64"})
    table = table.set_axis(np.flatnonzero(matched.sets["note"].isna())).reindex(range(len(matched.sets)))
    table["leading_genes"] = [each if isinstance(each, list) else [] for each in table["leading_genes"]]
    table = table.set_axis(matched.sets.index)
    return pd.concat([matched.sets[["size"]], table, matched.sets[["note"]]], axis=1)
