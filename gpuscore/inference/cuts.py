"""How many features a predictor should keep, from a normal null that is fitted to the middle of the scores.

After Strimmer (2008), and Ahdesmäki and Strimmer (2010).
"""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Bools, Floats
from gpuscore._util.errors import check_choice
from gpuscore.inference.local_fdr import convex_slopes

RULES = ("hc", "fndr")
#: The false non-discovery rule drops the features that are at least this likely to be null.
_LIKELY_NULL = 0.8
_LEAST_P = 2.0**-52


class FittedNull(NamedTuple):
    share: float
    sd: float

    @classmethod
    def of(cls, z: Floats) -> "FittedNull":
        from scipy.optimize import minimize_scalar

        sizes, rough = np.sort(np.abs(z)), float(np.ptp(np.quantile(z, [0.25, 0.75]))) / 1.3489795003921634
        if not rough > 0:  # Most scores are equal, so any that stands out is beyond their spread.
            return cls(1.0, float(np.median(sizes)) or 1e-100)
        p_values, levels = 1 - _within(sizes, rough), np.arange(19) / 20
        share = np.quantile([min(1, (p_values >= level).mean() / (1 - level)) for level in levels], 0.1)

        def missed(limit: float) -> float:
            below = np.searchsorted(sizes, limit) / len(sizes)
            return max(0, 1 - share * _within(limit, rough) / below) if below else 0

        limit = np.quantile(sizes, min(0.99, share))
        while missed(0.9 * limit) < missed(limit):
            limit *= 0.9
        middle = sizes[sizes <= limit]
        if not middle.any():
            return cls(1.0, rough)
        square = float(np.mean(middle**2))

        def misfit(log_sd: float) -> float:
            return log_sd + square / (2 * np.exp(2 * log_sd)) + np.log(_within(limit, np.exp(log_sd)))

        bounds = np.log(rough) + np.log(10) * np.array([-1, 1])
        sd = float(np.exp(minimize_scalar(misfit, bounds=bounds, method="bounded", options={"xatol": 1e-9}).x))
        return cls(min(1, len(middle) / len(sizes) / float(_within(limit, sd))), sd)

    def p_values(self, z: Floats) -> Floats:
        return np.maximum(_LEAST_P, 1 - _within(np.abs(z), self.sd))

    def local_fdr(self, z: Floats) -> Floats:
        """By Grenander's estimate, after bringing the p-values' distribution within what the null's share allows."""
        p_values, places, counts = np.unique(self.p_values(z), return_inverse=True, return_counts=True)
        p_values[p_values == _LEAST_P] = 0
        highest = 1 - self.share * (1 - p_values)
        heights = np.clip(np.cumsum(counts) / len(z), self.share * p_values, highest)
        last = np.flatnonzero(p_values < 1)[-1:]
        heights[last] = highest[last]
        runs, rises = (np.diff(each, prepend=0, append=1) for each in (p_values, heights))
        densities = np.zeros(len(runs))
        densities[runs > 0] = -convex_slopes(runs[runs > 0], -rises[runs > 0])
        following = np.minimum(np.arange(1, len(runs)), np.flatnonzero(runs)[-1])
        return (self.share / np.maximum(densities[following], self.share))[places]


def _within(size: Floats | float, sd: float) -> Floats:
    from scipy.special import erf

    return erf(size / (sd * 2**0.5))


def higher_criticism(p_values: Floats) -> Floats:
    """How far each p-value's rank is from what chance would give, in standard errors."""
    shares = np.searchsorted(np.sort(p_values), p_values, side="right") / len(p_values)
    variances = shares * (1 - shares) / len(shares)
    return np.abs(shares - p_values) / np.sqrt(np.maximum(variances, variances[variances > 0].min(initial=1)))


def around_mode(sizes: Floats) -> Floats:
    """Scores without a sign, made about normal: the cube roots of their squares, less the commonest."""
    roots = sizes ** (2 / 3)
    width = 0.9 * min(roots.std(ddof=1), np.ptp(np.quantile(roots, [0.25, 0.75])) / 1.34) * len(roots) ** -0.2
    if not width > 0:
        return roots - np.median(roots)
    grid = np.linspace(roots.min() - 3 * width, roots.max() + 3 * width, 512)
    return roots - grid[np.argmax([np.exp(-(((roots - place) / width) ** 2) / 2).sum() for place in grid])]


def kept_by(rule: str, scores: Floats, signed: bool) -> Bools:
    """The strongest is always kept, since a predictor needs one."""
    check_choice("rule", rule, RULES)
    sizes = np.abs(scores)
    if len(scores) > 1:
        z = scores if signed else around_mode(scores)
        null, is_large = FittedNull.of(z), signed | (z > 0)
        if rule == "hc":
            passes = (found := higher_criticism(null.p_values(z)) * is_large) == found.max()
        else:  # If the null's share is fitted as 1, the local FDR alone would drop even the plainest features.
            passes = (null.local_fdr(z) < _LIKELY_NULL) | (null.p_values(z) < 0.05 / len(z))
        return sizes >= sizes[passes & is_large].min(initial=sizes.max())
    return np.ones(len(scores), dtype=bool)
