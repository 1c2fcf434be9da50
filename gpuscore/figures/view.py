"""How a result's samples are drawn, whichever genes are chosen. The report fills this in for any of them."""

from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore.figures.chart import DOWN, GREY, INK, SERIES, UP, Axis, Cells, Chart, Marks, lines, points
from gpuscore.figures.labels import label, labels, short_numbers
from gpuscore.model.design import averaging
from gpuscore.model.samples import categories, numbers, statuses
from gpuscore.results.base import Result
from gpuscore.results.response import classes, ordering, variable

CHOSEN_ON_THESE = "Drawn on the data that chose these genes, so it overstates their effect."
_OLD_IMPUTED = " This result does not record which values were missing, so imputed values are drawn."
#: A heat map's most rows, and the most that are named.
MOST_ROWS, MOST_LABELS = 300, 30


class Groups(NamedTuple):
    codes: Ints
    names: list[str]
    colours: list[str]


class View(NamedTuple):
    #: The heat map without its values, the samples' order in it, and whether each gene's mean is taken off.
    heat_map: Chart
    order: Ints
    centred: bool
    #: The plot against the response. Each y indexes [the samples' values, their summaries].
    #: A row of `summaries` has the weights of a class mean, or is all 0 for the line at zero.
    response: Chart
    summaries: Floats
    #: For a quantitative response, its values. The summaries are then the ends of a regression line.
    quantity: Floats | None
    #: For survival, the times and the events; and the Kaplan–Meier chart, whose two marks give the curves' styles.
    survival: Floats | None
    curves: Chart | None
    #: The samples' classes, or a quantity's halves; and the figure of a region, without its marks.
    groups: Groups
    region: Chart


def view_of(result: Result) -> View:
    (codes, levels), column, run = classes(result), ordering(result), result.run
    keys: list[Any] = [codes] if column is None else [numbers(column)]
    if run["settings"]["time_course"]:
        keys.insert(0, numbers(variable(result, "times")))
    elif "pairs" in run["variables"]:
        keys.insert(0, categories(variable(result, "pairs"))[0])
    order, groups, survival = np.lexsort(keys), groups_of(result), None
    if column is None:
        edges = np.append(0, np.cumsum(np.bincount(codes))) - 0.5
        across = Axis("Samples", ticks=_class_ticks((edges[1:] + edges[:-1]) / 2, levels))
        dividers = [lines(edges[1:-1, None], [-0.5, MOST_ROWS], "#000000")]
    else:
        ticks, dividers = np.unique(np.linspace(0, len(order) - 1, 5).round().astype(int)), []
        across = Axis(
            f"Samples, by {label(column.name)}", ticks=(ticks.tolist(), short_numbers(keys[-1][order[ticks]]))
        )
    caption = f"Each {result.row_noun} in units of its standard deviation, strongest first"
    caption += " within each direction." if run["positive_means"] else "."
    if "gaps" in result.computed and result.computed["gaps"].any():
        caption += _OLD_IMPUTED if result.missing_bits is None else " Missing values are grey."
    heat_map = Chart("", caption, across, Axis(), dividers, Cells(np.zeros((0, 0)), 2.5, "Standard deviations"))
    up = Axis(_units(result))
    summaries: Floats = np.zeros((0, len(order)))
    quantity = curves = None
    if column is not None and "event" in run["variables"]:
        survival = np.array([numbers(column), statuses(variable(result, "event"))])
        across, marks = Axis(label(column.name)), sample_dots(result, survival[0], np.arange(len(order)), groups)
        styles = [lines([], [], UP, 1.5, key="higher half"), lines([], [], DOWN, 1.5, "dashes", key="lower half")]
        curves = Chart("", "", across, Axis("Fraction without the event", (-0.02, 1.03)), styles)
    elif column is not None:
        quantity = numbers(column)
        across, marks = Axis(label(column.name)), _against_quantity(result, quantity)
    elif run["settings"]["time_course"]:
        across, marks = Axis(label(variable(result, "times").name)), _courses(result, groups)
    else:
        across = Axis("", (-0.6, codes.max() + 0.6), _class_ticks(np.arange(len(levels)), levels))
        marks, summaries = _by_class(result, groups)
    unadjusted = " Blocks and covariates are not taken out." * bool(
        {"blocks", "covariates", "model"} & {*run["variables"], *run["settings"]}
    )
    region = Chart(
        "",
        "Each line is a group's mean, and each dot a sample. The region is shaded.",
        Axis(),
        Axis(_units(result)),
        [],
    )
    response = Chart("", CHOSEN_ON_THESE + unadjusted, across, up, marks)
    curves = curves and curves._replace(caption=response.caption)
    if _OLD_IMPUTED in caption:
        response = response._replace(caption=response.caption + _OLD_IMPUTED)
    return View(
        heat_map, order, not run["tests_level"], response, summaries, quantity, survival, curves, groups, region
    )


