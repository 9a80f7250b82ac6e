"""Python objects as an Arrow array, with no value changed.

`pa.array` types a list by its first values and bends the others to fit, at any depth: True becomes
1.0, a datetime becomes a date, and nanoseconds are cut. So it only gets values of one kind.
"""

import datetime
import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence, ValuesView
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.values.arrays import Vector, bitmap, offsets_of, present, to_arrow
from etl.values.casting import build_lists, cast
from etl.values.misfits import MisfitError
from etl.values.nested import children
from etl.values.numbers import ANY_INTEGER
from etl.values.schema import is_alike, widen_type
from etl.values.spelling import is_list, without_views
from etl.values.times import from_ticks, to_ticks
from etl.values.wrappers import unwrap

# Subclasses come before their bases. Each entry is named for its first class.
_KINDS: list[tuple[type, ...]] = [
    (bool, np.bool_),
    (np.timedelta64,),
    (int, np.integer),
    (float, np.floating),
    (Decimal,),
    (str,),
    (bytes, bytearray, memoryview),
    (datetime.datetime,),
    (datetime.date,),
    (datetime.time,),
    (datetime.timedelta,),
    (pa.MonthDayNano,),
    (dict, Mapping),
    (list, tuple, set, ValuesView, np.ndarray),
]
_MISSING = ("NaTType", "NAType")  # pandas' own None
_NONE = type(None)


def to_column(
    name: str, values: Any, type_: pa.DataType | None, required: bool
) -> pa.Array | pa.ChunkedArray:
    """Convert a list, an iterator, a NumPy array or a pandas Series, or raise `ValueError`."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise MisfitError(f"it is one {type(values).__name__}, not a list of values")
        if str(getattr(values, "dtype", "object")) != "object":
            return pa.array(values)
        if hasattr(values, "notna"):  # Among pandas' objects, NaN stands for NULL too.
            values = np.where(values.notna(), np.asarray(values), np.array(None))
        return from_python(list(values), type_, required)
    except (MisfitError, pa.ArrowException) as error:
        fault = "does not fit its type" if required else "has no exact type"
        raise ValueError(f'Column "{name}" {fault}: {error}.') from None


def from_python(values: Sequence[Any], type_: pa.DataType | None, required: bool) -> pa.Array:
    """Convert values, or raise `MisfitError`.

    The result has `type_` if that is `required`, and else only where it suits the values.
    """
    classes = set(map(type, values)) - {_NONE}
    if missing := {each for each in classes if each.__name__ in _MISSING}:
        values = [None if type(each) in missing else each for each in values]
    kinds = {each: _kind(each) for each in classes - missing}
    inner = None if type_ is None else unwrap(type_)
    if not kinds:
        array = pa.nulls(len(values))
    elif len(set(kinds.values())) == 1:
        array = _alike(values, set(kinds), inner, required)
    else:
        array = _mixed(values, kinds, inner, required)
    if required:
        return cast(array, type_)
    if kinds and inner is not None and _suits(inner, array):
        with suppress(MisfitError):
            return cast(array, type_)
    return array


def _kind(class_: type) -> type:
    return next((alike[0] for alike in _KINDS if issubclass(class_, alike)), class_)


def _suits(type_: pa.DataType, array: pa.Array) -> bool:
    """Whether the values are of a type's own kind, and none would be rounded."""
    own = array.type
    if own != type_ and pa.types.is_floating(own) and pa.types.is_floating(type_):
        back = array.cast(type_).cast(own)
        return not pc.and_not(pc.not_equal(back, array), pc.is_nan(array)).true_count
    # Members were converted already, and one that is all NULL must stay free to take any type.
    ours, theirs = ([member.type for member in children(each)] for each in (own, type_))
    return is_alike(own, type_) and ours == theirs


def _mixed(
    values: Sequence[Any], kinds: dict[type, type], type_: pa.DataType | None, required: bool
) -> pa.Array:
    """Convert each kind of value by itself, and then bring all to one type."""
    distinct = sorted(set(kinds.values()), key=lambda kind: kind.__name__)
    proper = [kind for kind in distinct if not issubclass(kind, pa.Scalar)]
    if not required and len(proper) > 1 and proper not in ([float, int], [Decimal, int]):
        one, other = (kind.__name__ for kind in proper[:2])
        raise MisfitError(f"it is {one} in some rows and {other} in others")
    numbers = {_NONE: 0} | {each: distinct.index(kind) for each, kind in kinds.items()}
    codes = np.fromiter(map(numbers.__getitem__, map(type, values)), np.int64, len(values))
    arrays = [
        from_python(list(itertools.compress(values, (codes == code).tolist())), type_, required)
        for code in range(len(distinct))
    ]
    types = [each.type for each in arrays]
    try:
        common = without_views(functools.reduce(functools.partial(widen_type, ""), types))
    except EtlError:
        raise MisfitError(f"it is {types[0]} in some rows and {types[-1]} in others") from None
    places = np.argsort(np.argsort(codes, kind="stable"))
    return pa.concat_arrays([cast(each, common) for each in arrays]).take(to_arrow(places))


