"""Decode the values of prepared statements, and have the server send any other as its text."""

import struct
from functools import partial

import numpy as np
import pyarrow as pa

from etl.databases.fields import (
    NULL,
    Decoder,
    Fields,
    Slots,
    as_sent,
    fixed,
    is_whole,
    noting_misfits,
    store,
    store_decimal,
)
from etl.databases.mysql.syntax import AS_DOUBLE, DOUBLE_AS_TEXT
from etl.kernels import kernel
from etl.kernels.instructions import load16, load32, load64
from etl.values.arrays import Vector
from etl.values.casting import cast_or_null
from etl.values.plain import byte_at, parse_decimal
from etl.values.spelling import is_number, to_text

# The protocol's type codes. Any other type comes as text or bytes, as decimals do.
_NUMBERS = {
    1: pa.int8(),
    2: pa.int16(),
    3: pa.int32(),
    4: pa.float32(),
    5: pa.float64(),
    8: pa.int64(),
    9: pa.int32(),
    13: pa.int16(),
}
_TIMES = {
    7: pa.timestamp("us"),
    10: pa.date32(),
    11: pa.duration("us"),
    12: pa.timestamp("us"),
    14: pa.date32(),
}
_UNSIGNED = 32

# The server cuts a value down to the width that it has announced, and MariaDB announces too little
# for some expressions. It takes a number of eleven digits for a BIGINT.
_AS_BIGINT = "({0}) + 00000000000"

_POINT = ord(".")
_SECOND, _DAY = 1_000_000, 86_400_000_000  # microseconds
# The calendar repeats itself. This is the first day of each month from the year 0 on.
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097
_MONTHS = np.arange("0000-01", "0400-02", dtype="M8[M]").astype("M8[D]").astype(np.int32)


def width(code: int) -> int:
    """Return how many bytes each value of a type takes, or 0 if each comes after its length."""
    return int(_NUMBERS[code].byte_width) if code in _NUMBERS else 0


def fetch(code: int, wanted: pa.DataType) -> str:
    """Return what to select for a column `{0}` of this type, which may not be the planned one."""
    sent = _NUMBERS.get(code) or _TIMES.get(code)
    if sent is None:
        return "{0}"
    if pa.types.is_integer(sent) and (pa.types.is_integer(wanted) or pa.types.is_boolean(wanted)):
        return "{0}" if sent == pa.int64() else _AS_BIGINT
    if pa.types.is_floating(sent):
        return "{0}" if pa.types.is_floating(wanted) else DOUBLE_AS_TEXT.format(AS_DOUBLE)
    return "{0}" if code in _TIMES and sent.id == wanted.id else "CAST({0} AS CHAR)"


def decoder(code: int, flags: int, wanted: pa.DataType) -> Decoder:
    """Return the decoder of a column. What the wanted type cannot hold is passed on as text."""
    if sent := _NUMBERS.get(code):
        if flags & _UNSIGNED and pa.types.is_integer(sent):
            sent = pa.type_for_alias(f"u{sent}")
        return partial(_numbers, sent, wanted)
    if sent := _TIMES.get(code):
        return partial(_times, sent, wanted)
    return partial(_decimals if pa.types.is_decimal128(wanted) else as_sent, wanted=wanted)


def _numbers(sent: pa.DataType, wanted: pa.DataType, fields: Fields) -> pa.Array:
    numbers = fixed(fields, sent, _copy_numbers, sent.byte_width)
    if sent == wanted:
        return numbers
    if is_number(wanted) or pa.types.is_boolean(wanted):
        converted = cast_or_null(numbers, wanted)
        if converted.null_count == numbers.null_count:
            return converted
    return to_text(numbers)


def _times(sent: pa.DataType, wanted: pa.DataType, fields: Fields) -> pa.Array:
    if pa.types.is_duration(sent):
        times = fixed(fields, sent, _decode_durations)
    else:
        times = fixed(fields, sent, _decode_moments, sent.byte_width)
    # The session is in UTC, so a zone changes nothing.
    times = times.view(wanted) if sent.id == wanted.id else to_text(times)
    return noting_misfits(times, fields, partial(_spell_moment, pa.types.is_timestamp(sent)))


def _decimals(fields: Fields, wanted: pa.DataType) -> pa.Array:
    decimals = fixed(fields, wanted, _parse_decimals, wanted.precision, wanted.scale)
    return decimals if is_whole(decimals, fields) else as_sent(fields, wanted)


def _spell_moment(has_clock: bool, stored: bytes) -> str:
    """Write a date that no calendar has."""
    *parts, fraction = struct.unpack_from("<H5BI", stored.ljust(11, b"\0"))
    text = "{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*parts)
    return (f"{text}.{fraction:06}" if fraction else text) if has_clock else text.split()[0]


@kernel
def _copy_numbers(fields: Fields, slots: Slots, width: int) -> None:
    for row in range(len(fields.starts)):
        slots.valid[row] = valid = fields.lengths[row] != NULL
        store(slots, row, width, np.int64(load64(fields.data, fields.starts[row])) * valid)


@kernel
def _parse_decimals(fields: Fields, slots: Slots, precision: int, scale: int) -> None:
    for row in range(len(fields.starts)):
        at: int = np.int64(fields.starts[row])  # type: ignore[assignment]
        stop = at + max(fields.lengths[row], 0)
        slots.valid[row], low, high = parse_decimal(fields.data, at, stop, _POINT, precision, scale)
        store_decimal(slots, row, low, high)


@kernel
def _decode_moments(fields: Fields, slots: Slots, width: int) -> None:
    """Take a year, a month, a day and a clock, as days if `width` is 4, or else as microseconds."""
    data = fields.data
    for row in range(len(fields.starts)):
        at, length = fields.starts[row], fields.lengths[row]
        year, month, day = np.int64(load16(data, at)), byte_at(data, at + 2), byte_at(data, at + 3)
        valid, value = length >= 4 and 1 <= year <= 9999 and 1 <= month <= 12, 0
        if valid:
            cycles, index = year // _CYCLE_YEARS, year % _CYCLE_YEARS * 12 + month - 1
            valid = 1 <= day <= _MONTHS[index + 1] - _MONTHS[index]
            value = cycles * _CYCLE_DAYS + _MONTHS[index] + day - 1
        if width == 8:
            value = value * _DAY + _clock(data, at + 4, length - 4)
        slots.valid[row] = valid
        store(slots, row, width, value if valid else 0)


@kernel
def _decode_durations(fields: Fields, slots: Slots) -> None:
    """Take a sign, a number of days and a clock, as microseconds."""
    data = fields.data
    for row in range(len(fields.starts)):
        at, length, value = fields.starts[row], fields.lengths[row], 0
        if length >= 5:
            value = np.int64(load32(data, at + 1)) * _DAY + _clock(data, at + 5, length - 5)  # type: ignore[assignment]
        slots.valid[row] = length != NULL
        store(slots, row, 8, -value if byte_at(data, at) else value)


def _clock(data: Vector, at: int, length: int) -> int:
    """Add up hours, minutes, seconds and microseconds. The server leaves out zeros at the end."""
    if length < 3:
        return 0
    seconds = (byte_at(data, at) * 60 + byte_at(data, at + 1)) * 60 + byte_at(data, at + 2)
    return seconds * _SECOND + (np.int64(load32(data, at + 3)) if length >= 7 else 0)  # type: ignore[return-value]
