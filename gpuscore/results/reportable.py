"""The interface through which a result says what its report shows. `report` and `figures` never test its type."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore.model.sets import SetNodes
from gpuscore.results.columns import Column
from gpuscore.results.sample_checks import describe_outliers
from gpuscore.results.saveable import Saveable


class SetTable(NamedTuple):
    """A table of gene sets, for a result whose `group_kind` is "sets"."""

    table: pd.DataFrame
    #: Row indices of `table`, strongest first.
    order: Ints
    grouping: SetNodes | None
    columns: dict[str, Column]
    file_name: str
    hint: str


class Reportable(Saveable):
    #: The saved file that has all of `row_table`.
    row_file_name: ClassVar[str] = "genes.tsv"
    #: Keys of `figures.overview.CLOSE_UPS`: the figures of one group.
    close_up_figures: ClassVar[tuple[str, ...]] = ("heatmap", "module_response")
    #: Whether the findings are the groups, and not the rows of `row_table`.
    calls_groups: ClassVar[bool] = False

    @property
    def parts(self) -> list[Any]:
        """The single-response results that it consists of."""
        raise NotImplementedError

    @property
    def row_table(self) -> pd.DataFrame:
        """The statistics of every gene, for one part after another."""
        raise NotImplementedError

    @property
    def group_kind(self) -> str | None:
        """A key of `report.groups.GROUP_TABLES`, if it has a table of groups."""
        return None

    @property
    def finding_noun(self) -> str:
        """What the headline counts."""
        raise NotImplementedError

    @property
    def checked_part(self) -> Any:
        """The part whose sample checks are shown: the first with the most samples."""
        return max(self.parts, key=lambda part: len(part.samples))

    def describe_outliers(self) -> list[str]:
        """Return one sentence for each sample check that flags samples."""
        return describe_outliers(self.checked_part.sample_checks, self.checked_part.samples.index)

    def _list_warnings(self) -> list[str]:
        return [f"Check {remark}" for remark in self.describe_outliers()]

    def best_rows(self, count: int) -> Ints:
        """Return the indices of the `count` strongest rows of `row_table`, in order."""
        raise NotImplementedError

    def in_order(self, rows: Ints) -> Ints:
        """Sort indices of `row_table`, strongest first."""
        raise NotImplementedError

    def count_findings(self, fdrs: Sequence[float]) -> list[int]:
        return count_calls(self.get_finding_q_values(), fdrs)

    def get_finding_q_values(self) -> pd.Series:
        return self.row_table["q_value"]

    def get_p_value_tables(self) -> tuple[list[pd.DataFrame], str]:
        """Return the tables of the p-value histogram, one for each part, and its axis label."""
        raise NotImplementedError

    def list_figures(self) -> list[str]:
        """Return keys of `figures.overview.FIGURES`, in the report's order."""
        raise NotImplementedError

    def list_leading_groups(self, fdr: float) -> pd.Index:
        """Return the names of the called groups, in the order of their close-ups."""
        return pd.Index([])

    def list_report_notes(self) -> list[str]:
        raise NotImplementedError

    def describe_analysis(self) -> str:
        """Return the report's title."""
        raise NotImplementedError

    def describe_finding(self, count: int) -> str:
        """Return the headline for `count` findings, without the FDR."""
        raise NotImplementedError

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        """Return the text below the headline, for each FDR."""
        raise NotImplementedError

    def describe_methods(self) -> str:
        """Return the methods paragraph, without the number of findings."""
        raise NotImplementedError


def count_calls(q_values: Any, fdrs: Sequence[float]) -> list[int]:
    """Count the q-values at or below each of the ascending `fdrs`."""
    first_indices = np.searchsorted(fdrs, np.asarray(q_values, dtype=float))
    return np.cumsum(np.bincount(first_indices, minlength=len(fdrs) + 1))[:-1].tolist()
