// Each query's 16 largest dot products with the points, in float16 on tensor cores. No product is written to memory.
//
// A warp keeps WARP_ROWS queries in registers, and streams one range of the points (blockIdx.y), eight at a time.
// Shared memory holds each query's best so far in descending order, and registers the last of them, which nearly all
// products are below. The results are values[query][range][16], and the points' indices in found[query][range][16].
// The host also defines THREAD_COUNT.
#include "tensor_core.cuh"

constexpr int KEPT = 16;

struct alignas(8) Candidate {
    float value;
    int point;
};

// From the rows `indices` of a row-major float32 matrix. Padding is zero. A thread writes one fragment.
extern "C" __global__ void pack_rows(
    const float* rows, int width, const int* indices, int row_count, int padded_count, void* fragments) {
    const long long index = thread_number(), row = get_fragment_row(index);
    if (row >= padded_count) return;
    const Quad values = row < row_count ? load_fragment(rows + (long long)indices[row] * width, width, index) : Quad{};
    static_cast<uint2*>(fragments)[index] = round_fragment(values);
}

// The whole warp inserts one candidate into a descending list, and gets the list's new last value.
__device__ inline float insert_candidate(Candidate* list, Candidate offered) {
    const int lane = threadIdx.x % WARP, rank = lane % KEPT;
    Candidate own = list[rank];
    const Candidate before = list[max(rank - 1, 0)];
    if (offered.value > own.value) own = rank && offered.value > before.value ? before : offered;
    __syncwarp();
    if (lane < KEPT) list[rank] = own;
    __syncwarp();
    return __shfl_sync(WHOLE_WARP, own.value, KEPT - 1);
}

// `points` has a spare block at its end, and `queries` is padded to whole blocks of threads.
extern "C" __global__ void __launch_bounds__(THREAD_COUNT, 1) fused_search(
    const void* __restrict__ queries, int query_count, const void* __restrict__ points, int point_count,
    int blocks_per_range, float* values, int* found) {
    const int lane = threadIdx.x % WARP, first_row = int(thread_number() / WARP) * WARP_ROWS;
    if (first_row >= query_count) return;
    Candidate* lists = reinterpret_cast<Candidate*>(get_shared_memory()) + threadIdx.x / WARP * WARP_ROWS * KEPT;
    const float infinity = __int_as_float(0x7f800000);
    for (int i = lane; i < WARP_ROWS * KEPT; i += WARP) lists[i] = {-infinity, -1};
    __syncwarp();
    const ResidentRows<uint2> rows(static_cast<const uint2*>(queries), first_row, lane);
    float cutoffs[LANE_ROWS];
    UNROLLED(i, LANE_ROWS) cutoffs[i] = first_row + lane / 4 + 8 * i < query_count ? -infinity : infinity;

    const int first_block = blockIdx.y * blocks_per_range;
    const int end_block = min(first_block + blocks_per_range, (point_count + 7) / 8);
    const uint2* source = static_cast<const uint2*>(points) + (long long)first_block * BLOCK_FRAGMENTS + lane;
    uint2 columns[STEP_COUNT];
    load_block(source, columns);
    for (int block = first_block; block < end_block; ++block) {
        // A block has 2 · STEP_COUNT cache lines, and a lane takes one.
        if (block + PREFETCH_DISTANCE < end_block && lane < 2 * STEP_COUNT)
            prefetch(source + PREFETCH_DISTANCE * BLOCK_FRAGMENTS + 15 * lane);
        source += BLOCK_FRAGMENTS;
        float products[TILE_COUNT][4] = {};
        UNROLLED(step, STEP_COUNT) {
            UNROLLED(tile, TILE_COUNT)
                multiply_tile(rows.blocks[2 * tile][step], rows.blocks[2 * tile + 1][step], columns[step], products[tile]);
            columns[step] = source[step * WARP];
        }
        bool has_candidate = false;
        UNROLLED(i, 2 * LANE_ROWS) has_candidate |= products[i / 4][i % 4] > cutoffs[i / 2];
        if (!__ballot_sync(WHOLE_WARP, has_candidate)) continue;
        UNROLLED(i, 2 * LANE_ROWS) {
            const float product = products[i / 4][i % 4];
            const bool is_candidate = product > cutoffs[i / 2] && 8 * block + 2 * (lane % 4) + i % 2 < point_count;
            for (unsigned pending = __ballot_sync(WHOLE_WARP, is_candidate); pending; pending &= pending - 1) {
                const int owner = __ffs(pending) - 1;
                const Candidate offered{__shfl_sync(WHOLE_WARP, product, owner), 8 * block + 2 * (owner % 4) + i % 2};
                const float cutoff = insert_candidate(lists + (owner / 4 + 8 * (i / 2)) * KEPT, offered);
                if (lane / 4 == owner / 4) cutoffs[i / 2] = cutoff;
            }
        }
    }
    for (int i = lane; i < min(WARP_ROWS, query_count - first_row) * KEPT; i += WARP) {
        const long long index = ((long long)(first_row + i / KEPT) * gridDim.y + blockIdx.y) * KEPT + i % KEPT;
        values[index] = lists[i].value, found[index] = lists[i].point;
    }
}
