"""Feature selection for scikit-learn. There, `X` is samples × genes."""

from typing import Any

import numpy as np

from gpuscore._util.arrays import Floats
from gpuscore.analyses.scores_alone import scores_alone


def f_cat(X: Any, y: Any) -> Floats:
    """Return each gene's |cat score|, as a score function for scikit-learn's `SelectKBest`.

    Parameters
    ----------
    X : array_like
        Samples × genes.
    y : array_like
        Each sample's class.

    Returns
    -------
    ndarray
        One score per gene, which is 0 for a gene that cannot be scored.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> gs.f_cat(data.values.T, data.samples["class"]).shape
    (400,)
    """
    return np.nan_to_num(scores_alone("cat", X, y).strength())


def f_car(X: Any, y: Any) -> Floats:
    """Return each gene's |CAR score|, as a score function for scikit-learn's `SelectKBest`.

    Parameters
    ----------
    X : array_like
        Samples × genes.
    y : array_like
        Each sample's quantity.

    Returns
    -------
    ndarray
        One score per gene, which is 0 for a gene that cannot be scored.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> gs.f_car(data.values.T, data.samples["quantity"]).shape
    (400,)
    """
    return np.nan_to_num(scores_alone("car", X, y).strength())


def selector(rule: str = "hc", *, by: str = "cat", shrinkage: float | None = None) -> Any:
    """Return a scikit-learn selector that chooses the number of features itself.

    Parameters
    ----------
    rule : {"hc", "fndr"}
        The cutoff, as in `WhitenedResult.selected`.
    by : {"cat", "car"}
        "cat" for classes, or "car" for a quantity.
    shrinkage : float, optional
        The shrinkage intensity of the correlations. 1 ignores them, and so selects by t or by r.

    Returns
    -------
    selector
        A transformer, with `fit`, `transform` and `get_support`.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> gs.selector().fit(data.values.T, data.samples["class"]).get_support().shape
    (400,)
    """
    from gpuscore.analyses.selector import Selector

    return Selector(rule, by, shrinkage)
