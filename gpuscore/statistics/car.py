"""CAR scores, R_λ^(−1/2)·r. The whitening ignores the response, so a permutation is one product with it.

The whitening is estimated from all the variation, including what the response causes. Where many genes change it
shrinks the observed response's direction, and no permuted one. Each labelling's scores are therefore compared over
its own residual standard deviation √(1 − R²), as a regression's t is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, move, namespace, row_dots
from gpuscore._util.errors import InputError, counted
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.projection import Directions, Projection, ResidualProjection
from gpuscore.statistics.risk_set import kaplan_meier

_LARGEST_WEIGHT = 10
#: Among correlated genes, the unchanged ones' scores shrink less than the residual standard deviation does. In
#: simulations an exponent of 1 gave false discovery proportions of 8 to 15%, and this one 2 to 4%.
_RESIDUAL_EXPONENT = 0.8


class ResidualVariance(NamedTuple):
    """1 − R² of a unit response v on all genes, up to a factor: `offset` + `factor` · ‖v · `matrix`‖²."""

    #: Samples × the smaller of genes and samples, on the host.
    matrix: Floats
    offset: float
    factor: float

    def compute_deviations(self, responses: Array) -> Array:
        """Return its square root for each row of `responses`. The lower bound keeps a perfect fit finite."""
        xp = namespace(responses)
        products = responses @ move(self.matrix, xp)
        return xp.sqrt(xp.maximum(self.offset + self.factor * row_dots(products, products), 1e-12))


class Correlations(Projection):
    """The dot product of a profile with the response at unit length. `gain` turns it into r."""

    #: Set once the genes have been whitened.
    residual_variance: ResidualVariance

    def __init__(self, design: Design, normalise_weights: bool) -> None:
        self.gain, self.notes = 1.0, []
        if design.event is not None:
            time, at_zero = design.y, int(design.event[design.y == 0].sum())
            if at_zero and time.any():
                time = np.maximum(time, time[time > 0].min() / 2)
                self.notes.append(
                    f"CARS takes the logarithm of time, so it moved {counted(at_zero, 'event')} at time 0 to "
                    f"{time.min():g}, half the shortest other time."
                )
            response, self.gain = _survival_response(time, design.event, normalise_weights)
            design = replace(design, event=None, contrast=response[:, None])
        super().__init__(design, keeps_length=True)
        self.effect_unit, self.noise_unit, self.fixed_se = 1.0, 0.0, 1.0

    def permute(self, draws: Draws) -> Directions:
        vectors, compute_deviations = super().permute(draws).vectors, self.residual_variance.compute_deviations
        ratios = compute_deviations(vectors[0]) / float(compute_deviations(self.basis.T)[0])
        return Directions(vectors, ratios**_RESIDUAL_EXPONENT)

    def of_residuals(self) -> Projection:
        return _ResidualCorrelations(self)


class _ResidualCorrelations(ResidualProjection, Correlations):
    """The scorer of the wild bootstrap, which divides by the residual standard deviation too."""


def censoring_weights(time: Floats, event: Floats) -> Floats:
    """For events, 1 over the Kaplan–Meier chance of not being censored by then; 0 for censored samples."""
    _, place, uncensored = kaplan_meier(time, 1 - event)
    return event / np.maximum(uncensored[place], 1 / _LARGEST_WEIGHT)


def _survival_response(time: Floats, event: Floats, normalise_weights: bool) -> tuple[Floats, float]:
    """CARS's weighted log times, negated so that a positive score means higher hazard, and their `gain`."""
    if np.ptp(time[event > 0]) == 0:
        raise InputError("CARS needs events at two or more different times.")
    weights, logs = censoring_weights(time, event), np.log(np.where(event > 0, time, 1))
    total = weights.sum() if normalise_weights else len(time)
    centred = logs - weights @ logs / total
    response = (weights * centred).mean() - weights * centred
    return response, float(np.linalg.norm(response) * ((len(time) - 1) / (total * (weights @ centred**2))) ** 0.5)
