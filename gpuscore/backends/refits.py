"""Permuting a statistic that is refitted to every labelling, by its own formula on any backend's arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, move
from gpuscore.backends.base import Backend, Job, Permuter
from gpuscore.backends.observed import measure
from gpuscore.backends.reference import ArrayPermuter
from gpuscore.model.design import Draws
from gpuscore.statistics.resampled import MeanScore


def make_permuter(job: Job, backend: Backend) -> Permuter:
    if isinstance(job.statistic, MeanScore):
        permuter: Permuter = MeanPermuter(job, backend, job.statistic)
    else:
        permuter = RefitPermuter(job, backend) if job.statistic.refits else backend.permuter(job)
    return job.derived(permuter) if job.derived else permuter


class RefitPermuter(ArrayPermuter):
    def __init__(self, job: Job, backend: Backend) -> None:
        super().__init__(job, backend)
        genes, units = job.profiles.shape
        per_fit = 8 * (genes * (8 + 4 * job.statistic.planes) + 6 * units * min(genes, units))
        if backend.xp is np:  # Several fits share each pass over the matrix, and Python's time.
            threads = backend.workers.count
            most = min(2**32 // (genes * units**2), backend.memory // (threads * per_fit), job.permutations // threads)
            self.width = self.preview_width = int(np.clip(most, 1, max(8, min(2**18 // (genes * units), 64))))
        else:
            self.width = self.preview_width = int(np.clip(backend.memory // (4 * per_fit), 1, 128))

    def tested(self, scores: Array) -> Array:
        if self.job.grouped is None:
            return abs(scores)
        return self.backend.xp.concatenate(
            [abs(scores), self.backend.group_sums(scores * scores, self.job.grouped) ** 0.5]
        )

    def _scores(self, batch: Any) -> Array:
        effort: dict[str, Any] = {"cells": self.backend.cells, "workers": self.backend.workers}
        return self.job.statistic.scores(self.job.profiles, self.job.offsets, batch, **effort)


class MeanPermuter(ArrayPermuter):
    """The backend's own loops score every resample as if it were a gene."""

    def __init__(self, job: Job, backend: Backend, statistic: MeanScore) -> None:
        super().__init__(job, backend)
        parts = measure(statistic.part_rows(job.profiles), statistic.part, backend, genes=0).scored(0.0)
        self._inner, self._combined = (
            backend.permuter(replace(parts.lone(), permutations=job.permutations)),
            statistic.combined,
        )
        self.width = self.preview_width = self._inner.preview_width
        self.precision = self._inner.precision

    def prepare(self, draws: Draws) -> Any:
        return self._inner.prepare(draws)

    def _scores(self, batch: Any) -> Array:
        means = self._combined(move(self._inner.scores(batch), self.backend.xp)).T.astype(float)
        return means * (1 + self.precision)  # So that rounding loses no tie.
