"""Spell integers, decimals and booleans, and write digits for the other kernels.

Every writer of digits takes the place at which to start, and returns the place after its last
byte. It stores whole words, and so may spoil up to `SLACK` bytes after that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import leading_zeros, load64, store64
from etl.values.arrays import Vector, from_offsets, present, to_flags, to_integers, to_numpy

SLACK = 64
POWERS = np.array([10**power for power in range(20)], np.uint64)
MINUS, POINT = b"-."

_MOST_SCALE = 23
_EIGHT_DIGITS = np.uint64(10**8)
_ZEROS = np.uint64(int.from_bytes(b"00000000"))
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))


def scratch(size: int) -> Vector:
    """Get bytes from Arrow's allocator, which reuses pages where NumPy's would map new ones."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def spelt(
    array: pa.Array, widest: int, spell: Callable[..., int], *arguments: Any
) -> pa.Array | None:
    """Run a kernel that takes `text` and `offsets` first, and returns how many values it spelt.

    Return None if it declined one.
    """
    if (size := len(array) * widest + SLACK) >= 1 << 31:
        return None
    text, offsets = scratch(size), np.zeros(len(array) + 1, np.int32)
    if spell(text, offsets, *arguments) < len(array):
        return None
    valid = present(array) if array.null_count else None
    return from_offsets(pa.string(), offsets, text[: offsets[-1]], valid)


def spell_integers(array: pa.Array) -> pa.Array | None:
    """Decline those beyond int64."""
    words = to_integers(array).astype(np.int64, copy=False)
    if array.type == pa.uint64() and (words < 0).any():
        return None
    return spelt(array, 20, _spell_scaled, words.reshape(-1, 1), 0)


def spell_decimals(array: pa.Array) -> pa.Array | None:
    """Decline those whose digits are beyond int64, and unusual scales."""
    size, scale = array.type.byte_width, array.type.scale
    if not 0 <= scale <= _MOST_SCALE:
        return None
    words = to_numpy(array, f"i{min(size, 8)}").astype(np.int64, copy=False)
    return spelt(array, _MOST_SCALE + 3, _spell_scaled, words.reshape(-1, max(size // 8, 1)), scale)


def spell_booleans(array: pa.Array) -> pa.Array | None:
    return spelt(array, 5, _spell_flags, to_flags(array).view(np.uint8))


@kernel
def _spell_scaled(text: Vector, offsets: Vector, words: Vector, scale: int) -> int:
    """Each row of `words` is one integer, with its lowest 64 bits first."""
    at = 0
    for row in range(len(words)):
        value = words[row, 0]
        for higher in range(1, words.shape[1]):
            if words[row, higher] != value >> 63:
                return row
        text[at] = MINUS
        # Unsigned, because the lowest int64 has no positive twin.
        magnitude = np.uint64(0) - np.uint64(value) if value < 0 else np.uint64(value)
        at = put_scaled(text, at + (value < 0), magnitude, scale)
        offsets[row + 1] = at
    return len(words)


@kernel
def _spell_flags(text: Vector, offsets: Vector, flags: Vector) -> int:
    at = 0
    for row in range(len(flags)):
        store64(text, at, _TRUE if flags[row] else _FALSE)
        at += 4 if flags[row] else 5
        offsets[row + 1] = at
    return len(flags)


def put_scaled(text: Vector, at: int, number: np.uint64, scale: int) -> int:
    """Write a number with a point before its last `scale` digits, of which there are up to 23."""
    end = put_digits(text, at, number, max(count_digits(number), scale + 1))
    if scale == 0:
        return end
    point = end - scale
    first, second, third = load64(text, point), load64(text, point + 8), load64(text, point + 16)
    text[point] = POINT
    store64(text, point + 1, first)
    store64(text, point + 9, second)
    store64(text, point + 17, third)
    return end + 1


def count_digits(number: np.uint64) -> int:
    """Count none for 0."""
    about = (64 - leading_zeros(number)) * 1233 >> 12  # The bits, times log10(2)
    return int(about + (number >= POWERS[about]))


def put_digits(text: Vector, at: int, number: np.uint64, width: int) -> int:
    """Write a number with zeros before it, in a `width` of 1 to 24 that has room for it."""
    end = at + width
    if width > 16:
        high = number // (_EIGHT_DIGITS * _EIGHT_DIGITS)
        number -= high * _EIGHT_DIGITS * _EIGHT_DIGITS
        store64(text, at, eight_digits(high) >> np.uint64(8 * (24 - width)))
        at, width = end - 16, 16
    if width > 8:
        high = number // _EIGHT_DIGITS
        number -= high * _EIGHT_DIGITS
        store64(text, at, eight_digits(high) >> np.uint64(8 * (16 - width)))
        at, width = end - 8, 8
    store64(text, at, eight_digits(number) >> np.uint64(8 * (8 - width)))
    return end


def eight_digits(number: np.uint64) -> np.uint64:
    """Return the characters of a number below 10**8, the first in the lowest byte.

    The number is cut into two parts in one word, those into four and those into eight. A product
    and a shift divide all the parts at once.
    """
    high = number // np.uint64(10_000)
    fours = high | (number - high * np.uint64(10_000)) << np.uint64(32)
    high = (fours * np.uint64(10_486) >> np.uint64(20)) & np.uint64(0x0000007F_0000007F)
    twos = high | (fours - high * np.uint64(100)) << np.uint64(16)
    high = (twos * np.uint64(103) >> np.uint64(10)) & np.uint64(0x000F_000F_000F_000F)
    return high | (twos - high * np.uint64(10)) << np.uint64(8) | _ZEROS
