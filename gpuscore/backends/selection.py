"""Choosing and opening a backend."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import NamedTuple

from gpuscore._util.arrays import Array, on_device
from gpuscore._util.errors import InputError, counted, gigabytes
from gpuscore._util.jit import compile_notice
from gpuscore._util.progress import Progress
from gpuscore._util.workers import Workers, open_workers
from gpuscore.backends.base import Backend, Context, Job
from gpuscore.backends.cpu.backend import CpuBackend
from gpuscore.backends.cuda.backend import CudaBackend, Footprint, device_budget
from gpuscore.backends.cuda.device import Device, Unavailable, device_count, keep_current_device, open_device
from gpuscore.backends.cuda.python_score import compile_for_device
from gpuscore.backends.reference import NumpyBackend
from gpuscore.backends.self_check import check_backend
from gpuscore.model.options import Options, Resources
from gpuscore.statistics.base import Statistic

#: Multiply-adds per second on one core, and the seconds that the first and later calls spend reaching a GPU.
_CORE_RATE, _COLD_START, _WARM_START = 5e10, 1.0, 0.001
#: The devices that have passed the self-check in this process.
_checked: set[Device] = set()


class Workload(NamedTuple):
    values: Array
    nodes: int
    permutations: int
    builds_tree: bool
    statistic: Statistic | None = None
    whitens: bool = False

    @classmethod
    def of(cls, job: Job) -> "Workload":
        genes = job.profiles[: job.grouping.genes]
        return cls(genes, len(job.norms), job.permutations, False, job.statistic, job.statistic.refits)

    @property
    def _has_second_profile(self) -> bool:
        return self.whitens or (self.statistic is not None and self.statistic.ranks)

    @property
    def footprint(self) -> Footprint:
        genes, samples = self.values.shape
        return Footprint.of(genes, self.nodes, samples, not self.whitens, self._has_second_profile)

    @property
    def host_bytes(self) -> int:
        """What no budget can shrink: the prepared matrix, and each node's rows and numbers."""
        genes, samples = self.values.shape
        return samples * (8 * genes + (12 + 8 * self._has_second_profile) * self.nodes) + 260 * self.nodes

    def host_buffers(self, budget: int | None) -> int | None:
        """What is left for the working buffers. Much less than a tenth more would save little and cost much time."""
        return None if budget is None else max(budget - self.host_bytes, min(budget, self.host_bytes // 10))

    def cpu_seconds(self, threads: int) -> float:
        """A rough guess, which only has to tell small jobs from large ones."""
        genes, samples = self.values.shape
        per_score = self.statistic.cost if self.statistic else 0
        if self.whitens and self.statistic and self.statistic.design.compares_means:
            per_score = samples  # cat refits its whitening.
        scoring = self.nodes * (self.permutations + 1000 * bool(self.permutations)) * (samples + 100) * per_score
        return (scoring + self.builds_tree * genes**2 * samples) / (_CORE_RATE * threads**0.8)


def checked_device(workers: Workers, number: int | None = None) -> Device:
    device = open_device(number)
    if device not in _checked:
        with device.current():
            check_backend(CudaBackend(workers, device, 2**26, Footprint.of(1, 1, 1)))
        _checked.add(device)
    return device


def named_devices(resources: Resources) -> list[int]:
    """The GPUs that `devices` asks for, if it is given."""
    if resources.devices is None:
        return []
    try:
        count = device_count()
    except Unavailable as error:
        raise _no_cuda(error) from error
    numbers = resources.device_numbers() or list(range(count))
    if max(numbers, default=count) >= count:
        raise InputError(f"devices is {resources.devices!r}, but CuPy sees {counted(count, 'GPU')}, numbered from 0.")
    return numbers


def _no_cuda(error: Unavailable) -> InputError:
    return InputError(f"The cuda backend does not work here. {error}; or use backend 'cpu'.")


def _choose_device(resources: Resources, workload: Workload, workers: Workers) -> Device | None:
    named, given = named_devices(resources), on_device(workload.values)
    insist = resources.backend == "cuda" or bool(named)
    start = _WARM_START if _checked else _COLD_START
    if not insist and not (resources.backend == "auto" and (given or workload.cpu_seconds(workers.count) > start)):
        return None
    number = workload.values.device.id if given else next(iter(named), None)
    if named and number != named[0]:
        raise InputError(f"The matrix is on GPU {number}, so devices must begin with {number}.")
    try:
        if len(named) > 1:
            keep_current_device(named)
        device = checked_device(workers, number)
        with device.current():
            if workload.statistic and workload.statistic.source:
                compile_for_device(*workload.statistic.source)
            free = device.free_memory()
    except Unavailable as error:
        if insist:
            raise _no_cuda(error) from error
        return None
    except InputError:  # The Python score compiles for the CPU alone.
        if insist:
            raise
        return None
    need = workload.footprint.least + 5 * workload.values.size * workload.builds_tree
    return device if insist or need < min(0.9 * free, resources.memory or need + 1) else None


@contextmanager
def open_backend(resources: Resources, workload: Workload) -> Iterator[Backend]:
    memory = None if resources.memory is None else int(resources.memory)
    with open_workers(resources.threads) as workers:
        device = _choose_device(resources, workload, workers)
        if device is None:
            yield (NumpyBackend if resources.backend == "numpy" else CpuBackend)(workers, workload.host_buffers(memory))
            return
        with device.current(), device_budget(device, memory) as budget:
            yield CudaBackend(workers, device, budget, workload.footprint)


@contextmanager
def open_context(options: Options, workload: Workload) -> Iterator[Context]:
    with compile_notice.listening(options.progress is not False), open_backend(options.resources, workload) as backend:
        over = backend.device is None and (options.resources.memory or inf) < workload.host_bytes
        note = f"The data alone take about {gigabytes(workload.host_bytes)}, which is over the budget."
        yield Context(options, backend, Progress(options.progress), [note] if over else [])
