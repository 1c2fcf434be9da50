"""Putting the report together."""

import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from gpuscore._util.errors import percent
from gpuscore._util.workers import open_workers
from gpuscore.figures import close_ups, overview, view
from gpuscore.figures.chart import MISSING_SHADE, SHADES
from gpuscore.report import headline, tables, wording
from gpuscore.report.groups import GROUP_TABLES, Groups
from gpuscore.report.packing import chart_data, view_data
from gpuscore.report.stops import Stops
from gpuscore.results.folder import REPORT_OPENING
from gpuscore.results.reportable import Reportable
from gpuscore.results.response import sides

#: The bytes that a page may take: the first for a matrix of up to 2 million values, and the second from twice that.
ROOM = 5.8e6, 11.6e6
_SCRIPTS = ("data", "chart", "close_ups", "files", "search", "table", "listings", "choices", "page")
_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def render_pdf(result: Any, fdr: float) -> bytes:
    from gpuscore.plots.drawing import as_pdf

    with open_workers(None):
        charts = [*overview.checks(result)[0], *overview.findings(result, fdr), *overview.leading(result, fdr)]
    return as_pdf(charts, fdr)


def render_report(result: Any, fdr: float, saved_in: str | None = None) -> bytes:
    """`saved_in` is the way from the page to the folder with the result's tables, as the start of a link."""
    parts = result.parts
    stops = Stops(fdr, bool(parts[0].run["permutations"]))
    with open_workers(None) as workers:
        figures = workers.background(lambda: (overview.checks(result), overview.findings(result, fdr)))
        groups = GROUP_TABLES[result.group_kind](result, stops, workers)
        (checks, remarks), findings = figures.result()
    paragraphs, references = wording.write_methods(result, stops)
    texts = headline.write_texts(result, stops, groups, bool(remarks)) | {"paragraph": paragraphs}
    texts["level"] = [percent(level) for level in stops.levels]
    fixed = {
        "stops": stops.levels,
        "start": stops.start,
        "texts": texts,
        "counts": stops.counts(result.row_table.get("q_value", [])),
        "charts": {
            name: [chart_data(each, stops) for each in charts]
            for name, charts in (("checks", checks), ("figures", findings))
        },
        "drawing": {
            "shades": SHADES,
            "missing": MISSING_SHADE,
            "rows": view.MOST_ROWS,
            "labels": view.MOST_LABELS,
            "dots": close_ups.MOST_DOTS,
        },
        "rowNoun": parts[0].row_noun,
        "sides": [sides(each) for each in parts],
    }
    fields = {
        "heading": result.describe_analysis(),
        "text": {name: each[stops.start] for name, each in texts.items()},
        "row_noun": parts[0].row_noun,
        "has_rates": len(stops.levels) > 1,
        "stops": stops,
        "notes": result.list_report_notes(),
        "remarks": remarks,
        "references": references,
        "groups": groups,
        "saved_in": saved_in,
        "genes_file": result.row_file_name,
        "total": len(result.row_table),
        "summary": result.summary(fdr),
        "scripts": _SCRIPTS,
    }
    samples = max(len(each.samples) for each in parts)
    room = float(np.clip(ROOM[0] * len(parts[0].values) * samples / 2e6, *ROOM))
    most = min(tables.MOST_GENES, fields["total"], int(room / (samples * 4 / 3 + 120)) + 1)
    dtype = "u2" if most * samples < 500_000 else "u1"
    while True:
        listed = _listed(result, groups, stops, most, dtype)
        page = REPORT_OPENING + _filled(fields, fixed | listed).encode(errors="replace")
        if len(page) <= room or most <= 100:
            return page
        most = int(most * min(room / len(page), 1) ** 1.2 * 0.98)


def _listed(result: Reportable, groups: Groups, stops: Stops, most: int, dtype: str) -> dict[str, Any]:
    """The strongest genes, and those that the strongest groups need."""
    best, is_cut = result.best_rows(most), most < len(result.row_table)
    needed = groups.needed(most) if is_cut else best[:0]
    rows = result.in_order(np.concatenate([needed, best[~np.isin(best, needed)]])[:most])
    genes, of_groups = tables.gene_table(result, rows, stops), groups.table(rows, most if is_cut else tables.MOST_GENES)
    used = set((rows // len(result.parts[0].genes)).tolist())
    return {
        "genes": genes | {"count": len(rows), "isCut": is_cut},
        "groups": of_groups and of_groups | {"noun": groups.noun, "totals": groups.totals()},
        "values": tables.values_of(result, rows, dtype),
        "views": [view_data(view.view_of(each), stops) if i in used else None for i, each in enumerate(result.parts)],
    }


def _filled(fields: dict[str, Any], data: dict[str, Any]) -> str:
    # Within a script, only "<" could end the data early.
    text = json.dumps(
        data, separators=(",", ":"), allow_nan=False, ensure_ascii=False, default=lambda each: each.item()
    )
    shown = {"listed": data["genes"]["count"], "data": Markup(text.replace("<", "\\u003c"))}
    return _templates.get_template("page.html").render(**fields, **shown)
