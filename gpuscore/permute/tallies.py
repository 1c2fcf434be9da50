"""Running a range of permutations on one backend, and adding tallies."""

import threading
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, spans, to_host
from gpuscore.backends.base import Permuter, Tally
from gpuscore.permute.draws import Null


class Totals:
    """The running sum of tallies. Any thread may add to it."""

    def __init__(self) -> None:
        self._histogram: Any = 0
        self._exceedances: Any = 0
        self._misses: Any = 0
        self._maxima: list[Any] = []
        self._lock = threading.Lock()

    def add(self, tally: Tally) -> None:
        with self._lock:
            self._histogram = self._histogram + tally.histogram.astype(np.int64, copy=False)
            self._exceedances = self._exceedances + tally.exceedances
            self._misses = self._misses + tally.misses
            self._maxima.append(tally.maxima)

    def tally(self) -> Tally:
        """On the host."""
        maxima = np.concatenate([to_host(part) for part in self._maxima])
        return Tally(to_host(self._histogram), to_host(self._exceedances), maxima, to_host(self._misses))


class Counts:
    """One null's tally, as if its scores had been multiplied by the statistic's `widening`."""

    def __init__(self, tally: Tally, permuter: Permuter, null: Null) -> None:
        self.null, self.exceedances, self._misses = null, tally.exceedances, tally.misses
        self.grouping = permuter.job.grouping
        self._bins, self._widening = permuter.bins, permuter.job.statistic.widening
        self._reaching, self.maxima = np.cumsum(tally.histogram[::-1])[::-1], np.sort(tally.maxima)

    def genes_reaching(self, thresholds: Array, draws: int) -> Array:
        """The sum of V(t), as if over so many draws."""
        reaching = move(self._reaching * (draws / self.null.count), namespace(thresholds))
        return reaching[self._bins(thresholds / self._widening)]

    def maxima_reaching(self, thresholds: Array, draws: int) -> Array:
        xp = namespace(thresholds)
        below = xp.searchsorted(move(self.maxima, xp), (thresholds / self._widening).astype(self.maxima.dtype))
        return (self.null.count - below) * (draws / self.null.count)

    def weaker_reaching(self, draws: int) -> Floats:
        """For ranked genes: how often the gene or a weaker one reached its score."""
        return (self.null.count - self._misses) * (draws / self.null.count)


class Tallies(NamedTuple):
    """Of each null of one job."""

    first: Counts
    second: Counts | None
    within_levels: Counts | None
    #: The GPUs or Dask workers that shared the first.
    shared_with: Collection[str] = ()


def tally_range(permuter: Permuter, null: Null, span: slice, advance: Callable[[int], object]) -> Tally:
    backend, totals = permuter.backend, Totals()
    parts = spans(span.stop, permuter.width, span.start)
    batches = backend.workers.stream(lambda part: permuter.prepare(null.draws(part)), parts)
    for tally in backend.stream(permuter.tally, batches):
        totals.add(tally)
        advance(len(tally.maxima))
    return totals.tally()
