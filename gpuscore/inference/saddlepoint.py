"""The far tail of a sum over random choices, by Skovgaard's double saddlepoint. A vector's lanes are genes.

Each row chooses one of its options, independently and with given chances, and T is the sum of the chosen values.
The rows of a group have the same options, and T is conditioned on how many choose each: that is a permutation. With

    G(θ, s) = Σ_rows log Σ_options chance·exp(θ·value + s_option) − θ·τ − Σ count·s

least at (θ, s), where its Hessian is H, P(T ≥ τ) is the normal tail beyond w + log(u/w)/w, with w = √(−2G) and
u = θ·√(det H / det H_ss at 0).
"""

from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, Ints, aligned_zeros, interleave
from gpuscore._util.jit import in_place, inline
from gpuscore.backends.simd import LANES, floor, fma, from_bits, lane_bits, load, maximum, select, splat, store

_MOST_STEPS, _CLOSE = 30, 0.03


class Choices(NamedTuple):
    #: Option i's value is the sum of `weights · profile[units]` over the terms from `terms[i]` to `terms[i + 1]`.
    terms: Ints
    units: Ints
    weights: Floats
    log_chances: Floats
    #: Where each row's options begin, and each group's rows.
    rows: Ints
    groups: Ints
    #: Where each group's counts begin. It has one for each option but the last, or none if its rows choose freely.
    count_starts: Ints
    counts: Floats


def log_tails(choices: Choices, profiles: Floats, targets: Floats, negligible: Floats) -> Floats:
    """log P(T ≥ target) for each profile. The search stops once it is surely below `negligible`."""
    from scipy.special import log_ndtr

    count, width = len(profiles), int(np.diff(choices.rows).max()) + 1
    panels, wanted = interleave(profiles, LANES), interleave(np.column_stack([targets, negligible]), LANES)
    found = aligned_zeros((len(panels), 4, LANES))
    sizes = len(choices.log_chances), 3 * width + 2, width * width, *[len(choices.counts) + 1] * 2
    scratch = (*(aligned_zeros((size, LANES)) for size in sizes), aligned_zeros((sizes[-1], width, LANES)))
    for group in range(len(panels)):
        _minimise(choices, panels[group], wanted[group], found[group], *scratch)
    least, theta, log_det, log_det_at_0 = found.transpose(1, 0, 2).reshape(4, -1)[:, :count].astype(float)
    w = np.sqrt(np.maximum(-2 * least, 1e-12))
    shift = (np.log(np.maximum(theta, 1e-12) / w) + (log_det - log_det_at_0) / 2) / w
    # Chernoff's bound, over the chance of the counts. It is exact at the largest T, where the saddlepoint fails.
    bound = least + (log_det_at_0 + len(choices.counts) * np.log(2 * np.pi)) / 2
    return np.fmin(log_ndtr(-w - shift), bound)


@inline
def _exp(x: Any) -> Any:
    """For x ≤ 0, within 1e-5 of itself."""
    power = maximum(x * splat(1.44269504), splat(-60))
    whole = floor(power)
    part = power - whole
    series = fma(fma(splat(0.013534), part, splat(0.052011)), part, splat(0.241443))
    series = fma(fma(series, part, splat(0.693004)), part, splat(1.0000026))
    return series * from_bits(fma(whole, splat(2.0**23), splat(127 * 2.0**23)))


@inline
def _log(x: Any, spare: Floats) -> Any:
    store(spare, (0,), x)
    for lane in range(LANES):
        spare[lane] = np.log(spare[lane])
    return load(spare, (0,))


@inline
def _add(array: Floats, row: int, value: Any) -> None:
    store(array, (row, 0), load(array, (row, 0)) + value)


