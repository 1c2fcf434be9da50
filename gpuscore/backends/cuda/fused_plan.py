"""How a job is cut into the streams and launches of `kernels/fused_walk.cu`."""

from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Ints, round_up, to_host
from gpuscore._util.jit import jit
from gpuscore.backends.base import Job
from gpuscore.backends.cuda.device import Device
from gpuscore.backends.cuda.permuter import SLICE
from gpuscore.backends.cuda.tensor_cores import MAX_COLUMN_COUNT, KernelShape

#: The stream length without a tree. A stream's setup takes about as long as `_STREAM_OVERHEAD` nodes.
_STREAM_LENGTH, _STREAM_OVERHEAD = 256, 16
#: Multiply-adds per launch, so that one takes well under a second on any card.
_LAUNCH_WORK = 2**42
#: A key is the bits of a float16.
KEYS_PER_OCTAVE = 1024
_MIN_KEY_COUNT, _MAX_KEY_COUNT = 8 * KEYS_PER_OCTAVE, 20 * KEYS_PER_OCTAVE


def choose_walk_shape(sample_count: int) -> KernelShape:
    """The most permutations per warp, and then the most warps, that need no register spill."""
    step_count = -(-sample_count // 16)
    return KernelShape(step_count, *((2, 512) if step_count <= 3 else (2, 256) if step_count <= 8 else (1, 256)))


class FusedPlan(NamedTuple):
    shape: KernelShape
    #: Permutations per launch.
    width: int
    #: Stream i takes the positions `ancestors[i]`, left-padded with −1, and then the layout's i-th `stream_length`.
    stream_length: int
    ancestors: Ints
    #: Shared memory: the counts of so many keys, and so many bytes of stacks.
    key_count: int
    stack_bytes: int


def plan_fused_walk(job: Job, device: Device, memory: int) -> FusedPlan | None:
    """Return None where the fused kernel does not apply, does not fit in `memory` bytes, or would be slower."""
    layout, (node_count, sample_count) = job.grouping.layout, job.profiles.shape
    is_plain = job.statistic.planes == 1 and job.least_effects is None and not len(layout.sets)
    if not (job.tally_only and is_plain and device.has_tensor_cores and sample_count <= MAX_COLUMN_COUNT):
        return None
    shape, has_tree = choose_walk_shape(sample_count), node_count > job.grouping.genes
    stack_bytes = (int(layout.levels.max()) + 2) * shape.thread_count * 4 * shape.tile_count if has_tree else 0
    key_count = min((device.shared_bytes - stack_bytes) // 16 * 4, _MAX_KEY_COUNT)
    permutation_bytes = 48 * sample_count + 4 * job.grouping.is_ranked * (node_count // _STREAM_LENGTH + 4)
    max_width = min(
        _LAUNCH_WORK // (node_count * (sample_count + 64)),
        2**31 * device.multiprocessors // node_count,  # A block's counts have 32 bits.
        memory // 4 // permutation_bytes,
        2**15,
    )
    width = round_up(-(-job.permutations // -(-job.permutations // max(max_width, 1))), shape.block_rows)
    if key_count < _MIN_KEY_COUNT or max_width < SLICE:
        return None
    stream_length, ancestors = _STREAM_LENGTH, np.zeros((_count_streams(node_count, _STREAM_LENGTH), 0), np.int32)
    if has_tree:
        extents = to_host(layout.extents)
        stream_length = _choose_stream_length(extents, width // shape.block_rows, device.multiprocessors)
        # Streams repeat their ancestors, which in a very deep tree costs more than the tiles' memory traffic.
        if (height := _find_ancestors(extents, stream_length, ancestors)) > max(2 * stream_length, _STREAM_LENGTH):
            return None
        ancestors = np.full((_count_streams(node_count, stream_length), round_up(height, 2)), -1, dtype=np.int32)
        _find_ancestors(extents, stream_length, ancestors)
    slot_count = len(ancestors) * (stream_length + ancestors.shape[1])
    if slot_count * (64 * shape.step_count + 32) > 2 * memory // 3:
        return None
    return FusedPlan(shape, width, stream_length, ancestors, key_count, stack_bytes)


def _count_streams(node_count: int, stream_length: int) -> int:
    return round_up(node_count, 4 * stream_length) // stream_length


def _choose_stream_length(extents: Ints, slice_count: int, block_count: int) -> int:
    """Long streams repeat fewer ancestors, and short ones balance the blocks."""
    height = _find_ancestors(extents, len(extents) // 64 + 1, np.empty((0, 0), dtype=np.int32))
    group_counts = np.arange(1, block_count + 1)
    lengths = 2 * -(-len(extents) // (8 * group_counts))
    costs = -(-group_counts * slice_count // block_count) * (lengths + height + _STREAM_OVERHEAD)
    return int(lengths[costs.argmin()])


@jit
def _find_ancestors(extents: Ints, stream_length: int, table: Ints) -> int:
    """Write the ancestors of each stream's first node, root first, at the end of its row of `table`, if that has
    columns. Return the largest number of them."""
    path, depth, max_depth, position = np.empty(len(extents), np.int32), 0, 0, 0
    for stream in range((len(extents) - 1) // stream_length + 1):
        start = stream * stream_length
        while depth and path[depth - 1] + extents[path[depth - 1]] <= start:
            depth -= 1
        while position < start:
            if position + extents[position] > start:
                path[depth], depth, position = position, depth + 1, position + 1
            else:
                position += extents[position]
        for level in range(min(depth, table.shape[1])):
            table[stream, table.shape[1] - depth + level] = path[level]
        max_depth = max(max_depth, depth)
    return max_depth
