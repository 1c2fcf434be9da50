"""Figures of the genes' scores and error rates."""

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, check_choice, check_number
from gpuscore.figures.chart import (
    DOWN,
    INK,
    SERIES,
    UP,
    Axis,
    Chart,
    Marks,
    bars,
    calls,
    cloud,
    diagonal,
    distinct,
    lines,
    points,
    require,
)
from gpuscore.figures.labels import capitalised, label
from gpuscore.inference.delta import beyond, cuts
from gpuscore.results.base import Result
from gpuscore.results.record import Record
from gpuscore.results.reportable import Reportable
from gpuscore.results.response import sides
from gpuscore.results.saveable import DEFAULT_FDR
from gpuscore.results.sets import SetResult
from gpuscore.results.whitened import WhitenedResult

_COARSE_P = 0.001


def keys(result: Result) -> list[str]:
    return [label(side, 34) for side in sides(result)]


def sam_plot(result: Result, *, delta: float | None = None) -> Chart:
    """All sorted scores against those expected by chance, with the genes that are called at `fdr`.

    With `delta`, it shows that Δ's band and cuts instead, and the scores beyond them.
    """
    if not len(expected := require(result, Result, "sam_plot").expected):
        raise InputError("sam_plot needs permutations, and scores that are not all 0.")
    scores, places = result.all_scores(), np.empty(len(expected))
    places[np.argsort(scores)], ends = expected, expected[[0, -1]]
    marks, title = [lines(ends, ends, INK, 0.6), cloud(places, scores)], "SAM plot"
    if delta is None:
        own = slice(len(result.kept_rows))
        marks += calls(
            places[own], scores[own], result.genes["q_value"].to_numpy()[result.kept_rows], scores, keys(result)
        )
    else:
        check_number("delta", delta, 0)
        (low,), (up,) = cuts(np.sort(scores), expected, np.array([delta]))
        marks.append(lines(ends, [ends + delta, ends - delta], INK, 0.8, key="Δ band"))
        marks += [lines(ends, cut, colour, 0.8) for cut, colour in ((low, DOWN), (up, UP)) if np.isfinite(cut)]
        passing = result.get_delta_scores()
        levels, title = np.where(beyond(passing, low, up), 0, np.nan), f"Beyond Δ = {delta:.3g}"
        marks += [each.at(0) for each in calls(places, scores, levels, scores, keys(result))]
    caption = "The sorted scores against those that chance gives. Where nothing changes, they follow the line."
    caption += " Clusters stay grey." * (len(scores) > len(result.values))
    return Chart(title, caption, Axis("Expected score"), Axis("Observed score"), marks)


def gene_marks(result: Result, x: Floats, y: Floats) -> list[Marks]:
    """A dot for each row of `genes`."""
    if not result.run["permutations"]:
        return [cloud(x, y)]
    return [
        cloud(x, y),
        *calls(x, y, result.genes["q_value"].to_numpy(), result.genes["score"].to_numpy(), keys(result)),
    ]


def _choose_p_column(genes: pd.DataFrame, run: Record) -> str:
    """Return the column of genes' p-values to plot: a pooled one where `p_value` cannot go below `_COARSE_P`."""
    min_p = run["mirrors"] / (run["mirrors"] + run["permutations"])
    # Results saved before 0.4.0 have no pooled column. Tail approximations go below the counted minimum.
    pooled = next((name for name in ("p_pooled_alone", "p_pooled") if name in genes), None)
    is_coarse = "p_value" in genes and min_p > _COARSE_P and genes["p_value"].min() >= min_p * (1 - 1e-9)
    return pooled if pooled and is_coarse else "p_value"


def _describe_p_column(column: str) -> str:
    if not column.startswith("p_pooled"):
        return ""
    return f" This is {column}, pooled over genes, since the permutations are too few to resolve each gene's p_value."


def volcano(result: Result, *, y: str = "score") -> Chart:
    """Each gene's evidence against its effect, or its log2 fold change where there is one.

    `y` is "score" (its size), "p_value" or "q_value". The last two level off at what the permutations can resolve,
    so pooled p-values take the place of a `p_value` that cannot go below 0.001.
    """
    genes = require(result, Result, "volcano").computed
    check_choice("y", y, list(genes.filter(["score", "p_value", "q_value"])))
    y = _choose_p_column(genes, result.run) if y == "p_value" else y
    folds = "fold_change" in genes and genes["fold_change"].notna().any()
    x = np.log2(genes["fold_change"]) if folds else genes[result.effect_column]
    heights = genes[y].abs() if y == "score" else -np.log10(genes[y])
    return Chart(
        "Volcano plot",
        "Each gene's own score against the size of its effect." + _describe_p_column(y),
        Axis("log2 fold change" if folds else capitalised(result.effect_column.replace("_", " "))),
        Axis("|score|" if y == "score" else f"−log10 {y[0]}"),
        gene_marks(result, x.to_numpy(), heights.to_numpy()),
    )


