"""Sixteen numbers at once, as a Numba type.

A `Lanes` value is an LLVM vector of float32, int32 or flags, which becomes whatever SIMD the CPU
has. Operators work lane by lane, and a plain number stands for itself in every lane. Nothing is
fused or approximated, so results are the same bits on every CPU. Indices are never checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
# In annotations: what kernels hold, and Python never sees.
Lanes = Any

# Untyped, since callers leave out the first parameter and pass values in place of their types.
intrinsic: Any = extending.intrinsic

_ELEMENTS = {"float32": ir.FloatType(), "int32": ir.IntType(32), "bool": ir.IntType(1)}
_INDEX = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        self.vector = ir.VectorType(_ELEMENTS[element.name], WIDTH)
        super().__init__(f"Lanes({element})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


FLOATS, INTS, FLAGS = LanesType(types.float32), LanesType(types.int32), LanesType(types.boolean)


def constant(values: Any) -> ir.Constant:
    values = list(values)
    return ir.Constant(ir.VectorType(_INDEX, len(values)), values)


def spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, constant([0] * WIDTH))


def call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: LanesType) -> Any:
    if not isinstance(given, LanesType):
        return spread(builder, context.cast(builder, value, given, wanted.element))
    if given == wanted:
        return value
    if given == FLAGS:
        return builder.zext(value, wanted.vector)
    return (builder.sitofp if wanted == FLOATS else builder.fptosi)(value, wanted.vector)


def _common(*kinds: Any) -> LanesType:
    if any(kind == FLOATS or isinstance(kind, types.Float) for kind in kinds):
        return FLOATS
    return FLAGS if all(kind == FLAGS for kind in kinds) else INTS


def _define(functions: list[Any], emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Teach Numba a function of two values, of which at least one is `Lanes`."""

    def typer(a: Any, b: Any) -> LanesType | None:
        if isinstance(a, LanesType) or isinstance(b, LanesType):
            return FLAGS if compares else _common(a, b)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(
            builder, kind == FLOATS, *(_as_lanes(context, builder, *p, kind) for p in pairs)
        )

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *pair)(lower)


def _instruction(on_floats: str, on_ints: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, on_floats if is_float else on_ints)(
        a, b
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    """`min` or `max`, which give their second argument if the first is NaN."""
    return lambda builder, is_float, a, b: builder.select(
        _comparison(symbol)(builder, is_float, a, b), a, b
    )


_define([operator.add, operator.iadd], _instruction("fadd", "add"))
_define([operator.sub, operator.isub], _instruction("fsub", "sub"))
_define([operator.mul, operator.imul], _instruction("fmul", "mul"))
_define([operator.truediv], _instruction("fdiv", "sdiv"))
_define([operator.and_, operator.iand], _instruction("", "and_"))
_define([operator.or_, operator.ior], _instruction("", "or_"))
_define([operator.lshift], _instruction("", "shl"))
_define([operator.rshift], _instruction("", "lshr"))
_define([min], _choice("<"))
_define([max], _choice(">"))
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define([getattr(operator, _name)], _comparison(_symbol), compares=True)


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def function(_: Any, value: Any) -> Any:
        return result(value), lambda context, builder, signature, args: emit(builder, args[0])

    return function


def _float_function(name: str) -> Any:
    return _unary(FLOATS, lambda builder, v: call(builder, f"llvm.{name}.v16f32", v.type, [v]))


def _conversion(wanted: LanesType) -> Any:
    @intrinsic
    def convert(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _as_lanes(context, builder, args[0], value, wanted)

        return wanted(value), emit

    return convert


def _flag_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))


floats, ints = _conversion(FLOATS), _conversion(INTS)
sqrt, floor, ceil, rint, magnitude = map(_float_function, ("sqrt", "floor", "ceil", "rint", "fabs"))
bits_of = _unary(INTS, lambda builder, value: builder.bitcast(value, INTS.vector))
from_bits = _unary(FLOATS, lambda builder, value: builder.bitcast(value, FLOATS.vector))
negate = _unary(FLAGS, lambda builder, flags: builder.not_(flags))
# A whole number with a bit for each set flag, lane 0 lowest.
mask = _unary(types.int64, _flag_bits)
count = _unary(types.int64, lambda builder, flags: builder.ctpop(_flag_bits(builder, flags)))
# The lowest set bit of such a number.
first = _unary(types.int64, lambda builder, bits: builder.cttz(bits, cgutils.true_bit))


@intrinsic
def numbers(_: Any) -> Any:
    """0 to 15."""
    return INTS(), lambda *_: constant(range(WIDTH))


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    return value.element(value, index), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def where(_: Any, flags: Any, if_set: Any, otherwise: Any) -> Any:
    kind = _common(if_set, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = _as_lanes(context, builder, args[1], if_set, kind)
        return builder.select(
            args[0], chosen, _as_lanes(context, builder, args[2], otherwise, kind)
        )

    return kind(flags, if_set, otherwise), emit
