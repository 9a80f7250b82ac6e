"""SQLite's fast reader: the bare cursor, and NumPy to fill Arrow's buffers."""

import threading
from collections.abc import Sequence
from contextlib import closing
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from etl.databases import plain
from etl.databases.model import Batches, Column
from etl.values.arrays import from_offsets, offsets_of, to_arrow

# The driver lets go of the GIL at every row, and threads that fight for it each time are slower
# together than one alone. So they take turns, unless the turn is spent inside SQLite.
_TURN = threading.Lock()
_LONGEST_TURN = 0.25


def read(cursor: Any, sql: str, columns: Sequence[Column]) -> Batches:
    """Run a statement and yield its rows as arrays."""
    # An open cursor keeps its lock on the file even after the connection is closed.
    with closing(cursor):
        cursor.execute(sql)
        while batch := _next_batch(cursor, columns):
            yield batch


def _next_batch(cursor: Any, columns: Sequence[Column]) -> list[pa.Array]:
    my_turn = _TURN.acquire(timeout=_LONGEST_TURN)
    try:
        by_column = zip(*plain.gather(cursor.fetchmany), strict=True)
        return [_array(values, c.type) for values, c in zip(by_column, columns, strict=False)]
    finally:
        if my_turn:
            _TURN.release()


def _array(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    classes = set(map(type, values))
    filled, valid = values, None
    if NoneType in classes:
        objects = np.array(values, object)
        valid = np.not_equal(objects, np.array(None))
        objects[~valid] = "" if str in classes else 0
        filled = objects.tolist()
        classes.remove(NoneType)

    if classes == {str} and not pa.types.is_binary(type_):
        text = "".join(filled)
        lengths = map(len, filled if text.isascii() else map(str.encode, filled))
        offsets = offsets_of(np.fromiter(lengths, np.int64, len(filled)))
        return from_offsets(pa.string(), offsets, text.encode(), valid)
    if classes <= {int} and type_ == pa.int64():
        return to_arrow(np.array(filled, np.int64), valid)
    if classes <= {int, float} and (type_ == pa.float64() or pa.types.is_decimal(type_)):
        numbers = np.array(filled, np.float64)
        if int not in classes or np.abs(numbers).max() < 2**53:
            floats = to_arrow(numbers, valid)
            # The shortest text of a float is the decimal that was stored.
            return floats if type_ == pa.float64() else floats.cast(pa.string())
    return plain.to_array(values, type_)
