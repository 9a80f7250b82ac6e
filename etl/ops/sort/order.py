"""The order of rows by their keys, which become integers and bytes that libraries order alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.sort.packing import pack
from etl.ops.sort.prefixes import order_by_prefixes
from etl.values.arrays import Vector, is_bytes, present, to_arrow, to_integers, to_numpy, whole
from etl.values.spelling import plain
from etl.values.wrappers import unwrap

MANY_ROWS = 50_000
"""Arrow orders fewer rows in less time than it takes to load a kernel."""

_DIGITS_IN_A_WORD = 18
_SAMPLE_ROWS = 4096


def can_order(kind: pa.DataType) -> bool:
    """Whether the values of a type have an order. An interval's months have no fixed length."""
    kind = unwrap(kind)
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind))


@dataclass(frozen=True)
class Keys:
    """The sort keys of some rows, as columns of integers or bytes, each with its direction."""

    columns: tuple[pa.Array, ...]
    descending: tuple[bool, ...]

    @classmethod
    def of(cls, columns: Sequence[pa.ChunkedArray], descending: Sequence[bool]) -> "Keys":
        pairs = [
            (part, down)
            for column, down in zip(columns, descending, strict=True)
            for part in _parts(column)
        ]
        return cls(tuple(part for part, _ in pairs), tuple(down for _, down in pairs))

    @classmethod
    def concat(cls, several: Sequence["Keys"]) -> "Keys":
        columns = zip(*(each.columns for each in several), strict=True)
        return cls(tuple(map(pa.concat_arrays, columns)), several[0].descending)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def take(self, rows: Vector) -> "Keys":
        indices = to_arrow(rows)
        return Keys(tuple(column.take(indices) for column in self.columns), self.descending)

    def numbered(self, numbers: Vector) -> "Keys":
        """Add a last key, which decides between rows that are otherwise equal."""
        return Keys((*self.columns, to_arrow(numbers)), (*self.descending, False))

    def order(self) -> Vector:
        """Return the row numbers in order. Rows with equal keys stay as they are."""
        length = len(self)
        if length < 2:
            return np.arange(length)
        if is_bytes((first := _ranked(self.columns[0])).type):
            return self._compared()
        row_bits = length.bit_length()
        columns = chain([first], map(_ranked, self.columns[1:]))
        packed, settled = pack(columns, self.descending, 64 - row_bits)
        packed <<= row_bits
        packed |= np.arange(length, dtype=np.uint64)
        packed.sort()
        order = (packed & (1 << row_bits) - 1).view(np.int64)
        if settled < len(self.columns):  # The rows that tie in the packed bits are left to do.
            packed >>= row_bits
            ties = np.concatenate([[False], packed[1:] == packed[:-1], [False]])
            places = np.flatnonzero(ties[1:] | ties[:-1])
            rest = Keys(self.columns[settled:], self.descending[settled:]).take(order[places])
            tied = Keys((to_arrow(packed[places]), *rest.columns), (False, *rest.descending))
            order[places] = order[places][tied._compared()]
        return order

    def _compared(self) -> Vector:
        if len(self) < MANY_ROWS:
            return to_integers(pc.sort_indices(*self._named())).view(np.int64)
        return order_by_prefixes(self.columns, self.descending)

    def first(self, count: int) -> Vector:
        """Return the start of the `order`, without sorting the other rows if they are most."""
        if not 0 < count < len(self) // 16:
            return self.order()[:count]
        table, directions = self.numbered(np.arange(len(self)))._named()
        return to_integers(pc.select_k_unstable(table, count, directions)).view(np.int64)

    def _named(self) -> tuple[pa.Table, list[tuple[str, str]]]:
        names = [f"key{number}" for number in range(len(self.columns))]
        ways = ["descending" if down else "ascending" for down in self.descending]
        return pa.Table.from_arrays(self.columns, names), list(zip(names, ways, strict=True))


def _ranked(column: pa.Array) -> pa.Array:
    """Replace text that has few distinct values with their ranks, which can be packed."""
    if len(column) < max(MANY_ROWS, _SAMPLE_ROWS) or not is_bytes(column.type):
        return column
    sample = column.take(to_arrow(np.arange(_SAMPLE_ROWS) * len(column) // _SAMPLE_ROWS))
    if len(sample.unique()) > 0.8 * _SAMPLE_ROWS:
        return column
    encoded = column.dictionary_encode()
    ranks = Keys((encoded.dictionary,), (False,))._compared().argsort()
    return to_arrow(ranks).take(encoded.indices)


def _parts(column: pa.ChunkedArray) -> list[pa.Array]:
    """Turn a key into one or more columns that are in the same order, and NULL where it is."""
    array = whole(pa.chunked_array(map(_stored, column.chunks or [whole(column)])))
    kind = array.type
    if is_bytes(kind) or pa.types.is_integer(kind):
        return [array]
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return [array.cast(pa.int8())]
    if pa.types.is_floating(kind):
        words = [_float_order(to_numpy(array, f"f{kind.byte_width}"))]
    elif kind.byte_width <= 8:
        words = [to_numpy(array, f"i{kind.byte_width}")]
    else:  # A decimal is a signed integer of several words, with the lowest first.
        count = 1 if kind.precision <= _DIGITS_IN_A_WORD else kind.byte_width // 8
        top, *rest = to_numpy(array, np.uint64).reshape(-1, kind.byte_width // 8).T[:count][::-1]
        words = [top.view(np.int64), *rest]
    valid = present(array) if array.null_count else None
    return [to_arrow(each, valid) for each in words]


def _stored(chunk: pa.Array) -> pa.Array:
    """Take off encodings. Text becomes bytes, in a type that any number of chunks fit in."""
    chunk = plain(chunk)
    if isinstance(chunk, pa.ExtensionArray):
        chunk = chunk.storage
    has_bytes = is_bytes(chunk.type) or pa.types.is_fixed_size_binary(chunk.type)
    if has_bytes and not pa.types.is_decimal(chunk.type):
        return chunk.cast(pa.large_binary())
    return chunk


def _float_order(floats: Vector) -> Vector:
    """Map floats to integers. Both zeros are one value, and so are all NaNs, above infinity."""
    bits = floats.view(f"i{floats.itemsize}")
    highest = np.iinfo(bits.dtype).max
    return np.where(np.isnan(floats), highest, np.where(bits < 0, -(bits & highest), bits))
