"""The keys of a join, compared by value whichever types hold them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.hashing import buckets, mix
from etl.ops.aggregate.keys import comparable, plain_type
from etl.ops.partitioner import Partitioner, Place
from etl.values.arrays import Vector, is_bytes, present, whole
from etl.values.casting import cast_or_null
from etl.values.spelling import is_binary, is_moment, is_number, is_text
from etl.values.wrappers import unwrap

_FAMILIES = (is_number, is_text, is_binary, is_moment, pa.types.is_time, pa.types.is_duration)


def key_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return the type in which two columns are compared, or None if they cannot be.

    It need not hold every value of both. One that it cannot hold has no equal in the other column.
    """
    pair = [plain_type(unwrap(each)) for each in (one, other)]
    if any(map(pa.types.is_nested, pair)):
        return None
    if pa.null() in pair:
        return pa.null()
    if pair[0] != pair[1] and not any(all(map(test, pair)) for test in _FAMILIES):
        return None
    if len({getattr(each, "tz", None) is None for each in pair}) > 1:
        return None  # An instant and a clock's reading are equal only in some zone.
    if any(map(pa.types.is_floating, pair)):
        return pa.float64()
    return pair[1] if pa.types.is_integer(pair[1]) else pair[0]


def key_arrays(columns: Sequence[pa.ChunkedArray], types: Sequence[pa.DataType]) -> list[pa.Array]:
    """Return keys as integers or bytes, which are equal exactly where the values are."""
    return [_key_array(whole(column), kind) for column, kind in zip(columns, types, strict=True)]


def _key_array(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(kind):
        return pa.nulls(len(values), pa.int64())
    key = comparable(cast_or_null(values, kind))
    if is_bytes(key.type):
        return key
    if pa.types.is_boolean(key.type):
        return key.cast(pa.int8())
    width = key.type.byte_width
    if width in (1, 2, 4, 8):
        return key.view(pa.from_numpy_dtype(np.dtype(f"i{width}")))
    return key.view(pa.binary(width))


@dataclass(frozen=True)
class KeyHashes(Partitioner):
    """Hashes keys in the `types` in which they are compared.

    A key with a NULL matches nothing, so such rows may go anywhere. They go by their task and not
    by their position, which may be another if a lost worker's task runs again.
    """

    types: Sequence[pa.DataType] = ()

    def reducers(self, keys: Sequence[pa.ChunkedArray], place: Place) -> Vector:
        arrays = key_arrays(keys, self.types)
        # The hash of one text key is Hadoop's, which spreads evenly only once it is mixed.
        hashes = mix(buckets(arrays, 2**31).view(np.uint64))
        numbers = ((hashes >> 32) * self.count >> 32).view(np.int64)
        anywhere = int(mix(np.array([place.task], np.uint64))[0]) % self.count
        for key in arrays:
            if key.null_count:
                numbers = np.where(present(key), numbers, anywhere)
        return numbers
