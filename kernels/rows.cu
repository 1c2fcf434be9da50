// Small operations on row-major matrices, outside the permutation loop.
#include "quad.cuh"

// out[targets[i]] = Σ weights[t] · rows[sources[t]] over the terms t of sum i. `rows` may be `out`.
// A block makes the sums of one segment in order, and a thread keeps to its own columns, so a sum may use an
// earlier one without a barrier. Products are rounded before they are added, as they are on the host.
extern "C" __global__ void add_rows(
    const double* rows, int width, const int* targets, const int* starts, const int* sources, const double* weights,
    const int* segments, double* out) {
    for (int column = threadIdx.x; column < width; column += blockDim.x)
        for (int i = segments[blockIdx.x]; i < segments[blockIdx.x + 1]; ++i) {
            double total = 0;
#pragma unroll 4
            for (int term = starts[i]; term < starts[i + 1]; ++term)
                total += __dmul_rn(weights[term], rows[(long long)sources[term] * width + column]);
            out[(long long)targets[i] * width + column] = total;
        }
}

// counts[row][i] = how many entries of the ascending rows[row] are below values[i]. A thread does one search.
extern "C" __global__ void count_below(
    const float* rows, int count, int width, const float* values, int probes, int* counts) {
    const long long thread = thread_number();
    if (thread >= (long long)count * probes) return;
    const float* row = rows + thread / probes * width;
    const float value = values[thread % probes];
    int below = 0;
    for (int left = width; left; left /= 2)
        if (row[below + (left + 1) / 2 - 1] < value) below += (left + 1) / 2;
    counts[thread] = below;
}

// keys[i] = (row, value) as one integer, so that a single radix sort orders every row. A thread takes one value.
extern "C" __global__ void encode_sort_keys(const float* rows, int count, int width, unsigned long long* keys) {
    const long long index = thread_number();
    if (index >= count) return;
    const int bits = __float_as_int(rows[index]);
    keys[index] = (unsigned long long)(int(index) / width) << 32 | (bits < 0 ? ~bits : bits | 0x80000000u);
}

// The inverse: rows[i] = the value in keys[i].
extern "C" __global__ void decode_sort_keys(const unsigned long long* keys, int count, float* rows) {
    const long long index = thread_number();
    if (index >= count) return;
    const int bits = int(keys[index]);
    rows[index] = __int_as_float(bits < 0 ? bits & 0x7fffffff : ~bits);
}
