"""Lay rows out in COPY's binary format, which spares the server all parsing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from etl.databases.target_table import TargetColumn
from etl.kernels import kernel
from etl.kernels.instructions import (
    bytes_at,
    copy,
    load8,
    load32,
    load64,
    store16,
    store32,
    store64,
    swap_bytes,
)
from etl.values import times
from etl.values.arrays import Vector, offsets_and_bytes, present, to_flags, to_numpy
from etl.values.rendering.digits import scratch

_HEADER = np.frombuffer(b"PGCOPY\n\xff\r\n\0" + bytes(8), np.uint8)
_EPOCH = int(np.datetime64("2000-01-01").astype(int))
_AS_BYTES = ("text", "varchar", "bpchar", "json", "bytea")
_FIXED = ("bool", "int2", "int4", "int8", "float4", "float8")
_TIMES = ("date", "time", "timestamp", "timestamptz")

# A column's row in the kernel's table. `_WIDTH` is that of a number, or one of the two below.
_WIDTH, _VALUES, _SIZE, _OFFSETS, _VALID, _SCALE = range(6)
_BYTES, _DECIMAL = -1, -2
_LONGEST_NUMERIC = 8 + 2 * 11
_NEGATIVE = 0x4000
_TENS = np.array([1, 10, 100, 1000, 10_000], np.uint32)


def applies(column: TargetColumn) -> bool:
    is_decimal = column.base == "numeric" and pa.types.is_decimal128(column.type)
    return is_decimal or column.base in (*_AS_BYTES, *_FIXED, *_TIMES)


def encode(arrays: Sequence[pa.Array]) -> Vector:
    rows = len(arrays[0])
    parts = list(map(_parts, arrays))  # They keep alive what the addresses point to.
    table = np.array(
        [
            (width, values.ctypes.data, values.nbytes, _address(offsets), _address(valid), scale)
            for width, values, offsets, valid, scale in parts
        ]
    )
    widest = {_BYTES: 0, _DECIMAL: _LONGEST_NUMERIC}
    room = rows * (2 + sum(4 + widest.get(width, width) for width, *_ in parts))
    room += sum(values.nbytes for width, values, *_ in parts if width == _BYTES)
    out = scratch(len(_HEADER) + room + 16)
    out[: len(_HEADER)] = _HEADER
    end = _write_rows(table, rows, out, len(_HEADER), np.empty(16, np.uint16))
    if end < 0:
        raise pa.ArrowInvalid("A column of text has offsets that are out of order.")
    return out[:end]


def _address(array: Vector | None) -> int:
    return 0 if array is None else int(array.ctypes.data)


def _parts(array: pa.Array) -> tuple[int, Vector, Vector | None, Vector | None, int]:
    """Return a column's width, values, offsets, flags for those that are not NULL, and scale."""
    type_, valid = array.type, present(array) if array.null_count else None
    if type_ in (pa.string(), pa.binary()):
        offsets, content = offsets_and_bytes(array)
        return _BYTES, content, offsets, valid, 0
    if pa.types.is_decimal(type_):
        return _DECIMAL, to_numpy(array, np.int64), None, valid, type_.scale
    numbers = to_flags(array) if type_ == pa.bool_() else to_numpy(array, f"i{type_.byte_width}")
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        numbers = numbers - _EPOCH * times.ticks_per_day(type_)
    # Each is read as a word whose first bytes, once they are swapped, are the value.
    words = numbers.astype(np.int64, copy=False)
    return numbers.itemsize, words, None, valid, 0


@kernel
def _write_rows(table: Vector, rows: int, out: Vector, at: int, groups: Vector) -> int:
    """Return where the data ends, or -1 for bad offsets."""
    for row in range(rows):
        store16(out, at, _big(len(table), 2))
        at += 2
        for index in range(len(table)):
            column = table[index]
            width, values = column[_WIDTH], bytes_at(column[_VALUES], column[_SIZE])
            if column[_VALID] != 0 and load8(bytes_at(column[_VALID], rows), row) == 0:
                store32(out, at, -1)
                at += 4
                continue
            if width == _BYTES:
                starts = bytes_at(column[_OFFSETS], 4 * (rows + 1))
                start = np.int64(load32(starts, 4 * row))
                width = np.int64(load32(starts, 4 * row + 4)) - start
                if width < 0 or start + width > column[_SIZE] or at + width + 16 > len(out):
                    return -1
                copy(out, at + 4, values, start, width)
            elif width == _DECIMAL:
                low, high = load64(values, 16 * row), load64(values, 16 * row + 8)
                width = _write_numeric(out, at + 4, low, high, column[_SCALE], groups)
            else:
                store64(out, at + 4, _big(load64(values, 8 * row), width))
            store32(out, at, _big(width, 4))
            at += 4 + width
    store16(out, at, -1)
    return at + 2


def _big(number: Any, width: int) -> Any:
    """Return the word that, stored little-endian, starts with a big-endian number."""
    return swap_bytes(np.uint64(number) << np.uint64(64 - 8 * width))


def _write_numeric(out: Vector, at: int, low: Any, high: Any, scale: int, groups: Vector) -> int:
    """Write a decimal128 as groups of four digits either side of the point. Return the length."""
    low, high, zero = np.uint64(low), np.uint64(high), np.uint64(0)
    negative = np.int64(high) < 0
    if negative:
        low, high = zero - low, ~high + np.uint64(low == zero)
    count, digits = 0, scale & 3
    if digits:
        low, high, rest = _divide(low, high, np.uint64(_TENS[digits]))
        groups[0], count = rest * np.uint64(_TENS[4 - digits]), 1
    while (low | high) != zero:
        low, high, groups[count] = _divide(low, high, np.uint64(10_000))
        count += 1
    store16(out, at, _big(count, 2))
    store16(out, at + 2, _big(count - 1 - ((scale + 3) >> 2), 2))
    store16(out, at + 4, _big(_NEGATIVE if negative else 0, 2))
    store16(out, at + 6, _big(scale, 2))
    for place in range(count):
        store16(out, at + 8 + 2 * place, _big(groups[count - 1 - place], 2))
    return 8 + 2 * count


def _divide(low: Any, high: Any, divisor: Any) -> tuple[Any, Any, Any]:
    """Divide a number of two words by a small one. Return the two words, and the remainder."""
    if high == np.uint64(0):
        return low // divisor, high, low % divisor
    half = np.uint64(32)
    upper = (high % divisor) << half | low >> half
    lower = (upper % divisor) << half | low & np.uint64(0xFFFFFFFF)
    return (upper // divisor) << half | lower // divisor, high // divisor, lower % divisor
