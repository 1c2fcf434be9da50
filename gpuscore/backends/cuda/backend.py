"""The `cuda` backend, and how a job is fitted into the device's memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, on_device, spans, to_host
from gpuscore._util.errors import InputError, gigabytes
from gpuscore._util.workers import Workers
from gpuscore.backends.base import Backend, Index, Job, Permuter
from gpuscore.backends.cuda import transfers
from gpuscore.backends.cuda.device import Device, not_enough_memory
from gpuscore.backends.cuda.fused_permuter import make_device_permuter
from gpuscore.backends.cuda.search import CudaIndex
from gpuscore.model.grouping import Sums

#: Bytes per node for its tables, and for the smallest batch beside them.
_PER_NODE, _SMALLEST_BATCH = 96, 2**19
#: Bytes per node for cluster scoring's tree, estimates and rates, which are on the device if the matrices are.
_PER_RESIDENT_NODE = 160
#: CuPy's radix sort takes one dimension only. Rows this long are sorted one at a time, and shorter ones together.
_LONG_ROW = 2**19


class Footprint(NamedTuple):
    """The device memory that a job needs, in bytes."""

    least: int
    #: What stays allocated: the tables of the nodes, and the matrices if they are on the device.
    tables: int
    matrices: int
    #: With this much, the matrices are on the device.
    resident: float

    @classmethod
    def of(
        cls, genes: int, nodes: int, samples: int, in_pieces: bool = True, has_second_profile: bool = True
    ) -> "Footprint":
        least = _PER_NODE * nodes + _SMALLEST_BATCH + 2**13 * samples
        # The prepared matrix with its weights and residuals; and for each node a mean, a float32 row and a profile.
        matrices = samples * (24 * genes + (12 + 8 * has_second_profile) * nodes)
        matrices += _PER_RESIDENT_NODE * nodes * (nodes > genes)
        resident = least + 1.5 * matrices if nodes else np.inf
        return cls(least if in_pieces else int(resident) + 1, _PER_NODE * nodes, matrices, resident)


class CudaBackend(Backend):
    """Keeps the whole job on the device if it fits. If not, it stays on the host and is scored in pieces."""

    name = "cuda"

    def __init__(self, workers: Workers, gpu: Device, budget: int, footprint: Footprint) -> None:
        if footprint.least > budget:
            raise not_enough_memory("This job", footprint.least, budget)
        self.resident = footprint.resident <= budget
        super().__init__(workers, budget - footprint.tables - footprint.matrices * self.resident)
        self.gpu, self.device = gpu, gpu.name
        self.xp = gpu.cp if self.resident else np
        self._device_cells = min(self.memory // 128, 2**25)

    def permuter(self, job: Job) -> Permuter:
        return make_device_permuter(job, self, self.gpu)

    def index(self, points: Floats) -> Index:
        return CudaIndex(points, self, self.gpu)

    def stream[Item, Value](self, task: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return map(task, items)

    @property
    def cells(self) -> int:
        return self._device_cells if self.resident else super().cells

    def upload(self, array: Array) -> Array:
        if on_device(array) or not (self.resident and array.nbytes > transfers.CHUNK_BYTES and array.flags.forc):
            return super().upload(array)
        return transfers.upload_array(array, self.gpu, self.workers)

    def start_download(self, array: Array) -> Callable[[], Any]:
        if not on_device(array) or array.nbytes <= transfers.CHUNK_BYTES // 4:
            return super().start_download(to_host(array))
        return transfers.start_download(array, self.gpu, self.workers)

    def add_rows(self, sums: Sums, rows: Array, out: Array) -> None:
        if not on_device(rows):
            return super().add_rows(sums, rows, out)
        indices = {"targets": sums.targets, "starts": sums.starts, "sources": sums.rows, "segments": sums.segments}
        return self.gpu.launch(
            "add_rows",
            (max(len(sums.segments) - 1, 0),),
            128,
            rows=rows,
            width=rows.shape[1],
            weights=move(sums.weights, self.gpu.cp),
            out=out,
            **{name: move(values.astype(np.int32, copy=False), self.gpu.cp) for name, values in indices.items()},
        )

    def sort_rows(self, rows: Array) -> Array:
        if not on_device(rows) or rows.dtype != np.float32:
            return super().sort_rows(rows)
        step = 1 if rows.shape[1] >= _LONG_ROW else max(1, 2 * self._device_cells // rows.shape[1])
        for span in spans(len(rows), step):
            self._sort_together(rows[span])
        return rows

    def _sort_together(self, rows: Array) -> None:
        if len(rows) == 1:
            rows[0].sort()
            return
        with suppress(MemoryError):
            self._sort_by_keys(rows)
            return
        self._sort_together(rows[: len(rows) // 2])
        self._sort_together(rows[len(rows) // 2 :])

    def _sort_by_keys(self, rows: Array) -> None:
        arguments = {"rows": rows, "count": rows.size, "keys": (keys := self.gpu.cp.empty(rows.size, dtype=np.uint64))}
        self.gpu.launch_threads("encode_sort_keys", rows.size, width=rows.shape[1], **arguments)
        keys.sort()
        self.gpu.launch_threads("decode_sort_keys", rows.size, **arguments)

    def count_below(self, sorted_rows: Array, values: Floats) -> Ints:
        if not on_device(sorted_rows):
            return super().count_below(sorted_rows, values)
        counts = self.gpu.cp.empty((len(sorted_rows), len(values)), dtype=np.int32)
        self.gpu.launch_threads(
            "count_below",
            counts.size,
            rows=sorted_rows,
            count=len(sorted_rows),
            width=sorted_rows.shape[1],
            values=move(values.astype(np.float32), self.gpu.cp),
            probes=len(values),
            counts=counts,
        )
        return to_host(counts).astype(np.int64)

    def count_stretches(self, winning: Array, pairs: Array, continues: Array, grid_shift: int) -> Array:
        if not on_device(winning):
            return super().count_stretches(winning, pairs, continues, grid_shift)
        histogram = self.gpu.cp.zeros(2 ** (31 - grid_shift), dtype=np.uint64)
        self.gpu.launch(
            "count_stretches",
            (-(-len(pairs) // 256), len(winning)),
            256,
            winning=winning,
            gene_count=winning.shape[1],
            pairs=pairs,
            continues=continues,
            link_count=len(pairs),
            grid_shift=grid_shift,
            histogram=histogram,
        )
        return histogram.view(np.int64)


@contextmanager
def device_budget(gpu: Device, memory: int | None) -> Iterator[int]:
    """The bytes that a call may use. A caller's own budget is enforced, by a pool with that limit."""
    budget = int(0.9 * gpu.free_memory(for_own_pool=memory is not None))
    with ExitStack() as stack:
        if memory is not None:
            budget, pool = min(budget, memory), gpu.cp.cuda.MemoryPool()
            pool.set_limit(size=memory)
            stack.callback(pool.free_all_blocks)
            stack.enter_context(gpu.cp.cuda.using_allocator(pool.malloc))
        try:
            yield budget
        except MemoryError as error:
            # A sort whose workspace cannot be allocated raises a plain MemoryError.
            if not isinstance(error, gpu.cp.cuda.memory.OutOfMemoryError) and "bad_alloc" not in str(error):
                raise
            raise InputError(
                f"The GPU ran out of memory within a budget of {gigabytes(budget)}. Free the card, set a lower "
                "memory= so that the job runs in pieces, or use backend='cpu'."
            ) from error
