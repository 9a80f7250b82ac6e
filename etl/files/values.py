"""Read values of a stated type from their text, as the writers spell them. NULL stays NULL."""

import base64
import decimal
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.files.arrays import strings

_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_CLOCK = r"^(?P<sign>-?)(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d)(?:\.(?P<fraction>\d*?)0*)?$"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def from_text(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert strings to a type that is not nested. Raise `ValueError` rather than alter one."""
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), kind)
    try:
        return next(read for applies, read in _READERS if applies(kind))(texts, kind)
    except (pa.ArrowException, ArithmeticError) as error:
        raise ValueError(str(error)) from None


def _each(texts: pa.Array, convert: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    return pa.array([None if text is None else convert(text) for text in texts.to_pylist()], kind)


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())


def _integer(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    if _all_match(texts, r"^-?\d+$"):
        return texts.cast(kind)
    return _decimal(texts, pa.decimal128(38, 0)).cast(kind)


def _decimal(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    whole, scale = kind.precision - kind.scale, kind.scale
    # Arrow's parser wraps around without a word, so it only gets text that is sure to fit.
    if min(whole, scale) >= 0 and _all_match(texts, rf"^-?0?\d{{0,{whole}}}(\.\d{{0,{scale}}})?$"):
        return texts.cast(kind)
    exact = decimal.Context(kind.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
    unit = decimal.Decimal(1).scaleb(-scale)
    plain = _each(texts, lambda t: f"{exact.quantize(decimal.Decimal(t), unit):E}", pa.string())
    return plain.cast(kind)


def _timestamp(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return texts.cast(kind)
    except pa.ArrowInvalid:
        # Arrow refuses more decimals than the unit has, even if they are zeros.
        trimmed = pc.replace_substring_regex(texts, r"(?:(\.\d*[1-9])|\.)0*(\D|$)", r"\1\2")
        return trimmed.cast(kind)


def _time(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    moments = pc.binary_replace_slice(texts, 0, 0, "1970-01-01 ")
    return _timestamp(moments, pa.timestamp(kind.unit)).cast(kind)


def _duration(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    digits = _FRACTION_DIGITS[kind.unit]
    parts = pc.extract_regex(texts, _CLOCK)
    sign, hours, minutes, seconds, fraction = parts.flatten()
    if parts.null_count > texts.null_count or pc.max(pc.binary_length(fraction)).as_py() > digits:
        raise ValueError(f"a duration is written as H:MM:SS, with up to {digits} decimals")
    fraction = pc.ascii_rpad(fraction, max(digits, 1), "0")
    nothing = strings([""])[0]
    # Each part carries the sign, because the lowest duration has no positive twin.
    ticks, *rest = (
        pc.binary_join_element_wise(sign, part, nothing).cast(pa.int64())
        for part in (hours, minutes, seconds, fraction)
    )
    factors = strings(["60", "60", str(10**digits)]).cast(pa.int64())
    for factor, part in zip(factors, rest, strict=True):
        ticks = pc.add_checked(pc.multiply_checked(ticks, factor), part)
    return ticks.view(kind)


def _binary(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return _each(texts, lambda text: base64.b64decode(text, validate=True), kind)


def _uuid(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    digits = pc.replace_substring(texts, "-", "")
    return kind.wrap_array(_each(digits, bytes.fromhex, kind.storage_type))


def _dictionary(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return pc.dictionary_encode(from_text(texts, kind.value_type)).cast(kind)


def _run_ends(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return pc.run_end_encode(from_text(texts, kind.value_type), run_end_type=kind.run_end_type)


def _extension(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return kind.wrap_array(from_text(texts, kind.storage_type))


_Reader = Callable[[pa.Array, pa.DataType], pa.Array]
_READERS: list[tuple[Callable[[pa.DataType], bool], _Reader]] = [
    (pa.types.is_integer, _integer),
    (pa.types.is_decimal, _decimal),
    (pa.types.is_timestamp, _timestamp),
    (pa.types.is_time, _time),
    (pa.types.is_duration, _duration),
    (lambda kind: kind in _BINARY or pa.types.is_fixed_size_binary(kind), _binary),
    (pa.uuid().equals, _uuid),
    (pa.types.is_dictionary, _dictionary),
    (pa.types.is_run_end_encoded, _run_ends),
    (lambda kind: isinstance(kind, pa.BaseExtensionType), _extension),
    (lambda kind: True, lambda texts, kind: texts.cast(kind)),
]
