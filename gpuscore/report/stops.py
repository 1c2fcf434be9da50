"""The slider's stops. The page only looks up what is called at each, so it cannot disagree with the result."""

from typing import Any

import numpy as np

from gpuscore._util.arrays import Ints
from gpuscore.results.reportable import count_calls

_USUAL = (0.001, 0.002, 0.005, *(step / 100 for step in (*range(1, 26), 30, 35, 40, 45, 50)))


class Stops:
    def __init__(self, fdr: float, has_rates: bool = True) -> None:
        self.levels = sorted({*_USUAL, float(fdr)}) if has_rates else [float(fdr)]
        self.start = self.levels.index(fdr)

    def first(self, q_values: Any) -> Ints:
        """The first stop at which each is called, or the number of stops."""
        return np.searchsorted(self.levels, np.asarray(q_values, dtype=float))

    def counts(self, q_values: Any) -> list[int]:
        """By stop, how many are called."""
        return count_calls(q_values, self.levels)
