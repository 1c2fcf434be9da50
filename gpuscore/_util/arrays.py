"""Helpers that take NumPy and CuPy arrays alike."""

import math
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A NumPy or a CuPy array. The names below are for arrays that are always on the host.
type Array = Any
type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]


def on_device(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def namespace(array: Array) -> Any:
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Array) -> Any:
    return array.get() if on_device(array) else array


def move(array: Array, xp: Any) -> Array:
    """The array in the namespace `xp`, copied only if it lives elsewhere."""
    if xp is np or on_device(array):
        return to_host(array) if xp is np else array
    if array.nbytes < 2**24 or not (array.flags.c_contiguous or array.flags.f_contiguous):
        return xp.asarray(array)
    # `asarray` would first page-lock a second copy of it all.
    moved = xp.empty(array.shape, dtype=array.dtype, order="C" if array.flags.c_contiguous else "F")
    moved.set(array)
    return moved


def row_dots(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=-1) if on_device(left) else np.vecdot(left, right)


def compute_normal_cdf(values: Array) -> Array:
    return import_module("cupyx.scipy.special" if on_device(values) else "scipy.special").ndtr(values)


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where a value is 0."""
    return (values != 0) / namespace(values).where(values != 0, values, 1.0)


def compute_running_minimum(values: Array) -> Array:
    """CuPy has no `minimum.accumulate`, so a device takes log₂(length) passes with a doubling offset."""
    if not on_device(values):
        return np.minimum.accumulate(values)
    values, offset = values.copy(), 1
    while offset < len(values):
        values[offset:] = namespace(values).minimum(values[offset:], values[:-offset])
        offset *= 2
    return values


def take_to_host(array: Array, rows: Ints) -> Any:
    """These rows of an array that may be on a device."""
    return to_host(array.take(move(rows, namespace(array)), axis=0))


def spans(count: int, step: int, first: int = 0) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(first, count, step))


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def interleave(rows: Array, lanes: int) -> Array:
    """Rows as float32 panels [group, column, lane], padded with zero rows to a whole group."""
    xp = namespace(rows)
    count, width = rows.shape
    padded = xp.zeros((round_up(count, lanes), width), dtype=np.float32)
    padded[:count] = rows
    return xp.ascontiguousarray(padded.reshape(len(padded) // lanes, lanes, width).transpose(0, 2, 1))


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """Host zeros that start on a cache line, so that no vector or record straddles more lines than it must."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, dtype=np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + size].view(dtype).reshape(shape)


def aligned(values: Floats) -> Floats:
    copy = aligned_zeros(values.shape)
    copy[...] = values
    return copy
