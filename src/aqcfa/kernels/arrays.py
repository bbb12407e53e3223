"""Arrays of lanes: aligned for vector loads, and indexed without a test for negative indices."""

import operator
from functools import reduce
from typing import Any, TypeAlias

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

from aqcfa.kernels.lanes import LANES_OF, WIDTH

LaneArray: TypeAlias = Any

_ALIGNMENT = 8 * WIDTH


class _ArrayType(types.Array):
    def __init__(self, dtype: Any, ndim: int, layout: str = "C") -> None:
        super().__init__(dtype, ndim, layout, name=f"forward({dtype}, {ndim}, {layout})")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, **_: Any) -> Any:
        return _ArrayType(
            dtype or self.dtype, self.ndim if ndim is None else ndim, layout or self.layout
        )


register_model(_ArrayType)(models.ArrayModel)


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


def _index_forwards(access: Any, *value: Any) -> None:
    """Hand numba the indices as unsigned ones. Its test would cost more than most loops' work."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Loops over lanes are short. Unrolled, and again at each link, they run a third slower.
        builder.function.attributes.add("optsize")
        array, index, *rest = signature.args
        plain = types.Array(array.dtype, array.ndim, array.layout)
        lowered = context.get_function(
            access, signature.return_type(plain, _unsigned(index), *rest)
        )
        forwards = context.cast(builder, args[1], index, _unsigned(index))
        return lowered(builder, (args[0], forwards, *args[2:]))

    for index in (types.Integer, types.BaseTuple):
        lower_builtin(access, _ArrayType, index, *value)(emit)


_index_forwards(operator.getitem)
_index_forwards(operator.setitem, types.Any)


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], owner: Any) -> Any:
    """Build a C-ordered array of this kind on `data`, which it keeps alive through `owner`."""
    itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [cgutils.intp_t(itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    pointer = builder.bitcast(data, array.data.type)
    context.populate_array(
        array, data=pointer, shape=shape, strides=strides, itemsize=itemsize, meminfo=owner
    )
    return array._getvalue()


@intrinsic
def zeros(typing_context: Any, shape: Any, dtype: Any = None) -> Any:
    """Make an array of lanes, aligned for vector loads; `shape` is a tuple."""
    number = getattr(dtype, "dtype", types.float64)
    kind = _ArrayType(LANES_OF[number], len(shape))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, args[0])
        size = reduce(builder.mul, lengths, cgutils.intp_t(WIDTH * number.bitwidth // 8))
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
        data = context.nrt.meminfo_data(builder, owner)
        cgutils.memset(builder, data, size, 0)
        return _view(context, builder, kind, data, lengths, owner)

    return kind(types.UniTuple(types.intp, len(shape)), dtype or types.Omitted(None)), emit


@intrinsic
def by_lane(typing_context: Any, array: Any) -> Any:
    """View an array of lanes as floats with a last axis over the lanes, while the array lives."""
    kind = _ArrayType(array.dtype.number, array.ndim + 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        shape = [*cgutils.unpack_tuple(builder, source.shape), cgutils.intp_t(WIDTH)]
        return _view(context, builder, kind, source.data, shape, None)

    return kind(array), emit
