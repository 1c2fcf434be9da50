"""Explicit vectors for Numba, so that hot loops keep their values in registers.

A `Vector` is an LLVM vector, which LLVM splits over whatever registers the processor has. It supports
+, -, *, /, abs, > and >=, and the functions below. Nothing is reordered, so results do not depend on a
value's lane or on the thread that computed it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
#: Float32 values per vector. Six vectors, the product's accumulators, must fit the registers.
LANES = 64 if "+avx512f" in _FEATURES else 16
#: Float64 values per vector. It is the same everywhere, because it fixes the order of exact sums.
DOUBLE_LANES = 8
_HAS_VNNI = "+avx512vnni" in _FEATURES
#: Whether one instruction multiplies pairs of int16 and adds them up, at up to twice the rate of float32.
HAS_PAIRS = _HAS_VNNI or (LANES == 16 and "+avx2" in _FEATURES)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _vector_of(dtype: Any) -> Vector:
    return Vector(dtype, DOUBLE_LANES if dtype == types.float64 else LANES)


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _define_operator(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, Vector) and left == right:
                return Vector(types.boolean, left.width) if compares else left
            return None

        return typer

    lower_builtin(function, Vector, Vector)(lambda context, builder, signature, args: emit(builder, *args))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define_operator(operator.ge, lambda builder, a, b: builder.fcmp_ordered(">=", a, b), compares=True)
type_callable(abs)(lambda context: lambda value: value if isinstance(value, Vector) else None)
lower_builtin(abs, Vector)(lambda context, builder, signature, args: _call(builder, "fabs", *args))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    element = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(element, context.get_value_type(_vector_of(array_type.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`, in a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=4)

    return (_vector_of(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)

    fits = array.layout == "C" and value == _vector_of(array.dtype)
    return (types.void(array, index, value), emit) if fits else None


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(ir.IntType(32), width), None))


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A float32 vector with the value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, context.cast(builder, args[0], signature.args[0], types.float32), LANES)

    return _vector_of(types.float32)(value), emit


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """The same, in the value's own type."""
    return _vector_of(value)(value), lambda context, builder, signature, args: _broadcast(builder, args[0], LANES)


def _by_registers(builder: Any, name: str, *values: Any, masked: bool = False, operand_type: Any = None) -> Any:
    """An x86 instruction on each register's lanes. The operands are reinterpreted as `operand_type`, if it is given."""

    def lanes(first: int, count: int) -> Any:
        return ir.Constant(ir.VectorType(ir.IntType(32), count), list(range(first, first + count)))

    register = ir.VectorType(values[0].type.element, 16 if LANES == 64 else 8)
    operand_type, mask = operand_type or register, [ir.IntType(16)(-1)] * masked
    kind = ir.FunctionType(register, [operand_type] * len(values) + [each.type for each in mask])
    function, parts = cgutils.get_or_insert_function(builder.module, kind, name), []
    for first in range(0, LANES, register.count):
        operands = (builder.shuffle_vector(value, value, lanes(first, register.count)) for value in values)
        parts.append(builder.call(function, [builder.bitcast(each, operand_type) for each in operands] + mask))
    while len(parts) > 1:
        both = lanes(0, 2 * parts[0].type.count)
        parts = [builder.shuffle_vector(low, high, both) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can. An int32 of a or b is a pair of int16, and both products are added."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if a.dtype != types.int32:
            return _call(builder, "fmuladd", *args)
        if _HAS_VNNI:
            return _by_registers(builder, "llvm.x86.avx512.vpdpwssd.512", args[2], *args[:2])
        pairs = ir.VectorType(ir.IntType(16), 16)
        return builder.add(args[2], _by_registers(builder, "llvm.x86.avx2.pmadd.wd", *args[:2], operand_type=pairs))

    return a(a, b, c), emit


@intrinsic
def as_floats(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.FloatType(), LANES)) if value.dtype == types.int32 else args[0]

    return _vector_of(types.float32)(value), emit


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, args: _call(builder, "sqrt", *args)


@intrinsic
def quick_sqrt(typing: Any, value: Any) -> Any:
    """Of positive values, within 3 units in the last place. With AVX-512 it leaves the slow divider to divisions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if LANES != 64:
            return _call(builder, "sqrt", *args)
        inverse = _by_registers(builder, "llvm.x86.avx512.rsqrt14.ps.512", args[0], args[0], masked=True)
        root, half = builder.fmul(args[0], inverse), builder.fmul(inverse, ir.Constant(inverse.type, [0.5] * LANES))
        return _call(builder, "fmuladd", _call(builder, "fmuladd", builder.fneg(root), root, args[0]), half, root)

    return value(value), emit


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return size(size, sign), lambda context, builder, signature, args: _call(builder, "copysign", *args)


@intrinsic
def select(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    return yes(mask, yes, no), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), emit


@intrinsic
def from_bits(typing: Any, value: Any) -> Any:
    """The float32 values whose bits are these whole numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptosi(args[0], ir.VectorType(ir.IntType(32), LANES)), args[0].type)

    return value(value), emit


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, args: _call(builder, "floor", *args)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, added in a fixed pairwise order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.extract_element(args[0], ir.IntType(32)(lane)) for lane in range(value.width)]
        while len(parts) > 1:
            half = len(parts) // 2
            parts = [builder.fadd(a, b) for a, b in zip(parts[:half], parts[half:], strict=True)]
        return parts[0]

    return value.dtype(value), emit


@intrinsic
def lane_bits(typing: Any, mask: Any) -> Any:
    """A comparison's outcome as an integer, with lane i in bit i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.width))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(mask), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


@intrinsic
def grid_bins(typing: Any, size: Any, shift: Any, low: Any, high: Any) -> Any:
    """min(float bits >> shift, high) − low + LANES − 1, for values that are not negative.

    Those at or below `low` fall into the first LANES bins, a bin for each lane: increments of a single
    counter would wait for each other.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift, low, high = (_broadcast(builder, value, LANES) for value in args[1:])
        bins = _call(builder, "smin", builder.lshr(builder.bitcast(args[0], low.type), shift), high)
        bins = builder.add(builder.sub(bins, low), ir.Constant(low.type, [LANES - 1] * LANES))
        return _call(builder, "smax", bins, ir.Constant(low.type, list(range(LANES))))

    return _vector_of(types.uint32)(size, types.uint32, types.uint32, types.uint32), emit
