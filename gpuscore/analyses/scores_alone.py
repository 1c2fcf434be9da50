"""cat and CAR scores of a matrix of samples × genes, which is taken as given."""

from typing import Any

import numpy as np

from gpuscore._util.arrays import on_device, to_host
from gpuscore.analyses.car import car_score
from gpuscore.analyses.cat import cat_score
from gpuscore.model.responses import MultiClass, Quantitative, TwoClass
from gpuscore.results.whitened import WhitenedResult

SCORES: dict[str, Any] = {"cat": (cat_score, MultiClass), "car": (car_score, Quantitative)}


def scores_alone(by: str, X: Any, y: Any, **options: Any) -> WhitenedResult:
    (analysis, response), y = SCORES[by], np.asarray(to_host(y))
    values = X.toarray() if hasattr(X, "toarray") else X if on_device(X) else np.asarray(X)
    response = TwoClass if by == "cat" and len(set(y.ravel().tolist())) == 2 else response  # A cut needs the signs.
    return analysis(values.T, response(y), permutations=0, transform="none", null="permute", **options)
