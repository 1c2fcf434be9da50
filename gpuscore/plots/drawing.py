"""Drawing a chart with Matplotlib."""

import functools
import inspect
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from gpuscore._util.errors import percent
from gpuscore.figures.chart import MISSING_SHADE, SHADES, Axis, Chart, Marks
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr

_MARKERS = {"dots": "o", "rings": "o", "ticks": "|"}
#: Type 42 keeps a PDF's text editable.
_STYLE = {"font.size": 9, "axes.titlesize": 10, "axes.titlelocation": "left", "pdf.fonttype": 42}
#: Matplotlib's settings are shared by all threads.
_styling = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_styling.acquire, after_in_parent=_styling.release, after_in_child=_styling.release)


def on_axes(figure: Callable[..., Chart]) -> Callable[..., Axes]:
    """The public function for a figure: it takes `fdr` and `ax` too."""
    signature = inspect.signature(figure)

    @functools.wraps(figure)
    def plot(*results: Any, fdr: float = DEFAULT_FDR, ax: Axes | None = None, **options: Any) -> Axes:
        fdr = checked_fdr(fdr)
        chart = figure(*results, **options, **({"fdr": fdr} if "fdr" in signature.parameters else {}))
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        return draw(chart, fdr, ax)

    added = [inspect.signature(plot, follow_wrapped=False).parameters[name] for name in ("fdr", "ax")]
    own = [each for each in signature.parameters.values() if each.name != "fdr"]
    vars(plot)["__signature__"] = signature.replace(parameters=[*own, *added], return_annotation=Axes)
    return plot


def as_pdf(charts: Iterable[Chart], fdr: float) -> bytes:
    """One figure on each page."""
    from matplotlib.backends.backend_pdf import PdfPages

    file = io.BytesIO()
    with _styling, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), PdfPages(file) as pages:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for chart in charts:
            figure = Figure((10 if chart.wide else 5.5, 6.5 if chart.wide and chart.cells else 4), layout="constrained")
            pages.savefig(draw(chart, fdr, figure.add_subplot()).figure, dpi=300)
    return file.getvalue()


def draw(chart: Chart, fdr: float, ax: Axes) -> Axes:
    ax.spines[["top", "right"] if chart.cells is None else slice(None)].set_visible(False)
    ax.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    for number, marks in enumerate(chart.marks):
        _draw_marks(marks.at(fdr), ax, 1 + number / len(chart.marks))
    ax.autoscale_view()
    if cells := chart.cells:
        shades = LinearSegmentedColormap.from_list("shades", SHADES).with_extremes(bad=MISSING_SHADE)
        image = ax.imshow(
            cells.values, shades, vmin=-cells.limit, vmax=cells.limit, aspect="auto", interpolation="nearest"
        )
        ax.set(xlim=(-0.5, cells.values.shape[1] - 0.5), ylim=(len(cells.values) - 0.5, -0.5))
        ticks = int(cells.limit) * np.array([-1, 0, 1])
        ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), ticks=ticks, label=cells.label)
    for name, axis in (("x", chart.x), ("y", chart.y)):
        _draw_axis(name, axis, ax)
    keyed = [marks for marks in chart.marks if marks.key]
    columns = max(1, min(len(keyed), 64 // max((len(marks.key) + 5 for marks in keyed), default=1)))
    if keyed:  # Above the axes, where its dots cannot pass for data.
        spacing: dict[str, Any] = {"handlelength": 1.2, "handletextpad": 0.3, "columnspacing": 1, "borderaxespad": 0}
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": columns}
        handles, names = [Line2D([], [], **_look(marks)) for marks in keyed], [_literal(marks.key) for marks in keyed]
        ax.legend(handles, names, frameon=False, fontsize="small", **spacing, **place)
    title = chart.title + f", at an FDR of {percent(fdr)}" * chart.follows_fdr
    ax.set_title(_literal(title), pad=6 + 14 * -(-len(keyed) // columns))
    return ax


def _literal(text: str) -> str:
    """Matplotlib must not take a user's text for mathematics."""
    return text.replace("$", r"\$")


def _look(marks: Marks) -> dict[str, Any]:
    if marks.kind not in _MARKERS:
        return {"color": marks.colour, "linewidth": marks.size, "linestyle": "--" if marks.kind == "dashes" else "-"}
    edges = {
        "markeredgewidth": 0 if marks.kind == "dots" else 0.6,
        "fillstyle": "none" if marks.kind == "rings" else "full",
    }
    return {"color": marks.colour, "marker": _MARKERS[marks.kind], "markersize": marks.size, "linestyle": "", **edges}


def _draw_marks(marks: Marks, ax: Axes, layer: float) -> None:
    paths = list(np.stack([marks.x, marks.y], axis=2)) if marks.kind not in _MARKERS else []
    if marks.kind in _MARKERS:
        ax.plot(marks.x[:, 0], marks.y[:, 0], zorder=layer, rasterized=len(marks.x) > 5000, **_look(marks))
    elif marks.kind == "names":
        _draw_names(marks, ax)
    elif marks.kind == "areas":
        ax.add_collection(PolyCollection(paths, facecolors=marks.colour, linewidths=0, zorder=layer))
    else:
        ax.add_collection(LineCollection(paths, zorder=layer, **_look(marks)))


def _draw_names(marks: Marks, ax: Axes) -> None:
    """Label points from the highest down, moving each label below the last so that none overprint."""
    ax.autoscale_view()
    positions = np.column_stack([marks.x, marks.y])
    heights, previous = ax.transData.transform(positions)[:, 1] * 72 / ax.figure.dpi, np.inf
    for index in np.argsort(-heights):
        previous = min(heights[index], previous - 1.3 * marks.size)
        leader = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "relpos": (0, 0.5)}
        style: dict[str, Any] = {"textcoords": "offset points", "fontsize": marks.size, "arrowprops": leader}
        ax.annotate(_literal(marks.texts[index]), tuple(positions[index]), (6, previous - heights[index]), **style)


def _draw_axis(name: str, axis: Axis, ax: Axes) -> None:
    drawn = getattr(ax, f"{name}axis")
    drawn.set_label_text(_literal(axis.label), **({"fontsize": "small"} if len(axis.label) > 50 else {}))
    if axis.log:
        drawn.set(major_formatter=StrMethodFormatter("{x:,g}"))
        low, high = drawn.get_view_interval()
        drawn.set(minor_formatter=NullFormatter() if high > 10 * low else StrMethodFormatter("{x:,g}"))
    if axis.ticks is not None:
        places, texts = axis.ticks
        look: dict[str, Any] = {"fontsize": "small" if len(places) < 16 else "xx-small"}
        if name == "x" and len(places) * max(map(len, texts), default=0) > 64:
            look |= {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        drawn.set_ticks(places, [_literal(text) for text in texts], **look)
    if axis.limits is not None:
        ax.set(**{f"{name}lim": axis.limits})
