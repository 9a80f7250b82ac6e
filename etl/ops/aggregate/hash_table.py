"""The kernels behind `Numbering`: a hash table with linear probing, whose keys are runs of bytes.

A slot is two words. The first, its head, is the first 8 bytes of a short key or the hash of a long
one. The low half of the second, its tail, is 3 more bytes and a mark of the length. The high half
is the key's number plus one, so an empty slot is 0. A short key thus needs no look at its bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from etl.kernels import kernel
from etl.kernels.instructions import compare, copy, load8, load64, multiply_high, prefetch
from etl.values.arrays import Vector

BLOCK = 256
"""Slots are fetched for so many keys at a time, so that their cache misses overlap."""

NONE = -1
"""In place of the number of a key that the table lacks."""

_SHORT = 11
_LONG_TAIL = np.uint64((_SHORT + 1) << 24)
_NULL_TAIL = np.uint64((_SHORT + 2) << 24)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)
_ODD = np.uint64(0x9E3779B97F4A7C15)
# For each short length, the bits of the head and of the tail that a key fills.
_HEAD_BITS = np.array([256 ** min(size, 8) - 1 for size in range(_SHORT + 1)], np.uint64)
_TAIL_BITS = np.array([256 ** max(size - 8, 0) - 1 for size in range(_SHORT + 1)], np.uint64)


class Keys(NamedTuple):
    """Values end to end: each of `width` bytes, or if that is 0 between `offsets`."""

    content: Vector
    offsets: Vector
    width: int


class Table(NamedTuple):
    """The `slots`, 2 ** `bits` of them, and the two random words that decide a key's place."""

    slots: Vector
    bits: int
    seeds: Vector


@kernel
def number_keys(
    table: Table,
    known: Keys,
    count: int,
    most: int,
    keys: Keys,
    valid: Vector,
    row: int,
    numbers: Vector,
    wanted: Vector,
) -> tuple[int, int]:
    """Fill in `numbers` from `row` on. Return the row that was reached, and the new `count`.

    New keys join the `count` that are `known`, and the work stops before they could pass `most`.
    If `most` is 0, they get `NONE`. `valid` is empty if no key is NULL. `wanted` is room to work.
    """
    while row < len(numbers):
        size = min(BLOCK, len(numbers) - row)
        if 0 < most < count + size:
            break
        for i in range(size):
            head, tail = np.uint64(0), _NULL_TAIL
            if not len(valid) or valid[np.uint64(row + i)]:
                head, tail = _summary(keys, row + i, table.seeds)
            place = _home(table, head, tail)
            prefetch(table.slots, place * np.uint64(16))
            wanted[i, 0], wanted[i, 1], wanted[i, 2] = head, tail, place
        for i in range(size):
            head, tail = wanted[i, 0], wanted[i, 1]
            place, number = _probe(table, known, keys, row + i, head, tail, wanted[i, 2])
            if number == NONE and most:
                _append(known, count, keys, row + i)
                number, count = count, count + 1
                table.slots[place, 0] = head
                table.slots[place, 1] = tail | np.uint64(count) << _HALF
            numbers[np.uint64(row + i)] = number
        row += size
    return row, count


@kernel
def move_slots(slots: Vector, table: Table) -> None:
    """Fill a larger table. A place is the top of a hash, so both are passed through in order."""
    for old in range(len(slots)):
        head, rest = slots[old, 0], slots[old, 1]
        if rest:
            place = _home(table, head, rest & _LOW_HALF)
            while table.slots[place, 1]:
                place = _after(table, place)
            table.slots[place, 0], table.slots[place, 1] = head, rest


def _span(keys: Keys, row: int) -> tuple[Any, Any]:
    """Return where a key starts, and its length."""
    if keys.width:
        return row * keys.width, keys.width
    start = np.int64(keys.offsets[np.uint64(row)])
    return start, keys.offsets[np.uint64(row + 1)] - start


def _summary(keys: Keys, row: int, seeds: Vector) -> tuple[Any, Any]:
    """Return the head and the tail of a key's slot."""
    start, length = _span(keys, row)
    if length > _SHORT:
        return _long_hash(keys.content, start, length, seeds), _LONG_TAIL
    head = tail = np.uint64(0)
    if start + 16 <= len(keys.content):
        head, tail = load64(keys.content, start), load64(keys.content, start + 8)
    else:  # Whole words would reach past the end.
        for at in range(min(length, 8)):
            head |= load8(keys.content, start + at) << np.uint64(8 * at)
        for at in range(length - 8):
            tail |= load8(keys.content, start + 8 + at) << np.uint64(8 * at)
    size = np.uint64(length)
    return head & _HEAD_BITS[size], tail & _TAIL_BITS[size] | size << np.uint64(24)


def _long_hash(content: Vector, start: int, length: int, seeds: Vector) -> Any:
    """Take 16 bytes at a time. The last of them may overlap those before, or each other."""
    state, at, end = seeds[1] + np.uint64(length) * seeds[0], start, start + length
    while at + 16 < end:
        state = _fold(load64(content, at) ^ seeds[0], load64(content, at + 8) ^ state)
        at += 16
    return _fold(load64(content, max(start, end - 16)) ^ seeds[0], load64(content, end - 8) ^ state)


def _fold(left: Any, right: Any) -> Any:
    return multiply_high(left, right) ^ left * right


def _home(table: Table, head: Any, tail: Any) -> Any:
    """Return the first place that a key may have."""
    return _fold(head ^ table.seeds[0], tail ^ table.seeds[1]) * _ODD >> np.uint64(64 - table.bits)


def _after(table: Table, place: Any) -> Any:
    return (place + np.uint64(1)) & np.uint64(len(table.slots) - 1)


def _probe(
    table: Table, known: Keys, keys: Keys, row: int, head: Any, tail: Any, place: Any
) -> tuple[Any, Any]:
    """Return a key's place and number, or the empty place that it would take and `NONE`."""
    while True:
        rest = table.slots[place, 1]
        number = np.int64(rest >> _HALF) - 1
        alike = table.slots[place, 0] == head and rest & _LOW_HALF == tail
        if (alike and (tail != _LONG_TAIL or _same(known, number, keys, row))) or not rest:
            return place, number
        place = _after(table, place)


def _same(known: Keys, number: Any, keys: Keys, row: int) -> Any:
    (at, size), (start, length) = _span(known, number), _span(keys, row)
    return size == length and compare(known.content, at, keys.content, start, length) == 0


def _append(known: Keys, count: int, keys: Keys, row: int) -> None:
    start, length = _span(keys, row)
    to = count * known.width if known.width else known.offsets[count]
    copy(known.content, to, keys.content, start, length)
    if not known.width:
        known.offsets[count + 1] = to + length
