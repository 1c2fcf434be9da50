// Cox's score for a tile of nodes. Step k visits one sample: u = x − mean, mean += u/k, r += a·u and s² += b·u²,
// with weights[k] = (a, b, 1/k, unused). Then d = ±(|r| + effect_margin) / (s − se_margin + ease).
//
// The including file gives the KERNEL's name, and CARRIES: whether each sum is kept in two parts, so that its
// rounding error does not grow with the samples.
//
// profiles[group][sample][32 nodes] makes a sample's values for a group one cache line, visits[step][permutation]
// names the samples, and the result is tile[node][permutation]. A block of 256 threads takes one group
// (blockIdx.x) and 128 permutations (blockIdx.y); a thread takes four of each.
#include "quad.cuh"

constexpr int GROUP_QUADS = 8;
constexpr int CARRY = 64;

// Adds `part` to `total`, and leaves in it what rounding left out.
__device__ inline void carry(Quad& total, Quad& part) {
    FOR_QUAD(b) {
        const float both = total.at[b] + part.at[b];
        part.at[b] -= both - total.at[b];
        total.at[b] = both;
    }
}

extern "C" __global__ void __launch_bounds__(256) KERNEL(
    const Quad* __restrict__ profiles, int samples, const float* __restrict__ ease, int nodes,
    const IntQuad* __restrict__ visits, const Quad* __restrict__ weights, int steps, int quads,
    float effect_margin, float se_margin, Quad* __restrict__ tile) {
    const int part = threadIdx.x % GROUP_QUADS, quad = blockIdx.y * WARP + threadIdx.x / GROUP_QUADS;
    const Quad* values = profiles + (long long)blockIdx.x * samples * GROUP_QUADS + part;
    const IntQuad* visit = visits + quad;
    Quad mean[4] = {}, effect[4] = {}, variance[4] = {};  // [node].at[permutation]
    Quad base[4] = {}, effects[4] = {}, variances[4] = {};
#pragma unroll 2
    for (int k = 0; k < steps; ++k, visit += quads) {
        const IntQuad visited = *visit;
        const Quad weight = weights[k];
        FOR_QUAD(b) {
            const Quad value = values[visited.at[b] * GROUP_QUADS];
            FOR_QUAD(c) {
                const float u = (CARRIES ? value.at[c] - base[c].at[b] : value.at[c]) - mean[c].at[b];
                mean[c].at[b] = fmaf(weight.at[2], u, mean[c].at[b]);
                effect[c].at[b] = fmaf(weight.at[0], u, effect[c].at[b]);
                variance[c].at[b] = fmaf(weight.at[1] * u, u, variance[c].at[b]);
            }
        }
        if (CARRIES && (k % CARRY == CARRY - 1 || k == steps - 1))
            FOR_QUAD(c) carry(base[c], mean[c]), carry(effects[c], effect[c]), carry(variances[c], variance[c]);
    }
    FOR_QUAD(c) {
        if (CARRIES) effect[c] = effects[c], variance[c] = variances[c];
        const int node = (blockIdx.x * GROUP_QUADS + part) * 4 + c;
        if (node >= nodes) return;
        const float offset = ease[node];
        Quad scores;
        FOR_QUAD(b) {
            const float se = quick_sqrt(variance[c].at[b]);
            const float size = __fdividef(fabsf(effect[c].at[b]) + effect_margin, fmaxf(se - se_margin, 0) + offset);
            scores.at[b] = se + offset > se_margin ? copysignf(size, effect[c].at[b]) : 0;
        }
        tile[(long long)node * quads + quad] = scores;
    }
}
