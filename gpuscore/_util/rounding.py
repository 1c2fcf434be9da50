"""Bounds on rounding errors, relative to the sum of the sizes of a sum's terms."""

import numpy as np

from gpuscore._util.arrays import Floats

#: Float32 products are summed in blocks of this many terms, so that their error hardly grows with n.
SUM_BLOCK = 256
#: Cox's running sums over more samples than the first of these are carried after every so many steps as the second.
LONGEST_PLAIN_SUM, CARRY = 1024, 64
#: Equal scores, computed in float32, differ in practice by less than this share of a typical score.
FLOAT32_TIE = 3e-6
#: Tensor cores truncate each term of a sum, and then the sum, where float32 rounds once: at most this much more error.
TENSOR_CORE_ERROR_FACTOR = 1.5
#: Between these sizes, the fourth powers that shrinkage sums stay well within float64.
SMALLEST, LARGEST = 1e-50, 1e50


def sum_error(terms: int, dtype: type) -> float:
    """For a plain sum, with room for rounding its inputs and for a few operations on its result."""
    return (terms + 24) * float(np.finfo(dtype).eps) / 2


def product_error(terms: int) -> float:
    """For the backends' float32 matrix products."""
    return sum_error(min(terms, SUM_BLOCK) + terms // SUM_BLOCK, np.float32)


def lowered(sizes: Floats) -> Floats:
    """What a permuted |d| must reach to count as equal to these, allowing for their float64 rounding."""
    return sizes * (1 - 1e-9) - 1e-11
