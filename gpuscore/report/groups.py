"""The tables of modules, sets, regions and responses, each row with its listed genes."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore._util.errors import counted
from gpuscore._util.workers import Workers
from gpuscore.figures.close_ups import with_flanks
from gpuscore.model.grouping import Grouping
from gpuscore.model.tree import TreeNodes
from gpuscore.report.columns import Columns
from gpuscore.report.packing import packed, whole
from gpuscore.report.stops import Stops
from gpuscore.report.tables import GENES
from gpuscore.results import columns as defined
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.regions import RegionResult
from gpuscore.results.screen import ScreenResult
from gpuscore.results.summary import SETS_MEAN, strongest_first


class Groups:
    """A result without any."""

    noun, hint, file = "", "", ""
    #: Whether its rows have a second test, `q_mean`.
    has_mean_test = False

    def __init__(self, result: Any, stops: Stops, workers: Workers) -> None:
        self.result, self.stops, self.workers = result, stops, workers

    def needed(self, most: int) -> Ints:
        """Up to so many rows of the genes that the strongest groups need listed."""
        return np.zeros(0, dtype=int)

    def table(self, rows: Ints, most: int) -> dict[str, Any] | None:
        """Given the listed genes. Group i's are `members[starts[i] : stops[i]]`, as places among those."""
        return None

    def totals(self) -> list[int]:
        """By stop, the called groups, listed or not."""
        return []

    def describe_calls(self, stop: int) -> str:
        """Return a sentence for the headline on how the called genes fall into groups."""
        return ""

    def _places(self, rows: Ints) -> Ints:
        """By row of `values`: its place among the listed genes, or −1."""
        places = np.full(len(self.result.genes), -1)
        places[rows] = np.arange(len(rows))
        return places[self.result.kept_rows]


def _ranges(members: Ints, starts: Ints, stops: Ints) -> dict[str, Any]:
    return {"members": whole(members), "starts": whole(starts), "stops": whole(stops)}


def _members(grouping: Grouping, nodes: Ints, places: Ints) -> dict[str, Any]:
    if isinstance(grouping, TreeNodes):
        leaves, listed = grouping.first_leaves(), np.flatnonzero(places >= 0)
        listed = listed[np.argsort(leaves[listed])]
        ends = np.searchsorted(leaves[listed], [leaves[nodes], leaves[nodes] + grouping.sizes[nodes]])
        return _ranges(places[listed], *ends)
    members = places[np.concatenate([np.zeros(0, dtype=int), *map(grouping.members, nodes)])]
    ends = np.append(0, np.cumsum(members >= 0))[np.append(0, np.cumsum(grouping.sizes[nodes]))]
    return _ranges(members[members >= 0], ends[:-1], ends[1:])


def _first_distinct(rows: Ints, most: int) -> Ints:
    return pd.unique(rows)[:most]


class Modules(Groups):
    result: ClusterResult
    noun, file = "module", "modules.tsv"

    def __init__(self, result: ClusterResult, stops: Stops, workers: Workers) -> None:
        super().__init__(result, stops, workers)
        self.hint = "Called clusters with two or more called genes. " + SETS_MEAN * (result.set_members is not None)
        first = stops.first(result.genes["q_value"])

        def at(stop: int) -> tuple[Ints, Ints, pd.DataFrame]:
            rows = np.flatnonzero(first <= stop)
            homes = result.homes(rows, stops.levels[stop])
            return rows, homes, result.module_counts(rows, homes)[0]

        result.grouping.layout  # noqa: B018 - Once, before the threads share it.
        self.by_stop = workers.map(at, range(len(stops.levels)))

    def totals(self) -> list[int]:
        return [len(counts) for _, _, counts in self.by_stop]

    def describe_calls(self, stop: int) -> str:
        rows, _, modules = self.by_stop[stop]
        sentence = f"{modules['called'].sum():,} of the {len(rows):,} are in {counted(len(modules), 'module')}."
        return sentence if len(modules) else ""

    def table(self, rows: Ints, most: int) -> dict[str, Any]:
        result, make = self.result, Columns(defined.CLUSTERS | defined.MODULES)
        homes, spread = np.empty((len(self.by_stop), len(rows)), dtype=int), np.full(len(result.genes), -1)
        for stop, (called, own, _) in enumerate(self.by_stop):
            spread[called] = own
            homes[stop] = spread[rows]
        clusters = strongest_first(result.clusters.loc[np.flatnonzero(np.bincount(homes.ravel() + 1)[1:])])[:most]
        nodes, numbers = clusters.index, np.zeros(len(result.nodes) + 1, dtype=int)
        numbers[nodes] = np.arange(1, len(nodes) + 1)
        columns = [make.text("module", clusters.get("name", nodes), "The cluster's number, or the set's name")]
        for name, _ in self.by_stop[0][2].items():
            counts = [each[name].reindex(nodes, fill_value=0) for _, _, each in self.by_stop]
            columns.append(make.by_stop(name, np.array(counts)))
        return {
            "columns": columns + make.numbers(clusters, ["size", "score", "q_value", "p_fwer"]),
            "geneColumn": GENES.by_stop("module", numbers[homes], ["", *columns[0]["cells"]]),
            "presence": "called",
            **_members(result.grouping, nodes.to_numpy(), self._places(rows)),
        }


