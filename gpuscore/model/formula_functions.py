"""Functions that a formula may call, in addition to formulaic's or in their place."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import InputError, check_number, listing
from gpuscore.model.matrix import label_text


def encode_factor(data: Any, *args: Any, levels: Iterable[Any] | None = None, **options: Any) -> Any:
    """formulaic's `C`, but refusing values outside the levels, which it would encode as the reference level."""
    from formulaic.transforms import C

    column = pd.Series(data)
    if missing_count := column.isna().sum():
        raise InputError(f"the expression in C() gives no level to {missing_count} of the samples")
    if levels is None:
        return C(data, *args, **options)
    observed = {label_text(value): value for value in column.unique()}
    requested = [label_text(level) for level in levels]
    if omitted := [label for label in observed if label not in requested]:
        raise InputError(
            f"levels= omits {listing(omitted)}. List every level and test a contrast of them, or mark those samples "
            "as missing (NA) to exclude them"
        )
    if absent := [label for label in requested if label not in observed]:
        raise InputError(f"levels= lists {listing(absent)}, which no sample has. Its levels are {listing(observed)}")
    return C(data, *args, levels=[observed[label] for label in requested], **options)


def build_natural_spline(x: Any, df: int = 1, knots: Any = None) -> Floats:
    """Return a basis that, with an intercept, spans the same space as R's `splines::ns(x, df, knots)`."""
    from scipy.interpolate import CubicSpline

    check_number("df", df, 1, len(x), whole=True)
    x = np.asarray(x, dtype=float)
    interior = np.quantile(x, np.arange(1, df) / df) if knots is None else np.sort(np.ravel(knots))
    all_knots = np.concatenate([[x.min()], interior, [x.max()]])
    if (np.diff(all_knots) <= 0).any():
        raise InputError("the knots of ns() must be distinct and inside the variable's range. Lower df")
    return CubicSpline(all_knots, np.eye(len(all_knots)), bc_type="natural")(x)[:, 1:]


FORMULA_FUNCTIONS = {"C": encode_factor, "ns": build_natural_spline}
