"""The `cpu` backend."""

import numpy as np

from gpuscore._util.arrays import Floats, aligned_zeros, round_up
from gpuscore.backends.base import Backend, Index, Job, Permuter
from gpuscore.backends.cpu.loops import part_sums
from gpuscore.backends.cpu.permuter import CpuPermuter
from gpuscore.backends.cpu.search import CpuIndex
from gpuscore.backends.simd import LANES
from gpuscore.model.sets import SetNodes


class CpuBackend(Backend):
    name = "cpu"

    def permuter(self, job: Job) -> Permuter:
        return CpuPermuter(job, self)

    def part_sums(self, values: Floats, sets: SetNodes) -> Floats:
        if values.dtype != np.float32:
            return super().part_sums(values, sets)
        sums = np.empty((2, len(sets.names), round_up(len(values), LANES)), dtype=np.float32)
        part_sums(values, sets.sums.starts, sets.sums.rows, aligned_zeros((sets.genes, LANES)), sums)
        return sums[:, :, : len(values)]

    def index(self, points: Floats) -> Index:
        return CpuIndex(points, self.workers)
