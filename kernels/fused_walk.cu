// The product, the score, the tree walk and the tally in one kernel: no score is written to global memory.
//
// |d| = ρ / (spread·√(1 − ρ²) + ease·scale), with ρ = |profile · response| + margin. Each factor is the sum of two
// float16 values, high + low, and three tensor-core products give the precision of float32.
//
// The layout is cut into streams, each of which begins with the ancestors of its first node. A group is four streams:
// profiles and steps are [group][pair][stream][2], and lane 4g + t follows stream t. A block takes one group and
// THREAD_COUNT / 32 · WARP_ROWS permutations at a time, whose responses stay in registers.
// The host also defines THREAD_COUNT and HAS_TREE.
#include "tensor_core.cuh"
#include "step.cuh"

// Unit vectors are stored times this, so that the low parts do not underflow.
constexpr float STORAGE_SCALE = 256;
constexpr int BLOCK_ROWS = THREAD_COUNT / WARP * WARP_ROWS;

struct alignas(16) SplitFragment {
    uint2 high, low;
};

// A key is a score truncated to float16. Its bits are ordered as the scores are, on the histogram's grid.
struct alignas(TILE_COUNT % 2 ? 4 : 4 * TILE_COUNT) Keys {
    unsigned pairs[TILE_COUNT];
};

// From row-major float32 rows, padded with zeros. A thread writes one fragment.
extern "C" __global__ void split_rows(const float* rows, int row_count, int width, void* fragments) {
    const long long index = thread_number(), row = get_fragment_row(index);
    if (row >= row_count) return;
    Quad values = load_fragment(rows + row * width, width, index);
    FOR_QUAD(i) values.at[i] *= STORAGE_SCALE;
    const uint2 high = round_fragment(values);
    FOR_QUAD(i) values.at[i] -= unpack_half(i < 2 ? high.x : high.y, i % 2);
    static_cast<SplitFragment*>(fragments)[index] = {high, round_fragment(values)};
}

// One warp's work item: a group of streams and WARP_ROWS permutations.
struct Item {
    int group, first_row, own_row, stream;

    __device__ Item(int index, int slice_count) : group(index / slice_count) {
        first_row = index % slice_count * BLOCK_ROWS + threadIdx.x / WARP * WARP_ROWS;
        own_row = first_row + threadIdx.x % WARP / 4;
        stream = 4 * group + threadIdx.x % 4;
    }
};

// Calls visit(step, scores) for each node of this lane's stream. A padding permutation has a NaN scale and NaN scores.
template <class Visitor>
__device__ inline void score_stream(
    const Item& item, const void* responses, const float* scales, const void* profiles, const Step* steps,
    int pair_count, float spread, float margin, Visitor visit) {
    const int lane = threadIdx.x % WARP;
    const ResidentRows<SplitFragment> rows(static_cast<const SplitFragment*>(responses), item.first_row, lane);
    float scale[LANE_ROWS];
    UNROLLED(i, LANE_ROWS) scale[i] = scales[item.own_row + 8 * i];
    const long long first_pair = (long long)item.group * pair_count;
    const SplitFragment* source = static_cast<const SplitFragment*>(profiles) + first_pair * BLOCK_FRAGMENTS + lane;
    steps += 8 * first_pair + 2 * (lane % 4);
    SplitFragment columns[STEP_COUNT];
    load_block(source, columns);
    for (int pair = 0; pair < pair_count; ++pair, steps += 8) {
        const Step nodes[2] = {steps[0], steps[1]};
        // A block has 4 · STEP_COUNT cache lines, and a lane takes one.
        if (pair + PREFETCH_DISTANCE < pair_count && lane < 4 * STEP_COUNT)
            prefetch(source + PREFETCH_DISTANCE * BLOCK_FRAGMENTS + 7 * lane), prefetch(steps + 8 * PREFETCH_DISTANCE);
        float products[TILE_COUNT][4] = {}, corrections[TILE_COUNT][4] = {};
        __syncwarp();  // The visitor's branches differ between streams.
        UNROLLED(step, STEP_COUNT) {
            const SplitFragment column = columns[step];
            UNROLLED(tile, TILE_COUNT) {
                const SplitFragment upper = rows.blocks[2 * tile][step], lower = rows.blocks[2 * tile + 1][step];
                multiply_tile(upper.high, lower.high, column.low, corrections[tile]);
                multiply_tile(upper.high, lower.high, column.high, products[tile]);
                multiply_tile(upper.low, lower.low, column.high, corrections[tile]);
            }
        }
        load_block(source += BLOCK_FRAGMENTS, columns);  // The array ends with a spare block.
        UNROLLED(side, 2) {
            float scores[LANE_ROWS];
            UNROLLED(i, LANE_ROWS) {
                const float product = products[i / 2][i % 2 * 2 + side] + corrections[i / 2][i % 2 * 2 + side];
                const float rho = fmaf(fabsf(product), 1 / (STORAGE_SCALE * STORAGE_SCALE), margin);
                const float noise = approximate_sqrt(__saturatef(fmaf(-rho, rho, 1.0f)));
                scores[i] = rho * approximate_reciprocal(fmaf(spread, noise, nodes[side].ease * scale[i]));
            }
            visit(nodes[side], scores);
        }
    }
}

