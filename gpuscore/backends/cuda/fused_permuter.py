"""The tally of a one-dimensional projection on tensor cores. `kernels/fused_walk.cu` explains the layout."""

from dataclasses import replace

import numpy as np

from gpuscore._util.arrays import Array, Ints, move, round_up, spans
from gpuscore._util.rounding import TENSOR_CORE_ERROR_FACTOR
from gpuscore.backends.base import Backend, Job, Permuter, Tally
from gpuscore.backends.cuda.device import Device
from gpuscore.backends.cuda.fused_plan import KEYS_PER_OCTAVE, FusedPlan, plan_fused_walk
from gpuscore.backends.cuda.kernel_choice import choose_fused_kernel, time_warm_call
from gpuscore.backends.cuda.permuter import Batch, DevicePermuter, TiledPermuter
from gpuscore.backends.self_check import verify_permuter
from gpuscore.backends.single_precision import GRID_SHIFT
from gpuscore.model.design import Draws

#: A job of fewer nodes × permutations takes milliseconds in tiles, and does not repay compiling a kernel.
MIN_FUSED_SCORES = 2**28
#: Scores are scaled by a power of two so that the counts in shared memory end in the octave above this key (2⁹).
_WINDOW_END_KEY = 24 * KEYS_PER_OCTAVE


def make_device_permuter(job: Job, backend: Backend, device: Device) -> DevicePermuter:
    """The fused kernel where it suits the job and the card, and otherwise the tiled ones."""
    is_large = len(job.norms) * job.permutations >= MIN_FUSED_SCORES
    if not is_large or (plan := plan_fused_walk(job, device, backend.memory)) is None:
        return TiledPermuter(job, backend, device)

    def time_kernels() -> tuple[float, float]:
        fused_seconds = _time_permutation(FusedPermuter(job, backend, device, plan), device)
        return fused_seconds, _time_permutation(TiledPermuter(job, backend, device), device)

    sample_count = 16 * plan.shape.step_count
    name = f"fused_walk of {'a tree' if plan.stack_bytes else 'genes'}, {sample_count} samples"
    if choose_fused_kernel(device, name, lambda: _verify_kernel(backend, device, sample_count), time_kernels):
        backend.kernels.add("fused_walk")
        return FusedPermuter(job, backend, device, plan)
    return TiledPermuter(job, backend, device)


def _verify_kernel(backend: Backend, device: Device, sample_count: int) -> bool:
    host_backend = Backend(backend.workers, None)

    def make_permuter(job: Job) -> FusedPermuter:
        plan = plan_fused_walk(replace(job, tally_only=True), device, host_backend.memory)
        assert plan is not None
        return FusedPermuter(job, host_backend, device, plan)

    return verify_permuter(make_permuter, host_backend, sample_count)


def _time_permutation(permuter: Permuter, device: Device) -> float:
    """The seconds per permutation in one batch."""
    count, units = min(permuter.width, permuter.job.permutations), np.arange(permuter.job.profiles.shape[1])
    batch = permuter.prepare(Draws(np.random.default_rng(0).permuted(np.tile(units, (count, 1)), axis=1), flips=False))
    return time_warm_call(device, lambda: permuter.tally(batch)) / count


