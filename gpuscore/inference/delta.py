"""SAM's exploratory tools: expected order statistics, the Δ table, π0 and miss rates.

They take two passes over the first permutations, a few at a time, so that memory stays bounded even when
every labelling of a design is used.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, spans, to_host
from gpuscore._util.rounding import lowered
from gpuscore.backends.base import Backend, Permuter
from gpuscore.inference.miss_rates import miss_breaks, miss_table
from gpuscore.inference.pi0 import Pi0
from gpuscore.permute.draws import Null


class Exploration(NamedTuple):
    expected: Floats
    table: pd.DataFrame
    pi0: float | None
    #: One row per row of the table and interval of scores, or None.
    miss_rates: pd.DataFrame | None


def _typical(expected: Floats) -> float:
    return float(max(-expected[len(expected) // 20], expected[-1 - len(expected) // 20], 0))


def cuts(ascending: Floats, expected: Floats, deltas: Floats) -> tuple[Floats, Floats]:
    """`cut_low` and `cut_up` for each Δ."""
    tie = 1e-11 * _typical(expected)

    def first_beyond(scores: Floats, band: Floats) -> Floats:
        start = np.searchsorted(band, tie, side="right")
        records = np.maximum.accumulate(scores[start:] - band[start:])
        return np.append(scores[start:], np.inf)[np.searchsorted(records, deltas + tie, side="right")]

    return -first_beyond(-ascending[::-1], -expected[::-1]), first_beyond(ascending, expected)


def beyond(scores: Floats, low: float, up: float) -> Bools:
    return (scores >= up * (1 - 1e-9)) | (scores <= low * (1 - 1e-9))


def explore(
    scores: Array,
    winning: Array,
    deltas: Floats | None,
    permuter: Permuter,
    null: Null,
    advance: Callable[[int], object],
    *,
    miss_rates: bool,
) -> Exploration:
    """From the observed d of all nodes and g of all genes. `advance` counts the permutations of both passes."""
    backend = permuter.backend
    ascending, winning = (to_host(backend.xp.sort(move(each, backend.xp))) for each in (scores, winning))
    signed, pooled = permuter.job.statistic.signed, null.preview * len(scores)
    tie = permuter.precision * min(max(_typical(ascending), 1e-3), 1)
    coarse = ascending[:: int(len(scores) ** 0.5)]
    chunks = list(spans(null.preview, permuter.preview_width))
    held: dict[int, Array] = {}
    # A GPU whose job is on the host needs most of its memory for the rows and the tile.
    hold = (32 if backend.device and backend.xp is np else 8) * pooled <= backend.memory

    def prepare(span: slice) -> tuple[int, Any]:
        advance(span.stop - span.start)
        return span.start, permuter.prepare(null.draws(span))

    def sorted_scores(start: int, batch: Any) -> Array:
        return held.pop(start) if start in held else backend.sort_rows(permuter.scores(batch))

    def first_pass(chunk: tuple[int, Any]) -> tuple[Array, Ints]:
        rows = sorted_scores(*chunk)
        if hold:
            held[chunk[0]] = rows
        return rows.sum(axis=0, dtype=float), backend.count_below(rows, coarse).sum(axis=0)

    total: Any = 0
    coarse_below: Any = 0
    for sums, below in backend.stream(first_pass, map(prepare, chunks)):
        total, coarse_below = total + sums, coarse_below + below
    expected = total / null.preview
    # Symmetry makes some exactly 0, and the cuts look at the sign.
    expected = to_host(namespace(expected).where(abs(expected) < tie / 100, 0.0, expected))

    if deltas is None:
        deltas = np.abs(ascending - expected).max() * (np.arange(50) / 49) ** 2
    low, up = cuts(ascending, expected, deltas)
    if permuter.job.least_effects is not None:  # The cuts move out to the first genes that pass the filter.
        low = np.append(-np.inf, winning)[np.searchsorted(winning, low, side="right")]
        up = np.append(winning, np.inf)[np.searchsorted(winning, up)]

    pi0 = Pi0(ascending, coarse, coarse_below, pooled, signed, tie)
    breaks = miss_breaks(ascending, low, up) if miss_rates else np.zeros(0)
    around_breaks = np.concatenate([breaks.ravel() - tie, breaks.ravel() + tie])

    def second_pass(chunk: tuple[int, Any]) -> tuple[Any, Ints, Ints]:
        rows = sorted_scores(*chunk)
        placed, below = pi0.place(rows, backend), backend.count_below(rows, around_breaks).sum(axis=0)
        if not permuter.scores_are_winning:
            del rows
            rows = backend.sort_rows(permuter.winning(chunk[1]))
        return placed, below, _count_beyond(rows, low, up, backend)

    below_breaks, false_parts = np.zeros(len(around_breaks)), []
    for placed, below, part in backend.stream(second_pass, map(prepare, chunks)):
        pi0.add(*placed)
        below_breaks += below
        false_parts.append(part)

    false = np.concatenate(false_parts)
    called = _count_beyond(winning[None], low, up, backend)[0]
    median, q90 = np.quantile(false, [0.5, 0.9], axis=0)
    table = pd.DataFrame(
        {
            "delta": deltas,
            "cut_low": low,
            "cut_up": up,
            "called": called,
            "false_mean": false.mean(axis=0),
            "false_median": median,
            "false_q90": q90,
            "fdr": np.minimum(1, false.mean(axis=0) / np.where(called > 0, called, np.nan)),
        }
    )
    misses = None
    if miss_rates:
        permuted = below_breaks.reshape(2, *breaks.shape) / null.preview
        misses = miss_table(ascending, deltas, breaks, permuted, pi0.value(), signed)
    return Exploration(expected, table, pi0.value(), misses)


def _count_beyond(sorted_rows: Array, low: Floats, up: Floats, backend: Backend) -> Ints:
    """Rows × cuts: how many entries are at or below `low`, or at or above `up`."""
    just_above_low = np.nextafter(-lowered(-low).astype(sorted_rows.dtype), np.inf)
    counts = backend.count_below(sorted_rows, np.concatenate([just_above_low, lowered(up)]))
    below_low, below_up = np.split(counts, 2, axis=1)
    return below_low + sorted_rows.shape[1] - np.maximum(below_up, below_low)
