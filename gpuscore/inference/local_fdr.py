"""The local FDR: the chance that a gene with just this score is null."""

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, reciprocal, row_dots, to_host
from gpuscore._util.jit import jit


def likeness(residuals: Floats, dof: int) -> Floats:
    """The genes' mean squared correlation: beyond the 1/ν that chance gives, and as it is."""
    rows = residuals * reciprocal(np.sqrt(row_dots(residuals, residuals)))[:, None]
    products = rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T
    found = ((products**2).sum() - np.trace(products)) / max(len(rows) * (len(rows) - 1), 1)
    return np.maximum([found - 1 / max(dof, 1), found], 0)


def chance_width(sizes: Array, pooled: Array, alike: float) -> float:
    """How much wider than the permuted scores the null genes' own are, from ascending scores and their pooled p-values.

    Correlated genes widen together, by a log factor whose variance is half of `alike` (Efron, 2007).
    Changed genes widen the middle too. So half of its excess is put down to chance, up to one such deviation.
    """
    xp = namespace(sizes)
    usual = float(xp.interp(xp.full(1, -0.5), -pooled, sizes)[0])
    return float(np.clip(float(sizes[len(sizes) // 2]) / usual if usual else 1, 1, np.exp((2 * alike) ** 0.5))) ** 0.5


def local_fdr(sizes: Array, pooled: Array, width: float) -> Array:
    """For the same: π0 over Grenander's estimate of the p-values' density, once the null is so much wider."""
    xp = namespace(sizes)
    pooled, genes = xp.minimum(xp.interp(sizes / width, sizes, pooled) if width > 1 else pooled, 1)[::-1], len(pooled)
    null_share = min(1, (1 + int((pooled > 0.5).sum())) / (genes / 2))
    slopes = move(convex_slopes(np.ones(genes), to_host(xp.diff(pooled, prepend=0.0))), xp)[::-1]
    return xp.where(sizes > 0, xp.minimum(null_share * genes * slopes, 1), 1.0)


@jit
def convex_slopes(runs: Floats, rises: Floats) -> Floats:
    """Along each step of a path, the slope of the greatest convex curve below it.

    SciPy's isotonic regression gives the same, but importing it takes longer than a whole analysis.
    """
    run, rise, stops, count = np.empty(len(runs)), np.empty(len(runs)), np.empty(len(runs), np.int64), 0
    for i in range(len(runs)):
        across, up = runs[i], rises[i]
        while count and rise[count - 1] * across >= up * run[count - 1]:
            count -= 1
            across, up = across + run[count], up + rise[count]
        run[count], rise[count], stops[count] = across, up, i + 1
        count += 1
    slopes, start = np.empty(len(runs)), 0
    for piece in range(count):
        for i in range(start, stops[piece]):
            slopes[i] = rise[piece] / run[piece]
        start = stops[piece]
    return slopes
