// The walk for the common case. It needs fewer registers, so more warps hide the wait for memory.
#define KERNEL walk_plain
constexpr int THREADS = 512;
constexpr bool PLAIN = true;
#include "walk.cuh"
