// The PTX instructions of the fused kernels, for compute capability 8.0 and later.
// tests/emulator/ptx.h defines the same functions for the CPU.
#ifdef __CUDACC__

// sums += a 16 × 16 tile of rows times 16 × 8 columns, in float16 with float32 accumulation.
__device__ inline void multiply_tile(uint2 upper, uint2 lower, uint2 column, float (&sums)[4]) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
}

// Two float16 values in one word, rounded to nearest.
__device__ inline unsigned round_to_halves(float low, float high) {
    unsigned packed;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

// The same, rounded toward zero. NaN becomes 0x7fff.
__device__ inline unsigned truncate_to_halves(float low, float high) {
    unsigned packed;
    asm("cvt.rz.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

__device__ inline float unpack_half(unsigned packed, int index) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(packed >> 16 * index)));
    return value;
}

// These two ignore a NaN operand.
__device__ inline unsigned max_halves(unsigned left, unsigned right) {
    asm("max.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
    return left;
}

__device__ inline unsigned min_halves(unsigned left, unsigned right) {
    asm("min.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
    return left;
}

__device__ inline float approximate_sqrt(float value) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ inline float approximate_reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

__device__ inline unsigned* get_shared_memory() {
    extern __shared__ uint4 shared_memory[];
    return reinterpret_cast<unsigned*>(shared_memory);
}

#endif
