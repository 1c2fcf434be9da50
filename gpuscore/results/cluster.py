"""The result of `cluster_score`."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, counted
from gpuscore.io.atomic import replacing_file
from gpuscore.io.paths import checked_path, real_path
from gpuscore.model.grouping import Grouping
from gpuscore.model.sets import SetNodes
from gpuscore.model.tree import Tree, TreeNodes
from gpuscore.results import methods
from gpuscore.results.base import Result
from gpuscore.results.exports import write_gmt, write_treeview
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr
from gpuscore.results.summary import SETS_MEAN, Titled, first_few, strongest_first


@dataclass(eq=False, repr=False)
class ClusterResult(Result):
    """The result of `cluster_score`. See `Result` for the shared attributes.

    Attributes
    ----------
    clusters : DataFrame
        One row per winner, indexed by node number.
    nodes : DataFrame
        Every gene and cluster that was scored.
    tree : Tree or None
        The dendrogram, or None if sets were scored.
    set_members : ndarray or None
        For sets, their genes' node numbers, one set after another.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.cluster_score(study.data, study.response, permutations=100)
    >>> len(result.nodes)
    799
    """

    clusters: pd.DataFrame
    nodes: pd.DataFrame
    tree: Tree | None
    set_members: Ints | None

    _shown_columns: ClassVar[list[str]] = ["score", "evidence", "q_value", "cluster"]

    @cached_property
    def grouping(self) -> Grouping:
        if self.tree is not None:
            return TreeNodes(self.tree.linkage)
        assert self.set_members is not None
        sets = self.nodes.iloc[len(self.values) :]
        return SetNodes(len(self.values), pd.Index(sets["name"]), sets["size"].to_numpy(), self.set_members)

    def all_scores(self) -> Floats:
        return self.nodes["score"].to_numpy()

    def winning(self) -> Floats:
        return self.genes["cluster_score"].to_numpy()

    def strength(self) -> Floats:
        return self.genes["evidence"].to_numpy()

    def members(self, cluster: int | str) -> pd.DataFrame:
        """The rows of `genes` in a node, called or not. A set may also be given by its name."""
        return self.genes.iloc[self.kept_rows[self.group(cluster)[0]]]

    def group(self, cluster: int | str) -> tuple[Ints, str]:
        """Its rows of `values`, and its name."""
        node = self.node(cluster)
        return self.grouping.members(node), str(self.nodes.iloc[node].get("name", f"Cluster {node}"))

    def node(self, cluster: int | str) -> int:
        names = self.grouping.names
        if isinstance(cluster, str) and names is not None and cluster in names:
            cluster = len(self.values) + int(np.argmax(names == cluster))
        if not isinstance(cluster, Integral) or not 0 <= int(cluster) < len(self.nodes):
            raise InputError(f"There is no cluster {cluster!r}. Nodes are numbered from 0 to {len(self.nodes) - 1}.")
        return int(cluster)

    def _called_with_modules(self, fdr: float) -> pd.DataFrame:
        """The called genes, each with the node of its module, if it is in one."""
        rows = self.called_rows(fdr)
        homes = self.homes(rows, fdr)
        return self.genes.iloc[rows].assign(module=pd.arrays.IntegerArray(homes, homes < 0))

    @cached_property
    def _signs(self) -> Ints:
        return np.sign(self.all_scores()).astype(np.int8)

    def homes(self, rows: Ints, fdr: float) -> Ints:
        """From all the called rows of `genes`, their modules, or −1."""
        eligible = np.zeros(len(self.nodes), dtype=bool)
        eligible[self.clusters.index[self.clusters["q_value"].to_numpy() <= fdr]] = True
        signs, genes = self._signs, self.value_rows[rows]
        winners = self.genes["cluster"].array[rows].to_numpy(dtype=int)
        # A gene that goes against its winner, or whose winner is not called, may still have a home of its own.
        starts, homes = np.where(eligible[winners] & (signs[winners] == signs[genes]), winners, genes), genes.copy()
        for sign in np.unique(signs[genes]):
            same = signs[genes] == sign
            homes[same] = self.grouping.outermost(starts[same], eligible & (signs == sign))
        return np.where(np.bincount(homes)[homes] < 2, -1, homes)

    def modules(self, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
        """The called clusters that hold two or more called genes of their own sign, strongest first.

        A gene goes to the outermost one that contains its winner. Each row is that cluster, with the number of genes
        `called`, their ids, `genes`, and how many of those are `true_discoveries` with a confidence of 95%.
        """
        rows = self.called_rows(checked_fdr(fdr))
        counts, rows = self.module_counts(rows, self.homes(rows, fdr))
        table = self.clusters.loc[counts.index].filter(["name", "size", "effect", "score", "q_value", "p_fwer"])
        table.insert(table.columns.get_loc("size"), "called", counts["called"])
        table = table.join(counts.drop(columns="called"))
        return strongest_first(table.assign(genes=self.id_lists(rows, counts["called"].to_numpy(), table.index)))

    def module_counts(self, rows: Ints, homes: Ints) -> tuple[pd.DataFrame, Ints]:
        """By module, its genes `called` and its `true_discoveries`; and its rows, one module after another."""
        places = np.flatnonzero(homes >= 0)
        places = np.sort(homes[places].astype(np.int64) * len(rows) + places) % max(len(rows), 1)
        sizes = np.bincount(homes[places])
        nodes = pd.Index(np.flatnonzero(sizes), name="cluster")
        vouched = self._vouched(self.value_rows[rows[places]], sizes[nodes])
        return pd.DataFrame({"called": sizes[nodes], **vouched}, nodes), rows[places]

    def regions(self, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
        raise InputError("This result has no regions. Run cluster_score with clusters=gpuscore.regions(...).")

    def _headline(self, called: pd.DataFrame, fdr: float) -> list[str]:
        return [*super()._headline(called, fdr), *([] if self.set_members is None else [SETS_MEAN])]

    def _findings(self, called: pd.DataFrame | None, fdr: float) -> list[Titled]:
        modules = self.modules(fdr).drop(columns=["effect", "p_fwer"])
        shown = modules.assign(genes=[first_few(ids) for ids in modules["genes"]])
        return [("Top modules", shown)][: len(modules)] + super()._findings(called, fdr)

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        return super()._tables(fdr) | {
            "significant": self._called_with_modules(fdr),
            "clusters": self.clusters,
            "modules": self.modules(fdr).drop(columns="genes"),
        }

    @property
    def group_kind(self) -> str:
        return "modules"

    def list_figures(self) -> list[str]:
        by_size = ["cluster_vs_gene", "score_by_size", "se_by_size"]
        return [*["dendrogram"] * (self.tree is not None), *super().list_figures(), *by_size]

    def list_leading_groups(self, fdr: float) -> pd.Index:
        return self.modules(fdr).sort_values("called", ascending=False, kind="stable").index

    def find_default_group(self, fdr: float) -> Any:
        leading = self.list_leading_groups(fdr)
        return next(iter(leading if len(leading) else strongest_first(self.clusters.query("size > 1")).index), None)

    def describe_scoring(self) -> str:
        quantile = self.run["settings"]["s0_quantile"]
        return (
            f"By cluster scoring (Tibshirani et al., 2002), each gene and the average of {self._describe_clusters()} "
            f"was scored by {methods.describe_statistic(self.run)}, where s0 was the {quantile:g} quantile of s among "
            "clusters of similar size. A gene's best-scoring cluster could raise its own score by a bounded factor."
        ) + " No gene's q-value exceeded the one that it had without clusters." * ("q_alone" in self.computed)

    def _describe_clusters(self) -> str:
        if self.tree is None:
            return f"each of {counted(len(self.nodes) - len(self.values), 'gene set')}"
        metric = {"correlation": "correlation", "cosine": "uncentred correlation"}.get(self.tree.metric or "")
        return f"each cluster of {f'an average-linkage tree on {metric}' if metric else 'a given tree'}"

    def list_claims(self) -> list[str]:
        return [] if self.p_like is None else [methods.BOUNDS]

    def _exporters(self, fdr: float) -> dict[str, Callable[[Path], object]]:
        return super()._exporters(fdr) | {
            "gmt": lambda folder: self._write_gmt(folder / "modules.gmt", fdr),
            "cdt": lambda folder: self._write_treeview(folder / "tree.cdt", fdr),
        }

    def to_gmt(self, path: str | os.PathLike[str], *, fdr: float = DEFAULT_FDR) -> None:
        """Write each module's called genes as a gene set, for enrichment tools."""
        with replacing_file(checked_path("path", path)) as new:
            self._write_gmt(new, checked_fdr(fdr))

    def _write_gmt(self, path: Path, fdr: float) -> None:
        sets = [
            (
                f"module_{node}",
                f"{row.get('name', '')} score {row['score']:.3g}, q {row['q_value']:.2g}".strip(),
                row["genes"],
            )
            for node, row in self.modules(fdr).iterrows()
        ]
        write_gmt(path, sets)

    def to_treeview(self, path: str | os.PathLike[str], *, fdr: float = DEFAULT_FDR) -> None:
        """Write the prepared matrix as a CDT, and the tree as the GTR beside it. Called genes are marked by name.

        Each gene is centred, so that colours show its changes, unless its mean is what was tested.
        """
        given = checked_path("path", path)
        if given.name in ("", ".."):
            raise InputError(f"Cannot write {given}: it is a directory. Name a file.")
        cdt, gtr = given.with_suffix(".cdt"), given.with_suffix(".gtr")
        with replacing_file(gtr) as new_gtr, replacing_file(cdt) as new_cdt:
            self._write_treeview(new_cdt, checked_fdr(fdr))
            shutil.copyfile(new_cdt.with_suffix(".gtr"), new_gtr)
            # Two files cannot be replaced in one step. The GTR may be absent for a moment, but is never mismatched.
            real_path(gtr).unlink(missing_ok=True)

    def _write_treeview(self, path: Path, fdr: float) -> None:
        if self.tree is None:
            raise InputError("This result scored sets or regions, and has no tree for TreeView.")
        genes = self.genes.iloc[self.kept_rows]
        names = [
            f"{gene} (called: score {score:+.2f}, q {q:.2g})" if q <= fdr else str(gene)
            for gene, score, q in zip(genes.index, genes["score"], genes["q_value"], strict=True)
        ]
        values = (
            self.values if self.run["tests_level"] else self.values.sub(self.values.mean(axis=1).to_numpy(), axis=0)
        )
        write_treeview(path, values, names, self.tree)
