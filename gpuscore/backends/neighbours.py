"""Exact nearest neighbours, for the tree and for imputation.

A backend proposes candidates in low precision. They are settled here in float64, and a query whose
neighbours the rounding bound cannot separate from the rest is searched again in higher precision. So the
answer, ties included, is the same on every backend.
"""

import numpy as np

from gpuscore._util.arrays import Floats, Ints, round_up, spans
from gpuscore._util.jit import in_place, inline
from gpuscore._util.rounding import sum_error
from gpuscore.backends.base import Backend, Queries, rough_similarities
from gpuscore.backends.simd import DOUBLE_LANES, fma, load, total

_NOTHING_SHARED = -1e10
_TILE = 2048


def padded_width(width: int) -> int:
    """Points and queries are padded with zeros to this many columns."""
    return round_up(width, DOUBLE_LANES)


@inline
def dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """Summed in one fixed order, and the same with the arguments swapped."""
    sums = load(left, (i, 0)) * load(right, (j, 0))
    for column in range(DOUBLE_LANES, left.shape[1], DOUBLE_LANES):
        sums = fma(load(left, (i, column)), load(right, (j, column)), sums)
    return total(sums)


class Neighbours:
    def __init__(self, points: Floats, backend: Backend) -> None:
        self._points, self._workers = points, backend.workers
        self.index = backend.index(points)

    def find(self, queries: Queries, among: Ints, count: int) -> tuple[Ints, Floats]:
        """The `count` most similar of the points `among`, best first, a tie going to the earlier point.

        Where there are too few, the rest are −1, with similarity −∞.
        """
        found = np.empty((len(queries.selves), count), dtype=np.int32)
        values = np.empty(found.shape)
        rows = np.arange(len(found))
        for precision in self.index.precisions(queries, len(among)):
            candidates, cutoffs = self.index.search(queries, among, precision)
            cutoffs = cutoffs + _slack(queries, precision.error, cutoffs)
            settled = self._settle(queries, candidates, rows, found, values) >= cutoffs
            rows, queries = rows[~settled], queries.take(~settled)
            if not len(rows):
                return found, values
        self._search_exactly(queries, among, rows, found, values)
        return found, values

    def _settle(self, queries: Queries, candidates: Ints, rows: Ints, found: Ints, values: Floats) -> Floats:
        """Ranks the candidates exactly, and returns the worst similarity kept."""

        def settle(span: slice) -> None:
            _settle(queries, self._points, candidates, span.start, span.stop, rows, found, values)

        self._workers.map(settle, spans(len(rows), 1024))
        return values[rows, -1]

    def _search_exactly(self, queries: Queries, among: Ints, rows: Ints, found: Ints, values: Floats) -> None:
        slack = _slack(queries, 4 * sum_error(self._points.shape[1], np.float64), np.abs(values[rows, -1]))
        # The candidates already ranked give a floor, so few points need a second look.
        floors = values[rows, -1] - slack
        found[rows], values[rows] = -1, -np.inf

        def search(span: slice) -> None:
            part = queries.take(span)
            for tile in spans(len(among), _TILE):
                rough = rough_similarities(part, self._points[among[tile]])
                _scan(part, self._points, among[tile], rough, floors[span], slack[span], rows[span], found, values)

        self._workers.map(search, spans(len(rows), 128))


def _slack(queries: Queries, error: float, similarities: Floats) -> Floats:
    growth = 4 * np.abs(np.nan_to_num(similarities, neginf=0, posinf=0)) if queries.divided else 0
    return error * (queries.scales + growth)


@inline
def _offer(queries: Queries, i: int, points: Floats, point: int, row: int, found: Ints, values: Floats) -> None:
    if point < 0 or point == queries.selves[i]:
        return
    value = dot(queries.vectors, queries.rows[i], points, point)
    if queries.divisors.shape[1]:
        shared = dot(queries.divisors, queries.rows[i], points, point)
        value = value / shared if shared else _NOTHING_SHARED
    place = found.shape[1]
    while place and (
        value > values[row, place - 1] or (value == values[row, place - 1] and point < found[row, place - 1])
    ):
        place -= 1
        if place + 1 < found.shape[1]:
            found[row, place + 1], values[row, place + 1] = found[row, place], values[row, place]
    if place < found.shape[1]:
        found[row, place], values[row, place] = point, value


@in_place
def _settle(
    queries: Queries, points: Floats, candidates: Ints, first: int, stop: int, rows: Ints, found: Ints, values: Floats
) -> None:
    for i in range(first, stop):
        for place in range(found.shape[1]):
            found[rows[i], place], values[rows[i], place] = -1, -np.inf
        for place in range(candidates.shape[1]):
            _offer(queries, i, points, candidates[i, place], rows[i], found, values)


@in_place
def _scan(
    queries: Queries,
    points: Floats,
    tile: Ints,
    rough: Floats,
    floors: Floats,
    slack: Floats,
    rows: Ints,
    found: Ints,
    values: Floats,
) -> None:
    for i in range(len(rows)):
        floor = floors[i]
        for j in range(len(tile)):
            if rough[i, j] >= floor:
                _offer(queries, i, points, tile[j], rows[i], found, values)
                floor = max(floor, values[rows[i], -1] - slack[i])
        floors[i] = floor
