"""The plain reader: a streaming cursor, and Python values turned into Arrow arrays."""

import datetime
import itertools
import json
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.model import Batches, Column

# Rows are weighed in small lots, since the next ones may be far larger than the last.
_LOT = 32
_BYTES_PER_VALUE = 40

_CLASSES = {
    int: pa.types.is_integer,
    float: pa.types.is_floating,
    bool: pa.types.is_boolean,
    Decimal: pa.types.is_decimal,
    datetime.date: pa.types.is_date,
    datetime.time: pa.types.is_time,
    datetime.datetime: pa.types.is_timestamp,
    datetime.timedelta: pa.types.is_duration,
}

Rows = Sequence[Sequence[Any]]


def read(
    connection: sa.Connection,
    sql: str,
    columns: Sequence[Column],
    fetch_size: int | None,
    batch_bytes: int,
) -> Batches:
    """Run a statement and yield its rows as arrays."""
    options = {"stream_results": True, "max_row_buffer": fetch_size or 100}
    result = connection.exec_driver_sql(sql, execution_options=options)
    while rows := gather(result.fetchmany, batch_bytes, fetch_size or _LOT):
        by_column = zip(*rows, strict=True)
        yield [to_array(values, c.type) for values, c in zip(by_column, columns, strict=True)]


def gather(fetch: Callable[[int], Rows], batch_bytes: int, lot: int = _LOT) -> Rows:
    """Fetch about one batch of rows."""
    rows: list[Sequence[Any]] = []
    weight = 0
    while weight < batch_bytes and (more := fetch(lot)):
        rows += more
        weight += sum(map(operator.length_hint, itertools.chain.from_iterable(more)))
        weight += _BYTES_PER_VALUE * len(more) * len(more[0])
    return rows


def to_array(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    """Convert values whose class suits the type, and pass any others on as text.

    Left to itself, Arrow would cut 1.5 down to an integer and a timestamp down to a date.
    """
    classes = set(map(type, values)) - {type(None)}
    if pa.types.is_binary(type_):
        return pa.array(values if classes <= {bytes} else list(map(_bytes, values)), type_)
    if classes <= {str}:
        return _strings(values)
    suited = {each for each, suits in _CLASSES.items() if suits(type_)}
    if classes == suited and _zones_fit(values, type_):
        try:
            return pa.array(values, type_)
        except (pa.ArrowInvalid, OverflowError):
            pass  # Parsing the text finds the value at fault.
    return _strings(list(map(_text, values)))


def _strings(values: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:  # Half a surrogate pair is passed on, and reported with its column.
        return pa.array([v and v.encode(errors="surrogatepass") for v in values], pa.binary())


def _zones_fit(values: Sequence[Any], type_: pa.DataType) -> bool:
    """Arrow would drop the offset of a time whose type has no zone."""
    if not (pa.types.is_time(type_) or (pa.types.is_timestamp(type_) and not type_.tz)):
        return True
    return not any(map(operator.attrgetter("tzinfo"), filter(None, values)))


def _bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    return str(value).encode() if isinstance(value, str | int | float) else bytes(value)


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
