"""s0, the constant that keeps genes of tiny variance from dominating."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, take_to_host, to_host
from gpuscore.backends.base import Backend

#: Lower bound on s over its median in the estimate of ν₀, so that a few nearly constant genes do not decide it.
_MIN_SE_RATIO = 1e-5**0.5


def s0_by_size(se: Array, sizes: Array, quantile: float) -> Callable[[Array], Array]:
    """s0 as a function of a cluster's size: a quantile of s over nodes of about that size."""
    xp = namespace(se)
    sizes = move(sizes, xp)
    breaks = np.unique(take_to_host(xp.sort(sizes), -(-np.arange(1, 101) * len(sizes) // 100) - 1))
    lows, highs = [0, *breaks[:-1].tolist()], breaks.tolist()
    values = [_quantiles(se[(sizes > low) & (sizes <= high)], quantile) for low, high in zip(lows, highs, strict=True)]

    def get_s0(sizes: Array) -> Array:
        xp = namespace(sizes)
        return move(np.array(values), xp)[xp.searchsorted(move(breaks, xp), sizes.astype(breaks.dtype, copy=False))]

    return get_s0


def _quantiles(values: Array, shares: Any, *, is_sorted: bool = False) -> Floats:
    """NumPy's default quantile, with only the two neighbours of each leaving the device."""
    values = values if is_sorted else namespace(values).sort(values)
    place = np.asarray(shares) * (len(values) - 1)
    below = place.astype(int)
    low, high = to_host(values[move(np.stack([below, np.minimum(below + 1, len(values) - 1)]), namespace(values))])
    return low + (high - low) * (place - below)


def estimate_moderated_s0(effect: Floats, se: Floats, dof: int, class_sizes: Ints | None = None) -> float:
    """Return median(s) · min(1, ν₀/`dof`), where ν₀ is limma's moment estimate of the prior degrees of freedom.

    ν₀ is small where the genes' true variances differ widely. A large s0 would then hide the genes of low variance.
    With unequal `class_sizes`, Welch's dof replaces `dof`, down to half of it: a small class hides its own variance.
    """
    from scipy.optimize import brentq
    from scipy.special import polygamma

    se = se[se > 1e-8 * np.abs(effect)]  # The s of a perfect fit is rounding error.
    if len(se) < 2:
        return float(se.sum())
    median, sampling_variance = float(np.median(se)), polygamma(1, dof / 2)
    excess = 4 * np.log(np.maximum(se / median, _MIN_SE_RATIO)).var(ddof=1) - sampling_variance
    if excess <= sampling_variance:
        return median
    fraction = 2 * brentq(lambda half_dof: polygamma(1, half_dof) - excess, 1e-6, dof / 2) / dof
    if class_sizes is not None and np.ptp(class_sizes):
        class_dofs = (class_sizes - 1).clip(1)
        welch_dof = (1 / class_sizes).sum() ** 2 / (1 / (class_sizes**2 * class_dofs)).sum()
        fraction *= min(class_dofs.sum() / welch_dof, 2)  # A larger factor costs power where the small class is noisy.
    return median * min(1.0, float(fraction))


def sam_s0(effect: Array, se: Array, search: bool, backend: Backend) -> float:
    """SAM's rule: the quantile of s that makes the spread of d most even across the range of s."""
    xp = namespace(se)
    if not search or len(se) < 500:
        return float(_quantiles(se, 0.05))
    order = xp.argsort(se)
    effect, se = effect[order], se[order]
    breaks = np.unique(_quantiles(se, np.arange(101) / 100, is_sorted=True))
    edges = to_host(xp.searchsorted(se, move(breaks, xp), side="right"))
    edges[0] = 0
    starts, lengths = edges[:-1], np.diff(edges)
    if (lengths > 0).sum() < 2:
        return float(_quantiles(se, 0.05, is_sorted=True))
    shares = np.arange(21) / 20
    trials = move(np.where(shares > 0, _quantiles(se, shares, is_sorted=True), 0), xp)[:, None, None]
    spreads = []
    for length in np.unique(lengths[lengths > 0]):
        members = move(starts[lengths == length, None] + np.arange(length), xp)

        def measure(span: slice, members: Array = members) -> Floats:
            scores = effect[members[span]] / xp.maximum(se[members[span]] + trials, 1e-200)
            scores = scores.reshape(-1, members.shape[1])
            deviations = xp.abs(scores - _row_medians(scores, backend)[:, None])
            return to_host(_row_medians(deviations, backend)).reshape(len(shares), -1)

        spreads += backend.by_rows(measure, len(members), len(shares) * length)
    spread = np.concatenate(spreads, axis=1)
    with np.errstate(all="ignore"):
        unevenness = np.nan_to_num(spread.std(axis=1) / spread.mean(axis=1), nan=np.inf)
    return float(_quantiles(se[se > 0], shares[unevenness.argmin()], is_sorted=True))


def _row_medians(rows: Array, backend: Backend) -> Array:
    rows, width = backend.sort_rows(rows), rows.shape[1]
    return (rows[:, (width - 1) // 2] + rows[:, width // 2]) / 2
