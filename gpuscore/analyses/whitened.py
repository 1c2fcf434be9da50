"""What cat and CAR share."""

from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError
from gpuscore.analyses import stages
from gpuscore.analyses.tables import Findings, result_fields
from gpuscore.backends.base import Context
from gpuscore.inference.rates import Rates
from gpuscore.model.design import Design
from gpuscore.model.options import Options
from gpuscore.model.responses import Response
from gpuscore.permute.nulls import Nulls
from gpuscore.permute.run import permute
from gpuscore.results.summary import describe_shrinkage
from gpuscore.results.whitened import WhitenedResult


def plan_whitened(x: Any, response: Response, options: Options, analysis: str) -> stages.Plan:
    plan = stages.plan(x, response, options)
    design = plan.study.design
    if (design.adjusted and not _reduces_to_pairs(design)) or not (design.signed or design.levels):
        raise InputError(
            f"{analysis} cannot adjust for blocks, covariates or repeated measures other than pairs, or test a part "
            "of a model. Use sam or cluster_score for those."
        )
    if design.compares_means != (analysis == "cat_score"):
        raise InputError(
            "cat_score (gpuscore cat) takes classes, one class or pairs, and car_score (gpuscore car) a quantity "
            f"or survival. Use the other one, not {analysis}."
        )
    if design.units < 3:
        raise InputError(f"{analysis} needs at least three samples or pairs.")
    return plan


def _reduces_to_pairs(design: Design) -> bool:
    """Return whether the units are the subjects' differences between two classes, with no other adjustment."""
    if (units := design.subjects) is None:
        return False
    return design.signed and len(design.levels) == 2 and units.correlation == 1 and not units.sample_design.adjusted


def plain_t(observed: stages.Observed, nulls: Nulls | None, context: Context) -> dict[str, Floats]:
    """Each gene's own test, on the same permutations. For several classes it is √((K − 1)·F), like the score."""
    scored = observed.measured.scored(0.0)
    columns = {"t": scored.scores * max(scored.measured.statistic.planes, 1) ** 0.5}
    if nulls:
        tallies = permute(scored.job(observed.grouping, scored.scores), nulls, context)
        columns["t_q_value"] = Rates(tallies).q_values(np.abs(scored.scores)).observed
    return columns


def whitened_result(
    observed: stages.Observed,
    findings: Findings,
    nulls: Nulls | None,
    context: Context,
    shrinkages: tuple[float, Any],
    clusters: pd.DataFrame | None = None,
    set_members: Ints | None = None,
) -> WhitenedResult:
    notes, bounds = (
        [*findings.notes, describe_shrinkage(*shrinkages)],
        stages.bound(observed, nulls, context) if nulls else None,
    )
    fields = result_fields(observed, findings._replace(notes=notes, bounds=bounds), context)
    return WhitenedResult(
        **fields, shrinkage=shrinkages[0], variance_shrinkage=shrinkages[1], clusters=clusters, set_members=set_members
    )
