"""Keys as small numbers, by which rows are grouped and joined."""

import os

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.hash_table import BLOCK, NONE, Block, Keys, Table, move_slots, number_keys
from etl.values.arrays import (
    Vector,
    bitmap,
    from_offsets,
    is_bytes,
    offsets_and_bytes,
    present,
    to_flags,
    to_numpy,
)

_FIRST_BITS = 12
_LARGE_BITS = 22  # From here on, a table only doubles.
_LONGEST_LEAP = 5  # bits, since a rate tells little of what is far off
_MOST_KEYS = 2**32 - 1  # A slot has 32 bits for a number.
_NO_OFFSETS = np.empty(0, np.int32)
_NO_NULLS = np.empty(0, bool)


class Numbering:
    """Numbers `comparable` values of one type from 0, in the order in which they first come.

    NULL is a value like any other. Room is made at once for the `expected` number of values.
    Threads may share a numbering to `find` values, while none adds any.
    """

    def __init__(self, kind: pa.DataType, expected: int = 0) -> None:
        self.kind = kind
        self._count, self._null = 0, NONE
        bits = max(_FIRST_BITS, _bits_for(expected))
        # Random, so that no input can be made to collide.
        self._table = _empty_table(bits, np.frombuffer(os.urandom(16), np.uint64))
        width = 0 if is_bytes(kind) else 1 if _is_bits(kind) else kind.byte_width
        self._known = Keys(np.empty(0, np.uint8), np.zeros(1, np.int64), width)

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """About what the distinct values take up, each with a number."""
        return self._used + 12 * self._count

    @property
    def values(self) -> pa.Array:
        """The value of each number."""
        count, content = self._count, self._known.content[: self._used]
        valid = None if self._null == NONE else np.arange(count) != self._null
        if is_bytes(self.kind):
            return from_offsets(self.kind, self._known.offsets[: count + 1], content, valid)
        if pa.types.is_null(self.kind):
            return pa.nulls(count)
        data = np.packbits(content, bitorder="little") if _is_bits(self.kind) else content
        return pa.Array.from_buffers(self.kind, count, [bitmap(valid), pa.py_buffer(data)])

    def numbers(self, values: pa.Array) -> Vector:
        """Return each value's number, as int64. A value that is new gets the next."""
        keys, valid = self._keys(values)
        numbers, row, coming = np.empty(len(values), np.int64), 0, 0
        while row < len(numbers):
            most = self._make_room(len(keys.content), coming)
            before = row, self._count
            row, self._count = self._run(most, keys, valid, row, numbers)
            coming = (len(numbers) - row) * (self._count - before[1]) // (row - before[0])
        if len(valid):
            self._null = int(numbers[valid.argmin()])
        return numbers

    def find(self, values: pa.Array) -> Vector:
        """Return each value's number, as int64, or `NONE` (-1) if it has none."""
        numbers = np.empty(len(values), np.int64)
        if len(values):
            self._run(0, *self._keys(values), 0, numbers)
        return numbers

    @property
    def _used(self) -> int:
        return self._count * self._known.width or int(self._known.offsets[self._count])

    def _keys(self, values: pa.Array) -> tuple[Keys, Vector]:
        valid, width = present(values) if values.null_count else _NO_NULLS, self._known.width
        if is_bytes(self.kind) and is_bytes(values.type):
            offsets, content = offsets_and_bytes(values)
            return Keys(content, offsets, 0), valid
        if values.type != self.kind:
            raise TypeError(f"A numbering of {self.kind} cannot take {values.type}.")
        if not width:  # Binary values of no bytes.
            return Keys(np.empty(0, np.uint8), np.zeros(len(values) + 1, np.int32), 0), valid
        if _is_bits(self.kind):
            flags = to_flags(values) if pa.types.is_boolean(self.kind) else present(values)
            return Keys(flags.view(np.uint8), _NO_OFFSETS, 1), valid
        return Keys(to_numpy(values, np.uint8), _NO_OFFSETS, width), valid

    def _run(
        self, most: int, keys: Keys, valid: Vector, row: int, numbers: Vector
    ) -> tuple[int, int]:
        table, known, block = self._table, self._known, Block.empty()
        return number_keys(table, known, self._count, most, keys, valid, row, numbers, block)

    def _make_room(self, nbytes: int, coming: int) -> int:
        """Get ready for a block of keys or more, and for so many bytes. Return how many keys fit.

        `coming` is how many more keys there will be if they come at the present rate.
        """
        slots, bits, seeds = self._table
        if self._count + BLOCK > _MOST_KEYS:
            raise OverflowError("there are too many distinct keys")
        if self._count + BLOCK > _room(bits):
            wanted = min(max(_bits_for(self._count + coming), bits + 2), bits + _LONGEST_LEAP)
            self._table = _empty_table(max(min(wanted, _LARGE_BITS), bits + 1), seeds)
            move_slots(slots, self._table)
        most, used = _room(self._table.bits), self._used
        content, offsets, width = self._known
        if len(content) < used + nbytes:
            content = _lengthened(content[:used], 2 * used + nbytes)
        if not width and len(offsets) <= most:
            offsets = _lengthened(offsets[: self._count + 1], most + 1)
        self._known = Keys(content, offsets, width)
        return most


def _is_bits(kind: pa.DataType) -> bool:
    return bool(pa.types.is_boolean(kind) or pa.types.is_null(kind))


def _room(bits: int) -> int:
    """At most two thirds of the slots are filled."""
    return min((2 << bits) // 3, _MOST_KEYS)


def _bits_for(count: int) -> int:
    return (3 * (count + BLOCK) // 2).bit_length()


def _empty_table(bits: int, seeds: Vector) -> Table:
    return Table(np.zeros((1 << bits, 2), np.uint64), bits, seeds)


def _lengthened(items: Vector, length: int) -> Vector:
    longer = np.empty(length, items.dtype)
    longer[: len(items)] = items
    return longer
