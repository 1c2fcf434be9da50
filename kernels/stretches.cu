// The histogram of the regions in a batch of permutations.
#include "quad.cuh"

// A link's strength is the smaller |g| of its two genes, or 0 if their signs differ. Floats of one sign compare as
// their bits do.
__device__ inline int get_strength(const float* row, const int* pair) {
    const int left = __float_as_int(row[pair[0]]), right = __float_as_int(row[pair[1]]);
    return (left ^ right) < 0 ? 0 : min(left & 0x7fffffff, right & 0x7fffffff);
}

// histogram[strength >> grid_shift] += 1 for each link whose strength is not that of the link that it continues.
// winning is [permutation][gene], and pairs [link][2]. A thread takes one link of one permutation (blockIdx.y).
// Strengths of 0, which no threshold reaches, are not counted.
extern "C" __global__ void count_stretches(
    const float* winning, int gene_count, const int* pairs, const int* continues, int link_count, int grid_shift,
    unsigned long long* histogram) {
    const long long link = thread_number();
    if (link >= link_count) return;
    const float* row = winning + (long long)blockIdx.y * gene_count;
    const int strength = get_strength(row, pairs + 2 * link);
    if (strength && !(continues[link] && strength == get_strength(row, pairs + 2 * link - 2)))
        atomicAdd(&histogram[strength >> grid_shift], 1ull);
}
