"""Large copies between the host and a device.

The driver stages a copy of pageable memory on one thread, far below the bus's rate, and holds up every other transfer
meanwhile. Here several threads each stage chunks through a page-locked buffer and a stream of their own.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuscore._util.arrays import Array, spans
from gpuscore._util.workers import Workers
from gpuscore.backends.cuda.device import Device

CHUNK_BYTES = 2**22
#: Enough threads to fill the bus. A background download takes half as many.
_MAX_THREAD_COUNT = 8


def upload_array(host: np.ndarray, device: Device, workers: Workers) -> Array:
    """`host` must be contiguous, in either order."""
    order = "C" if host.flags.c_contiguous else "F"
    uploaded = device.cp.empty(host.shape, dtype=host.dtype, order=order)
    source, target = (host, uploaded) if order == "C" else (host.T, uploaded.T)
    source, target = source.reshape(-1), target.reshape(-1)

    def copy_chunk(span: slice, buffer: np.ndarray, stream: Array) -> None:
        buffer[:] = source[span]
        target[span].set(buffer, stream=stream)
        stream.synchronize()

    _start_copy(source, copy_chunk, device, workers, min(workers.count, _MAX_THREAD_COUNT))()
    return uploaded


def start_download(array: Array, device: Device, workers: Workers) -> Callable[[], np.ndarray]:
    """Return the function that waits for the copy. Kernels run beside it, and must not write to `array`."""
    host, source = np.empty(array.shape, dtype=array.dtype), array.reshape(-1)
    target = host.reshape(-1)

    def copy_chunk(span: slice, buffer: np.ndarray, stream: Array) -> None:
        target[span] = source[span].get(stream=stream, out=buffer)

    wait = _start_copy(target, copy_chunk, device, workers, max(min(workers.count, _MAX_THREAD_COUNT) // 2, 1))

    def wait_for_copy() -> np.ndarray:
        wait()
        return host

    return wait_for_copy


def _start_copy(
    host: np.ndarray, copy_chunk: Callable[..., None], device: Device, workers: Workers, thread_count: int
) -> Callable[[], None]:
    cp, length = device.cp, CHUNK_BYTES // host.itemsize
    chunks = list(spans(len(host), length))
    device.synchronize()  # The streams below do not wait for the kernels that are queued.

    def copy_chunks(own_chunks: list[slice]) -> None:
        with device.current():
            buffer = np.frombuffer(cp.cuda.alloc_pinned_memory(CHUNK_BYTES), dtype=host.dtype, count=length)
            stream = cp.cuda.Stream(non_blocking=True)
            for span in own_chunks:
                workers.check_cancelled()
                copy_chunk(span, buffer[: span.stop - span.start], stream)

    futures = [
        workers.background(partial(copy_chunks, chunks[part]))
        for part in spans(len(chunks), -(-len(chunks) // thread_count))
    ]

    def wait() -> None:
        for future in futures:
            future.result()

    return wait
