"""The matrix product of the permutations and of the neighbour search.

It is called on cache-sized tiles from inside compiled loops. Unlike BLAS it needs no packing, and it
sums every element in the same order wherever the element lies, so a gene's scores do not depend on its row.
It takes float32, or int32 that hold pairs of int16.
"""

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints
from gpuscore._util.jit import jit
from gpuscore._util.rounding import SUM_BLOCK
from gpuscore.backends.simd import as_floats, fma, load, repeat, store


@jit
def multiply(rows: Array, sources: Ints, targets: Ints, panel: Array, tile: Floats) -> None:
    """tile[targets[i], lane] = Σ_j rows[sources[i], j] · panel[j, lane], six rows at a time."""
    last = len(sources) - 1
    for i in range(0, len(sources), 6):
        # The final group repeats its last row.
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        i4, i5 = min(i + 4, last), min(i + 5, last)
        r0, r1, r2 = np.uint64(sources[i]), np.uint64(sources[i1]), np.uint64(sources[i2])
        r3, r4, r5 = np.uint64(sources[i3]), np.uint64(sources[i4]), np.uint64(sources[i5])
        for first in range(0, len(panel), SUM_BLOCK):
            s0 = s1 = s2 = s3 = s4 = s5 = repeat(rows.dtype.type(0))
            for j in range(np.uint64(first), np.uint64(min(first + SUM_BLOCK, len(panel)))):
                column = load(panel, (j, 0))
                s0 = fma(repeat(rows[r0, j]), column, s0)
                s1 = fma(repeat(rows[r1, j]), column, s1)
                s2 = fma(repeat(rows[r2, j]), column, s2)
                s3 = fma(repeat(rows[r3, j]), column, s3)
                s4 = fma(repeat(rows[r4, j]), column, s4)
                s5 = fma(repeat(rows[r5, j]), column, s5)
            t0, t1, t2, t3, t4, t5 = (
                as_floats(s0),
                as_floats(s1),
                as_floats(s2),
                as_floats(s3),
                as_floats(s4),
                as_floats(s5),
            )
            if first:
                t0, t1 = t0 + load(tile, (targets[i], 0)), t1 + load(tile, (targets[i1], 0))
                t2, t3 = t2 + load(tile, (targets[i2], 0)), t3 + load(tile, (targets[i3], 0))
                t4, t5 = t4 + load(tile, (targets[i4], 0)), t5 + load(tile, (targets[i5], 0))
            store(tile, (targets[i], 0), t0)
            store(tile, (targets[i1], 0), t1)
            store(tile, (targets[i2], 0), t2)
            store(tile, (targets[i3], 0), t3)
            store(tile, (targets[i4], 0), t4)
            store(tile, (targets[i5], 0), t5)
