"""The permutation loops. A vector's lanes are permutations, and a tile is one run of nodes, which stays in cache."""

from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.jit import in_place, inline, jit
from gpuscore._util.rounding import CARRY
from gpuscore.backends.cpu.product import multiply
from gpuscore.backends.simd import (
    LANES,
    copysign,
    count_bits,
    fma,
    grid_bins,
    lane_bits,
    load,
    maximum,
    quick_sqrt,
    select,
    splat,
    sqrt,
    store,
)
from gpuscore.backends.single_precision import GRID_SHIFT, KEEP_SCORES, TALLY

RUN = 1024
#: A merge is multiplied out once the error carried up from its children exceeds this many margins.
_MOST_MARGINS = 8
#: A gene's bins are counted a few genes later, so that those scalar steps overlap the next genes' vector ones.
LAG = 4


class Nodes(NamedTuple):
    """By position in the layout. See `single_precision` for the formula."""

    nodes: Ints
    levels: Ints
    set_starts: Ints
    sets: Ints
    ease: Floats
    margins: Floats
    gene_thresholds: Floats
    least_effects: Floats
    genes: int
    planes: int
    spread: float
    low_bin: int
    high_bin: int


class Pass(NamedTuple):
    """One batch's state. A block is LANES permutations."""

    mode: int
    lead: float
    size: int
    scale: Floats  # [block, lane]
    tile: Floats  # [plane, node of the run, lane]
    stack: Floats  # [block, level, lane]
    set_scores: Floats  # [block, set, lane]
    maxima: Floats  # [block, lane]
    bins: Ints  # [gene % LAG, lane]
    histogram: Ints
    exceedances: Ints
    misses: Ints
    kept: Floats  # [permutation, node or gene]


class Products(NamedTuple):
    """How each run's correlations are made. `rows`, and the fills, of run r begin at `starts[r]`."""

    rows: Floats
    sources: Ints
    targets: Ints
    starts: Ints
    #: Filled merges, children first: their place in the run and their larger child's, and the two weights.
    fills: Ints
    weights: Floats
    fill_starts: Ints


@jit
def plan_fills(
    nodes: Ints, extents: Ints, sizes: Ints, norms: Floats, margin: float, margins: Floats, weights: Floats
) -> None:
    """A merge's r is the weighted mean of its children's, so most merges need no product.

    Writes the weights of the merges that are filled in, and every node's margin.
    """
    for here in range(len(nodes) - 1, -1, -1):
        margins[here] = margin
        node = nodes[here]
        if extents[here] == 1 or (here + extents[here] - 1) // RUN != here // RUN or norms[node] == 0:
            continue
        first, second = here + 1, here + 1 + extents[here + 1]
        a = sizes[nodes[first]] * norms[nodes[first]] / (sizes[node] * norms[node])
        b = sizes[nodes[second]] * norms[nodes[second]] / (sizes[node] * norms[node])
        carried = a * (margins[first] + 2.0**-22) + b * (margins[second] + 2.0**-22)
        if carried < _MOST_MARGINS * margin:
            margins[here], weights[here, 0], weights[here, 1] = max(carried, margin), a, b


@jit
def project(products: Products, panels: Floats, nodes: Nodes, state: Pass) -> None:
    """The projection family. `panels` is [plane, block, unit, lane]."""
    rows, sources, targets, starts, fills, weights, fill_starts = products
    column = 0
    for run in range(len(starts) - 1):
        direct = slice(starts[run], starts[run + 1])
        for block in range(panels.shape[1]):
            for plane in range(len(panels)):
                tile = state.tile[plane]
                multiply(rows, sources[direct], targets[direct], panels[plane, block], tile)
                for i in range(fill_starts[run], fill_starts[run + 1]):
                    small = splat(weights[i, 0]) * load(tile, (fills[i, 0] + 1, 0))
                    store(tile, (fills[i, 0], 0), small + splat(weights[i, 1]) * load(tile, (fills[i, 1], 0)))
            kept = walk(run, block, column, nodes, state)
        column += kept


