"""Call a compiled function, without the GIL."""

import ctypes
import functools
import operator
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from etl.kernels import cache

Function = TypeVar("Function", bound=Callable[..., Any])

CHECK_BOUNDS = False
"""Whether kernels check every access to an array, as their own tests have them do."""

_MOST_RESULTS = 8
_LOADING = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile a function on its first call, with the plain functions that it calls.

    It takes integers, contiguous NumPy arrays, and tuples or named tuples of those. It returns
    None, an integer or a few integers. It cannot allocate, so the caller makes every array.
    Indexes are not checked: compare each length that comes from the data with the room there is.
    """
    entries: dict[object, Callable[[Any], int]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[int] = []
        signature = _flatten(arguments, words), CHECK_BOUNDS
        if signature not in entries:
            with _LOADING:
                if signature not in entries:
                    entries[signature] = cache.load(function, *signature)
        exchange = (ctypes.c_int64 * max(len(words), _MOST_RESULTS))(*words)
        count = entries[signature](exchange)
        if count < 0:
            raise IndexError(f"{function.__qualname__} went outside an array, or raised an error")
        return tuple(exchange[:count]) if count > 1 else exchange[0] if count else None

    return cast(Function, call)


def _flatten(value: Any, words: list[int]) -> Any:
    """Add a value to `words`, an array as its address and shape. Return what its type is."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("A kernel takes only contiguous arrays.")
        words += value.ctypes.data, *value.shape
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), tuple([_flatten(each, words) for each in value])
    words.append(operator.index(value))
    return int
