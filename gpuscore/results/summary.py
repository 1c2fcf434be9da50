"""Pieces of the summary, for print and for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.errors import listing
from gpuscore.results.record import Record

TOP = 5
#: Which question a set's rate answers, outside `set_score`.
SETS_MEAN = (
    "A set's q-value here says that its mean changes. set_score (gpuscore sets) tests whether it changes more than "
    "the other genes."
)
SETS_CAT = (
    "A set's q-value here tests that no gene differs anywhere, so where many do, random sets pass too. To find "
    "pathways, use set_score (gpuscore sets)."
)
type Titled = tuple[str, pd.DataFrame]
_NUMBERS = {"index": False, "float_format": "{:.3g}".format}


def describe_null(run: Record) -> list[str]:
    count, settings, kind = run["permutations"], run["settings"], run["draws"]
    source = {
        "none": "Computed the scores alone",
        "drawn": f"Drew {count:,} {kind} with seed {settings['seed']}",
        "supplied": f"Used {count:,} supplied {kind}",
        "enumerated": f"Enumerated all {count + run['mirrors']:,} distinct labellings ({kind}), each once",
    }[run["permutation_source"]]
    lines = []
    if settings["statistic"] or settings["ranks"]:
        lines.append(
            f"Scored {'ranks' if settings['ranks'] else 'values'} by {settings['statistic'] or 'the built-in score'}."
        )
    if settings.get("min_fold_change"):
        lines.append(f"Required a fold change of {settings['min_fold_change']:g}, up or down.")
    if settings.get("min_effect"):
        lines.append(f"Required an effect of {settings['min_effect']:g}, up or down.")
    device = f" ({run['device']})" if run["device"] else ""
    lines.append(f"{source}, on the {run['backend']} backend{device}.")
    if run["within_levels"]:
        lines.append("Also tried every labelling within the covariates' levels, and took the lower FDR.")
    if run["second_null"]:
        lines.append(f"Held the rates to a second null of {run['second_null']:,} draws from the residuals.")
    if participants := run["shared_with"]:
        lines.append(f"Shared them out to {listing(participants, 4)}.")
    return lines


def describe_shrinkage(correlations: float, variances: Any) -> str:
    note = f"Shrank the correlations by {correlations:.3g}"
    if variances is not None:
        note += " and the variances by " + " and ".join(f"{value:.3g}" for value in np.atleast_1d(variances))
    return note + "."


def describe_reach(run: Record, fdr: float) -> list[str]:
    """A warning if even the strongest possible gene could not be called on its own."""
    least = run["mirrors"] / run["permutations"]
    if least <= fdr:
        return []
    enumerated = run["permutation_source"] == "enumerated"
    cause = "The design is too small" if enumerated else "There are too few permutations"
    return [f"{cause} to call a lone gene at this FDR: alone, its q-value would be at least {min(least, 1):.2g}."]


def strongest_first(groups: pd.DataFrame, rate: str = "q_value") -> pd.DataFrame:
    """Modules or sets by a rate, if they have it, and then by the size of their scores."""
    return groups.iloc[np.lexsort((-groups["score"].abs(), groups.get(rate, np.zeros(len(groups)))))]


def first_few(ids: Sequence[object]) -> str:
    return ", ".join(map(str, [*ids[:2], "..."] if len(ids) > 2 else ids))


def joined(lists: Iterable[Sequence[object]]) -> list[str]:
    """Lists of genes, for the cells of a file."""
    return [";".join(map(str, each)) for each in lists]


def _top(title: str, table: pd.DataFrame) -> Titled:
    more = f" (first {TOP} of {len(table):,})" if len(table) > TOP else ""
    return title + more, table.head(TOP).reset_index(allow_duplicates=True)


def as_text(titled: Titled) -> str:
    title, table = _top(*titled)
    return f"\n{title}:\n{table.to_string(**_NUMBERS)}"


def as_html(lines: list[str], notes: list[str], tables: list[Titled]) -> str:
    """For notebooks, which would otherwise take text between dollar signs for mathematics."""
    parts = [f"<p>{'<br>'.join(map(escape, lines))}</p><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"]
    for title, table in starmap(_top, tables):
        parts.append(f"<p><b>{title}</b></p>{table.to_html(border=0, **_NUMBERS)}")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
