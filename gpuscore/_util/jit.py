"""How every Numba function here is compiled."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numba
from numba.core import event

from gpuscore._util.console import tell
from gpuscore._util.jit_cache import SafeCache

# Serial functions that release the GIL, run on our own thread pool: none of Numba's own
# threading layers is safe both after a fork and when called from several threads.
OPTIONS = {"nogil": True, "error_model": "numpy"}


class _Notice(event.Listener):
    """Says once that compiling is going on, as soon as it has taken long enough to be felt."""

    def __init__(self) -> None:
        self.advice = "Later runs will reuse them."
        self._first: float | None = None
        self._said = False

    def on_start(self, started: Any) -> None:
        if self._said or not started.data["dispatcher"].py_func.__module__.startswith("gpuscore."):
            return
        self._first = self._first or time.monotonic()
        if time.monotonic() - self._first > 0.5:
            self._said = True
            tell(f"compiling its loops, which takes some seconds. {self.advice}")

    def on_end(self, ended: Any) -> None:
        pass

    def cannot_keep(self) -> None:
        self.advice = "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder with room."

    def listening(self, wanted: bool) -> AbstractContextManager[Any]:
        self._first = None
        return event.install_listener("numba:compile", self) if wanted else nullcontext()


compile_notice = _Notice()


def jit(function: Callable[..., Any], **more: Any) -> Any:
    compiled = numba.njit(**OPTIONS, **more)(function)
    try:
        compiled._cache = SafeCache(function, compile_notice.cannot_keep)  # In place of `cache=True`.
    except RuntimeError:  # No cache folder is writable.
        compile_notice.cannot_keep()
    return compiled


def summing(function: Callable[..., Any]) -> Any:
    """For loops whose sums may be reordered, so that they are vectorised."""
    return jit(function, fastmath={"reassoc", "contract"})


def in_place(function: Callable[..., Any]) -> Any:
    """For loops that make no array. Numba would otherwise count references, with a lock, in each helper's call."""
    return jit(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """For small helpers of hot loops, which are compiled only as part of their callers."""
    return numba.njit(inline="always", **OPTIONS)(function)
