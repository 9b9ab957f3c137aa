"""Passes a named tuple of many arrays to a kernel at the cost of one argument.

At every call, Numba works out each array's type and then converts it, with the GIL held. For the
hundred arrays of a step, that takes as long as all the rest of the step's Python.
"""

from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])
# By `_layout`, since `numba.typeof` takes longer than to copy a whole model.
_types: dict[object, types.Type] = {}


def pin(arrays: Arrays) -> Arrays:
    """Return what a kernel takes for this named tuple. Only a kernel can read its fields."""
    return cast(Arrays, _Pinned(arrays))


class _Pinned:
    def __init__(self, arrays: tuple[Any, ...]) -> None:
        if (layout := _layout(arrays)) not in _types:
            _types[layout] = _PinnedTuple(numba.typeof(arrays))
        self.arrays, self._numba_type_ = arrays, _types[layout]
        # The bytes of the converted tuple, once a kernel has been given it.
        self.converted = b""

    def __reduce__(self) -> tuple[Any, ...]:
        # The bytes hold addresses, which a copy must not inherit.
        return _Pinned, (self.arrays,)


def _layout(value: object) -> object:
    """Return all that decides the type that Numba gives to a value."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_layout, value)) if isinstance(value, tuple) else type(value)


class _PinnedTuple(types.NamedTuple):
    def __init__(self, plain: types.NamedTuple) -> None:
        super().__init__(plain.types, plain.instance_class)
        self.plain, self.name = plain, f"pinned {plain}"


extending.register_model(_PinnedTuple)(extending.models.TupleModel)


@extending.unbox(_PinnedTuple)
def _unbox(kind: _PinnedTuple, pinned: Any, unboxing: Any) -> extending.NativeValue:
    """Emit code that converts the tuple at the first call, and loads the result at later ones.

    That is safe only because our kernels count no references: a converted array is bare addresses,
    with nothing to release, and stays valid while `_Pinned` holds the tuple.
    """
    python, builder, context = unboxing.pyapi, unboxing.builder, unboxing.context
    struct = context.get_value_type(kind)

    def attribute(name: str) -> Any:
        value = python.object_getattr_string(pinned, name)
        # Its owner keeps it alive.
        python.decref(value)
        return value

    with builder.if_then(cgutils.is_null(builder, python.object_istrue(attribute("converted")))):
        value = unboxing.unbox(kind.plain, attribute("arrays")).value
        start = builder.bitcast(cgutils.alloca_once_value(builder, value), python.cstring)
        size = python.py_ssize_t(context.get_abi_sizeof(struct))
        converted = python.bytes_from_string_and_size(start, size)
        python.object_setattr_string(pinned, "converted", converted)
        python.decref(converted)
    start = python.bytes_as_string(attribute("converted"))
    return extending.NativeValue(builder.load(builder.bitcast(start, struct.as_pointer())))
