"""The plan that lets runs of the layout be walked in parallel. `kernels/chains.cu` explains it."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Ints, to_host
from gpuscore._util.jit import jit
from gpuscore.model.grouping import Grouping

RUN = 256


class Chains(NamedTuple):
    #: Chain c holds the positions `nodes[starts[c] : starts[c + 1]]`, and lies below `parents[c]`, or −1.
    starts: Ints
    nodes: Ints
    parents: Ints
    #: Runs × levels: the chain whose best score starts the run's stack at that level, or −1.
    of_run: Ints


def plan_chains(grouping: Grouping) -> Chains:
    layout = grouping.layout
    levels, extents = to_host(layout.levels), to_host(layout.extents)
    of_run = np.full((-(-len(layout.nodes) // RUN), levels.max() + 1), -1, dtype=np.int32)
    if len(layout.sets):
        each = np.arange(len(layout.nodes) - grouping.genes + 1, dtype=np.int32)
        return Chains(each, each[:-1], np.full(len(each) - 1, -1, dtype=np.int32), of_run)
    starts, nodes, parents = np.empty((3, len(layout.nodes) + 1), dtype=np.int32)
    chains, members = _plan(levels, extents, starts, nodes, parents, of_run)
    return Chains(starts[: chains + 1], nodes[:members], parents[:chains], of_run)


@jit
def _plan(levels: Ints, extents: Ints, starts: Ints, nodes: Ints, parents: Ints, of_run: Ints) -> tuple[int, int]:
    writer = np.full(of_run.shape[1] + 1, -1, np.int32)  # The chain that last wrote each level of the stack.
    chains = members = 0
    for here in range(len(levels)):
        run, level = here // RUN, levels[here]
        if here % RUN == 0:
            for lower in range(level + 1):
                of_run[run, lower] = writer[lower]
        if (here + extents[here] - 1) // RUN == run:
            continue
        if not members or nodes[members - 1] // RUN != run or levels[nodes[members - 1]] != level:
            starts[chains], parents[chains] = members, writer[level]
            chains += 1
        writer[max(level, 1)] = writer[max(level, 1) + 1] = chains - 1
        nodes[members] = here
        members += 1
    starts[chains] = members
    return chains, members
