"""What an instruction writes its LLVM code with. Only the compiler imports this."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

WORD = ir.IntType(64)
BYTES = types.Array(types.uint8, 1, "C", aligned=False)


@dataclass(frozen=True)
class Writer:
    """Numba's context and LLVM's builder, and whether each access to memory is to be checked."""

    context: Any
    builder: Any
    checked: bool

    ir = ir
    word = WORD

    def operand(self, kind: Any, value: Any) -> Any:
        """Make a word of an integer, and a structure with `data` and `nitems` of an array."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value)
        if isinstance(kind, types.Float):
            return value
        return self.context.cast(self.builder, value, kind, types.int64)

    def pointer(self, array: Any, at: Any, length: Any, kind: Any = cgutils.int8_t) -> Any:
        """Point to `length` bytes of an array, from its byte `at`."""
        builder = self.builder
        if self.checked:
            size = builder.mul(array.nitems, array.itemsize)
            too_late = builder.icmp_unsigned(">", at, size)
            too_long = builder.icmp_unsigned(">", length, builder.sub(size, at))
            with builder.if_then(builder.or_(too_late, too_long)):
                self.context.call_conv.return_user_exc(builder, IndexError)
        start = builder.bitcast(array.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [at]), kind.as_pointer())

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        """Call one of LLVM's functions, or the C library's."""
        kind = ir.FunctionType(returns, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def array(self, address: Any, shape: list[Any], kind: Any = BYTES) -> Any:
        """Make a contiguous array of the memory at an address."""
        context, builder = self.context, self.builder
        item = context.get_data_type(kind.dtype)
        strides = [WORD(context.get_abi_sizeof(item))]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(address, item.as_pointer())
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()
