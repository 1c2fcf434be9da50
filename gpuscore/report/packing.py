"""Arrays and charts in the form in which the page's script takes them. `data.js` unpacks them."""

import base64
from typing import Any

import numpy as np

from gpuscore._util.arrays import Floats, Ints, reciprocal
from gpuscore.figures.chart import Chart, Marks
from gpuscore.figures.view import View
from gpuscore.report.stops import Stops


def packed(values: Any, dtype: str) -> dict[str, Any]:
    """A flat array of "u1", "u2", "u4", "i4", "f4" or "f8"."""
    return {"packed": dtype, "bytes": base64.b64encode(np.asarray(values).astype(f"<{dtype}").tobytes()).decode()}


def whole(values: Ints) -> dict[str, Any]:
    """Numbers that are not negative, in the least room."""
    return packed(values, np.min_scalar_type(int(np.max(values, initial=0))).str[1:])


def rounded_rows(rows: Floats, dtype: str) -> tuple[Floats, Floats, Floats]:
    """Return each row's minimum, its step, and its values as integer steps. The largest integer stands for NaN."""
    low, missing_level = np.fmin.reduce(rows, axis=1, initial=np.inf), np.iinfo(dtype).max
    steps = (np.fmax.reduce(rows, axis=1, initial=-np.inf) - low) / (missing_level - 1)
    levels = (rows - low[:, None]) * reciprocal(steps)[:, None] + 0.5
    levels[np.isnan(rows)] = missing_level
    return low, steps, levels.astype(dtype)


def _coordinates(values: Floats, log: bool) -> dict[str, Any]:
    if values.size < 1000:
        return packed(values, "f8")
    (low,), (step,), levels = rounded_rows((np.log(values) if log else values).reshape(1, -1), "u2")
    return packed(levels, "u2") | {"low": low, "step": step, "log": log}


def _marks(marks: Marks, chart: Chart, stops: Stops, exact: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"kind": marks.kind, "colour": marks.colour, "size": marks.size, "key": marks.key}
    x, y = marks.x, marks.y
    if marks.since is not None:
        since, until = (
            stops.first(marks.since),
            stops.first(np.full(len(x), np.inf) if marks.until is None else marks.until),
        )
        shown = since < until
        x, y, since, until = x[shown], y[shown], since[shown], until[shown]
        fields |= {"since": whole(since)} | ({} if marks.until is None else {"until": whole(until)})
    places = {"x": _coordinates(x, chart.x.log), "y": whole(y.astype(int)) if exact else _coordinates(y, chart.y.log)}
    return fields | places | {"points": x.shape[1], "texts": list(marks.texts)}


def chart_data(chart: Chart, stops: Stops, *, is_template: bool = False) -> dict[str, Any]:
    axes = {
        name: axis._replace(ticks=axis.ticks and (list(axis.ticks[0]), axis.ticks[1]))._asdict()
        for name, axis in (("x", chart.x), ("y", chart.y))
    }
    cells = chart.cells and chart.cells._asdict() | {
        "values": packed(chart.cells.values, "f4"),
        "columns": chart.cells.values.shape[1],
    }
    marks = [_marks(each, chart, stops, is_template) for each in chart.marks]
    return chart._asdict() | axes | {"cells": cells, "marks": marks}


def view_data(view: View, stops: Stops) -> dict[str, Any]:
    return {
        "heatMap": chart_data(view.heat_map, stops),
        "order": whole(view.order),
        "centred": view.centred,
        "response": chart_data(view.response, stops, is_template=True),
        "summaries": [packed(each, "f4") for each in view.summaries],
        "quantity": None if view.quantity is None else packed(view.quantity, "f8"),
        "curves": view.curves and chart_data(view.curves, stops),
        "survival": None if view.survival is None else [packed(each, "f8") for each in view.survival],
        "groups": view.groups._asdict() | {"codes": whole(view.groups.codes)},
        "region": chart_data(view.region, stops),
    }
