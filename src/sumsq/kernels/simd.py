"""Vectors and raw pointers for Numba, so that one source serves AVX-512, AVX2 and NEON.

A function marked `native` runs once, while compiling, on `Value`s that emit LLVM instructions.
Kernels call it like any other function, on floats or on vectors alike.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import get_array_memory_extents

from sumsq.kernels.layout import CHECK_BOUNDS

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
WIDE = "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
LANES = 8 if WIDE else 4
LINE = 8  # floats in a cache line: the room that `aligned` may skip

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(DOUBLE, LANES)


class Lanes(types.Type):
    """One float, or one truth value, in each lane."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"sumsq.Lanes({bits})")


class Pointer(types.Type):
    """An address with no owner: the caller keeps the array alive.

    With CHECK_BOUNDS, it also carries the addresses at which its array starts and ends.
    """

    def __init__(self, cell: types.Type) -> None:
        self.cell = cell
        super().__init__(f"sumsq.Pointer({cell})")


class Matrix(types.Type):
    """A pointer and the length of a row. Kernels index it as NumPy would: matrix[i, j]."""

    def __init__(self, cell: types.Type) -> None:
        self.cell = cell
        super().__init__(f"sumsq.Matrix({cell})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = DOUBLE if kind.bits == 64 else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, LANES))


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        address = manager.lookup(kind.cell).get_data_type().as_pointer()
        with_bounds = ir.LiteralStructType([address, INT64, INT64])
        super().__init__(manager, kind, with_bounds if CHECK_BOUNDS else address)


@register_model(Matrix)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: Matrix) -> None:
        super().__init__(manager, kind, [("cells", Pointer(kind.cell)), ("width", types.int64)])


vector, mask = Lanes(64), Lanes(1)


