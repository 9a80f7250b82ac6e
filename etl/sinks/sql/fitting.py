"""Give values the type of their column, and refuse each that the column would not keep."""

from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.flavour import Flavour
from etl.databases.target_table import TargetColumn
from etl.values import json_values, numbers
from etl.values.arrays import Vector, byte_lengths, is_true, list_offsets, only, present
from etl.values.casting import all_in_each, cast_or_null
from etl.values.misfits import MisfitError, count_misfits, first_misfit
from etl.values.spelling import is_binary, is_text, plain, to_text

_SAFE_DIGITS = {pa.float32(): 6, pa.float64(): 15}


@dataclass(frozen=True)
class Fitted:
    """Values in a column's type, with NULL for those that it would change, and the first fault."""

    values: pa.Array
    fault: str = ""


def fit(values: pa.Array, column: TargetColumn, flavour: Flavour) -> Fitted:
    values = plain(values)
    try:
        converted = _convert(values, column.type, flavour)
    except MisfitError as error:
        return Fitted(pa.nulls(len(values), column.type), f"cannot take these values: {error}")
    fault = ""
    if count_misfits(values, converted):
        fault = f"cannot hold {first_misfit(values, converted)} exactly"
        if pa.types.is_timestamp(values.type) and values.type.unit == "ns":
            fault += ", as it keeps no nanoseconds"
    is_list = pa.types.is_list(converted.type)
    for limit in column.limits:
        items = converted.flatten() if is_list else converted
        kept = limit(items)
        if kept.all() or (kept := kept | ~present(items)).all():
            continue
        fault = fault or f"would not keep {first_misfit(items, only(items, kept))}: {limit.reason}"
        converted = only(converted, all_in_each(kept, list_offsets(converted)) if is_list else kept)
    return Fitted(converted, fault)


def _convert(values: pa.Array, type_: pa.DataType, flavour: Flavour) -> pa.Array:
    if pa.types.is_null(type_):
        return values
    if not is_text(values.type) or is_text(type_) or is_binary(type_):
        return _unrounded(values, cast_or_null(values, type_))
    texts = values.cast(pa.string())
    if not pa.types.is_list(type_):
        return _unrounded(texts, flavour.parse(texts, type_))
    # Floats are read in a type that keeps their digits, which can then be compared.
    has_floats = pa.types.is_floating(type_.value_type)
    if pc.starts_with(texts, "[").true_count:
        try:
            lists = json_values.parse_any(texts, pa.list_(pa.float64()) if has_floats else type_)
        except ValueError as error:
            raise MisfitError(str(error)) from None
    else:
        lists = flavour.parse(texts, pa.list_(pa.string()) if has_floats else type_)
    return _unrounded(lists, cast_or_null(lists, type_))


def _unrounded(values: pa.Array, converted: pa.Array) -> pa.Array:
    """Put NULL for each number of which a float has lost a digit. A cast would let that pass."""
    if pa.types.is_list(converted.type) and pa.types.is_list(values.type):
        items = values.flatten()
        kept = present(_unrounded(items, cast_or_null(items, converted.type.value_type)))
        return only(converted, all_in_each(kept | ~present(items), list_offsets(values)))
    own, type_ = values.type, converted.type
    may_round = is_text(own) or pa.types.is_decimal(own) or own == pa.float64() != type_
    if not (may_round and pa.types.is_floating(type_)):
        return converted
    kept = ~present(converted)
    if own == pa.float64():
        kept |= is_true(pc.equal(converted.cast(own), values))
    return converted if kept.all() else only(converted, _keeps_digits(values, converted, kept))


def _keeps_digits(values: pa.Array, floats: pa.Array, kept: Vector) -> Vector:
    """Flag the numbers that their floats give again, when written with as many digits."""
    texts = to_text(values)
    kept = kept | (byte_lengths(texts) <= _SAFE_DIGITS[floats.type])
    if kept.all() or (kept := kept | is_true(pc.equal(texts, to_text(floats)))).all():
        return kept
    digits = numbers.significant_digits(pc.utf8_trim_whitespace(texts))
    lengths = byte_lengths(digits)
    kept |= lengths <= _SAFE_DIGITS[floats.type]
    kept |= is_true(pc.equal(digits, numbers.significant_digits(to_text(floats))))
    # What is left is wrong, or has more digits than its float needs, as C's "%.17g" writes them.
    for row in np.flatnonzero(~kept).tolist():
        rounded = Context(int(lengths[row])).create_decimal_from_float(floats[row].as_py())
        kept[row] = rounded == Decimal(texts[row].as_py())
        if not kept[row]:
            break
    return kept
