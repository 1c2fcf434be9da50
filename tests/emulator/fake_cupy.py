"""The parts of the `cupy` module that gpuscore uses, with g++ in place of NVRTC."""

import ctypes
import hashlib
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
from scipy.special import ndtr

from tests.emulator.arrays import (
    CARDS,
    DEFAULT_POOL,
    Device,
    DeviceArray,
    MemoryPool,
    OutOfMemoryError,
    current,
    free_on_card,
    on_device,
    set_device,
    unwrap,
    wrap,
)

# Each of these exists in CuPy under the same name.
FUNCTIONS = """
abs arange argsort ascontiguousarray bincount broadcast_to cbrt concatenate copyto cumsum diag diff divmod empty_like
exp fill_diagonal flatnonzero floor full interp isfinite isinf isnan log1p log2 maximum median minimum moveaxis
nan_to_num nanmean ones searchsorted sign sort sqrt stack subtract where zeros
"""


_FLAGS = "-std=c++20 -O2 -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -U_FORTIFY_SOURCE -shared -fPIC"
#: The shared memory that a block may request on a workstation card.
SHARED_BYTES = 99 * 1024
_one_kernel_at_a_time = threading.Lock()


@cache
def build(source):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (?:__\w+\(.*?\) )?(\w+)", source))
    header, text = Path(__file__).with_name("cuda.h"), (source + exports).encode()
    key = hashlib.sha256(
        text + header.read_bytes() + header.with_name("ptx.h").read_bytes() + _FLAGS.encode()
    ).hexdigest()
    if not (library := header.with_name("__pycache__") / f"{key}.so").exists():  # Many tests start a process.
        library.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            command = [
                "g++",
                *_FLAGS.split(),
                "-include",
                header,
                "-x",
                "c++",
                "-",
                "-o",
                new := Path(folder, "new.so"),
            ]
            subprocess.run(command, input=text, check=True)
            new.replace(library)
    return ctypes.CDLL(str(library))


class RawKernel:
    def __init__(self, source, name, options):
        self.source, self.name, self.max_dynamic_shared_size_bytes = source, name, 48 * 1024

    def compile(self):
        if CARDS.capability < (7, 5):
            raise RuntimeError("nvrtc: error: invalid value for --gpu-architecture (-arch)")
        self.launch = getattr(build(self.source), f"launch_{self.name}")
        self.launch.restype = ctypes.c_bool

    def __call__(self, blocks, threads, arguments, shared_mem=0):
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= SHARED_BYTES
        values = [np.array(unwrap(a).ctypes.data if isinstance(a, DeviceArray) else a) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        x, y = (*blocks, 1)[:2]
        assert x > 0 and 0 < y < 65536 and threads[0] % 32 == 0
        with _one_kernel_at_a_time:
            converged = self.launch(x, y, threads[0], shared_mem, pointers)
        assert converged, f"{self.name}: a warp diverged at a vote or shuffle"


def empty(shape, dtype=float, order="C"):
    """Filled with rubbish, so that reading what nothing wrote shows."""
    return wrap(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0x7F7F7F, dtype=dtype, order=order))


def dot(left, right, out, beta=0):
    out.held[...] = unwrap(left).astype(np.float32) @ unwrap(right).astype(np.float32) + (out.held if beta else 0)


@contextmanager
def using_allocator(malloc):
    previous, current.pool = current.pool, malloc.__self__
    try:
        yield
    finally:
        current.pool = previous


def device_properties(number):
    major, minor = CARDS.capability
    return {
        "name": b"Emulated GPU",
        "multiProcessorCount": 2,
        "major": major,
        "minor": minor,
        "sharedMemPerBlockOptin": SHARED_BYTES,
    }


def make_cupy(edit=lambda source: source):
    """`edit` may plant a fault in the kernels' source."""
    cupy, pool = ModuleType("cupy"), DEFAULT_POOL
    vars(cupy).update({name: on_device(getattr(np, name)) for name in FUNCTIONS.split()})
    vars(cupy).update(ndarray=DeviceArray, empty=empty, dot=dot, get_default_memory_pool=lambda: pool)
    cupy.asarray = lambda values: values if isinstance(values, DeviceArray) else wrap(np.array(values))
    cupy.RawKernel = lambda source, name, options: RawKernel(edit(source), name, options)
    cupy.linalg = SimpleNamespace(
        **{name: on_device(getattr(np.linalg, name)) for name in ("cholesky", "eigh", "solve")}
    )
    cupy.cuda = SimpleNamespace(
        runtime=SimpleNamespace(
            getDeviceCount=lambda: 3,
            driverGetVersion=lambda: 0,
            runtimeGetVersion=lambda: 13000,
            setDevice=set_device,
            getDeviceProperties=device_properties,
            memGetInfo=lambda: (free_on_card(), CARDS.bytes),
        ),
        driver=SimpleNamespace(ctxGetCurrent=lambda: int(current.has_context)),
        device=SimpleNamespace(get_cublas_handle=lambda: 0),
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        Stream=lambda non_blocking: SimpleNamespace(synchronize=lambda: None),
        Event=lambda disable_timing: SimpleNamespace(record=lambda: None, synchronize=lambda: None),
        alloc_pinned_memory=bytearray,
        Device=Device,
        MemoryPool=MemoryPool,
        using_allocator=using_allocator,
    )
    cupy.cublas = SimpleNamespace(
        gemm=lambda plain, transposed, left, right, out, beta: dot(left, right.T, out, beta),
        cublas=SimpleNamespace(getMathMode=lambda handle: 0, setMathMode=lambda handle, mode: None),
    )
    return cupy


@contextmanager
def installed(cupy):
    modules = {"cupy": cupy, "cupy.cublas": cupy.cublas, "cupyx.scipy.special": SimpleNamespace(ndtr=on_device(ndtr))}
    previous = {name: sys.modules.pop(name) for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield cupy
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(previous)
