"""Parquet has no struct without fields, as JSON's `{}` gives. It is stored as an empty map."""

import numpy as np
import pyarrow as pa

from etl.values.arrays import to_arrow
from etl.values.nested import children, map_children

EMPTY_STRUCT = pa.struct([])
STAND_IN = pa.map_(pa.string(), pa.string())


def to_maps(array: pa.Array) -> pa.Array:
    """Turn a leaf of empty structs into empty maps, and keep its NULLs."""
    if array.type != EMPTY_STRUCT:
        return array
    nothing, offsets = pa.nulls(0, pa.string()), to_arrow(np.zeros(len(array) + 1, np.int32))
    return pa.MapArray.from_arrays(offsets, nothing, nothing, mask=array.is_null())


def from_maps(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Undo `to_maps` wherever `kind` has an empty struct. Maps that hold something are left."""
    if kind == EMPTY_STRUCT:
        if pa.types.is_map(array.type) and not len(array.values):
            return pa.Array.from_buffers(kind, len(array), array.buffers()[:1], offset=array.offset)
        return array
    wanted = {field.name: field.type for field in children(kind)}
    if not pa.types.is_struct(array.type) and len(wanted) == 1:
        return map_children(array, lambda _, items: from_maps(items, *wanted.values()))
    return map_children(array, lambda name, each: from_maps(each, wanted.get(name, pa.null())))
