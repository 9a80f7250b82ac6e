"""Bring what a reader yields to the types of the schema, exactly or not at all."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import counter
from etl.errors import EtlError
from etl.values import octets, times
from etl.values.arrays import Vector, to_arrow
from etl.values.casting import cast_or_null
from etl.values.misfits import MisfitError, count_misfits, first_misfit
from etl.values.parsing import parse_or_null, parse_usual
from etl.values.spelling import is_binary
from etl.values.strings import texts

INVALID_VALUES = "INVALID_VALUES"
"""The counter of values that `on_invalid="null"` replaced."""

Parser = Callable[[pa.Array, pa.DataType], pa.Array]


def parse_text(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse a server's text, which may come as bytes, with NULL for what the type cannot hold."""
    text = octets.utf8(text)
    if pa.types.is_string(type_):
        return text
    if pa.types.is_binary(type_):
        return octets.from_hex(pc.binary_replace_slice(text, 0, len(r"\x"), ""))
    if pa.types.is_timestamp(type_) and type_.tz in times.UTC:
        return times.within_calendar(_instants(text, type_))
    parsed = parse_or_null(text, type_)
    dated = pa.types.is_date(type_) or pa.types.is_timestamp(type_)
    return times.within_calendar(parsed) if dated else parsed


def _instants(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Sessions run in UTC, and not every server repeats that in each value."""
    if (zoned := parse_usual(text, type_)) is not None:
        return zoned
    bare = parse_or_null(text, pa.timestamp(type_.unit)).view(type_)
    if bare.null_count == text.null_count:
        return bare
    return pc.coalesce(bare, parse_or_null(text, type_))


def convert(
    values: pa.Array,
    read_as: pa.DataType,
    field: pa.Field,
    table: str,
    null_invalid: bool,
    parse: Parser = parse_text,
) -> pa.Array:
    """Bring what a reader yielded to the column's own type, then to the one in the schema."""
    place = f'{table}, column "{field.name}"'
    if pa.types.is_string(read_as) and is_binary(field.type):
        values, read_as = values.view(pa.binary()), pa.binary()  # Its bytes need not be UTF-8.
    if pa.types.is_struct(values.type):  # See `with_misfits`.
        values = _admitted(values.field("text"), values.field("value"), field, place, null_invalid)
    for step, type_ in ((_as_described, read_as), (_as_asked, field.type)):
        try:
            converted = step(values, type_, parse)
        except MisfitError as error:
            raise EtlError(
                f'{place}: {error}.\nLeave "{field.name}" out of schema=, or convert it in a query.'
            ) from None
        values = _admitted(values, converted, field, place, null_invalid)
    return values


def with_misfits(values: pa.Array, sent: Vector, first: str) -> pa.Array:
    """Return what a reader yields if it has itself left NULL for values that do not fit.

    `sent` flags the values that the server has. `first` is the text of the first that was lost,
    which stands for them all, since no other is shown.
    """
    text = pa.DictionaryArray.from_arrays(
        to_arrow(np.zeros(len(sent), np.int8), sent), texts([first])
    )
    return pa.StructArray.from_arrays([values, text], ["value", "text"])


def _admitted(
    values: pa.Array, converted: pa.Array, field: pa.Field, place: str, null_invalid: bool
) -> pa.Array:
    """Return the converted values, after counting or refusing those that became NULL."""
    if converted is not values and (misfits := count_misfits(values, converted)):
        if not null_invalid:
            raise EtlError(f"{place}: {_refusal(values, converted, field.name)}")
        counter(INVALID_VALUES, misfits)
    return converted


def _as_described(values: pa.Array, type_: pa.DataType, parse: Parser) -> pa.Array:
    """Readers give the column's own type, or text that nothing has checked yet."""
    if values.type != type_ or pa.types.is_string(type_):
        return parse(values, type_)
    return times.within_calendar(values) if pa.types.is_date(type_) else values


def _as_asked(values: pa.Array, type_: pa.DataType, parse: Parser) -> pa.Array:
    """Text in a column of its own may be in the server's spelling too."""
    if values.type != type_ and pa.types.is_string(values.type) and not is_binary(type_):
        return parse(values, type_)
    return cast_or_null(values, type_)


def _refusal(values: pa.Array, converted: pa.Array, name: str) -> str:
    value, keep = first_misfit(values, converted), "pa.string()} to keep the column as text"
    reason = f"does not fit {converted.type}"
    if pa.types.is_string(converted.type):
        reason, keep = f"{reason}, since it is not UTF-8", "pa.binary()} to keep its bytes"
    return (
        f'{value} {reason}.\nPass schema={{"{name}": {keep}, '
        'or on_invalid="null" to read such values as NULL.'
    )