@in_place
def _minimise(
    choices: Choices,
    profiles: Floats,
    wanted: Floats,
    found: Floats,
    values: Floats,
    work: Floats,
    hessian: Floats,
    point: Floats,
    step: Floats,
    solved: Floats,
) -> None:
    """Newton's method, which halves a step that raised G. `point` and `step` hold s, and then θ."""
    for option in range(len(values)):
        value = splat(0)
        for term in range(choices.terms[option], choices.terms[option + 1]):
            value = fma(splat(choices.weights[term]), load(profiles, (choices.units[term], 0)), value)
        store(values, (option, 0), value)
    last, zero, one = len(point) - 1, splat(0), splat(1)
    for i in range(len(point)):
        store(point, (i, 0), zero)
    least, going, enough = splat(1e30), one, zero
    for number in range(_MOST_STEPS):
        level, slope, curvature, log_det, gain = _expand(
            choices, values, load(wanted, (0, 0)), point, work, hessian, solved
        )
        theta, better = load(point, (last, 0)), select(least + splat(1e-3) >= level, going, zero) > zero
        if number == 0:
            store(found, (3, 0), log_det)
            enough = load(wanted, (1, 0)) - splat(0.5) * log_det - splat(0.92 * last)
        least = select(better, level, least)
        change = (zero - slope) / curvature
        gain = gain - slope * change
        # Close to the least G, the next step's end is known well enough without taking it.
        ahead = select(splat(_CLOSE) > gain, one, zero)
        ends = level - splat(0.5) * ahead * gain, fma(ahead, change, theta), log_det + _log(curvature, work[-1])
        for i, each in enumerate(ends):
            store(found, (i, 0), select(better, each, load(found, (i, 0))))
        going = select(better, select(gain >= splat(_CLOSE), select(level > enough, one, zero), zero), going)
        if not lane_bits(going > zero):
            break
        store(solved, (last, 0, 0), change)
        excess = maximum(one, abs(change) / theta) if number else one
        for group in range(len(choices.groups) - 1):
            first, free = choices.count_starts[group], choices.count_starts[group + 1] - choices.count_starts[group]
            for i in range(first + free - 1, first - 1, -1):
                own = zero - fma(load(solved, (i, free, 0)), change, load(solved, (i, free + 1, 0)))
                for other in range(i + 1, first + free):
                    own = own - load(solved, (i, other - first, 0)) * load(solved, (other, 0, 0))
                store(solved, (i, 0, 0), own)
                excess = maximum(excess, abs(own) * splat(0.25))
        for i in range(len(point)):
            before = load(step, (i, 0))
            now = select(better, load(solved, (i, 0, 0)) / excess, splat(0.5) * before)
            store(step, (i, 0), now)
            _add(point, i, select(going > zero, select(better, now, now - before), zero))


@in_place
def _expand(
    choices: Choices, values: Floats, target: Any, point: Floats, work: Floats, hessian: Floats, solved: Floats
) -> Any:
    """G at the point; its slope and curvature in θ, with s following; log det H_ss; and twice what s alone can gain.

    Each group's part of [H | gradient] is reduced by Gauss's elimination, and its rows are left in `solved`.
    """
    width, theta, zero, one = solved.shape[1], load(point, (len(point) - 1, 0)), splat(0), splat(1)
    level, slope, curvature, log_det, gain, product = zero - theta * target, zero - target, zero, zero, zero, one
    for group in range(len(choices.groups) - 1):
        first, free = choices.count_starts[group], choices.count_starts[group + 1] - choices.count_starts[group]
        for i in range(free * width):
            store(hessian, (i, 0), zero)
        for row in range(choices.groups[group], choices.groups[group + 1]):
            begin, options = choices.rows[row], choices.rows[row + 1] - choices.rows[row]
            top, total, mean = splat(-1e30), zero, zero
            for i in range(options):
                power = fma(theta, load(values, (begin + i, 0)), splat(choices.log_chances[begin + i]))
                power = power + load(point, (first + i, 0)) if i < free else power
                store(work, (i, 0), power)
                top = maximum(top, power)
            for i in range(options):
                weight = _exp(load(work, (i, 0)) - top)
                store(work, (i, 0), weight)
                total, mean = total + weight, fma(weight, load(values, (begin + i, 0)), mean)
            inverse, level, product = one / total, level + top, product * total
            mean = mean * inverse
            slope = slope + mean
            if row % 16 == 15:
                level, product = level + _log(product, work[-1]), one
            for i in range(options):
                chance, apart = load(work, (i, 0)) * inverse, load(values, (begin + i, 0)) - mean
                curvature = fma(chance * apart, apart, curvature)
                if i < free:
                    _add(hessian, i * width + i, chance * (one - chance))
                    against = zero - chance * inverse
                    for other in range(i + 1, free):
                        _add(hessian, i * width + other, against * load(work, (other, 0)))
                    _add(hessian, i * width + free, chance * apart)
                    _add(hessian, i * width + free + 1, chance)
        for i in range(free):
            count = splat(choices.counts[first + i])
            level = level - count * load(point, (first + i, 0))
            _add(hessian, i * width + free + 1, zero - count)
        for i in range(free):
            pivot = maximum(load(hessian, (i * width + i, 0)), splat(1e-6))
            log_det = log_det + _log(pivot, work[-1])
            for column in range(i + 1, free + 2):
                store(solved, (first + i, column, 0), load(hessian, (i * width + column, 0)) / pivot)
            for other in range(i + 1, free):
                factor = zero - load(hessian, (i * width + other, 0))
                for column in range(other, free + 2):
                    _add(hessian, other * width + column, factor * load(solved, (first + i, column, 0)))
            coupling, pull = load(solved, (first + i, free, 0)), load(solved, (first + i, free + 1, 0))
            slope, curvature = slope - pivot * coupling * pull, curvature - pivot * coupling * coupling
            gain = fma(pivot * pull, pull, gain)
    return level + _log(product, work[-1]), slope, maximum(curvature, splat(1e-9)), log_det, gain
