// Cox's score with plain sums.
#define KERNEL risk_set
constexpr bool CARRIES = false;
#include "risk_set.cuh"
