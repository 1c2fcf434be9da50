"""The relabellings that make up the null distribution: drawn, enumerated or supplied."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.jit import inline, jit
from gpuscore._util.random import STEP, mix
from gpuscore.model.design import Design, Draws, SubjectUnits
from gpuscore.model.study import Study

#: How many permutations the Δ table and the SAM plot use, unless the design is enumerated.
PREVIEW = 200


@dataclass(frozen=True, eq=False)
class Null:
    #: "drawn", "enumerated", "supplied" or "none".
    source: str
    flips: bool
    #: Rows 0 … count − 1 are tallied.
    count: int
    #: How many labellings give the observed |d| by symmetry. They are counted without being scored.
    mirrors: int
    rows: Callable[[slice], Any]
    #: What the draws are called, if not permutations or sign flips.
    noun: str = ""

    @property
    def preview(self) -> int:
        return self.count + self.mirrors if self.source == "enumerated" else min(self.count, PREVIEW)

    def first(self, count: int) -> "Null":
        """Fewer of the same draws. A design's labellings, or the caller's, stand only as a whole."""
        return replace(self, count=min(count, self.count)) if self.source == "drawn" else self

    def spare(self, count: int) -> "Null":
        """Of a drawn null: other draws than those that are tallied, however many those are."""
        return replace(self, count=count, rows=lambda span: self.rows(slice(span.start + 2**40, span.stop + 2**40)))

    def draws(self, span: slice) -> Draws:
        return Draws(self.rows(span), self.flips)


NO_PERMUTATIONS = Null("none", False, 0, 1, np.zeros((0, 0), dtype=int).__getitem__)


def make_null(design: Design, count: int, seed: int, flips: bool, is_mirror: Callable[[Draws], Bools]) -> Null:
    """`count` random draws, or every labelling once if there are at most `count` + 1."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    if flips and design.subjects is not None:
        return _make_subject_null(design.sign_groups, count, key, is_mirror)
    members = np.argsort(design.blocks, kind="stable")
    edges = np.concatenate([[0], np.cumsum(np.bincount(design.blocks))])
    codes = _response_codes(design)
    labellings = 2**design.units if flips else _count_arrangements(codes, design.blocks)
    if labellings > count + 1:
        return Null("drawn", flips, count, 1, partial(_drawn_rows, key, flips, members, edges))
    if flips:
        rows = _enumerate_signs(np.arange(design.units))
    else:
        rows = np.empty((labellings, design.units), dtype=np.int32)
        _enumerate(codes, members, edges, np.lexsort((codes, design.blocks)), rows)
    return _make_enumerated_null(rows, flips, is_mirror)


def _make_subject_null(groups: Ints, count: int, key: Any, is_mirror: Callable[[Draws], Bools]) -> Null:
    """Return sign flips in which the units of one subject, those with equal `groups`, share a sign."""
    subject_count = int(groups.max()) + 1
    if 2**subject_count <= count + 1:
        return _make_enumerated_null(_enumerate_signs(groups), True, is_mirror)
    draw_signs = partial(_drawn_rows, key, True, np.arange(subject_count), np.array([0, subject_count]))
    return Null("drawn", True, count, 1, partial(_expand_rows, draw_signs, groups))


def _expand_rows(draw_rows: Callable[[slice], Ints], groups: Ints, span: slice) -> Ints:
    return draw_rows(span).take(groups, axis=1)


def _enumerate_signs(groups: Ints) -> Ints:
    return 1 - 2 * (np.arange(2 ** (int(groups.max()) + 1))[:, None] >> groups & 1).astype(np.int32)


def _make_enumerated_null(rows: Ints, flips: bool, is_mirror: Callable[[Draws], Bools]) -> Null:
    mirrors = is_mirror(Draws(rows, flips))
    if mirrors.all():
        raise InputError(
            "The design has a single labelling: no permutation changes the comparison, so nothing can be "
            "tested. Check that the response varies within the blocks."
        )
    ordered = rows[np.argsort(mirrors, kind="stable")]
    return Null("enumerated", flips, int((~mirrors).sum()), int(mirrors.sum()), ordered.__getitem__)


def within_levels(design: Design, count: int, is_mirror: Callable[[Draws], Bools]) -> Null | None:
    """Every labelling within the levels of the covariates, if there are few.

    Permutations across so few levels often come close to the observed labelling, and repeat the genes that change.
    """
    if design.cells is None or not 2 < _count_arrangements(_response_codes(design), design.cells) <= count + 1:
        return None
    with suppress(InputError):  # They all mirror the observed one.
        return make_null(replace(design, blocks=design.cells), count, 0, False, is_mirror)
    return None


def _drawn_rows(key: Any, flips: bool, members: Ints, edges: Ints, span: slice) -> Ints:
    rows = np.empty((span.stop - span.start, len(members)), dtype=np.int32)
    _draw(key, span.start, flips, members, edges, rows)
    return rows


def make_bootstrap_null(count: int, seed: int, limits: Floats, groups: Ints) -> Null:
    """Return draws that multiply each unit's response by its limit, times one uniform(−1, 1) value per group."""
    return Null("drawn", True, count, 1, partial(_draw_multipliers, seed, limits, groups))


def _draw_multipliers(seed: int, limits: Floats, groups: Ints, span: slice) -> Floats:
    group_count = int(groups.max()) + 1
    bits = np.random.PCG64(seed)
    bits.advance(span.start * group_count)
    return np.random.Generator(bits).uniform(-1, 1, (span.stop - span.start, group_count)).take(groups, axis=1) * limits


def shuffled_genes(count: int, seed: int) -> Null:
    """Draws that are each the key to one shuffle of every gene."""
    return Null("drawn", False, count, 1, partial(_keys, seed), "shuffles of each gene")


