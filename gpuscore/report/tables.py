"""The table of genes, and their values: as many of the strongest as the page has room for."""

from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore.report.columns import Columns
from gpuscore.report.packing import packed, rounded_rows, whole
from gpuscore.report.stops import Stops
from gpuscore.results import columns as defined
from gpuscore.results.base import Result
from gpuscore.results.reportable import Reportable

MOST_GENES = 20_000
#: The characters that the annotations may take.
_ROOM = 700_000
_MAX_COUNT_COLUMNS = 11
_EFFECTS = ("fold_change", "log_hazard_ratio", "difference", "effect")
_NUMBERS = ("score", "evidence", "p_value", "p_fwer", "q_own", "t", "t_q_value", "mean")
_DERIVED = {
    "highest_in": defined.Column("The class with the highest mean"),
    "lowest_in": defined.Column("The class with the lowest mean"),
    "chromosome": defined.REGIONS["chromosome"],
    "position": defined.Column("Its first base, counted from 1"),
}
GENES = Columns(defined.GENES | defined.WHITENED | defined.SCREEN | _DERIVED)


def gene_table(result: Reportable, rows: Ints, stops: Stops) -> dict[str, Any]:
    """`rows` are of `row_table`, strongest first."""
    numbers, first = result.row_table.iloc[rows], result.parts[0]
    genes = first.genes.iloc[rows % len(first.genes)]
    columns, annotations = [GENES.text(genes.index.name, genes.index, "The gene's id")], _annotations(genes, first)
    columns += [*GENES.numbers(genes, ["occurrence"]), *annotations]
    if has_responses := "response" in numbers:
        columns.append(GENES.text("response", numbers["response"]))
    if not has_responses:
        columns += [GENES.text(name, column) for name, column in first.find_extreme_classes(genes).items()]
    effects = [name for name in _EFFECTS if name in numbers and numbers[name].notna().any()]
    interval = [first.interval_column, "ci_low", "ci_high"] if "ci_low" in numbers else []
    if (
        "effect" in interval
        and effects[:1] == ["difference"]
        and np.allclose(numbers["effect"], numbers["difference"], equal_nan=True)
    ):
        interval.remove("effect")
    shown = ["q_value", *(effects if has_responses else effects[:1]), *_NUMBERS, *interval]
    columns += GENES.numbers(numbers, dict.fromkeys(shown))
    called = stops.first(numbers.get("q_value", np.full(len(rows), np.nan)))
    if "t_q_value" in numbers:
        by_stop = np.arange(len(stops.levels))[:, None]
        answers = (called <= by_stop) * (1 + (stops.first(numbers["t_q_value"]) <= by_stop))
        columns.append(GENES.by_stop("differs_alone", answers, ["", "no", "yes"]))
    for name, column in first.get_row_annotations(rows % len(first.genes)).items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        columns += GENES.numbers(column.to_frame(), [str(name)]) if is_numeric else [GENES.text(name, column)]
    if not has_responses and "gaps" in first.computed and first.computed["gaps"].any():
        counts = [name for name in first.computed if name == "gaps" or name.startswith("seen_")]
        columns += GENES.numbers(genes, counts[:_MAX_COUNT_COLUMNS])
    if not has_responses and genes["note"].notna().any():
        columns.append(GENES.text("note", genes["note"]))
    is_named = annotations and _is_name(annotations[0]["name"], first)
    return {
        "columns": columns,
        "first": whole(called),
        "nameColumn": columns.index(annotations[0]) if is_named else 0,
        "view": whole(rows // len(first.genes)),
    }


def _is_name(title: str, result: Result) -> bool:
    return title == result.run["settings"].get("match") or any(word in title.lower() for word in ("symbol", "name"))


def _annotations(genes: pd.DataFrame, result: Result) -> list[dict[str, Any]]:
    """Up to two of the input's columns of text, gene symbols first, as far as there is room."""
    given = genes.iloc[:, genes.columns.get_loc("note") + 1 :].select_dtypes(exclude=["number", "bool"])
    kept, room = list[dict[str, Any]](), _ROOM
    for name, cells in sorted(given.items(), key=lambda pair: not _is_name(str(pair[0]), result)):
        if len(kept) < 2 and cells.nunique() > (0 if _is_name(str(name), result) else len(genes) / 20):
            column = GENES.text(name, cells, "From the input")
            size = len("".join(column["cells"]).encode(errors="replace")) + 3 * len(genes)
            kept, room = ([*kept, column], room - size) if size <= room else (kept, room)
    return kept


def values_of(result: Reportable, rows: Ints, dtype: str) -> dict[str, Any]:
    """Each listed gene's prepared values, rounded to so many levels of its range. One that was set aside has none."""
    parts = result.parts
    views, genes = np.divmod(rows, len(parts[0].genes))
    (low, steps), starts, levels, used = np.full((2, len(rows)), np.nan), np.zeros(len(rows), dtype=int), [], 0
    for view in np.unique(views):
        part, own = parts[view], np.flatnonzero(views == view)
        own = own[np.isin(genes[own], part.kept_rows)]
        values = part.get_observed_values(part.value_rows[genes[own]])
        low[own], steps[own], rounded = rounded_rows(values, dtype)
        starts[own], used = used + values.shape[1] * np.arange(len(own)), used + values.size
        levels.append(rounded.ravel())
    return {
        "low": packed(low, "f8"),
        "steps": packed(steps, "f8"),
        "starts": whole(starts),
        "levels": packed(np.concatenate(levels), dtype),
    }
