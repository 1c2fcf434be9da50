"""What `sam` observes with `resamples`."""

from dataclasses import replace

import numpy as np

from gpuscore._util.arrays import move, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.limits import check_size
from gpuscore.analyses.stages import Observed, Plan
from gpuscore.backends.base import Context
from gpuscore.backends.observed import measure
from gpuscore.model.sets import SetNodes
from gpuscore.model.step import step
from gpuscore.prepare.noise import Weighed, allow_for_noise
from gpuscore.prepare.prepared import Prepared
from gpuscore.prepare.resampling import resampled_ranks
from gpuscore.prepare.scaling import Scaling
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.choice import choose_statistic
from gpuscore.statistics.resampled import MeanRanks, MeanScore

#: Rank scores are bounded, so a null that is widened by more than this no longer has their tail.
_MAX_WIDENING = 1.1


def check_design(plan: Plan) -> None:
    study, design = plan.study, plan.study.design
    has_own_score = design.classes is not None or design.event is not None or design.kind == "quantitative"
    if design.adjusted or design.members is not None or study.courses or not has_own_score:
        raise InputError(
            "resamples (SAMseq) takes classes, pairs, a quantity or survival, with no blocks, covariates, repeated "
            "subjects or time courses. Leave resamples out: the default for counts takes every design."
        )


def _check_widening(widening: float, variance_ratio: float | None) -> None:
    if widening > _MAX_WIDENING:
        raise InputError(
            f"resamples (SAMseq) is not valid under this heteroscedasticity: the samples' variance differs "
            f"{variance_ratio:.1f}-fold with the response, which widens rank scores {widening:.2f}-fold (the limit is "
            f"{_MAX_WIDENING}). Leave resamples out: the default for counts gives noisier samples less weight."
        )


def observe_resampled(plan: Plan, prepared: Prepared, context: Context, resamples: int) -> Observed:
    """The genes, the depths and the fold changes are those of the default for counts."""
    study, design, transformed = plan.study, plan.study.design, prepared.transformed
    if transformed.kind not in ("counts", "sparse") or transformed.corrections is None:
        raise InputError(
            "resamples (SAMseq) needs counts, and the values were not taken for those. If they are, pass "
            "transform='counts' (--transform counts)."
        )
    if not prepared.transformed.is_unscaled:
        raise InputError(
            "resamples (SAMseq) needs raw counts, and these are normalized. Pass the counts, or leave it out."
        )
    if prepared.gaps.any():
        raise InputError("resamples (SAMseq) cannot draw from missing counts. Remove those genes, or leave it out.")
    counts = to_host(study.matrix.values)[np.ix_(prepared.kept, study.columns)].clip(0).astype(float)
    is_linear = design.signed and design.event is None
    statistic: Statistic = MeanRanks(design, counts.shape[1]) if is_linear else MeanScore(design, resamples)
    check_size("The resampled matrix", len(counts) * (1 if is_linear else resamples), counts.shape[1])
    with context.progress.timed("observed"):
        weighed = Weighed(statistic)
        if plan.null_rule.adapts:  # The nulls widen as for any ranks.
            weighed = allow_for_noise(prepared.bulk(), choose_statistic(design, replace(context.options, ranks=True)))
            _check_widening(widening := weighed.statistic.widening, weighed.noise_ratio)
            statistic = statistic.changed(widening=widening if statistic.signed else widening**2)  # H is a square.
        depths, backend = np.exp2(transformed.corrections), context.backend
        ranks = resampled_ranks(counts, depths, resamples, context.options.seed, backend.workers, is_linear)
        rows = move(design.by_unit(ranks.reshape(len(counts), -1)), backend.xp)
        measured = measure(rows, statistic, backend, genes=0)
    steps = (step("resampled", resamples=resamples),)
    return Observed(prepared, SetNodes.empty(len(counts)), weighed, Scaling(steps=steps), measured)
