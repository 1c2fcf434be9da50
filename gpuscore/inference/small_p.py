"""p-values below what the permutations can count, for scores that rise with one product of profile and response."""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from gpuscore._util.arrays import Floats, Ints, round_up, spans, take_to_host
from gpuscore.backends.base import Backend, Job
from gpuscore.inference.saddlepoint import Choices, log_tails
from gpuscore.model.design import Design
from gpuscore.permute.tallies import Counts
from gpuscore.statistics.projection import Projection

#: From this many exceedances on, the count itself is nearly always within a factor of 2.
ENOUGH = 10
#: A quantity is rounded to levels that give about so many options in all, within these limits.
_OPTIONS, _LEVELS = 400, (4, 16)
#: A block of up to so many units has all its orders tried.
_SMALL_BLOCK = 4
#: With fewer degrees of freedom, what covariates take from a relabelled response varies too much for its mean to serve.
_LEAST_DOF = 10
_NEGLIGIBLE, _LEAST = math.log(0.02), 1e-300


def with_small_p(counted: Floats, job: Job, counts: Counts, backend: Backend) -> Floats:
    """The genes' p-values. A design's own labellings, and the caller's, are counted as they are."""
    statistic, null = job.statistic, counts.null
    rows = np.flatnonzero(counts.exceedances[: len(counted)] < ENOUGH)
    if (
        null.source != "drawn"
        or statistic.refits
        or not (isinstance(statistic, Projection) and statistic.planes == 1 and len(rows))
    ):
        return counted
    kept = float(np.mean(statistic.changed(keeps_length=False).permute(null.draws(slice(0, 128))).scale ** 2))
    if kept < 0.999 and statistic.design.dof < _LEAST_DOF:
        return counted
    targets = _products_to_reach(job, rows, statistic, kept)
    response = statistic.basis[:, 0]
    response = response * np.sign(response[np.argmax(np.abs(response) > 1e-6)])  # So that swapped classes round alike.
    choices, log_labellings, is_symmetric = _choices(statistic.design, response, null.flips)
    floor = math.log(1 + is_symmetric) - log_labellings

    def approximate(span: slice) -> Floats:
        profiles = units[span]
        profiles *= (np.where(profiles @ response < 0, -1, 1) / norms[span])[:, None]
        reach = targets[span] - _least_steps(profiles, response, null.flips) / 2
        one = log_tails(choices, profiles, reach, np.full(len(profiles), max(floor, -700) + _NEGLIGIBLE))
        return np.logaddexp(one, one if is_symmetric else log_tails(choices, -profiles, reach, one + _NEGLIGIBLE))

    rows, targets = rows[order := np.argsort(targets)], targets[order]  # Neighbours then need about as many steps.
    units, norms = take_to_host(job.profiles, rows), take_to_host(job.norms, rows)
    logs = np.concatenate(
        backend.workers.map(
            approximate,
            spans(len(rows), int(np.clip(round_up(len(rows) // (2 * backend.workers.count) + 1, 64), 256, 2048))),
        )
    )
    p_values, seen = counted.copy(), counts.exceedances[rows]
    within = _mean_at(seen, -3.3) / null.count, np.minimum(_mean_at(seen + 1, 3.3) / null.count, 1)
    p_values[rows] = np.maximum(np.exp(np.maximum(logs, floor)), _LEAST).clip(*within)
    return p_values


def _least_steps(profiles: Floats, response: Floats, flips: bool) -> Floats:
    """The least by which a relabelling can change each product. With few distinct values, the tail is a staircase."""

    def least(gaps: Floats) -> Floats:
        return np.where(gaps > 1e-9, gaps, 1).min(axis=-1)

    if flips:
        return 2 * least(np.abs(profiles * response))
    return least(np.diff(np.sort(profiles))) * least(np.diff(np.sort(response)))


def _mean_at(counts: Ints, z: float) -> Floats:
    """Wilson and Hilferty's confidence limit for the mean of a count. No approximation may contradict the count."""
    some = np.maximum(counts, 1)
    return counts * np.maximum(1 - 1 / (9 * some) + z / (3 * some**0.5), 0) ** 3


def _products_to_reach(job: Job, rows: Ints, statistic: Projection, kept: float) -> Floats:
    """The product of the unit profile and the relabelled unit response at which a permuted score reaches the observed.

    A score is ρ / (spread·√(1 − ρ²) + ease). The nuisance leaves a share `kept` of a relabelled response's squares,
    which lengthens ρ's tail as so many fewer samples would.
    """
    thresholds, offsets, norms = (take_to_host(each, rows) for each in (job.gene_thresholds, job.offsets, job.norms))
    scores, spread = thresholds / statistic.widening, statistic.noise_unit / statistic.effect_unit
    ease = offsets / (statistic.effect_unit * norms) * (1 if statistic.keeps_length else kept**0.5)
    rho = np.sin(np.arctan(scores * spread) + np.arcsin((scores * ease / np.hypot(1, scores * spread)).clip(-1, 1)))
    return np.sqrt(1 - (1 - rho**2) ** kept)


def _choices(design: Design, response: Floats, flips: bool) -> tuple[Choices, float, bool]:
    """The relabellings as choices, the log of their number, and whether each has a mirror image."""
    terms: list[tuple[Ints, Floats]] = []  # Each is options × terms.
    log_chances, widths, group_sizes, counts = [], [], [], []
    log_labellings, is_symmetric = 0.0, True
    for units, values, times in _groups(design, response, flips):
        rows, options = len(units), len(times)
        shape = (rows * options, units.shape[1])
        terms.append(
            (np.repeat(units, options, axis=0), np.broadcast_to(values, (rows, options, shape[1])).reshape(shape))
        )
        log_chances.append(np.tile(np.log(times / times.sum()), rows))
        widths += [options] * rows
        group_sizes.append(rows)
        is_free = flips or rows == 1
        counts.append(times[: 0 if is_free else -1])
        log_labellings += (
            rows * math.log(options) if is_free else math.lgamma(rows + 1) - sum(map(math.lgamma, times + 1))
        )
        ordered = np.sort(np.repeat(values[0], times, axis=0).ravel())
        is_symmetric &= np.allclose(ordered, -ordered[::-1], rtol=0, atol=1e-9)

    def starts(sizes: object) -> Ints:
        return np.append(0, np.cumsum(sizes))  # type: ignore[call-overload]

    choices = Choices(
        starts(np.concatenate([np.full(*units.shape) for units, _ in terms])),
        np.concatenate([units.ravel() for units, _ in terms]),
        np.concatenate([weights.ravel() for _, weights in terms]),
        np.concatenate(log_chances),
        starts(widths),
        starts(group_sizes),
        starts([len(each) for each in counts]),
        np.concatenate(counts).astype(float),
    )
    return choices, log_labellings, is_symmetric


def _groups(design: Design, response: Floats, flips: bool) -> Iterator[tuple[Ints, Floats, Ints]]:
    """Rows × their units; rows (or 1) × options × each unit's weight; and how often each option is taken."""
    if flips:
        yield np.arange(design.units)[:, None], response[:, None, None] * [[1], [-1]], np.ones(2, dtype=int)
        return
    for units in np.split(np.argsort(design.blocks, kind="stable"), np.cumsum(np.bincount(design.blocks))[:-1]):
        values = response[units].round(12)
        if len(units) <= _SMALL_BLOCK:
            orders = np.array(sorted(set(permutations(values))))
            yield units[None], orders[None], np.ones(len(orders), dtype=int)
        else:
            levels, times = _rounded(values, int(np.clip(_OPTIONS // design.units, *_LEVELS)))
            yield units[:, None], levels[None, :, None], times


def _rounded(values: Floats, most: int) -> tuple[Floats, Ints]:
    """A few levels with the values' mean and variance, and their counts. Outliers keep levels of their own."""
    levels, times = np.unique(values, return_counts=True)
    if len(levels) <= most:
        return levels, times
    while len(levels) > most:  # Ward's rule. Far from the end, many neighbours merge at once.
        costs = np.diff(levels) ** 2 / (1 / times[1:] + 1 / times[:-1])
        firsts = np.delete(np.arange(len(levels)), 1 + np.argsort(costs)[: 1 + len(levels) // 32])
        sums, times = np.add.reduceat(levels * times, firsts), np.add.reduceat(times, firsts)
        levels = sums / times
    apart = levels - values.mean()
    return values.mean() + apart * values.std() / np.average(apart**2, weights=times) ** 0.5, times
