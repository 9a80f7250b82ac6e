"""The kernel that walks through Avro records, and puts each value in its column's buffers.

A schema is a list of steps, which runs once for each record. Each step has three buffers in one
arena. What does not fit a buffer is counted and not stored. So a walk without room measures the
buffers, and a column that nobody wants costs no memory.
"""

import numpy as np

from etl.kernels import kernel
from etl.kernels.instructions import copy, load8, load64, store8, store32, store64, trailing_zeros
from etl.values.arrays import Vector

# What a step does.
NUMBER, BYTES, RAW, DECIMAL, ENTER, FIRST_ITEM, NEXT_ITEM, BRANCH, JUMP = range(9)

# A step's fields. NULL_BYTE is the union's branch that means NULL, as stored, or -1. WIDTH is that
# of a value in Arrow, and SIZE that of a fixed decimal in Avro or the number of a union's
# branches. TARGET is the step that follows a NULL, an array's last item or a JUMP.
ACTION, NULL_BYTE, WIDTH, SIZE, TARGET, ITEMS_LEFT, ITEMS = range(7)
# For each buffer, where the next value goes. The field after it is where the buffer ends.
FLAGS, VALUES, CONTENT = BUFFERS = 7, 9, 11
FIELDS = 13

SLACK = 64
"""The bytes that must follow the data, and each buffer. Short values are copied with some more."""

_SHORT = 32
_INT_MAX = 2**31 - 1
_HIGH_BITS = np.uint64(0x8080808080808080)
_BY_1, _BY_2, _BY_4 = np.uint64(1), np.uint64(2), np.uint64(4)


@kernel
def walk(data: Vector, ends: Vector, counts: Vector, steps: Vector, arena: Vector) -> int:
    """Decode blocks that lie end to end. Return how many came before the first damaged one."""
    at = 0
    for block in range(len(ends)):
        end = ends[block]
        for _ in range(counts[block]):
            at = _record(data, at, end, steps, arena)
            if at > end:
                return block
        if at != end:
            return block
    return len(ends)


def _record(data: Vector, at: int, end: int, steps: Vector, arena: Vector) -> int:
    """Return where a record ends, which for a damaged one is past `end`."""
    number = 0
    while number < len(steps) and at <= end:
        step = steps[number]
        action, width, present = step[ACTION], step[WIDTH], True
        number += 1
        if step[NULL_BYTE] >= 0:
            branch = np.int64(load8(data, at))
            if branch & ~2:
                return end + 1
            at, present = at + 1, branch != step[NULL_BYTE]
            to = _reserve(step, FLAGS, 1)
            if to >= 0:
                store8(arena, to, np.int64(present))
        value = 0
        if action == NUMBER:
            if present:
                value, at = _long(data, at, end)
            if width == 4 and not -_INT_MAX - 1 <= value <= _INT_MAX:
                return end + 1
            _put(step, arena, value)
        elif action == BYTES:
            if present:
                value, at = _long(data, at, end)
            if not 0 <= value <= end - at:
                return end + 1
            _copy(step, CONTENT, arena, data, at, value)
            at, step[ITEMS] = at + value, step[ITEMS] + value
            _put(step, arena, step[ITEMS])
        elif action == RAW:
            if not present:
                _reserve(step, VALUES, width)
            elif width > end - at:
                return end + 1
            else:
                _copy(step, VALUES, arena, data, at, width)
                at += width
        elif action == DECIMAL:
            if present and step[SIZE] < 0:
                value, at = _long(data, at, end)
            elif present:
                value = step[SIZE]
            if not 0 <= value <= end - at or not _decimal(step, arena, data, at, value):
                return end + 1
            at += value
        elif action == BRANCH:  # A JUMP follows for each branch.
            value, at = _long(data, at, end)
            if not 0 <= value < step[SIZE]:
                return end + 1
            _put(step, arena, value)
            number += value
        elif action == JUMP or (action == ENTER and not present):
            number = step[TARGET]
        elif action != ENTER:
            first = number - 1 if action == FIRST_ITEM else step[TARGET]
            array = steps[first]
            if present and not array[ITEMS_LEFT]:
                at = _next_items(array, data, at, end)
            if array[ITEMS_LEFT]:
                array[ITEMS_LEFT] -= 1
                number = first + 1
            else:
                _put(array, arena, array[ITEMS])
                number = array[TARGET]
    return at


