"""Correlation-adjusted t-scores."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Floats, move, to_host
from gpuscore._util.errors import InputError, check_flag
from gpuscore._util.rounding import lowered
from gpuscore.analyses import stages
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.analyses.tables import Findings
from gpuscore.analyses.whitened import plain_t, plan_whitened, whitened_result
from gpuscore.backends.base import Backend
from gpuscore.backends.observed import Scored
from gpuscore.clusters.given_sets import match_sets
from gpuscore.clusters.given_tree import is_tree
from gpuscore.inference.rates import benjamini_hochberg
from gpuscore.model.options import Options
from gpuscore.model.responses import Response
from gpuscore.model.sets import SetNodes
from gpuscore.prepare.prepared import prepare
from gpuscore.results.whitened import WhitenedResult
from gpuscore.statistics.cat import Cat
from gpuscore.statistics.shrinkage import Intensities


@with_shared_options
def cat_score(
    x: Any,
    response: Response,
    *,
    shrinkage: float | None = None,
    variance_shrinkage: float | None = None,
    unequal_variances: bool = False,
    clusters: Any = None,
    **shared: Unpack[SharedOptions],
) -> WhitenedResult:
    """Rank genes by their correlation-adjusted t-scores, with the whitening refitted in every permutation.

    A cat q-value tests that no gene differs. Where some do, their correlated neighbours score too, since they help
    to classify: only `t_q_value` says that a gene itself differs. ``permutations=0`` gives the scores alone.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    response : Response
        A `TwoClass`, `MultiClass`, `OneClass` or `Paired`, without blocks or covariates.
    shrinkage : float, optional
        The shrinkage intensity of the correlations toward 0, from 0 to 1. By default it is estimated.
    variance_shrinkage : float, optional
        The same for the variances, toward their median. By default it is estimated, unless `shrinkage` is 0.
    unequal_variances : bool
        For two classes, whether each has its own variances, as in Welch's t.
    clusters : mapping or DataFrame, optional
        Named sets or labels, each of which gets a grouped cat score.

    Returns
    -------
    WhitenedResult
        The gene table, with the cat scores and the plain t-scores.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.cat_score(study.data, study.response, shrinkage=0.5, permutations=0)
    >>> result.shrinkage
    0.5
    """
    options = Options.of(**shared, fewest_permutations=0)
    wanted = Intensities.checked(shrinkage, variance_shrinkage)
    plan = plan_whitened(x, response, options, "cat_score")
    _check(plan, clusters, unequal_variances)
    with plan.opened(whitens=True) as context:
        prepared = prepare(plan.study, context)
        matched = None if clusters is None else match_sets(clusters, plan.study.matrix, prepared.kept)
        sets, notes = (matched.nodes, matched.notes) if matched else (None, [])
        observed = stages.observe(plan, prepared, context, weighs=not unequal_variances)
        plain = observed.measured
        with context.progress.timed("observed"):
            cat = Cat(plain.statistic.design, wanted, unequal_variances)
            columns, by_class, shrinkages = _fit(cat, plain.profiles, context.backend)
            scores, grouped = columns["score"], _grouped(columns["score"], sets, context.backend)
        nulls = rates = exploration = None
        if options.count:
            nulls, profiles = plan.nulls(context, plain.statistic, cat), plain.profiles
            rescale = unequal_variances and plan.null_rule.adapts
            if rescale or (nulls.first.flips and cat.design.centred):
                cat, profiles = cat.allow_for_unequal_noise(profiles, prepared.bulk(), rescale=rescale)
            if rescale:
                notes.append("Permuted samples take on the noise of the class that they join.")
            job = Scored(plain._replace(statistic=cat, profiles=profiles), scores, np.zeros(0)).job(
                observed.grouping, scores
            )
            job = replace(job, gene_thresholds=lowered(np.abs(np.append(scores, grouped["score"]))), grouped=sets)
            rates, exploration = stages.infer(job, scores, scores, nulls, context)
            columns |= {
                "p_value": rates.p_values()[: len(scores)],
                **rates.of_lone_genes(scores, scores, observed.alike),
            }
            grouped["p_value"] = rates.p_values()[len(scores) :]
            grouped["q_value"] = benjamini_hochberg(grouped["p_value"])
        columns |= {"shrink_t": columns.pop("shrink_t"), **plain_t(observed, nulls, context), **by_class}
        settings = {
            "shrinkage": shrinkage,
            "variance_shrinkage": variance_shrinkage,
            "unequal_variances": unequal_variances,
        }
        findings = Findings("cat_score", settings, columns, cat, rates, exploration, notes)
        table, members = (pd.DataFrame(grouped, sets.names.rename("name")), sets.set_members) if sets else (None, None)
        return whitened_result(observed, findings, nulls, context, shrinkages, table, members)


def _check(plan: stages.Plan, clusters: Any, unequal_variances: bool) -> None:
    check_flag("unequal_variances", unequal_variances)
    if clusters is not None and is_tree(clusters, len(plan.study.matrix.ids)):
        raise InputError("Grouped cat takes named sets or labels, not a tree. Cut it into labels first.")
    design = plan.study.design
    if unequal_variances and not (design.signed and design.centred and np.bincount(design.y.astype(int)).min() >= 3):
        raise InputError("unequal_variances needs a TwoClass response with at least three samples in each class.")


def _fit(cat: Cat, profiles: Array, backend: Backend) -> tuple[dict[str, Any], dict[str, Floats], tuple[float, Any]]:
    """The observed columns, those of each of several classes, and the two intensities."""
    fit = cat.fit(profiles, cat.permute(cat.design.observed_draw()), backend.cells, backend.workers)
    scores, shrink_t = (to_host(cat.combined(planes)[0]) for planes in (fit.cat, fit.t))
    se = to_host(fit.deviations[0]) * (cat.effect_unit if cat.signed else 1)
    by_class: Any = [] if cat.signed else cat.class_scores(to_host(fit.cat[0]).T).T
    return (
        {"effect": shrink_t * se, "se": se, "score": scores, "shrink_t": shrink_t},
        {f"cat_{name}": each for name, each in zip(cat.design.levels, by_class, strict=False)},
        (float(fit.correlation_intensity[0]), to_host(fit.variance_intensity[0]).tolist()),
    )


def _grouped(scores: Floats, sets: SetNodes | None, backend: Backend) -> dict[str, Any]:
    """The root of each set's summed squares, with the sign of its sum."""
    sets = sets or SetNodes.empty(len(scores))
    sums = to_host(backend.group_sums(move(np.column_stack([scores, scores**2]), backend.xp), sets))
    return {"size": sets.set_sizes, "score": np.where(sums[:, 0] < 0, -1, 1) * sums[:, 1] ** 0.5}
