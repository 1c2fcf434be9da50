// Matrix products on tensor cores, with one operand resident in registers and the other streamed.
//
// The host defines STEP_COUNT, the padded column count over 16, and TILE_COUNT, the 16-row tiles per warp.
// Both operands are stored as [block of 8 rows][step][lane]: lane 4g + t holds columns 4t to 4t + 3 of each step of
// row g. It receives the products of rows g and g + 8 of each resident tile with the streamed rows 2t and 2t + 1.
#include "quad.cuh"
#include "ptx.cuh"

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

constexpr int BLOCK_FRAGMENTS = STEP_COUNT * WARP;
// How many streamed blocks ahead the cache is filled.
constexpr int PREFETCH_DISTANCE = 6;
// The resident rows of one warp, and of one lane.
constexpr int WARP_ROWS = 16 * TILE_COUNT, LANE_ROWS = 2 * TILE_COUNT;

// The row that the fragment with this index in an operand belongs to.
__device__ inline long long get_fragment_row(long long index) { return index / BLOCK_FRAGMENTS * 8 + index % WARP / 4; }

// That fragment's values, from a row of `width` columns.
__device__ inline Quad load_fragment(const float* row, int width, long long index) {
    const int first_column = int(index / WARP % STEP_COUNT * 16 + index % 4 * 4);
    Quad values;
    FOR_QUAD(i) values.at[i] = first_column + i < width ? row[first_column + i] : 0;
    return values;
}

__device__ inline uint2 round_fragment(const Quad& values) {
    return {round_to_halves(values.at[0], values.at[1]), round_to_halves(values.at[2], values.at[3])};
}

// `source` points to this lane's first fragment of a block.
template <class Fragment> __device__ inline void load_block(const Fragment* source, Fragment (&block)[STEP_COUNT]) {
    UNROLLED(step, STEP_COUNT) block[step] = source[step * WARP];
}

template <class Fragment> struct ResidentRows {
    // blocks[i] holds this lane's row `first_row + lane / 4 + 8i`.
    Fragment blocks[LANE_ROWS][STEP_COUNT];

    __device__ ResidentRows(const Fragment* rows, long long first_row, int lane) {
        UNROLLED(i, LANE_ROWS) load_block(rows + (first_row / 8 + i) * BLOCK_FRAGMENTS + lane, blocks[i]);
    }
};
