"""Batches of permutations on the device: a tile of nodes is scored and walked, and only the tally returns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, move, on_device, round_up, spans
from gpuscore.backends.base import Backend, Job, Tally
from gpuscore.backends.cuda.chains import RUN, Chains, plan_chains
from gpuscore.backends.cuda.device import WARP, Device
from gpuscore.backends.cuda.python_score import DeviceScore
from gpuscore.backends.single_precision import KEEP_SCORES, KEEP_WINNERS, TALLY, SinglePrecisionPermuter, grid_bin
from gpuscore.model.design import Draws

#: The permutations that one warp walks.
SLICE = 4 * WARP
#: As in `walk.cuh`: the bins in shared memory (12 octaves).
_WINDOW = 12288
_LARGEST_TILE = 2**31


class Batch(NamedTuple):
    size: int
    #: Padded to whole slices. For projections it is the draws, from which the device makes the responses.
    responses: Any

    @property
    def width(self) -> int:
        return round_up(self.size, SLICE)


class DevicePermuter(SinglePrecisionPermuter):
    """The node table, the responses and the tally's buffers, which the tiled and the fused kernels share."""

    def __init__(self, job: Job, backend: Backend, device: Device) -> None:
        cp = device.cp
        super().__init__(job, backend, cp)
        self.device, self._done = device, cp.cuda.Event(disable_timing=True)
        levels = move(job.grouping.layout.levels, cp)
        #: A `Step` per position of the layout.
        self.steps = cp.stack(
            [self.nodes, levels, self.ease.view(np.int32), self.gene_thresholds.view(np.int32)], axis=1
        )
        #: The bins in shared memory end here. Null scores are near 1, so at 16, or lower if the observed scores do.
        self.window_end = min(int(grid_bin(np.float32(16))), self.high_bin + 1)

    def prepare(self, draws: Draws) -> Batch:
        count = len(draws.rows)
        if count % SLICE:
            draws = draws._replace(rows=np.pad(draws.rows, ((0, -count % SLICE), (0, 0)), mode="edge"))
        if self.planes:
            return Batch(count, draws)
        return Batch(count, np.ascontiguousarray(np.moveaxis(self.job.statistic.permute(draws), 0, -1)))

    def upload_responses(self, batch: Batch) -> tuple[Array, Array]:
        """The responses as the scorer takes them, and their scales."""
        cp = self.device.cp
        if not self.planes:
            return move(batch.responses, cp), cp.ones(batch.width, dtype=np.float32)
        vectors, scale = self.job.statistic.permute(batch.responses._replace(rows=move(batch.responses.rows, cp)))
        return vectors.reshape(-1, vectors.shape[2]).astype(np.float32), scale.astype(np.float32)

    def allocate_tally(self, batch: Batch) -> Tally:
        zeros = self.device.cp.zeros
        histogram = zeros(self.high_bin - self.low_bin + 1, dtype=np.uint64)
        genes, is_ranked = self.job.grouping.genes, self.job.grouping.is_ranked
        return Tally(histogram, *(zeros(size, dtype=np.int32) for size in (genes, batch.width, genes * is_ranked)))

    def count_batch(self, batch: Batch, tally: Tally) -> None:
        """Add to every bin but the first, and write the bits of each permutation's maximum."""
        raise NotImplementedError

    def tally(self, batch: Batch) -> Tally:
        self.count_batch(batch, tally := self.allocate_tally(batch))
        histogram = tally.histogram.view(np.int64)
        histogram[0] = batch.size * self.job.grouping.genes - histogram[1:].sum()
        # Wait for the batch before this one, so that the queue stays short for the progress bar and for Ctrl-C.
        self._done.synchronize()
        self._done.record()
        return tally._replace(histogram=histogram, maxima=tally.maxima.view(np.float32)[: batch.size])


