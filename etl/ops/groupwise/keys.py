"""Tell groups apart by keys of any type, and keep each one whole in a range of the keys' order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.keys import factorize
from etl.ops.partitioner import Place
from etl.ops.sort.order import Keys, can_order
from etl.ops.sort.ranges import Ranges, Sample
from etl.values.arrays import (
    Vector,
    byte_lengths,
    from_offsets,
    is_bytes,
    list_offsets,
    only,
    present,
    to_arrow,
    to_integers,
    to_numpy,
)
from etl.values.spelling import entries, is_list, plain


def orderable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a key that `Keys` takes. Values without an order become bytes, equal if they are."""
    if can_order(column.type):
        return column
    return pa.chunked_array(map(_encoded, column.chunks), pa.large_binary())


def ascending(columns: Sequence[pa.ChunkedArray]) -> Keys:
    return Keys.of(columns, [False] * len(columns))


def find_groups(keys: Iterable[pa.ChunkedArray], length: int) -> Groups:
    """Number the groups of some rows. Once each row is alone, the other keys are not looked at."""
    groups = Groups(np.zeros(length, np.int64), min(length, 1))
    for key in keys:
        for part in ascending([key]).columns:
            groups = _refined(groups, part)
        if groups.length == length:
            break
    return groups


def _refined(groups: Groups, key: pa.Array) -> Groups:
    """Split groups by one more key."""
    if groups.length < 2:
        return factorize([key])[0]
    shared = (groups.sizes > 1)[groups.ids]
    if shared.mean() > 0.5:
        inner = factorize([key])[0]
        return factorize([to_arrow(groups.ids * inner.length + inner.ids)])[0]
    rows, ids = np.flatnonzero(shared), np.cumsum(~shared) - 1
    inner = factorize([to_arrow(groups.ids[rows]), key.take(to_arrow(rows))])[0]
    alone = len(ids) - len(rows)
    ids[rows] = alone + inner.ids
    return Groups(ids, alone + inner.length)


def first_rows(groups: Groups) -> Vector:
    return to_integers(groups.first(to_arrow(np.arange(len(groups.ids)))))


class KeyRanges(Ranges):
    """Ranges that end only where a key does."""

    def fitted(self, samples: Sequence[Sequence[Sample | None]]) -> Ranges:
        ranges = super().fitted(samples)
        if ranges.bounds is None:
            return ranges
        *keys, numbers = ranges.bounds.columns
        after_every_row = to_arrow(np.full(len(numbers), np.iinfo(np.int64).max))
        descending = (False,) * (len(keys) + 1)
        return replace(ranges, bounds=Keys((*keys, after_every_row), descending))

    def reducers(self, keys: Sequence[pa.ChunkedArray], place: Place) -> Vector:
        return Ranges.reducers(replace(self, descending=(False,) * len(keys)), keys, place)


def _encoded(array: pa.Array) -> pa.Array:
    """Spell each value as bytes. NULL stays NULL."""
    array = plain(array)
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return _encoded(array.storage)
    if pa.types.is_map(kind):
        return _encoded(entries(array))
    if is_list(kind):
        items = _framed(_encoded(array.flatten()))
        lists = pa.LargeListArray.from_arrays(to_arrow(list_offsets(array)), items)
        return only(pc.binary_join(lists, _nothing()), present(array))
    if pa.types.is_struct(kind):
        parts = [_encoded(field) for field in array.flatten()]
    elif pa.types.is_interval(kind):
        parts = [_as_bytes(to_numpy(array, np.uint8), len(array))]
    else:
        parts = [
            part if is_bytes(part.type) else _as_bytes(to_numpy(part, np.uint8), len(part))
            for part in ascending([pa.chunked_array([array])]).columns
        ]
    if len(parts) != 1 or pa.types.is_struct(kind):
        blank = _as_bytes(np.empty(0, np.uint8), len(array))
        parts = [pc.binary_join_element_wise(blank, *map(_framed, parts), _nothing())]
    return only(parts[0], present(array))


def _framed(values: pa.Array) -> pa.Array:
    """Put each value's length before it, -1 for NULL, so that neighbours cannot run together."""
    lengths = np.where(present(values), byte_lengths(values), -1).astype(np.int32)
    prefixes = _as_bytes(lengths.view(np.uint8), len(values))
    return pc.binary_join_element_wise(prefixes, values, _nothing(), null_handling="replace")


def _as_bytes(content: Vector, count: int) -> pa.Array:
    """Cut bytes into values of one length."""
    width = len(content) // max(count, 1)
    return from_offsets(pa.large_binary(), np.arange(count + 1) * width, content)


def _nothing() -> pa.Scalar:
    return _as_bytes(np.empty(0, np.uint8), 1)[0]
