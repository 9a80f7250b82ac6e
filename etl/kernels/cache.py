"""Keep compiled kernels on disk, and link them into this process."""

import ctypes
import functools
import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

ENTRY = "entry"
"""The name of the one function that a kernel's machine code exports."""

_HERE = Path(__file__).parent
_DIGEST_BYTES = 32
_LINKED: list[object] = []  # Code stays in memory only while its handle lives.


def load(function: Callable[..., Any], signature: Any, checked: bool) -> Callable[[Any], int]:
    """Return the entry of a kernel for these argument types. Compile it if no process has."""
    described = _describe((function, signature, checked)), _setting()
    name = f"{function.__name__}-{hashlib.sha256(repr(described).encode()).hexdigest()[:32]}.kernel"
    if (code := _stored(name)) is None:
        from etl.kernels.compiler import compile_kernel

        code = compile_kernel(function, signature, checked)
        _store(name, code)
    return _link(code)


def folders() -> list[Path]:
    """Where kernels are kept: with the package, or with the user if the package is read-only."""
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [each for each in (_HERE / "__pycache__", Path(own, "dask-etl")) if each.is_absolute()]


def named_by(function: FunctionType) -> dict[str, Any]:
    """Return the constants and functions that a function's code names."""
    scope = function.__globals__
    return {name: scope[name] for name in function.__code__.co_names if name in scope}


def _describe(value: object) -> object:
    """Return all that the machine code takes from a value, in a form that every process shares."""
    if isinstance(value, FunctionType):
        code, named = value.__code__, list(map(_describe, named_by(value).values()))
        return code.co_code, code.co_consts, code.co_names, value.__defaults__, named
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, ModuleType):
        assert not value.__name__.startswith("etl."), "Import what a kernel uses by its own name."
        return value.__name__
    if isinstance(value, tuple):
        return list(map(_describe, value))
    return getattr(value, "_fields", value)


@functools.cache
def _setting() -> tuple[object, ...]:
    """The processor, since hosts may share a home folder, and the code that compiles."""
    import llvmlite.binding as llvm

    sources = [hashlib.sha256(path.read_bytes()).digest() for path in sorted(_HERE.glob("*.py"))]
    return llvm.get_process_triple(), llvm.get_host_cpu_features().flatten(), sources


def _stored(name: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if hashlib.sha256(code).digest() == digest:
                return code
    return None


def _store(name: str, code: bytes) -> None:
    """If no folder can be written, the next process compiles again."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{name}.{secrets.token_hex(8)}"
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(folder / name)
            return


def _link(code: bytes) -> Callable[[Any], int]:
    import llvmlite.binding as llvm

    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    linked = library.export_symbol(ENTRY).link(_linker(), f"kernel{len(_LINKED)}")
    _LINKED.append(linked)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(linked[ENTRY])


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()
