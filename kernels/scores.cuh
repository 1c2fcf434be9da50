// From a tile of correlations to scores.
//
// A tile holds consecutive nodes of the layout (parent first, smaller child next) as
// tile[node][plane][permutation], so a thread's four permutations are one access.
#include "quad.cuh"
#include "step.cuh"

// The nodes that one warp visits in turn.
constexpr int RUN = 256;

struct Scorer {
    int planes, quads;
    float spread, margin;

    __device__ long long stride() const { return (long long)max(planes, 1) * quads; }

    // d = ±ρ / (spread·√(1 − ρ²) + ease·scale), with ρ = |correlation| + margin, which is also returned.
    // Several planes add in squares. With no planes, the tile holds finished scores.
    __device__ Quad score(const Quad* cell, Quad first, float ease, const Quad& scale, Quad& rho) const {
        rho = first;
        if (planes == 0) return first;
        if (planes > 1) {
            FOR_QUAD(i) first.at[i] *= first.at[i];
            for (int plane = 1; plane < planes; ++plane) {
                const Quad next = cell[plane * quads];
                FOR_QUAD(i) first.at[i] = fmaf(next.at[i], next.at[i], first.at[i]);
            }
            FOR_QUAD(i) first.at[i] = quick_sqrt(first.at[i]);
        }
        Quad scores;
        FOR_QUAD(i) {
            const float size = fabsf(first.at[i]) + margin;
            const float noise = quick_sqrt(fmaf(-size, size, 1.0f));
            rho.at[i] = copysignf(size, first.at[i]);
            scores.at[i] = __fdividef(rho.at[i], fmaf(spread, noise, ease * scale.at[i]));
        }
        return scores;
    }
};

// A tie, or anything within the factor `lead`, goes to `best`, which callers make the larger node.
__device__ inline Quad stronger(Quad best, const Quad& other, float lead) {
    FOR_QUAD(i) best.at[i] = fabsf(other.at[i]) > lead * fabsf(best.at[i]) ? other.at[i] : best.at[i];
    return best;
}
