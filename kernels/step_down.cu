// The step-down counts, for a tile of genes in ascending order of their observed |d|. A permutation misses a gene
// if neither it nor any weaker gene reaches its threshold.
#include "scores.cuh"

// maxima[run][permutation] holds each run's largest |d|, and becomes the largest of all genes before the run.
// `carried` is that of the earlier tiles, and takes in this one. A thread takes one permutation.
extern "C" __global__ void maxima_before(int* maxima, int runs, int width, int* carried) {
    const long long column = thread_number();
    if (column >= width) return;
    int largest = carried[column];
    for (int run = 0; run < runs; ++run) {
        const int own = maxima[(long long)run * width + column];
        maxima[(long long)run * width + column] = largest;
        largest = max(largest, own);
    }
    carried[column] = largest;
}

// misses[gene] += the permutations whose running maximum is below the gene's threshold. A warp takes one run and
// 128 permutations. Among weak genes all of them are past the run's last threshold already, and it reads no more.
extern "C" __global__ void count_misses(
    const Quad* tile, int first_node, int nodes, int planes, int quads, float spread, float margin,
    const Quad* scales, const Step* __restrict__ steps, const IntQuad* maxima, int permutations, int* misses) {
    const int lane = threadIdx.x % WARP, slices = quads / WARP, item = int(thread_number() / WARP);
    const int run = item / slices, quad = item % slices * WARP + lane, end = min((run + 1) * RUN, nodes);
    if (run * RUN >= nodes) return;
    const Scorer scorer{planes, quads, spread, margin};
    const Quad scale = scales[quad];
    const IntQuad before = maxima[(long long)run * quads + quad];
    Quad largest, rho;
    bool may_miss = false;
    FOR_QUAD(i) {
        largest.at[i] = 4 * quad + i < permutations ? __int_as_float(before.at[i]) : 3e38f;
        may_miss |= largest.at[i] < steps[first_node + end - 1].gene_threshold;
    }
    if (!__ballot_sync(WHOLE_WARP, may_miss)) return;
    for (int row = run * RUN; row < end; ++row) {
        const Step step = steps[first_node + row];
        const Quad* cell = tile + row * scorer.stride() + quad;
        const Quad score = scorer.score(cell, *cell, step.ease, scale, rho);
        int missed = 0;
        FOR_QUAD(i) {
            largest.at[i] = fmaxf(largest.at[i], fabsf(score.at[i]));
            missed += __popc(__ballot_sync(WHOLE_WARP, largest.at[i] < step.gene_threshold));
        }
        if (lane == 0 && missed) atomicAdd(&misses[step.node], missed);
    }
}
