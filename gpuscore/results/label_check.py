"""Detect mislabelled samples by a cross-validated nearest-centroid classifier."""

from itertools import combinations

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, reciprocal

#: Up to this sample count, one wrong label can decide which genes rank first, so every pair is held out in turn.
#: Above it, this is the number of folds.
MAX_PAIRWISE_SAMPLES = 20
_SELECTED_GENES = 50
#: A sample is on one class's side if its fit is this far from the midpoint, 0.
_MARGIN = 0.3
#: The family-wise level of the outlier test.
_ALPHA = 0.01
#: The factor by which a swap must beat every other labelling. tests/results/test_sample_checks.py has its error rates.
_MIN_SEPARATION_RATIO, _INFLATION_POWER = 1.3, 0.75


def find_mislabelled(values: Floats, codes: Ints, blocks: Ints | None) -> tuple[Floats, Bools]:
    """Return each sample's fit to its class, and the mask of the suspects. `values` is centred within `blocks`."""
    fits, nearest = _cross_validate(values, codes, blocks)
    is_suspect = _test_fits(values, codes, blocks, fits, nearest)
    if len(codes) <= MAX_PAIRWISE_SAMPLES and not is_suspect.any():
        is_suspect = _search_relabellings(values, codes, blocks)
    return fits, is_suspect


def _test_fits(values: Floats, codes: Ints, blocks: Ints | None, fits: Floats, nearest: Ints) -> Bools:
    """Mark the samples on another class's side whose fit is an outlier among the fits after relabelling them."""
    is_suspect = fits < -_MARGIN
    corrected = np.where(is_suspect, nearest, codes)
    # Relabelling many samples would align the classes with any latent factor.
    is_plausible = 0 < is_suspect.sum() <= max(2, len(codes) // 10)
    if not is_plausible or np.bincount(corrected, minlength=codes.max() + 1).min() < 2:
        return np.zeros(len(codes), dtype=bool)
    from scipy.special import stdtrit

    new_fits = _cross_validate(values, corrected, blocks)[0]
    unit_count = _find_units(codes, blocks).max() + 1
    median, threshold = np.median(new_fits), -stdtrit(unit_count - 2, _ALPHA / unit_count) * new_fits.std(ddof=1)
    return is_suspect & (median > _MARGIN) & (median - fits > threshold)


def _search_relabellings(values: Floats, codes: Ints, blocks: Ints | None) -> Bools:
    """Mark the samples of the one swap that separates the classes far better than the given labels or any other swap.

    In a small study this has more power than cross-validation, whose training sets have two or three samples a class.
    """
    identity, squares, labellings = np.eye(codes.max() + 1), (values**2).sum(axis=1), [codes]
    for fold in _list_folds(codes, blocks):
        labellings.append(codes.copy())
        labellings[-1][fold] = codes[fold[::-1]]
    sizes = np.bincount(codes)
    ratios = np.array([_compute_ratios(values @ identity[each] / sizes, sizes, squares)[0] for each in labellings])
    top_sums = np.sort(ratios, axis=1)[:, -_SELECTED_GENES:].sum(axis=1)
    # A latent factor inflates every gene's F, and the median shows by how much. Signal in many genes raises the
    # median too, so it is only partly divided out.
    separations = top_sums * reciprocal(np.median(ratios, axis=1) ** _INFLATION_POWER)
    second, best = np.argsort(separations)[-2:]
    is_decisive = best == top_sums.argmax() and separations[best] > _MIN_SEPARATION_RATIO * separations[second]
    return (labellings[best] != codes) & is_decisive


def _compute_ratios(centroids: Floats, sizes: Floats | Ints, squares: Floats) -> tuple[Floats, Floats]:
    """Return each gene's moderated F and its inverse variance, both up to a constant factor."""
    within = (squares - centroids**2 @ sizes).clip(0)
    between = (centroids - (centroids @ sizes / sizes.sum())[:, None]) ** 2 @ sizes
    precisions = reciprocal(within + np.median(within))
    return between * precisions, precisions


def _find_units(codes: Ints, blocks: Ints | None) -> Ints:
    """The members of a block of two mirror each other after centring, so they are one independent unit."""
    return blocks if blocks is not None and np.bincount(blocks).max() == 2 else np.arange(len(codes))


def _list_folds(codes: Ints, blocks: Ints | None) -> list[Ints]:
    units = _find_units(codes, blocks)
    if len(codes) > MAX_PAIRWISE_SAMPLES or units is blocks:
        folds = units % MAX_PAIRWISE_SAMPLES
        return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    return [np.array([i, j]) for i, j in combinations(range(len(codes)), 2) if codes[i] != codes[j]]


def _cross_validate(values: Floats, codes: Ints, blocks: Ints | None) -> tuple[Floats, Ints]:
    """Return each sample's fit (1 at its class's centroid, −1 at the nearest other) and that other class.

    Genes are selected by a moderated F without the held-out samples. A sample in several folds takes the one whose
    training samples separate best, which is the one that also holds out the other half of a swap.
    """
    indicators = np.eye(codes.max() + 1)[codes]
    sums, squares = values @ indicators, (values**2).sum(axis=1)
    fits, nearest, best_separations = np.zeros(len(codes)), codes.copy(), np.full(len(codes), -np.inf)
    for fold in _list_folds(codes, blocks):
        held_out, sizes = values[:, fold], indicators.sum(axis=0) - indicators[fold].sum(axis=0)
        if not sizes.all():
            continue
        centroids = (sums - held_out @ indicators[fold]) / sizes
        ratios, precisions = _compute_ratios(centroids, sizes, squares - (held_out**2).sum(axis=1))
        genes = np.argpartition(-ratios, min(_SELECTED_GENES, len(ratios)) - 1)[:_SELECTED_GENES]
        separation, scales = ratios[genes].sum(), np.sqrt(precisions[genes, None])
        centroids, held_out = centroids[genes] * scales, held_out[genes] * scales
        gram, own = centroids.T @ centroids, (np.arange(len(fold)), codes[fold])
        distances = gram.diagonal() - 2 * held_out.T @ centroids  # Squared, up to a constant per sample.
        spacings = gram.diagonal() + gram.diagonal()[codes[fold], None] - 2 * gram[codes[fold]]
        margins = (distances - distances[own][:, None]) * reciprocal(spacings.clip(0))
        margins[own] = np.inf
        is_better = separation > best_separations[fold]
        updated = fold[is_better]
        fits[updated], nearest[updated] = margins.min(axis=1)[is_better], margins.argmin(axis=1)[is_better]
        best_separations[updated] = separation
    return fits, nearest
