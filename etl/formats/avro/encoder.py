"""Encode Arrow arrays as Avro, a column at a time. Every value is in a union after "null"."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.kernels import kernel
from etl.kernels.instructions import copy
from etl.values.arrays import (
    Vector,
    from_offsets,
    list_offsets,
    offsets_and_bytes,
    present,
    to_flags,
    to_numpy,
)
from etl.values.spelling import entries

_NONE = np.empty(0, np.int64)
_NO_BYTES = np.empty(0, np.uint8)
_AROUND = 12  # A branch, the longest varint, and the end of an array.
_NOTHING_BETWEEN = from_offsets(pa.large_binary(), np.zeros(2), b"")[0]


def encode_records(columns: Sequence[pa.Array]) -> tuple[Vector, Vector]:
    """Return the offsets and the bytes of the records that have these fields."""
    return _side_by_side([_encode(column) for column in columns])


def _side_by_side(encoded: Sequence[pa.Array]) -> tuple[Vector, Vector]:
    return offsets_and_bytes(pc.binary_join_element_wise(*encoded, _NOTHING_BETWEEN))


def _encode(array: pa.Array, *, optional: bool = True) -> pa.Array:
    """Return each value's bytes."""
    kind, rows = array.type, len(array)
    if pa.types.is_null(kind):  # It is in no union, and takes no bytes.
        return from_offsets(pa.large_binary(), np.zeros(rows + 1), b"")
    numbers, offsets, content = _parts(array)
    is_array = pa.types.is_list(kind) or pa.types.is_map(kind)
    room = np.frombuffer(pa.allocate_buffer(_AROUND * rows + len(content)), np.uint8)
    ends = np.zeros(rows + 1, np.int64)
    numbers, offsets = (np.ascontiguousarray(each, np.int64) for each in (numbers, offsets))
    valid = present(array).view(np.uint8)
    _lay_out(valid, int(optional), numbers, offsets, content, int(is_array), room, ends)
    return from_offsets(pa.large_binary(), ends, room)


def _parts(array: pa.Array) -> tuple[Vector, Vector, Vector]:
    """Return the number that starts each value, and the offsets and bytes of what follows it."""
    kind = array.type
    if pa.types.is_struct(kind):
        if not kind.num_fields:
            return _NONE, _NONE, _NO_BYTES
        return _NONE, *encode_records(array.flatten())
    if pa.types.is_map(kind):
        array = entries(array)
        keys, values = array.flatten().flatten()
        offsets, content = _side_by_side([_encode(keys, optional=False), _encode(values)])
        return np.diff(bounds := list_offsets(array)), offsets[bounds], content
    if pa.types.is_list(kind):
        offsets, content = offsets_and_bytes(_encode(array.flatten()))
        return np.diff(bounds := list_offsets(array)), offsets[bounds], content
    if kind in (pa.string(), pa.binary()):
        offsets, content = offsets_and_bytes(array)
        return np.diff(offsets), offsets, content
    if pa.types.is_decimal(kind):
        digits = _big_endian(array)
        return np.full(len(array), digits.shape[1]), *_rows_of(digits)
    if pa.types.is_boolean(kind):
        return _NONE, *_rows_of(to_flags(array).view(np.uint8).reshape(-1, 1))
    if pa.types.is_floating(kind):
        return _NONE, *_rows_of(to_numpy(array, np.uint8).reshape(-1, kind.byte_width))
    return to_numpy(array, f"i{kind.byte_width}"), _NONE, _NO_BYTES


def _rows_of(matrix: Vector) -> tuple[Vector, Vector]:
    return np.arange(len(matrix) + 1) * matrix.shape[1], np.ascontiguousarray(matrix).ravel()


def _big_endian(decimals: pa.Array) -> Vector:
    """Return the bytes of each decimal, as many as the largest of them needs."""
    words = to_numpy(decimals, np.int64).reshape(-1, decimals.type.byte_width // 8)
    signs, valid, width = words[:, -1] >> 63, present(decimals), 1
    for word in range(words.shape[1]):
        if highest := int(((words[:, word] ^ signs).view(np.uint64) * valid).max(initial=0)):
            width = 8 * word + highest.bit_length() // 8 + 1
    return words.view(np.uint8)[:, width - 1 :: -1]


@kernel
def _lay_out(
    valid: Vector,
    optional: int,
    numbers: Vector,
    offsets: Vector,
    content: Vector,
    is_array: int,
    room: Vector,
    ends: Vector,
) -> None:
    """Write each value's branch, number and content. `numbers` or `offsets` may be empty."""
    to = 0
    for row in range(len(valid)):
        room[to] = 2 * valid[row]
        to += optional
        if valid[row] and len(numbers):
            bits = np.uint64((numbers[row] << 1) ^ (numbers[row] >> 63))
            while bits > np.uint64(0x7F):
                room[to] = bits | np.uint64(0x80)
                to, bits = to + 1, bits >> np.uint64(7)
            room[to] = bits
            to += 1
        if valid[row] and len(offsets):
            length = offsets[row + 1] - offsets[row]
            copy(room, to, content, offsets[row], length)
            to += length
            if is_array and numbers[row]:
                room[to] = 0
                to += 1
        ends[row + 1] = to
