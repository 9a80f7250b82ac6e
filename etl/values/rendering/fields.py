"""Lay out columns of text row by row, with what goes between and around their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import bytes_at, copy, load8, load32
from etl.values.arrays import Vector, from_offsets, offsets_and_bytes, present
from etl.values.rendering.digits import scratch

# Each value has one of these forms.
_BARE, _QUOTED, _NULL = range(3)
# A column's row in the kernel's table has the addresses of its arrays, and the size of its text.
_OFFSETS, _CONTENT, _SIZE, _FORMS = range(4)
_SHORT = 64  # One copy of this many bytes is quicker than finding out how to copy fewer.
_SHORT_MARK = 16


@dataclass(frozen=True)
class Field:
    """A column of strings, and how its values appear. NULL is never quoted."""

    text: pa.Array
    null: str = ""
    quote: str = ""
    quoted: Vector | bool = True
    """Flags for the values that go between two of `quote`, or one flag for all."""


def delimited(fields: Sequence[Field], delimiter: str, end: str) -> pa.Array:
    """Make a record of each row."""
    return joined(fields, ["", *[delimiter] * (len(fields) - 1), end])


def joined(fields: Sequence[Field], gaps: Sequence[str]) -> pa.Array:
    """Make one large string of each row, with a gap before each field and one after the last."""
    rows = len(fields[0].text)
    arrays = [(*offsets_and_bytes(field.text), _forms(field)) for field in fields]
    assert all(f.text.type == pa.string() and len(f.text) == rows for f in fields)
    columns = np.array(
        [(o.ctypes.data, c.ctypes.data, len(c), f.ctypes.data) for o, c, f in arrays]
    )
    # What comes before and after a value, for each column and each form.
    marks = [
        mark.encode()
        for field, gap, end in zip(
            fields, gaps, [*[""] * (len(fields) - 1), gaps[-1]], strict=False
        )
        for mark in (gap, end, gap + field.quote, field.quote + end, gap + field.null, end)
    ]
    bounds = np.cumsum([0, *map(len, marks)])
    widest = np.diff(bounds[::2]).reshape(-1, 3).max(axis=1).sum()
    text = scratch(int(rows * widest + columns[:, _SIZE].sum()) + _SHORT)
    offsets = np.zeros(rows + 1, np.int64)
    spelt = np.frombuffer(b"".join(marks) + bytes(_SHORT_MARK), np.uint8)
    if _join(columns, bounds, spelt, text, offsets) < rows:
        raise pa.ArrowInvalid("A column of text has offsets that are out of order.")
    return from_offsets(pa.large_string(), offsets, text[: offsets[-1]])


def _forms(field: Field) -> Vector:
    forms = np.full(len(field.text), field.quoted, np.uint8)
    if field.text.null_count:
        valid = present(field.text).view(np.uint8)
        forms = forms * valid + (1 - valid) * _NULL
    return forms


@kernel
def _join(columns: Vector, bounds: Vector, marks: Vector, text: Vector, offsets: Vector) -> int:
    """Return the number of rows that were written. `bounds` are the offsets of the `marks`."""
    at, rows = 0, len(offsets) - 1
    for row in range(rows):
        for index in range(len(columns)):
            column = columns[index]
            starts = bytes_at(column[_OFFSETS], 4 * (rows + 1))
            start, end = np.int64(load32(starts, 4 * row)), np.int64(load32(starts, 4 * row + 4))
            # In order and within the content, the values cannot take more than their room.
            if not start <= end <= column[_SIZE]:
                return row
            form = np.int64(load8(bytes_at(column[_FORMS], rows), row))
            mark = np.uint64(6 * index + 2 * form)
            before, after = bounds[mark], bounds[mark + np.uint64(1)]
            at = _put(text, at, marks, before, after - before, _SHORT_MARK)
            content = bytes_at(column[_CONTENT], column[_SIZE])
            at = _put(text, at, content, start, 0 if form == _NULL else end - start, _SHORT)
            at = _put(text, at, marks, after, bounds[mark + np.uint64(2)] - after, _SHORT_MARK)
        offsets[row + 1] = at
    return rows


def _put(text: Vector, at: int, source: Vector, start: Any, size: Any, short: int) -> Any:
    # With an `else`, the compiler would make one call of the two copies.
    readable = start + short <= len(source)
    if readable:
        copy(text, at, source, start, short)
    if size > short or not readable:
        copy(text, at, source, start, size)
    return at + size
