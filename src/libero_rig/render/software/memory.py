"""Moving `Lanes` to and from memory.

A source is a contiguous array, taken as flat, or the address of float32 values in a mapped file.
"""

from typing import Any

from llvmlite import ir
from numba import types

from libero_rig.render.software.lanes import (
    FLOATS,
    INTS,
    WIDTH,
    LanesType,
    call,
    constant,
    intrinsic,
    spread,
)

_BYTE, _WORD, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _kind(source: Any) -> LanesType:
    return LanesType(source.dtype) if isinstance(source, types.Array) else FLOATS


def _pointer(context: Any, builder: Any, signature: Any, args: Any, index: Any = None) -> Any:
    """To the element that the first two arguments name, or to element `index` of the first."""
    source = signature.args[0]
    element = _kind(source).vector.element
    if isinstance(source, types.Array):
        start = context.make_array(source)(context, builder, args[0]).data
    else:
        start = builder.inttoptr(args[0], element.as_pointer())
    if index is None:
        index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(start, [index])


def _read(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def _write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _read_each(builder: Any, start: Any, offsets: Any, element: Any) -> Any:
    """Plain loads, lane by lane: they are as fast as a gather instruction, and often faster."""
    result = ir.Constant(ir.VectorType(element, WIDTH), ir.Undefined)
    for index in map(_WORD, range(WIDTH)):
        offset = builder.zext(builder.extract_element(offsets, index), _LONG)
        value = _read(builder, builder.gep(start, [offset]), element)
        result = builder.insert_element(result, value, index)
    return result


def _deal(builder: Any, rows: list[Any], evens: list[int], to_odd: int) -> list[Any]:
    """Deal four vectors out into four, by twice parting each pair's even places from its odd."""
    picks = constant(evens), constant(place + to_odd for place in evens)
    for _ in range(2):
        pairs = rows[:2], rows[2:]
        rows = [builder.shuffle_vector(a, b, pick) for pick in picks for a, b in pairs]
    return rows


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Of sixteen rows: within runs of four, then of the runs. AVX2 has one shuffle for each."""
    within = [run + place for run in range(0, WIDTH, 4) for place in (0, 2, WIDTH, WIDTH + 2)]
    whole = [run + place for run in range(0, 2 * WIDTH, 8) for place in range(4)]
    groups = [_deal(builder, rows[first : first + 4], within, 1) for first in range(0, WIDTH, 4)]
    dealt = [_deal(builder, list(alike), whole, 4) for alike in zip(*groups, strict=True)]
    return [column for columns in zip(*dealt, strict=True) for column in columns]


@intrinsic
def load(_: Any, source: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, _pointer(context, builder, signature, args), _kind(source).vector)

    return _kind(source)(source, index), emit


@intrinsic
def store(_: Any, target: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _write(builder, _pointer(context, builder, signature, args), args[2])

    return types.void(target, index, values), emit


@intrinsic
def prefetch(_: Any, source: Any, index: Any) -> Any:
    """Start fetching a cache line that will soon be read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, args), _BYTE.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _WORD(0), _WORD(3), _WORD(1)])

    return types.void(source, index), emit


@intrinsic
def spread_row(_: Any, source: Any, index: Any) -> Any:
    """What `load_rows` gives when every lane has the same index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pointer(context, builder, signature, args)
        values = [builder.load(builder.gep(start, [_LONG(i)])) for i in range(WIDTH)]
        return context.make_tuple(
            builder, signature.return_type, [spread(builder, v) for v in values]
        )

    return types.UniTuple(FLOATS, WIDTH)(source, index), emit


@intrinsic
def store_flagged(_: Any, target: Any, index: Any, values: Any, flags: Any) -> Any:
    """Store the flagged lanes side by side."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name = f"llvm.masked.compressstore.v16{'f32' if values == FLOATS else 'i32'}"
        pointer = _pointer(context, builder, signature, args)
        call(builder, name, ir.VoidType(), [args[2], pointer, args[3]])

    return types.void(target, index, values, flags), emit


@intrinsic
def gather(_: Any, source: Any, indices: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pointer(context, builder, signature, args, _LONG(0))
        return _read_each(builder, start, args[1], _kind(source).vector.element)

    return _kind(source)(source, indices), emit


@intrinsic
def gather_texel_pairs(_: Any, address: Any, byte_offsets: Any) -> Any:
    """Two neighbouring RGB texels a lane, each in the low three bytes of a word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = _read_each(builder, builder.inttoptr(args[0], _BYTE.as_pointer()), args[1], _LONG)
        halves = pairs, builder.lshr(pairs, spread(builder, _LONG(24)))
        words = [builder.trunc(half, INTS.vector) for half in halves]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(INTS, 2)(address, byte_offsets), emit


@intrinsic
def store_rgb(_: Any, address: Any, colours: Any) -> Any:
    """The low three bytes of each lane, side by side."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        every = builder.bitcast(args[1], ir.VectorType(_BYTE, 4 * WIDTH))
        kept = builder.shuffle_vector(every, every, constant(i for i in range(64) if i % 4 < 3))
        _write(builder, builder.inttoptr(args[0], _BYTE.as_pointer()), kept)

    return types.void(address, colours), emit


@intrinsic
def load_quartets(_: Any, source: Any, index: Any) -> Any:
    """Sixteen runs of four values, as four `Lanes`: the firsts, the seconds, and so on."""
    kind = _kind(source)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pointer(context, builder, signature, args)
        rows = [
            _read(builder, builder.gep(start, [_LONG(WIDTH * i)]), kind.vector) for i in range(4)
        ]
        dealt = _deal(builder, rows, list(range(0, 2 * WIDTH, 2)), 1)
        return context.make_tuple(builder, signature.return_type, dealt)

    return types.UniTuple(kind, 4)(source, index), emit


@intrinsic
def load_rows(_: Any, source: Any, indices: Any) -> Any:
    """The run of sixteen floats at each lane's index, as sixteen `Lanes`: one for each column."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = []
        for row in range(WIDTH):
            index = builder.zext(builder.extract_element(args[1], _WORD(row)), _LONG)
            pointer = _pointer(context, builder, signature, args, index)
            rows.append(_read(builder, pointer, FLOATS.vector))
        return context.make_tuple(builder, signature.return_type, _transpose(builder, rows))

    return types.UniTuple(FLOATS, WIDTH)(source, indices), emit


@intrinsic
def store_rows(_: Any, target: Any, index: Any, stride: Any, columns: Any) -> Any:
    """The inverse of `load_rows`, for rows that lie `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _pointer(context, builder, signature, args)
        rows = _transpose(builder, [builder.extract_value(args[3], i) for i in range(WIDTH)])
        for number, row in enumerate(rows):
            _write(builder, builder.gep(start, [builder.mul(args[2], _LONG(number))]), row)

    return types.void(target, index, types.intp, columns), emit