def groups_of(result: Result) -> Groups:
    (codes, names), column = classes(result), ordering(result)
    if "event" in result.run["variables"]:
        codes, names = statuses(variable(result, "event")).astype(int), ["censored", "event"]
    elif column is not None:
        y = numbers(column)
        codes = ((y > np.median(y)) if (y > np.median(y)).any() else (y == y.max())).astype(int)
        names = [f"{side} {label(column.name, 20)}" for side in ("lower", "higher")]
    present, codes = np.unique(codes, return_inverse=True)
    return Groups(codes, labels([(names or ["all"])[each] for each in present], 26), colours_of(len(present)))


def colours_of(count: int) -> list[str]:
    return [SERIES[each % len(SERIES)] for each in range(count)]


def sample_dots(result: Result, x: Any, y: Any, groups: Groups, *, keyed: bool = True) -> list[Marks]:
    names, size = np.array([str(each) for each in result.samples.index], dtype=object), 5.5 if len(x) < 300 else 3
    keyed &= 1 < len(groups.names) <= len(SERIES)
    return [
        points("dots", x[rows], y[rows], colour, size, key=name * keyed, texts=names[rows].tolist())
        for code, (name, colour) in enumerate(zip(groups.names, groups.colours, strict=True))
        for rows in [groups.codes == code]
    ]


def _units(result: Result) -> str:
    if result.run["settings"]["standardize"]:
        return "Standardised value"
    return "Value" if result.run["settings"]["transform"] in ("none", "logged", "fractions") else "log2 value"


def _class_ticks(places: Any, levels: list[str]) -> tuple[list[float], list[str]]:
    return places[: len(levels)].tolist(), labels(
        levels, max(56 // max(len(levels), 1), 20 if len(levels) < 10 else 10)
    )


def _against_quantity(result: Result, y: Floats) -> list[Marks]:
    ends, count = np.array([y.min(), y.max()]), len(y)
    dots = sample_dots(result, y, np.arange(count), Groups(np.zeros(count, dtype=int), [""], [DOWN]))
    return [*dots, lines(ends, [count, count + 1], INK)]


def _by_class(result: Result, groups: Groups) -> tuple[list[Marks], Floats]:
    codes, places = groups.codes, np.arange(len(groups.names))[:, None]
    x: Any = codes + 0.4 * (np.arange(len(codes)) * 0.618 % 1 - 0.5)
    marks = []
    if "pairs" in result.run["variables"]:
        x, pairs = codes * 1.0, np.lexsort((categories(variable(result, "pairs"))[0], codes)).reshape(2, -1).T
        marks.append(lines(x[pairs], pairs, GREY, 0.7))
    elif result.run["tests_level"]:
        marks.append(lines([-0.6, 0.6], len(codes) + len(places), GREY, 0.8))
    marks += sample_dots(result, x, np.arange(len(codes)), groups, keyed=False)
    means = lines(places + np.array([-0.3, 0.3]), len(codes) + places, INK, 1.5)
    return [*marks, means], np.vstack([averaging(codes), np.zeros(len(codes))])


def _courses(result: Result, groups: Groups) -> list[Marks]:
    times, courses = numbers(variable(result, "times")), categories(variable(result, "courses"))[0]
    order = np.lexsort((times, courses))
    steps = np.column_stack([order[:-1], order[1:]])[np.diff(courses[order]) == 0]
    joined = (steps[groups.codes[steps[:, 0]] == code] for code in range(len(groups.names)))
    marks = [lines(times[each], each, colour, 0.8) for each, colour in zip(joined, groups.colours, strict=True)]
    return marks + sample_dots(result, times, np.arange(len(times)), groups)
