"""The `numpy` backend: plain float64, which the tests hold the other backends to."""

from functools import partial
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, reciprocal
from gpuscore._util.rounding import FLOAT32_TIE, sum_error
from gpuscore.backends.base import (
    CANDIDATES,
    Backend,
    Index,
    Job,
    Permuter,
    Precision,
    Queries,
    Tally,
    rough_similarities,
)
from gpuscore.model.design import Draws


def _count_edges_up_to(edges: Floats, values: Array) -> Array:
    xp = namespace(values)
    return xp.searchsorted(move(edges, xp), values, side="right")


class ExactCounter:
    """A tally with one bin for each threshold."""

    def __init__(self, pooled: Floats, by_row: Floats, xp: Any) -> None:
        edges = np.sort(pooled)
        self.bins: Any = partial(_count_edges_up_to, edges)
        self._xp, self._edges, self._by_row = xp, move(np.append(edges, np.inf), xp), move(by_row[:, None], xp)

    def tally(self, pooled: Array, by_row: Array, maxima: Array) -> Tally:
        below = self._xp.searchsorted(self._xp.sort(pooled.ravel()), self._edges)
        return Tally(self._xp.diff(below, prepend=0), (by_row >= self._by_row).sum(axis=1), maxima, np.zeros(0, int))


class ArrayPermuter(Permuter):
    """The statistic's own formula in float64, and an exact tally. A formula that takes CuPy arrays runs on a device."""

    def __init__(self, job: Job, backend: Backend) -> None:
        super().__init__(job, backend)
        xp, self._statistic = backend.xp, job.statistic
        if job.statistic.has_reduced_norms and not job.statistic.refits:
            factors = job.norms * reciprocal(np.linalg.norm(job.profiles, axis=1))
            self._statistic = job.statistic.changed(norm_factors=factors[:, None])
        room = backend.memory // backend.workers.count
        self.width = self.preview_width = int(np.clip(room // (64 * len(job.norms)), 1, 64))
        self._counter = ExactCounter(job.thresholds, job.gene_thresholds, xp)
        self.bins = self._counter.bins
        self._kept_type: type = np.float64 if xp is np else np.float32
        self.precision = 1e-10 if xp is np else FLOAT32_TIE
        self.winning_genes = np.arange(job.grouping.genes)
        self.scores_are_winning = len(job.norms) == job.grouping.genes and job.least_effects is None

    def prepare(self, draws: Draws) -> Any:
        return self.job.statistic.permute(draws)

    def tested(self, scores: Array) -> Array:
        """What is held against `Job.gene_thresholds`."""
        return abs(scores[: self.job.grouping.genes])

    def tally(self, batch: Any) -> Tally:
        scores = self._scores(batch)
        tally = self._counter.tally(abs(self._winning(scores, batch)), self.tested(scores), abs(scores).max(axis=0))
        return tally._replace(misses=self._misses(scores)) if self.job.grouping.is_ranked else tally

    def _misses(self, scores: Floats) -> Ints:
        order, misses = self.job.grouping.layout.nodes, np.empty(len(scores), dtype=int)
        misses[order] = (np.maximum.accumulate(abs(scores[order])) < self.job.gene_thresholds[order, None]).sum(axis=1)
        return misses

    def scores(self, batch: Any) -> Array:
        return self._scores(batch).T.astype(self._kept_type, order="C")

    def winning(self, batch: Any) -> Array:
        return self._winning(self._scores(batch), batch).T.astype(self._kept_type, order="C")

    def _scores(self, batch: Any) -> Array:
        return self._statistic.scores(self.job.profiles, self.job.offsets, batch)

    def _winning(self, scores: Array, batch: Any) -> Array:
        job, winning = self.job, scores
        if len(scores) > job.grouping.genes:
            winning = np.take_along_axis(scores, job.grouping.winners(scores), axis=0)
        if job.least_effects is None:
            return winning
        effects = job.statistic.effect_unit * (job.profiles @ batch.vectors[0].T) / batch.scale
        return winning * ((-effects >= job.least_effects[:, :1]) | (effects >= job.least_effects[:, 1:]))


class NumpyIndex(Index):
    def batch_size(self, among: int) -> int:
        return max(1, 2**23 // among)

    def precisions(self, queries: Queries, among: int) -> list[Precision]:
        return [Precision(np.float64, 2 * sum_error(self.points.shape[1], np.float64))]

    def search(self, queries: Queries, among: Ints, precision: Precision) -> tuple[Ints, Floats]:
        values = rough_similarities(queries, self.points[among])
        values = np.pad(values, ((0, 0), (0, CANDIDATES)), constant_values=-np.inf)
        best = np.argpartition(values, -CANDIDATES, axis=1)[:, -CANDIDATES:]
        names = np.pad(among, (0, CANDIDATES), constant_values=-1)
        return names[best], np.take_along_axis(values, best, axis=1).min(axis=1)


class NumpyBackend(Backend):
    name = "numpy"

    def permuter(self, job: Job) -> Permuter:
        return ArrayPermuter(job, self)

    def index(self, points: Floats) -> Index:
        return NumpyIndex(points, self.workers)
