"""Pack sort keys into one integer, which sorts several times faster where they fit.

The number of a group and a day, say, take few bits, and leave room for the number of the row.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from etl.values.arrays import Vector, is_bytes, present, to_integers


def pack(columns: Iterable[pa.Array], descending: Sequence[bool], room: int) -> tuple[Vector, int]:
    """Put the leading integer keys in `room` bits. Also return how many of them fit whole."""
    packed, settled = np.zeros(1, np.uint64), 0
    for column, down in zip(columns, descending, strict=True):
        if is_bytes(column.type) or not room:
            break
        values = codes(column, down)
        bits = int(values.max()).bit_length()
        values >>= max(bits - room, 0)
        values |= packed << min(bits, room)
        packed = values
        if bits > room:
            break
        room, settled = room - bits, settled + 1
    return packed, settled


def codes(column: pa.Array, descending: bool) -> Vector:
    """Turn integers into uint64 that count up from 0 in their order.

    NULL is one more than the last, or if the values span all 64 bits, the same as the last.
    """
    numbers, valid = to_integers(column), present(column) if column.null_count else None
    known = numbers if valid is None else numbers[valid]
    if not len(known):
        return np.zeros(len(column), np.uint64)
    low, high = known.min(), known.max()
    unsigned = numbers.astype(np.uint64)
    values = high.astype(np.uint64) - unsigned if descending else unsigned - low.astype(np.uint64)
    if valid is not None:
        values[~valid] = min(int(high) - int(low) + 1, 2**64 - 1)
    return np.asarray(values)
