// From a tile to winners and the tally. The including file gives the kernel's name, KERNEL, its THREADS per block,
// and PLAIN: whether it only tallies one plane, without sets or least_effects.
#include "scores.cuh"

constexpr int LEVELS = 32;
constexpr int GRID_SHIFT = 13;
constexpr int WINDOW = 12288;
constexpr int TALLY = 0, KEEP_SCORES = 1;  // Any other mode keeps the winners.

// A gene's winner is the strongest score on its path from the root, or among its sets. Its bin is
// clamp(float bits of |g| >> GRID_SHIFT, low_bin, high_bin) − low_bin; bin 0 is counted by the host.
//
// A warp walks one run for 128 permutations, and then takes another. Each thread has its own stack of
// ancestors' scores. The block counts the bins from `window` on in shared memory, and flushes them at the end;
// the few others go straight to the global histogram. The keeping modes write d or g over plane 0 instead.
// `maxima` is [run][permutation], and with a stride of 0 all runs share one row.
extern "C" __global__ void __launch_bounds__(THREADS, 2) KERNEL(
    Quad* tile, int first_node, int nodes, int planes, int quads, float spread, float margin, float lead,
    const Quad* scales, const Step* __restrict__ steps, int genes, const int* run_chains, int depth,
    const Quad* chain_scores, const int* set_starts, const int* sets, const float* least_effects, int mode,
    int permutations, int low_bin, int high_bin, int window, unsigned long long* histogram, int* exceedances,
    int* maxima, int maxima_stride) {
    if (PLAIN) planes = planes > 0, lead = 1, sets = nullptr, least_effects = nullptr, mode = TALLY;
    __shared__ unsigned counts[WINDOW];
    for (int bin = threadIdx.x; bin < WINDOW; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();

    const Scorer scorer{planes, quads, spread, margin};
    const int lane = threadIdx.x % WARP, slices = quads / WARP;
    const int items = (nodes + RUN - 1) / RUN * slices, warps = gridDim.x * blockDim.x / WARP;
    for (int item = int(thread_number() / WARP); item < items; item += warps) {
        const int row = item / slices * RUN, quad = item % slices * WARP + lane;
        const int begin = first_node + row, end = first_node + min(row + RUN, nodes);
        const int valid = permutations - 4 * quad;
        const Quad scale = scales[quad];
        Quad stack[LEVELS], above{}, largest{};
        for (int level = 0; level < depth; ++level) {
            const int chain = run_chains[begin / RUN * depth + level];
            stack[level] = chain < 0 ? Quad{} : chain_scores[(long long)chain * quads + quad];
        }
        Quad* cell = tile + row * scorer.stride() + quad;
        Quad ahead = *cell;
        int held = -1;  // The level whose score is in `above`.
        for (int here = begin; here < end; ++here, cell += scorer.stride()) {
            const Quad first = ahead;
            if (here + 1 < end) ahead = cell[scorer.stride()];
            const Step step = steps[here];
            if (step.level != held) above = stack[held = step.level];
            Quad rho;
            const Quad score = scorer.score(cell, first, step.ease, scale, rho);
            if (mode == KEEP_SCORES) {
                *cell = score;
                continue;
            }
            if (step.node >= genes) {
                held = max(held, 1);  // Level 0 stays zero, for the next root.
                stack[held++] = above = stronger(above, score, lead);
                continue;
            }
            Quad best = above;
            if (sets)
                for (int i = set_starts[here]; i < set_starts[here + 1]; ++i)
                    best = stronger(best, chain_scores[(long long)sets[i] * quads + quad], lead);
            best = stronger(best, score, lead);
            FOR_QUAD(i) largest.at[i] = fmaxf(largest.at[i], fabsf(best.at[i]));
            if (least_effects)
                FOR_QUAD(i) if (fabsf(rho.at[i]) < least_effects[2 * here + (rho.at[i] > 0)] * scale.at[i]) best.at[i] = 0;
            if (mode != TALLY) {
                *cell = best;
                continue;
            }
            int reached = 0;
            FOR_QUAD(i) {
                reached += __popc(__ballot_sync(WHOLE_WARP, i < valid && fabsf(score.at[i]) >= step.gene_threshold));
                const int bin = min(__float_as_int(fabsf(best.at[i])) >> GRID_SHIFT, high_bin) - low_bin;
                if (i < valid && bin > 0) {
                    if (unsigned(bin - window) < WINDOW) atomicAdd(&counts[bin - window], 1u);
                    else atomicAdd(&histogram[bin], 1ull);
                }
            }
            if (lane == 0 && reached) atomicAdd(&exceedances[step.node], reached);
        }
        // Floats that are not negative compare as their bits do.
        FOR_QUAD(i) atomicMax(&maxima[row / RUN * maxima_stride + 4 * quad + i], __float_as_int(largest.at[i]));
    }

    __syncthreads();
    for (int bin = threadIdx.x; bin < WINDOW; bin += blockDim.x)
        if (counts[bin]) atomicAdd(&histogram[window + bin], (unsigned long long)counts[bin]);
}
