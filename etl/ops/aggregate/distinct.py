"""List the distinct values of each group, for `nunique`."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.keys import comparable, distinct_sorted, factorize
from etl.values.arrays import Vector, list_offsets, offsets_of, to_arrow
from etl.values.taking import take_values
from etl.values.times import has_ticks, to_ticks

BLOCK_VALUES = 1 << 16
"""Groups with about so many values in all are merged together, so that the cache holds them."""


def distinct(groups: Groups, values: pa.Array) -> pa.Array:
    """Sort words that each hold a group and the code of a value, and drop those that repeat."""
    groups, values = groups.without_nulls(comparable(values))
    group_bits = groups.length.bit_length()
    codes, code_bits, decode = _coded(values, 63 - group_bits)
    pairs: Vector = groups.ids.astype(np.int32 if group_bits + code_bits < 32 else np.int64)
    pairs <<= code_bits
    pairs |= codes
    pairs = distinct_sorted(pairs)
    offsets = pairs.searchsorted(np.arange(groups.length + 1, dtype=pairs.dtype) << code_bits)
    pairs &= (1 << code_bits) - 1
    return pa.LargeListArray.from_arrays(to_arrow(offsets), decode(pairs))


def merge_distinct(groups: Groups, lists: pa.Array) -> pa.Array:
    """Make one list of the lists of each group."""
    totals = np.bincount(groups.ids, np.diff(list_offsets(lists)), groups.length).cumsum()
    if not len(cuts := np.flatnonzero(np.diff(totals // BLOCK_VALUES)) + 1):
        return distinct(*groups.flatten(lists))
    order, starts, merged = groups.order(), offsets_of(groups.sizes), []
    for first, end in pairwise([0, *cuts.tolist(), groups.length]):
        rows = order[starts[first] : starts[end]]
        some = Groups(groups.ids[rows] - first, end - first)
        merged.append(distinct(*some.flatten(lists.take(to_arrow(rows)))))
    return pa.concat_arrays(merged)


def _coded(values: pa.Array, most_bits: int) -> tuple[Vector, int, Callable[[Vector], pa.Array]]:
    """Return numbers from 0 that are equal where values are, their bits, and the way back."""
    kind = values.type
    if len(values) and (pa.types.is_signed_integer(kind) or has_ticks(kind)):
        numbers = to_ticks(values)
        low = int(numbers.min())
        if (bits := (int(numbers.max()) - low).bit_length()) <= most_bits:

            def restore(codes: Vector) -> pa.Array:
                return to_arrow(np.add(codes, low, dtype=np.int64).astype(numbers.dtype)).view(kind)

            return np.subtract(numbers, low, dtype=np.int64), bits, restore
    inner, (found,) = factorize([values])
    return inner.ids, inner.length.bit_length(), lambda codes: take_values(found, codes)
