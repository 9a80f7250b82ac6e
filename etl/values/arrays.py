"""Arrow arrays built from their buffers, and viewed as NumPy's.

`pa.array` and `pa.scalar` would do, but their first call imports pandas, which takes longer than
a small job.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Vector = NDArray[Any]
Positions = NDArray[np.int64]
_LARGE = (pa.large_string(), pa.large_binary())


def to_arrow(values: Vector, valid: Vector | None = None) -> pa.Array:
    """Wrap numbers or booleans, NULL where `valid` is false."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), data])


def number(value: float) -> pa.Scalar:
    """Make an int64 or float64 constant."""
    return to_arrow(np.array([value]))[0]


def _bits(flags: Vector) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_numpy(array: pa.Array, dtype: DTypeLike) -> Vector:
    """View fixed-width values as `dtype`, several to a value if it is narrower. NULLs hold junk."""
    if not len(array):
        return np.empty(0, dtype)
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1].slice(array.offset * width, len(array) * width), dtype)


def to_integers(array: pa.Array) -> Vector:
    """View integers as NumPy's of the same width and sign."""
    sign = "i" if pa.types.is_signed_integer(array.type) else "u"
    return to_numpy(array, f"{sign}{array.type.byte_width}")


def to_flags(array: pa.Array) -> Vector:
    """Unpack Arrow's booleans."""
    if not len(array):
        return np.empty(0, bool)
    bits = np.frombuffer(array.buffers()[1], np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(bool)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def is_bytes(kind: pa.DataType) -> bool:
    """Tell whether values of this type are runs of bytes between offsets."""
    return kind in (pa.string(), pa.binary(), *_LARGE)


def offsets_and_bytes(array: pa.Array) -> tuple[Vector, Vector]:
    """View text or binary values as their bytes, end to end, and the offsets into those."""
    if not len(array):
        return np.zeros(1, np.int32), np.empty(0, np.uint8)
    dtype = np.dtype(np.int64 if array.type in _LARGE else np.int32)
    _, bounds, data = array.buffers()
    offsets = np.frombuffer(bounds, dtype, len(array) + 1, array.offset * dtype.itemsize)
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), content


def from_offsets(
    kind: pa.DataType, offsets: Vector, content: Any, valid: Vector | None = None
) -> pa.Array:
    """Undo `offsets_and_bytes`, with NULL where `valid` is false. Text is not checked."""
    bounds = np.ascontiguousarray(offsets, np.int64 if kind in _LARGE else np.int32)
    buffers = [bitmap(valid), pa.py_buffer(bounds), pa.py_buffer(content)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def byte_lengths(array: pa.Array) -> Vector:
    """Return the length of each text or binary value. A NULL may hide some bytes too."""
    return np.diff(offsets_and_bytes(array)[0])


def offsets_of(lengths: Vector, dtype: DTypeLike = np.int64) -> Vector:
    """Return where pieces of these lengths start when laid end to end, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def list_offsets(lists: pa.Array) -> Vector:
    """Return where each list, in any of Arrow's layouts, begins in `lists.flatten()`."""
    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int64()), np.int64)
    return offsets_of(lengths * present(lists))


def bitmap(flags: Vector | None) -> pa.Buffer | None:
    """Pack flags as a validity bitmap, which is left out if all are set."""
    return None if flags is None or flags.all() else _bits(flags)


def present(array: pa.Array) -> Vector:
    """Flag the values that are not NULL."""
    return to_flags(array.is_valid())


def is_true(array: pa.Array) -> Vector:
    """Unpack Arrow's booleans, with NULL as false."""
    return to_flags(array) & present(array)


def only(array: pa.Array, kept: Vector) -> pa.Array:
    """Replace the values that are not flagged with NULL."""
    return array if kept.all() else array.take(to_arrow(np.arange(len(array)), kept))


def spread(array: pa.Array, places: Vector) -> pa.Array:
    """Put the values at the flagged places of a longer array, and NULL at the others."""
    return array if places.all() else array.take(to_arrow(np.cumsum(places) - 1, places))