class Value:
    """An LLVM value whose operators emit instructions. Scalars broadcast against vectors."""

    def __init__(self, builder: ir.IRBuilder, raw: Any, bounds: Sequence[Any] = ()) -> None:
        self.builder, self.raw = builder, raw
        self.bounds = bounds  # of a pointer's array, with CHECK_BOUNDS

    def emit(self, instruction: str, *operands: Any) -> "Value":
        raws = [each.raw if isinstance(each, Value) else each for each in operands]
        raw = getattr(self.builder, instruction)(*raws)
        return Value(self.builder, raw, self.bounds if isinstance(raw.type, ir.PointerType) else ())

    def alike(self, *operands: Any) -> list[Any]:
        """The operands as LLVM values of one type."""
        kinds = [each.raw.type for each in operands if isinstance(each, Value)] or [DOUBLE]
        kind = next((each for each in kinds if isinstance(each, ir.VectorType)), kinds[0])
        raws = [each.raw if isinstance(each, Value) else kind(each) for each in operands]
        return [
            raw if raw.type == kind else Value(self.builder, raw).spread(kind.count).raw
            for raw in raws
        ]

    def spread(self, count: int = LANES) -> "Value":
        empty = ir.VectorType(self.raw.type, 1)(ir.Undefined)
        return self.emit("insert_element", empty, self, INT32(0)).pick([0] * count)

    def pick(self, lanes: Iterable[int], other: "Value | None" = None) -> "Value":
        """Lanes of this vector followed by those of `other`."""
        chosen = list(lanes)
        indices = ir.VectorType(INT32, len(chosen))(chosen)
        return self.emit("shuffle_vector", self, other or self, indices)

    def call(self, name: str, *others: Any) -> "Value":
        raws = self.alike(self, *others)
        kind = raws[0].type
        suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
        signature = ir.FunctionType(kind, [kind] * len(raws))
        module = self.builder.module
        function = cgutils.get_or_insert_function(module, signature, f"llvm.{name}.{suffix}")
        return self.emit("call", function, raws)

    def read(self, kind: Any = None) -> "Value":
        pointer = self if kind is None else self.emit("bitcast", self, kind.as_pointer())
        self._check(self.raw.type.pointee if kind is None else kind)
        return Value(self.builder, self.builder.load(pointer.raw, align=1))

    def write(self, value: "Value") -> None:
        pointer = self.builder.bitcast(self.raw, value.raw.type.as_pointer())
        self._check(value.raw.type)
        self.builder.store(value.raw, pointer, align=1)

    def _check(self, kind: Any) -> None:
        """Emit code that raises IndexError unless a `kind` at this address is inside the bounds."""
        if not self.bounds:
            return
        builder, context = self.builder, cpu_target.target_context
        cell, count = (kind.element, kind.count) if isinstance(kind, ir.VectorType) else (kind, 1)
        start = builder.ptrtoint(self.raw, INT64)
        end = builder.add(start, INT64(count * context.get_abi_sizeof(cell)))
        before = builder.icmp_signed("<", start, self.bounds[0])
        beyond = builder.icmp_signed(">", end, self.bounds[1])
        # One exit serves a whole function, which keeps compiling quick.
        exits = [block for block in builder.function.blocks if block.name == "out_of_bounds"]
        if not exits:
            exits = [builder.append_basic_block("out_of_bounds")]
            message = f"An access is out of bounds in {builder.module.name}."
            context.call_conv.return_user_exc(ir.IRBuilder(exits[0]), IndexError, (message,))
        inside = builder.append_basic_block()
        builder.cbranch(builder.or_(before, beyond), exits[0], inside)
        builder.position_at_end(inside)

    def _arithmetic(self, name: str, left: Any, right: Any) -> "Value":
        raws = self.alike(left, right)
        floating = getattr(raws[0].type, "element", raws[0].type) == DOUBLE
        return self.emit("f" + name if floating else name, *raws)

    def __add__(self, other: Any) -> "Value":
        if isinstance(self.raw.type, ir.PointerType):
            return self.emit("gep", self, [other.raw if isinstance(other, Value) else INT64(other)])
        return self._arithmetic("add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self._arithmetic("sub", self, other)

    def __mul__(self, other: Any) -> "Value":
        return self._arithmetic("mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self._arithmetic("div", self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self._arithmetic("div", other, self)

    def __neg__(self) -> "Value":
        return self.emit("fneg", self)


@dataclass
class MatrixValue:
    """A Matrix while code is being emitted. Adding (i, j) gives the address of that cell."""

    cells: Value
    width: Value

    def __add__(self, place: tuple[Any, Any]) -> Value:
        row, column = place
        return self.cells + (self.width * row + column)


def _members(tuple_type: Any) -> tuple[types.Type, ...]:
    return tuple_type.types


def _extent(context: Any, builder: ir.IRBuilder, kind: types.Array, array: Any) -> Sequence[Any]:
    """The addresses at which an array starts and ends."""
    shape, strides = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
    return get_array_memory_extents(context, builder, kind, array, shape, strides, array.data)


def _lower(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function of `Value`s to Numba, which lowers calls on raw LLVM values."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def wrap(kind: Any, raw: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                members = map(wrap, _members(kind), cgutils.unpack_tuple(builder, raw))
                if isinstance(kind, types.NamedTuple):
                    return kind.instance_class(*members)
                return tuple(members)
            if isinstance(kind, Matrix):
                cells, width = cgutils.unpack_tuple(builder, raw, 2)
                return MatrixValue(wrap(Pointer(kind.cell), cells), Value(builder, width))
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, raw)
                bounds = _extent(context, builder, kind, array) if CHECK_BOUNDS else ()
                return Value(builder, array.data, bounds)
            if isinstance(kind, Pointer) and CHECK_BOUNDS:
                address, *bounds = cgutils.unpack_tuple(builder, raw, 3)
                return Value(builder, address, bounds)
            if isinstance(kind, types.Integer):
                raw = context.cast(builder, raw, kind, types.int64)
            return Value(builder, raw)

        def unwrap(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, list(map(unwrap, _members(kind), value)))
            if isinstance(kind, Matrix):
                cells = unwrap(Pointer(kind.cell), value.cells)
                return cgutils.make_anonymous_struct(builder, [cells, value.width.raw])
            if isinstance(kind, Pointer) and CHECK_BOUNDS:
                bounds = value.bounds or (INT64(0), INT64(0))  # a bare address has no cells
                return cgutils.make_anonymous_struct(builder, [value.raw, *bounds])
            if kind == vector and value.raw.type == DOUBLE:
                value = value.spread()
            return context.get_dummy_value() if value is None else value.raw

        return unwrap(signature.return_type, emit(*map(wrap, signature.args, arguments)))

    return lower


def native(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Register a function that emits code. `result` is its type, or a function of its types."""

    def register(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def typer(*kinds: Any) -> Any:
            return result if isinstance(result, types.Type) else result(*kinds)

        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, types.VarArg(types.Any))(_lower(emit))
        return emit

    return register


def widest(*kinds: Any) -> types.Type:
    """A vector if any argument holds one, else a float."""
    inside = (widest(*_members(kind)) for kind in kinds if isinstance(kind, types.BaseTuple))
    return vector if vector in (*kinds, *inside) else types.float64


def _operator(symbol: Any, result: Any, emit: Callable[..., Any], *forms: tuple[Any, ...]) -> None:
    """Numba's operators are shared by all its users, so this answers only for these forms."""

    @templates.infer_global(symbol)
    class Typing(templates.AbstractTemplate):
        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            for form in forms:
                if len(kinds) == len(form) and all(map(isinstance, kinds, form)):
                    returned = result if isinstance(result, types.Type) else result(*kinds)
                    return None if returned is None else returned(*kinds)
            return None

    for form in forms:
        lower_builtin(symbol, *form)(_lower(emit))


def _comparison(sign: str) -> Callable[[Value, Value], Value]:
    instruction = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda a, b: a.emit(instruction, sign, *a.alike(a, b))


def _define_operators() -> None:
    mixed = (Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes)
    for name in ("add", "sub", "mul", "truediv"):
        for spelling in (name, "i" + name):
            _operator(getattr(operator, spelling), vector, getattr(operator, name), *mixed)
    signs = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, sign in signs.items():
        _operator(getattr(operator, name), mask, _comparison(sign), *mixed)
    _operator(operator.neg, vector, operator.neg, (Lanes,))
    _operator(abs, vector, lambda a: a.call("fabs"), (Lanes,))
    _operator(operator.and_, mask, lambda a, b: a.emit("and_", a, b), (Lanes, Lanes))
    _operator(operator.or_, mask, lambda a, b: a.emit("or_", a, b), (Lanes, Lanes))
    _operator(operator.add, lambda p, _: p, operator.add, (Pointer, types.Integer))
    indexed = (Pointer, types.Integer), (Matrix, types.BaseTuple)
    _operator(operator.getitem, lambda p, _: p.cell, lambda p, i: (p + i).read(), *indexed)
    stored = [(*form, value) for form in indexed for value in (Lanes, types.Number)]
    _operator(operator.setitem, _type_of_store, _store, *stored)


def _store(cells: Value | MatrixValue, place: Any, value: Value) -> None:
    address = cells + place
    if value.raw.type == INT64:  # every integer arrives widened
        value = value.emit("trunc", value, address.raw.type.pointee)
    address.write(value)


def _type_of_store(pointer: Pointer | Matrix, _: Any, value: Any) -> Any:
    return types.none if types.unliteral(value) == pointer.cell else None


_define_operators()


@native(lambda array: Pointer(array.dtype))
def pointer(array: Value) -> Value:
    return array


@native(lambda cells, _: Matrix(cells.cell))
def matrix(cells: Value, width: Value) -> MatrixValue:
    return MatrixValue(cells, width)


@native(lambda floats: floats)
def aligned(floats: Value) -> Value:
    """The next cache line at or after a pointer."""
    address = floats.emit("ptrtoint", floats, INT64) + 63
    return floats.emit("inttoptr", address.emit("and_", address, INT64(-64)), floats.raw.type)


@native(Pointer(vector))
def vectors(floats: Value) -> Value:
    return floats.emit("bitcast", floats, VECTOR.as_pointer())


@native(Pointer(types.int64))
def integers(floats: Value) -> Value:
    return floats.emit("bitcast", floats, INT64.as_pointer())


@native(Pointer(types.float64))
def floats_at(address: Value) -> Value:
    """A pointer to prefetch from. It belongs to no array, so it is not for reading."""
    return address.emit("inttoptr", address, DOUBLE.as_pointer())


@native(types.none)
def prefetch(floats: Value) -> None:
    """Start loading a cache line into L2. Any address is harmless."""
    byte = ir.IntType(8).as_pointer()
    signature = ir.FunctionType(ir.VoidType(), [byte, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(floats.builder.module, signature, "llvm.prefetch.p0")
    for_reading, into_l2, as_data = INT32(0), INT32(2), INT32(1)
    address = floats.emit("bitcast", floats, byte)
    floats.emit("call", function, [address.raw, for_reading, into_l2, as_data])


@native(vector)
def spread(value: Value) -> Value:
    """The same float in every lane."""
    return value


@native(vector)
def counting_from(first: Value) -> Value:
    """first, first + 1, and so on across the lanes."""
    return first.emit("sitofp", first, DOUBLE) + Value(first.builder, VECTOR(list(range(LANES))))


def joined(lanes: list[Value]) -> Value:
    whole = Value(lanes[0].builder, ir.VectorType(lanes[0].raw.type, len(lanes))(ir.Undefined))
    for position, lane in enumerate(lanes):
        whole = whole.emit("insert_element", whole, lane, INT32(position))
    return whole


@native(vector)
def strided(floats: Value, stride: Value) -> Value:
    return joined([(floats + stride * lane).read() for lane in range(LANES)])


@native(types.none)
def transpose(source: Value, source_step: Value, target: Value, target_step: Value) -> None:
    """Copy LANES vectors that lie a step apart, with lane j of vector i as lane i of vector j."""
    square = [(source + source_step * i).read(VECTOR) for i in range(LANES)]
    size = 1
    while size < LANES:  # swap the off-diagonal blocks of each size in turn
        lefts = [lane + LANES - size if lane & size else lane for lane in range(LANES)]
        rights = [lane + size for lane in lefts]
        for i in range(LANES):
            if not i & size:
                upper, lower = square[i], square[i + size]
                square[i], square[i + size] = upper.pick(lefts, lower), upper.pick(rights, lower)
        size *= 2
    for i, lanes in enumerate(square):
        (target + target_step * i).write(lanes)


@native(widest)
def fma(a: Value, b: Value, c: Value) -> Value:
    """a * b + c, rounded once."""
    return a.call("fma", b, c)


@native(widest)
def sqrt(a: Value) -> Value:
    return a.call("sqrt")


@native(widest)
def floor(a: Value) -> Value:
    return a.call("floor")


@native(lambda condition, *choices: vector if condition == mask else widest(*choices))
def where(condition: Value, yes: Value, no: Value) -> Value:
    if isinstance(condition.raw.type, ir.VectorType) and yes.raw.type == DOUBLE:
        yes = yes.spread()
    return condition.emit("select", condition, *yes.alike(yes, no))


@native(widest)
def larger(a: Value, b: Value) -> Value:
    """The maximum, or `a` if either is NaN."""
    return where(_comparison(">")(b, a), b, a)


@native(types.boolean)
def anywhere(condition: Value) -> Value:
    if not isinstance(condition.raw.type, ir.VectorType):
        return condition
    bits = ir.IntType(LANES)
    return condition.emit(
        "icmp_unsigned", "!=", condition.emit("bitcast", condition, bits), bits(0)
    )


def _bits(value: Value) -> Value:
    kind = INT64 if value.raw.type == DOUBLE else ir.VectorType(INT64, LANES)
    return value.emit("bitcast", value, kind)


@native(widest)
def binade(a: Value) -> Value:
    """The power of two at or just below |a|."""
    bits = _bits(a)
    return a.emit("bitcast", bits.emit("and_", *bits.alike(bits, 0x7FF << 52)), a.raw.type)


@native(widest)
def exponent(a: Value) -> Value:
    """log2(binade(a)), for positive a."""
    bits = _bits(a)
    return a.emit("sitofp", bits.emit("lshr", *bits.alike(bits, 52)), a.raw.type) - 1023.0


def _across(combine: Callable[[Value, Value], Value], lanes: Value) -> Value:
    """Reduce a vector to one float, by combining its halves."""
    while half := lanes.raw.type.count // 2:
        lanes = combine(lanes.pick(range(half)), lanes.pick(range(half, 2 * half)))
    return lanes.emit("extract_element", lanes, INT32(0))


@native(types.float64)
def total(lanes: Value) -> Value:
    return _across(operator.add, lanes)


@native(types.float64)
def product(lanes: Value) -> Value:
    return _across(operator.mul, lanes)


@native(types.float64)
def largest(lanes: Value) -> Value:
    return _across(larger, lanes)
