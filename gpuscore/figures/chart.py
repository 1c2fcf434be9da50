"""A figure's parts. Marks that depend on the FDR are kept for every FDR, so that the report can redraw them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
UP, DOWN, GREY, INK = "#D55E00", "#0072B2", "#B4B4B4", "#333333"
SERIES = (DOWN, UP, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31", "#999999", "#6A3D9A")
#: A heat map's colours, from low to high.
SHADES = ("#053061", "#4393C3", "#F7F7F7", "#D6604D", "#67001F")
MISSING_SHADE = "#8C8C8C"
#: Points in one cell of a grid this fine cannot be told apart.
_GRID = 300


class Marks(NamedTuple):
    #: "dots", "rings", "ticks" or "names", of one point each; or "lines", "dashes" or "areas", of several.
    kind: str
    #: Marks × points.
    x: Floats
    y: Floats
    colour: str
    #: In points: a dot's diameter, or a line's width.
    size: float = 1
    #: The legend's entry.
    key: str = ""
    #: A mark shows when `since` ≤ FDR < `until`.
    since: Floats | None = None
    until: Floats | None = None
    #: What "names" writes, and otherwise what pointing at a mark tells.
    texts: Sequence[str] = ()

    def at(self, fdr: float) -> "Marks":
        if self.since is None:
            return self
        shown = (self.since <= fdr) & (fdr < (np.inf if self.until is None else self.until))
        return self._replace(x=self.x[shown], y=self.y[shown], since=None, until=None)


class Axis(NamedTuple):
    label: str = ""
    #: By default, those of the marks.
    limits: tuple[float, float] | None = None
    #: Places and their labels. By default, round numbers.
    ticks: tuple[Sequence[float], Sequence[str]] | None = None
    log: bool = False


class Cells(NamedTuple):
    """A heat map. Cell (i, j) is centred on x = j and y = i, with the first row on top."""

    values: Floats
    limit: float
    label: str


class Chart(NamedTuple):
    title: str
    #: For the report.
    caption: str
    x: Axis
    y: Axis
    marks: list[Marks]
    cells: Cells | None = None
    wide: bool = False

    @property
    def follows_fdr(self) -> bool:
        return any(each.since is not None for each in self.marks)


def require[Kind](result: Any, kind: type[Kind], figure: str, source: str = "an analysis") -> Kind:
    if not isinstance(result, kind):
        raise InputError(f"{figure} needs the result of {source}, not a {type(result).__name__}.")
    return result


def points(kind: str, x: Any, y: Any, colour: str, size: float, **more: Any) -> Marks:
    return Marks(kind, np.asarray(x, dtype=float)[:, None], np.asarray(y, dtype=float)[:, None], colour, size, **more)


def lines(x: Any, y: Any, colour: str, size: float = 1, kind: str = "lines", **more: Any) -> Marks:
    x, y = np.broadcast_arrays(*(np.atleast_2d(np.asarray(each, dtype=float)) for each in (x, y)))
    return Marks(kind, x, y, colour, size, **more)


def bars(left: Any, right: Any, heights: Any, colour: str, **more: Any) -> Marks:
    x, y = np.column_stack([left, left, right, right]), np.outer(heights, [0, 1, 1, 0])
    return Marks("areas", x, y, colour, **more)


def distinct(x: Floats, y: Floats, ranks: Floats | None = None, log: bool = False) -> Ints:
    """One point in each cell of the grid, that of the least rank. Points at infinity, or missing, are left out."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & (True if ranks is None else ~np.isnan(ranks)))
    if len(rows) < 5000:
        return rows
    across, up = (
        (_GRID * (v - v.min()) / (np.ptp(v) or 1)).astype(np.int32)
        for v in (np.log(x[rows]) if log else x[rows], y[rows])
    )
    cells, chosen = across * (_GRID + 1) + up, np.full((_GRID + 1) ** 2, -1)
    if ranks is not None:
        least = np.full(len(chosen), np.inf)
        np.minimum.at(least, cells, ranks[rows])
        rows, cells = rows[best := ranks[rows] == least[cells]], cells[best]
    chosen[cells] = rows
    return np.sort(chosen[chosen >= 0])


def cloud(x: Floats, y: Floats, log: bool = False) -> Marks:
    rows = distinct(x, y, log=log)
    return points("dots", x[rows], y[rows], GREY, 2.5)


def calls(
    x: Floats, y: Floats, q_values: Floats, signs: Floats, sides: Sequence[str], size: float = 3.5, log: bool = False
) -> list[Marks]:
    """A dot for whatever is called, coloured by its sign. `sides` names the positive ones, and any negative ones."""
    rows = distinct(x, y, q_values, log)
    parts = [rows[signs[rows] >= 0], rows[signs[rows] < 0]] if len(sides) > 1 else [rows]
    return [
        points("dots", x[part], y[part], colour, size, key=side, since=q_values[part])
        for part, colour, side in zip(parts, (UP, DOWN), sides, strict=False)
    ]


def diagonal(x: Floats, y: Floats) -> Marks:
    ends = [max(np.nanmin(x), np.nanmin(y)), min(np.nanmax(x), np.nanmax(y))]
    return lines(ends, ends, INK, 0.6)
