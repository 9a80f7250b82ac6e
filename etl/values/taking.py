"""Take rows from a table by their numbers, straight from its chunks.

Arrow first copies each column into one array, and then appends text a value at a time, which takes
five times as long. It is left with nested and encoded columns, and with small jobs.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import (
    bytes_at,
    copy,
    load8,
    load32,
    load64,
    prefetch,
    store32,
    store64,
)
from etl.values.arrays import Vector, bitmap, is_bytes, offsets_of, to_arrow, whole

WORTH_LOADING = 200_000
"""Until a process has met so many rows, Arrow costs it less than loading the kernels would."""

_BLOCK_BITS = 10
_LEAST_CHUNK = 256  # Chunks of fewer rows are joined first.
_SHORT = 48  # Text up to this length is copied as if it had just that, which needs no loop.
_AHEAD = 16
_VALIDITY, _VALUES, _CONTENT = range(3)

_rows_met = 0


def take_rows(table: pa.Table, rows: Vector) -> pa.Table:
    """Take rows once. See `Taker`."""
    return Taker(table).take(rows)


def take_values(values: pa.Array, rows: Vector) -> pa.Array:
    return whole(take_rows(pa.Table.from_arrays([values], ["values"]), rows).column(0))


class Taker:
    """A table that is ready for any number of takes, by any number of threads."""

    def __init__(self, table: pa.Table) -> None:
        for position, field in enumerate(table.schema):
            chunks = table.column(position).num_chunks
            if chunks > 1 and (not _is_flat(field.type) or len(table) < chunks * _LEAST_CHUNK):
                joined = table.select([position]).combine_chunks().column(0)
                table = table.set_column(position, field, joined)
        self.table = table

    def take(self, rows: Vector) -> pa.Table:
        """Return the rows with these numbers. A negative number gives a row of NULLs."""
        global _rows_met
        _rows_met += len(rows)
        table, rows = self.table, np.ascontiguousarray(rows, np.int64)
        found = rows >= 0
        indices = to_arrow(rows, found)
        if max(_rows_met, len(table)) < WORTH_LOADING or not len(table) or not self._buffers:
            return table.take(indices)
        places = _Places(np.empty(len(rows), np.int32), np.empty(len(rows), np.int64), found)
        if _locate(*self._directory, rows, places) < len(rows):
            raise IndexError(f"A row number is beyond the table's {len(table):,} rows.")
        columns = [
            _taken(column, self._buffers[position], places, indices)
            if position in self._buffers
            else column.take(indices)
            for position, column in enumerate(table.columns)
        ]
        return pa.Table.from_arrays(columns, schema=table.schema)

    @cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        return [batch for batch in self.table.to_batches() if len(batch)]

    @cached_property
    def _directory(self) -> tuple[Vector, Vector]:
        """Return the first row of each chunk, and the first chunk of each block of rows."""
        starts = offsets_of(np.array([len(batch) for batch in self._batches]))
        return starts, starts.searchsorted(np.arange(0, starts[-1], 1 << _BLOCK_BITS), "right") - 1

    @cached_property
    def _buffers(self) -> dict[int, Vector]:
        """Map each flat column to a matrix for each of its buffers, with a row for each chunk."""
        found = {}
        for position, kind in enumerate(self.table.schema.types):
            if _is_flat(kind):
                chunks = [_spans(batch.column(position)) for batch in self._batches]
                found[position] = np.array(chunks, np.int64).transpose(1, 0, 2).copy()
        return found


class _Places(NamedTuple):
    """For each row to take, its chunk and its number there. One not `found` has the very first."""

    chunks: Vector
    rows: Vector
    found: Vector


def _is_flat(kind: pa.DataType) -> bool:
    is_fixed = pa.types.is_primitive(kind) or pa.types.is_fixed_size_binary(kind)
    return is_bytes(kind) or pa.types.is_decimal(kind) or (is_fixed and kind != pa.null())


def _spans(array: pa.Array) -> list[tuple[int, int, int]]:
    """List each buffer's address and size, with the item at which the array begins."""
    return [(b.address, b.size, array.offset) if b else (0, 0, 0) for b in array.buffers()]


