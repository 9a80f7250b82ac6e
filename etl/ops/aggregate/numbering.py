"""Texts as small numbers, which group several times faster.

This uses a compiled kernel. An install without a C compiler lacks it, and then
groups text with Arrow's own hash table.
"""

import importlib
import importlib.util
import secrets

import numpy as np
import pyarrow as pa

from etl.values.arrays import Vector, from_offsets, is_bytes, offsets_and_bytes, present, to_arrow

_NAME = "etl.ops.aggregate._numbering"
KERNEL = importlib.import_module(_NAME) if importlib.util.find_spec(_NAME) else None

_FIRST_SLOTS = 1 << 10
_LARGE_TABLE = 1 << 20


def can_number(kind: pa.DataType) -> bool:
    """Tell whether `Numbering` takes values of this type."""
    return KERNEL is not None and is_bytes(kind)


class Numbering:
    """Numbers text or binary values from 0, in the order in which they first come."""

    def __init__(self, kind: pa.DataType) -> None:
        self._kind = kind
        self._seed = secrets.randbits(64)  # so that no input can be made to collide
        self._start(_FIRST_SLOTS, 0)

    @property
    def nbytes(self) -> int:
        """About what the distinct values take up, each with a number."""
        return int(self._offsets[self._count]) + 12 * self._count

    @property
    def values(self) -> pa.Array:
        """The value of each number."""
        offsets = self._offsets[: self._count + 1]
        return from_offsets(self._kind, offsets, self._bytes[: offsets[-1]])

    def numbers(self, values: pa.Array) -> pa.Array:
        """Return each value's number, as int32. NULL stays NULL."""
        offsets, content = offsets_and_bytes(values)
        numbers = self._number(offsets.astype(np.int64, copy=False), content)
        return to_arrow(numbers, present(values) if values.null_count else None)

    def _start(self, slots: int, nbytes: int) -> None:
        self._slots = np.zeros((slots, 2), np.uint64)
        self._offsets = np.zeros(slots * 5 // 8, np.int64)  # Its length caps the table's load.
        self._bytes = np.empty(nbytes, np.uint8)
        self._count = 0

    def _number(self, offsets: Vector, content: Vector) -> Vector:
        assert KERNEL
        used = self._offsets[self._count]
        if used + len(content) > len(self._bytes):
            earlier, self._bytes = self._bytes, np.empty(2 * used + len(content), np.uint8)
            self._bytes[:used] = earlier[:used]
        numbers, row = np.empty(len(offsets) - 1, np.int32), 0
        while True:
            table = self._offsets, self._bytes, self._slots, self._count, self._seed
            done, self._count = KERNEL.number(offsets[row:], content, numbers[row:], *table)
            if (row := row + done) == len(numbers):
                return numbers
            self._grow()

    def _grow(self) -> None:
        offsets, slots = self._offsets[: self._count + 1], len(self._slots)
        content = self._bytes[: offsets[-1]]
        self._start(slots * (4 if slots < _LARGE_TABLE else 2), len(self._bytes))
        self._number(offsets, content)
