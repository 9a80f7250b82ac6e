"""Sort rows by packing their keys into one integer, which is several times faster where they fit.

The number of a group and a day, say, take few bits, and leave room for the number of the row.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.sort.order import Keys
from etl.values.arrays import Vector, is_bytes, is_true, present, to_arrow, to_integers


def order_of(keys: Keys) -> Vector:
    """Return what `Keys.order` does. It is left only the rows that tie in the bits that fit."""
    length = len(keys)
    if length < 2 or is_bytes(keys.columns[0].type):
        return keys.order()
    row_bits = length.bit_length()
    packed, room, settled = np.zeros(length, np.uint64), 64 - row_bits, 0
    for column, down in zip(keys.columns, keys.descending, strict=True):
        if is_bytes(column.type) or not room:
            break
        values = codes(column, down)
        bits = int(values.max()).bit_length()
        packed <<= min(bits, room)
        if bits > room:
            packed |= values >> bits - room
            break
        packed |= values
        room, settled = room - bits, settled + 1
    packed <<= row_bits
    packed |= np.arange(length, dtype=np.uint64)
    packed.sort()
    order = (packed & (1 << row_bits) - 1).view(np.int64)
    if settled < len(keys.columns):
        packed >>= row_bits
        ties = np.concatenate([[False], packed[1:] == packed[:-1], [False]])
        places = np.flatnonzero(ties[1:] | ties[:-1])
        rest = Keys(keys.columns[settled:], keys.descending[settled:]).take(order[places])
        tied = Keys((to_arrow(packed[places]), *rest.columns), (False, *rest.descending))
        order[places] = order[places][tied.order()]
    return order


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


def changes(columns: Iterable[pa.Array], length: int) -> Vector:
    """Flag the first row, and each that differs from the one before it in a column of `Keys`."""
    flags: Vector = np.arange(length) == 0
    for column in columns if length > 1 else ():
        valid = present(column)
        flags[1:] |= is_true(pc.not_equal(column[1:], column[:-1])) | (valid[1:] != valid[:-1])
    return flags


def places_after(starts: Vector) -> Vector:
    """Count, for each row, how far it is from the last row that is flagged."""
    rows = np.arange(len(starts))
    return rows - np.maximum.accumulate(rows * starts)
