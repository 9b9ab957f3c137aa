"""Sixteen numbers at once, as a Numba type.

A `Lanes` value is an LLVM vector of float32, int32 or flags, which becomes whatever SIMD the CPU
has. Operators work lane by lane, and a plain number stands for itself in every lane. Nothing is
fused or approximated, so results are the same bits on every CPU. Indices are never checked.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
_FEATURES = vars(config)["CPU_FEATURES"] or codegen.get_host_cpu_features()
# Whether writing only some lanes is quick. Without AVX-512, it is slow on AMD's CPUs.
HAS_MASKED_STORES = "+avx512f" in _FEATURES
# In annotations: what kernels hold, and Python never sees.
Lanes = Any
# A whole number that is unsigned in a kernel, so that Numba doesn't check it for being negative.
Index = Any

_ELEMENTS = {"float32": ir.FloatType(), "int32": ir.IntType(32), "bool": ir.IntType(1)}
_INDEX = ir.IntType(32)


class LanesType(types.Type):
    """Numba's type for sixteen values of one element type."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        self.vector = ir.VectorType(_ELEMENTS[element.name], WIDTH)
        super().__init__(f"Lanes({element})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


FLOATS, INTS, FLAGS = LanesType(types.float32), LanesType(types.int32), LanesType(types.boolean)


def intrinsic(returns: Any, promote_from: int | None = None) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that emits LLVM from a builder and its arguments' values.

    `returns` is the result's type, or a function from the arguments' types to it. An array arrives
    as a pointer, and a list leaves as a tuple. Arguments from `promote_from` on take that type.
    """

    def define(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def typer(_: Any, *kinds: Any) -> Any:
            result: Any = returns if isinstance(returns, types.Type) else returns(*kinds)

            def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                values = list(values)
                for at, kind in enumerate(kinds):
                    if isinstance(kind, types.Array):
                        values[at] = context.make_array(kind)(context, builder, values[at]).data
                    elif promote_from is not None and at >= promote_from:
                        values[at] = _as_lanes(context, builder, values[at], kind, result)
                made = emit(builder, *values)
                return cgutils.pack_array(builder, made) if isinstance(made, list) else made

            return result(*kinds), lower

        return extending.intrinsic(typer)

    return define


def constant(values: Any) -> ir.Constant:
    """Return an LLVM vector of these whole numbers."""
    values = list(values)
    return ir.Constant(ir.VectorType(_INDEX, len(values)), values)


def broadcast(builder: Any, value: Any) -> Any:
    """Emit a vector with this value in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, constant([0] * WIDTH))


def call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Emit a call of the LLVM function of this name."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: LanesType) -> Any:
    if not isinstance(given, LanesType):
        return broadcast(builder, context.cast(builder, value, given, wanted.element))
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
        a, b = (_as_lanes(context, builder, value, given, kind) for value, given in pairs)
        return emit(builder, kind == FLOATS, a, b)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *pair)(lower)


def _instruction(on_floats: str, on_ints: str, *options: str) -> Callable[..., Any]:
    def emit(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if is_float else on_ints)(*options, a, b)

    return emit


_comparison = functools.partial(_instruction, "fcmp_ordered", "icmp_signed")


def _choice(symbol: str) -> Callable[..., Any]:
    """Emit `min` or `max`, which give their second argument if the first is NaN."""
    compare = _comparison(symbol)
    return lambda builder, is_float, a, b: builder.select(compare(builder, is_float, a, b), a, b)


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
_SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _symbol in _SYMBOLS.items():
    _define([getattr(operator, _name)], _comparison(_symbol), compares=True)


def _float_function(name: str) -> Any:
    return intrinsic(FLOATS)(lambda builder, v: call(builder, f"llvm.{name}.v16f32", v.type, [v]))


def _flag_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))


floats, ints = (intrinsic(kind, promote_from=0)(lambda _, value: value) for kind in (FLOATS, INTS))
sqrt, floor, ceil, rint, fabs = map(_float_function, ("sqrt", "floor", "ceil", "rint", "fabs"))
bits_of = intrinsic(INTS)(lambda builder, value: builder.bitcast(value, INTS.vector))
from_bits = intrinsic(FLOATS)(lambda builder, value: builder.bitcast(value, FLOATS.vector))
negate = intrinsic(FLAGS)(lambda builder, flags: builder.not_(flags))
# A whole number with a bit for each set flag, lane 0 lowest.
mask = intrinsic(types.int64)(_flag_bits)
# How many bits of such a number are set, and the lowest.
count = intrinsic(types.int64)(lambda builder, bits: builder.ctpop(bits))
first = intrinsic(types.int64)(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))


@intrinsic(INTS)
def numbers(_: Any) -> Any:
    """Return each lane's own number, 0 to 15."""
    return constant(range(WIDTH))


@intrinsic(lambda values, _: values.element)
def lane(builder: Any, values: Any, index: Any) -> Any:
    """Return the value in one lane."""
    return builder.extract_element(values, index)


@intrinsic(lambda values, _: values)
def pick(builder: Any, values: Any, indices: Any) -> Any:
    """Return, in each lane, the value in the lane that it names."""
    picked = ir.Constant(values.type, ir.Undefined)
    for at in map(_INDEX, range(WIDTH)):
        value = builder.extract_element(values, builder.extract_element(indices, at))
        picked = builder.insert_element(picked, value, at)
    return picked


@intrinsic(lambda _, if_set, otherwise: _common(if_set, otherwise), promote_from=1)
def where(builder: Any, flags: Any, if_set: Any, otherwise: Any) -> Any:
    """Choose between two values lane by lane, as `np.where` does."""
    return builder.select(flags, if_set, otherwise)
