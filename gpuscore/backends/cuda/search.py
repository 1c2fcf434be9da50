"""The neighbour search on the device: by the fused kernel, or from cuBLAS's tiles of similarities."""

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, round_up, spans, to_host
from gpuscore._util.rounding import product_error, sum_error
from gpuscore.backends.base import CANDIDATES, Backend, Index, Precision, Queries
from gpuscore.backends.cuda.device import WARP, Device, not_enough_memory
from gpuscore.backends.cuda.fused_search import FusedSearch
from gpuscore.backends.cuda.kernel_choice import choose_fused_kernel, time_warm_call
from gpuscore.backends.cuda.tensor_cores import MAX_COLUMN_COUNT
from gpuscore.backends.self_check import verify_search

#: A search of fewer pairs is too quick for float16 to pay for the queries that it leaves unsettled.
HALF_PRECISION_PAIRS = 2**28
_LARGEST_TILE = 2**31


class CudaIndex(Index):
    def __init__(self, points: Floats, backend: Backend, device: Device) -> None:
        super().__init__(points, backend.workers)
        self._device, self._kernels, cp, memory = device, backend.kernels, device.cp, backend.memory
        need = 5 * points.size + 16 * len(points)
        if need > memory:
            raise not_enough_memory("The neighbour search", need, memory)
        self._room = min((memory - 4 * points.size) // 3, _LARGEST_TILE)
        self._points = cp.empty(points.shape, dtype=np.float32)
        self.update(np.arange(len(points)))
        self._fused = FusedSearch.for_width(device, points.shape[1])

    def update(self, rows: Ints) -> None:
        cp = self._device.cp
        for span in spans(len(rows), max(1, min(self._room, 2**26) // (4 * self.points.shape[1]))):
            self._points[move(rows[span], cp)] = move(self.single_rows(self.points, rows[span]), cp)

    def _device_rows(self, matrix: Floats, rows: Ints) -> Array:
        cp = self._device.cp
        return self._points[move(rows, cp)] if matrix is self.points else move(self.single_rows(matrix, rows), cp)

    def batch_size(self, among: int) -> int:
        width, one_wave = self._points.shape[1], self._fused.shape.block_rows * self._device.multiprocessors
        return max(1, min(one_wave, 2**44 // (among * width), self._room // (16 * (width + CANDIDATES))))

    def precisions(self, queries: Queries, among: int) -> list[Precision]:
        single = Precision(np.float32, product_error(self._points.shape[1]))
        if queries.divided or len(queries.rows) * among < HALF_PRECISION_PAIRS:
            return [single]
        # Both factors, and the result in a tile, are rounded to float16, and tensor cores truncate their sums.
        return [Precision(np.float16, 3.01 * 2**-11 + 4 * sum_error(self._points.shape[1], np.float32)), single]

    def search(self, queries: Queries, among: Ints, precision: Precision) -> tuple[Ints, Floats]:
        if precision.dtype == np.float16 and self._choose_fused(queries, among, precision):
            self._kernels.add("fused_search")
            return self._search_fused(queries, among)
        return self._search_tiles(queries, among, precision)

    def _choose_fused(self, queries: Queries, among: Ints, precision: Precision) -> bool:
        device, width = self._device, 16 * self._fused.shape.step_count
        if not device.has_tensor_cores or width > MAX_COLUMN_COUNT or width * len(among) > self._room:
            return False

        def find_candidates(vectors: Floats, points: Floats) -> Ints:
            arrays = (move(part, device.cp) for part in (vectors, points, np.arange(len(points), dtype=np.int32)))
            return to_host(self._fused.find_candidates(*arrays)[1])

        def time_kernels() -> tuple[float, float]:
            fused_seconds = time_warm_call(device, lambda: self._search_fused(queries, among))
            return fused_seconds, time_warm_call(device, lambda: self._search_tiles(queries, among, precision))

        name = f"fused_search, {width} samples"
        return choose_fused_kernel(device, name, lambda: verify_search(find_candidates, width), time_kernels)

    def _search_fused(self, queries: Queries, among: Ints) -> tuple[Ints, Floats]:
        cp, vectors = self._device.cp, self._device_rows(queries.vectors, queries.rows)
        values, found = self._fused.find_candidates(vectors, self._points, move(among.astype(np.int32, copy=False), cp))
        return to_host(found), to_host(cp.ascontiguousarray(values[:, -1]))

    def _search_tiles(self, queries: Queries, among: Ints, precision: Precision) -> tuple[Ints, Floats]:
        device, cp, dtype = self._device, self._device.cp, np.dtype(precision.dtype)
        vectors = self._device_rows(queries.vectors, queries.rows).astype(dtype, copy=False)
        shares = self._device_rows(queries.divisors, queries.rows) if queries.divided else vectors[:, :0]
        # A row of the tile is whole 16-byte pieces. The kernel passes over the padding.
        names = move(np.pad(among, (0, -len(among) % 8)).astype(np.int32, copy=False), cp)
        values = cp.full((len(vectors), CANDIDATES), -np.inf, dtype=np.float32)
        found = cp.zeros(values.shape, dtype=np.int32)
        cells = self._room // (dtype.itemsize * (2 if shares.size else 1))
        height = max(1, min(len(vectors), 2**14, cells // 1024))
        width = min(round_up(cells // (height + 3 * vectors.shape[1]) + 1, 8), len(names))
        tiles = cp.empty((2 if shares.size else 1, height * width), dtype=dtype)
        for columns in spans(len(names), width):
            points = self._points.take(names[columns], axis=0).astype(dtype, copy=False)
            for rows in spans(len(vectors), height):
                count = rows.stop - rows.start
                tile, *shared = (part[: count * len(points)].reshape(count, -1) for part in tiles)
                device.multiply(vectors[rows], points, tile)
                if shared:
                    device.multiply(shares[rows], cp.ascontiguousarray(points[:, : shares.shape[1]]), shared[0])
                    tile /= cp.maximum(shared[0], 1, out=shared[0])
                device.launch_threads(
                    "nearest",
                    count * WARP,
                    tile=tile,
                    half=dtype == np.float16,
                    queries=count,
                    quads=len(points) * dtype.itemsize // 16,
                    points=min(columns.stop, len(among)) - columns.start,
                    names=names[columns],
                    values=values[rows],
                    found=found[rows],
                )
        cutoffs = to_host(cp.ascontiguousarray(values[:, -1]))
        if dtype == np.float16:
            halves = (cutoffs.view(np.uint32) >> 16).astype(np.uint16).view(np.float16)
            cutoffs = np.where(np.isinf(cutoffs), cutoffs, halves)
        return to_host(cp.where(cp.isinf(values), -1, found)), cutoffs
