"""The result of `cluster_score` over regions of the genome."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, counted, percent
from gpuscore.io.atomic import replacing_file
from gpuscore.io.paths import checked_path
from gpuscore.io.tsv import write_tsv
from gpuscore.model.tree import TreeNodes
from gpuscore.results.base import Result
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.methods import describe_relation
from gpuscore.results.reportable import count_calls
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr
from gpuscore.results.summary import Titled, joined, strongest_first


@dataclass(eq=False, repr=False)
class RegionResult(ClusterResult):
    """The result of `cluster_score` with `regions`. See `ClusterResult` for the shared attributes. It has no `tree`.

    Attributes
    ----------
    merges : ndarray
        The forest, as a linkage matrix that leaves the runs of neighbours apart.
    places : DataFrame
        The probes that have one, by node number and in the genome's order: `chromosome`, `position`, `end`, and
        `q_link`, the least FDR at which the probe is in one region with the next.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> clusters = gs.regions(["chr1"] * 400, range(100, 40_100, 100))
    >>> len(gs.cluster_score(study.data, study.response, clusters=clusters, permutations=100).places)
    400
    """

    merges: Floats
    places: pd.DataFrame

    calls_groups: ClassVar[bool] = True
    close_up_figures: ClassVar[tuple[str, ...]] = ("region", "heatmap", "module_response")

    @cached_property
    def grouping(self) -> TreeNodes:
        return TreeNodes(self.merges, len(self.values))

    def stretches(self, fdr: float) -> tuple[Ints, Ints]:
        """Each region's first row of `places`, and its number of probes."""
        steps = np.diff((self.places["q_link"].to_numpy() <= checked_fdr(fdr)).astype(np.int8), prepend=0)
        return np.flatnonzero(steps > 0), np.flatnonzero(steps < 0) - np.flatnonzero(steps > 0) + 1

    def regions(self, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
        """The regions that change, strongest first. The FDR is the share of null ones among these regions.

        `start` and `end` are the first and the last base of its probes, from 1. The effects are the probes' means.
        """
        table, nodes = self.region_table(*self.stretches(fdr))
        starts, rows = np.cumsum(table["size"].to_numpy()) - table["size"].to_numpy(), self.kept_rows[nodes]
        called = np.add.reduceat((self.genes["q_value"].to_numpy()[rows] <= fdr).astype(int), starts)
        table.insert(table.columns.get_loc("size") + 1, "called", called)
        return strongest_first(table.assign(genes=self.id_lists(rows, table["size"].to_numpy(), table.index)))

    def within(self, region: str) -> Ints:
        """The rows of `places` in a stretch such as "17:5000-9000"."""
        if parts := isinstance(region, str) and re.fullmatch(r"(.+):([\d,]+)-([\d,]+)", region.strip()):
            start, end = (int(f"0{each}".replace(",", "")) for each in parts.groups()[1:])
            names = [parts[1], f"chr{parts[1]}", parts[1].removeprefix("chr")]
            inside = self.places["chromosome"].isin(names) & self.places["position"].between(start, end)
            if inside.any():
                return np.flatnonzero(inside)
        example = "{chromosome}:{position}-{position}".format(**self.places.iloc[0])
        raise InputError(f"There is no probe in {region!r}. Name a stretch as in {example!r}.")

    def group(self, cluster: int | str) -> tuple[Ints, str]:
        return (
            (self.places.index.to_numpy()[self.within(cluster)], cluster)
            if isinstance(cluster, str)
            else super().group(cluster)
        )

    def region_table(self, firsts: Ints, sizes: Ints, *, named: bool = True) -> tuple[pd.DataFrame, Ints]:
        """Of these stretches of `places`, and their probes' node numbers, one region after another."""
        starts, positions = np.cumsum(sizes) - sizes, self.places["position"].to_numpy()
        members = np.repeat(firsts - starts, sizes) + np.arange(sizes.sum())
        nodes = self.places.index.to_numpy()[members]
        genes = self.computed.filter(["effect", "fold_change", "difference", "log_hazard_ratio", "cluster"])
        genes, q_links = genes.iloc[self.kept_rows[nodes]], self.places["q_link"].to_numpy()[members]
        chromosomes = self.places["chromosome"].iloc[firsts].astype(str).to_numpy()
        # Results saved before 0.4.0 have no ends.
        ends = np.maximum.reduceat(self.places.get("end", self.places["position"]).to_numpy()[members], starts)
        columns = {"chromosome": chromosomes, "start": positions[firsts], "end": ends}
        names = (
            [f"{name}:{start}-{end}" for name, start, end in zip(*columns.values(), strict=True)] if named else firsts
        )
        columns["size"] = sizes
        for name, column in genes.drop(columns="cluster").items():
            is_ratio, values = name == "fold_change", column.to_numpy()
            means = np.add.reduceat(np.log(values) if is_ratio else values, starts) / sizes
            columns[name] = np.exp(means) if is_ratio else means
        winners = self.clusters.loc[genes["cluster"].to_numpy(dtype=int)]
        highest, lowest = (each.reduceat(winners["score"].to_numpy(), starts) for each in (np.maximum, np.minimum))
        q_links[starts + sizes - 1] = np.nan
        columns |= {
            "score": np.where(highest >= -lowest, highest, lowest),
            "q_value": np.fmin.reduceat(q_links, starts),
            "p_fwer": np.minimum.reduceat(winners["p_fwer"].to_numpy(), starts),
            **self._vouched(nodes, sizes),
        }
        return pd.DataFrame(columns, pd.Index(names, name="region", dtype=object)), nodes

    def _headline(self, called: pd.DataFrame, fdr: float) -> list[str]:
        sizes = self.stretches(fdr)[1]
        regions = f"{counted(len(sizes), 'region')} called at an FDR of {percent(fdr)}"
        return [regions + (f", of {sizes.sum():,} probes." if len(sizes) else "."), *super()._headline(called, fdr)]

    def _findings(self, called: pd.DataFrame | None, fdr: float) -> list[Titled]:
        regions = self.regions(fdr).filter(["size", self.effect_column, "score", "q_value", "true_discoveries"])
        return [("Top regions", regions)][: len(regions)] + Result._findings(self, called, fdr)

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        regions = self.regions(fdr)
        return {"regions": regions.assign(genes=joined(regions["genes"]))} | super()._tables(fdr)

    @property
    def group_kind(self) -> str:
        return "regions"

    @property
    def finding_noun(self) -> str:
        return "region"

    @cached_property
    def row_noun(self) -> str:
        return "probe"

    def get_row_annotations(self, rows: Ints) -> pd.DataFrame:
        loci = self.places[["chromosome", "position"]].astype({"position": "Int64"})
        return loci.set_axis(self.kept_rows[loci.index]).reindex(rows)

    def count_findings(self, fdrs: Sequence[float]) -> list[int]:
        return [len(self.stretches(fdr)[0]) for fdr in fdrs]

    def get_finding_q_values(self) -> pd.Series:
        return self.places["q_link"].fillna(1)

    def list_figures(self) -> list[str]:
        return ["genome", *super().list_figures()]

    def list_leading_groups(self, fdr: float) -> pd.Index:
        return strongest_first(self.region_table(*self.stretches(fdr))[0]).index

    def describe_finding(self, count: int) -> str:
        return f"{counted(count, 'region') if count else 'No region'} {describe_relation(self, count < 2)}"

    def describe_details(self, fdrs: Sequence[float]) -> list[str]:
        return [
            f"{counted(count, 'probe')} of {len(self.values):,} called singly, at that FDR among probes."
            for count in count_calls(self.genes["q_value"], fdrs)
        ]

    def _describe_clusters(self) -> str:
        return f"each cluster of neighbours on the genome, at most {self.run['settings']['max_gap']:,g} bases apart,"

    def list_claims(self) -> list[str]:
        return [
            "A region was a stretch of two or more neighbours whose clusters reached a threshold in one direction, and "
            "its rate counted such stretches in the same way.",
            *super().list_claims(),
        ]

    def _exporters(self, fdr: float) -> dict[str, Callable[[Path], object]]:
        return super()._exporters(fdr) | {"bed": lambda folder: self._write_bed(folder / "regions.bed", fdr)}

    def to_bed(self, path: str | os.PathLike[str], *, fdr: float = DEFAULT_FDR) -> None:
        """Write the regions as BED6, in the genome's order. A score is −100·log10 q, up to 1,000."""
        with replacing_file(checked_path("path", path)) as new:
            self._write_bed(new, checked_fdr(fdr))

    def _write_bed(self, path: Path, fdr: float) -> None:
        table = self.region_table(*self.stretches(fdr))[0]
        sides = np.where(table["score"] < 0, "_down", "_up") if self.run["positive_means"] else ""
        scores = (-100 * np.log10(table["q_value"])).clip(upper=1000).round().astype(int)
        bed = table[["chromosome", "start", "end"]].assign(
            start=(table["start"] - 1).clip(lower=0), name=table.index + sides, score=scores, strand="."
        )
        write_tsv(path, bed.set_index("chromosome"), header=[])
