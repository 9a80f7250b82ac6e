"""When two keys are the same, and which comes first. As in SQL, NULL is a key and sorts last."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.numbering import Numbering
from etl.ops.sort.order import Keys
from etl.values.arrays import (
    Vector,
    byte_lengths,
    is_bytes,
    is_true,
    present,
    to_arrow,
    to_numpy,
    whole,
)
from etl.values.spelling import without_views
from etl.values.times import has_ticks, to_ticks

FEW_ROWS = 4096
"""Up to so many rows, Arrow is done long before a kernel would be loaded."""

_SAMPLE = 4096


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of the same values without an encoding that Arrow's kernels lack."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if pa.types.is_decimal(kind) and kind.byte_width < 16:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else without_views(kind)


def comparable(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column in a form in which equal values have equal bytes."""
    array = whole(column)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_nested(array.type):
        raise pa.ArrowTypeError(f"values of {array.type} cannot be compared")
    array = array.cast(plain_type(array.type))
    if not pa.types.is_floating(array.type):
        return array
    with np.errstate(invalid="ignore"):
        floats = to_numpy(array, f"f{array.type.byte_width}") + 0.0  # turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    return to_arrow(floats, present(array))


def factorize(keys: Sequence[pa.Array]) -> tuple[Groups, list[pa.Array]]:
    """Number the distinct rows of `comparable` columns. Return the groups, and the key of each."""
    groups, distinct = _factorize(keys[0])
    found = [distinct]
    for key in keys[1:]:
        if (decided := _one_per_group(groups, key)) is not None:
            found.append(decided)
            continue
        inner, distinct = _factorize(key)
        groups, pairs = _factorize(to_arrow(groups.ids * inner.length + inner.ids))
        numbers = to_numpy(pairs, np.int64)
        left = numbers // max(inner.length, 1)  # several times faster than `divmod`
        right = numbers - left * inner.length
        found = [each.take(to_arrow(left)) for each in found] + [distinct.take(to_arrow(right))]
    return groups, found


def _one_per_group(groups: Groups, key: pa.Array) -> pa.Array | None:
    """Return each group's value of a key that splits no group, as a name beside its id does not."""
    rows = np.empty(groups.length, np.int64)
    for some in (key[:_SAMPLE], key):
        ids = groups.ids[: len(some)]
        rows[ids] = np.arange(len(some))
        others = rows.take(ids)
        # Lengths come first, or one long text might be copied for every row of its group.
        if is_bytes(key.type) and ((sizes := byte_lengths(some)) != sizes.take(others)).any():
            return None
        if not key.take(to_arrow(others)).equals(some):
            return None
    return key.take(to_arrow(rows))


def _factorize(key: pa.Array) -> tuple[Groups, pa.Array]:
    if key.null_count == len(key):
        return Groups(np.zeros(len(key), np.int64), min(len(key), 1)), key[:1]
    return _by_position(key) or _by_hashing(key)


def _by_position(key: pa.Array) -> tuple[Groups, pa.Array] | None:
    """Integers and times that come in order need no table, and those that lie close index one."""
    if not (pa.types.is_signed_integer(key.type) or has_ticks(key.type)):
        return None
    numbers = to_ticks(key)
    nulls = np.flatnonzero(~present(key)) if key.null_count else np.empty(0, np.int64)
    if len(nulls):
        numbers = numbers.copy()
        numbers[nulls] = numbers[present(key).argmax()]
    elif all((some[1:] >= some[:-1]).all() for some in (numbers[:_SAMPLE], numbers)):
        return _in_order(key, run_starts([numbers], len(numbers)))
    low = int(numbers.min())
    if (span := int(numbers.max()) - low + 1) > 4 * len(key):
        return None
    places = np.subtract(numbers, low, dtype=np.int64)
    places[nulls] = span
    sizes = np.bincount(places)
    taken = np.flatnonzero(sizes > 0)
    if len(taken) < len(sizes):
        ids = np.empty(len(sizes), np.int32 if len(sizes) < 2**31 else np.int64)
        ids[taken] = np.arange(len(taken))
        places, sizes = ids.take(places).astype(np.int64), sizes.take(taken)
    distinct = to_arrow((taken + low).astype(numbers.dtype), taken < span).view(key.type)
    return Groups.sized(places, sizes), distinct


def _in_order(key: pa.Array, is_start: Vector) -> tuple[Groups, pa.Array]:
    starts = np.flatnonzero(is_start)
    groups = Groups.starting_at(starts, len(key))
    return groups, key if len(starts) == len(key) else key.take(to_arrow(starts))


def run_starts(columns: Iterable[Vector], length: int) -> Vector:
    """Flag the first row, and each that differs from the one before it."""
    differs = np.zeros(length, bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def distinct_sorted(numbers: Vector) -> Vector:
    """Do as `np.unique`, which takes longer, and first imports `numpy.ma`."""
    ordered = np.sort(numbers)
    return ordered[run_starts([ordered], len(ordered))]


def _by_hashing(key: pa.Array) -> tuple[Groups, pa.Array]:
    if len(key) <= FEW_ROWS:
        encoded = key.dictionary_encode(null_encoding="encode")
        ids, distinct = to_numpy(encoded.indices, np.int32).astype(np.int64), encoded.dictionary
    else:
        numbering = Numbering(key.type)
        ids, distinct = numbering.numbers(key), numbering.values
    return Groups(ids, len(distinct)), distinct


def key_order(keys: Sequence[pa.ChunkedArray], length: int) -> Vector:
    """Return the row numbers in order of key, text by its bytes. Equal keys keep their order."""
    if not keys:
        return np.arange(length)
    # Intervals have no order, but their bytes bring equal ones together.
    columns = [
        key.view(pa.binary(key.type.byte_width)) if pa.types.is_interval(key.type) else key
        for key in map(comparable, keys)
    ]
    return Keys.of([pa.chunked_array([each]) for each in columns], [False] * len(keys)).order()


def group_starts(table: pa.Table, keys: Sequence[str]) -> Vector:
    """Return the row at which each group begins, in a table that is sorted by key."""
    starts = np.zeros(len(table), bool)
    starts[:1] = True
    for key in keys:
        if not starts.all():
            starts[1:] |= _changes(comparable(table[key]))
    return np.flatnonzero(starts)


def _changes(key: pa.Array) -> Vector:
    """Flag each value after the first that differs from the one before it."""
    kind = key.type
    # As bytes, NaN equals NaN. Arrow cannot compare intervals, or decimals of a negative scale.
    if pa.types.is_floating(kind) or pa.types.is_interval(kind) or pa.types.is_decimal(kind):
        key = key.view(pa.binary(kind.byte_width))
    if key.null_count == len(key):
        return np.zeros(len(key) - 1, bool)
    valid = present(key)
    changes: Vector = is_true(pc.not_equal(key[1:], key[:-1])) | (valid[1:] != valid[:-1])
    return changes
