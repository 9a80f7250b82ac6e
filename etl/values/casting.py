"""The exact cast: a value is unchanged or refused, at any depth. Only a float may round."""

from functools import partial

import numpy as np
import pyarrow as pa

from etl.values.arrays import Vector, bitmap, list_offsets, offsets_of, present, to_arrow
from etl.values.leaves import cast_leaves
from etl.values.misfits import MisfitError, count_misfits, require_all
from etl.values.spelling import entries, is_list, plain, without_views
from etl.values.wrappers import is_wrapper, wrap


def cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Give values another type, or raise `MisfitError` for the first that it cannot hold."""
    return values if values.type == type_ else require_all(values, cast_or_null(values, type_))


def cast_or_null(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Give values another type, with NULL for each that it cannot hold.

    Raises `MisfitError` if the types have no values in common, as a timestamp and a time.
    """
    if values.type == type_:
        return values
    if pa.types.is_dictionary(values.type) and pa.types.is_dictionary(type_):
        # The dictionary is kept where it can be, since its order may mean something.
        known = cast_or_null(values.dictionary, type_.value_type)
        indices = cast_or_null(values.indices, type_.index_type)
        if not count_misfits(values.dictionary, known) + count_misfits(values.indices, indices):
            return pa.DictionaryArray.from_arrays(indices, known, ordered=type_.ordered)
    if is_wrapper(values.type):
        return cast_or_null(plain(values), type_)
    if is_wrapper(type_):
        return wrap(partial(cast_or_null, values), type_)
    if values.null_count == len(values) or pa.types.is_null(type_):
        return pa.nulls(len(values), type_)
    if pa.types.is_struct(values.type) and pa.types.is_struct(type_):
        return _structs(values, type_)
    if all(is_list(each) or pa.types.is_map(each) for each in (values.type, type_)):
        return _lists(entries(values) if pa.types.is_map(values.type) else values, type_)
    return cast_leaves(values, type_)


def take(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Pick values by position, also from the views for which Arrow has no kernel."""
    return cast(cast(values, without_views(values.type)).take(indices), values.type)


def _members(values: pa.Array, field: pa.Field) -> tuple[pa.Array, Vector]:
    """Cast the members of nested values, and flag those that fit."""
    converted = cast_or_null(values, field.type)
    fits = present(converted)
    return converted, fits | ~present(values) if field.nullable else fits


def _structs(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Match fields by name. One that the values lack is NULL, and none may be dropped."""
    fields = dict(zip(values.type.names, values.flatten(), strict=True))
    if len(fields) < values.type.num_fields:
        raise MisfitError(f"{values.type} has two fields of one name")
    valid, children = present(values), []
    for field in type_:
        child, fits = _members(fields.pop(field.name, pa.nulls(len(values))), field)
        children.append(child if field.nullable else _without_nulls(child))
        valid = valid & fits
    for dropped in fields.values():
        valid = valid & ~present(dropped)
    return pa.Array.from_buffers(type_, len(values), [bitmap(valid)], children=children)


def _without_nulls(values: pa.Array) -> pa.Array:
    """Fill the slots under a NULL parent, since Parquet's writer counts them as NULL members."""
    if not 0 < values.null_count < len(values):
        return values
    valid = present(values)
    return take(values, to_arrow(np.where(valid, np.arange(len(values)), valid.argmax())))


def _lists(values: pa.Array, type_: pa.DataType) -> pa.Array:
    offsets, items = list_offsets(values), values.flatten()
    valid, lengths = present(values), np.diff(offsets)
    if pa.types.is_map(type_) and pa.types.is_struct(items.type) and items.type.num_fields == 2:
        names = type_.field(0).type.names  # Writers differ in what they call a key and a value.
        items = pa.StructArray.from_arrays(items.flatten(), names, mask=items.is_null())
    items, fits = _members(items, type_.field(0))
    valid = valid & all_in_each(fits, offsets)
    if pa.types.is_fixed_size_list(type_):
        valid &= lengths == type_.list_size
        places = offsets[:-1, None] + np.arange(type_.list_size)
        kept = np.repeat(valid, type_.list_size)
        if not kept.all() or len(items) != len(kept):
            items = take(items, to_arrow(places.ravel(), kept))
    elif not fits.all():
        items = take(items, to_arrow(np.flatnonzero(np.repeat(valid, lengths))))
        offsets = offsets_of(lengths * valid)
    return build_lists(type_, offsets, items, valid)


def all_in_each(flags: Vector, offsets: Vector) -> Vector:
    """Flag the lists whose items are all flagged."""
    if flags.all():
        return np.ones(len(offsets) - 1, bool)
    return np.equal(np.diff(offsets_of(~flags)[offsets]), 0).view(bool)


def build_lists(type_: pa.DataType, offsets: Vector, items: pa.Array, valid: Vector) -> pa.Array:
    """Make an array of any list or map type from its items, end to end."""
    types = pa.types
    large = types.is_large_list(type_) or types.is_large_list_view(type_)
    bounds = [offsets.astype(np.int64 if large else np.int32)]
    if types.is_fixed_size_list(type_):
        bounds = []
    elif types.is_list_view(type_) or types.is_large_list_view(type_):
        bounds.append(np.diff(bounds[0]))
    buffers = [bitmap(valid), *map(pa.py_buffer, bounds)]
    return pa.Array.from_buffers(type_, len(valid), buffers, children=[items])
