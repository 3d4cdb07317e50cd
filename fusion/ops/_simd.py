"""A Numba type of LANE_COUNT float32, for loops that LLVM's vectorizer handles badly: short ones, and those over RGB.

It is LLVM's portable vector type, with the operators +, -, * and /. A number in place of a vector is repeated. Arrays
must be C-contiguous, and are indexed as if they were flat. No bounds are checked, even with NUMBA_BOUNDSCHECK.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 8
"""The number of float32 in a 256-bit vector."""
_LLVM_TYPE = ir.VectorType(ir.FloatType(), LANE_COUNT)
_BYTE_COUNT = 4 * LANE_COUNT
_BYTES_TYPE = ir.VectorType(ir.IntType(8), _BYTE_COUNT)
_INTEGERS_TYPE = ir.VectorType(ir.IntType(32), LANE_COUNT)
_ROUNDING_OFFSET = 2.0**23
"""A float32 sum with this has no fractional bits, and its lowest byte is the rounded other term."""
define_intrinsic: Any = intrinsic
"""Numba's annotations omit that callers do not pass the typing context."""
Vector = Any


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANE_COUNT}")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_TYPE))


def _shuffle_lanes(builder: Any, first: Any, indices: Iterable[int], second: Any = None) -> Any:
    """Return the lanes at `indices` of `first` followed by `second`, which is zeros by default."""
    mask = list(indices)
    second = first.type(None) if second is None else second
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(mask))(mask))


def _cast_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any = types.float32) -> Any:
    """Return `value` if it is a vector, and otherwise a vector of `dtype` that repeats it."""
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, dtype)
    vector = builder.insert_element(ir.VectorType(number.type, LANE_COUNT)(None), number, ir.IntType(32)(0))
    return _shuffle_lanes(builder, vector, [0] * LANE_COUNT)


def _get_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, count: int = LANE_COUNT, offset: int = 0
) -> Any:
    """Return a pointer to `count` elements of the array `arguments[0]`, from index `arguments[1]` + `offset`."""
    array, index, *_ = arguments
    data = context.make_array(signature.args[0])(context, builder, array).data
    vector_type = ir.VectorType(context.get_data_type(signature.args[0].dtype), count)
    return builder.bitcast(builder.gep(data, [builder.add(index, index.type(offset))]), vector_type.as_pointer())