def cat_vs_t(result: WhitenedResult) -> Chart:
    """Each gene's cat or CAR score against its plain t: what decorrelation changed."""
    is_cat = require(result, WhitenedResult, "cat_vs_t", "cat_score or car_score").run["analysis"] == "cat_score"
    t, scores = result.genes["t"].to_numpy(), result.genes["score"].to_numpy()
    return Chart(
        "Before and after decorrelation",
        "Each gene's score against its plain t.",
        Axis("t"),
        Axis("cat score" if is_cat else "CAR score"),
        [*[diagonal(t, scores)][:is_cat], *gene_marks(result, t, scores)],
    )


def set_plot(result: SetResult) -> Chart:
    """Each set's score against the other genes, over the score of its mean."""
    sets = require(result, SetResult, "set_plot", "set_score").scored_sets
    x, y, q_values = sets[["mean_score", "score", "q_value"]].to_numpy().T
    return Chart(
        "The two questions",
        "A set far to one side changes. A coloured one changes more than the other genes do.",
        Axis("Score of the set's mean"),
        Axis("Score against the other genes"),
        [cloud(x, y)._replace(size=4), *calls(x, y, q_values, y, keys(result), 5)],
    )


def p_histogram(result: Reportable) -> Chart:
    """The histogram of the genes' p-values, or of the sets'. It is flat where nothing changes."""
    (tables, noun), parts = require(result, Reportable, "p_histogram").get_p_value_tables(), result.parts
    columns = (_choose_p_column(table, part.run) for table, part in zip(tables, parts, strict=True))
    column = next((name for name in columns if name != "p_value"), "p_value")
    if column not in tables[0]:
        raise InputError("p_histogram needs permutations.")
    run, p_values = parts[0].run, np.concatenate([table[column].dropna() for table in tables])
    # A small design has few p-values, and bins that held unequal numbers of those would make a comb.
    possible = run["permutations"] // run["mirrors"] + 1
    bins = (
        20
        if possible > 200 or column != "p_value"
        else next(count for count in range(min(possible, 35), 0, -1) if not possible % count or count == 10)
    )
    counts, edges = np.histogram(p_values * (1 - 1e-9), bins, (0, 1))
    return Chart(
        "p-values",
        "A peak at the left is signal. A hill in the middle or at the right hints at a batch or a pairing that the "
        "design leaves out." + _describe_p_column(column),
        Axis("p-value" if column == "p_value" else "Pooled p-value", (0, 1)),
        Axis(noun, (0, 1.05 * counts.max())),
        [
            bars(edges[:-1] + 0.002, edges[1:] - 0.002, counts, "#9DB8C9"),
            lines([0, 1], counts.mean(), INK, kind="dashes", key="if nothing changed"),
        ],
    )


def _lists(q_values: pd.Series) -> tuple[Ints, Floats]:
    """The length and the rate of each list."""
    rates, counts = np.unique(q_values.dropna(), return_counts=True)
    return np.cumsum(counts), rates


def false_vs_called(result: Result, *others: Result, rule: str = "q_value", fdr: float = DEFAULT_FDR) -> Chart:
    """The estimated false calls in the lists of each length, for one or more results on the same data.

    `rule` is "q_value", or "delta" for the rows of the Δ table. A dot marks each result's list at `fdr`.
    Cluster scoring on its own is drawn beside its genes without clusters.
    """
    check_choice("rule", rule, ["q_value", "delta"])
    names, curves = [], []
    for each in (result, *others):
        if not require(each, Result, "false_vs_called").run["permutations"] or (
            rule == "delta" and not len(each.expected)
        ):
            raise InputError("false_vs_called needs results with permutations, and scores that are not all 0.")
        names.append(each.titles[each.run["analysis"]])
        if rule == "delta":
            table = each.delta_table.query("called > 0").sort_values("called")
            curves.append((table["called"].to_numpy(), table["fdr"].to_numpy()))
        else:
            curves.append(_lists(each.genes["q_value"]))
    if rule == "q_value" and not others and "q_alone" in result.computed:
        names.append("Without clusters")
        curves.append(_lists(result.genes["q_alone"]))
    longest = 1.1 * max(50, *(called[rates <= max(2 * fdr, 0.2)].max(initial=0) for called, rates in curves))
    highest, marks = 1.0, []
    for i, (name, (called, rates)) in enumerate(zip(names, curves, strict=True)):
        x, y, since = (np.append(0, each) for each in (called, called * rates, rates))
        highest, since = max(highest, float(np.interp(longest, x, y))), np.minimum.accumulate(since[::-1])[::-1]
        rows = np.flatnonzero(np.append(True, x[:-1] <= longest))
        rows, colour = rows[distinct(x[rows], y[rows])], SERIES[i % len(SERIES)]
        key = f"{name} ({i + 1})" if name in names[:i] else name
        marks.append(lines(x[rows], y[rows], colour, 1.5, ("lines", "dashes")[i % 2], key=key))
        marks.append(points("dots", x, y, colour, 7, since=since, until=np.append(since[1:], np.inf)))
    return Chart(
        "False against called genes",
        "The false calls to expect in the list of each length. A dot marks the list at this FDR.",
        Axis("Genes called", (-0.02 * longest, longest)),
        Axis("Estimated false calls", (-0.03 * highest, 1.05 * highest)),
        marks,
    )
