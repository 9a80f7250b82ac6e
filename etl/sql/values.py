"""Parse the text that databases send into Arrow types, exactly or not at all."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import counter
from etl.errors import EtlError
from etl.files.arrays import strings

INVALID_VALUES = "INVALID_VALUES"
"""The counter of values that `on_invalid="null"` replaced."""

_Parser = Callable[[pa.Array, pa.DataType], pa.Array]
_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError)


def convert(
    values: pa.Array, read_as: pa.DataType, field: pa.Field, table: str, null_invalid: bool
) -> pa.Array:
    """Bring what a reader yielded to the column's own type, then to the one in the schema."""
    for parser, type_ in ((parse, read_as), (_cast, field.type)):
        if values.type == type_:
            continue
        try:
            values = parser(values, type_)
            continue
        except _REFUSALS:
            distinct = pc.unique(values.drop_null())
        bad = _refused(distinct, parser, type_, first_only=not null_invalid)
        if not null_invalid or not bad:
            raise EtlError(_refusal(table, field.name, bad or [distinct], type_))
        invalid = pc.is_in(values, pa.concat_arrays(bad))
        counter(INVALID_VALUES, invalid.true_count)
        values = parser(pc.if_else(invalid, pa.scalar(None, values.type), values), type_)
    return values


def _refusal(table: str, name: str, bad: list[pa.Array], type_: pa.DataType) -> str:
    value = bad[0][0].as_py() if len(bad[0]) else None
    shown = repr(value) if isinstance(value, bytes) else f'"{value}"'
    keep = "pa.binary()" if isinstance(value, bytes) else "pa.string()"
    return (
        f'{table}, column "{name}": {shown[:80]} does not fit {type_}.\n'
        f'Pass schema={{"{name}": {keep}}} to keep the column as text, '
        'or on_invalid="null" to read such values as NULL.'
    )


def _refused(
    values: pa.Array, parser: _Parser, type_: pa.DataType, first_only: bool
) -> list[pa.Array]:
    """Find the values that the parser refuses, by halving."""
    try:
        parser(values, type_)
    except _REFUSALS:
        if len(values) <= 1:
            return [values]
        half = len(values) // 2
        found = _refused(values[:half], parser, type_, first_only)
        if found and first_only:
            return found
        return found + _refused(values[half:], parser, type_, first_only)
    return []


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Cast for `schema=`. Only a float that was asked for may round."""
    if pa.types.is_string(values.type) and not pa.types.is_binary(type_):
        return parse(values, type_)
    if pa.types.is_floating(type_) and pa.types.is_decimal(values.type):
        return values.cast(pa.string()).cast(type_)
    if pa.types.is_floating(values.type) and pa.types.is_decimal(type_):
        return parse(values.cast(pa.string()), type_)
    cast = values.cast(type_)
    # Arrow's checked cast lets these two drop part of a value.
    lossy = pa.types.is_boolean(type_) or pa.types.is_date(type_)
    if lossy and not cast.cast(values.type).equals(values):
        raise pa.ArrowInvalid("the cast would change a value")
    return cast


def parse(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse text, which may come as bytes. Raises `ArrowInvalid` if a value does not fit."""
    if pa.types.is_string(type_):
        return text.cast(type_)
    text = text.view(pa.string())
    if pa.types.is_binary(type_):
        return _from_hex(text)
    if pa.types.is_list(type_):
        return _from_array_literal(text, type_)
    if pa.types.is_boolean(type_):
        return _bool(text)
    if pa.types.is_time(type_):
        moments = pc.utf8_replace_slice(text, 0, 0, "1970-01-01 ").cast(pa.timestamp("us"))
        return moments.view(pa.time64("us")).cast(type_)
    if pa.types.is_duration(type_):
        return _from_hours(text).cast(type_)
    if pa.types.is_timestamp(type_) and type_.tz and not _has_zone(text):
        # Sessions run in UTC, and MySQL does not repeat that in each value.
        return text.cast(pa.timestamp(type_.unit)).view(type_)
    return text.cast(type_)


