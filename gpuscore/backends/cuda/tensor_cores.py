"""The compile-time shape of a tensor-core kernel, as in `kernels/tensor_core.cuh`."""

from typing import NamedTuple

from gpuscore.backends.cuda.device import WARP
from gpuscore.backends.cuda.sources import Constants

#: The most columns of which a warp can keep a tile in registers.
MAX_COLUMN_COUNT = 224


class KernelShape(NamedTuple):
    #: The padded column count over 16, the 16-row tiles that a warp keeps in registers, and the threads per block.
    step_count: int
    tile_count: int
    thread_count: int

    @property
    def block_rows(self) -> int:
        return self.thread_count // WARP * 16 * self.tile_count

    def get_constants(self, **more: int) -> Constants:
        return tuple((name.upper(), value) for name, value in (self._asdict() | more).items())