class Sets(Groups):
    """Those of `set_score`, and the grouped cat scores."""

    noun = "set"

    def __init__(self, result: Any, stops: Stops, workers: Workers) -> None:
        super().__init__(result, stops, workers)
        self.sets, self.order, self.grouping, self._defined, self.file, self.hint = result.get_set_table()
        self.q_values = self.sets.get("q_value", np.full(len(self.sets), np.nan))
        self.has_mean_test = "q_mean" in self.sets

    def totals(self) -> list[int]:
        return self.stops.counts(self.q_values)

    def needed(self, most: int) -> Ints:
        if self.grouping is None:
            return super().needed(most)
        members = (self.grouping.members(self.grouping.genes + each) for each in self.order[:500])
        return self.result.kept_rows[_first_distinct(np.concatenate(list(members)), most // 2)]

    def table(self, rows: Ints, most: int) -> dict[str, Any]:
        order, make = self.order[: max(most // 2, 1)], Columns(self._defined)
        order = order[: max(1, np.searchsorted(np.cumsum(self.sets["size"].to_numpy()[order]), 40 * most))]
        sets, none = self.sets.iloc[order], np.zeros(len(order), dtype=int)
        names = ["size", "q_value", "score", "p_value", "q_mean", "mean_score", "p_mean", "true_discoveries"]
        table = {
            "columns": [make.text("set", sets.index, "The set's name"), *make.numbers(sets, names)],
            "first": whole(self.stops.first(np.asarray(self.q_values)[order])),
            "isCut": len(order) < len(self.order),
        }
        if self.has_mean_test:
            table["meanFirst"] = whole(self.stops.first(sets["q_mean"]))
            table["meanTotals"] = self.stops.counts(self.sets["q_mean"])
        if self.grouping is None:
            return table | _ranges(none[:0], none, none)
        if "leading_genes" in sets:  # They are the members that lie furthest to the set's side.
            table["leading"] = whole(sets["leading_genes"].map(len).to_numpy())
        return table | _members(self.grouping, self.grouping.genes + order, self._places(rows))


class Regions(Groups):
    result: RegionResult
    noun, file = "region", "regions.tsv"
    hint = "Stretches of neighbours that change together. Their FDR counts regions, and they grow as it is raised."

    @cached_property
    def _stretches(self) -> pd.DataFrame:
        """Each that is a region at some stop, with the first such stop and the one after the last. Strongest first."""
        parts = [(*self.result.stretches(level), stop) for stop, level in enumerate(self.stops.levels)]
        table = pd.concat(
            [pd.DataFrame({"first": firsts, "size": sizes, "stop": stop}) for firsts, sizes, stop in parts]
        )
        self._totals = [len(firsts) for firsts, _, _ in parts]
        table = table.groupby(["first", "size"])["stop"].agg(since="min", last="max").reset_index()
        rates = self.result.region_table(table["first"].to_numpy(), table["size"].to_numpy(), named=False)[0]
        table = strongest_first(table.assign(score=rates["score"].to_numpy(), q_value=rates["q_value"].to_numpy()))
        table["start"], table["stop"] = with_flanks(self.result, table["first"].to_numpy(), table["size"].to_numpy())
        return table

    def totals(self) -> list[int]:
        self._stretches  # noqa: B018
        return self._totals

    def needed(self, most: int) -> Ints:
        starts, stops = self._stretches[["start", "stop"]].to_numpy()[:most].T
        members = np.repeat(starts - np.cumsum(stops - starts), stops - starts) + np.repeat(
            stops - starts, stops - starts
        )
        nodes = self.result.places.index.to_numpy()[members + np.arange(len(members))]
        return self.result.kept_rows[_first_distinct(nodes, 3 * most // 4)]

    def table(self, rows: Ints, most: int) -> dict[str, Any]:
        result, make, stretches = self.result, Columns(defined.REGIONS), self._stretches
        places = self._places(rows)[result.places.index]
        before = np.append(0, np.cumsum(places >= 0))
        is_listed = before[stretches["stop"]] - before[stretches["start"]] == stretches["stop"] - stretches["start"]
        stretches = stretches[is_listed.cummin()][: max(most // 2, 1)]
        firsts, sizes, since, last = stretches[["first", "size", "since", "last"]].to_numpy().T
        table, by_stop = result.region_table(firsts, sizes)[0], np.arange(len(self.stops.levels))[:, None]
        members, starts, stops = places[places >= 0], before[firsts], before[firsts + sizes]
        is_called = self.stops.first(result.genes["q_value"].to_numpy()[rows[members]]) <= by_stop
        called, exists = np.pad(is_called.cumsum(axis=1), ((0, 0), (1, 0))), (since <= by_stop) & (by_stop <= last)
        effect = "fold_change" if table.filter(["fold_change"]).count().any() else result.effect_column
        columns = [make.text("region", table.index, "Its chromosome, and its first and last base")]
        columns += [make.text("chromosome", table["chromosome"]) | {"hidden": True}]
        columns += [column | {"hidden": True} for column in make.numbers(table, ["start", "end"])]
        columns += [
            make.by_stop("size", sizes * exists),
            make.by_stop("called", (called[:, stops] - called[:, starts]) * exists),
        ]
        return {
            "columns": columns + make.numbers(table, ["q_value", effect, "score", "p_fwer", "true_discoveries"]),
            "presence": "size",
            "positions": packed(result.places["position"].to_numpy()[places >= 0], "f8"),
            "flanks": [whole(before[stretches[name]]) for name in ("start", "stop")],
            **_ranges(members, starts, stops),
        }


class Responses(Groups):
    result: ScreenResult
    noun, file = "response", "responses.tsv"
    hint = "The genes that are called at the joint FDR, and those that would be if the response were the only one."

    def needed(self, most: int) -> Ints:
        parts = list(self.result.results.values())
        count = min(30, most // (2 * len(parts)) + 1)
        return np.concatenate([number * len(each.genes) + each.best_rows(count) for number, each in enumerate(parts)])[
            :most
        ]

    def table(self, rows: Ints, most: int) -> dict[str, Any]:
        results, make = self.result.results, Columns(defined.SCREEN)
        columns = [make.text("response", list(results))]
        for name, rate in (("called", "q_value"), ("called_alone", "q_own")):
            by_response = self.result.table[rate].to_numpy().reshape(len(results), -1)
            columns.append(make.by_stop(name, np.array([self.stops.counts(each) for each in by_response]).T))
        columns.append(make.text("comparison", [each.run["comparison"] for each in results.values()]))
        views = rows // (len(self.result.table) // len(results))
        members = np.argsort(views, kind="stable")
        ends = np.searchsorted(views[members], np.arange(len(results) + 1))
        return {"columns": columns, **_ranges(members, ends[:-1], ends[1:])}


#: By a result's `group_kind`.
GROUP_TABLES: dict[str | None, type[Groups]] = {
    None: Groups,
    "modules": Modules,
    "sets": Sets,
    "regions": Regions,
    "responses": Responses,
}
