"""Tables and batch state for the permutation loops."""

from typing import Any, NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, aligned, aligned_zeros, interleave, spans
from gpuscore.backends.base import Backend, Job, Tally
from gpuscore.backends.cpu import loops
from gpuscore.backends.cpu.loops import RUN
from gpuscore.backends.simd import LANES
from gpuscore.backends.single_precision import KEEP_SCORES, KEEP_WINNERS, TALLY, SinglePrecisionPermuter
from gpuscore.model.design import Draws

#: Multiply-adds per batch: enough to repay fetching a large matrix from memory, and few enough to answer Ctrl-C.
_BATCH_WORK = 2**35


class _Batch(NamedTuple):
    size: int
    responses: Any
    scale: Floats


class CpuPermuter(SinglePrecisionPermuter):
    def __init__(self, job: Job, backend: Backend) -> None:
        super().__init__(job, backend, np)
        layout, count = job.grouping.layout, len(job.norms)
        margins = np.zeros(count, dtype=np.float32)
        if self.planes:
            self._products = self._plan_products(margins)
        elif job.statistic.running_sums:
            self._profiles = self.unit_rows(self.nodes, LANES)
            self._ease = interleave(self.ease[:, None], LANES)[:, 0]
        self._nodes = loops.Nodes(
            *(
                layout.nodes,
                layout.levels,
                layout.set_starts,
                layout.sets,
                self.ease,
                margins,
                self.gene_thresholds,
                self.least_effects,
            ),
            *(job.grouping.genes, self.planes, self.spread, self.low_bin, self.high_bin),
        )
        self._depth = int(layout.levels.max()) + 3
        self._sets = count - job.grouping.genes if len(layout.sets) else 0
        threads, units = backend.workers.count, job.profiles.shape[1]
        share = backend.memory // threads
        blocks = min(
            _BATCH_WORK // (LANES * count * (units + 64) * (self.planes or 8)),
            share // (LANES * 64 * units * max(self.planes, 1)),
            job.permutations // (LANES * 2 * threads),
            1 if self._sets else 16,  # The sets' scores must stay in cache.
        )
        self.width = LANES * max(blocks, 1)
        self.preview_width = int(np.clip(share // (8 * count), 1, min(LANES, max(16, 100 // threads))))

    def _plan_products(self, margins: Floats) -> loops.Products:
        job, layout = self.job, self.job.grouping.layout
        weights = np.zeros((len(margins), 2), dtype=np.float32)
        # The ranks of a mean are not the mean of the ranks, so then no merge is filled in.
        extents = np.ones_like(layout.extents) if job.statistic.ranks else layout.extents
        loops.plan_fills(layout.nodes, extents, job.grouping.sizes, job.norms, self.margin, margins, weights)
        is_filled = weights[:, 0] + weights[:, 1] > 0
        direct, filled = np.flatnonzero(~is_filled), np.flatnonzero(is_filled)
        edges = np.arange(0, len(margins) + RUN, RUN)
        fill_starts = np.searchsorted(filled, edges)
        filled = filled[(fill_starts[1:] + fill_starts[:-1] - 1)[filled // RUN] - np.arange(len(filled))]
        return loops.Products(
            rows=self.unit_rows(layout.nodes[direct]),
            sources=np.arange(len(direct), dtype=np.int32),
            targets=(direct % RUN).astype(np.int32),
            starts=np.searchsorted(direct, edges),
            fills=(np.column_stack([filled, filled + 1 + extents[filled + 1]]) % RUN).astype(np.uint32),
            weights=weights[filled],
            fill_starts=fill_starts,
        )

    def prepare(self, draws: Draws) -> _Batch:
        count, responses = len(draws.rows), self.job.statistic.permute(draws)
        scale = np.ones((-(-count // LANES), LANES), dtype=np.float32)
        if self.planes:
            scale.ravel()[:count] = responses.scale
            responses = aligned(np.stack([interleave(plane, LANES) for plane in responses.vectors]))
        return _Batch(count, responses, scale)

    def tally(self, batch: _Batch) -> Tally:
        state = self._run(batch, TALLY, 0)
        state.histogram[LANES - 1] = state.histogram[:LANES].sum()
        return Tally(state.histogram[LANES - 1 :], state.exceedances, state.maxima.ravel()[: batch.size], state.misses)

    def scores(self, batch: _Batch) -> Floats:
        return self._run(batch, KEEP_SCORES, len(self.nodes)).kept

    def winning(self, batch: _Batch) -> Floats:
        return self._run(batch, KEEP_WINNERS, self.job.grouping.genes).kept

    def _run(self, batch: _Batch, mode: int, columns: int) -> loops.Pass:
        job, blocks, rows = self.job, len(batch.scale), min(RUN, len(self.nodes) + LANES)
        state = loops.Pass(
            mode=mode,
            lead=self.lead(mode),
            size=batch.size,
            scale=batch.scale,
            tile=aligned_zeros((max(self.planes, 1), rows, LANES)),
            stack=aligned_zeros((blocks, self._depth, LANES)),
            set_scores=aligned_zeros((blocks, self._sets, LANES)),
            maxima=aligned_zeros((blocks, LANES)),
            bins=aligned_zeros((loops.LAG, LANES)).view(np.uint32),
            histogram=np.zeros(self.high_bin - self.low_bin + LANES, dtype=np.uint32),
            exceedances=np.zeros(job.grouping.genes, dtype=np.int32),
            misses=np.zeros(len(self.nodes) * job.grouping.is_ranked, dtype=np.int32),
            kept=np.empty((batch.size, columns), dtype=np.float32),
        )
        if self.planes:
            loops.project(self._products, batch.responses, self._nodes, state)
        elif sums := job.statistic.running_sums:
            weights, margins = sums.weights.astype(np.float32), sums.margins.astype(np.float32) * (mode != KEEP_SCORES)
            loops.risk_set(
                self._profiles, self._ease, weights, margins, sums.carries, batch.responses, self._nodes, state
            )
        else:
            self._run_reference_formula(batch, state)
        return state

    def _run_reference_formula(self, batch: _Batch, state: loops.Pass) -> None:
        job, column = self.job, 0
        for run, span in enumerate(spans(len(self.nodes), RUN)):
            nodes = self.nodes[span]
            profiles, offsets = job.profiles[nodes], job.offsets[nodes]
            for block, lanes in enumerate(spans(batch.size, LANES)):
                self.backend.workers.check_cancelled()
                scores = job.statistic.scores(profiles, offsets, batch.responses[lanes])
                state.tile[0, : len(nodes), : scores.shape[1]] = scores
                kept = loops.walk(run, block, column, self._nodes, state)
            column += kept
