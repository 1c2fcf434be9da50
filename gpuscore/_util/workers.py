"""The thread pool of one call."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from gpuscore._util.errors import check_number

#: What `threads=None` means within a call that was given a number.
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def available_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Those that the process may run on, or fewer if a container limits its CPU time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, quota_file.read_text().split())
        return min(cores, -(-quota // period))
    return cores


def check_threads(threads: int | None) -> None:
    if threads is not None:
        check_number("threads", threads, 1, 4096, whole=True)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    check_threads(threads)
    token = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count(threads: int | None = None) -> int:
    return threads or _threads.get() or available_cores()


class Workers:
    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self._caller = pool, threading.current_thread()
        self.count = count
        self.cancelled = False

    @property
    def available(self) -> int:
        """The threads that `map` would use from here. A task that waited for other tasks could starve the pool."""
        return self.count if threading.current_thread() is self._caller else 1

    def check_cancelled(self) -> None:
        """For tasks of unknown length, which would otherwise hold up Ctrl-C."""
        if self.cancelled:
            raise CancelledError

    def stream[Item, Value](self, task: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Results in order. Few tasks are queued at once, so memory is bounded and Ctrl-C is prompt."""
        if self.count == 1:
            yield from map(task, items)
            return
        pending: deque[Future[Value]] = deque()
        for item in items:
            pending.append(self._pool.submit(task, item))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def map[Item, Value](self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        items = list(items)
        shared = min(self.available, len(items)) > 1
        return list(self.stream(task, items) if shared else map(task, items))

    def background[Value](self, task: Callable[[], Value]) -> Future[Value]:
        return self._pool.submit(task)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any call runs; the last call to finish restores the setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._limit = _blas().limit(limits=1)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limit.restore_original_limits()

    def forget_calls(self) -> None:
        """A forked child has none of the threads that were making them."""
        if self._calls:
            self._limit.restore_original_limits()
        self._lock, self._calls = threading.Lock(), 0


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.forget_calls)


@contextmanager
def open_workers(threads: int | None) -> Iterator[Workers]:
    count = thread_count(threads)
    pool = ThreadPoolExecutor(count, thread_name_prefix="gpuscore")
    workers = Workers(pool, count)
    with _serial_blas:
        try:
            yield workers
        finally:
            workers.cancelled = True
            pool.shutdown(cancel_futures=True)
