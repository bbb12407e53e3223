"""A numba number type that holds one value for each of several response patterns.

The kernels are written as the arithmetic of a single pattern. Because their numbers are
`Lanes`, every operation is a vector instruction, whatever the length of the loop around it.
LLVM splits the vectors to fit the processor. Plain floats mix in freely; a comparison gives
a `Mask`, and `where` takes the place of `if`. Lanes come in double and in single precision,
and a kernel is compiled for the kind that it is given.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
)

HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
# Two registers' worth, so that one has work while the other waits for a result.
WIDTH = 16 if HAS_AVX512 else 8

# These exist in compiled code only, so a type checker can know nothing of them.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any

_BITS = ir.VectorType(ir.IntType(1), WIDTH)
# Fusing a multiply and an add is the only liberty taken: NaN and infinity keep their meaning.
_FLAGS = ("contract",)


class LanesType(types.Type):
    def __init__(self, number: Any, element: Any) -> None:
        super().__init__(f"Lanes({number})")
        self.number, self.vector = number, ir.VectorType(element, WIDTH)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None


class _MaskType(types.Type):
    def __init__(self, number: Any) -> None:
        super().__init__(f"Mask({number})")
        self.number = number


LANES_OF = {
    types.float64: LanesType(types.float64, ir.DoubleType()),
    types.float32: LanesType(types.float32, ir.FloatType()),
}
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


@lower_cast(types.Float, LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, target.number)
    first = builder.insert_element(target.vector(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def by_precision(like: Lanes, double: Any, single: Any) -> Any:
    """Choose, at compile time, the constant that suits these lanes."""
    raise TypeError("functions of lanes run in compiled code only")


@overload(by_precision, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _by_precision(like: Any, double: Any, single: Any) -> Any:
    if like.number == types.float64:
        return lambda like, double, single: double
    return lambda like, double, single: single


def _define(function: Any, result: Any, operands: Any, emit: Callable[..., Any]) -> None:
    """Let compiled code call `function` on these operands, as the instructions of `emit`."""

    def signature(*given: Any) -> Any:
        for kind in given:
            if isinstance(kind, LanesType | _MaskType):
                lanes, mask = LANES_OF[kind.number], _MaskType(kind.number)
                exact: dict[type, Any] = {LanesType: lanes, _MaskType: mask}
                return exact.get(result, result)(*(exact[operand] for operand in operands))
        return None

    # numba reads the number of operands from the typing function's signature.
    typers = {
        1: lambda a: signature(a),
        2: lambda a, b: signature(a, b),
        3: lambda a, b, c: signature(a, b, c),
    }
    type_callable(function)(lambda context: typers[len(operands)])
    lower_builtin(function, *operands)(lambda context, builder, sig, args: emit(builder, *args))


def _new_function(result: Any, operands: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        raise TypeError("functions of lanes run in compiled code only")

    _define(function, result, operands, emit)
    return function


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=_FLAGS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(value.type, [value.type])
        whole_name = f"llvm.{name}.v{WIDTH}{value.type.element.intrinsic_name}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, whole_name), [value]
        )

    return emit


def _all_set(builder: Any, mask: Any) -> Any:
    word = ir.IntType(WIDTH)
    return builder.icmp_unsigned("==", builder.bitcast(mask, word), word(-1))


def _shift_into_exponent(builder: Any, value: Any) -> Any:
    bits, fraction = (64, 52) if value.type.element == ir.DoubleType() else (32, 23)
    integers = ir.VectorType(ir.IntType(bits), WIDTH)
    shifted = builder.shl(builder.bitcast(value, integers), integers([fraction] * WIDTH))
    return builder.bitcast(shifted, value.type)


_PAIR = (LanesType, LanesType)
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), LanesType, _PAIR, _arithmetic(_instruction))
    _define(getattr(operator, "i" + _name), LanesType, _PAIR, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _MaskType, _PAIR, _comparison(_symbol))
_define(operator.neg, LanesType, (LanesType,), _arithmetic("fneg"))
_define(operator.and_, _MaskType, (_MaskType, _MaskType), ir.IRBuilder.and_)
_define(operator.or_, _MaskType, (_MaskType, _MaskType), ir.IRBuilder.or_)
_define(abs, LanesType, (LanesType,), _llvm_function("fabs"))

where = _new_function(LanesType, (_MaskType, *_PAIR), ir.IRBuilder.select)
everywhere = _new_function(types.boolean, (_MaskType,), _all_set)
minimum = _new_function(LanesType, _PAIR, _choice("<"))
maximum = _new_function(LanesType, _PAIR, _choice(">"))
sqrt = _new_function(LanesType, (LanesType,), _llvm_function("sqrt"))
log = _new_function(LanesType, (LanesType,), _llvm_function("log"))  # scalar: not for hot loops
low_bits_as_exponent = _new_function(LanesType, (LanesType,), _shift_into_exponent)
