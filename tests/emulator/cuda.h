// Enough of CUDA to run the unchanged kernels on a CPU.
//
// Each thread is a fiber. Blocks run in turn. Within a block, each warp runs as far as it can before the next
// starts, which is the schedule most hostile to a missing barrier. A vote or shuffle waits for the whole warp.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

using std::max;
using std::min;

struct Dim { unsigned x, y; };
static Dim threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
enum State { READY, AT_WARP, AT_BLOCK, DONE };
struct Fiber {
    jmp_buf context;
    State state;
    std::unique_ptr<char[]> stack;
};
static std::vector<Fiber> fibers(1024);
static jmp_buf scheduler;
static std::function<void()> body;
static uint32_t offered[32], exchanged[32];
static std::vector<unsigned> shared_memory;

inline void wait(State state) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.state = state;
    if (!_setjmp(fiber.context)) _longjmp(scheduler, 1);
}

// A fiber starts once, and then serves every launch: unlike setcontext, _longjmp makes no system call.
__attribute__((noinline)) inline void resume(Fiber& fiber) {
    if (_setjmp(scheduler)) return;
    if (fiber.stack) _longjmp(fiber.context, 1);
    ucontext_t start;
    getcontext(&start);
    fiber.stack.reset(new char[1 << 16]);
    start.uc_stack = {fiber.stack.get(), 0, 1 << 16};
    makecontext(&start, [] { while (true) body(), wait(DONE); }, 0);
    setcontext(&start);
}

inline const uint32_t* exchange(uint32_t value) {
    offered[threadIdx.x % 32] = value;
    wait(AT_WARP);
    return exchanged;
}

// False if only part of the warp reached a vote or shuffle, which CUDA leaves undefined.
inline bool run_warp(unsigned first) {
    while (true) {
        int voting = 0;
        for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
            Fiber& fiber = fibers[threadIdx.x];
            if (fiber.state == READY || fiber.state == AT_WARP) resume(fiber);
            voting += fiber.state == AT_WARP;
        }
        if (voting != 32) return voting == 0;
        std::copy_n(offered, 32, exchanged);
    }
}

inline bool run_block() {
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
        if (fibers[thread].state != DONE) fibers[thread].stack.reset();  // A failed launch left it inside a kernel.
        fibers[thread].state = READY;
    }
    std::fill(shared_memory.begin(), shared_memory.end(), 0x7b7b7b7b);
    for (bool waiting = true; waiting;) {
        for (unsigned first = 0; first < blockDim.x; first += 32)
            if (!run_warp(first)) return false;
        waiting = false;
        for (unsigned thread = 0; thread < blockDim.x; ++thread)
            if (fibers[thread].state == AT_BLOCK) fibers[thread].state = READY, waiting = true;
    }
    return true;
}

template <class... Parameters>
bool launch(
    void (*kernel)(Parameters...), unsigned blocks_x, unsigned blocks_y, unsigned threads, unsigned shared_bytes,
    void** values) {
    shared_memory = std::vector<unsigned>(shared_bytes / 4);
    [&]<size_t... I>(std::index_sequence<I...>) {
        body = [=] { kernel(*static_cast<Parameters*>(values[I])...); };
    }(std::index_sequence_for<Parameters...>{});
    gridDim = {blocks_x, blocks_y}, blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < blocks_y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < blocks_x; ++blockIdx.x)
            if (!run_block()) return false;
    return true;
}
}  // namespace emulator

#define EXPORT(kernel)                                                                                        \
    extern "C" bool launch_##kernel(unsigned x, unsigned y, unsigned threads, unsigned bytes, void** values) { \
        return emulator::launch(kernel, x, y, threads, bytes, values);                                        \
    }

inline void __syncthreads() { emulator::wait(emulator::AT_BLOCK); }

inline void __syncwarp() { emulator::exchange(0); }

inline unsigned __ballot_sync(unsigned, bool vote) {
    const uint32_t* votes = emulator::exchange(vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
    return bits;
}

template <class T> T __shfl_sync(unsigned, T value, int lane) {
    return std::bit_cast<T>(emulator::exchange(std::bit_cast<uint32_t>(value))[lane]);
}

inline unsigned __reduce_add_sync(unsigned, unsigned value) {
    const uint32_t* values = emulator::exchange(value);
    return std::accumulate(values, values + 32, 0u);
}

template <class T> T atomicAdd(T* place, T value) { return std::exchange(*place, *place + value); }
template <class T> T atomicMax(T* place, T value) { return std::exchange(*place, max(*place, value)); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline float __saturatef(float value) { return value > 0 ? min(value, 1.0f) : 0; }

#include "ptx.h"
