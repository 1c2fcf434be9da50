// Reduces a tile of similarities to each query's 16 best points, merged with the best from earlier tiles.
//
// tile[query][point] is float32 or float16, in rows of `quads` 16-byte pieces. A float16 is compared as the
// float32 that has its bits on top, which keeps their order. values[query][16] is descending, and found[query][16]
// holds the matching entries of `names`. A warp takes one query, with the i-th best in lane i. Nearly all
// pieces are below the 16th best, and cost one vote.
#include "quad.cuh"

constexpr int KEPT = 16;
constexpr int AHEAD = 4;

template <int PER_WORD> __device__ inline float unpack(const IntQuad& piece, int i) {
    const unsigned word = piece.at[i / PER_WORD];
    return __int_as_float(PER_WORD == 1 ? word : i % 2 ? word & 0xffff0000u : word << 16);
}

template <int PER_WORD>
__device__ inline void keep_best(const IntQuad* row, int quads, int points, const int* names, float& value, int& name) {
    constexpr int PER_PIECE = 4 * PER_WORD;
    const int lane = threadIdx.x % WARP;
    float cutoff = __shfl_sync(WHOLE_WARP, value, KEPT - 1);
    for (int start = 0; start < quads; start += AHEAD * WARP) {
        IntQuad pieces[AHEAD];
#pragma unroll
        for (int a = 0; a < AHEAD; ++a) pieces[a] = row[min(start + a * WARP + lane, quads - 1)];
#pragma unroll
        for (int a = 0; a < AHEAD; ++a) {
            float most = unpack<PER_WORD>(pieces[a], 0);
#pragma unroll
            for (int i = 1; i < PER_PIECE; ++i) most = fmaxf(most, unpack<PER_WORD>(pieces[a], i));
            if (!__ballot_sync(WHOLE_WARP, most > cutoff)) continue;
            const int first = (start + a * WARP + lane) * PER_PIECE;
#pragma unroll
            for (int i = 0; i < PER_PIECE; ++i) {
                const float mine = unpack<PER_WORD>(pieces[a], i);
                bool waiting = first + i < points;
                while (const unsigned better = __ballot_sync(WHOLE_WARP, waiting && mine > cutoff)) {
                    const int source = __ffs(better) - 1;
                    waiting = waiting && lane != source;
                    const float offered = __shfl_sync(WHOLE_WARP, mine, source);
                    const float before = __shfl_sync(WHOLE_WARP, value, max(lane - 1, 0));
                    const int before_name = __shfl_sync(WHOLE_WARP, name, max(lane - 1, 0));
                    if (offered > value) {
                        const bool shifts = lane > 0 && offered > before;
                        value = shifts ? before : offered;
                        name = shifts ? before_name : ~(first + (source - lane) * PER_PIECE + i);
                    }
                    cutoff = __shfl_sync(WHOLE_WARP, value, KEPT - 1);
                }
            }
        }
    }
    // New entries were marked by their column's complement, so that names are looked up only once.
    if (lane < KEPT && name < 0) name = names[~name];
}

extern "C" __global__ void __launch_bounds__(256, 4) nearest(
    const void* tile, int half, int queries, int quads, int points, const int* names, float* values, int* found) {
    const long long query = thread_number() / WARP;
    if (query >= queries) return;
    const int lane = threadIdx.x % WARP;
    const long long place = query * KEPT + lane % KEPT;
    const IntQuad* row = static_cast<const IntQuad*>(tile) + query * quads;
    float value = values[place];
    int name = found[place];
    if (half) keep_best<2>(row, quads, points, names, value, name);
    else keep_best<1>(row, quads, points, names, value, name);
    if (lane < KEPT) values[place] = value, found[place] = name;
}
