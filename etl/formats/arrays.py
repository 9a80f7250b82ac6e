"""Build Arrow arrays from buffers. `pa.array` would import pandas, which takes long."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Positions = NDArray[np.int64]


def numbers(values: NDArray[Any]) -> pa.Array:
    """Wrap a NumPy array of numbers."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def between(data: bytes | memoryview, bounds: Positions, valid: pa.Buffer = None) -> pa.Array:
    """View the bytes between neighbouring bounds as strings, without checking them."""
    buffers = [valid, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)


def validity(values: Sequence[object]) -> pa.Buffer:
    """Make the bitmap that says which values are not None."""
    flags = np.array([value is not None for value in values], bool)
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def strings(values: Sequence[str | None]) -> pa.Array:
    """Make an array of Python strings."""
    encoded = [value.encode() if value else b"" for value in values]
    return between(b"".join(encoded), np.cumsum([0, *map(len, encoded)]), validity(values))


def no_columns(rows: int) -> pa.Table:
    """Make a table that has nothing but a row count."""
    return pa.Table.from_arrays([pa.nulls(rows)], names=[""]).select([])
