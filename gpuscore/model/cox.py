"""Cox's model with Breslow's rule for ties, fitted by Newton's method for many last columns at once."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Bools, Floats, Ints, reciprocal, row_dots
from gpuscore._util.jit import inline, summing

#: Times this close are tied.
SAME_TIME = 1e-8
#: The fits that one pass of the loops advances together.
_LANES = 64
#: Keeps a covariate finite where its own estimate is not, as for a level without events. It moves nothing else.
_RIDGE = 1e-7
_MOST_ROUNDS, _BOLD_ROUNDS = 80, 8
#: Beyond this, a log hazard is no longer followed.
_FURTHEST = 60.0


class FollowUp(NamedTuple):
    """Arrays go by stratum, and then by descending time, so that every risk set is a stratum's prefix."""

    order: Ints
    event: Floats
    #: Where a stratum begins; and at the last sample of each time, the events at that time.
    begins: Bools
    deaths: Floats
    #: Samples × covariates: centred within strata, orthogonal, with a mean square of 1.
    covariates: Floats
    #: Those of the fit to the covariates alone.
    coefficients: Floats

    @classmethod
    def of(cls, time: Floats, event: Floats, strata: Ints, covariates: Floats) -> "FollowUp":
        """`covariates` has orthonormal columns."""
        order = np.lexsort((-time, strata))
        begins = np.diff(strata[order], prepend=-1) != 0
        ends = np.append(begins[1:] | (np.diff(time[order]) < -SAME_TIME), True)
        deaths = np.zeros(len(time))
        deaths[ends] = np.diff(np.cumsum(event[order])[ends], prepend=0)
        columns = np.ascontiguousarray(covariates[order] * len(time) ** 0.5)
        whole = cls(order, event[order], begins, deaths, columns, np.zeros(columns.shape[1]))
        if not columns.shape[1]:
            return whole
        others = whole._replace(covariates=columns[:, :-1].copy(), coefficients=whole.coefficients[:-1])
        return whole._replace(coefficients=others._fit(columns[:, -1:].T, _RIDGE)[0][0])

    def martingale_residuals(self) -> Floats:
        """Each sample's events less those expected from its covariates, in the samples' own order."""
        risks, residuals = np.exp(self.covariates @ self.coefficients), np.empty(len(self.order))
        for part in np.split(np.arange(len(risks)), np.flatnonzero(self.begins)[1:]):
            hazards = np.cumsum((self.deaths[part] / np.cumsum(risks[part]))[::-1])[::-1]
            residuals[self.order[part]] = self.event[part] - risks[part] * hazards
        return residuals

    def log_hazard_ratios(self, genes: Floats) -> Floats:
        """Each gene's coefficient beside the covariates, and its standard error. NaN where the fit diverges.

        A sample whose value is NaN is left out of that gene's fit.
        """
        rows, starts = genes[:, self.order], np.flatnonzero(self.begins)
        sizes, is_missing = np.diff(starts, append=len(self.order)), np.isnan(rows)
        if is_missing.any():  # The centring below shifts no coefficient of the gene, whatever stands in for them.
            rows = np.where(is_missing, np.nanmean(rows, axis=1, keepdims=True), rows)
        rows -= np.repeat(np.add.reduceat(rows, starts, axis=1) / sizes, sizes, axis=1)
        rows -= rows @ self.covariates @ self.covariates.T / len(self.order)
        factors = reciprocal(np.sqrt(row_dots(rows, rows) / len(self.order)))
        coefficients, se = self._fit(np.where(is_missing, np.nan, rows * factors[:, None]), 0.0)
        # A fit can also come to rest far out, where the likelihood is flat.
        return np.where(se < 100, [coefficients[:, -1] * factors, se * factors], np.nan)

    def _fit(self, rows: Floats, ridge: float) -> tuple[Floats, Floats]:
        """Rows × coefficients, the row's own last; and its standard error if the fit has settled."""
        coefficients, se = np.tile(np.append(self.coefficients, 0), (len(rows), 1)), np.full(len(rows), np.nan)
        active = np.arange(len(rows))
        for turn in range(_MOST_ROUNDS):
            steps, errors, reach = np.empty_like(coefficients[active]), *np.empty((2, len(active)))
            _newton_steps(self, rows, active, coefficients, ridge, steps, errors, reach)
            # A step that moves no log hazard by more than `reach` is sure to rise if it is damped so.
            damping = (
                np.minimum(1, 3 / reach.clip(1e-9))
                if turn < _BOLD_ROUNDS
                else np.log1p(2 * reach) / (2 * reach + 1e-300)
            )
            usable, settled = np.isfinite(reach), reach < 1e-5
            coefficients[active[usable]] += (steps * damping[:, None])[usable]
            se[active[settled]] = errors[settled]
            if not len(active := active[usable & ~settled]):
                break
        return coefficients, se


@inline
def _exp(x: float) -> float:
    """Within 1e-12, by arithmetic alone, so that a loop over it is vectorised."""
    x = min(max(x, -_FURTHEST), _FURTHEST) / 512
    y = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x / 362880)))
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * y))))
    for _ in range(9):
        y *= y
    return y


