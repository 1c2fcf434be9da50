// The functions of kernels/ptx.cuh, for the CPU.
struct uint2 { unsigned x, y; };

inline float unpack_half(unsigned packed, int index) {
    static const auto table = [] {
        std::vector<float> values(1 << 16);
        for (unsigned bits = 0; bits < values.size(); ++bits) values[bits] = std::bit_cast<_Float16>(uint16_t(bits));
        return values;
    }();
    return table[uint16_t(packed >> 16 * index)];
}

// The sum is truncated to float32, as a tensor core's is.
inline void multiply_tile(uint2 upper, uint2 lower, uint2 column, float (&sums)[4]) {
    static float operands[1024][3][4];
    const unsigned thread = threadIdx.x, lane = thread % 32;
    const uint2 fragments[3] = {upper, lower, column};
    for (int i = 0; i < 12; ++i)
        operands[thread][i / 4][i % 4] = unpack_half(i % 4 < 2 ? fragments[i / 4].x : fragments[i / 4].y, i % 2);
    emulator::exchange(0);
    const auto* warp = operands + thread - lane;
    for (int i = 0; i < 4; ++i) {
        double sum = sums[i];
        for (int k = 0; k < 16; ++k)
            sum += double(warp[lane / 4 * 4 + k / 4][i / 2][k % 4]) * warp[(lane % 4 * 2 + i % 2) * 4 + k / 4][2][k % 4];
        sums[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(sum) >> 29 << 29);
    }
    emulator::exchange(0);
}

inline unsigned round_to_half(float value) { return std::bit_cast<uint16_t>(_Float16(value)); }
inline unsigned round_to_halves(float low, float high) { return round_to_half(low) | round_to_half(high) << 16; }

inline unsigned truncate_to_halves(float low, float high) {
    const auto truncate = [](float value) {
        const unsigned nearest = round_to_half(value);
        return std::isnan(value) ? 0x7fff : nearest - (std::abs(unpack_half(nearest, 0)) > std::abs(value));
    };
    return truncate(low) | truncate(high) << 16;
}

template <class Compare> unsigned select_halves(unsigned left, unsigned right, Compare is_better) {
    unsigned packed = 0;
    for (int i = 0; i < 2; ++i) {
        const float first = unpack_half(left, i), second = unpack_half(right, i);
        packed |= (std::isnan(first) || is_better(second, first) ? right : left) & 0xffffu << 16 * i;
    }
    return packed;
}
inline unsigned max_halves(unsigned left, unsigned right) { return select_halves(left, right, std::greater()); }
inline unsigned min_halves(unsigned left, unsigned right) { return select_halves(left, right, std::less()); }

inline float approximate_sqrt(float value) { return std::sqrt(value); }
inline float approximate_reciprocal(float value) { return 1 / value; }
inline void prefetch(const void*) {}
inline unsigned* get_shared_memory() { return emulator::shared_memory.data(); }
