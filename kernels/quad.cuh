// Four neighbouring values, moved as one 16-byte access.
template <class T> struct alignas(16) Four { T at[4]; };
using Quad = Four<float>;
using IntQuad = Four<int>;

#define FOR_QUAD(i) _Pragma("unroll") for (int i = 0; i < 4; ++i)

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline long long thread_number() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

// The approximate square root: within 3 units in the last place, which the rounding margins allow for.
__device__ inline float quick_sqrt(float value) {
    value = fmaxf(value, 1e-36f);
    return value * rsqrtf(value);
}
