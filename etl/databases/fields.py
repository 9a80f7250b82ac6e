"""Build Arrow columns from rows in a server's own bytes.

A transport's kernel notes where each value lies in a buffer of rows. Then one kernel for each
column decodes those bytes, so that its loop deals with one type only.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.databases.model import Column
from etl.databases.values import with_misfits
from etl.errors import EtlError
from etl.kernels import kernel
from etl.kernels.instructions import copy, store8, store16, store32, store64
from etl.values.arrays import Vector, bitmap, from_offsets, present
from etl.values.batches import slot_bytes
from etl.values.plain import PADDING

NULL = -1
"""The length that stands for NULL."""
LARGEST_BUFFER = 2**31 - 1 - PADDING
"""Places in a buffer have 32 bits, as have those in Arrow's text."""

_SHORT = 32  # Copying so many bytes is quicker than minding a shorter length.


class Fields(NamedTuple):
    """The values of one column. Each lies within `data`, with `PADDING` bytes to spare."""

    data: Vector
    starts: Vector
    lengths: Vector

    def stored(self, row: int) -> bytes:
        """Return the bytes of one value."""
        return self.data[self.starts[row] :][: self.lengths[row]].tobytes()


class Spans(NamedTuple):
    """Where the values of a batch lie, by column and then by row."""

    starts: Vector
    lengths: Vector

    @classmethod
    def of(cls, columns: Sequence[Column], batch_bytes: int) -> "Spans":
        """Make room for as many rows as fill a batch, even if the server's NULLs take no room."""
        row_bytes = sum(max(slot_bytes(column.type), 4) for column in columns)
        # At a power of two, all columns would compete for the same lines of the cache.
        shape = len(columns), batch_bytes // row_bytes | 17
        return cls(np.empty(shape, np.int32), np.empty(shape, np.int32))

    def fields(self, data: Vector, rows: int) -> list[Fields]:
        """Return each column of the first rows."""
        pairs = zip(self.starts[:, :rows], self.lengths[:, :rows], strict=True)
        return [Fields(data, *pair) for pair in pairs]


Decoder = Callable[[Fields], pa.Array]


class Slots(NamedTuple):
    """What a kernel fills for a type of fixed width: the values' bytes, and a flag for each."""

    values: Vector
    valid: Vector


class Runs(NamedTuple):
    """What a kernel fills for text or bytes. `content` has `PADDING` bytes to spare."""

    content: Vector
    offsets: Vector
    valid: Vector


def row_buffer(size: int) -> Vector:
    """Make a buffer for so many bytes of rows."""
    if size > LARGEST_BUFFER:
        raise EtlError("A row is larger than 2 GiB. Read fewer of its columns at a time.")
    return np.empty(size + PADDING, np.uint8)


def fixed(fields: Fields, type_: pa.DataType, decode: Callable[..., None], *more: int) -> pa.Array:
    """Call `decode(fields, slots, *more)`, which leaves NULL where it cannot take a value."""
    rows = len(fields.starts)
    values = pa.allocate_buffer(rows * type_.byte_width)
    slots = Slots(np.frombuffer(values, np.uint8), np.empty(rows, bool))
    decode(fields, slots, *more)
    return pa.Array.from_buffers(type_, rows, [bitmap(slots.valid), values])


def variable(
    fields: Fields, type_: pa.DataType, size: int, decode: Callable[[Fields, Runs], None]
) -> pa.Array:
    """Call `decode(fields, runs)`, which writes at most `size` bytes of text or binary values."""
    rows = len(fields.starts)
    content = pa.allocate_buffer(size + PADDING)
    runs = Runs(
        np.frombuffer(content, np.uint8), np.zeros(rows + 1, np.int32), np.empty(rows, bool)
    )
    decode(fields, runs)
    return from_offsets(type_, runs.offsets, content[: runs.offsets[-1]], runs.valid)


def as_sent(fields: Fields, wanted: pa.DataType) -> pa.Array:
    """Return the values' bytes: as they are if bytes are wanted, and else as unchecked text."""
    type_ = wanted if pa.types.is_binary(wanted) else pa.string()
    size = int(np.maximum(fields.lengths, 0).sum(dtype=np.int32))
    return variable(fields, type_, size, _copy_values)


def is_whole(values: pa.Array, fields: Fields) -> bool:
    """Tell whether a kernel took every value."""
    return not values.null_count or values.null_count == np.count_nonzero(fields.lengths == NULL)


def noting_misfits(values: pa.Array, fields: Fields, spell: Callable[[bytes], str]) -> pa.Array:
    """Report the values that a kernel did not take. `spell` writes one as the server would."""
    if is_whole(values, fields):
        return values
    sent = fields.lengths != NULL
    first = int((sent & ~present(values)).argmax())
    return with_misfits(values, sent, spell(fields.stored(first)))


def store(slots: Slots, row: int, width: int, value: int) -> None:
    """Write an integer of 1, 2, 4 or 8 bytes. Only kernels can call this."""
    if width == 8:
        store64(slots.values, 8 * row, value)
    elif width == 4:
        store32(slots.values, 4 * row, value)
    elif width == 2:
        store16(slots.values, 2 * row, value)
    else:
        store8(slots.values, row, value)


def store_decimal(slots: Slots, row: int, low: np.uint64, high: np.uint64) -> None:
    """Write the two words of a decimal128. Only kernels can call this."""
    store64(slots.values, 16 * row, low)
    store64(slots.values, 16 * row + 8, high)


@kernel
def _copy_values(fields: Fields, runs: Runs) -> None:
    end = 0
    for row in range(len(fields.starts)):
        length = max(fields.lengths[row], 0)
        if length <= _SHORT:
            copy(runs.content, end, fields.data, fields.starts[row], _SHORT)
        else:
            copy(runs.content, end, fields.data, fields.starts[row], length)
        end += length
        runs.offsets[row + 1], runs.valid[row] = end, fields.lengths[row] != NULL
