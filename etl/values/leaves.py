"""The exact cast between types that are not nested. A value that does not fit becomes NULL."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values import numbers, octets, times
from etl.values.arrays import Vector, only, present, to_arrow, to_numpy
from etl.values.misfits import MisfitError
from etl.values.parsing import parse_or_null
from etl.values.spelling import UnwritableError, is_binary, is_moment, is_number, is_text, to_text
from etl.values.strings import try_arrow


def cast_leaves(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Cast plain values. Raise `MisfitError` if no value of their type has a place in the other."""
    own, types = values.type, pa.types
    if is_text(own):
        if is_text(type_):
            return values.cast(type_)
        if is_binary(type_):
            return octets.sized(values.cast(pa.binary()), type_)
        return parse_or_null(values.cast(pa.string()), type_)
    if is_text(type_):
        return _text(values).cast(type_)
    if (is_binary(own) or own == pa.uuid()) and (is_binary(type_) or type_ == pa.uuid()):
        data = getattr(values, "storage", values).cast(pa.binary())
        stored = octets.sized(data, getattr(type_, "storage_type", type_))
        return type_.wrap_array(stored) if type_ == pa.uuid() else stored
    if all(is_number(each) or types.is_boolean(each) for each in (own, type_)):
        return _number(values, type_)
    if is_moment(own) and is_moment(type_):
        _require_same_clock(own, type_)
        return _rescale(values, type_)
    if all(types.is_time(each) or types.is_duration(each) for each in (own, type_)):
        return _rescale(values, type_)
    raise MisfitError(f"{own} does not fit {type_}")


def _text(values: pa.Array) -> pa.Array:
    if is_binary(values.type):
        return octets.utf8(values.cast(pa.binary()))
    try:
        return values.cast(pa.string()) if pa.types.is_floating(values.type) else to_text(values)
    except UnwritableError as error:
        raise MisfitError(str(error)) from None


def _number(values: pa.Array, type_: pa.DataType) -> pa.Array:
    own, types = values.type, pa.types
    if types.is_boolean(own):
        return _number(values.cast(pa.uint8()), type_)
    if types.is_boolean(type_):
        flags = _number(values, pa.uint8())
        return only(flags, to_numpy(flags, np.uint8) <= 1).cast(type_)
    if not types.is_decimal(own) and not types.is_decimal(type_):
        return _machine_number(values, type_)
    if types.is_floating(own) or types.is_floating(type_):
        # By way of text a float is the decimal that it prints as, and a decimal rounds only once.
        return parse_or_null(values.cast(pa.string()), type_)
    if types.is_integer(type_):
        return numbers.to_integers(_decimal(values, numbers.ANY_INTEGER), type_)
    return _decimal(values.cast(numbers.ANY_INTEGER) if types.is_integer(own) else values, type_)


def _machine_number(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Cast among integers and floats. Only a float that becomes a narrower one may round."""
    integers = pa.types.is_integer(values.type) and pa.types.is_integer(type_)
    if integers and (checked := try_arrow(values, type_)) is not None:
        return checked
    given = to_numpy(values, _dtype(values.type))
    with np.errstate(all="ignore"):
        result = given.astype(_dtype(type_))
        if given.dtype.kind == result.dtype.kind == "f":
            fits = (np.isinf(result) == np.isinf(given)) & ((result == 0) == (given == 0))
        else:
            fits = _in_range(given, result.dtype) & _in_range(result, given.dtype)
            fits &= result.astype(given.dtype) == given
    return to_arrow(result, fits & present(values))


def _dtype(type_: pa.DataType) -> str:
    return f"f{type_.byte_width}" if pa.types.is_floating(type_) else str(type_)


def _in_range(values: Vector, dtype: np.dtype) -> Vector:
    if dtype.kind == "f":
        return np.ones(len(values), bool)
    limits = np.iinfo(dtype)
    # Both limits are powers of two or zero, so a float64 holds them exactly.
    wide = values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values
    return (wide >= limits.min) & (wide < limits.max + 1)


def _decimal(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Let Arrow rescale decimals only if the extremes show that it cannot wrap around."""
    own = values.type
    if own == type_:
        return values
    if all(t.bit_width >= 128 and 0 <= t.scale <= t.precision for t in (own, type_)):
        whole = type_.precision - type_.scale
        roomy = whole >= own.precision - own.scale
        extremes = () if roomy else pc.min_max(values).as_py().values()
        if all(each is None or each.copy_abs() < Decimal(f"1e{whole}") for each in extremes):
            bits = max(own.bit_width, type_.bit_width)
            rescaled = numbers.decimal_type(bits, type_.precision, type_.scale)
            if (result := try_arrow(values, rescaled)) is not None:
                return result.cast(type_)
    return numbers.decimals(values.cast(pa.string()), type_)


def _require_same_clock(own: pa.DataType, type_: pa.DataType) -> None:
    """A zone may be added or dropped only if it is UTC, where the clock reads the same."""
    zones = [getattr(each, "tz", None) for each in (own, type_)]
    if None in zones and not all(zone in (None, *times.UTC) for zone in zones):
        raise MisfitError(f"{own} does not fit {type_}, since only one of them has a time zone")


def _rescale(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Count the same time in another unit."""
    old, new = times.ticks_per_day(values.type), times.ticks_per_day(type_)
    ticks, valid = times.to_ticks(values).astype(np.int64, copy=False), present(values)
    if pa.types.is_date(type_):
        valid = valid & (ticks % old == 0)
    if new >= old:
        factor = new // old
        valid = valid & (ticks >= -(2**63 // factor)) & (ticks <= (2**63 - 1) // factor)
        return times.from_ticks(ticks * factor, valid, type_)
    coarse = ticks // (old // new)
    return times.from_ticks(coarse, valid & (coarse * (old // new) == ticks), type_)
