"""The plain reader: a streaming cursor, and Python values turned into Arrow arrays."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.sql.model import Batches, Column

BATCH_BYTES = 4 << 20
"""About how much every reader yields at a time."""


def read(
    connection: sa.Connection, sql: str, columns: Sequence[Column], fetch_size: int | None
) -> Batches:
    """Run a statement and yield its rows as arrays."""
    result = connection.exec_driver_sql(sql, execution_options={"stream_results": True})
    # Where a value can be of any length, the next rows may be far larger than the last.
    most = 8192 if all(pa.types.is_primitive(c.type) for c in columns) else 256
    size = fetch_size or 8
    held: list[list[pa.Array]] = []
    held_bytes = 0
    while rows := result.fetchmany(size):
        by_column = zip(*rows, strict=True)
        arrays = [_array(values, c.type) for values, c in zip(by_column, columns, strict=True)]
        if held and (held_bytes > BATCH_BYTES or _types(arrays) != _types(held[0])):
            yield _join(held)
            held, held_bytes = [], 0
        held.append(arrays)
        fetched = sum(array.nbytes for array in arrays)
        held_bytes += fetched
        size = fetch_size or max(1, min(most, 4 * size, BATCH_BYTES * len(rows) // (fetched + 1)))
    if held:
        yield _join(held)


def _types(arrays: Sequence[pa.Array]) -> list[pa.DataType]:
    return [array.type for array in arrays]


def _join(held: Sequence[Sequence[pa.Array]]) -> list[pa.Array]:
    return [pa.concat_arrays(pieces) for pieces in zip(*held, strict=True)]


def _array(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    """Convert values whose class suits the type, and pass any others on as text.

    Left to itself, Arrow would cut 1.5 down to an integer and a timestamp down to a date.
    """
    classes = set(map(type, values)) - {type(None)}
    if pa.types.is_binary(type_):
        return pa.array(values, type_)
    if classes <= {str}:
        return pa.array(values, pa.string())
    if {each.__name__ for each in classes} == {_class_name(type_)}:
        try:
            return pa.array(values, type_)
        except (pa.ArrowInvalid, OverflowError):
            pass  # Parsing the text finds the value at fault.
    return pa.array(list(map(_text, values)), pa.string())


def _class_name(type_: pa.DataType) -> str | None:
    for test, name in (
        (pa.types.is_integer, "int"),
        (pa.types.is_floating, "float"),
        (pa.types.is_boolean, "bool"),
        (pa.types.is_decimal, "Decimal"),
        (pa.types.is_date, "date"),
        (pa.types.is_time, "time"),
        (pa.types.is_timestamp, "datetime"),
        (pa.types.is_duration, "timedelta"),
    ):
        if test(type_):
            return name
    return None


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes | bytearray | memoryview):
        return "\\x" + value.hex()
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=_text, ensure_ascii=False)
    return str(value)
