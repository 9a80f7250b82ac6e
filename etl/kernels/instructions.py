"""What a processor can do that Python cannot say. Only kernels can call these.

A place `at` counts bytes, whatever the array's type, and need not be aligned. "bits" is a uint64.
Numba makes a signed integer of bits combined with one, so combine bits only with `np.uint64`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from etl.kernels.writer import Writer

Returns = Literal["int", "bits", "float", "bytes"] | None


@dataclass(frozen=True)
class Instruction:
    """A function that `write` spells in LLVM's language. A kernel passes all but the `Writer`."""

    name: str
    returns: Returns
    write: Callable[..., Any] = field(repr=False)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"Only a kernel can call {self.name}.")


def _instruction(returns: Returns) -> Callable[[Callable[..., Any]], Instruction]:
    return lambda write: Instruction(write.__name__, returns, write)


def _loading(width: int, *, big_endian: bool) -> Instruction:
    def write(code: "Writer", array: Any, at: Any) -> Any:
        builder = code.builder
        pointer = code.pointer(array, at, code.word(width // 8), code.ir.IntType(width))
        value = builder.load(pointer, align=1)
        if big_endian:
            return builder.sext(builder.bswap(value), code.word)
        return builder.zext(value, code.word)

    name = f"load{'_big' if big_endian else ''}{width}"
    return Instruction(name, "int" if big_endian else "bits", write)


def _storing(width: int) -> Instruction:
    def write(code: "Writer", array: Any, at: Any, value: Any) -> None:
        kind = code.ir.IntType(width)
        pointer = code.pointer(array, at, code.word(width // 8), kind)
        code.builder.store(code.builder.trunc(value, kind), pointer, align=1)

    return Instruction(f"store{width}", None, write)


# `load8(array, at)` gives little-endian bits, and `load_big16(array, at)` a signed integer.
load8, load16, load32, load64 = (_loading(each, big_endian=False) for each in (8, 16, 32, 64))
load_big16, load_big32, load_big64 = (_loading(each, big_endian=True) for each in (16, 32, 64))
# `store8(array, at, value)` writes the low bits of an integer, little-endian.
store8, store16, store32, store64 = map(_storing, (8, 16, 32, 64))


@_instruction(None)
def copy(code: "Writer", target: Any, to: Any, source: Any, at: Any, length: Any) -> None:
    """Copy bytes that do not overlap. A constant length takes an instruction or two."""
    ends = code.pointer(target, to, length), code.pointer(source, at, length)
    not_volatile = code.ir.IntType(1)(0)
    code.call("llvm.memcpy.p0.p0.i64", code.ir.VoidType(), *ends, length, not_volatile)


@_instruction("int")
def compare(code: "Writer", left: Any, at: Any, right: Any, start: Any, length: Any) -> Any:
    """Return less than 0, 0 or more, as the left bytes sort before, with or after the right."""
    ends = code.pointer(left, at, length), code.pointer(right, start, length)
    return code.builder.sext(code.call("memcmp", code.ir.IntType(32), *ends, length), code.word)


def _matching(name: str, comparison: str) -> Instruction:
    def write(code: "Writer", array: Any, at: Any, byte: Any) -> Any:
        builder, ir = code.builder, code.ir
        block = ir.VectorType(ir.IntType(8), 64)
        found = builder.load(code.pointer(array, at, code.word(64), block), align=1)
        first = builder.insert_element(
            block(None), builder.trunc(byte, block.element), code.word(0)
        )
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        return builder.bitcast(builder.icmp_unsigned(comparison, found, wanted), code.word)

    return Instruction(name, "bits", write)


# `bytes_equal(array, at, byte)` gives a bit for each of 64 bytes, the first byte's lowest.
bytes_equal, bytes_below = _matching("bytes_equal", "=="), _matching("bytes_below", "<")


@_instruction("int")
def trailing_zeros(code: "Writer", bits: Any) -> Any:
    return code.builder.cttz(bits, code.ir.IntType(1)(0))


@_instruction("int")
def leading_zeros(code: "Writer", bits: Any) -> Any:
    return code.builder.ctlz(bits, code.ir.IntType(1)(0))


@_instruction("int")
def count_ones(code: "Writer", bits: Any) -> Any:
    return code.builder.ctpop(bits)


@_instruction("bits")
def swap_bytes(code: "Writer", bits: Any) -> Any:
    return code.builder.bswap(bits)


@_instruction("bits")
def multiply_high(code: "Writer", left: Any, right: Any) -> Any:
    """Return the upper 64 bits of the product of two unsigned integers."""
    builder, wide = code.builder, code.ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(64)), code.word)


@_instruction("float")
def float_from_bits(code: "Writer", bits: Any) -> Any:
    return code.builder.bitcast(bits, code.ir.DoubleType())


@_instruction(None)
def prefetch(code: "Writer", array: Any, at: Any) -> None:
    """Start to fetch a byte into the cache, so that many misses overlap."""
    to_read, to_keep, is_data = map(code.ir.IntType(32), (0, 3, 1))
    pointer = code.pointer(array, at, code.word(0))
    code.call("llvm.prefetch.p0", code.ir.VoidType(), pointer, to_read, to_keep, is_data)


@_instruction("int")
def address_of(code: "Writer", array: Any) -> Any:
    return code.builder.ptrtoint(array.data, code.word)


@_instruction("bytes")
def bytes_at(code: "Writer", address: Any, length: Any) -> Any:
    """See memory that another library owns as an array."""
    return code.array(address, [length])


@_instruction("int")
def call_c(code: "Writer", address: Any, *arguments: Any) -> Any:
    """Call the C function at an address, with integers or addresses. It returns an int, if any."""
    kind = code.ir.FunctionType(code.ir.IntType(32), [code.word] * len(arguments))
    function = code.builder.inttoptr(address, kind.as_pointer())
    return code.builder.sext(code.builder.call(function, arguments), code.word)
