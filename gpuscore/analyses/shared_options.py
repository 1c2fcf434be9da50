"""The options that every analysis takes: their types, and their entries in each signature and docstring."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypedDict

from gpuscore.model.options import Options, Resources


class SharedOptions(TypedDict, total=False):
    """The defaults are those of `Options` and `Resources`."""

    permutations: Any
    seed: int
    transform: str
    impute: str
    center_samples: bool
    standardize: bool | None
    null: str
    deltas: Any
    progress: bool | None
    layer: str | None
    backend: str
    memory: float | None
    threads: int | None
    devices: Sequence[int] | str | None
    client: Any


_DEFAULTS = {field.name: field.default for field in (*fields(Options), *fields(Resources))}
_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS[name], annotation=annotation)
    for name, annotation in SharedOptions.__annotations__.items()
]
_DOCUMENTATION = """Other Parameters
----------------
permutations : int or array_like
    The number to draw, or an array with one per row. A small design is enumerated instead.
seed : int
    Permutation b depends only on this and on b.
transform : str
    The data type, if "auto" should not infer it: "counts", "sparse", "intensities", "ratios", "logged", "fractions"
    or "linear". "log2" is a plain logarithm, and "none" leaves the values unchanged.
impute : {"auto", "neighbours", "low"}
    "auto" imputes nothing: a missing value is censored, or has weight zero. "neighbours" imputes it from the nearest
    genes, and "low" at the detection limit.
center_samples : bool
    Whether to subtract each sample's median.
standardize : bool, optional
    Whether to divide each gene by its standard deviation. By default `cluster_score` divides by a power of it, which
    nears 1 as the sample count grows, and the other analyses do not.
null : {"auto", "permute", "flip"}
    "auto" allows for heteroscedasticity, "permute" is the plain permutation test, and "flip" draws random signs.
deltas : array_like, optional
    The values of Δ in the Δ table.
progress : bool, optional
    Whether to draw progress bars. By default, for long stages in a terminal or a notebook.
layer : str, optional
    An AnnData's layer, in place of `X`.
backend : {"auto", "cuda", "cpu", "numpy"}
    "auto" takes the fastest that works.
memory : float, optional
    A budget in bytes: of device memory on `cuda`, and otherwise for what the call allocates.
threads : int, optional
    The maximum thread count. By default, all the cores that the process may use.
devices : sequence of int or "all", optional
    The GPUs that share the permutations.
client : dask.distributed.Client, optional
    A cluster whose workers run the permutations.

"""


def with_shared_options[**Arguments, Result](analysis: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Expand `**shared` for `help`, as a type checker does, and reject any other keyword."""
    *own_parameters, _ = (signature := inspect.signature(analysis)).parameters.values()
    signature = signature.replace(parameters=[*own_parameters, *_PARAMETERS])

    @functools.wraps(analysis)
    def check_and_call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        signature.bind(*args, **options)
        return analysis(*args, **options)

    vars(check_and_call)["__signature__"] = signature
    check_and_call.__doc__ = (inspect.getdoc(analysis) or "").replace("Examples\n", f"{_DOCUMENTATION}Examples\n")
    return check_and_call