class FusedPermuter(DevicePermuter):
    """Tallies without storing any score, so it has no `scores` or `winning`."""

    def __init__(self, job: Job, backend: Backend, device: Device, plan: FusedPlan) -> None:
        super().__init__(job, backend, device)
        cp, gene_count = device.cp, job.grouping.genes
        self.width, self._plan = plan.width, plan
        self.margin *= TENSOR_CORE_ERROR_FACTOR
        self._constants = plan.shape.get_constants(has_tree=plan.stack_bytes > 0)
        # Scores are computed times `_score_unit`, a power of two that puts them within the range of float16.
        octaves = _WINDOW_END_KEY // KEYS_PER_OCTAVE - 15 + 127 - self.window_end // KEYS_PER_OCTAVE
        self._score_unit = 2.0 ** min(octaves, 24)
        end_key = _WINDOW_END_KEY + self.window_end % KEYS_PER_OCTAVE
        self._window = {"first_key": end_key - plan.key_count, "key_count": plan.key_count}
        self._key_bins = move(self._map_keys_to_bins(), cp)

        positions = self._order_positions()
        is_padding = (positions < 0) | (positions >= len(self.nodes))
        self._slot_steps = self.steps.take(positions * ~is_padding, axis=0)
        self._profiles = self._allocate_fragments(len(positions) + 8)
        for span in spans(len(positions), round_up(backend.memory // (256 * job.profiles.shape[1]) + 1, 8)):
            rows = self.unit_rows(cp.ascontiguousarray(self._slot_steps[span, 0]))
            self._split_rows(move(rows, cp), self._profiles[span])
        nodes, (ease, thresholds) = self._slot_steps[:, 0], self._slot_steps.view(np.float32).T[2:]
        nodes[...] = cp.where(is_padding, gene_count, nodes)
        ease[...] = cp.where(is_padding, 1e30, ease)
        thresholds[...] = cp.where(nodes < gene_count, thresholds * self._score_unit, np.inf)

    def _map_keys_to_bins(self) -> Ints:
        """A key stands for the largest score that is truncated to it. The largest finite key takes all above it."""
        limits = np.arange(1, 0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32) / np.float32(
            self._score_unit
        )
        bins = ((limits.view(np.int32) - 1) >> GRID_SHIFT).clip(self.low_bin, self.high_bin) - self.low_bin
        bins[0], bins[-1] = 0, self.high_bin - self.low_bin
        return np.pad(np.append(bins, bins[-1]), (0, 0x7FFF - len(bins)))  # Infinity, and then the NaNs.

    def _order_positions(self) -> Array:
        """The position in the layout of each row of [group][pair][stream][2]."""
        cp, ancestors = self.device.cp, self._plan.ancestors
        own = cp.arange(len(ancestors) * self._plan.stream_length, dtype=np.int32).reshape(len(ancestors), -1)
        streams = cp.concatenate([move(ancestors, cp), own], axis=1) if ancestors.size else own
        return streams.reshape(len(streams) // 4, 4, -1, 2).transpose(0, 2, 1, 3).ravel()

    def _allocate_fragments(self, row_count: int) -> Array:
        return self.device.cp.empty((row_count, 32 * self._plan.shape.step_count), dtype=np.float16)

    def _split_rows(self, rows: Array, fragments: Array) -> None:
        row_count, width = rows.shape
        arguments = {"rows": rows, "row_count": row_count, "width": width, "fragments": fragments}
        self.device.launch_threads("split_rows", fragments.size // 8, self._constants, **arguments)

    def count_batch(self, batch: Batch, tally: Tally) -> None:
        device, cp, plan, is_ranked = self.device, self.device.cp, self._plan, self.job.grouping.is_ranked
        vectors, scales = self.upload_responses(batch)
        self._split_rows(vectors, responses := self._allocate_fragments(batch.width))
        scales /= self._score_unit
        scales[batch.size :] = np.nan
        stream_count = len(plan.ancestors)
        maxima = cp.zeros((stream_count, batch.width), dtype=np.int32) if is_ranked else tally.maxima
        arguments = {
            "responses": responses,
            "scales": scales,
            "permutation_count": batch.size,
            "profiles": self._profiles,
            "steps": self._slot_steps,
            "group_count": stream_count // 4,
            "pair_count": len(self._slot_steps) // (2 * stream_count),
            "spread": self.spread / self._score_unit,
            "margin": self.margin,
            "gene_count": self.job.grouping.genes,
            "maxima": maxima,
            "maxima_stride": batch.width * is_ranked,
        }
        item_count, thread_count = stream_count // 4 * -(-batch.size // plan.shape.block_rows), plan.shape.thread_count
        device.launch(
            "fused_walk",
            (min(item_count, device.multiprocessors),),
            thread_count,
            self._constants,
            4 * plan.key_count + plan.stack_bytes,
            key_bins=self._key_bins,
            histogram=tally.histogram,
            exceedances=tally.exceedances,
            **self._window,
            **arguments,
        )
        if is_ranked:
            device.launch_threads(
                "maxima_before", batch.width, maxima=maxima, runs=stream_count, width=batch.width, carried=tally.maxima
            )
            device.launch(
                "fused_misses", (item_count,), thread_count, self._constants, misses=tally.misses, **arguments
            )
        tally.maxima.view(np.float32)[...] /= self._score_unit