@summing
def _newton_steps(
    data: FollowUp,
    rows: Floats,
    active: Ints,
    coefficients: Floats,
    ridge: float,
    steps: Floats,
    se: Floats,
    reach: Floats,
) -> None:
    """One step for each active row, with the most that it moves a log hazard, which is NaN if the fit is lost.

    With w the risks, H the cumulative hazard and m the risk set's mean of the columns z, the gradient is
    Σ (event − w·H)·z and the information Σ w·H·z·zᵀ − Σ deaths·m·mᵀ. The last axis of each array is the fits.
    """
    samples, width = len(data.event), coefficients.shape[1]
    z, risks, shares = np.empty((samples, width, _LANES)), np.empty((samples, _LANES)), np.empty((samples, _LANES))
    beta, sums, gradient = np.empty((width, _LANES)), np.empty((width, _LANES)), np.empty((width, _LANES))
    information = np.empty((width, width, _LANES))
    total, work, largest, moved = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    observed, deaths = np.empty((samples, _LANES)), np.empty(_LANES)
    for i in range(samples):
        for k in range(width - 1):
            z[i, k] = data.covariates[i, k]
    for first in range(0, len(active), _LANES):
        for lane in range(_LANES):
            row = active[min(first + lane, len(active) - 1)]
            for i in range(samples):
                is_observed = rows[row, i] == rows[row, i]
                z[i, width - 1, lane], observed[i, lane] = rows[row, i] if is_observed else 0.0, is_observed
            for k in range(width):
                beta[k, lane] = coefficients[row, k]
        information[:], gradient[:], largest[:], moved[:], deaths[:] = 0, 0, 0, 0, 0
        for k in range(width):
            information[k, k] = _RIDGE if k < width - 1 else ridge
            _add_product(gradient[k], -1.0, information[k, k], beta[k])
        for i in range(samples):
            if data.begins[i]:
                total[:], sums[:] = 0, 0
            _combine(work, beta, z[i], largest)
            for lane in range(_LANES):
                risks[i, lane] = _exp(work[lane]) * observed[i, lane]
                total[lane] += risks[i, lane]
                deaths[lane] += data.event[i] * observed[i, lane]
                shares[i, lane] = (data.deaths[i] > 0) * deaths[lane] / max(total[lane], 1e-300)
            for k in range(width):
                _add_product(sums[k], 1.0, risks[i], z[i, k])
            if data.deaths[i]:
                for lane in range(_LANES):
                    work[lane], deaths[lane] = -shares[i, lane] / max(total[lane], 1e-300), 0
                _add_outer(information, work, sums)
        total[:] = 0
        for i in range(samples - 1, -1, -1):
            for lane in range(_LANES):
                total[lane] += shares[i, lane]
                work[lane] = risks[i, lane] * total[lane]
            for k in range(width):
                for lane in range(_LANES):
                    gradient[k, lane] += (data.event[i] * observed[i, lane] - work[lane]) * z[i, k, lane]
            _add_outer(information, work, z[i])
            if data.begins[i]:
                total[:] = 0
        _solve(information, gradient, work)
        for i in range(samples):
            _combine(work, gradient, z[i], moved)
        for lane in range(min(_LANES, len(active) - first)):
            left = information[width - 1, width - 1, lane]
            sound = left > 1e-11 and largest[lane] < _FURTHEST and np.isfinite(gradient[0, lane])
            se[first + lane], reach[first + lane] = left**-0.5, moved[lane] if sound else np.nan
            for k in range(width):
                steps[first + lane, k] = gradient[k, lane]


@inline
def _add_product(out: Floats, factor: float, left: Floats, right: Floats) -> None:
    for lane in range(_LANES):
        out[lane] += factor * left[lane] * right[lane]


@inline
def _combine(out: Floats, weights: Floats, columns: Floats, largest: Floats) -> None:
    out[:] = 0
    for k in range(len(weights)):
        for lane in range(_LANES):
            out[lane] += weights[k, lane] * columns[k, lane]
    for lane in range(_LANES):
        largest[lane] = max(largest[lane], abs(out[lane]))


@inline
def _add_outer(lower: Floats, weight: Floats, vector: Floats) -> None:
    for k in range(len(vector)):
        for j in range(k + 1):
            for lane in range(_LANES):
                lower[k, j, lane] += weight[lane] * vector[k, lane] * vector[j, lane]


@inline
def _solve(lower: Floats, vector: Floats, work: Floats) -> None:
    """Gaussian elimination of a symmetric matrix, in place. Its last pivot is 1 over the last unknown's variance."""
    width = len(vector)
    for pivot in range(width):
        for k in range(pivot + 1, width):
            for lane in range(_LANES):
                work[lane] = lower[k, pivot, lane] / lower[pivot, pivot, lane]
            _add_product(vector[k], -1.0, work, vector[pivot])
            for j in range(pivot + 1, k + 1):
                _add_product(lower[k, j], -1.0, work, lower[j, pivot])
    for pivot in range(width - 1, -1, -1):
        for k in range(pivot + 1, width):
            _add_product(vector[pivot], -1.0, lower[k, pivot], vector[k])
        for lane in range(_LANES):
            vector[pivot, lane] /= lower[pivot, pivot, lane]
