"""The defaults of `Reportable` for one response, whose findings are genes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, counted
from gpuscore.results import methods
from gpuscore.results.record import Record
from gpuscore.results.reportable import Reportable
from gpuscore.results.row_nouns import infer_row_noun
from gpuscore.results.sample_checks import Check, run_checks
from gpuscore.results.summary import describe_null


class GeneReport(Reportable):
    #: `Result` supplies these, and the methods that are not implemented here.
    genes: pd.DataFrame
    expected: Floats
    samples: pd.DataFrame
    values: pd.DataFrame
    run: Record
    by_sample: pd.DataFrame | None
    titles: ClassVar[dict[str, str]]

    @property
    def value_rows(self) -> Ints:
        raise NotImplementedError

    def direction(self) -> list[str]:
        raise NotImplementedError

    @cached_property
    def sample_checks(self) -> dict[str, Check]:
        return run_checks(self, self.value_rows[self.best_rows(min(100, len(self.values)))])

    def check_samples(self) -> pd.DataFrame:
        """Return each sample's `depth` (or level), `gaps`, `noise` and `fit`, and a `note` if it is an outlier."""
        checks = self.sample_checks
        notes = (
            "; ".join(check.remark for check in checks.values() if check.is_outlier[index]) or None
            for index in range(len(self.samples))
        )
        return pd.DataFrame(
            {name: check.values for name, check in checks.items()} | {"note": list(notes)}, self.samples.index
        )

    @property
    def parts(self) -> list[Any]:
        return [self]

    @property
    def finding_noun(self) -> str:
        return self.row_noun

    @cached_property
    def row_noun(self) -> str:
        """What a row of the matrix is: a gene, a probe or a protein."""
        return infer_row_noun(self.genes.index)

    def get_p_value_tables(self) -> tuple[list[pd.DataFrame], str]:
        return [self.row_table], f"{self.row_noun.capitalize()}s"

    def list_figures(self) -> list[str]:
        has_permutations = bool(self.run["permutations"])
        return ["volcano", *["sam_plot"] * bool(len(self.expected)), *["false_vs_called"] * has_permutations]

    def list_report_notes(self) -> list[str]:
        return [*self.direction(), *self.run["notes"], *describe_null(self.run)]

    def find_default_group(self, fdr: float) -> Any:
        """Return the group that a close-up shows by default, or None for the strongest genes."""
        return next(iter(self.list_leading_groups(fdr)), None)

    def group(self, name: Any, /) -> tuple[Ints, str]:
        """Return a group's rows of `values`, and its name."""
        raise InputError(
            "A cluster's number or name needs the result of cluster_score or set_score. Give a list of ids."
        )

    def get_row_annotations(self, rows: Ints) -> pd.DataFrame:
        """Return any further columns that the report shows for those rows of `genes`."""
        return pd.DataFrame()

    def find_extreme_classes(self, genes: pd.DataFrame) -> dict[str, Any]:
        """For several classes, return `highest_in` and `lowest_in` for those rows of `genes`."""
        names = [f"contrast_{level}" for level in self.run["levels"]]
        if not names or not set(names) <= set(self.row_table):
            return {}
        contrasts, levels = genes[names].to_numpy(float), np.array(self.run["levels"], dtype=object)
        is_known = ~np.isnan(contrasts).any(axis=1)
        extremes = {"highest_in": contrasts.argmax(axis=1), "lowest_in": contrasts.argmin(axis=1)}
        return {name: np.where(is_known, levels[codes], "") for name, codes in extremes.items()}

    def describe_analysis(self) -> str:
        return f"{self.titles[self.run['analysis']]}: {self.run['comparison']}."

    def describe_finding(self, count: int) -> str:
        relation = methods.describe_relation(self, count == 1)
        return f"{count:,} of {counted(len(self.values), self.finding_noun)} {relation}"

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        return methods.describe_directions(self, self.row_table, fdrs)

    def describe_methods(self) -> str:
        run = self.run
        is_tested = run["tests_level"] or "test" in run["settings"]
        verb = "compared" if run["levels"] else "tested" if is_tested else "related them to"
        opening = [methods.describe_study(self, f"{verb} {run['comparison']}"), *methods.describe_preparation(self)]
        return " ".join([*opening, self.describe_scoring(), *methods.describe_error_rates(run), *self.list_claims()])

    def describe_scoring(self) -> str:
        """Return the methods paragraph's sentences on the statistic."""
        raise NotImplementedError

    def list_claims(self) -> list[str]:
        """Return the methods paragraph's closing sentences, on inference beyond the q-values."""
        return []
