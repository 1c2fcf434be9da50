"""The result of `set_score`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore._util.errors import InputError, counted, near_matches, percent
from gpuscore.model.sets import SetNodes
from gpuscore.results import columns, methods
from gpuscore.results.base import Result
from gpuscore.results.reportable import SetTable
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr
from gpuscore.results.summary import Titled, describe_null, describe_reach, first_few, joined, strongest_first


@dataclass(eq=False, repr=False)
class SetResult(Result):
    """The result of `set_score`. See `Result` for the shared attributes. `genes` has each gene's own score and q-value.

    Attributes
    ----------
    sets : DataFrame
        One row per given set, by name.
    set_members : ndarray
        The scored sets' rows of `values`, one set after another.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.set_score(study.data, study.response, {"first": ["g1", "g2", "g3"]}, permutations=100)
    >>> list(result.members("first").index)
    ['g1', 'g2', 'g3']
    """

    sets: pd.DataFrame
    set_members: Ints

    calls_groups: ClassVar[bool] = True

    @cached_property
    def scored_sets(self) -> pd.DataFrame:
        return self.sets[self.sets["note"].isna()].drop(columns="note")

    @cached_property
    def grouping(self) -> SetNodes:
        scored = self.scored_sets
        return SetNodes(len(self.values), scored.index, scored["size"].to_numpy(), self.set_members)

    def members(self, name: str) -> pd.DataFrame:
        """A set's rows of `genes`."""
        return self.genes.iloc[self.kept_rows[self.group(name)[0]]]

    def group(self, name: str) -> tuple[Ints, str]:
        """Its rows of `values`, and its name."""
        if not isinstance(name, str) or name not in self.scored_sets.index:
            raise InputError(f"No set {name!r} was scored. {near_matches(str(name), self.scored_sets.index, 'sets')}")
        return self.grouping.members(len(self.values) + int(np.argmax(self.scored_sets.index == name))), name

    def significant(self, fdr: float | None = None, *, delta: float | None = None) -> pd.DataFrame:
        """The sets that change more than the other genes, at this FDR (5% by default), strongest first."""
        if delta is not None:
            raise InputError("Sets have no Δ rule. Use fdr.")
        return strongest_first(self.scored_sets[self.scored_sets["q_value"] <= checked_fdr(fdr)])

    def headline(self, fdr: float = DEFAULT_FDR) -> list[str]:
        sets, called = self.scored_sets, self.significant(fdr)
        changed = int((sets["q_mean"] <= fdr).sum())
        return [
            f"{len(called):,} of {counted(len(sets), 'set')} {'changes' if len(called) == 1 else 'change'} more than "
            f"the other genes at an FDR of {percent(fdr)}.",
            f"In {counted(changed, 'set')} the mean changes at all (q_mean). Where many genes change, so does the mean "
            "of a random set.",
        ]

    def _summary_parts(self, fdr: float) -> tuple[list[str], list[str], list[Titled]]:
        run, called = self.run, self.significant(fdr)
        lines = [f"Gene sets among {counted(len(self.values), 'gene')}: {run['comparison']}.", *self.headline(fdr)]
        title, sets = ("Top sets", called) if len(called) else ("Best candidates (not called)", self.ranked_sets()[:5])
        shown = sets[["size", "score", "p_value", "q_value", "q_mean"]]
        shown = shown.assign(leading_genes=[first_few(each) for each in self.leading_names(sets)])
        return (
            [*lines, *describe_reach(run, fdr), *self.direction(), *self._list_warnings()],
            [*self.notes, *describe_null(run)],
            [(title, shown)],
        )

    def set_order(self) -> Ints:
        """The rows of `scored_sets`, strongest first."""
        scores = self.scored_sets["score"].to_numpy()
        return np.argsort(-(np.abs(scores) if self.run["positive_means"] else scores), kind="stable")

    def ranked_sets(self) -> pd.DataFrame:
        return self.scored_sets.iloc[self.set_order()]

    def leading_names(self, sets: pd.DataFrame) -> list[list[object]]:
        """Of these rows of `sets`, by the names through which they were matched. Ids may repeat outside a set."""
        if (column := self.run["settings"]["match"]) is None:
            return sets["leading_genes"].tolist()
        given = self.genes[f"{column} (input)" if f"{column} (input)" in self.genes else column].iloc[self.kept_rows]
        ids, names, nodes = (
            given.index.to_numpy(),
            given.to_numpy(),
            {name: len(given) + i for i, name in enumerate(self.scored_sets.index)},
        )
        members: Any = (self.grouping.members(nodes[name]) if name in nodes else [] for name in sets.index)
        by_id = (dict(zip(ids[rows], names[rows], strict=True)) for rows in members)
        return [
            list(dict.fromkeys(map(own.get, genes))) for own, genes in zip(by_id, sets["leading_genes"], strict=True)
        ]

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        def written(sets: pd.DataFrame) -> pd.DataFrame:
            names = {"leading_names": joined(self.leading_names(sets))} if self.run["settings"]["match"] else {}
            return sets.assign(leading_genes=joined(sets["leading_genes"]), **names)

        return {"sets": written(self.sets)} | super()._tables(fdr) | {"significant": written(self.significant(fdr))}

    @property
    def group_kind(self) -> str:
        return "sets"

    @property
    def finding_noun(self) -> str:
        return "set"

    def get_set_table(self) -> SetTable:
        hint = "q_value tests whether a set changes more than the other genes, and q_mean whether it changes at all."
        return SetTable(self.scored_sets, self.set_order(), self.grouping, columns.SETS, "sets.tsv", hint)

    def get_finding_q_values(self) -> pd.Series:
        return self.sets["q_value"]

    def get_p_value_tables(self) -> tuple[list[pd.DataFrame], str]:
        return [self.sets], "Sets"

    def list_figures(self) -> list[str]:
        return ["set_plot", "volcano"]

    def list_leading_groups(self, fdr: float) -> pd.Index:
        return self.significant(fdr).index

    def find_default_group(self, fdr: float) -> Any:
        return next(iter(self.list_leading_groups(fdr)), self.ranked_sets().index[0])

    def sort_members(self, rows: Ints, group: Any) -> Ints:
        """A set's members that share its direction come first."""
        rows = super().sort_members(rows, group)
        if not isinstance(group, str):
            return rows
        is_negative = self.genes["score"].to_numpy()[self.kept_rows[rows]] < 0
        return rows[np.argsort(is_negative != (self.scored_sets["score"][group] < 0), kind="stable")]

    def describe_finding(self, count: int) -> str:
        subject = f"{count:,} of {counted(len(self.scored_sets), 'set')}" if count else "No set"
        return f"{subject} change{'s' * (count < 2)} more than the other genes"

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        return [self.headline(fdr)[1] for fdr in fdrs]

    def describe_scoring(self) -> str:
        return (
            f"Each gene was scored by {methods.describe_statistic(self.run)}. Each of "
            f"{counted(len(self.scored_sets), 'gene set')} was compared with the other genes by the restandardised "
            "maxmean statistic (Efron and Tibshirani, 2007), over its own residual spread, and at most its normal "
            "score among random sets. Its mean was also scored like a gene."
        )

    def list_claims(self) -> list[str]:
        return [] if self.p_like is None else [methods.BOUNDS]