@jit
def risk_set(
    profiles: Floats,
    ease: Floats,
    weights: Floats,
    margins: Floats,
    carries: bool,
    visits: Ints,
    nodes: Nodes,
    state: Pass,
) -> None:
    """Cox's score. Here the lanes are nodes: `profiles` is [group, sample, lane], and `ease` [group, lane]."""
    tile, scores = state.tile[0], np.empty(LANES, np.float32)
    effect_margin, se_margin, zero = splat(margins[0]), splat(margins[1]), splat(0)
    column = 0
    for run in range(-(-len(nodes.nodes) // RUN)):
        for block in range(len(state.scale)):
            for group in range(run * RUN // LANES, min((run + 1) * RUN // LANES, len(profiles))):
                values, row, offset = profiles[group], group * LANES % RUN, load(ease, (group, 0))
                for lane in range(min(LANES, state.size - block * LANES)):
                    order = visits[block * LANES + lane]
                    effect, variance = (
                        _sums(values, order, weights, True) if carries else _sums(values, order, weights, False)
                    )
                    se = sqrt(variance)
                    size = (abs(effect) + effect_margin) / (maximum(se - se_margin, zero) + offset)
                    store(scores, (0,), select(se + offset > se_margin, copysign(size, effect), zero))
                    for i in range(LANES):
                        tile[np.uint64(row + i), lane] = scores[i]
            kept = walk(run, block, column, nodes, state)
        column += kept


@inline
def _carried(total: Any, part: Any) -> tuple[Any, Any]:
    """Their sum, and what rounding left out of it."""
    both = total + part
    return both, part - (both - total)


@inline
def _sums(values: Floats, order: Ints, weights: Floats, carries: bool) -> tuple[Any, Any]:
    mean = effect = variance = base = effects = variances = splat(0)
    for k in range(len(order)):
        value = load(values, (np.uint64(order[k]), 0))
        step = (value - base if carries else value) - mean
        mean = fma(splat(weights[k, 2]), step, mean)
        effect = fma(splat(weights[k, 0]), step, effect)
        variance = fma(splat(weights[k, 1]) * step, step, variance)
        if carries and k % CARRY == CARRY - 1:
            base, mean = _carried(base, mean)
            effects, effect = _carried(effects, effect)
            variances, variance = _carried(variances, variance)
    return effects + effect, variances + variance


@inline
def _stronger(best: Any, other: Any, lead: Any) -> Any:
    return select(abs(other) > abs(best) * lead, other, best)


@in_place
def walk(run: int, block: int, column: int, nodes: Nodes, state: Pass) -> int:
    """Turn a tile into scores and winners, and tally them, or keep them from `column` on.

    Returns how many columns were kept.
    """
    (
        ids,
        levels,
        set_starts,
        sets,
        ease,
        margins,
        gene_thresholds,
        least_effects,
        genes,
        planes,
        spread,
        low_bin,
        high_bin,
    ) = nodes
    mode, tile, bins, histogram, exceedances = state.mode, state.tile, state.bins, state.histogram, state.exceedances
    stack, set_scores, misses = state.stack[block], state.set_scores[block], state.misses
    lanes = min(LANES, state.size - block * LANES)
    valid = ~np.uint64(0) >> np.uint64(64 - lanes)
    scale, largest = load(state.scale, (block, 0)), load(state.maxima, (block, 0))
    one, zero, tiny, lead = splat(1), splat(0), splat(1e-36), splat(state.lead)
    rows = 0
    for row in range(min(RUN, len(ids) - run * RUN)):
        here = np.uint64(run * RUN + row)
        score = rho = load(tile, (0, row, 0))
        size = abs(rho)
        if planes > 1:
            size = rho * rho
            for plane in range(1, planes):
                size = fma(load(tile, (plane, row, 0)), load(tile, (plane, row, 0)), size)
            rho = size = sqrt(size)
        if planes:
            size = size + splat(0 if mode == KEEP_SCORES else margins[here])
            noise = quick_sqrt(maximum(fma(zero - size, size, one), tiny))
            score = copysign(size / fma(splat(spread), noise, splat(ease[here]) * scale), rho)
        best = _stronger(load(stack, (levels[here], 0)), score, lead)
        if mode == KEEP_SCORES:
            store(tile, (0, rows, 0), score)
            rows += 1
        elif ids[here] >= genes:
            if len(set_scores):
                store(set_scores, (here, 0), score)
            store(stack, (max(levels[here], 1), 0), best)
            store(stack, (max(levels[here], 1) + 1, 0), best)
        else:
            if len(set_scores):
                best = zero
                for i in range(set_starts[here], set_starts[here + np.uint64(1)]):
                    best = _stronger(best, load(set_scores, (sets[i], 0)), lead)
                best = _stronger(best, score, lead)
            largest = maximum(abs(best), largest)
            if len(least_effects):
                least = select(rho > zero, splat(least_effects[here, 1]), splat(least_effects[here, 0]))
                best = select(size >= least * scale, best, zero)
            if mode == TALLY:
                gene, threshold = np.uint64(ids[here]), splat(gene_thresholds[here])
                exceedances[gene] += count_bits(lane_bits(abs(score) >= threshold) & valid)
                if len(misses):
                    misses[gene] += count_bits(lane_bits(threshold > largest) & valid)
                store(bins, (rows % LAG, 0), grid_bins(abs(best), GRID_SHIFT, low_bin, high_bin))
                if rows >= LAG - 1:
                    _count(bins, (rows + 1) % LAG, lanes, histogram)
            else:
                store(tile, (0, rows, 0), best)
            rows += 1
    store(state.maxima, (block, 0), largest)
    if mode == TALLY:
        for row in range(max(rows - LAG + 1, 0), rows):
            _count(bins, row % LAG, lanes, histogram)
    else:
        _transpose(tile[0], rows, lanes, state.kept[block * LANES :], column)
    return rows


@inline
def _count(bins: Ints, row: int, lanes: int, histogram: Ints) -> None:
    if lanes == LANES:  # A fixed count unrolls.
        for lane in range(LANES):
            histogram[bins[np.uint64(row), lane]] += 1
    else:
        for lane in range(lanes):
            histogram[bins[np.uint64(row), lane]] += 1


@inline
def _transpose(tile: Floats, rows: int, lanes: int, kept: Floats, column: int) -> None:
    for first in range(0, rows, 64):
        for lane in range(lanes):
            for row in range(np.uint64(first), np.uint64(min(first + 64, rows))):
                kept[lane, np.uint64(column) + row] = tile[row, lane]


@jit
def part_sums(values: Floats, starts: Ints, members: Ints, panel: Floats, sums: Floats) -> None:
    """`Backend.part_sums`, for LANES rows at a time. `panel` takes them as [gene, lane]."""
    zero = splat(0)
    for block in range(0, len(values), LANES):
        for first in range(0, len(panel), 64):
            for lane in range(min(LANES, len(values) - block)):
                row = values[block + lane]
                for gene in range(np.uint64(first), np.uint64(min(first + 64, len(panel)))):
                    panel[gene, lane] = row[gene]
        for i in range(len(starts) - 1):
            positive = total = zero
            for member in members[starts[i] : starts[i + 1]]:
                value = load(panel, (member, 0))
                positive, total = positive + maximum(value, zero), total + value
            store(sums, (0, i, block), positive)
            store(sums, (1, i, block), positive - total)