def _taken(
    column: pa.ChunkedArray, buffers: Vector, places: _Places, indices: pa.Array
) -> pa.Array:
    kind, count = column.type, len(indices)
    valid = _flags(buffers[_VALIDITY], places) if column.null_count else places.found
    if pa.types.is_boolean(kind):
        return to_arrow(_flags(buffers[_VALUES], places), valid)
    if not is_bytes(kind):
        values = pa.allocate_buffer(count * kind.byte_width)
        _take_fixed(buffers[_VALUES], places, kind.byte_width, np.frombuffer(values, np.uint8))
        return pa.Array.from_buffers(kind, count, [bitmap(valid), values])
    offset = np.dtype(np.int32 if kind in (pa.string(), pa.binary()) else np.int64)
    starts, offsets = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    size = _find_text(buffers[_VALUES], places, offset.itemsize, starts, offsets)
    if size > 2 ** (8 * offset.itemsize - 1) - 1:
        return column.take(indices)  # It says what is wrong.
    content = pa.allocate_buffer(size + _SHORT)
    _copy_text(buffers[_CONTENT], places, starts, offsets, np.frombuffer(content, np.uint8))
    bounds = pa.py_buffer(offsets.astype(offset, copy=False))
    return pa.Array.from_buffers(kind, count, [bitmap(valid), bounds, content[:size]])


def _flags(spans: Vector, places: _Places) -> Vector:
    flags = np.empty(len(places.rows), bool)
    _take_bits(spans, places, flags)
    return flags


@kernel
def _locate(starts: Vector, first_chunks: Vector, rows: Vector, places: _Places) -> int:
    """Fill in the places, up to the first row that the table lacks. Return how many there are."""
    for i in range(len(rows)):
        row = max(rows[i], 0)
        if row >= starts[-1]:
            return i
        chunk = first_chunks[row >> _BLOCK_BITS]
        while row >= starts[chunk + 1]:
            chunk += 1
        places.chunks[i], places.rows[i] = chunk, row - starts[chunk]
    return len(rows)


def _item(spans: Vector, places: _Places, i: int) -> tuple[Vector, int]:
    """Return the buffer that holds a row, and the number of the row's item there."""
    chunk = np.uint32(places.chunks[i])
    return bytes_at(spans[chunk, 0], spans[chunk, 1]), spans[chunk, 2] + places.rows[i]


@kernel
def _take_bits(spans: Vector, places: _Places, flags: Vector) -> None:
    """A chunk without a bitmap has every bit set."""
    for i in range(len(flags)):
        bits, item = _item(spans, places, i)
        bit = np.int64(load8(bits, item >> 3)) >> (item & 7) & 1 if len(bits) else 1
        flags[i] = bit & places.found[i]


@kernel
def _take_fixed(spans: Vector, places: _Places, width: int, target: Vector) -> None:
    for i in range(len(places.rows)):
        values, item = _item(spans, places, i)
        if width == 4:
            store32(target, i * 4, load32(values, item * 4))
        elif width == 8:
            store64(target, i * 8, load64(values, item * 8))
        elif width == 16:
            store64(target, i * 16, load64(values, item * 16))
            store64(target, i * 16 + 8, load64(values, item * 16 + 8))
        else:
            copy(target, i * width, values, item * width, width)


@kernel
def _find_text(spans: Vector, places: _Places, width: int, starts: Vector, offsets: Vector) -> int:
    """Note where each value starts in its chunk, and where it will. Return their total size."""
    offsets[0] = size = 0
    for i in range(len(starts)):
        bounds, item = _item(spans, places, i)
        if width == 4:
            start, end = load32(bounds, item * 4), load32(bounds, item * 4 + 4)
        else:
            start, end = load64(bounds, item * 8), load64(bounds, item * 8 + 8)
        size += np.int64(end - start) * places.found[i]
        starts[i], offsets[i + 1] = start, size
    return size


@kernel
def _copy_text(
    spans: Vector, places: _Places, starts: Vector, offsets: Vector, target: Vector
) -> None:
    """The target has `_SHORT` bytes to spare."""
    for i in range(len(starts)):
        if i + _AHEAD < len(starts):
            prefetch(_item(spans, places, i + _AHEAD)[0], starts[i + _AHEAD])
        content, start = _item(spans, places, i)[0], starts[i]
        length = offsets[i + 1] - offsets[i]
        # As two branches of one `if`, the copies would be compiled into one call of any length.
        has_room = start + _SHORT <= len(content)
        if has_room:
            copy(target, offsets[i], content, start, _SHORT)
        if length > _SHORT * has_room:
            copy(target, offsets[i], content, start, length)
