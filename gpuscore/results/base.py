"""What every result has."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Floats, Ints
from gpuscore._util.errors import InputError, check_number, counted, listing, percent
from gpuscore._util.later import WithLater
from gpuscore.inference.bounds import Bounds
from gpuscore.inference.delta import beyond, cuts
from gpuscore.model.matrix import text_index
from gpuscore.results.gene_report import GeneReport
from gpuscore.results.record import Record
from gpuscore.results.saveable import checked_fdr
from gpuscore.results.summary import TOP, Titled, describe_null, describe_reach


@dataclass(eq=False, repr=False)
class Result(GeneReport, WithLater):
    """
    Attributes:
        genes: One row per input gene, in input order.
        expected: The expected order statistics of the scores, ascending.
        delta_table: Calls and false calls by SAM's Δ rule.
        pi0: SAM's estimate of the share of null scores. No q-value uses it.
        samples: The response's variables for the samples that were analysed.
        values: The prepared matrix: kept genes × those samples.
        run: Settings, notes, versions and the time of each stage.
    """

    genes: pd.DataFrame
    expected: Floats
    delta_table: pd.DataFrame
    pi0: float | None
    samples: pd.DataFrame
    values: pd.DataFrame
    run: Record
    #: By sample, where they apply: its relative `depth`, its share of `gaps`, and the table's columns of batches.
    by_sample: pd.DataFrame | None = field(default=None, kw_only=True)
    #: For the rows of `values` that have `gaps`, in order: `np.packbits` of their masks of missing values.
    missing_bits: Any = field(default=None, kw_only=True)
    #: What `true_discoveries` needs. See `Bounds`. A plain default would hide a `Later` behind a class attribute.
    p_like: Floats | None = field(default_factory=lambda: None, kw_only=True)
    pivot_quantiles: Floats | None = field(default_factory=lambda: None, kw_only=True)

    titles: ClassVar[dict[str, str]] = {
        "sam": "SAM",
        "cluster_score": "Cluster scoring",
        "cat_score": "cat scores",
        "car_score": "CAR scores",
        "set_score": "Gene sets",
    }
    _shown_columns: ClassVar[list[str]]

    @property
    def backend(self) -> str:
        return self.run["backend"]

    @property
    def notes(self) -> list[str]:
        """What was done to the data, in words."""
        return self.run["notes"]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._gene_index = self.genes.index

    def check_gene_order(self) -> None:
        """The other fields refer to the rows of `genes` by position."""
        if not self.genes.index.equals(self._gene_index):
            raise InputError(
                "result.genes no longer has its rows in the input's order, which the other fields rely on. Sort or "
                "filter a copy instead, as in table = result.genes.sort_values(...)."
            )

    @cached_property
    def _row_indices(self) -> tuple[Ints, Ints]:
        is_kept = self.genes["note"].isna().to_numpy()
        return np.flatnonzero(is_kept), np.cumsum(is_kept) - 1

    @property
    def kept_rows(self) -> Ints:
        """The row of `genes` for each row of `values`."""
        self.check_gene_order()
        return self._row_indices[0]

    @property
    def value_rows(self) -> Ints:
        """The reverse, for the genes that were kept."""
        self.check_gene_order()
        return self._row_indices[1]

    def id_lists(self, rows: Ints, sizes: Ints, index: pd.Index) -> pd.Series:
        """A column of lists, from rows of `genes` that come one list after another."""
        ids, ends = self.genes.index[rows].tolist(), np.append(0, np.cumsum(sizes)).tolist()
        return pd.Series([ids[start:stop] for start, stop in pairwise(ends)], index, dtype=object)

    @property
    def computed(self) -> pd.DataFrame:
        """The columns of `genes` that come before the note and the input's annotations."""
        return self.genes.iloc[:, : self.genes.columns.get_loc("note")]

    @property
    def effect_column(self) -> str:
        """The effect to show a person. For several classes, r has a factor that makes it unreadable."""
        return next(name for name in ("log_hazard_ratio", "difference", "effect") if name in self.computed)

    @property
    def interval_column(self) -> str:
        """The estimate that `ci_low` and `ci_high` surround."""
        return "log_hazard_ratio" if "log_hazard_ratio" in self.computed else "effect"

    def get_observed_values(self, rows: Ints) -> Floats:
        """Return those rows of `values`, with NaN where a value was missing in the input."""
        values = self.values.to_numpy().take(rows, axis=0)
        if self.missing_bits is not None:
            has_missing = self.genes["gaps"].to_numpy(float, na_value=0)[self.kept_rows] > 0
            bits = self.missing_bits[np.cumsum(has_missing)[rows] - 1] * has_missing[rows, None]
            values[np.unpackbits(bits, axis=1, count=values.shape[1]).view(bool)] = np.nan
        return values

    def all_scores(self) -> Floats:
        return self.genes["score"].dropna().to_numpy()

    def get_delta_scores(self) -> Floats:
        """Return `all_scores` as the Δ rule compares them with its cuts."""
        return self.all_scores()

    def winning(self) -> Floats:
        """g, for every row of `genes`."""
        return self.genes["score"].to_numpy()

    def strength(self) -> Floats:
        """What ranks the rows of `genes`: larger is stronger, and NaN for a gene that was set aside."""
        return np.abs(self.winning())

    def significant(self, fdr: float | None = None, *, delta: float | None = None) -> pd.DataFrame:
        """The called genes, strongest first: those with q ≤ `fdr` (5% by default), or beyond the cuts for `delta`."""
        if not self.run["permutations"]:
            raise InputError("This result has scores alone. Run it with permutations above 0 to call genes.")
        if delta is None:
            return self.genes.iloc[self.called_rows(checked_fdr(fdr))]
        if not len(self.expected):
            raise InputError("Every score is 0, so there is no Δ rule. Use fdr.")
        if fdr is not None:
            raise InputError("Give fdr or delta, not both.")
        check_number("delta", delta, 0)
        low, up = cuts(np.sort(self.all_scores()), self.expected, np.array([delta]))
        called = np.flatnonzero(beyond(self.winning(), low[0], up[0]))
        return self.genes.iloc[self.ranked(called, np.abs(self.winning()))]

    def called_rows(self, fdr: float) -> Ints:
        return self.ranked(np.flatnonzero(self.genes["q_value"].to_numpy() <= fdr), self.strength())

    def true_discoveries(self, genes: Any, alpha: float = 0.05) -> int:
        """At least this many of these genes truly change, with a confidence of 1 − `alpha`.

        That holds for all lists at once, so choose as many as you like, in any way, after seeing the result.
        `genes` is their ids, rows of a table such as `significant()`, or one True or False for each row of `genes`.
        """
        check_number("alpha", alpha, 0, 1)
        if self.p_like is None or self.pivot_quantiles is None:
            if self.run["response"] == "eigengene":
                raise InputError("An eigengene is made from the genes that it tests, so no bound is proved for it.")
            cause = "is from a version without bounds" if self.run["permutations"] else "has scores alone"
            raise InputError(f"This result {cause}. Run it again, with permutations.")
        rows = np.flatnonzero(self._chosen(genes)[self.kept_rows])
        return int(Bounds(self.p_like, self.pivot_quantiles).true_discoveries(rows, np.array([len(rows)]), alpha)[0])

    def _chosen(self, genes: Any) -> Bools:
        ids = text_index(self.genes.index)
        if isinstance(genes, pd.DataFrame) and "occurrence" in genes and "occurrence" in self.genes:
            keys = (
                pd.MultiIndex.from_arrays([text_index(each.index), each["occurrence"]]) for each in (self.genes, genes)
            )
            return next(keys).isin(next(keys))
        is_one = isinstance(genes, str) or not np.iterable(genes)
        wanted = genes.index if isinstance(genes, pd.DataFrame) else pd.Index([genes] if is_one else list(genes))
        if wanted.inferred_type == "boolean" or (len(wanted) and wanted.dropna().inferred_type == "boolean"):
            if len(wanted) != len(ids) or (isinstance(genes, pd.Series) and not genes.index.equals(self.genes.index)):
                raise InputError(f"A mask must have the {len(ids):,} rows of `genes`, in their order. Or give the ids.")
            return pd.array(wanted, dtype="boolean").to_numpy(dtype=bool, na_value=False)
        if len(unknown := (wanted := text_index(wanted))[~wanted.isin(ids)]):
            raise InputError(f"The result has no genes {listing(unknown, 5)}. Its ids are like {listing(ids[:3])}.")
        return ids.isin(wanted)

    def _vouched(self, rows: Ints, sizes: Ints) -> dict[str, Ints]:
        """The column of `true_discoveries` for lists of rows of `values`, one after another, if there are bounds."""
        if self.p_like is None or self.pivot_quantiles is None:
            return {}
        return {"true_discoveries": Bounds(self.p_like, self.pivot_quantiles).true_discoveries(rows, sizes, 0.05)}

    def ranked(self, rows: Ints, strength: Floats) -> Ints:
        alone = self.genes["score"].abs().to_numpy()
        return rows[np.lexsort((-alone[rows], -strength[rows]))]

    def in_order(self, rows: Ints) -> Ints:
        return self.ranked(rows, np.nan_to_num(self.strength(), nan=-1))

    def best_rows(self, count: int) -> Ints:
        """The strongest rows of `genes`, called or not, in order. Those that were set aside come last."""
        strength = np.nan_to_num(self.strength(), nan=-1)
        count = min(count, len(strength))
        return self.ranked(np.flatnonzero(strength >= np.partition(strength, -count)[-count]), strength)[:count]

    def _summary_parts(self, fdr: float) -> tuple[list[str], list[str], list[Titled]]:
        run = self.run
        lines = [f"{self.titles[run['analysis']]} of {counted(len(self.values), self.row_noun)}: {run['comparison']}."]
        called = self.significant(fdr) if run["permutations"] else None
        if called is not None:
            lines += [*self._headline(called, fdr), *describe_reach(run, fdr)]
        return (
            [*lines, *self.direction(), *self._list_warnings()],
            [*self.notes, *describe_null(run)],
            self._findings(called, fdr),
        )

    def _headline(self, called: pd.DataFrame, fdr: float) -> list[str]:
        finding = f"{counted(len(called), self.row_noun)} called at an FDR of {percent(fdr)}"
        if len(called) and self.run["positive_means"]:
            finding += f": {(called['score'] > 0).sum():,} positive, {(called['score'] < 0).sum():,} negative"
        return [finding + "."]

    def direction(self) -> list[str]:
        """What a positive score means, where that is known."""
        known = self.run["positive_means"] and self.run["settings"]["statistic"] is None
        return [f"A positive score means {self.run['positive_means']}."] if known else []

    def _findings(self, called: pd.DataFrame | None, fdr: float) -> list[Titled]:
        title = f"Top {self.row_noun}s"
        if called is None or called.empty:
            title = "Largest scores" if called is None else "Best candidates (not called)"
            called = self.genes.iloc[self.best_rows(min(TOP, len(self.values)))]
        return [
            (
                title,
                called.filter([self.effect_column, *self._shown_columns]).assign(**self.find_extreme_classes(called)),
            )
        ]

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        self.check_gene_order()
        tables = {"genes": self.genes, "samples": self.samples}
        if self.run["permutations"]:
            tables["significant"] = self.significant(fdr)
        if len(self.delta_table):
            tables["delta_table"] = self.delta_table.set_index("delta")
        return tables

    @property
    def row_table(self) -> pd.DataFrame:
        return self.computed

    def sort_members(self, rows: Ints, group: Any) -> Ints:
        """Sort a group's rows of `values` for its close-up."""
        return self.value_rows[self.ranked(self.kept_rows[rows], self.strength())]

    def to_anndata(self, adata: Any, *, prefix: str | None = None) -> None:
        """Add the gene table's numbers to `adata.var`, as `sam_q_value` and so on. Other genes get NaN."""
        prefix = self.run["analysis"].removesuffix("_score") + "_" if prefix is None else prefix
        table = self.computed.select_dtypes(["number", "boolean"])
        table = table.astype(float).set_axis(text_index(table.index))
        if not table.index.equals(adata.var_names):
            if table.index.has_duplicates or not table.index.isin(adata.var_names).all():
                raise InputError(
                    "The result's gene ids repeat, or are not all in adata.var_names. Use the AnnData it came from."
                )
            table = table.reindex(adata.var_names)
        for name, column in table.items():
            adata.var[prefix + name] = column.to_numpy()
