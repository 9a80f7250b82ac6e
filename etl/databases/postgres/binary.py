"""Decode PostgreSQL's binary values, and have the server send every other type as its text."""

import struct
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from etl.databases.fields import (
    Decoder,
    Fields,
    Runs,
    Slots,
    as_sent,
    fixed,
    noting_misfits,
    store,
    store_decimal,
    variable,
)
from etl.kernels import kernel
from etl.kernels.instructions import load8, load_big16, load_big64, multiply_high, store8, store16
from etl.values.arrays import Vector

# The numbers of the built-in types.
_BOOL, _BYTEA, _NUMERIC, _UUID = 16, 17, 1700, 2950
# name, text, json, bpchar and varchar, whose binary form is their text.
_TEXTS = (19, 25, 114, 1042, 1043)
# bool, "char", xml, cidr and inet, whose cast to text is not how the server writes them.
_OWN_CASTS = (_BOOL, 18, 142, 650, 869)
_FIRST_USER_TYPE = 16384
_OUTPUT = "CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END"

_NUMBERS = {
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    26: pa.uint32(),
    700: pa.float32(),
    701: pa.float64(),
}
_TIMES = {
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
}
_ANY_BITS = -(2**63), 2**63 - 1, 0

# The server counts from the year 2000. These are that day, and the ends of the years 1 to 9999.
_EPOCH, _FIRST_DAY, _END_DAY = (
    int(np.datetime64(day).astype(int)) for day in ("2000-01-01", "0001-01-01", "10000-01-01")
)
_DAY = 86_400_000_000  # microseconds

_POSITIVE, _NEGATIVE = 0, 0x4000
_NOT_FINITE = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_TENS = np.array([1, 10, 100, 1000, 10_000], np.uint32)

_UUID_BYTES, _UUID_LETTERS, _HYPHEN = 16, 36, ord("-")
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_PAIR_PLACES = np.array([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34])


def choose(sent: int, wanted: pa.DataType) -> tuple[str, Decoder]:
    """Return what to select for a column `{0}` of the type numbered `sent`, and how to decode it.

    A binary value does not say what it is. So a column that is no longer of the planned type comes
    as text, whose parser refuses what does not fit.
    """
    if _NUMBERS.get(sent) == wanted:
        return "{0}", partial(_numbers, wanted)
    if _TIMES.get(sent) == wanted:
        return "{0}", partial(_times, wanted)
    if sent == _BOOL and pa.types.is_boolean(wanted):
        return "{0}", lambda fields: _numbers(pa.int8(), fields).cast(wanted)
    if sent == _NUMERIC and pa.types.is_decimal128(wanted):
        return "{0}", partial(_decimals, wanted)
    if sent == _UUID and pa.types.is_string(wanted):
        return "{0}", _uuids
    if sent == _BYTEA and pa.types.is_binary(wanted):
        return "{0}", partial(as_sent, wanted=wanted)
    has_plain_cast = sent < _FIRST_USER_TYPE and sent not in _OWN_CASTS
    fetch = "{0}" if sent in _TEXTS else "{0}::text" if has_plain_cast else _OUTPUT
    return fetch, partial(as_sent, wanted=pa.string())


def _numbers(type_: pa.DataType, fields: Fields) -> pa.Array:
    numbers = fixed(fields, type_, _decode_integers, type_.byte_width, *_ANY_BITS)
    return noting_misfits(numbers, fields, bytes.hex)


def _times(type_: pa.DataType, fields: Fields) -> pa.Array:
    limits = 0, _DAY - 1, 0
    if not pa.types.is_time(type_):
        day = 1 if pa.types.is_date(type_) else _DAY
        limits = (_FIRST_DAY - _EPOCH) * day, (_END_DAY - _EPOCH) * day - 1, _EPOCH * day
    times = fixed(fields, type_, _decode_integers, type_.byte_width, *limits)
    return noting_misfits(times, fields, partial(_spell_time, type_))


def _decimals(type_: pa.DataType, fields: Fields) -> pa.Array:
    decimals = fixed(fields, type_, _decode_numerics, type_.precision, type_.scale)
    return noting_misfits(decimals, fields, _spell_numeric)


def _uuids(fields: Fields) -> pa.Array:
    texts = variable(fields, pa.string(), _UUID_LETTERS * len(fields.starts), _spell_uuids)
    return noting_misfits(texts, fields, bytes.hex)


