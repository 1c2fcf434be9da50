"""Which numeric columns are samples: choosing among a known tool's measures, and refusing what stays ambiguous."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import InputError, counted, listing
from gpuscore.io.conventions import QUANTITY, TOOLS, Tool, is_titled, normalize_title
from gpuscore.io.names import group_indices

#: Words that name a measure if each sample's name also occurs without them, and words that name a statistic anywhere.
_MEASURE_WORD = re.compile(
    r"(?i)(?<![a-z])(raw|norm(ali[sz]ed)?|scaled|r?log|vst|sd|se|cv|imputed|corrected|lfq|ibaq|num|frac(tion)?|pct|alt"
    r"|percent|ratio|area|height|score|prob(ability)?|quantity|abundance|intensity|(?!(?-i:CoV))cov(erage)?|depth"
    r"|unspliced|unmeth|num[CT]s)(?![a-z])"
)
_STATISTIC_WORD = re.compile(
    r"(?i)(?<![a-z])((row)?(mean|median|sum(?!\d\d))s?|avg|average|stde?v|(log2?)?(fc|fold.?change)|[pq].?val(ue)?|padj"
    r"|fdr|avelogcpm|variance|row(max|min|sd|var)s?)(?![a-z])"
)
#: Fewer values than this are no evidence about a column.
_MIN_VALUES = 10


class _Measure(NamedTuple):
    template: str
    is_side: bool
    tool: Tool | None
    name: str


#: In order of preference.
_MEASURES = [
    _Measure(template, is_side, tool, " ".join(template.replace("{}", "").split()))
    for is_side in (False, True)
    for tool in TOOLS.values()
    for template in filter(None, (tool.side_measures if is_side else tool.measures).split("|"))
]
#: Stands for the columns whose titles name no known measure.
_PLAIN = _Measure("{}", False, None, "")


@cache
def _compile_template(template: str) -> re.Pattern[str]:
    prefix, suffix = (re.escape(part.strip()).replace(r"\ ", r"[\W_]*") for part in template.split("{}"))
    joint = r"(?:[ ._:()|]+|-)"
    suffix = suffix if suffix[:1] in ("", "_") else rf"{joint}{suffix}\)?"
    return re.compile(f"{prefix and prefix + joint}(.+?){suffix}", re.IGNORECASE)


def _group_by_measure(titles: dict[int, str]) -> dict[_Measure, dict[int, str]]:
    """Return each measure's columns and their sample names. A title belongs to the measure that matches most of it."""
    header = " ".join(titles.values()).lower()
    measures = [measure for measure in _MEASURES if all(word in header for word in measure.name.lower().split())]
    # A p-value's column may lack its sample's name, or have the number that R gives to a repeated title.
    unnamed = {normalize_title(m.name): m for m in measures if m.is_side and is_titled(QUANTITY, m.name)}
    groups = defaultdict[_Measure, dict[int, str]](dict)
    for column, title in titles.items():
        fits = [(match[1], m) for m in measures if (match := _compile_template(m.template).fullmatch(title))]
        if unnamed and (measure := unnamed.get(normalize_title(title).rstrip("0123456789"))):
            fits = [("", measure)]
        sample, measure = min(fits, key=lambda fit: len(fit[0]), default=(title, _PLAIN))
        groups[measure][column] = sample
    return dict(groups)


