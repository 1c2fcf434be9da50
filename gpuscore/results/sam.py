"""The result of `sam`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import check_number
from gpuscore.results.base import Result
from gpuscore.results.methods import describe_statistic


@dataclass(eq=False, repr=False)
class SamResult(Result):
    """The result of `sam`. See `Result` for the shared attributes.

    Attributes
    ----------
    s0 : float
        The constant that was added to s.
    miss_table : DataFrame
        The miss rates for every row of the Δ table.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.sam(study.data, study.response, s0=0.1, permutations=100)
    >>> result.s0
    0.1
    """

    s0: float
    miss_table: pd.DataFrame

    _shown_columns: ClassVar[list[str]] = ["score", "p_value", "q_value", "p_fwer"]

    def winning(self) -> Floats:
        scores = super().winning()
        if (column := self.filter_column) is None:
            return scores
        return scores * self.genes[column].to_numpy(dtype=float, na_value=np.nan)

    def get_delta_scores(self) -> Floats:
        return self.winning()[self.kept_rows]

    @property
    def filter_column(self) -> str | None:
        """The column that says which genes changed enough, if that was asked."""
        return next((name for name in ("passes_fold_change", "passes_effect") if name in self.genes), None)

    def miss_rates(self, delta: float) -> pd.DataFrame:
        """The share of truly changed genes in each interval of uncalled scores, at the table's nearest Δ."""
        check_number("delta", delta, 0)
        deltas = self.delta_table["delta"].to_numpy()
        intervals = len(self.miss_table) // len(deltas)
        first = int(np.abs(deltas - delta).argmin()) * intervals
        return self.miss_table.iloc[first : first + intervals].reset_index(drop=True)

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        return super()._tables(fdr) | {"miss_rates": self.miss_table.set_index("delta")}

    def describe_scoring(self) -> str:
        settings, threshold = self.run["settings"], ""
        if settings.get("resamples"):
            return (
                "Each gene was scored by SAMseq (Li and Tibshirani, 2013): a rank statistic's mean over those "
                "resamples."
            )
        if fold := settings.get("min_fold_change"):
            threshold = f" Genes also had to change {fold:g}-fold."
        elif effect := settings.get("min_effect"):
            threshold = f" Genes also had to change by {effect:g}."
        return f"Each gene was scored by {describe_statistic(self.run)}, where s0 = {self.s0:.3g}.{threshold}"
