"""SplitMix64, whose streams can start anywhere, for compiled loops."""

from typing import Any

import numpy as np

from gpuscore._util.jit import inline

#: What the state grows by with each number.
STEP = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(state: Any) -> Any:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def below(limit: int, random: Any) -> Any:
    """A whole number under a limit of at most 2¹⁶, from the top 48 bits."""
    return ((random >> np.uint64(16)) * np.uint64(limit)) >> np.uint64(48)
