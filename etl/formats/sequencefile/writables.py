"""Decode Hadoop's standard Writables, a column at a time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.formats.binary import Cursor, gather
from etl.kernels import kernel
from etl.values.arrays import Vector, from_offsets, to_arrow

_PACKAGE = "org.apache.hadoop.io."
NULL = _PACKAGE + "NullWritable"
TYPES = {
    _PACKAGE + name: kind
    for name, kind in {
        "Text": pa.string(),
        "BytesWritable": pa.binary(),
        "MD5Hash": pa.binary(16),
        "BooleanWritable": pa.bool_(),
        "ByteWritable": pa.int8(),
        "ShortWritable": pa.int16(),
        "IntWritable": pa.int32(),
        "LongWritable": pa.int64(),
        "VIntWritable": pa.int32(),
        "VLongWritable": pa.int64(),
        "FloatWritable": pa.float32(),
        "DoubleWritable": pa.float64(),
    }.items()
}
_ONE_BYTE, _NEGATIVE = -112, -120  # A first byte below these tells a length, and a sign.


@dataclass(frozen=True)
class Cells:
    """The serialized keys or values of some records, as ranges of `data`."""

    data: Vector
    starts: Vector
    ends: Vector

    @classmethod
    def end_to_end(cls, data: bytes, offsets: Vector) -> "Cells":
        if offsets[-1] != len(data) or (offsets[1:] < offsets[:-1]).any():
            raise OSError("records do not have the lengths that it states")
        return cls(np.frombuffer(data, np.uint8), offsets[:-1], offsets[1:])

    def as_bytes(self, kind: pa.DataType | None = None) -> pa.Array:
        offsets, content = gather(self.data, self.starts, self.ends)
        return from_offsets(pa.binary() if kind is None else kind, offsets, content)

    def leading(self, dtype: str) -> Vector:
        """Return the big-endian number with which each cell starts."""
        ends = self.starts + np.dtype(dtype).itemsize
        _require(ends <= self.ends)
        return gather(self.data, self.starts, ends)[1].view(f">{dtype}").astype(dtype)


def decode(writable: str, cells: Cells) -> pa.Array:
    """Decode one of the `TYPES`. Any other Writable stays as it is serialized."""
    if (kind := TYPES.get(writable)) is None:
        return cells.as_bytes()
    data, starts, ends = cells.data, cells.starts, cells.ends
    if kind == pa.binary():
        _require(cells.leading("i4") == ends - starts - 4)
        return Cells(data, starts + 4, ends).as_bytes()
    if kind == pa.string() or writable.startswith(_PACKAGE + "V"):
        numbers, after = np.empty_like(starts), np.empty_like(starts)
        _leading_vlongs(data, starts, ends, numbers, after)
        if kind == pa.string():
            _require((numbers >= 0) & (after + numbers == ends))
            return Cells(data, after, ends).as_bytes(kind)
        _require(after == ends)
        return to_arrow(numbers).cast(kind)
    _require(ends - starts == max(kind.bit_width // 8, 1))
    if kind == pa.bool_():
        return to_arrow(cells.leading("u1") != 0)
    if pa.types.is_fixed_size_binary(kind):
        return cells.as_bytes().cast(kind)
    return to_arrow(cells.leading(f"i{kind.byte_width}")).view(kind)


def vlongs(data: bytes, count: int) -> Vector:
    """Decode bytes that are exactly so many of Hadoop's integers of variable length."""
    _require(np.array(0 <= count <= len(data)))
    numbers = np.empty(count, np.int64)
    _require(np.array(_all_vlongs(np.frombuffer(data, np.uint8), numbers) == len(data)))
    return numbers


def read_length(cursor: Cursor) -> int:
    """Read such an integer from a file, where it is a count or a length."""
    first = int.from_bytes(cursor.take(1), signed=True)
    _require(np.array(first >= 0 or _NEGATIVE <= first < _ONE_BYTE))
    return first if first >= 0 else int.from_bytes(cursor.take(_ONE_BYTE - first))


def _require(holds: Vector) -> None:
    if not holds.all():
        raise OSError("a length does not fit what it measures")


@kernel
def _leading_vlongs(
    data: Vector, starts: Vector, ends: Vector, numbers: Vector, after: Vector
) -> None:
    for row in range(len(starts)):
        numbers[row], after[row] = _vlong(data, starts[row], ends[row])


@kernel
def _all_vlongs(data: Vector, numbers: Vector) -> int:
    at = 0
    for row in range(len(numbers)):
        numbers[row], at = _vlong(data, at, len(data))
    return at


def _vlong(data: Vector, at: int, end: int) -> tuple[int, int]:
    """Return a number and the place after it, which is past `end` if it is cut off."""
    if at >= end:
        return 0, end + 1
    first = (data[at] ^ 128) - 128
    if first >= _ONE_BYTE:
        return first, at + 1
    size = (_NEGATIVE if first < _NEGATIVE else _ONE_BYTE) - first
    if at + size >= end:
        return 0, end + 1
    value = 0
    for place in range(at + 1, at + 1 + size):
        value = value << 8 | data[place]
    return ~value if first < _NEGATIVE else value, at + 1 + size
