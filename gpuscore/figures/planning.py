"""The figure of a study's plan."""

from itertools import cycle

import pandas as pd

from gpuscore._util.errors import InputError
from gpuscore.figures.chart import SERIES, Axis, Chart, lines, points


def power(table: pd.DataFrame) -> Chart:
    """The power at each size and effect, from the table of `plan_study`."""
    if not (isinstance(table, pd.DataFrame) and {"size", "effect", "power", "power_low", "power_high"} <= {*table}):
        raise InputError("power needs the table that plan_study returns.")
    column, name = ("fold_change", "{:g}-fold") if "fold_change" in table else ("effect", "Effect {:g}")
    marks = []
    for (effect, rows), colour in zip(table.groupby(column), cycle(SERIES)):
        marks += [
            lines(rows["size"], 100 * rows["power"], colour, 1.5, key=name.format(effect)),
            lines(rows[["size"]], 100 * rows[["power_low", "power_high"]], colour),
            points("dots", rows["size"], 100 * rows["power"], colour, 5),
        ]
    return Chart(
        "Power by the study's size",
        "Bars span the middle 80% of the simulated studies.",
        Axis("Samples in all, or pairs"),
        Axis("Changed genes that are called, %", (-2, 102)),
        marks,
    )
