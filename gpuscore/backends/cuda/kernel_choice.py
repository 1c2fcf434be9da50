"""Whether a card uses a fused kernel: it must agree with `numpy`, and be faster than the tiled alternative.

Each process verifies the kernel. The timings are saved by card and version, so later runs make the same choice.
"""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gpuscore.backends.cuda.device import Device
from gpuscore.version import __version__

#: Returns the seconds that the fused and the tiled kernels take for the same work.
type Timer = Callable[[], tuple[float, float]]


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuscore")


def get_timings_directory(device: Device) -> Path:
    return get_cache_directory() / __version__ / device.name.replace("/", "-")


def choose_fused_kernel(device: Device, name: str, verify_kernel: Callable[[], bool], time_kernels: Timer) -> bool:
    """`name` identifies the kernel and the constants for which it is compiled."""
    if name not in device.kernel_choices:
        is_correct = _try_kernel(device, verify_kernel)
        device.kernel_choices[name] = is_correct and _get_speedup(device, name, time_kernels) > 1
    return device.kernel_choices[name]


def _try_kernel(device: Device, verify_kernel: Callable[[], bool]) -> bool:
    """The check takes a few megabytes, which the caller's budget need not cover."""
    with device.cp.cuda.using_allocator(device.cp.get_default_memory_pool().malloc):
        try:
            return verify_kernel()
        except MemoryError:
            raise
        except Exception:  # NVRTC and the driver each fail in their own way on a card that cannot run the kernel.
            return False


def _get_speedup(device: Device, name: str, time_kernels: Timer) -> float:
    path = get_timings_directory(device) / f"{name}.json"
    if (speedup := _read_speedup(path)) is None:
        fused_seconds, tiled_seconds = time_kernels()
        speedup = tiled_seconds / fused_seconds
        with suppress(OSError):  # Without a writable cache, each process measures again.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(speedup), encoding="utf-8")
    return speedup


def _read_speedup(path: Path) -> float | None:
    try:
        return float(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def read_speedups(device: Device) -> dict[str, float]:
    """By kernel that has been timed on this model of card: the tiled alternative's time over its own."""
    speedups = {path.stem: _read_speedup(path) for path in sorted(get_timings_directory(device).glob("*.json"))}
    return {name: speedup for name, speedup in speedups.items() if speedup is not None}


def time_warm_call(device: Device, call: Callable[[], object]) -> float:
    """The faster of two calls, of which the first may compile and allocate."""
    times = []
    for _ in range(2):
        device.synchronize()
        start = time.perf_counter()
        call()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
