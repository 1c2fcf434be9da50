"""One GPU: launching kernels with checked arguments, and the matrix products."""

import importlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, namespace, on_device, spans
from gpuscore._util.errors import InputError, gigabytes
from gpuscore._util.rounding import SUM_BLOCK
from gpuscore.backends.cuda import sources

WARP = 32
_CUBLAS_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_OLDEST_FOR_CUDA_13 = (7, 5)


class Unavailable(Exception):
    """No GPU works here. The message says why, and what to do."""


def not_enough_memory(what: str, need: int, available: int) -> InputError:
    return InputError(
        f"{what} needs at least {gigabytes(need)} of GPU memory, and {gigabytes(available)} is available. "
        "Raise memory=, free the card, or use backend='cpu'."
    )


@contextmanager
def _switched_to(cupy: Any, number: int) -> Iterator[None]:
    """Choosing a GPU opens a context on it, so a thread does not go back to one that it has never used."""
    previous = cupy.cuda.Device().id
    if previous == number or cupy.cuda.driver.ctxGetCurrent():
        with cupy.cuda.Device(number):
            yield
    else:
        cupy.cuda.runtime.setDevice(number)
        yield


def device_of(array: Array) -> AbstractContextManager[None]:
    """The context within which this thread's CuPy calls go to the array's GPU, if it is on one."""
    return _switched_to(namespace(array), array.device.id) if on_device(array) else nullcontext()


class Device:
    def __init__(self, cupy: Any, number: int) -> None:
        self.cp, self.number, self.process = cupy, number, os.getpid()
        properties = cupy.cuda.runtime.getDeviceProperties(number)
        self.name: str = properties["name"].decode()
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self.has_tensor_cores: bool = properties["major"] >= 8
        #: By name, whether each fused kernel that this process has needed is used.
        self.kernel_choices: dict[str, bool] = {}
        if cupy.cuda.runtime.runtimeGetVersion() >= 13000:
            self._check_capability(properties["major"], properties["minor"])
        self._cublas = importlib.import_module("cupy.cublas")
        self._kernels: dict[tuple[str, sources.Constants], Any] = {}
        for name, (file, _) in sources.kernels().items():
            if not sources.uses_tensor_cores(file):
                self._get_kernel(name, ())
        probe = cupy.ones((2, 2), dtype=np.float32)
        self.multiply(probe, probe, cupy.empty_like(probe))  # Loads cuBLAS, so that its absence shows now.

    def _check_capability(self, major: int, minor: int) -> None:
        if (major, minor) < _OLDEST_FOR_CUDA_13:
            raise Unavailable(
                f"CUDA 13 cannot compile for the {self.name}, which has compute capability {major}.{minor}. "
                "In a new environment, from the gpuscore folder, run pip install '.[cuda12]'"
            )

    def current(self) -> AbstractContextManager[None]:
        """The context within which this thread's CuPy calls go to this GPU."""
        return _switched_to(self.cp, self.number)

    def free_memory(self, *, for_own_pool: bool = False) -> int:
        """Blocks that CuPy's default pool has cached are free to it alone. For another pool, it gives them up."""
        pool = self.cp.get_default_memory_pool()
        if for_own_pool:
            pool.free_all_blocks()  # Those that are partly in use stay.
        free = self.cp.cuda.runtime.memGetInfo()[0] + (0 if for_own_pool else pool.free_bytes())
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def synchronize(self) -> None:
        self.cp.cuda.get_current_stream().synchronize()

    def _get_kernel(self, name: str, constants: sources.Constants) -> Any:
        if (name, constants) not in self._kernels:
            source = sources.specialize_source(sources.kernels()[name][0], constants)
            kernel = self.cp.RawKernel(source, name, options=("-std=c++17",))
            kernel.compile()
            if constants:
                kernel.max_dynamic_shared_size_bytes = self.shared_bytes
            self._kernels[name, constants] = kernel
        return self._kernels[name, constants]

    def launch(
        self,
        kernel: str,
        blocks: tuple[int, ...],
        threads: int,
        constants: sources.Constants = (),
        shared_bytes: int = 0,
        /,
        **given: Any,
    ) -> None:
        """CuPy checks nothing about a kernel's arguments, so they are checked against its source here."""
        arguments: list[Any] = []
        for name, dtype, is_array in sources.kernels()[kernel][1]:
            value = given.pop(name)
            if not is_array:
                arguments.append(np.dtype(dtype).type(value))
            elif isinstance(value, self.cp.ndarray) and value.flags.c_contiguous and dtype in (None, value.dtype.name):
                arguments.append(value if value.size else np.uint64(0))
            else:
                raise TypeError(f"{kernel}: {name} must be a contiguous device array of {dtype}.")
        if given:
            raise TypeError(f"{kernel} takes no {', '.join(given)}.")
        if min(blocks):
            self._get_kernel(kernel, constants)(blocks, (threads,), tuple(arguments), shared_mem=shared_bytes)

    def launch_threads(self, kernel: str, count: int, constants: sources.Constants = (), /, **given: Any) -> None:
        self.launch(kernel, (-(-count // 256),), 256, constants, **given)

    def multiply(self, left: Array, right: Array, out: Array) -> None:
        """out = left · rightᵀ, summed in float32. Lower precision would break the rounding bounds."""
        if left.dtype == np.float32:
            for terms in spans(left.shape[1], SUM_BLOCK):
                a, b = (self.cp.ascontiguousarray(part[:, terms]) for part in (left, right))
                # Unlike matmul, this ignores CUPY_TF32.
                self._cublas.gemm("N", "T", a, b, out=out, beta=float(terms.start > 0))
            return
        library, handle = self._cublas.cublas, self.cp.cuda.device.get_cublas_handle()
        mode = library.getMathMode(handle)
        library.setMathMode(handle, _CUBLAS_DISALLOW_REDUCED_PRECISION_REDUCTION)
        try:
            self.cp.dot(left, right.T, out=out)
        finally:
            library.setMathMode(handle, mode)


@cache
def _device(cupy: Any, number: int) -> Device:
    return Device(cupy, number)


@contextmanager
def _cupy() -> Iterator[Any]:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise Unavailable(
            "CuPy is not installed, or does not load. From the gpuscore folder, run pip install '.[cuda13]' "
            "(or '.[cuda12]' for an older driver, or a Pascal or Volta card)"
        ) from error
    try:
        yield cupy
    except Unavailable:
        raise
    except Exception as error:  # The driver, NVRTC and cuBLAS each fail in their own way.
        raise Unavailable(
            f"CuPy cannot use a GPU ({first_line(error)}). Check nvidia-smi, and that the extra fits the driver"
        ) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def device_count() -> int:
    with _cupy() as cupy:
        return cupy.cuda.runtime.getDeviceCount()


def keep_current_device(wanted: list[int]) -> None:
    """If CuPy's current GPU is wanted anyway, open it first, so that the thread returns to it."""
    with _cupy() as cupy:
        if (number := cupy.cuda.Device().id) in wanted:
            cupy.cuda.runtime.setDevice(number)


def open_device(number: int | None = None) -> Device:
    """By default, CuPy's current one."""
    with _cupy() as cupy:
        number = cupy.cuda.Device(number).id
        with _switched_to(cupy, number):
            device = _device(cupy, number)
    if device.process != os.getpid():
        raise Unavailable("CUDA does not work in a process that was forked after it started. Use the 'spawn' method")
    return device