def _alike(
    values: Sequence[Any], classes: set[type], type_: pa.DataType | None, required: bool
) -> pa.Array:
    kind = _kind(next(iter(classes)))
    if kind in (dict, list):
        return _nested(values, kind, classes, type_, required)
    try:
        array = pa.array(values)
    except (OverflowError, ValueError, TypeError) as error:
        if kind is int and isinstance(error, OverflowError | pa.ArrowInvalid):
            return _large_integers(values, type_ if required else None)
        raise MisfitError(str(error)) from None
    if kind is Decimal and array.type.precision <= 38:
        # This leaves room, or each longer number would widen the column again.
        digits = max(array.type.precision, min(38, array.type.scale + 20))
        return array.cast(pa.decimal128(digits, array.type.scale))
    if kind in (datetime.datetime, datetime.time, datetime.timedelta):
        return _exact_times(values, classes, array)
    return array


def _large_integers(values: Sequence[Any], type_: pa.DataType | None) -> pa.Array:
    text = pa.array([None if each is None else str(int(each)) for each in values])
    if type_ is not None:
        return cast(cast(text, pa.decimal256(76, 0)), type_)
    return cast(text, ANY_INTEGER if pc.starts_with(text, "-").true_count else pa.uint64())


def _exact_times(values: Sequence[Any], classes: set[type], array: pa.Array) -> pa.Array:
    """Refuse the zones that Arrow dropped or assumed, and restore the nanoseconds that it cut."""
    type_ = array.type
    if not pa.types.is_duration(type_):
        zoned = {each.tzinfo is not None for each in values if each is not None}
        if pa.types.is_time(type_) and True in zoned:
            raise MisfitError("a time of day has a time zone, which no Arrow type holds")
        if len(zoned) > 1:
            raise MisfitError("it has a time zone in some rows and none in others")
    name = "nanoseconds" if pa.types.is_duration(type_) else "nanosecond"
    if not any(hasattr(each, name) for each in classes):
        return array
    extra = np.array([getattr(each, name, 0) for each in values])
    if not extra.any():
        return array
    if pa.types.is_time(type_):
        return from_ticks(to_ticks(array) * 1000 + extra, present(array), pa.time64("ns"))
    precise = pa.duration("ns") if pa.types.is_duration(type_) else pa.timestamp("ns", type_.tz)
    try:
        return pa.array(values, precise)
    except (ValueError, OverflowError) as error:
        raise MisfitError(str(error)) from None


def _nested(
    values: Sequence[Any], kind: type, classes: set[type], type_: pa.DataType | None, required: bool
) -> pa.Array:
    valid = np.fromiter(map(operator.is_not, values, itertools.repeat(None)), bool, len(values))
    is_map = type_ is not None and pa.types.is_map(type_)
    is_struct = type_ is not None and pa.types.is_struct(type_)
    if kind is dict and not (is_map and required):
        return _structs(values, valid, type_ if is_struct else None, required and is_struct)
    rows = list(itertools.compress(values, valid.tolist()))
    if type_ is not None and is_struct and required:
        if set(map(len, rows)) != {type_.num_fields}:
            raise MisfitError(f"a tuple is longer or shorter than {type_}")
        named = [
            None if row is None else dict(zip(type_.names, row, strict=True)) for row in values
        ]
        return _structs(named, valid, type_, required)
    lengths = np.zeros(len(values), np.int64)
    lengths[valid] = np.fromiter(map(len, rows), np.int64, len(rows))
    offsets = offsets_of(lengths)
    items_type = type_.field(0).type if type_ is not None and is_list(type_) else None
    if classes == {np.ndarray} and len({(row.dtype, row.ndim) for row in rows}) == 1:
        whole = np.concatenate(rows)
        if whole.ndim == 1 and whole.dtype != object:
            items = pa.array(whole)
            return build_lists(pa.list_(items.type), offsets, items, valid)
    flat = list(itertools.chain.from_iterable(row.items() if kind is dict else row for row in rows))
    if is_map and all(type(each) in (tuple, list) and len(each) == 2 for each in flat):
        return _maps(flat, offsets, valid, type_, required)
    items = from_python(flat, items_type, required and items_type is not None)
    return build_lists(pa.list_(items.type), offsets, items, valid)


def _structs(
    values: Sequence[Any], valid: Vector, type_: pa.DataType | None, required: bool
) -> pa.Array:
    rows: list[Mapping[str, Any]] = [{} if each is None else each for each in values]
    names = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
    if not all(isinstance(name, str) for name in names):
        raise MisfitError("a dict has a key that is not text, and so needs a map type")
    known = {} if type_ is None else {field.name: field.type for field in type_}
    members = [
        from_python([row.get(name) for row in rows], known.get(name), required and name in known)
        for name in names
    ]
    struct = pa.struct(zip(names, (each.type for each in members), strict=True))
    return pa.Array.from_buffers(struct, len(rows), [bitmap(valid)], children=members)


def _maps(
    pairs: list[Any], offsets: Vector, valid: Vector, type_: pa.DataType, required: bool
) -> pa.Array:
    keys, items = (
        from_python([pair[side] for pair in pairs], member, required or not pairs)
        for side, member in enumerate((type_.key_type, type_.item_type))
    )
    if keys.null_count:
        raise MisfitError("a key of a map is None")
    entries = pa.StructArray.from_arrays([keys, items], ["key", "value"])
    maps = pa.map_(keys.type, items.type)
    return build_lists(maps, offsets, cast(entries, maps.field(0).type), valid)
