"""A score written in Python, `f(profile, y) -> (r, s)`, compiled by Numba."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from gpuscore._util.arrays import Array, Floats, row_dots, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.jit import OPTIONS, inline, jit
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.base import Estimates, Source, Statistic

ALLOWED = (
    "A score is a plain function f(profile, y) that returns two numbers, (r, s), with s >= 0. For survival, "
    "y[j, 0] is a time and y[j, 1] an event. It may use "
    "loops, indexing, len, abs, min, max, arithmetic and the math module, and must not change its arguments. "
    "NumPy functions that Numba supports work with backend='cpu' only."
)


class PythonScore(Statistic):
    cost = 30

    def __init__(self, design: Design, function: Callable[..., Any], ranks: bool = False) -> None:
        super().__init__(design, ranks)
        function = getattr(function, "py_func", function)
        if not inspect.isfunction(function):
            raise InputError(f"statistic is {function!r}, which is not a Python function. {ALLOWED}")
        if not design.signed and (design.has_covariates or design.classes is None):
            raise InputError("A Python score cannot adjust several classes for covariates, or test several columns.")
        if design.subjects is not None:
            raise InputError(
                "statistic= is not supported with repeated measures: a subject's samples are reduced to contrasts, "
                "which have no class code or quantity to pass as y. For two conditions per subject use Paired; "
                "otherwise use the built-in score."
            )
        self.function = function
        self.y: Any = design.contrast[:, 0] if design.has_covariates else design.y
        if design.event is not None:
            self.y = np.column_stack([design.y, design.event])
        self.source = Source(function, self.y.ndim, _fingerprint(function))
        try:
            self._evaluate = _compile(*self.source)
            # Compiled code does not check its indices, so Python goes first.
            with np.errstate(all="ignore"):
                function(np.cos(np.arange(design.units)), self.y.copy())
        except (numba.core.errors.NumbaError, TypeError, LookupError) as error:
            raise does_not_compile(function, error) from error
        except (ArithmeticError, ValueError):
            pass  # The made-up profile is outside the score's domain, which says nothing about the data.

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process compiles the function for itself."""
        return PythonScore, (self.design, self.function, self.ranks)

    def gene_rows(self, units: Array) -> Array:
        return super().gene_rows(units) if self.design.adjusted else units

    def observe(self, profiles: Array) -> Estimates:
        effect, se = self._effects(to_host(profiles), self.y[None])[..., 0]
        if not (np.isfinite(effect).all() and np.isfinite(se).all() and (se >= 0).all()):
            raise InputError(f"{self.function.__name__} returned NaN, an infinity or s < 0 on these data. {ALLOWED}")
        return Estimates(effect, se, row_dots(profiles, profiles) ** 0.5, effect[:, None])

    def permute(self, draws: Draws) -> Floats:
        responses = draws.apply(self.y)
        return self.design.residuals(responses) if self.design.has_covariates else responses

    def scores(self, profiles: Floats, offsets: Floats, responses: Floats) -> Floats:
        return _ratios(self._effects(profiles, responses), offsets)

    def _effects(self, profiles: Floats, responses: Floats) -> Floats:
        values = np.empty((2, len(profiles), len(responses)))
        try:
            self._evaluate(np.ascontiguousarray(profiles), np.ascontiguousarray(responses), values)
        except Exception as error:  # It is the user's own code.
            raise InputError(
                f"{self.function.__name__} failed, given y of shape {self.y.shape}: {error}. {ALLOWED}"
            ) from error
        return values


@jit
def _ratios(values: Floats, offsets: Floats) -> Floats:
    scores = np.empty(values.shape[1:])
    for i in range(len(scores)):
        for b in range(values.shape[2]):
            scores[i, b] = _bounded(values[0, i, b], values[1, i, b] + offsets[i])
    return scores


def bounded_ratio(effect: float, denominator: float) -> float:
    """A permuted score that is undefined counts as 0, and none leaves the range of float32."""
    value = effect / denominator
    return max(min(value, 1e30), -1e30) if value == value else 0.0


_bounded = inline(bounded_ratio)


def does_not_compile(function: Callable[..., Any], error: Exception) -> InputError:
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "pipeline" not in line]
    return InputError(f"The score {function.__name__} does not compile: {' '.join(lines[:3])}\n{ALLOWED}")


def _fingerprint(function: Any) -> tuple[Any, ...]:
    """Numba freezes the outside values that a function reads, so a change in them must compile it anew."""
    outside = inspect.getclosurevars(function)
    values = [*outside.globals.values(), *outside.nonlocals.values(), function.__defaults__]
    return tuple(value.tobytes() if isinstance(value, np.ndarray) else repr(value) for value in values)


@lru_cache(maxsize=16)
def _compile(function: Callable[..., Any], response_dimensions: int, fingerprint: object) -> Any:
    score = numba.njit(**OPTIONS)(function)

    def evaluate(profiles: Floats, responses: Floats, values: Floats) -> None:
        for i in range(len(profiles)):
            for b in range(len(responses)):
                values[0, i, b], values[1, i, b] = score(profiles[i], responses[b])

    def frozen(dimensions: int) -> Any:
        return numba.types.Array(numba.float64, dimensions, "C", readonly=True)

    signature = (frozen(2), frozen(response_dimensions + 1), numba.float64[:, :, ::1])
    return numba.njit(signature, **OPTIONS)(evaluate)