def _spell_time(type_: pa.DataType, stored: bytes) -> str:
    """Write a value that is beyond the calendar or the clock."""
    ticks = int.from_bytes(stored, "big", signed=True)
    if pa.types.is_time(type_):
        return "24:00:00"
    if abs(ticks) >= 2 ** (type_.bit_width - 1) - 1:
        return "infinity" if ticks > 0 else "-infinity"
    days, clock = ticks, ""
    if pa.types.is_timestamp(type_):
        days, rest = divmod(ticks, _DAY)
        clock = " " + str(np.datetime64(rest, "us"))[11:].rstrip("0").rstrip(".")
        clock += "+00" if type_.tz else ""
    year, month, day = map(int, str(np.datetime64(days + _EPOCH, "D")).rsplit("-", 2))
    return f"{max(year, 1 - year):04}-{month:02}-{day:02}{clock}{'' if year > 0 else ' BC'}"


def _spell_numeric(stored: bytes) -> str:
    count, weight, sign, scale = struct.unpack_from(">HhHH", stored)
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f">{count}h", stored, 8))
    number = Decimal(f"{'-' if sign else ''}0{digits}e{4 * (weight + 1 - count)}")
    return _NOT_FINITE.get(sign) or f"{number:.{scale}f}"


@kernel
def _decode_integers(
    fields: Fields, slots: Slots, width: int, least: int, most: int, shift: int
) -> None:
    """Take big-endian integers, or the bits of floats, within limits. Add `shift` to each."""
    for row in range(len(fields.starts)):
        value = load_big64(fields.data, fields.starts[row]) >> (64 - 8 * width)
        valid = (fields.lengths[row] == width) & (least <= value) & (value <= most)
        store(slots, row, width, value + shift if valid else 0)
        slots.valid[row] = valid


@kernel
def _decode_numerics(fields: Fields, slots: Slots, precision: int, scale: int) -> None:
    for row in range(len(fields.starts)):
        at, length = fields.starts[row], fields.lengths[row]
        slots.valid[row], low, high = _numeric(fields.data, at, length, precision, scale)
        store_decimal(slots, row, low, high)


def _numeric(
    data: Vector, at: int, length: int, precision: int, scale: int
) -> tuple[bool, np.uint64, np.uint64]:
    """Return whether a numeric fits a decimal128 exactly, and its two words.

    Its digits come in groups of four, of which the first counts `10_000 ** weight`. The server
    leaves out the groups of zeros at either end.
    """
    low = high = np.uint64(0)
    count, weight, sign = load_big16(data, at), load_big16(data, at + 2), load_big16(data, at + 4)
    if length < 8 or length != 8 + 2 * count or (sign != _POSITIVE) & (sign != _NEGATIVE):
        return False, low, high
    first = _group(data, at, count, 0)
    whole_digits = 4 * weight + (first > 0) + (first > 9) + (first > 99) + (first > 999)
    # The scale takes some groups whole, and then up to three digits of one more.
    groups, rest = weight + 1 + (scale >> 2), scale & 3
    if count and (whole_digits > precision - scale or count > groups + 1):
        return False, low, high
    for place in range(groups):
        low, high = _append(low, high, _TENS[4], _group(data, at, count, place))
    last, unit = _group(data, at, count, groups), _TENS[4 - rest]
    low, high = _append(low, high, _TENS[rest], last // unit)
    if sign == _NEGATIVE:
        low, high = np.uint64(0) - low, ~high + np.uint64(low == np.uint64(0))
    return not last % unit, low, high


def _group(data: Vector, at: int, count: int, place: int) -> np.uint32:
    return np.uint32(load_big16(data, at + 8 + 2 * place) if 0 <= place < count else 0)


def _append(
    low: np.uint64, high: np.uint64, factor: np.uint32, digits: np.uint32
) -> tuple[np.uint64, np.uint64]:
    """Multiply a number of two words, and add some digits."""
    added = low * np.uint64(factor) + np.uint64(digits)
    carry = multiply_high(low, factor) + np.uint64(added < np.uint64(digits))
    return added, high * np.uint64(factor) + carry


@kernel
def _spell_uuids(fields: Fields, runs: Runs) -> None:
    end = 0
    for row in range(len(fields.starts)):
        runs.valid[row] = fields.lengths[row] == _UUID_BYTES
        if runs.valid[row]:
            for place in (8, 13, 18, 23):
                store8(runs.content, end + place, _HYPHEN)
            for place in range(_UUID_BYTES):
                byte = load8(fields.data, fields.starts[row] + place)
                store16(runs.content, end + _PAIR_PLACES[place], _HEX_PAIRS[byte])
            end += _UUID_LETTERS
        runs.offsets[row + 1] = end