def _next_items(array: Vector, data: Vector, at: int, end: int) -> int:
    """Read the count of an array's next items. After a negative one comes their size in bytes."""
    count, at = _long(data, at, end)
    if count < 0:
        count = -count
        _, at = _long(data, at, end)
    if not 0 <= count <= _INT_MAX - array[ITEMS]:
        return end + 1
    array[ITEMS_LEFT] = count
    array[ITEMS] += count
    return at


def _long(data: Vector, at: int, end: int) -> tuple[int, int]:
    """Read a zigzag varint. Return it and the place after it, which is past `end` if it is bad."""
    word = load64(data, at)
    last_bytes = ~word & _HIGH_BITS
    if not word & np.uint64(0x80):
        bits, length = word & np.uint64(0x7F), 1
    elif last_bytes:
        bits = _packed(word & (last_bytes ^ (last_bytes - np.uint64(1))))
        length = (trailing_zeros(last_bytes) >> 3) + 1
    else:
        ninth, tenth = load8(data, at + 8), load8(data, at + 9)
        bits, length = _packed(word) | (ninth & np.uint64(0x7F)) << np.uint64(56), 9
        if ninth & np.uint64(0x80):
            if tenth > np.uint64(1):
                return 0, end + 1
            bits, length = bits | tenth << np.uint64(63), 10
    value = np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))
    return value, at + length  # type: ignore[return-value]


def _packed(word: np.uint64) -> np.uint64:
    """Put the low seven bits of each byte side by side."""
    word = word & np.uint64(0x007F007F007F007F) | (word & np.uint64(0x7F007F007F007F00)) >> _BY_1
    word = word & np.uint64(0x00003FFF00003FFF) | (word & np.uint64(0x3FFF00003FFF0000)) >> _BY_2
    return word & np.uint64(0x000000000FFFFFFF) | (word & np.uint64(0x0FFFFFFF00000000)) >> _BY_4


def _reserve(step: Vector, buffer: int, length: int) -> int:
    """Count bytes into a buffer. Return their place in the arena, or -1 if they do not fit."""
    to: int = step[buffer]
    step[buffer] = to + length
    return to if to + length <= step[buffer + 1] else -1


def _put(step: Vector, arena: Vector, value: int) -> None:
    to = _reserve(step, VALUES, step[WIDTH])
    if to >= 0:
        if step[WIDTH] == 4:
            store32(arena, to, value)
        else:
            store64(arena, to, value)


def _copy(step: Vector, buffer: int, arena: Vector, data: Vector, at: int, length: int) -> None:
    to = _reserve(step, buffer, length)
    if to >= 0:
        if length <= _SHORT:
            copy(arena, to, data, at, _SHORT)
        else:
            copy(arena, to, data, at, length)


def _decimal(step: Vector, arena: Vector, data: Vector, at: int, length: int) -> bool:
    """Store a big-endian integer as a little-endian one. Say whether it fits the width."""
    width = step[WIDTH]
    to = _reserve(step, VALUES, width)
    if to < 0:
        return True
    sign = -1 if length and data[at] > 127 else 0
    for word in range(0, width, 8):
        store64(arena, to + word, sign)
    for byte in range(length):
        value = data[at + length - 1 - byte]
        if byte < width:
            arena[to + byte] = value
        elif value != sign & 255 or (arena[to + width - 1] > 127) != (sign < 0):
            return False
    return True
