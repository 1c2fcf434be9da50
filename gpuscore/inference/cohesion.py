"""How far a cluster may lift its genes: less, if the response alone holds it together.

Genes that change independently of each other still cluster, through the response. The null genes that lean the
same way by chance then join them, and no permutation repeats that choice.
"""

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Floats, Ints, move, namespace, reciprocal, row_dots, take_to_host
from gpuscore.backends.base import Backend
from gpuscore.backends.observed import Measured
from gpuscore.model.design import Design
from gpuscore.model.grouping import Grouping
from gpuscore.model.tree import TreeNodes
from gpuscore.statistics.choice import linear_part


def lifts(nodes: Array, measured: Measured, grouping: Grouping, backend: Backend) -> Array:
    """The factor by which each of these winners may raise its genes' own scores."""
    xp, design, is_tree = namespace(nodes), measured.statistic.design, isinstance(grouping, TreeNodes)
    sizes = move(grouping.sizes, xp)[nodes]
    gains = xp.full(len(nodes), design.dof / (design.dof + tuning.LIFT_DOF))
    # Neighbours on the genome were not picked from all genes.
    if (
        not grouping.by_place
        if isinstance(grouping, TreeNodes)
        else _were_learned(measured.means, design, grouping, backend)
    ):
        merges = xp.flatnonzero(sizes > 1)
        cohesion = tuning.TREE_COHESION if is_tree else tuning.LEARNED_COHESION
        by_chance = cohesion / (sizes[merges] * float(design.dof)) ** 0.5
        squares = move(_residual_squares(measured, backend), xp)
        gains[merges] *= (_correlations(nodes[merges], squares, grouping, backend) / by_chance - 1).clip(0, 1)
    return 1 + gains


def _were_learned(means: Array, design: Design, grouping: Grouping, backend: Backend) -> bool:
    """Whether the sets come from clustering this matrix: nearly all then fit their members better than other genes.

    A set that was chosen beforehand, such as a pathway, need not be correlated, and took in no gene by chance.
    """

    def some(items: Ints, most: int) -> Ints:
        return items[:: -(-len(items) // most)]

    def unit_rows(genes: Ints) -> Floats:
        rows = design.nuisance.remove(take_to_host(means, genes))
        return rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))

    sets, fits = some(np.arange(grouping.genes, len(grouping.sizes)), 40), []
    others = unit_rows(some(np.arange(grouping.genes), 500))
    for node in sets:
        members = unit_rows(some(grouping.members(node), 100))
        total = members.sum(axis=0)
        rest = total - members
        by_gene = row_dots(members, rest) * reciprocal(np.linalg.norm(rest, axis=1))
        fits.append((others @ total < np.median(by_gene) * np.linalg.norm(total)).mean())
    return len(sets) >= 5 and bool(np.quantile(fits, 0.25) > tuning.LEARNED_FIT)


def _residual_squares(measured: Measured, backend: Backend) -> Array:
    """Of every node's mean, on the whole design."""
    if measured.statistic.is_linear:
        return (measured.norms**2 - row_dots(measured.projections, measured.projections)).clip(0, None)
    design, means = measured.statistic.design, measured.means
    directions = move(linear_part(design).basis, backend.xp)

    def measure(span: slice) -> Array:
        rows = design.residuals(means[span])
        projections = rows @ directions
        return (row_dots(rows, rows) - row_dots(projections, projections)).clip(0, None)

    return backend.xp.concatenate(backend.by_rows(measure, *means.shape))


def _correlations(nodes: Array, residual_squares: Array, grouping: Grouping, backend: Backend) -> Array:
    """The mean over each cluster's pairs of genes, weighted by their standard deviations."""
    xp = namespace(nodes)
    by_gene, averages = residual_squares[: grouping.genes], xp.empty((len(grouping.sizes), 2))
    averages[: grouping.genes] = xp.stack([by_gene, by_gene**0.5], axis=1)
    for step in grouping.mean_steps():
        backend.add_rows(step, averages, averages)
    sizes, (squares, lengths) = move(grouping.sizes, xp)[nodes], averages[nodes].T
    return (sizes * residual_squares[nodes] - squares) * reciprocal(sizes * lengths**2 - squares)
