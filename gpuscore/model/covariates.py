"""Covariates as columns of a design matrix."""

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import counted
from gpuscore.model.samples import Variables, categories, indicators, numbers
from gpuscore.tuning import FEW_LEVELS

#: Repeated integers of at least this size are identifiers, such as those of chips, or dates.
_MIN_IDENTIFIER = 100_000


def is_factor(column: pd.Series) -> bool:
    """Indicators cost a few degrees of freedom, while a wrong straight line costs the error rate."""
    parsed = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    if isinstance(column.dtype, pd.CategoricalDtype) or parsed.notna().mean() <= 0.5:
        return True
    levels = column.nunique()
    if 2 * levels > len(column):  # Batches are shared by samples.
        # So are the labels of incomplete pairs, of which 3.1 and 3.10 would be one number.
        return bool(parsed.notna().all() and parsed.nunique() < levels and column.duplicated(keep=False).mean() > 0.5)
    if any(isinstance(cell, str) for cell in column):
        # Among many numbers a stray word is a typing error, and must not turn every value into a class.
        return levels <= FEW_LEVELS or bool(parsed.notna().all())
    if not np.isfinite(parsed).all() or (parsed % 1).any():
        return False
    numbered = parsed.min() in (0, 1) and parsed.max() - parsed.min() == levels - 1
    return numbered or parsed.min() >= _MIN_IDENTIFIER or (levels <= FEW_LEVELS and 3 * levels <= len(column))


def is_factor_covariate(column: pd.Series, subjects: pd.Series | None) -> bool:
    """A value that is constant within `subjects`, such as an age, counts once per subject: it is not a batch."""
    if subjects is not None:
        pairs = pd.DataFrame({"subject": subjects.to_numpy(), "value": column.to_numpy()})
        if not pairs.drop_duplicates()["subject"].duplicated().any():
            column = column[~pairs.duplicated().to_numpy()]
    return is_factor(column)


def get_subjects(table: Variables) -> pd.Series | None:
    return table["subjects"].iloc[:, 0] if "subjects" in table else None


def _classify_covariates(table: Variables) -> list[tuple[pd.Series, bool]]:
    """Return each covariate, and whether it is a factor."""
    columns = (column for _, column in table.get("covariates", pd.DataFrame()).items())
    return [(column, is_factor_covariate(column, get_subjects(table))) for column in columns]


def select_factors(table: Variables) -> list[pd.Series]:
    return [column for column, factor in _classify_covariates(table) if factor]


def build_covariate_matrix(table: Variables, count: int) -> Floats:
    advice = " For classes, use a Categorical, or names that are not numbers."
    columns = [
        indicators(categories(each)[0]) if factor else numbers(each, advice)
        for each, factor in _classify_covariates(table)
    ]
    return np.column_stack([np.zeros((count, 0)), *columns])


def describe_covariates(table: Variables) -> str:
    ways = (
        f"{column.name} as {'a factor of ' + counted(column.nunique(), 'level') if factor else 'a number'}"
        for column, factor in _classify_covariates(table)
    )
    return f"Adjusted for {', '.join(ways)}."
