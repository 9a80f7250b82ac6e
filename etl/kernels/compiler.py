"""Have Numba turn a kernel into machine code that needs neither Numba nor Python to run.

Numba has no public way to call a function and keep its error, or to do without its runtime.
"""

import functools
import itertools
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from etl.kernels.cache import ENTRY, named_by
from etl.kernels.instructions import Instruction
from etl.kernels.writer import BYTES, WORD, Writer

# Without Numba's runtime nothing is allocated, and no references are counted.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_RETURNED = {
    None: types.none,
    "int": types.int64,
    "bits": types.uint64,
    "float": types.float64,
    "bytes": BYTES,
}


def compile_kernel(function: Any, signature: Any, checked: bool) -> bytes:
    """Return an object file. Its entry takes the arguments' words, and leaves the results there.

    The entry returns the number of results, or -1 after an error.
    """
    kinds, dispatcher = tuple(map(_numba_type, signature[1])), _for_numba(function, checked)
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]

    def write_call(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = (builder.gep(values[0], [WORD(each)]) for each in itertools.count())
        words = map(builder.load, places)
        arguments = [_argument(context, builder, kind, words) for kind in kinds]
        context.add_linking_libs([compiled.library])
        status, result = context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, arguments
        )
        results = _results(context, builder, compiled.signature.return_type, result)
        for place, each in enumerate(results):
            builder.store(each, builder.gep(values[0], [WORD(place)]))
        return builder.select(status.is_error, WORD(-1), WORD(len(results)))

    entry_type = types.int64(types.CPointer(types.int64))
    call = intrinsic(lambda _, words: (entry_type, write_call))
    entry = numba.cfunc(entry_type, **_OPTIONS)(lambda words: call(words))
    return _object_file(entry.inspect_llvm(), entry.native_name)


@functools.cache
def _for_numba(function: FunctionType | Instruction, checked: bool) -> Any:
    """Copy a function, with Numba's form of each function that it calls."""
    if isinstance(function, Instruction):
        return _intrinsic(function, checked)
    scope = {
        name: _for_numba(value, checked) if isinstance(value, FunctionType | Instruction) else value
        for name, value in named_by(function).items()
    }
    scope["__name__"] = function.__module__
    copy = FunctionType(function.__code__, scope, argdefs=function.__defaults__)
    return numba.njit(copy, forceinline=True, boundscheck=checked, **_OPTIONS)


def _intrinsic(instruction: Instruction, checked: bool) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        writer = Writer(context, builder, checked)
        arguments = map(writer.operand, signature.args[0], cgutils.unpack_tuple(builder, values[0]))
        result = instruction.write(writer, *arguments)
        return context.get_dummy_value() if result is None else result

    def typed(_: Any, *kinds: Any) -> Any:
        return _RETURNED[instruction.returns](types.StarArgTuple.from_types(kinds)), write

    return intrinsic(typed)


def _numba_type(described: Any) -> Any:
    if described is int:
        return types.int64
    kind, detail = described
    if isinstance(detail, int):
        return types.Array(numba.from_dtype(kind), detail, "C", aligned=False)
    return types.BaseTuple.from_types([_numba_type(each) for each in detail], kind)


def _argument(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_argument(context, builder, each, words) for each in kind]
        return context.make_tuple(builder, kind, members)
    if isinstance(kind, types.Array):
        address, *shape = itertools.islice(words, 1 + kind.ndim)
        return Writer(context, builder, False).array(address, shape, kind)
    return next(words)


def _results(context: Any, builder: Any, kind: Any, result: Any) -> list[Any]:
    if kind == types.none:
        return []
    several = isinstance(kind, types.BaseTuple)
    pairs = (
        zip(kind, cgutils.unpack_tuple(builder, result), strict=True)
        if several
        else [(kind, result)]
    )
    return [context.cast(builder, value, each, types.int64) for each, value in pairs]


def _object_file(assembly: str, entry: str) -> bytes:
    """Keep only what the entry uses, and compile that for this processor."""
    module = llvm.parse_assembly(assembly)
    for each in (*module.functions, *module.global_variables):
        if each.name == entry:
            each.name = ENTRY
        elif not each.is_declaration:
            each.linkage = "internal"
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
