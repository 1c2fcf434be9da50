// Cox's score for many samples.
#define KERNEL risk_set_long
constexpr bool CARRIES = true;
#include "risk_set.cuh"
