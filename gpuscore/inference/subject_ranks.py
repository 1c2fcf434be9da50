"""The widening of the null for ranks of repeated measures.

Units are ranked after the nuisance terms have been fitted. Where subjects differ in variance, the error of that fit
shifts the ranks of the precise subjects together, and sign flips of the ranks do not reproduce the shift.
"""

import numpy as np

from gpuscore._util.arrays import Floats, reciprocal, spans
from gpuscore.model.design import Draws
from gpuscore.statistics.projection import Projection

#: How many null genes are simulated, in batches that share one sign flip of the response.
_GENE_COUNT, _BATCH_SIZE = 2**15, 512
#: The upper quantiles that are compared. Ranks of few subjects are bounded, so the furthest ones can agree while
#: those at which genes are called do not.
_QUANTILES = (0.99, 0.995, 0.999)


def estimate_rank_widening(gene_rows: Floats, statistic: Projection) -> float:
    """Return the max ratio, at least 1, of null genes' upper quantiles to those of their sign-flipped scores.

    Null genes are the residuals of `gene_rows` with one random sign per subject, which keeps each subject's variance.
    """
    design, rng = statistic.design, np.random.default_rng(0)
    if not design.nuisance.rank:  # Sign flips of signed ranks are then exact.
        return 1.0
    groups = design.sign_groups
    freedom = np.bincount(groups, statistic.freedom()) / np.bincount(groups)
    residuals = statistic.without_response(design.residuals(gene_rows)) * reciprocal(np.sqrt(freedom))[groups]

    def draw_signs(count: int) -> Floats:
        return rng.choice(np.array([-1.0, 1.0]), (count, len(freedom)))[:, groups]

    batches = []
    for span in spans(_GENE_COUNT, _BATCH_SIZE):
        rows = residuals[np.arange(span.start, span.stop) % len(residuals)] * draw_signs(_BATCH_SIZE)
        profiles = statistic.profiles(design.residuals(rows))
        offsets = np.full(_BATCH_SIZE, np.median(statistic.observe(profiles).se) + 1e-200)
        draws = Draws(np.vstack([np.ones(design.units), draw_signs(1)]), True)
        batches.append(np.abs(statistic.scores(profiles, offsets, statistic.permute(draws))))
    observed, flipped = np.quantile(np.vstack(batches), _QUANTILES, axis=0).T
    return max(float((observed * reciprocal(flipped)).max()), 1.0)
