"""The stages that all analyses share. Each takes frozen values, and returns one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.later import Later
from gpuscore.backends.base import Context, Job
from gpuscore.backends.observed import Measured, Scored, measure, node_means
from gpuscore.backends.selection import Workload, open_context
from gpuscore.inference.bounds import Bounds, Pivots
from gpuscore.inference.delta import explore
from gpuscore.inference.local_fdr import likeness
from gpuscore.inference.rates import QValues, Rates
from gpuscore.inference.small_p import with_small_p
from gpuscore.inference.subject_ranks import estimate_rank_widening
from gpuscore.inference.weighted_norms import (
    compute_bootstrap_factors,
    correct_observed_norms,
    needs_norm_correction,
    remove_missing_leakage,
)
from gpuscore.model.grouping import Grouping
from gpuscore.model.matrix import as_matrix
from gpuscore.model.options import Options
from gpuscore.model.responses import Eigengene, Response
from gpuscore.model.sets import SetNodes
from gpuscore.model.step import step
from gpuscore.model.study import Study, choose_study
from gpuscore.model.time_course import TimeCourse
from gpuscore.permute.nulls import NullRule, Nulls, choose_rule, draw_nulls
from gpuscore.permute.run import permute, permute_few, permuter_of
from gpuscore.prepare.noise import Weighed, allow_for_noise
from gpuscore.prepare.pooling import pooled
from gpuscore.prepare.prepared import Prepared
from gpuscore.prepare.scaling import Scaling, choose_scaling
from gpuscore.results.columns import in_reported_units
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.choice import choose_statistic, linear_part
from gpuscore.statistics.projection import Projection


class Plan(NamedTuple):
    """All that is settled before a backend is chosen, with the subjects pooled."""

    study: Study
    statistic: Statistic
    null_rule: NullRule
    options: Options

    def opened(
        self, *, clusters: bool = False, tree: bool = False, whitens: bool = False
    ) -> AbstractContextManager[Context]:
        """The flags say whether clusters will be scored, a tree built, or the genes whitened."""
        values, options = self.study.matrix.values, self.options
        return open_context(
            options, Workload(values, len(values) * (1 + clusters), options.count, tree, self.statistic, whitens)
        )

    def nulls(self, context: Context, *scorers: Statistic) -> Nulls:
        return draw_nulls(self.null_rule, self.statistic, scorers, context)


def plan(
    x: Any, response: Response, options: Options, time_course: TimeCourse | None = None, *, patterns: bool = False
) -> Plan:
    if isinstance(response, Eigengene) and not patterns:
        raise InputError("Only sam takes an Eigengene: its null destroys the correlations that the others build on.")
    study = pooled(choose_study(as_matrix(x, options.layer), response, time_course), options)
    return Plan(study, choose_statistic(study.design, options), choose_rule(study, options), options)


class Observed(NamedTuple):
    prepared: Prepared
    grouping: Grouping
    weighed: Weighed
    scaling: Scaling
    measured: Measured

    @property
    def alike(self) -> float:
        """The mean squared correlation of the genes' noise, which a few hundred of them show."""
        bulk, linear = self.prepared.bulk(), linear_part(self.prepared.study.design)
        rows = linear.gene_rows(bulk[:: len(bulk) // 256 + 1])
        return float(likeness(linear.without_response(rows), linear.design.dof)[0])

    def in_data_units(self, by_gene: Floats) -> Floats:
        divisors = self.scaling.divisors
        return by_gene.copy() if divisors is None or self.measured.statistic.ranks else by_gene * divisors


def observe(
    plan: Plan,
    prepared: Prepared,
    context: Context,
    clusters: Grouping | None = None,
    *,
    weighs: bool = True,
    xp: Any = np,
) -> Observed:
    """Weigh the samples, scale the genes, and measure every node. The estimates are in the namespace `xp`."""
    with context.progress.timed("observed"):
        design = prepared.study.design  # Preparation refits a design with repeated measures.
        weighed = Weighed(plan.statistic if design.subjects is None else choose_statistic(design, plan.options))
        weights = prepared.weights if needs_norm_correction(prepared, weighed.statistic, plan.options.null) else None
        if weighs and plan.null_rule.adapts:
            explained = weights and weights.average_relative_weights(prepared.bulk_rows)
            weighed = allow_for_noise(prepared.bulk(), weighed.statistic, explained)
        if design.subjects is not None and plan.options.ranks and plan.null_rule.has_second:
            weighed = _widen_subject_ranks(prepared, Projection(design, ranks=True))
        statistic, grouping = weighed.statistic, clusters or SetNodes.empty(len(prepared.units))
        scaling = choose_scaling(prepared, statistic.design, context, for_clusters=clusters is not None)
        if prepared.course_errors is not None and statistic.is_linear:
            errors = to_host(prepared.course_errors) / (1 if scaling.divisors is None else scaling.divisors)
            statistic = statistic.changed(noise_unit=0.0, fixed_se=errors)
        units = correct_observed_norms(prepared, context.backend) if weights else prepared.units
        means = node_means(units, statistic, grouping, context.backend, scaling.divisors)
        measured = remove_missing_leakage(measure(means, statistic, context.backend, grouping.genes, xp), prepared)
        if weights:
            factors = compute_bootstrap_factors(prepared, statistic, grouping, context.backend)
            measured = measured._replace(bootstrap_factors=factors if factors is None else move(factors, xp))
    if statistic.source and not measured.effect.any():
        raise InputError(
            "The score gave r = 0 for every gene. Check how it reads y: class codes from 0, the quantity, or "
            "signs; with covariates, the response's residuals."
        )
    return Observed(prepared, grouping, weighed, scaling, measured)


def _widen_subject_ranks(prepared: Prepared, statistic: Projection) -> Weighed:
    widening = estimate_rank_widening(prepared.bulk(), statistic)
    steps = (step("widened_subject_ranks", widening=widening),) if widening >= 1.005 else ()
    return Weighed(statistic.changed(widening=widening), steps=steps)


def _later(job: Job, context: Context, make: Callable[[Context], dict[str, Any]]) -> Later:
    """Many callers never read these fields. A GPU's memory is not held for them, nor a screen's many jobs."""
    options, progress = context.options, context.progress
    if context.backend.device or options.memo.active:
        (now := Later(lambda: make(context))).get()
        return now
    resources = replace(
        options.resources, backend=context.backend.name, threads=context.backend.workers.count, client=None
    )
    options = replace(options, resources=resources, deltas=options.delta_grid())

    def run() -> dict[str, Any]:
        with open_context(options, Workload.of(job)) as opened:
            return make(opened._replace(progress=progress))

    return Later(run)


def infer(
    job: Job, scores: Array, winning: Array, nulls: Nulls, context: Context, *, miss_rates: bool = False
) -> tuple[Rates, Later]:
    """Permute, for the rates and the Δ table. `scores` are the nodes' d, and `winning` the genes' g."""
    scores, winning, statistic = scores.copy(), winning.copy(), job.statistic  # The result's tables can be edited.

    def delta_fields(context: Context) -> dict[str, Any]:
        progress, deltas = context.progress, context.options.delta_grid()
        with progress.timed("delta table"), progress.bar("Delta table", 2 * nulls.first.preview) as advance:
            deltas = None if deltas is None else deltas / (statistic.score_scale or 1)
            permuter = permuter_of(job, nulls.first, context)
            found = explore(scores, winning, deltas, permuter, nulls.first, advance, miss_rates=miss_rates)
        return {
            "expected": found.expected * statistic.score_scale,
            "delta_table": in_reported_units(found.table, statistic),
            "pi0": found.pi0,
            "miss_table": in_reported_units(found.miss_rates, statistic) if miss_rates else None,
        }

    return Rates(permute(job, nulls, context)), _later(job, context, delta_fields)


def p_values(job: Job, rates: Rates, context: Context) -> Floats:
    """Those of the job's genes."""
    with context.progress.timed("small p-values"):
        return with_small_p(rates.p_values()[: job.grouping.genes], job, rates.tallies.first, context.backend)


def rates_alone(scored: Scored, genes: int, nulls: Nulls, context: Context) -> QValues:
    """The genes' rates without clusters or sets."""
    return Rates(permute_few(scored.part(slice(genes)).lone(), nulls, context)).q_values(abs(scored.scores[:genes]))


def bound(observed: Observed, nulls: Nulls, context: Context) -> Later:
    """From each gene's plain t. An s0 that was fitted to the observed labelling would void the proof."""
    plain = observed.measured.part(slice(observed.grouping.genes)).scored(0.0)
    job = replace(plain.lone(), derived=Pivots)

    def bound_fields(context: Context) -> dict[str, Any]:
        pivots = permute_few(job, nulls._replace(within_levels=None), context)
        return dict(zip(("p_like", "pivot_quantiles"), Bounds.of(plain.scores, job.statistic, pivots), strict=True))

    return _later(job, context, bound_fields)
