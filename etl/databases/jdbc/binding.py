"""Move rows into the JVM in batches: one array of bytes, and one of places in it, for each.

The loop that `_loop` composes is, in Java::

    while (places.hasRemaining()) {
        if (places.get() == 0) statement.setNull(...);  // for each column, by its Setter
        else statement.setInt(..., Integer.parseInt(new String(data, places.get(), places.get())));
        statement.addBatch();
    }
"""

import functools
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.jdbc import jvm
from etl.databases.jdbc.dbapi import Connection
from etl.databases.jdbc.handles import Expression, Scope, run
from etl.databases.jdbc.jvm import java
from etl.values.arrays import offsets_and_bytes, present
from etl.values.spelling import is_moment, to_text

_STATEMENT = "java.sql.PreparedStatement"
_PLACES = "java.nio.IntBuffer"
_FLAG = "java.util.concurrent.atomic.AtomicBoolean"
_STRING = "java.lang.String"
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 1 << 16, 10_000  # A driver keeps an object for each value.


@dataclass(frozen=True)
class Setter:
    """A method of `PreparedStatement`, and those that make its argument of a value's text.

    `modern` makes a `java.time` value to offer first, as in `Getter`. NULL is sent with the `code`.
    """

    method: str
    takes: str
    steps: tuple[str, ...] = ()
    modern: str | None = None
    code: int = 0


def _parsed(method: str, takes: str, parser: str) -> Setter:
    return Setter(method, takes, (f"{parser}({_STRING})",))


def _moment(kind: str, modern: str, step: str) -> Setter:
    parse = f"java.time.{modern}.parse(java.lang.CharSequence)"
    return Setter(f"set{kind}", f"java.sql.{kind}", (parse, *step.split(" ")), parse)


TEXT = Setter("setString", _STRING)
DECIMAL = _parsed("setBigDecimal", "java.math.BigDecimal", "java.math.BigDecimal.new")
_INT = _parsed("setInt", "int", "java.lang.Integer.parseInt")
# Any other type is sent as text. So is a time, whose fraction java.sql.Time would drop.
_SETTERS = {
    pa.binary(): Setter("setBytes", "byte[]"),
    pa.bool_(): _parsed("setBoolean", "boolean", "java.lang.Boolean.parseBoolean"),
    **dict.fromkeys((pa.int16(), pa.int32(), pa.uint16()), _INT),
    **dict.fromkeys(
        (pa.int64(), pa.uint32()), _parsed("setLong", "long", "java.lang.Long.parseLong")
    ),
    pa.uint64(): DECIMAL,
    pa.float32(): _parsed("setFloat", "float", "java.lang.Float.parseFloat"),
    pa.float64(): _parsed("setDouble", "double", "java.lang.Double.parseDouble"),
    pa.date32(): _moment("Date", "LocalDate", "java.sql.Date.valueOf(java.time.LocalDate)"),
    pa.timestamp("us"): _moment(
        "Timestamp", "LocalDateTime", "java.sql.Timestamp.valueOf(java.time.LocalDateTime)"
    ),
    pa.timestamp("us", "UTC"): _moment(
        "Timestamp",
        "OffsetDateTime",
        "java.time.OffsetDateTime.toInstant() java.sql.Timestamp.from(java.time.Instant)",
    ),
}


def setter_for(type_: pa.DataType, is_number: bool, code: int) -> Setter:
    """Choose how to send values. If they are text, they may still stand for numbers."""
    is_decimal = is_number or pa.types.is_decimal(type_)
    return replace(DECIMAL if is_decimal else _SETTERS.get(type_, TEXT), code=code)


def execute(
    link: Connection, sql: str, setters: Sequence[Setter], arrays: Sequence[pa.Array]
) -> None:
    """Run a statement once for each row, with a parameter for each array."""
    if any(is_moment(each.type) for each in arrays):
        jvm.require_fixed_zone()
    texts, loop, legacy = list(map(_spell, arrays)), _loop(tuple(setters)), java(_FLAG)()
    step = min(_ROWS_AT_ONCE, 1 + _VALUES_AT_ONCE // len(arrays))
    with link.errors(), closing(link.java.prepareStatement(sql)) as statement:
        link.running = statement
        for start in range(0, len(arrays[0]), step):
            data, places = _packed([each.slice(start, step) for each in texts])
            run(loop, statement, java("byte[]")(data), java(_PLACES).wrap(places), legacy)
            statement.executeBatch()


def _spell(values: pa.Array) -> pa.Array:
    if values.type == pa.binary():
        return values
    if pa.types.is_time(values.type):
        return pc.replace_substring(to_text(values), ".000000", "")
    text = to_text(values)
    return (
        pc.binary_replace_slice(text, 10, 11, "T") if pa.types.is_timestamp(values.type) else text
    )


def _packed(arrays: Sequence[pa.Array]) -> tuple[bytes, object]:
    """Give each value a flag and, unless it is NULL, its start and its length, row by row."""
    places = np.empty((len(arrays[0]), len(arrays), 3), np.int32)
    contents, size = [], 0
    for column, array in enumerate(arrays):
        offsets, content = offsets_and_bytes(array)
        places[:, column] = np.column_stack([present(array), offsets[:-1] + size, np.diff(offsets)])
        contents.append(content.data)
        size += len(content)
    kept = places[:, :, [0, 0, 0]].astype(bool)
    kept[:, :, 0] = True
    return b"".join(contents), java("int[]")(places[kept])


@functools.lru_cache(maxsize=64)
def _loop(setters: Sequence[Setter]) -> Expression:
    scope = Scope((_STATEMENT, "byte[]", _PLACES, _FLAG))
    statement, _, places, _ = scope.variables()
    row = [_bind(scope, setter, place) for place, setter in enumerate(setters, 1)]
    row.append(scope.call(f"{_STATEMENT}.addBatch()", statement))
    return scope.repeat(scope.call(f"{_PLACES}.hasRemaining()", places), scope.sequence(*row))


def _bind(scope: Scope, setter: Setter, place: int) -> Expression:
    statement, data, places, _ = scope.variables()
    take = scope.call(f"{_PLACES}.get()", places)
    is_binary = setter.takes == "byte[]"
    # Latin-1 has a character for each byte.
    charsets = java("java.nio.charset.StandardCharsets")
    charset = scope.constant(charsets.ISO_8859_1 if is_binary else charsets.UTF_8)
    cut = f"{_STRING}.new(byte[], int, int, java.nio.charset.Charset)"
    value = scope.call(cut, data, take, take, charset)
    if is_binary:
        value = scope.call(f"{_STRING}.getBytes(java.nio.charset.Charset)", value, charset)
    numbers = map(scope.constant, (place, setter.code))
    null = scope.call(f"{_STATEMENT}.setNull(int, int)", statement, *numbers)
    return scope.choose(take, scope.let(value, lambda inner: _set(inner, setter, place)), null)


def _set(scope: Scope, setter: Setter, place: int) -> Expression:
    text, statement, _, _, legacy = scope.variables()
    value, number = text, scope.constant(place)
    for step in setter.steps:
        value = scope.call(step, value)
    usual = scope.call(
        f"{_STATEMENT}.{setter.method}(int, {setter.takes})", statement, number, value
    )
    if not setter.modern:
        return usual
    offer = f"{_STATEMENT}.setObject(int, java.lang.Object)"
    modern = scope.call(offer, statement, number, scope.call(setter.modern, text))
    return scope.until_refused(legacy, modern, usual)
