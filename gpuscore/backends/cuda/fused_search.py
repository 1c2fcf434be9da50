"""The neighbour search on tensor cores. `kernels/fused_search.cu` explains it."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, round_up
from gpuscore.backends.base import CANDIDATES
from gpuscore.backends.cuda.device import WARP, Device
from gpuscore.backends.cuda.tensor_cores import KernelShape

#: Each range of the points fills its own lists first, which a shorter one would not repay.
MIN_RANGE_LENGTH = 2**12


class FusedSearch(NamedTuple):
    device: Device
    shape: KernelShape

    @classmethod
    def for_width(cls, device: Device, width: int) -> "FusedSearch":
        """As many queries per warp as need no register spill."""
        step_count = -(-width // 16)
        return cls(device, KernelShape(step_count, 4 if step_count <= 8 else 2, 256))

    def find_candidates(self, vectors: Array, points: Array, among: Array) -> tuple[Array, Array]:
        """Each float32 vector's best products with the rows `among` of `points`, descending, and those rows or −1."""
        device, cp, shape = self.device, self.device.cp, self.shape
        query_blocks, point_blocks = -(-len(vectors) // shape.block_rows), -(-len(among) // 8)
        range_count = int(np.clip(len(among) // MIN_RANGE_LENGTH, 1, max(device.multiprocessors // query_blocks, 1)))
        blocks_per_range = -(-point_blocks // range_count)
        range_count = -(-point_blocks // blocks_per_range)
        values = cp.empty((len(vectors), range_count * CANDIDATES), dtype=np.float32)
        found = cp.empty(values.shape, dtype=np.int32)
        device.launch(
            "fused_search",
            (query_blocks, range_count),
            shape.thread_count,
            shape.get_constants(),
            8 * CANDIDATES * shape.block_rows,
            queries=self._pack_rows(vectors, cp.arange(len(vectors), dtype=np.int32), query_blocks * shape.block_rows),
            query_count=len(vectors),
            points=self._pack_rows(points, among, round_up(len(among), 8) + 8),
            point_count=len(among),
            blocks_per_range=blocks_per_range,
            values=values,
            found=found,
        )
        if range_count > 1:
            values, found = self._merge_ranges(values, found)
        return values, cp.where(found < 0, -1, among.take(cp.maximum(found, 0)))

    def _pack_rows(self, rows: Array, indices: Array, padded_count: int) -> Array:
        fragments = self.device.cp.empty((padded_count, 16 * self.shape.step_count), dtype=np.float16)
        self.device.launch_threads(
            "pack_rows",
            fragments.size // 4,
            self.shape.get_constants(),
            rows=rows,
            width=rows.shape[1],
            indices=indices,
            row_count=len(indices),
            padded_count=padded_count,
            fragments=fragments,
        )
        return fragments

    def _merge_ranges(self, values: Array, found: Array) -> tuple[Array, Array]:
        cp, (query_count, width) = self.device.cp, values.shape
        best = cp.full((query_count, CANDIDATES), -np.inf, dtype=np.float32)
        columns = cp.zeros(best.shape, dtype=np.int32)
        self.device.launch_threads(
            "nearest",
            query_count * WARP,
            tile=values,
            half=False,
            queries=query_count,
            quads=width // 4,
            points=width,
            names=cp.arange(width, dtype=np.int32),
            values=best,
            found=columns,
        )
        return best, cp.where(cp.isinf(best), -1, found.take(columns + width * cp.arange(query_count)[:, None]))