def _keys(seed: int, span: slice) -> Ints:
    return np.random.PCG64(seed).advance(span.start).random_raw((span.stop - span.start, 1))


def supplied_null(study: Study, design: Design, permutations: Any) -> Null:
    """The caller's rows, which refer to the samples in the matrix's order."""
    try:
        rows = np.asarray(to_host(permutations), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"permutations must be a whole number or an array of them: {error}.") from error
    if design.subjects is not None:
        return _make_supplied_subject_null(rows, design.subjects)
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != design.units:
        raise InputError(
            f"permutations must be a whole number, or an array with one row per permutation and {design.units} "
            f"columns (one per sample, course or pair that is analysed); its shape is {rows.shape}."
        )
    flips = not design.centred
    valid = (np.abs(rows) == 1) if flips else (np.sort(rows, axis=1) == np.arange(design.units))
    if not valid.all():
        content = "only the signs 1 and -1" if flips else f"each of 0 to {design.units - 1} exactly once"
        raise InputError(f"Row {valid.all(axis=1).argmin()} of permutations is invalid: it must hold {content}.")
    rows = rows.astype(np.int32)
    if design.pairs is None and study.courses is None and study.pools is None:
        given_position = study.columns.argsort().argsort()
        rows = rows[:, given_position]
        rows = rows if flips else given_position.argsort().astype(np.int32)[rows]
    if not flips and (crossing := (design.blocks[rows] != design.blocks).any(axis=1)).any():
        raise InputError(
            f"Row {crossing.argmax()} of permutations moves samples between blocks. Permute within each block, or "
            "give the blocks as covariates."
        )
    return Null("supplied", flips, len(rows), 1, np.ascontiguousarray(rows).__getitem__)


def _make_supplied_subject_null(rows: Floats, units: SubjectUnits) -> Null:
    subject_count = int(units.sample_subjects.max()) + 1
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != subject_count or (np.abs(rows) != 1).any():
        raise InputError(
            "With repeated measures the null flips the sign of whole subjects, so permutations must be an integer, or "
            f"an array of 1 and -1 with {subject_count} columns (one per subject, in sorted order); got an array of "
            f"shape {rows.shape}. Permuting samples is not valid when they are correlated within subjects."
        )
    return Null("supplied", True, len(rows), 1, rows.astype(np.int32).take(units.unit_subjects, axis=1).__getitem__)


def _response_codes(design: Design) -> Ints:
    """Equal for units whose responses are equal, up to rounding in the residuals."""
    columns = [design.y, design.event] if design.event is not None else list(design.contrast.T)
    codes = np.column_stack([_tie_groups(column) for column in columns])
    return np.unique(codes, axis=0, return_inverse=True)[1].reshape(-1)


def _tie_groups(values: Floats) -> Ints:
    order = np.argsort(values)
    steps = np.diff(values[order], prepend=values.min()) > 1e-11 * np.abs(values).max()
    return np.cumsum(steps)[order.argsort()]


def _count_arrangements(codes: Ints, blocks: Ints) -> int:
    cells = np.unique(blocks * len(codes) + codes, return_counts=True)[1]
    orderings = math.prod(map(math.factorial, np.bincount(blocks)))
    return orderings // math.prod(map(math.factorial, cells))


@jit
def _draw(key: Any, first: int, flips: bool, members: Ints, edges: Ints, rows: Ints) -> None:
    """Signs, or Fisher–Yates shuffles within blocks. Row b has its own stream, keyed by the seed and b."""
    for row in range(len(rows)):
        state = mix(key + np.uint64(first + row) * STEP)
        for block in range(len(edges) - 1):
            for i in range(edges[block], edges[block + 1]):
                state += STEP
                random = mix(state) >> np.uint64(16)
                unit = np.uint64(members[i])
                if flips:
                    rows[row, unit] = 1 - 2 * np.int64(random & np.uint64(1))
                else:
                    earlier = np.int64(np.float64(np.int64(random)) * 2.0**-48 * (i - edges[block] + 1))
                    other = np.uint64(members[np.uint64(edges[block] + earlier)])
                    rows[row, unit] = rows[row, other]
                    rows[row, other] = unit


@jit
def _enumerate(codes: Ints, members: Ints, edges: Ints, by_code: Ints, rows: Ints) -> None:
    """Every arrangement of the codes within blocks, counted like an odometer."""
    arrangement = np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        arrangement[i] = codes[by_code[i]]
    next_of_code = np.empty(len(codes), np.int64)
    for row in range(len(rows)):
        for block in range(len(edges) - 1):
            for i in range(edges[block + 1] - 1, edges[block] - 1, -1):
                next_of_code[codes[by_code[i]]] = i
            for i in range(edges[block], edges[block + 1]):
                rows[row, members[i]] = by_code[next_of_code[arrangement[i]]]
                next_of_code[arrangement[i]] += 1
        for block in range(len(edges) - 1):
            if _advance(arrangement[edges[block] : edges[block + 1]]):
                break


@inline
def _advance(items: Ints) -> bool:
    """Step to the next arrangement in lexical order. After the last, wrap around and return False."""
    pivot = len(items) - 2
    while pivot >= 0 and items[pivot] >= items[pivot + 1]:
        pivot -= 1
    if pivot >= 0:
        swap = len(items) - 1
        while items[swap] <= items[pivot]:
            swap -= 1
        items[pivot], items[swap] = items[swap], items[pivot]
    low, high = pivot + 1, len(items) - 1
    while low < high:
        items[low], items[high] = items[high], items[low]
        low, high = low + 1, high - 1
    return pivot >= 0
