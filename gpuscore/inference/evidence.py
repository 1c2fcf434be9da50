"""Winners, and how far each may raise the scores of its genes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, move, namespace, reciprocal, row_dots
from gpuscore.backends.base import Backend
from gpuscore.backends.observed import Scored, measure
from gpuscore.inference.cohesion import lifts
from gpuscore.model.grouping import Grouping, Sums


class Evidence(NamedTuple):
    """The arrays are where the scores were."""

    #: By gene: its winner, that winner's row in the arrays below, and h.
    winner: Array
    winner_row: Array
    evidence: Array
    #: By winner, in node order.
    nodes: Array
    owned: Array
    own_score: Array
    support: Array

    def signed_support(self, scores: Array) -> Array:
        """By gene: its winner's support, or its own score if that is stronger. It speaks of the average around it."""
        xp = namespace(scores)
        own, lent = scores[: len(self.winner)], (self.support * xp.sign(scores[self.nodes]))[self.winner_row]
        return xp.where(abs(own) > abs(lent), own, lent)


def weigh_evidence(scored: Scored, s0_of: Callable[[Array], Array], grouping: Grouping, backend: Backend) -> Evidence:
    (measured, scores, _), means, genes = scored, scored.measured.means, grouping.genes
    xp = namespace(scores)
    winner = grouping.winners(scores[:, None])[:, 0]
    sorted_winners, sorted_genes = xp.divmod(xp.sort(winner.astype(np.int64) * genes + xp.arange(genes)), genes)
    is_first = xp.diff(sorted_winners, prepend=-1) > 0
    nodes, owned = sorted_winners[is_first], xp.diff(xp.flatnonzero(is_first), append=genes)
    row, sorted_rows = xp.empty(genes, dtype=int), xp.cumsum(is_first) - 1
    row[sorted_genes] = sorted_rows
    own_score, projections, sizes = scores[nodes], measured.projections[nodes], move(grouping.sizes, xp)[nodes]
    owned_projections = projections.copy()
    if len(partial := xp.flatnonzero(owned < sizes)):
        is_member, edges = (owned < sizes)[sorted_rows], xp.arange(len(partial) + 1)
        starts = xp.concatenate([edges[:1], xp.cumsum(owned[partial])])
        sums = Sums(edges[:-1], starts, sorted_genes[is_member], 1 / owned[sorted_rows[is_member]], edges)
        backend.add_rows(sums, means, owned_means := backend.xp.empty((len(partial), means.shape[1])))
        part = measure(owned_means, measured.statistic, backend, genes=0, xp=xp)
        own_score[partial], owned_projections[partial] = part.scored(s0_of(owned[partial])).scores, part.projections
    support = xp.minimum(
        abs(scores[nodes]), xp.maximum(_cosines(projections, owned_projections) * abs(own_score), 0) / tuning.OWN_SHARE
    )
    lift = lifts(nodes, measured, grouping, backend)
    alone = abs(scores[:genes])
    raised = xp.minimum(support[row], lift[row] * _cosines(projections[row], measured.projections[:genes]) * alone)
    return Evidence(winner, row, xp.maximum(alone, raised), nodes, owned, own_score, support)


def _cosines(left: Array, right: Array) -> Array:
    """In one dimension, the product of the signs."""
    xp = namespace(left)
    if left.shape[1] == 1:
        return xp.sign(left[:, 0]) * xp.sign(right[:, 0])
    return row_dots(left, right) * reciprocal(xp.sqrt(row_dots(left, left)) * xp.sqrt(row_dots(right, right)))