def _select_lanes(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    """Return the minimum for the `comparison` "<", or the maximum for ">". It is `second` where a lane is NaN."""
    return builder.select(builder.fcmp_ordered(comparison, first, second), first, second)


def _convert_to_bytes(builder: Any, vector: Any) -> Any:
    """Return the bytes of a vector in which byte 4i is lane i of `vector`, rounded. Lanes must be in 0..255."""
    return builder.bitcast(builder.fadd(vector, _LLVM_TYPE(_ROUNDING_OFFSET)), _BYTES_TYPE)


def _create_generator(build: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that calls `build(builder, *vectors)`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        return build(builder, *(_cast_lanes(context, builder, *operand) for operand in operands))

    return generate_code


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    generate_code = _create_generator(
        lambda builder, first, second: getattr(builder, instruction)(first, second, flags=["contract", "arcp", "nsz"])
    )
    type_callable(function)(lambda context: lambda first, second: _VECTOR if _VECTOR in (first, second) else None)
    for operands in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
        lower_builtin(function, *operands)(generate_code)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@define_intrinsic
def create_vector(typing_context: Any, value: Any) -> Any:
    """Return the vector that repeats `value`."""
    return _VECTOR(value), _create_generator(lambda builder, vector: vector)


@define_intrinsic
def select_minimum(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the smaller value in each lane."""
    return _VECTOR(first, second), _create_generator(lambda builder, *pair: _select_lanes(builder, "<", *pair))


@define_intrinsic
def select_maximum(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the larger value in each lane."""
    return _VECTOR(first, second), _create_generator(lambda builder, *pair: _select_lanes(builder, ">", *pair))


def _call_llvm_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any, **options: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f32")
    return builder.call(function, arguments, **options)


@define_intrinsic
def round_lanes(typing_context: Any, vector: Any) -> Any:
    """Return `np.rint` of each lane."""
    return _VECTOR(vector), _create_generator(
        lambda builder, lanes: _call_llvm_intrinsic(builder, "rint", _LLVM_TYPE, lanes)
    )


@define_intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def build_sum(builder: Any, lanes: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call_llvm_intrinsic(builder, "vector.reduce.fadd", start.type, start, lanes, fastmath=["reassoc"])

    return types.float32(_VECTOR), _create_generator(build_sum)


@define_intrinsic
def transpose_lanes(typing_context: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return four vectors with each 4 x 4 block of lanes transposed. No value crosses a 128-bit boundary."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shuffle_blocks(pair: Any, pattern: tuple[int, ...], shift: int) -> Any:
            indices = (block + index + shift for block in range(0, LANE_COUNT, 4) for index in pattern)
            return _shuffle_lanes(builder, pair[0], indices, pair[1])

        rows = []
        for half in (0, 2):
            pair = [shuffle_blocks(arguments[i : i + 2], (0, LANE_COUNT, 1, LANE_COUNT + 1), half) for i in (0, 2)]
            rows += [shuffle_blocks(pair, (0, 1, LANE_COUNT, LANE_COUNT + 1), shift) for shift in (0, 2)]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_VECTOR, 4)(_VECTOR, _VECTOR, _VECTOR, _VECTOR), generate_code


@define_intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the elements of `array`, which is float32 or unsigned, from `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.load(_get_pointer(context, builder, signature, arguments), align=1)
        return lanes if array.dtype == types.float32 else builder.uitofp(lanes, _LLVM_TYPE)

    return _VECTOR(array, types.intp), generate_code


@define_intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `value` to `array` from `index`: any number, or a vector to float32 or, rounded and saturated, to uint8."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _cast_lanes(context, builder, arguments[2], value, array.dtype)
        if value == _VECTOR and array.dtype == types.uint8:
            lanes = _select_lanes(builder, "<", _select_lanes(builder, ">", lanes, _LLVM_TYPE(None)), _LLVM_TYPE(255.0))
            lanes = _shuffle_lanes(builder, _convert_to_bytes(builder, lanes), range(0, _BYTE_COUNT, 4))
        builder.store(lanes, _get_pointer(context, builder, signature, arguments), align=1)

    return types.void(array, types.intp, value), generate_code


@define_intrinsic
def load_rgb(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the vectors R, G and B of the interleaved pixels of uint8 or float32 `array`, from element `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Each load has half of the pixels, so that a channel is one shuffle within the 128-bit halves of a register.
        halves = [
            builder.load(_get_pointer(context, builder, signature, arguments, 2 * LANE_COUNT, offset), align=1)
            for offset in (0, LANE_COUNT)
        ]
        samples = _shuffle_lanes(builder, halves[0], range(_BYTE_COUNT), halves[1])
        starts = [3 * lane + LANE_COUNT * (2 * lane >= LANE_COUNT) for lane in range(LANE_COUNT)]

        def extract_channel(channel: int) -> Any:
            if array.dtype == types.float32:
                return _shuffle_lanes(builder, samples, (start + channel for start in starts))
            indices = (_BYTE_COUNT if byte else start + channel for start in starts for byte in range(4))
            return builder.sitofp(
                builder.bitcast(_shuffle_lanes(builder, samples, indices), _INTEGERS_TYPE), _LLVM_TYPE
            )

        return context.make_tuple(builder, signature.return_type, list(map(extract_channel, range(3))))

    return types.UniTuple(_VECTOR, 3)(array, types.intp), generate_code


@define_intrinsic
def store_rgb(typing_context: Any, array: Any, index: Any, red: Any, green: Any, blue: Any) -> Any:
    """Write three vectors in 0..255, rounded, as interleaved pixels to uint8 `array` from element `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words = _INTEGERS_TYPE(None)
        for vector in reversed(arguments[2:]):  # The shifts move the rounding offsets' bits into the unused byte.
            integers = builder.bitcast(_convert_to_bytes(builder, vector), _INTEGERS_TYPE)
            words = builder.or_(builder.shl(words, _INTEGERS_TYPE(8)), integers)
        indices = (index for index in range(_BYTE_COUNT) if index % 4 < 3)
        pixels = _shuffle_lanes(builder, builder.bitcast(words, _BYTES_TYPE), indices)
        builder.store(pixels, _get_pointer(context, builder, signature, arguments, 3 * LANE_COUNT), align=1)

    return types.void(array, types.intp, _VECTOR, _VECTOR, _VECTOR), generate_code