// totals[gene] += the sum of `count` over the eight lanes of each stream. The four sums share one word.
__device__ inline void add_stream_counts(unsigned count, int gene, int* totals) {
    const int lane = threadIdx.x % WARP, shift = 8 * (lane % 4);
    count = __reduce_add_sync(WHOLE_WARP, count << shift) >> shift & 255;
    if (lane < 4 && count) atomicAdd(&totals[gene], int(count));
}

// A gene's winner is the largest key on its path from the root, and is counted in histogram[key_bins[key]]; bin 0 is
// counted by the host. Shared memory holds the counts of `key_count` keys from `first_key` on, and then each thread's
// stack of ancestors' keys.
// `maxima` is [stream][permutation], and with a stride of 0 all streams share one row.
extern "C" __global__ void __launch_bounds__(THREAD_COUNT, 1) fused_walk(
    const void* __restrict__ responses, const float* __restrict__ scales, int permutation_count,
    const void* __restrict__ profiles, const Step* __restrict__ steps, int group_count, int pair_count, float spread,
    float margin, int gene_count, int first_key, int key_count, const int* __restrict__ key_bins,
    unsigned long long* histogram, int* exceedances, int* maxima, int maxima_stride) {
    unsigned* counts = get_shared_memory();
    Keys* stack = reinterpret_cast<Keys*>(counts + key_count) + threadIdx.x;
    for (int i = threadIdx.x; i < key_count; i += THREAD_COUNT) counts[i] = 0;
    if (HAS_TREE) stack[0] = Keys{};  // Level 0 stays zero, for the roots.
    __syncthreads();

    const unsigned lowest = 0x10001u * first_key, highest = 0x10001u * (first_key + key_count - 1);
    const int slice_count = (permutation_count + BLOCK_ROWS - 1) / BLOCK_ROWS;
    for (int index = blockIdx.x; index < group_count * slice_count; index += gridDim.x) {
        const Item item(index, slice_count);
        if (item.first_row >= permutation_count) continue;
        float largest[LANE_ROWS] = {};
        const auto visit = [&](const Step& step, const float (&scores)[LANE_ROWS]) {
            unsigned reached_count = 0;
            UNROLLED(i, LANE_ROWS) reached_count += scores[i] >= step.gene_threshold;
            UNROLLED(i, LANE_ROWS) largest[i] = fmaxf(largest[i], scores[i]);
            add_stream_counts(step.node < gene_count ? reached_count : 0, step.node, exceedances);
            Keys best = HAS_TREE ? stack[step.level * THREAD_COUNT] : Keys{};
            UNROLLED(tile, TILE_COUNT) {
                const unsigned own = truncate_to_halves(scores[2 * tile], scores[2 * tile + 1]);
                best.pairs[tile] = HAS_TREE ? max_halves(best.pairs[tile], own) : own;
            }
            if (step.node >= gene_count) {
                const int level = max(step.level, 1);
                if (HAS_TREE) stack[level * THREAD_COUNT] = stack[(level + 1) * THREAD_COUNT] = best;
                return;
            }
            unsigned outside = 0;
            UNROLLED(tile, TILE_COUNT) {
                const unsigned clamped = min_halves(max_halves(best.pairs[tile], lowest), highest);
                outside |= clamped ^ best.pairs[tile];
                atomicAdd(&counts[int(clamped & 0xffff) - first_key], 1u);
                atomicAdd(&counts[int(clamped >> 16) - first_key], 1u);
            }
            if (outside)  // Rare. Such a key moves from the bound at which it was counted to the global histogram.
                UNROLLED(i, LANE_ROWS) {
                    const int key = best.pairs[i / 2] >> i % 2 * 16 & 0x7fff;
                    if (unsigned(key - first_key) < unsigned(key_count)) continue;
                    atomicAdd(&counts[key > first_key && key < 0x7fff ? key_count - 1 : 0], ~0u);
                    if (const int bin = key_bins[key]) atomicAdd(&histogram[bin], 1ull);
                }
        };
        score_stream(item, responses, scales, profiles, steps, pair_count, spread, margin, visit);
        // Floats that are not negative compare as their bits do.
        int* own_maxima = maxima + (long long)item.stream * maxima_stride + item.own_row;
        UNROLLED(i, LANE_ROWS) atomicMax(&own_maxima[8 * i], __float_as_int(largest[i]));
    }

    __syncthreads();
    for (int i = threadIdx.x; i < key_count; i += THREAD_COUNT)
        if (counts[i]) atomicAdd(&histogram[key_bins[first_key + i]], (unsigned long long)counts[i]);
}

