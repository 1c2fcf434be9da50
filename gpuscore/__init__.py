"""Permutation screening of genes and gene clusters against an outcome, on a GPU or a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from gpuscore._util.errors import DeviceError, InputError
from gpuscore.version import __version__

if TYPE_CHECKING:
    from gpuscore import plots
    from gpuscore.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "ClusterResult",
    "Dataset",
    "DeviceError",
    "Eigengene",
    "InputError",
    "Model",
    "MultiClass",
    "OneClass",
    "Paired",
    "Quantitative",
    "RegionResult",
    "SamResult",
    "ScreenResult",
    "SetResult",
    "Simulation",
    "Survival",
    "TimeCourse",
    "Tree",
    "TwoClass",
    "WhitenedResult",
    "__version__",
    "car_score",
    "cat_score",
    "cluster_score",
    "f_car",
    "f_cat",
    "linkage",
    "load",
    "one_vs_rest",
    "plan_study",
    "plots",
    "read",
    "read_clusters",
    "regions",
    "sam",
    "screen",
    "selector",
    "set_score",
    "simulate",
    "whiten",
]


def __getattr__(name: str) -> Any:
    """NumPy, pandas, Numba and Matplotlib load on first use, so that `gpuscore --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module 'gpuscore' has no attribute {name!r}")
    if name == "plots":
        return importlib.import_module("gpuscore.plots")
    return getattr(importlib.import_module("gpuscore.api"), name)


def __dir__() -> list[str]:
    return __all__
