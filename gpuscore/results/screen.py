"""The result of `screen`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore._util.errors import counted, listing, percent
from gpuscore.inference.rates import benjamini_hochberg
from gpuscore.results import methods
from gpuscore.results.base import Result
from gpuscore.results.reportable import Reportable
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr
from gpuscore.results.summary import TOP, Titled, describe_null

_SHOWN = ["effect", "fold_change", "difference", "log_hazard_ratio", "score", "evidence", "p_value"]


@dataclass(eq=False, repr=False)
class ScreenResult(Reportable):
    """The result of `screen`.

    Attributes
    ----------
    results : dict[str, Result]
        Each response's own result, by name.
    run : dict[str, Any]
        The analysis that was run on each.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.screen(data, gs.one_vs_rest("class"), method="sam", permutations=100)
    >>> list(result.counts(fdr=0.05).index)
    ['control', 'treated']
    """

    results: dict[str, Result]
    run: dict[str, Any]

    row_file_name: ClassVar[str] = "table.tsv"
    close_up_figures: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per response and gene. `q_value` is over all the rows, and `q_own` within the response."""
        genes, parts = len(next(iter(self.results.values())).genes), list(self.results.values())
        table = pd.concat(
            [each.computed.filter(_SHOWN).assign(q_own=each.genes["q_value"].to_numpy()) for each in parts]
        )
        table = table.filter([*_SHOWN, "q_own"])
        names = pd.Categorical.from_codes(np.repeat(np.arange(len(parts)), genes), list(self.results))
        table.insert(0, "response", names)
        pooled = np.vstack([each.computed.filter(["p_pooled", "p_pooled_alone"]) for each in parts])
        scored, joint = ~np.isnan(pooled[:, 0]), np.full(len(table), np.nan)
        joint[scored] = np.min([benjamini_hochberg(each) for each in pooled[scored].T], axis=0).clip(max=1)
        table.insert(table.columns.get_loc("q_own"), "q_value", joint)
        return table

    def in_order(self, rows: Ints) -> Ints:
        q_values, scores = (self.table[name].to_numpy()[rows] for name in ("q_value", "score"))
        return rows[np.lexsort((-np.abs(scores), q_values))]

    def best_rows(self, count: int) -> Ints:
        q_values, count = self.table["q_value"].fillna(np.inf).to_numpy(), min(count, len(self.table))
        return self.in_order(np.flatnonzero(q_values <= np.partition(q_values, count - 1)[count - 1]))[:count]

    def ranked(self, most: int) -> pd.DataFrame:
        """The best rows of `table`, in order."""
        return self.table.iloc[self.best_rows(min(most, int(self.table["q_value"].count())))]

    def significant(self, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
        """The rows of `table` that are called at this FDR over all the responses, strongest first."""
        return self.ranked(int((self.table["q_value"] <= checked_fdr(fdr)).sum()))

    def counts(self, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
        """By response: its genes that are called at the joint FDR, and at its own."""
        called = (
            (self.table[["q_value", "q_own"]] <= checked_fdr(fdr))
            .groupby(self.table["response"].array, observed=False)
            .sum()
        )
        called = called.set_axis(["called", "called_alone"], axis=1).set_axis(
            pd.Index(list(self.results), name="response")
        )
        return called.assign(comparison=[each.run["comparison"] for each in self.results.values()])

    @property
    def notes(self) -> list[str]:
        """Those of all the responses, each once, with the names of those that it holds for if it is not all."""
        holders: dict[str, list[str]] = {}
        for name, each in self.results.items():
            for note in [*each.notes, *describe_null(each.run)]:
                holders.setdefault(note, []).append(name)
        everywhere = [note for note, names in holders.items() if len(names) == len(self.results)]
        return everywhere + [
            f"{listing(names, 3)}: {note}" for note, names in holders.items() if note not in everywhere
        ]

    def headline(self, fdr: float) -> list[str]:
        called, first = self.significant(fdr), next(iter(self.results.values()))
        return [
            f"{first.titles[self.run['method']]} of {counted(len(first.genes), first.row_noun)} against "
            f"{counted(len(self.results), 'response')}.",
            f"{counted(len(called), 'association')} called at a joint FDR of {percent(fdr)}, of "
            f"{counted(called.index.nunique(), first.row_noun)} with "
            f"{counted(called['response'].nunique(), 'response')}.",
        ]

    def _summary_parts(self, fdr: float) -> tuple[list[str], list[str], list[Titled]]:
        called, notes = self.significant(fdr), self.notes
        top = ("Top genes", called) if len(called) else ("Best candidates (not called)", self.ranked(TOP))
        responses = self.counts(fdr).drop(columns="comparison").sort_values("called", ascending=False, kind="stable")
        if len(notes) > 3 * TOP:
            notes = [*notes[: 2 * TOP], f"{len(notes) - 2 * TOP:,} more are in `notes`, and in the report."]
        shown = top[1].filter(["response", "effect", "score", "q_value"])
        return [*self.headline(fdr), *self._list_warnings()], notes, [("Responses", responses), (top[0], shown)]

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        return {"responses": self.counts(fdr), "significant": self.significant(fdr), "table": self.table}

    @property
    def parts(self) -> list[Result]:
        return list(self.results.values())

    @property
    def row_table(self) -> pd.DataFrame:
        return self.table

    @property
    def group_kind(self) -> str:
        return "responses"

    @property
    def finding_noun(self) -> str:
        return "association"

    def get_p_value_tables(self) -> tuple[list[pd.DataFrame], str]:
        return [part.computed for part in self.parts], "Genes and responses"

    def list_figures(self) -> list[str]:
        return ["screen_map"]

    def list_report_notes(self) -> list[str]:
        return self.notes

    def describe_analysis(self) -> str:
        return self.headline(0)[0]

    def describe_finding(self, count: int) -> str:
        return f"{counted(count, 'association')} of a {self.parts[0].row_noun} with a response"

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        return [f"That rate holds over all {counted(len(self.results), 'response')} together."] * len(fdrs)

    def describe_methods(self) -> str:
        """Return the sentences that hold for all responses. The report's notes have the rest."""
        first, *others = (
            [
                *methods.describe_preparation(part),
                part.describe_scoring().partition(", where s0 = ")[0].rstrip(".") + ".",
                *methods.describe_error_rates(part.run),
            ]
            for part in self.parts
        )
        common = [sentence for sentence in first if all(sentence in other for other in others)]
        opening = methods.describe_study(self.parts[0], f"related them to {counted(len(self.results), 'response')}")
        return " ".join([opening, *common]) + (
            " Each score became the share of its response's permuted scores that reached it, over all genes, and "
            "Benjamini and Hochberg's rule on all those shares gave one false discovery rate."
        )
