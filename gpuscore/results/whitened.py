"""The result of `cat_score` and `car_score`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import counted
from gpuscore.inference.cuts import kept_by
from gpuscore.model.sets import SetNodes
from gpuscore.results import columns
from gpuscore.results.base import Result
from gpuscore.results.reportable import SetTable, count_calls
from gpuscore.results.saveable import DEFAULT_FDR
from gpuscore.results.summary import SETS_CAT, Titled, describe_shrinkage, strongest_first


@dataclass(eq=False, repr=False)
class WhitenedResult(Result):
    """The result of `cat_score` or `car_score`. See `Result` for the shared attributes.

    Attributes
    ----------
    shrinkage : float
        The intensity with which the correlations were shrunk.
    variance_shrinkage : float or list[float] or None
        That of the variances (cat only): one number, or one per class if they are unequal.
    clusters : DataFrame or None
        The grouped cat scores, by name, if `clusters` was given.
    set_members : ndarray or None
        Those sets' rows of `values`, one set after another.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.cat_score(study.data, study.response, permutations=0)
    >>> 0 < result.shrinkage < 1
    True
    """

    shrinkage: float
    variance_shrinkage: float | list[float] | None
    clusters: pd.DataFrame | None
    set_members: Ints | None = None

    _shown_columns: ClassVar[list[str]] = ["score", "q_value", "t", "t_q_value", "differs_alone"]

    @cached_property
    def grouping(self) -> SetNodes | None:
        if self.clusters is None or self.set_members is None:
            return None
        return SetNodes(len(self.values), self.clusters.index, self.clusters["size"].to_numpy(), self.set_members)

    def strength(self) -> Floats:
        """Complete shrinkage makes every CAR score 0, and then t ranks the genes as any less would."""
        sizes = self.genes["score"].abs()
        return (sizes if sizes.any() else self.genes["t"].abs()).to_numpy()

    def significant(self, fdr: float | None = None, *, delta: float | None = None) -> pd.DataFrame:
        """The genes that help to predict the response, strongest first.

        They need not be associated with it themselves: `differs_alone` marks those whose own t passes at the same FDR.
        """
        called = super().significant(fdr, delta=delta)
        return called.assign(differs_alone=called["t_q_value"] <= (DEFAULT_FDR if fdr is None else fdr))

    def selected(self, rule: str = "hc") -> pd.DataFrame:
        """The genes that a predictor should keep, strongest first. It is no list of findings.

        "hc" cuts where the higher criticism is largest. "fndr" drops only the genes that are probably null.
        """
        rows = self.kept_rows
        signs = np.sign(self.genes["score" if self.genes["score"].any() else "t"].to_numpy())
        kept = kept_by(rule, (signs * self.strength())[rows], signed=bool(self.run["positive_means"]))
        return self.genes.iloc[self.in_order(rows[kept])]

    def _headline(self, called: pd.DataFrame, fdr: float) -> list[str]:
        lines = [
            f"{counted(len(called), self.row_noun)} selected as predictors at q <= {fdr:g}, which tests that no "
            "gene differs."
        ]
        if len(called):
            lines.append(
                f"Of these, {called['differs_alone'].sum():,} also pass their own t-test at that FDR. The others may "
                "only be correlated with genes that differ: do not report them as differentially expressed."
            )
        return lines if self.clusters is None else [*lines, SETS_CAT]

    def direction(self) -> list[str]:
        means = self.run["positive_means"]
        return [f"A positive t means {means}. The score's sign may differ after decorrelation."] if means else []

    def _findings(self, called: pd.DataFrame | None, fdr: float) -> list[Titled]:
        tables = [] if self.clusters is None else [("Top sets", strongest_first(self.clusters, "p_value"))]
        return tables + super()._findings(called, fdr)

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        return super()._tables(fdr) | ({} if self.clusters is None else {"clusters": self.clusters})

    @property
    def group_kind(self) -> str | None:
        return None if self.clusters is None else "sets"

    def get_set_table(self) -> SetTable:
        assert self.clusters is not None
        order = strongest_first(self.clusters.reset_index(drop=True), "p_value").index.to_numpy()
        return SetTable(self.clusters, order, self.grouping, columns.GROUPED, "clusters.tsv", SETS_CAT)

    def list_figures(self) -> list[str]:
        names = super().list_figures()
        names.insert(len(names) - ("false_vs_called" in names), "cat_vs_t")
        return names

    def describe_finding(self, count: int) -> str:
        subject = f"{count:,} of {counted(len(self.values), self.finding_noun)}"
        return f"{subject} {'is' if count == 1 else 'are'} selected for prediction"

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        return [
            f"Of these, {count:,} also pass their own t-test. The others may only be correlated with genes that "
            "differ: do not report them as differentially expressed."
            for count in count_calls(np.maximum(self.genes["q_value"], self.genes["t_q_value"]), fdrs)
        ]

    def describe_scoring(self) -> str:
        if self.run["analysis"] == "cat_score":
            score = "correlation-adjusted t-scores (Zuber and Strimmer, 2009)"
            score += " with a variance for each class" if self.run["settings"]["unequal_variances"] else ""
        elif "event" in self.run["variables"]:
            score = "CAR survival scores (Zuber and Strimmer, 2011; Welchowski et al., 2018)"
        else:
            score = "CAR scores (Zuber and Strimmer, 2011)"
        shrinkage = describe_shrinkage(self.shrinkage, self.variance_shrinkage)
        grouped = "" if self.clusters is None else " Sets got grouped scores, with Benjamini–Hochberg q-values."
        return f"Genes were ranked by {score}. We s{shrinkage[1:]}{grouped}"
