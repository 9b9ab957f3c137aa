"""Moving `Lanes` to and from memory.

A source is a contiguous array, taken as flat, or the address of float32 values in a mapped file.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from libero_rig._support.compiled import inline_kernel
from libero_rig.render.software import lanes
from libero_rig.render.software.lanes import (
    FLOATS,
    INTS,
    WIDTH,
    Lanes,
    LanesType,
    constant,
    intrinsic,
)

_BYTE, _WORD, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
# For each byte, the numbers of its bits, with the set ones first. One more row pads the last load.
_SET_BITS = np.argsort(~np.arange(257)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


def _kind(source: Any, _: Any) -> LanesType:
    return LanesType(source.dtype) if isinstance(source, types.Array) else FLOATS


def _pointer(builder: Any, source: Any, index: Any) -> Any:
    if not source.type.is_pointer:
        source = builder.inttoptr(source, ir.FloatType().as_pointer())
    return builder.gep(source, [index])


def _read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _read_lanes(builder: Any, source: Any, index: Any) -> Any:
    pointer = _pointer(builder, source, index)
    return _read(builder, pointer, ir.VectorType(pointer.type.pointee, WIDTH))


def _write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _deal(builder: Any, rows: list[Any], evens: list[int], to_odd: int) -> list[Any]:
    """Deal four vectors out into four, by twice parting each pair's even places from its odd."""
    picks = constant(evens), constant(place + to_odd for place in evens)
    for _ in range(2):
        pairs = rows[:2], rows[2:]
        rows = [builder.shuffle_vector(a, b, pick) for pick in picks for a, b in pairs]
    return rows


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose sixteen rows within runs of four, then the runs. AVX2 has a shuffle for each."""
    within = [run + place for run in range(0, WIDTH, 4) for place in (0, 2, WIDTH, WIDTH + 2)]
    whole = [run + place for run in range(0, 2 * WIDTH, 8) for place in range(4)]
    groups = [_deal(builder, rows[first : first + 4], within, 1) for first in range(0, WIDTH, 4)]
    dealt = [_deal(builder, list(alike), whole, 4) for alike in zip(*groups, strict=True)]
    return [column for columns in zip(*dealt, strict=True) for column in columns]


@intrinsic(_kind)
def load(builder: Any, source: Any, index: Any) -> Any:
    """Return the sixteen values that begin at `index`."""
    return _read_lanes(builder, source, index)


@intrinsic(types.void)
def store(builder: Any, target: Any, index: Any, values: Any) -> None:
    """Write sixteen values, beginning at `index`."""
    _write(builder, _pointer(builder, target, index), values)


@intrinsic(types.void)
def prefetch(builder: Any, source: Any, index: Any) -> None:
    """Start fetching a cache line that will soon be read."""
    pointer = builder.bitcast(_pointer(builder, source, index), _BYTE.as_pointer())
    lanes.call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _WORD(0), _WORD(3), _WORD(1)])


@inline_kernel
def load_three(rows: np.ndarray, index: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return sixteen vectors from an array's three rows, beginning at the column `index`."""
    return load(rows[0], index), load(rows[1], index), load(rows[2], index)


@inline_kernel
def store_three(rows: np.ndarray, index: int, values: tuple[Lanes, Lanes, Lanes]) -> None:
    """Write sixteen vectors to an array's three rows, beginning at the column `index`."""
    store(rows[0], index, values[0])
    store(rows[1], index, values[1])
    store(rows[2], index, values[2])


@inline_kernel
def append_flagged(listed: np.ndarray, length: int, first: int, flags: int) -> int:
    """Append `first` plus the number of each lane in a `mask` to a list, and return its length.

    It writes up to sixteen values past the end. A compressing store needs AVX-512 to be fast.
    """
    for half in (0, 8):
        byte = flags >> half & 255
        store(listed, length, load(_SET_BITS, byte * 8) + (first + half))
        length += lanes.count(byte)
    return length


@intrinsic(types.int64)
def load_eight_bytes(builder: Any, address: Any) -> Any:
    """Return the bytes at an address, which need not be aligned, as one number."""
    return _read(builder, builder.inttoptr(address, _BYTE.as_pointer()), _LONG)


@intrinsic(types.UniTuple(INTS, 2))
def load_texel_pairs(builder: Any, source: Any) -> Any:
    """Split sixteen runs of eight bytes into two RGB texels, each in a word's low three bytes."""
    pairs = _read_lanes(builder, source, _LONG(0))
    halves = pairs, builder.lshr(pairs, lanes.broadcast(builder, _LONG(24)))
    return [builder.trunc(half, INTS.vector) for half in halves]


@intrinsic(types.void)
def store_rgb(builder: Any, lower: Any, upper: Any, colours: Any) -> None:
    """Write the low three bytes of four blocks' pixels to two rows of an image, by address."""
    every = builder.bitcast(colours, ir.VectorType(_BYTE, 4 * WIDTH))
    for up, address in enumerate((lower, upper)):
        in_row = constant(i for i in range(4 * WIDTH) if i % 4 < 3 and i // 8 % 2 == up)
        kept = builder.shuffle_vector(every, every, in_row)
        _write(builder, builder.inttoptr(address, _BYTE.as_pointer()), kept)


@intrinsic(types.UniTuple(INTS, 4))
def load_samples(builder: Any, source: Any, index: Any) -> Any:
    """Return sixteen pixels' samples as four `Lanes`: their firsts, their seconds, and so on."""
    start = _pointer(builder, source, index)
    rows = [_read_lanes(builder, start, _LONG(WIDTH * i)) for i in range(4)]
    return _deal(builder, rows, list(range(0, 2 * WIDTH, 2)), 1)


@intrinsic(types.UniTuple(FLOATS, WIDTH))
def load_rows(builder: Any, source: Any, starts: Any, offset: Any) -> Any:
    """Return the runs of floats at `offset` from an array's first sixteen starts, by column."""
    shifted = _pointer(builder, source, offset)
    indices = [builder.load(builder.gep(starts, [_LONG(i)])) for i in range(WIDTH)]
    return _transpose(builder, [_read_lanes(builder, shifted, index) for index in indices])


@intrinsic(types.UniTuple(FLOATS, WIDTH))
def broadcast_row(builder: Any, source: Any, index: Any) -> Any:
    """Return what `load_rows` would if every lane had this same index."""
    start = _pointer(builder, source, index)
    values = [builder.load(builder.gep(start, [_LONG(i)])) for i in range(WIDTH)]
    return [lanes.broadcast(builder, value) for value in values]


@intrinsic(types.void)
def store_rows(builder: Any, target: Any, index: Any, stride: Any, columns: Any) -> None:
    """Write what `load_rows` would read, as rows that lie `stride` apart."""
    start = _pointer(builder, target, index)
    for number, row in enumerate(_transpose(builder, cgutils.unpack_tuple(builder, columns))):
        _write(builder, builder.gep(start, [builder.mul(stride, _LONG(number))]), row)