// The step-down counts, for genes in ascending order of their thresholds: misses[gene] += the permutations whose
// running maximum is below the gene's threshold. maxima[stream][permutation] is that of all earlier streams.
// A warp skips an item in which every permutation is already past its stream's last threshold.
extern "C" __global__ void __launch_bounds__(THREAD_COUNT, 1) fused_misses(
    const void* __restrict__ responses, const float* __restrict__ scales, int permutation_count,
    const void* __restrict__ profiles, const Step* __restrict__ steps, int group_count, int pair_count, float spread,
    float margin, int gene_count, const int* __restrict__ maxima, int maxima_stride, int* misses) {
    const Item item(blockIdx.x, (permutation_count + BLOCK_ROWS - 1) / BLOCK_ROWS);
    if (item.first_row >= permutation_count) return;
    const float last_threshold = steps[8ll * (item.group + 1) * pair_count - 7 + 2 * (item.stream % 4)].gene_threshold;
    float largest[LANE_ROWS];
    bool may_miss = false;
    UNROLLED(i, LANE_ROWS) {
        const int row = item.own_row + 8 * i;
        largest[i] = row < permutation_count ? __int_as_float(maxima[(long long)item.stream * maxima_stride + row]) : 3e38f;
        may_miss |= largest[i] < last_threshold;
    }
    if (!__ballot_sync(WHOLE_WARP, may_miss)) return;
    const auto visit = [&](const Step& step, const float (&scores)[LANE_ROWS]) {
        unsigned missed_count = 0;
        UNROLLED(i, LANE_ROWS) missed_count += (largest[i] = fmaxf(largest[i], scores[i])) < step.gene_threshold;
        add_stream_counts(step.node < gene_count ? missed_count : 0, step.node, misses);
    };
    score_stream(item, responses, scales, profiles, steps, pair_count, spread, margin, visit);
}
