// The walk for every case.
#define KERNEL walk
constexpr int THREADS = 384;
constexpr bool PLAIN = false;
#include "walk.cuh"
