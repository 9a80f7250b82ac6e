"""Hand rows to Python's SQLite driver, many to a statement, as the values that SQLite stores."""

import itertools
import sqlite3
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.sqlite.targets import AS_TEXT
from etl.databases.target_table import TargetColumn
from etl.databases.transport import raw
from etl.databases.writer import Writer
from etl.values.arrays import to_numpy
from etl.values.casting import cast
from etl.values.spelling import to_text

_ROWS_PER_STATEMENT = 50
_VALUES_AT_ONCE = 1 << 18  # Each is a Python object for a while.


def load(
    writer: Writer, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
) -> None:
    link, width = raw(writer.connection), len(columns)
    most = link.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width
    start = f"INSERT INTO {table} ({writer.listed(each.name for each in columns)}) VALUES "
    stored, step = list(map(_stored, arrays, columns)), _VALUES_AT_ONCE // width
    for first in range(0, len(arrays[0]), step):
        rows = min(step, len(arrays[0]) - first)
        values = [None] * (rows * width)
        for place, array in enumerate(stored):
            values[place::width] = _objects(array.slice(first, rows))
        together = max(1, min(most, _ROWS_PER_STATEMENT))
        rest = iter(values)
        for count, times in ((together, rows // together), (1, rows % together)):
            marks = ", ".join([f"({', '.join('?' * width)})"] * count)
            groups = zip(*[rest] * (count * width), strict=False)
            link.executemany(start + marks, itertools.islice(groups, times))


def _stored(values: pa.Array, column: TargetColumn) -> pa.Array:
    type_ = values.type
    if pa.types.is_decimal(type_) and column.base != AS_TEXT and type_.scale:
        return cast(values, pa.float64())  # SQLite's own parser may miss the nearest float.
    if pa.types.is_timestamp(type_) or pa.types.is_time(type_):
        # As SQLite's own functions write them, so that the texts compare equal.
        return pc.replace_substring(to_text(values), ".000000", "")
    return to_text(values) if pa.types.is_decimal(type_) or pa.types.is_date(type_) else values


def _objects(values: pa.Array) -> list[Any]:
    if values.type in (pa.int64(), pa.float64()) and not values.null_count:
        return list(to_numpy(values, "i8" if values.type == pa.int64() else "f8").tolist())
    return list(values.to_pylist())
