"""The neighbour search: tiles of products, each reduced to its queries' best candidates while in cache."""

import numpy as np

from gpuscore._util.arrays import (
    Array,
    Floats,
    Ints,
    aligned,
    aligned_zeros,
    interleave,
    reciprocal,
    round_up,
    row_dots,
    spans,
)
from gpuscore._util.jit import in_place, inline
from gpuscore._util.rounding import product_error
from gpuscore._util.workers import Workers
from gpuscore.backends.base import CANDIDATES, Index, Precision, Queries
from gpuscore.backends.cpu.product import multiply
from gpuscore.backends.simd import DOUBLE_LANES, HAS_PAIRS, LANES, lane_bits, load, lowest_bit, maximum, splat, store

_TILE, _GROUP = 60, 6
#: What stands for 1 in int16.
_UNIT = 32767
#: Multiply-adds per call of `search` and thread.
_BATCH_WORK = 2**35


class CpuIndex(Index):
    def __init__(self, points: Floats, workers: Workers) -> None:
        super().__init__(points, workers)
        self._rounded: dict[type, Array] = {}
        # The last columns may only be padding.
        self._width = round_up(points.shape[1] - DOUBLE_LANES + _used(points[:, -DOUBLE_LANES:]), 2)

    def _points(self, dtype: type) -> Array:
        """Each precision's copy is made when it is first needed."""
        if dtype not in self._rounded:
            self._rounded[dtype] = self._round(np.arange(len(self.points)), dtype)
        return self._rounded[dtype]

    def _round(self, rows: Ints, dtype: type) -> Array:
        rounded: Array = np.empty((len(rows), self._width), dtype=dtype)

        def fill(span: slice) -> None:
            rounded[span] = _in_type(self.points.take(rows[span], axis=0)[:, : self._width], dtype)

        self.workers.map(fill, spans(len(rows), 2**17 // self._width + 1))
        return rounded

    def update(self, rows: Ints) -> None:
        for dtype, rounded in self._rounded.items():
            rounded[rows] = self._round(rows, dtype)

    def batch_size(self, among: int) -> int:
        panels = _BATCH_WORK // (LANES * among * (self._width + 16))
        return LANES * self.workers.count * int(np.clip(panels, 1, 128))

    def precisions(self, queries: Queries, among: int) -> list[Precision]:
        """Searches without divisors are among points no longer than 1, which whole numbers can stand for."""
        single = Precision(np.float32, product_error(self._width))
        if not HAS_PAIRS or queries.divided:
            return [single]
        return [Precision(np.int16, single.error + 1.01 * self._width**0.5 / _UNIT), single]

    def search(self, queries: Queries, among: Ints, precision: Precision) -> tuple[Ints, Floats]:
        in_pairs = precision.dtype is np.int16
        points = self._points(precision.dtype).view(np.int32 if in_pairs else np.float32)

        def search(span: slice) -> tuple[Ints, Floats]:
            vectors, divisors = queries.vectors[queries.rows[span], : self._width], queries.divisors[queries.rows[span]]
            lengths = np.sqrt(row_dots(vectors, vectors)) if in_pairs else np.ones(len(vectors))
            vectors = _in_type(vectors * reciprocal(lengths)[:, None], precision.dtype)
            panels, divisor_panels = (
                aligned(interleave(part.view(np.float32), LANES)).view(points.dtype)
                for part in (vectors, divisors.astype(np.float32))
            )
            count = span.stop - span.start
            found = np.full((len(panels) * LANES, CANDIDATES + 1), -1, dtype=np.int32)
            values = np.full(found.shape, -np.inf, dtype=np.float32)
            values[:, -1] = np.inf
            cutoffs = np.full((len(panels), LANES), np.inf, dtype=np.float32)
            cutoffs.ravel()[:count] = -np.inf
            tiles, places = aligned_zeros((2, _TILE, LANES)), np.arange(_TILE, dtype=np.int32)
            _search(points, among, panels, divisor_panels, tiles, places, cutoffs, found, values)
            return found[:count, -2::-1], cutoffs.ravel()[:count] * np.maximum(
                lengths / _UNIT ** (2 * in_pairs), 1e-300
            )

        # A task's panels share each tile of points, and must fit the cache together.
        panels = min(-(-len(queries.rows) // (LANES * self.workers.count)), 2**16 // (LANES * points.shape[1]))
        parts = self.workers.map(search, spans(len(queries.rows), LANES * max(panels, 1)))
        found, cutoffs = (np.concatenate(column) for column in zip(*parts, strict=True))
        return found, cutoffs


def _used(columns: Floats) -> int:
    """How many there are, up to the last that is not all zeros."""
    return next((count for count in range(columns.shape[1], 1, -1) if columns[:, count - 1].any()), 1)


def _in_type(rows: Floats, dtype: type) -> Array:
    return (np.rint(rows * _UNIT) if dtype is np.int16 else rows).astype(dtype)


@in_place
def _search(
    points: Array,
    among: Ints,
    panels: Array,
    divisors: Array,
    tiles: Floats,
    places: Ints,
    cutoffs: Floats,
    found: Ints,
    values: Floats,
) -> None:
    tile, shared = tiles[0], tiles[1]
    for first in range(0, len(among), _TILE):
        sources = among[first : first + _TILE]
        for panel in range(len(panels)):
            multiply(points, sources, places, panels[panel], tile)
            if divisors.shape[1]:
                multiply(points, sources, places, divisors[panel], shared)
                for row in range(len(sources)):
                    store(tile, (row, 0), load(tile, (row, 0)) / maximum(load(shared, (row, 0)), splat(1)))
            # Stale cutoffs only let a few more values through, and keep this loop free of stalls.
            cutoff = load(cutoffs, (panel, 0))
            for group in range(0, len(sources), _GROUP):
                highest = load(tile, (group, 0))
                for row in range(1, _GROUP):
                    highest = maximum(load(tile, (np.uint64(group + row), 0)), highest)
                if not lane_bits(highest > cutoff):
                    continue
                for row in range(group, min(group + _GROUP, len(sources))):
                    better = lane_bits(load(tile, (row, 0)) > cutoff)
                    while better:
                        lane = np.uint64(lowest_bit(better))
                        better &= better - np.uint64(1)
                        query = np.uint64(panel * LANES) + lane
                        _insert(values, found, query, tile[np.uint64(row), lane], sources[np.uint64(row)])
                        cutoffs[panel, lane] = values[query, 0]


@inline
def _insert(values: Floats, found: Ints, query: int, value: float, point: int) -> None:
    """Into an ascending list that ends in ∞, whose least drops out."""
    if value > values[query, 0]:
        place, above = np.uint64(0), np.uint64(1)
        while value > values[query, above]:
            values[query, place], found[query, place] = values[query, above], found[query, above]
            place, above = above, above + np.uint64(1)
        values[query, place], found[query, place] = value, point
