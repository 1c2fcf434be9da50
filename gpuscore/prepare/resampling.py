"""Counts drawn again at one depth, and ranked within each gene."""

import numpy as np

from gpuscore._util.arrays import Floats, spans
from gpuscore._util.workers import Workers
from gpuscore.prepare.size_factors import thinning_shares


def resampled_ranks(counts: Floats, depths: Floats, resamples: int, seed: int, workers: Workers, mean: bool) -> Floats:
    """Genes × resamples × samples of centred ranks, with ties broken at random. With `mean`, their mean as one."""
    genes, samples = counts.shape
    shares, places = thinning_shares(depths), np.arange(samples) - (samples - 1) / 2
    ranks = np.empty((genes, 1 if mean else resamples, samples))

    def fill(span: slice) -> None:
        rng = np.random.default_rng([seed, span.start])
        shape = (span.stop - span.start, resamples, samples)
        whole = np.rint(counts[span] * shares.clip(1)).astype(int)  # The few shallower samples are scaled up.
        keys = rng.binomial(whole[:, None], shares.clip(0, 1), shape) + rng.random(shape)
        np.put_along_axis(keys, np.argsort(keys), places, axis=2)
        ranks[span] = keys.mean(axis=1, keepdims=True) if mean else keys

    workers.map(fill, spans(genes, max(1, 2**16 // (resamples * samples))))
    return ranks
