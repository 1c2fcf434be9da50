// A tile is cut into runs of nodes, which are walked in parallel. A run needs the best scores of its first node's
// ancestors. Those ancestors form chains: merges that lie in one run and at one level, and whose subtrees outlast
// the run. A named set is a chain of one node.
#include "scores.cuh"

// own[chain][permutation] = the strongest score among the chain's nodes, for the chains of this tile.
// A thread takes one chain and four permutations.
extern "C" __global__ void chain_own(
    const Quad* tile, int first_node, int planes, int quads, float spread, float margin, float lead,
    const Quad* scales, const Step* steps, const int* chain_starts, const int* chain_nodes, int first_chain,
    int chains, Quad* own) {
    const long long thread = thread_number();
    if (thread >= (long long)chains * quads) return;
    const int chain = first_chain + int(thread / quads), quad = int(thread % quads);
    const Scorer scorer{planes, quads, spread, margin};
    const Quad scale = scales[quad];
    Quad best{}, rho;
    for (int i = chain_starts[chain]; i < chain_starts[chain + 1]; ++i) {
        const Quad* cell = tile + (chain_nodes[i] - first_node) * scorer.stride() + quad;
        best = stronger(best, scorer.score(cell, *cell, steps[chain_nodes[i]].ease, scale, rho), lead);
    }
    own[(long long)chain * quads + quad] = best;
}

// best[chain][permutation] = the strongest of own[] over the chain and the chains above it. Those of earlier
// tiles are finished, so the climb stops at the first. A thread takes one chain and four permutations.
extern "C" __global__ void chain_best(
    const Quad* own, int quads, const int* chain_parents, int first_chain, int chains, float lead, Quad* best) {
    const long long thread = thread_number();
    if (thread >= (long long)chains * quads) return;
    const int chain = first_chain + int(thread / quads), quad = int(thread % quads);
    Quad found{};
    int above = chain;
    for (; above >= first_chain; above = chain_parents[above])
        found = stronger(own[(long long)above * quads + quad], found, lead);
    if (above >= 0) found = stronger(best[(long long)above * quads + quad], found, lead);
    best[(long long)chain * quads + quad] = found;
}
