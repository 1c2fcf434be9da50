"""Running all the nulls of a job, wherever the options say."""

from collections.abc import Callable
from dataclasses import replace

from gpuscore.backends.base import Context, Job, Permuter, Tally
from gpuscore.backends.refits import make_permuter
from gpuscore.backends.selection import named_devices
from gpuscore.model.options import Resources
from gpuscore.permute.dask import tally_on_cluster
from gpuscore.permute.devices import tally_on_devices
from gpuscore.permute.draws import Null
from gpuscore.permute.nulls import Nulls
from gpuscore.permute.portable import PortableJob
from gpuscore.permute.second_null import second_null
from gpuscore.permute.tallies import Counts, Tallies, tally_range


def permute(job: Job, nulls: Nulls, context: Context) -> Tallies:
    others, progress = _other_counts(job, nulls, context), context.progress
    with progress.timed("setup"):
        permuter = permuter_of(replace(job, tally_only=not job.derived), nulls.first, context)
    with progress.timed("permutations"), progress.bar("Permutations", nulls.first.count) as advance:
        tally, participants = _share_out(permuter, nulls.first, context.options.resources, advance)
        return Tallies(Counts(tally, permuter, nulls.first), *others, participants)


def permute_few(job: Job, nulls: Nulls, context: Context) -> Tallies:
    """With few draws of the first null too."""
    return Tallies(counts_of(job, nulls.first.first(few_draws(context)), context), *_other_counts(job, nulls, context))


def few_draws(context: Context) -> int:
    """For counts that are pooled over all genes, and for spreads, which few draws settle."""
    return min(context.options.count, max(256, context.options.count // 16), 1024)


def _other_counts(job: Job, nulls: Nulls, context: Context) -> tuple[Counts | None, Counts | None]:
    """Those of the second null, and of the labellings within levels."""
    within = counts_of(job, nulls.within_levels, context) if nulls.within_levels else None
    second = nulls.has_second and second_null(job, few_draws(context), context.options.seed, context.backend)
    return counts_of(*second, context) if second else None, within


def counts_of(job: Job, null: Null, context: Context) -> Counts:
    with context.progress.timed("other nulls"), context.progress.bar("Other nulls", null.count) as advance:
        permuter = permuter_of(replace(job, tally_only=not job.derived), null, context)
        return Counts(tally_range(permuter, null, slice(0, null.count), advance), permuter, null)


def permuter_of(job: Job, null: Null, context: Context) -> Permuter:
    """Lowering the thresholds is the same as widening the permuted scores."""
    by_gene, pooled = (each / job.statistic.widening for each in (job.gene_thresholds, job.thresholds))
    job = replace(job, gene_thresholds=by_gene, thresholds=pooled, permutations=null.count)
    return make_permuter(job, context.backend)


def _share_out(
    permuter: Permuter, null: Null, resources: Resources, advance: Callable[[int], object]
) -> tuple[Tally, set[str]]:
    if resources.client is not None:
        return tally_on_cluster(PortableJob(permuter.job, null), resources, permuter.width, advance)
    if len(devices := named_devices(resources)) > 1:
        return tally_on_devices(permuter, PortableJob(permuter.job, null), resources, devices, advance)
    return tally_range(permuter, null, slice(0, null.count), advance), set()
