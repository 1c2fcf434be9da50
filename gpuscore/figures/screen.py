"""The figure of a screen."""

import numpy as np

from gpuscore.figures.chart import Axis, Cells, Chart, points, require
from gpuscore.figures.labels import labels
from gpuscore.results.saveable import DEFAULT_FDR
from gpuscore.results.screen import ScreenResult

_GENES, _RESPONSES = 40, 60


def screen_map(result: ScreenResult, *, fdr: float = DEFAULT_FDR) -> Chart:
    """The scores of each response's best genes against all the responses. A dot marks a call at the joint `fdr`.

    It shows 40 genes, and the 60 responses with the most calls.
    """
    counts = require(result, ScreenResult, "screen_map", "screen").counts(fdr)["called"]
    columns = np.sort(np.argsort(-counts.to_numpy(), kind="stable")[:_RESPONSES])
    scores, q_values = (
        result.table[name].to_numpy().reshape(len(counts), -1)[columns].T for name in ("score", "q_value")
    )
    parts = list(result.results.values())
    best = np.column_stack([parts[column].best_rows(_GENES) for column in columns])
    rows = np.array(list(dict.fromkeys(best.ravel()))[:_GENES])
    rows = rows[np.isfinite(scores[rows]).any(axis=1)]
    # Scores differ in scale between responses, so each goes by its largest.
    shades = scores[rows] / np.nanmax(np.abs(scores), axis=0)
    order = np.argsort(np.nanargmax(np.abs(shades), axis=1), kind="stable")
    y, x = np.indices(shades.shape).reshape(2, -1)
    since = q_values[rows[order]].ravel()
    return Chart(
        "Each response's best genes",
        "Their scores against all the responses.",
        Axis(ticks=(range(len(columns)), labels(counts.index[columns], 18))),
        Axis(ticks=(range(len(rows)), labels(parts[0].genes.index[rows[order]], 19))),
        [
            points("dots", x, y, "#000000", 4.5, since=since, key="called"),
            points("dots", x, y, "#FFFFFF", 2, since=since),
        ],
        Cells(shades[order], 1, "Score, over the response's largest"),
        wide=True,
    )
