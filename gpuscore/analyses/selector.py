"""The scikit-learn estimator behind `selector`. Importing this needs scikit-learn."""

from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuscore._util.arrays import Bools
from gpuscore._util.errors import check_choice
from gpuscore.analyses.scores_alone import SCORES, scores_alone


class Selector(SelectorMixin, BaseEstimator):
    def __init__(self, rule: str = "hc", by: str = "cat", shrinkage: float | None = None) -> None:
        self.rule, self.by, self.shrinkage = rule, by, shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        check_choice("by", self.by, list(SCORES))
        X, y = validate_data(self, X, y, accept_sparse=True, ensure_all_finite="allow-nan")
        result = scores_alone(self.by, X, y, shrinkage=self.shrinkage)
        self.scores_ = result.strength()
        self.support_ = result.genes.index.isin(result.selected(self.rule).index)
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_