def choose_measure(
    source: object, titles: dict[int, str], listed: Collection[int] | None, tools: list[Tool]
) -> tuple[dict[int, str], set[int], list[str]]:
    """Return the sample name of each chosen column, the columns of the other measures, and notes.

    `listed` holds the columns that a sample table names in full, and `tools` those whose signature the table has.
    """
    if not listed and len(titles) > 1 and all(is_titled(QUANTITY, title) for title in titles.values()):
        advice = "Give a table with one column per sample: join the samples' files, or pivot it if it is a long table."
        raise InputError(f"{source} holds one sample, in several measures: {listing(titles.values())}. {advice}")
    groups = _group_by_measure(titles)
    if not (measures := [measure for measure in _MEASURES if len(groups.get(measure, ())) > 1]):
        return titles, set(), []
    best = _PLAIN if measures[0].is_side and len(groups.get(_PLAIN, ())) > 1 else measures[0]
    if listed:
        best = max(groups, key=lambda measure: len(groups[measure].keys() & listed))
    samples, is_signed = set(groups[best].values()), not best.is_side and best.tool in tools
    has_same_samples, dropped_measures = False, []
    for measure, columns in groups.items():
        names = set(columns.values())
        if measure == best or not columns.keys().isdisjoint(listed or ()):
            continue
        if is_parallel := len(names & samples) > max(min(len(names), len(samples)) / 2, 1):
            # Without a known order of preference, or with samples that `best` lacks, either could be the one meant.
            is_inferior = not best.is_side and (measure.is_side or (_PLAIN not in (best, measure) and names <= samples))
            if not (listed or is_signed or is_inferior):
                raise make_ambiguity_error(source, "may be several measures", titles, min(groups[best]), min(columns))
        # Side measures need not name the samples, and those of a signed table may be of groups of samples.
        is_side = measure.is_side and len(columns) > 1 and ("" in names or (is_signed and measure.tool in tools))
        has_same_samples |= is_parallel
        dropped_measures += [measure] * (is_parallel or is_side)
    dropped = {column for measure in dropped_measures for column in groups[measure]}
    only_best = best != _PLAIN and not listed and (has_same_samples or is_signed or len(groups) == 1)
    taken = f", and took {best.name!r}" if only_best else ""
    note = f"Each sample has several measures. Left out {counted(len(dropped), 'column')} of "
    note += f"{listing(m.name or 'no named measure' for m in dropped_measures)}{taken}."
    notes = [f"{note} To use another, list its columns in the sample table."] * bool(dropped)
    if not only_best:
        return {column: title for column, title in titles.items() if column not in dropped}, dropped, notes
    unexplained = [column for column in groups.get(_PLAIN, ()) if column not in dropped]
    if len(unexplained) >= len(samples):
        raise make_ambiguity_error(source, "could each be samples", titles, min(groups[best]), unexplained[-1])
    is_renamed = len(samples) == len(groups[best]) and (has_same_samples or listed is not None)
    return groups[best] if is_renamed else {column: titles[column] for column in groups[best]}, dropped, notes


def make_ambiguity_error(source: object, evidence: str, titles: Any, *columns: int) -> InputError:
    return InputError(
        f"{source} is not plainly one column per sample: columns such as {listing(titles[i] for i in columns)} "
        f"{evidence}. List the columns to use in a sample table (samples=, --samples), under their full names."
    )


