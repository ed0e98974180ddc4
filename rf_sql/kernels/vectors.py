"""Short vectors, on which one instruction does the work of a loop.

Numba vectorizes long loops by itself, but most of a tree's nodes have only a few rows. In a kernel,
vectors of whole numbers take `+ - * << >> & |`, `min` and `max`, with each other or with a number.
LLVM turns them into whatever instructions the machine has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INT32S, INT64S = 8, 4  # how many of each fill a vector
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, item: Any, count: int) -> None:
        super().__init__(f"Vector({count} x {item})")
        self.count, self.llvm = count, ir.VectorType(item, count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)  # type: ignore[no-untyped-call]


def _primitive(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels out of one that writes LLVM's code for it.

    That one is given a builder, the result's type and the arguments, with an array as a pointer.
    """

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            for place, kind in enumerate(signature.args[0]):
                if isinstance(kind, types.Array):
                    values[place] = context.make_array(kind)(context, builder, values[place]).data
            return write(builder, context.get_value_type(signature.return_type), *values)

        def declare(typing: Any, *arguments: Any) -> Any:
            return result_type(*arguments)(types.StarArgTuple(arguments)), generate

        return intrinsic(declare)

    return define


def _filled(builder: Any, vector: Any, items: list[Any]) -> Any:
    """A vector of these whole numbers, each cut or padded to fit."""
    filled = vector(ir.Undefined)
    for place, item in enumerate(items):
        resize = builder.trunc if item.type.width > vector.element.width else builder.zext
        filled = builder.insert_element(filled, resize(item, vector.element), _INT32(place))
    return filled


def _address(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _vector_of(array: Any, *_: Any) -> Vector:
    if isinstance(array.dtype, types.Record):
        return Vector(_INT64, array.dtype.size // 8)
    if array.dtype == types.float64:
        return Vector(ir.DoubleType(), INT64S)
    return Vector(ir.IntType(array.dtype.bitwidth), 256 // array.dtype.bitwidth)


@_primitive(_vector_of)
def load(builder: Any, vector: Any, array: Any, index: Any) -> Any:
    """The numbers from `array[index]` on. In an array of records, that one record.

    Here and below, an array of several dimensions counts as flat.
    """
    return builder.load(_address(builder, array, index, vector), align=4)


@_primitive(lambda *_: types.void)
def store(builder: Any, void: Any, array: Any, index: Any, vector: Any) -> Any:
    builder.store(vector, _address(builder, array, index, vector.type), align=4)
    return void(None)


@_primitive(lambda *_: types.void)
def add_to(builder: Any, void: Any, array: Any, index: Any, vector: Any) -> Any:
    address = _address(builder, array, index, vector.type)
    add = builder.fadd if vector.type.element == ir.DoubleType() else builder.add
    builder.store(add(builder.load(address, align=4), vector), address, align=4)
    return void(None)


@_primitive(_vector_of)
def repeated(builder: Any, vector: Any, array: Any, number: Any) -> Any:
    """One number in every place of a vector like those that `array` holds."""
    return _filled(builder, vector, [number] * vector.count)


@_primitive(lambda *_: Vector(_INT32, INT32S))
def gather(builder: Any, vector: Any, array: Any, indexes: Any, start: Any) -> Any:
    """`array[indexes[start:start + INT32S]]`, for unsigned arrays."""

    def item(items: Any, index: Any) -> Any:
        return builder.load(builder.gep(items, [builder.zext(index, start.type)]))

    places = [builder.add(start, start.type(place)) for place in range(vector.count)]
    items = [item(array, item(indexes, place)) for place in places]
    return builder.zext(_filled(builder, ir.VectorType(items[0].type, len(items)), items), vector)


@_primitive(lambda vector: Vector(_INT64, vector.count))
def widened(builder: Any, wide: Any, vector: Any) -> Any:
    return builder.zext(vector, wide)


@_primitive(lambda *_: types.int64)
def advance(builder: Any, result: Any, index: Any, stride: Any) -> Any:
    """`index + stride`, hidden from the optimizer, which would unroll even the shortest loops."""
    identity = ir.FunctionType(result, [result])
    return builder.asm(identity, "", "=r,0", [builder.add(index, stride)], side_effect=False)


@_primitive(lambda *_: types.void)
def touch(builder: Any, void: Any, array: Any, index: Any) -> Any:
    """Bring `array[index]` into the cache. It is read, since a processor may ignore a hint."""
    item = builder.load(builder.gep(array, [index]))
    builder.asm(ir.FunctionType(ir.VoidType(), [item.type]), "", "r", [item], side_effect=True)
    return void(None)


def _reduction(name: str) -> Any:
    @_primitive(lambda vector: types.int64)
    def reduce(builder: Any, result: Any, vector: Any) -> Any:
        item, count = vector.type.element, vector.type.count
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(item, [vector.type]),
            f"llvm.vector.reduce.{name}.v{count}{item}",
        )
        return builder.sext(builder.call(function, [vector]), result)

    return reduce


sum_of, least_of, greatest_of, union_of = map(_reduction, ("add", "smin", "smax", "or"))


def _define_operator(function: Any, write: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)
    def declare(typing: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = signature.return_type.llvm
        operands = [
            value if value.type == vector else _filled(builder, vector, [value] * vector.count)
            for value in arguments
        ]
        return write(builder, *operands)

    for kinds in ((Vector, Vector), (Vector, types.Integer), (types.Integer, Vector)):
        lower_builtin(function, *kinds)(generate)


for _function, _write in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    min: lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b),
    max: lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b),
}.items():
    _define_operator(_function, _write)
