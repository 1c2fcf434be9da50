"""A null that sees each gene's own noise in the samples that carry the comparison. Permutations spread it over all."""

from dataclasses import replace

from gpuscore._util.arrays import Array, Floats, move, namespace, row_dots
from gpuscore.backends.base import Backend, Job
from gpuscore.permute.draws import Null, make_bootstrap_null


def second_null(job: Job, count: int, seed: int, backend: Backend) -> tuple[Job, Null] | None:
    """What to score and what to draw, if the design needs it."""
    if (needed := job.statistic.second_null()) is None:
        return None
    statistic, limits = needed[0].changed(widening=1.0), needed[1]
    norms, offsets = _residual_norms(job, statistic.basis, backend), job.offsets
    if (factors := job.bootstrap_factors) is not None and not statistic.refits:
        statistic, norms, offsets = statistic.changed(norm_factors=factors[:, None]), norms * factors, offsets * factors
    null = make_bootstrap_null(count, seed, limits, statistic.design.sign_groups)
    return replace(job, statistic=statistic, offsets=offsets, norms=norms), null


def _residual_norms(job: Job, basis: Floats, backend: Backend) -> Array:
    """The length of what the response leaves of each profile, or 0 where that is lost in rounding."""
    xp, directions = namespace(job.norms), move(basis, backend.xp)
    parts = backend.by_rows(lambda span: job.profiles[span] @ directions, *job.profiles.shape)
    projections = move(backend.xp.concatenate(parts), xp)
    squares = job.norms**2 - row_dots(projections, projections)
    return xp.sqrt(xp.where(squares > 1e-8 * job.norms**2, squares, 0.0))
