"""The risk-set family: Cox's score, with Breslow's rule for ties.

Take each stratum's samples in descending time order, so that every risk set is a prefix, and let u_k be
the k-th value minus the mean of those before it. Then r = Σ a_k·u_k and s² = Σ b_k·u_k², with weights that
no permutation changes. With K_j the size of event j's risk set, and j also its own place in the order:

    a_k = [k is an event] − #{j : j ≤ k ≤ K_j} / k        b_k = (k − 1)/k · Σ_{j : K_j ≥ k} 1/K_j
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, row_dots
from gpuscore._util.errors import InputError
from gpuscore._util.rounding import CARRY, LONGEST_PLAIN_SUM, sum_error
from gpuscore.model.cox import SAME_TIME
from gpuscore.model.design import Design, Draws
from gpuscore.statistics.base import Estimates, RunningSums, Statistic
from gpuscore.statistics.projection import Projection


class RiskSet(Statistic):
    cost = 5

    def __init__(self, design: Design, ranks: bool = False) -> None:
        super().__init__(design, ranks)
        assert design.event is not None
        order = np.lexsort((-design.y, design.blocks))
        strata = np.split(order, np.cumsum(np.bincount(design.blocks))[:-1])
        weights = [_stratum_weights(design.y[members], design.event[members]) for members in strata]
        #: The samples in the order of the steps. Those censored before the first event take no step.
        self.order = np.concatenate([members[: len(part)] for members, part in zip(strata, weights, strict=True)])
        self.weights = np.concatenate(weights)
        if not self.weights[:, 0].any():
            raise InputError(
                "The design has a single labelling: at no event is another sample at risk that lasts longer or "
                "is censored. Check that the times vary (within the blocks, if there are any)."
            )
        sizes = np.array([np.linalg.norm(self.weights[:, 0]), float(self.weights[:, 1].max()) ** 0.5])
        # With carries, a sum errs as one of CARRY terms does, and by Hardy's inequality the means add twice that.
        carries = design.units > LONGEST_PLAIN_SUM
        error = 2 * sum_error(2 * CARRY if carries else design.units, np.float32)
        self.running_sums = RunningSums(self.weights, error * sizes, carries)

    def numerator(self) -> Projection:
        """r alone, which is linear in the profile: its product with the martingale residuals."""
        assert self.design.follow_up is not None
        direction = self.design.follow_up.martingale_residuals()
        if self.design.weights is not None:  # The profiles are orthogonal to the weighted nuisance terms.
            direction = self.design.nuisance.remove(direction[None])[0]
        numerator = Projection(replace(self.design, event=None, contrast=direction[:, None]))
        return numerator.changed(effect_unit=numerator.length, noise_unit=0.0)

    def _strata(self) -> list[tuple[int, int]]:
        return list(pairwise([*np.flatnonzero(self.weights[:, 2] == 1).tolist(), len(self.order)]))

    def observe(self, profiles: Array) -> Estimates:
        effect, se = self._sums(profiles.take(move(self.order, namespace(profiles)), axis=1))
        return Estimates(effect, se, row_dots(profiles, profiles) ** 0.5, effect[:, None])

    def permute(self, draws: Draws) -> Ints:
        """Permutations × steps: the sample that each step visits."""
        holder = np.empty(draws.rows.shape, dtype=np.int32)
        np.put_along_axis(holder, draws.rows, np.arange(self.design.units, dtype=np.int32), axis=1)
        return holder.take(self.order, axis=1)

    def scores(self, profiles: Floats, offsets: Floats, responses: Ints) -> Floats:
        sums = (self._sums(profiles[:, visits]) for visits in responses)
        return np.column_stack([effect / (se + offsets) for effect, se in sums])

    def _sums(self, ordered: Array) -> tuple[Array, Array]:
        xp = namespace(ordered)
        a, b, share = move(np.ascontiguousarray(self.weights.T), xp)
        steps = xp.zeros(ordered.shape)
        for start, stop in self._strata():
            means = xp.cumsum(ordered[:, start : stop - 1], axis=1) * share[start : stop - 1]
            steps[:, start + 1 : stop] = ordered[:, start + 1 : stop] - means
        variance = (steps * steps) @ b
        # A profile that is constant on every risk set has r = s = 0, not two rounding errors.
        varies = variance > 1e-26 * row_dots(ordered, ordered)
        return (steps @ a) * varies, xp.sqrt(variance) * varies


def kaplan_meier(time: Floats, event: Floats) -> tuple[Floats, Ints, Floats]:
    """The distinct times, each sample's place among them, and the estimated chance of no event up to each."""
    times, place, counts = np.unique(time, return_inverse=True, return_counts=True)
    return times, place, np.cumprod(1 - np.bincount(place, event) / np.cumsum(counts[::-1])[::-1])


def _stratum_weights(times: Floats, events: Floats) -> Floats:
    """a_k, b_k and 1/k for times in descending order."""
    places = np.flatnonzero(events) + 1
    at_risk = np.searchsorted(-times, -times[places - 1] + SAME_TIME, side="right")
    k = np.arange(1, at_risk.max(initial=0) + 1)
    spanning = np.searchsorted(places, k, side="right") - np.searchsorted(at_risk, k)
    hazard = np.cumsum(1 / at_risk[::-1])[::-1][np.searchsorted(at_risk, k)]
    return np.column_stack([events[: len(k)] - spanning / k, (k - 1) / k * hazard, 1 / k])
