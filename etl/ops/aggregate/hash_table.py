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

BLOCK = 512
"""So many keys go through each pass together, so that their cache misses overlap."""

NONE = -1
"""In place of the number of a key that the table lacks."""

_AHEAD = 24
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


class Block(NamedTuple):
    """Room to work: each key's head, tail and place, and which of the keys are long."""

    heads: Vector
    tails: Vector
    places: Vector
    long: Vector

    @classmethod
    def empty(cls) -> "Block":
        heads, tails, places = np.zeros((3, BLOCK + _AHEAD), np.uint64)
        return cls(heads, tails, places, np.empty(BLOCK, np.int64))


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
    block: Block,
) -> tuple[int, int]:
    """Fill in `numbers` from `row` on. Return the row that was reached, and the new `count`.

    New keys join the `count` that are `known`, and the work stops before they could pass `most`.
    If `most` is 0, they get `NONE`. `valid` is empty if no key is NULL.
    """
    while row < len(numbers):
        found = numbers[row : row + BLOCK]
        if 0 < most < count + len(found):
            break
        long_count = _prepare(table, keys, valid, row, len(found), block)
        for i in range(_AHEAD):
            _fetch_slot(table, block, i)
        for i in range(len(found)):
            _fetch_slot(table, block, i + _AHEAD)
            found[i], count = _settle(table, known, count, most, keys, row, block, i)
        # So far, long keys have been matched by their hashes alone.
        _fetch_known(known, found, block.long[:long_count])
        for i in block.long[:long_count]:
            while found[i] != NONE and not _same(known, found[i], keys, row + i):
                block.places[i] = _after(table, block.places[i])
                found[i], count = _settle(table, known, count, most, keys, row, block, i)
        row += len(found)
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


def _prepare(table: Table, keys: Keys, valid: Vector, row: int, size: int, block: Block) -> int:
    """Fill in a block, and count its long keys. A branch on each length would be mispredicted."""
    long_count = 0
    for i in range(size):
        start, length = _span(keys, row + i)
        head, tail = _short_form(keys.content, start, min(length, _SHORT))
        if len(valid) and not valid[row + i]:
            head, tail, length = np.uint64(0), _NULL_TAIL, 0
        block.heads[i], block.tails[i], block.places[i] = head, tail, _home(table, head, tail)
        block.long[np.uint64(long_count)] = i
        long_count += length > _SHORT
    for each in block.long[:long_count]:
        start, length = _span(keys, row + each)
        head = _long_hash(keys.content, start, length, table.seeds)
        block.heads[each], block.tails[each] = head, _LONG_TAIL
        block.places[each] = _home(table, head, _LONG_TAIL)
    return long_count


def _short_form(content: Vector, start: int, length: int) -> tuple[Any, Any]:
    head = tail = np.uint64(0)
    if start + 16 <= len(content):
        head, tail = load64(content, start), load64(content, start + 8)
    else:  # Whole words would reach past the end.
        for at in range(min(length, 8)):
            head |= load8(content, start + at) << np.uint64(8 * at)
        for at in range(length - 8):
            tail |= load8(content, start + 8 + at) << np.uint64(8 * at)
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


def _fetch_slot(table: Table, block: Block, i: int) -> None:
    prefetch(table.slots, block.places[np.uint64(i)] * np.uint64(16))


def _settle(
    table: Table, known: Keys, count: int, most: int, keys: Keys, row: int, block: Block, i: int
) -> tuple[Any, int]:
    """Go on to a slot like a key's, or take the first empty one. Return its number, and `count`."""
    at = np.uint64(i)
    head, tail, place = block.heads[at], block.tails[at], block.places[at]
    rest = table.slots[place, 1]
    while (table.slots[place, 0] ^ head | rest & _LOW_HALF ^ tail) and rest:
        place = _after(table, place)
        rest = table.slots[place, 1]
    block.places[at] = place
    if rest or not most:
        return np.int64(rest >> _HALF) - 1, count
    _append(known, count, keys, row + i)
    table.slots[place, 0], table.slots[place, 1] = head, tail | np.uint64(count + 1) << _HALF
    return count, count + 1


def _fetch_known(known: Keys, numbers: Vector, chosen: Vector) -> None:
    for each in chosen:
        prefetch(known.offsets, 0 if known.width else 8 * max(numbers[each], 0))
    for each in chosen:
        if numbers[each] != NONE:
            prefetch(known.content, _span(known, numbers[each])[0])


def _same(known: Keys, number: Any, keys: Keys, row: int) -> Any:
    (at, size), (start, length) = _span(known, number), _span(keys, row)
    return size == length and compare(known.content, at, keys.content, start, length) == 0


def _append(known: Keys, count: int, keys: Keys, row: int) -> None:
    start, length = _span(keys, row)
    to = count * known.width if known.width else known.offsets[count]
    copy(known.content, to, keys.content, start, length)
    if not known.width:
        known.offsets[count + 1] = to + length
