"""The matrix while it is being prepared: the genes that are still in, and why the others are not."""

import copy

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, to_host
from gpuscore._util.errors import InputError, counted, listing
from gpuscore._util.jit import jit
from gpuscore._util.rounding import LARGEST, SMALLEST
from gpuscore.backends.base import Backend
from gpuscore.model.matrix import Matrix

#: Enough values, and genes, to show how a matrix behaves in bulk.
_BULK_VALUES, _BULK_GENES = 2**16, 1000


def evenly_ranked(keys: Floats, most: int) -> Ints:
    """Rows spread evenly over the keys' order, so that the order of the input does not matter."""
    return np.argsort(keys)[:: -(-len(keys) // most)]


def bulk_rows(levels: Floats, samples: int) -> Ints:
    return evenly_ranked(levels, max(_BULK_GENES, _BULK_VALUES // samples))


@jit
def _survey(rows: Floats) -> Floats:
    """Each row's least and greatest value, and its gaps. NumPy's reductions are slow on short rows."""
    found = np.empty((3, len(rows)))
    for i in range(len(rows)):
        low, high, gaps = np.inf, -np.inf, 0
        for j in range(rows.shape[1]):
            value = rows[i, j]
            low, high, gaps = value if value < low else low, value if value > high else high, gaps + (value != value)
        found[0, i], found[1, i], found[2, i] = low, high, gaps
    return found


class Genes:
    """A float64 copy of the analysed columns, with each gene's range and number of gaps."""

    def __init__(self, matrix: Matrix, columns: Ints, backend: Backend) -> None:
        self.ids, self.samples, self.backend = matrix.ids, matrix.sample_names()[columns], backend
        source, places = backend.upload(matrix.values), move(columns, backend.xp)
        values = backend.xp.empty((len(source), len(columns)))
        in_order = np.array_equal(columns, np.arange(source.shape[1]))

        def fill(span: slice) -> None:
            values[span] = source[span] if in_order else source[span].take(places, axis=1)

        self.rows = np.arange(len(source))
        self.reasons = np.full(len(source), None, dtype=object)
        self._set_aside: dict[str, list[int]] = {}
        backend.by_rows(fill, *values.shape)
        self.replace(values)
        self._check_finite()
        self.drop_unscorable()

    def copy(self, backend: Backend) -> "Genes":
        """One that shares the values, which are never written to, but drops genes for itself."""
        other = copy.copy(self)
        other.backend, other.reasons = backend, self.reasons.copy()
        other._set_aside = {reason: [*rows] for reason, rows in self._set_aside.items()}
        return other

    def replace(self, values: Array) -> None:
        self.values = values = move(values, self.backend.xp)
        xp = namespace(values)

        def survey(span: slice) -> Floats:
            part = values[span]
            if xp is np:
                return _survey(part)
            low, high, gaps = part.min(axis=1), part.max(axis=1), xp.zeros(len(part))
            if xp.isnan(low).any():
                missing = xp.isnan(part)
                low, high = xp.where(missing, np.inf, part).min(axis=1), xp.where(missing, -np.inf, part).max(axis=1)
                gaps += missing.sum(axis=1)
            return to_host(xp.stack([low, high, gaps]))

        self.low, self.high, self.gaps = np.concatenate(self.backend.by_rows(survey, *values.shape), axis=1)

    def take(self, rows: Ints) -> Floats:
        return to_host(self.values[move(rows, self.backend.xp)])

    def bulk_rows(self) -> Ints:
        return bulk_rows(self.low + self.high, len(self.samples))

    def drop(self, unfit: Bools, reason: str) -> None:
        if not unfit.any():
            return
        self.reasons[self.rows[unfit]] = reason
        self._set_aside.setdefault(reason, []).extend(self.rows[unfit])
        if unfit.all():
            causes = "; ".join(f"{len(rows):,}: {cause}" for cause, rows in self._set_aside.items())
            raise InputError(f"No gene can be scored ({causes}). Check the matrix and the response.")
        self.values = self.values[move(np.flatnonzero(~unfit), self.backend.xp)]
        self.rows, self.low, self.high, self.gaps = (
            part[~unfit] for part in (self.rows, self.low, self.high, self.gaps)
        )

    def drop_unscorable(self) -> None:
        self.drop(self.gaps > max(len(self.samples) - 2, 0), "fewer than two values")
        self.drop(self.high - self.low <= 1e-14 * np.abs(self.high), "no variation")
        self.drop(self.high - self.low < SMALLEST, f"varies by less than {SMALLEST:g}")

    def set_aside_notes(self) -> list[str]:
        return [
            f"Set aside {counted(len(rows), 'gene')} ({reason}): {listing(self.ids[rows], 3)}."
            for reason, rows in self._set_aside.items()
        ]

    def name(self, row: int) -> str:
        return repr(str(self.ids[self.rows[row]]))

    def _check_finite(self) -> None:
        if (bad := (self.high > LARGEST) | (self.low < -LARGEST)).any():
            row = int(bad.argmax())
            values = pd.Series(to_host(self.values[row]), self.samples)
            values = values[values.abs() > LARGEST]
            raise InputError(
                f"The matrix has infinite or absurdly large values in {counted(int(bad.sum()), 'gene')}, first "
                f"{values.iloc[0]:g} for gene {self.name(row)} in sample {str(values.index[0])!r}. Mark them as "
                "missing (NA); if they are logarithms of zero, pass the raw values instead."
            )