def _has_zone(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text.drop_null()[:1], r":.*[-+Z]").true_count)


def _bool(text: pa.Array) -> pa.Array:
    lower = pc.ascii_lower(text)
    true = pc.is_in(lower, strings(["t", "true", "1"]))
    false = pc.is_in(lower, strings(["f", "false", "0"]))
    if true.true_count + false.true_count + text.null_count != len(text):
        raise pa.ArrowInvalid("not a boolean")
    return pc.if_else(text.is_valid(), true, pa.nulls(len(text), pa.bool_()))


def _from_hours(text: pa.Array) -> pa.Array:
    """Parse a signed span such as -838:59:59.5."""
    pattern = r"^(?P<sign>-?)(?P<hours>\d+)(?P<rest>:\d\d:\d\d(?:\.\d+)?)$"
    parts = pc.extract_regex(text, pattern)
    if parts.null_count != text.null_count:
        raise pa.ArrowInvalid("not a span of hours")
    sign, hours, rest = parts.flatten()
    within = parse(pc.utf8_replace_slice(rest, 0, 0, "00"), pa.time64("us")).view(pa.int64())
    span = pc.add(pc.multiply(hours.cast(pa.int64()), 3_600_000_000), within)
    return pc.if_else(pc.equal(sign, "-"), pc.negate(span), span).view(pa.duration("us"))


def _buffers(fresh: pa.Array) -> tuple[pa.Buffer | None, npt.NDArray[np.int32], pa.Buffer]:
    """Take apart an array of text or bytes that a kernel has just made, so is not a slice."""
    valid, offsets, data = fresh.buffers()
    ends = np.frombuffer(offsets, np.int32, len(fresh) + 1)
    return valid, ends, data[: ends[-1]]


def _from_hex(text: pa.Array) -> pa.Array:
    r"""Parse PostgreSQL's \x00ff."""
    valid, ends, digits = _buffers(pc.binary_replace_slice(text.view(pa.binary()), 0, 2, b""))
    data = pa.py_buffer(bytes.fromhex(str(digits, "ascii")))
    return pa.Array.from_buffers(pa.binary(), len(text), [valid, pa.py_buffer(ends // 2), data])


def _from_array_literal(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse PostgreSQL's {1,NULL,"a,b"}, with one dimension that starts at 1."""
    if pc.match_substring_regex(text, r"^(\{\{|[^{])").true_count:
        raise pa.ArrowInvalid("not a list")
    # UTF-8 never holds these three bytes, so they can stand in for an escaped backslash,
    # an escaped quote, and a comma between elements.
    inner = pc.binary_slice(text.view(pa.binary()), 1, -1)
    inner = pc.replace_substring(pc.replace_substring(inner, b"\\\\", b"\xfd"), b'\\"', b"\xfe")
    valid, ends, data = _buffers(inner)
    chars = np.frombuffer(data, np.uint8).copy()
    chars[(chars == ord(",")) & ~np.logical_xor.accumulate(chars == ord('"'))] = 0xFF
    buffers = [valid, pa.py_buffer(ends), pa.py_buffer(chars)]
    marked = pa.Array.from_buffers(pa.binary(), len(text), buffers)
    nothing = pa.scalar(None, pa.binary())
    lists = pc.split_pattern(pc.if_else(pc.equal(marked, b""), nothing, marked), b"\xff")
    items = pc.if_else(pc.equal(lists.values, b"NULL"), nothing, lists.values)
    for old, new in ((b'"', b""), (b"\xfe", b'"'), (b"\xfd", b"\\")):
        items = pc.replace_substring(items, old, new)
    parsed = parse(items, type_.value_type)
    return pa.ListArray.from_arrays(lists.offsets, parsed, type_, mask=text.is_null())