class TiledPermuter(DevicePermuter):
    """cuBLAS or a scoring kernel writes a tile of nodes × permutations, and a second kernel walks it."""

    def __init__(self, job: Job, backend: Backend, device: Device) -> None:
        super().__init__(job, backend, device)
        cp, layout, statistic = device.cp, job.grouping.layout, job.statistic
        chains = plan_chains(job.grouping)
        self._chain_positions = chains.nodes[chains.starts[:-1]]
        self._chains = Chains(*(move(part, cp) for part in chains))
        self._sets = {"set_starts": move(layout.set_starts, cp), "sets": move(layout.sets, cp)}
        self._window = max(self.window_end - self.low_bin - _WINDOW, 0)
        memory = backend.memory
        if statistic.source:
            self._python_score = DeviceScore(statistic.source, device)
            self._offsets = move(job.offsets, cp)[self.nodes]
        else:
            self._rows = self.unit_rows(self.nodes, WARP if statistic.running_sums else None)
            # The rows of a job on the host are uploaded once if they fit, and otherwise a tile at a time.
            if not on_device(self._rows) and self._rows.nbytes <= memory // 2:
                self._rows, memory = move(self._rows, cp), memory - self._rows.nbytes
        if sums := statistic.running_sums:
            self._weights = move(np.pad(sums.weights, ((0, 0), (0, 1))).astype(np.float32), cp)
        self._allocate(memory // 2)
        # `scores` and `winning` return a twelfth of the memory at most.
        self.preview_width = int(np.clip(memory // 12 // (4 * len(self.nodes)), 1, min(self.width, 256)))

    def _allocate(self, room: int) -> None:
        """The widest batch and the tallest tile that fit, halved until the allocation succeeds."""
        cp, job = self.device.cp, self.job
        units, planes, chains = job.profiles.shape[1], max(self.planes, 1), len(self._chain_positions)
        widest = min(
            2048 if len(self.nodes) > 2**17 else 8192,
            2**22 // (units * planes),
            round_up(job.permutations, SLICE),
        )
        while True:
            per_permutation = 8 * chains + 4 * planes * (RUN + 10 * units)
            self.width = max(min(widest, room // 2 // per_permutation) // SLICE, 1) * SLICE
            rows = min(room // 2, _LARGEST_TILE) // (4 * planes * self.width + 16 * units)
            self._height = min(max(rows // RUN, 1) * RUN, round_up(len(self.nodes), RUN))
            try:
                self._tile = cp.empty(self._height * planes * self.width, dtype=np.float32)
                self._chain_scores = cp.empty((2, chains * self.width), dtype=np.float32)
                return
            except MemoryError:
                if self.width == SLICE and self._height == RUN:
                    raise
                self._tile, room = None, room // 2

    def count_batch(self, batch: Batch, tally: Tally) -> None:
        for _ in self._tiles(batch, TALLY, tally):
            pass

    def scores(self, batch: Batch) -> Array:
        kept = self.device.cp.empty((batch.size, len(self.nodes)), dtype=np.float32)
        for span, tile in self._tiles(batch, KEEP_SCORES, self.allocate_tally(batch)):
            kept[:, span] = tile.T
        return kept

    def winning(self, batch: Batch) -> Array:
        genes, column = self.job.grouping.genes, 0
        kept = self.device.cp.empty((batch.size, genes), dtype=np.float32)
        for span, tile in self._tiles(batch, KEEP_WINNERS, self.allocate_tally(batch)):
            rows = tile[self.device.cp.flatnonzero(self.nodes[span] < genes)]
            kept[:, column : column + len(rows)] = rows.T
            column += len(rows)
        return kept

    def _tiles(self, batch: Batch, mode: int, tally: Tally) -> Iterator[tuple[slice, Array]]:
        """Scores and walks each tile in turn, and yields its nodes × permutations."""
        device, chains, width = self.device, self._chains, batch.width
        (responses, scales), quads, columns = self.upload_responses(batch), width // 4, max(self.planes, 1) * width
        own, best = self._chain_scores
        plain = mode == TALLY and self.planes <= 1 and not self.least_effects.size and not self._sets["sets"].size
        walk, block = ("walk_plain", 512) if plain else ("walk", 384)
        shared = {"quads": quads, "lead": self.lead(mode)}
        scorer = {
            "planes": self.planes,
            "spread": self.spread,
            "margin": self.margin * (mode != KEEP_SCORES),
            "scales": scales,
            "steps": self.steps,
        }
        for span in spans(len(self.nodes), self._height):
            nodes = span.stop - span.start
            tile = self._tile[: nodes * columns].reshape(nodes, columns)
            self._score(span, responses, mode, tile)
            first, stop = np.searchsorted(self._chain_positions, [span.start, span.stop]).tolist()
            these = {"first_chain": first, "chains": stop - first, "own": own, **shared}
            at_tile = {"tile": tile, "first_node": span.start, **scorer}
            threads = (stop - first) * quads
            device.launch_threads(
                "chain_own", threads, chain_starts=chains.starts, chain_nodes=chains.nodes, **these, **at_tile
            )
            device.launch_threads("chain_best", threads, chain_parents=chains.parents, best=best, **these)
            runs, steps_down = -(-nodes // RUN), mode == TALLY and self.job.grouping.is_ranked
            warps = runs * (width // SLICE)
            maxima = device.cp.zeros((runs, width), dtype=np.int32) if steps_down else tally.maxima
            device.launch(
                walk,
                (min(-(-warps * WARP // block), 2 * device.multiprocessors),),
                block,
                nodes=nodes,
                genes=self.job.grouping.genes,
                run_chains=chains.of_run,
                depth=chains.of_run.shape[1],
                chain_scores=best,
                least_effects=self.least_effects,
                mode=mode,
                permutations=batch.size,
                low_bin=self.low_bin,
                high_bin=self.high_bin,
                window=self._window,
                **self._sets,
                histogram=tally.histogram,
                exceedances=tally.exceedances,
                maxima=maxima,
                maxima_stride=width * steps_down,
                **at_tile,
                **shared,
            )
            if steps_down:
                counts = {"maxima": maxima, "permutations": batch.size, "misses": tally.misses}
                device.launch_threads(
                    "maxima_before", width, maxima=maxima, runs=runs, width=width, carried=tally.maxima
                )
                device.launch_threads("count_misses", warps * WARP, nodes=nodes, quads=quads, **counts, **at_tile)
            yield span, tile[:, : batch.size]

    def _score(self, span: slice, responses: Array, mode: int, tile: Array) -> None:
        device, job = self.device, self.job
        if self.planes:
            device.multiply(move(self._rows[span], device.cp), responses, tile)
        elif sums := job.statistic.running_sums:
            groups = move(self._rows[span.start // WARP : -(-span.stop // WARP)], device.cp)
            effect_margin, se_margin = sums.margins * (mode != KEEP_SCORES)
            device.launch(
                "risk_set_long" if sums.carries else "risk_set",
                (len(groups), tile.shape[1] // SLICE),
                256,
                profiles=groups,
                samples=groups.shape[1],
                ease=self.ease[span],
                nodes=len(tile),
                visits=responses,
                weights=self._weights,
                steps=len(responses),
                quads=tile.shape[1] // 4,
                effect_margin=effect_margin,
                se_margin=se_margin,
                tile=tile,
            )
        else:
            profiles = move(job.profiles[move(self.nodes[span], self.backend.xp)], device.cp)
            self._python_score(profiles, self._offsets[span], responses, tile)
