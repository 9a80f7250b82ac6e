"""Move a result out of the JVM in batches: one text and one array of lengths for each.

The loop that `_loop` composes is, in Java::

    while (lengths.hasRemaining() && text.length() < BATCH_BYTES && result.next()) {
        String value = ...;  // for each column, by its Getter
        if (value == null) lengths.put(-1);
        else { lengths.put(value.length()); text.append(value); }
    }
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from etl.databases.jdbc.handles import Expression, Scope, run
from etl.databases.jdbc.jvm import java
from etl.databases.jdbc.kinds import Getter
from etl.values.arrays import from_offsets, offsets_and_bytes, offsets_of, to_arrow
from etl.values.batches import BATCH_BYTES

_BOX = "java.util.concurrent.atomic.AtomicReference"
_FLAG = "java.util.concurrent.atomic.AtomicBoolean"
_RESULT = "java.sql.ResultSet"
_TEXT = "java.lang.StringBuilder"
_LENGTHS = "java.nio.IntBuffer"
_IS_NULL = "java.util.Objects.isNull(java.lang.Object)"

# Enough for a batch of narrow rows to be worth a call, and few enough to stay in the CPU's cache.
_MOST_VALUES = 1 << 18


class Result:
    """An open `ResultSet`, which Python never touches itself.

    JPype inspects the class of each object that it meets. For some drivers' results that would
    need a jar which they can otherwise do without.
    """

    def __init__(self, statement: Any) -> None:
        self.finished = False
        self._box = java(_BOX)()
        self._legacy = java(_FLAG)()
        self._text = java(_TEXT)()
        run(_take(), self._box, statement)

    def call(self, method: str, *numbers: int) -> Any:
        """Call a method of the `ResultSet` interface."""
        return run(_method(method), self._box, *map(java("java.lang.Integer"), numbers))

    def batch(self, getters: tuple[Getter, ...], rows: int) -> list[pa.Array]:
        """Take up to `rows` rows, as an array of text or bytes for each column."""
        width = len(getters)
        room = java(_LENGTHS).allocate(width * max(1, min(rows, _MOST_VALUES // width)))
        self._text.setLength(0)
        run(_loop(getters), self._box, self._text, room, self._legacy)
        # Some drivers fail if they are asked for another row after the last.
        self.finished = room.hasRemaining() and self._text.length() < BATCH_BYTES
        lengths = np.frombuffer(bytes(memoryview(room.array())), np.int32, room.position())
        values = _strings(self._text.toString(), lengths)
        places = np.arange(len(lengths), dtype=np.int32).reshape(-1, width)
        columns = [values.take(to_arrow(places[:, i])) for i in range(width)]
        return [
            _bytes(column, lengths[i::width]) if getter.method == "getBytes" else column
            for i, (column, getter) in enumerate(zip(columns, getters, strict=True))
        ]


def _strings(text: Any, lengths: Any) -> pa.Array:
    """Cut a Java string into values. Java counts lengths in UTF-16 units, and Arrow in bytes."""
    utf8 = java("java.nio.charset.StandardCharsets").UTF_8
    encoded = text.getBytes(utf8)
    whole = java("java.lang.String")(encoded, utf8).equals(text)
    if whole:
        data = bytes(memoryview(encoded))
    else:
        # Java writes half a surrogate pair as "?". Kept as bad UTF-8, it is reported later.
        units = bytes(memoryview(text.toCharArray()))
        data = units.decode("utf-16-le", "surrogatepass").encode("utf-8", "surrogatepass")
    bounds = offsets_of(lengths.clip(0))
    if len(data) != bounds[-1]:
        chars = np.frombuffer(data + b"\0", np.uint8)
        starts = chars & 0xC0 != 0x80
        starts[2:] |= chars[:-2] >= 0xF0
        bounds = np.flatnonzero(starts)[bounds]
    values = from_offsets(pa.string(), bounds, data, lengths >= 0)
    return values if whole and len(data) == text.length() else values.view(pa.binary())


def _bytes(column: pa.Array, lengths: Any) -> pa.Array:
    """Undo the passage of bytes as one character each."""
    raw = str(offsets_and_bytes(column)[1].data, "utf-8").encode("latin-1")
    return from_offsets(pa.binary(), offsets_of(lengths.clip(0)), raw, lengths >= 0)


@functools.cache
def _take() -> Expression:
    scope = Scope((_BOX, "java.sql.Statement"))
    box, statement = scope.variables()
    result = scope.call("java.sql.Statement.getResultSet()", statement)
    return scope.call(f"{_BOX}.set(java.lang.Object)", box, result)


@functools.cache
def _method(signature: str) -> Expression:
    scope = Scope((_BOX, *["int"] * signature.count("int)")))
    return _ask(scope, signature, *scope.variables()[1:])


@functools.lru_cache(maxsize=64)
def _loop(getters: Sequence[Getter]) -> Expression:
    scope = Scope((_BOX, _TEXT, _LENGTHS, _FLAG))
    _, text, lengths, _ = scope.variables()
    size = scope.call(f"{_TEXT}.length()", text)
    # Java has no method for `>=`.
    batches = scope.call("java.lang.Math.floorDiv(int, int)", size, scope.constant(BATCH_BYTES))
    full = scope.call("java.lang.Integer.signum(int)", batches)
    room = scope.call(f"{_LENGTHS}.hasRemaining()", lengths)
    stop = scope.constant(False)
    more = scope.choose(full, stop, scope.choose(room, _ask(scope, "next()"), stop))
    values = (_value(scope, getter, place) for place, getter in enumerate(getters, 1))
    return scope.repeat(more, scope.sequence(*(scope.let(value, _store) for value in values)))


def _ask(scope: Scope, method: str, *arguments: Expression) -> Expression:
    box = scope.variables()[scope.types.index(_BOX)]
    return scope.call(f"{_RESULT}.{method}", scope.call(f"{_BOX}.get()", box), *arguments)


@functools.cache
def _store(scope: Scope) -> Expression:
    value, _, text, lengths, _ = scope.variables()
    put = functools.partial(scope.call, f"{_LENGTHS}.put(int)", lengths)
    append = scope.call(f"{_TEXT}.append(java.lang.String)", text, value)
    length = scope.call("java.lang.String.length()", value)
    return scope.choose(
        scope.call(_IS_NULL, value), put(scope.constant(-1)), scope.sequence(put(length), append)
    )


def _value(scope: Scope, getter: Getter, place: int) -> Expression:
    """Return the expression for a column's text, or null."""
    number = scope.constant(place)
    value = _ask(scope, f"{getter.method}(int)", number)
    if getter.method != "getString":
        value = scope.let(value, lambda inner: _as_text(inner, getter.steps))
    if not (step := getter.modern):
        return value
    wanted = scope.constant(java(step.rpartition(".")[0]).class_)
    modern = _ask(scope, "getObject(int, java.lang.Class)", number, wanted)
    modern = scope.let(modern, lambda inner: _as_text(inner, (step,)))
    return scope.until_refused(scope.variables()[-1], modern, value)


@functools.cache
def _as_text(scope: Scope, steps: Sequence[str]) -> Expression:
    text = value = scope.variables()[0]
    if scope.types[0] == "byte[]":
        latin = scope.constant(java("java.nio.charset.StandardCharsets").ISO_8859_1)
        text = scope.call("java.lang.String.new(byte[], java.nio.charset.Charset)", value, latin)
    for step in (*steps, "java.lang.Object.toString()"):
        text = scope.call(step, text)
    primitive = value.type().returnType().isPrimitive()
    missing = _ask(scope, "wasNull()") if primitive else scope.call(_IS_NULL, value)
    return scope.choose(missing, scope.constant(None), text)