def check_sample_columns(source: object, titles: list[str], values: Floats) -> None:
    """Refuse columns that may be statistics, annotations or second measures of a sample."""
    subsample = values[:: len(values) // 500 + 1]
    # The sum of the other columns is half the sum of all, and their mean is the mean of all.
    totals = (frame := pd.DataFrame(subsample)).sum(axis=1) / 2, frame.mean(axis=1)
    residuals = np.minimum(*(frame.sub(total, axis=0).abs().mean() for total in totals))
    is_total = (residuals < residuals.median() / 100) & (frame.count() >= 5 * _MIN_VALUES)
    if 0 < len(found := [i for i, t in enumerate(titles) if is_total[i] or _STATISTIC_WORD.search(t)]) < len(titles):
        raise make_ambiguity_error(source, "may hold statistics of other columns", titles, *found[:3])
    if len(titles) > 2 and len(set(titles)) == 1:
        raise make_ambiguity_error(source, "all have one title", titles, 0)
    _check_parallel_titles(source, titles, subsample)
    _check_outlying_columns(source, titles, subsample)


def _check_parallel_titles(source: object, titles: list[str], values: Floats) -> None:
    """Sample names that recur under two affixes are a factorial design, unless the words or the values disagree."""
    by_affix, by_name = defaultdict[str, dict[str, int]](dict), defaultdict[str, list[str]](list)
    for column, title in enumerate(titles[:5000]):
        cuts = [match.span() for match in re.finditer(r"[\W_]+|(?<=[^\W\d_])(?=\d+$)", title)][:8]
        splits = [(title[:end] + "*", title[end:]) for _, end in cuts] + [("*" + title[i:], title[:i]) for i, _ in cuts]
        for affix, name in [("", title), *splits]:
            by_affix[affix][name] = column
            by_name[name].append(affix)
    pairs = {(a, b): None for affixes in by_name.values() for a in affixes[:3] for b in affixes[:8] if a < b}
    for first, second in list(pairs)[:50]:
        names = [name for name in by_affix[first] if name in by_affix[second]]
        if len(names) < 2 or re.sub(r"\d", "", first) == re.sub(r"\d", "", second):  # Numbered replicates.
            continue
        left, right = ([by_affix[affix][name] for name in names[:20]] for affix in (first, second))
        words, other_words = ({m[0].lower() for m in _MEASURE_WORD.finditer(affix)} for affix in (first, second))
        # Beside tumour_1, norm_1 and log_1 are samples; beside p1, p1_norm may not be.
        is_measure = bool((words ^ other_words) - ({"norm", "sd"} if first else set()))
        is_measure &= bool(words and other_words) or not (first and names[0].isdigit())
        if len(values) >= 2 * _MIN_VALUES and not is_measure:
            correlations = pd.DataFrame(values[:, left + right]).rank().corr().to_numpy()[: len(left), len(left) :]
            own = 1 - np.median(np.diag(correlations))
            other = 1 - np.median(correlations[~np.eye(len(left), dtype=bool)])
            # Paired samples are alike too, so between two affixes only a monotonic copy is evidence.
            is_measure = bool(own < other / (50 if first else 2)) or _are_dissimilar(values[:, left], values[:, right])
        if is_measure:
            raise make_ambiguity_error(source, "may be several measures of one sample", titles, left[0], right[0])


def _check_outlying_columns(source: object, titles: list[str], values: Floats) -> None:
    """Compare each series of titles, such as ko1, ko2, ..., with the longest. Annotations lie at a table's edges."""
    groups = list(group_indices(re.sub(r"\d+", "0", title) for title in titles).values())
    longest = max(groups, key=len)
    reference = longest if 3 * len(longest) > len(titles) and len(longest) > 1 else list(range(len(titles)))
    reference = reference[:: len(reference) // 20 + 1]
    for group in groups[:20] + groups[20:][-20:]:
        if not (others := [column for column in reference if column not in group]) or len(titles) < 3:
            continue
        correlations = pd.DataFrame(values[:, [group[0], *others]]).rank().corr().to_numpy()
        is_uncorrelated = len(group) == 1 and abs(np.median(correlations[0, 1:])) < 0.25
        are_others_correlated = len(values) >= 100 and len(others) > 2 and np.median(correlations[1:, 1:]) > 0.8
        # A title outside a series of nearly all the others needs more evidence of being a sample.
        max_distance = 1 / 4 if is_uncorrelated and 4 * len(longest) >= 3 * len(titles) else 2 / 3
        is_dissimilar = _are_dissimilar(values[:, group[:20]], values[:, others], max_distance)
        if is_dissimilar or (is_uncorrelated and are_others_correlated):
            raise make_ambiguity_error(source, "hold different kinds of values", titles, group[0], others[-1])


def _are_dissimilar(first: Floats, second: Floats, max_distance: float = 2 / 3) -> bool:
    """Whether only one side is constant or integer, or their Kolmogorov-Smirnov distance, without zeros, is large."""
    a, b = (np.sort(values[np.isfinite(values) & (values != 0)]) for values in (first, second))
    if (count := min(len(a), len(b))) < _MIN_VALUES:
        return False
    if (first == a[0]).all() != (second == b[0]).all() or abs(np.mean(a % 1 > 0) - np.mean(b % 1 > 0)) > 2 / 3:
        return True
    cdf_a, cdf_b = (np.searchsorted(side, np.concatenate([a, b]), "right") / len(side) for side in (a, b))
    return bool(np.abs(cdf_a - cdf_b).max() > max(max_distance, 2.5 / count**0.5))  # Beyond sampling error.
