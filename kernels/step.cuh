// What a walk needs to know of one position of the layout.
struct alignas(16) Step {
    int node, level;
    float ease, gene_threshold;
};
