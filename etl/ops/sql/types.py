"""Hand Arrow's values to DuckDB, and take its results back, unchanged or not at all."""

import functools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import ColumnTypeError, EtlError
from etl.ops.sql.nanoseconds import has_nanoseconds
from etl.values.casting import cast
from etl.values.misfits import MisfitError
from etl.values.nested import children, leaf_arrays, map_fields, stored_leaves, with_children
from etl.values.spelling import is_binary, is_list, is_moment, is_text
from etl.values.wrappers import unwrap

MOST_DIGITS = 38
_AS_THEY_ARE = (
    *(pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null),
    *(is_text, is_binary),
)
# DuckDB's export would wrap the largest of these around, and no file holds an interval's months.
_EXPORTS = {
    "hugeint": "{0}::DECIMAL(38, 0)",
    "uhugeint": "{0}::DECIMAL(38, 0)",
    "enum": "{0}::VARCHAR",
    "interval": (
        "CASE WHEN year({0}) <> 0 OR month({0}) <> 0 THEN error('An interval with months has no "
        "fixed length. Add it to a date, cast it to text, or use date_diff.') "
        "ELSE epoch_us({0}) END"
    ),
}
_RESULTS = {"interval": pa.duration("us"), "uuid": pa.uuid()}
_NESTED = ("list", "array", "struct", "map", "tuple")
_WITHOUT_ARROW_TYPE = {
    "bit",
    "bignum",
    "variant",
    "union",
    "time with time zone",
    "geometry",
    "type",
}


def input_type(name: str, type_: pa.DataType, *, nested: bool = False) -> pa.DataType:
    """Return the type in which DuckDB is handed a column, or raise a `ColumnTypeError`."""
    own = pa.bool_() if type_ == pa.bool8() else unwrap(type_)
    inner = functools.partial(input_type, name, nested=True)
    # Only a column of its own can be kept from being rounded to microseconds.
    unit = "ns" if has_nanoseconds(type_) and not nested else "us"
    if own == pa.uuid():
        return own
    if pa.types.is_float16(own):
        return pa.float32()
    if pa.types.is_date(own):
        return pa.date32()
    if pa.types.is_time(own):
        return pa.time64(unit)
    if pa.types.is_decimal(own):
        scale = max(own.scale, 0)
        digits = max(own.precision - own.scale, 0) + scale
        if digits <= MOST_DIGITS:
            return pa.decimal128(digits, scale)
        fewer = f"pa.decimal128(38, {min(scale, 18)})"
        raise ColumnTypeError(
            f'Column "{name}" is {type_}, and SQL computes with at most 38 digits. Use an Arrow '
            f'expression, or if its values fit, narrow it first: cast({{"{name}": {fewer}}}).'
        )
    if pa.types.is_timestamp(own):
        return pa.timestamp(unit, own.tz and "UTC")
    if pa.types.is_duration(own):
        return pa.duration("us")
    if any(test(own) for test in _AS_THEY_ARE):
        return own
    if is_list(own):
        return pa.large_list(inner(own.value_type))
    if pa.types.is_map(own):
        return pa.map_(inner(own.key_type), inner(own.item_type))
    # DuckDB would take one field for another that differs from it only in letter case.
    if pa.types.is_struct(own) and 0 < len({each.lower() for each in own.names}) == own.num_fields:
        return pa.struct({each.name: inner(each.type) for each in own})
    raise ColumnTypeError(
        f'Column "{name}" is {type_}, which SQL cannot compute with. '
        "Use an Arrow expression, or map_batches."
    )


def to_input(name: str, column: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray:
    """Give a column its `input_type`, or raise an `EtlError` if DuckDB would see other values."""
    try:
        converted = pa.chunked_array([cast(chunk, type_) for chunk in column.chunks], type_)
        _require_finite(converted)
    except MisfitError as error:
        advice = "Use an Arrow expression, or map_batches."
        if any(map(has_nanoseconds, stored_leaves(column.type))):
            advice = (
                "This computation counts in microseconds. Use an Arrow expression, or drop the "
                "nanoseconds first, with an Arrow cast that has safe=False."
            )
        raise EtlError(f'SQL cannot compute with column "{name}": {error}. {advice}') from None
    return converted


def export(name: str, type_: Any) -> str:
    """Write the SQL that makes a result of a DuckDB type ready for `to_result`."""
    inner = set(_inner_ids(type_))
    if lacking := {type_.id, *inner} & _WITHOUT_ARROW_TYPE | inner & {"interval", "uhugeint"}:
        raise ColumnTypeError(
            f"It gives {type_}, and no column can hold that {min(lacking).upper()}. "
            "Cast it, to text for one."
        )
    return _EXPORTS.get(type_.id, "{0}").format(name)


def _inner_ids(type_: Any) -> Iterator[str]:
    for _, child in type_.children if type_.id in _NESTED else ():
        if hasattr(child, "id"):  # An array lists its size too.
            yield child.id
            yield from _inner_ids(child)


def result_type(type_: Any, exported: pa.DataType) -> pa.DataType:
    """Return the type of a column that is made of a DuckDB type, which came as `exported`."""
    plain = map_fields(pa.field("", exported), lambda leaf: leaf.with_type(unwrap(leaf.type)))
    return _RESULTS.get(type_.id) or _with_usual_names(plain.type)


def _with_usual_names(type_: pa.DataType) -> pa.DataType:
    fields = [each.with_type(_with_usual_names(each.type)) for each in children(type_)]
    return with_children(type_, [fields[0].with_name("item")] if is_list(type_) else fields)


def to_result(column: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray:
    """Give exported values their `result_type`, or raise a `MisfitError`."""
    if pa.types.is_duration(type_):
        return column.cast(type_)
    if type_.num_fields or pa.types.is_time(type_):
        try:
            column.validate(full=True)  # DuckDB has the time 24:00, and integers of 39 digits.
        except pa.ArrowInvalid as error:
            raise MisfitError(str(error).rpartition("Invalid: ")[2]) from None
    _require_finite(column)
    if type_.num_fields:
        return column.cast(type_)
    return pa.chunked_array([cast(chunk, type_) for chunk in column.chunks], type_)


def _require_finite(column: pa.ChunkedArray) -> None:
    """DuckDB means infinity by the largest date or timestamp, and by its negative."""
    for leaf in (leaf for chunk in column.chunks for leaf in leaf_arrays(chunk)):
        if is_moment(leaf.type) and leaf.null_count < len(leaf):
            bits = leaf.type.bit_width
            extremes = pc.min_max(leaf.view(pa.int32() if bits == 32 else pa.int64()))
            if max(abs(each.as_py()) for each in extremes.values()) >= 2 ** (bits - 1) - 1:
                raise MisfitError(f"a {leaf.type} is infinite, or at the very end of its range")
