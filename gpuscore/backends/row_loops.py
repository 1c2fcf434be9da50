"""The host's versions of `Backend`'s small row operations."""

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.jit import jit
from gpuscore.model.grouping import Sums


@jit
def add_rows(sums: Sums, first: int, stop: int, rows: Floats, out: Floats) -> None:
    targets, starts, sources, weights, segments = sums
    for i in range(segments[first], segments[stop]):
        total = out[targets[i]]
        for column in range(len(total)):
            total[column] = 0
        for term in range(starts[i], starts[i + 1]):
            row, weight = rows[sources[term]], weights[term]
            for column in range(len(total)):
                total[column] += weight * row[column]


@jit
def count_below(rows: Floats, values: Floats, counts: Ints) -> None:
    """Binary searches in step with each other, free of branches, so that their cache misses overlap."""
    for row in range(len(rows)):
        entries, found, left = rows[row], counts[row], rows.shape[1]
        for i in range(len(values)):
            found[i] = 0
        while left:
            half = (left + 1) // 2
            for i in range(len(values)):
                found[i] += half * (entries[np.uint64(found[i] + half - 1)] < values[i])
            left //= 2


@jit
def count_stretches(bits: Ints, pairs: Ints, continues: Ints, grid_shift: int, histogram: Ints) -> None:
    """Floats of one sign compare as their bits do."""
    for row in bits:
        before = 0
        for i in range(len(pairs)):
            left, right = row[pairs[i, 0]], row[pairs[i, 1]]
            strength = min(left & 0x7FFFFFFF, right & 0x7FFFFFFF) * ((left ^ right) >= 0)
            histogram[np.uint64(strength >> grid_shift)] += strength != before * continues[i]
            before = strength
