"""Arrow's values as Python objects, with nothing cut off. `from_python` undoes it."""

import datetime
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from etl.values.arrays import list_offsets, present
from etl.values.nested import leaf_types
from etl.values.spelling import entries, is_list, plain
from etl.values.times import to_ticks


class PreciseTime(datetime.time):
    """A time of day that also has nanoseconds, as pandas' `Timestamp` does."""

    nanosecond = 0


def to_python(array: pa.Array) -> list[Any]:
    """Like `to_pylist`. A value that Python's types cannot hold stays an Arrow scalar."""
    type_, types = array.type, pa.types
    if types.is_dictionary(type_) or types.is_run_end_encoded(type_):
        return to_python(plain(array))
    if not any(types.is_temporal(t) and not types.is_interval(t) for t in leaf_types(type_)):
        return list(array.to_pylist())
    if types.is_temporal(type_):
        return _temporal(array)
    rows: list[Any]
    if types.is_struct(type_):
        members = zip(*map(to_python, array.flatten()), strict=True)
        rows = [dict(zip(type_.names, row, strict=True)) for row in members]
    elif is_list(type_) or types.is_map(type_):
        lists = entries(array) if types.is_map(type_) else array
        offsets, items = list_offsets(lists), to_python(lists.flatten())
        if types.is_map(type_):
            items = [tuple(entry.values()) for entry in items]
        rows = [items[start:end] for start, end in itertools.pairwise(offsets.tolist())]
    else:
        return list(array.to_pylist())
    return [row if valid else None for row, valid in zip(rows, present(array), strict=True)]


def _temporal(array: pa.Array) -> list[Any]:
    try:
        values = list(array.to_pylist())
    except (OverflowError, ValueError):
        values = list(map(_or_scalar, array))
    if getattr(array.type, "unit", None) != "ns":
        return values
    ticks, valid = to_ticks(array), present(array)
    if pa.types.is_time(array.type):
        for row in np.flatnonzero(valid & (ticks % 1000 > 0)):
            cut = values[row]
            values[row] = PreciseTime(cut.hour, cut.minute, cut.second, cut.microsecond)
            values[row].nanosecond = int(ticks[row] % 1000)
    for row in np.flatnonzero(valid & (ticks == -(2**63))):  # pandas' mark for a missing time
        values[row] = array[row]
    return values


def _or_scalar(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        return scalar
