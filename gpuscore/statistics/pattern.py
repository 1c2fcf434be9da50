"""Pattern discovery: each gene's slope on an eigengene, which every shuffle of the matrix finds anew."""

from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, row_dots, to_host
from gpuscore._util.jit import jit
from gpuscore._util.random import STEP, below, mix
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.projection import Projection


def eigengene(rows: Floats, number: int) -> tuple[Floats, Floats]:
    """That right singular vector of centred rows, and their products with it. Most of the largest are positive."""
    if len(rows) < rows.shape[1]:
        vector = np.linalg.eigh(rows @ rows.T)[1][:, -number] @ rows
        vector /= np.linalg.norm(vector) or 1
    else:
        vector = np.linalg.eigh(rows.T @ rows)[1][:, -number]
    sizes = np.abs(products := rows @ vector)
    largest = products[sizes >= np.sort(sizes)[min(int(0.95 * (len(sizes) - 1)) + 1, len(sizes) - 1)]]
    sign = -1 if np.median(largest) < 0 else 1
    return sign * vector, sign * products


class Pattern(Projection):
    """The design's quantity is the observed eigengene. A draw is one key, from which each gene has its own shuffle."""

    refits = True

    def __init__(self, design: Design, number: int) -> None:
        super().__init__(design)
        self.number = number

    def second_null(self) -> None:
        return None

    def permute(self, draws: Draws) -> Any:
        return to_host(draws.rows)[:, 0]

    def is_mirror(self, draws: Draws) -> Bools:
        return np.zeros(len(draws.rows), dtype=bool)

    def scores(self, profiles: Array, offsets: Floats, responses: Any, **effort: Any) -> Array:
        rows = to_host(profiles)
        scale = np.abs(rows).max()  # So that float32 holds the squares.
        rows, offsets = rows / scale, offsets / scale
        squares, single = row_dots(rows, rows), rows.astype(np.float32)
        shuffled, scores = np.empty_like(single), np.empty((len(responses), len(rows)))
        for key, out in zip(responses, scores, strict=True):
            _shuffle_rows(key, single, shuffled)
            out[:] = self.scores_of(shuffled, squares, offsets)
        return move(scores.T, namespace(profiles))

    def scores_of(self, rows: Floats, squares: Floats, offsets: Floats) -> Floats:
        slopes = eigengene(rows, self.number)[1].astype(float)
        return slopes / (self.noise_unit * np.sqrt(np.maximum(squares - slopes**2, 0)) + offsets)


@jit
def _shuffle_rows(key: Ints, rows: Floats, out: Floats) -> None:
    state = mix(np.uint64(key))
    for gene in range(len(rows)):
        given, row = rows[gene], out[gene]
        for i in range(len(given)):
            state += STEP
            other = below(i + 1, mix(state))
            row[i] = row[other]
            row[other] = given[i]
