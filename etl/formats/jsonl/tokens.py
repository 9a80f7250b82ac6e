"""Functions for kernels that check one token of JSON, and find its end.

The line must end in a zero byte, which stops each of them, and `PADDING` bytes must follow that.
"""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, no-any-return, return-value"

import numpy as np

from etl.kernels.instructions import (
    bytes_below,
    bytes_equal,
    copy,
    load32,
    load64,
    store8,
    trailing_zeros,
)
from etl.values.plain import Bytes, byte_at

INVALID = -1
QUOTE, _BACKSLASH, _SPACE, _TAB, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b'"\\ \t-+.09eu'
_NULL, _TRUE, _FALSE, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)
_ESCAPED = np.zeros(256, np.int64)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX = np.full(256, INVALID)
HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


def after_spaces(text: Bytes, at: int) -> int:
    while byte_at(text, at) == _SPACE or byte_at(text, at) == _TAB:
        at += 1
    return at


def is_null(text: Bytes, at: int) -> bool:
    return np.int64(load32(text, at)) == _NULL


def bare_end(text: Bytes, at: int) -> int:
    """Find the end of a number, true or false. Python's NaN and Infinity count as numbers."""
    word = np.int64(load64(text, at))
    is_false = word & 0xFFFFFFFFFF == _FALSE
    if is_false | (word & 0xFFFFFFFF == _TRUE):
        return at + 4 + is_false
    if word & 0xFFFFFF == _NAN:
        return at + 3
    at += byte_at(text, at) == _MINUS
    if np.int64(load64(text, at)) == _INFINITY:
        return at + 8
    end = _digits_end(text, at)
    if end > at + 1 and byte_at(text, at) == _ZERO:
        return INVALID
    if end > at and byte_at(text, end) == _POINT:
        at = end + 1
        end = _digits_end(text, at)
    if end > at and byte_at(text, end) | 0x20 == _E:
        at = end + 1 + (byte_at(text, end + 1) == _MINUS or byte_at(text, end + 1) == _PLUS)
        end = _digits_end(text, at)
    return end if end > at else INVALID


def string(text: Bytes, at: int) -> tuple[int, int, int]:
    """Read a string from after its quote. Return its start, its length and the token's end.

    One that has escapes is written out at the same place in the second half of `text`.
    """
    start = at
    to = first = at + len(text) // 2
    while True:
        special = bytes_equal(text, at, QUOTE) | bytes_equal(text, at, _BACKSLASH)
        run = trailing_zeros(special | bytes_below(text, at, _SPACE))
        closed = byte_at(text, at + run) == QUOTE
        if closed and at == start:
            return start, run, at + run + 1
        copy(text, to, text, at, 64)
        at, to = at + run, to + run
        if closed:
            return first, to - first, at + 1
        while byte_at(text, at) == _BACKSLASH:
            character, at = _escape(text, at)
            if character < 0:
                return 0, 0, INVALID
            to = put_utf8(text, to, character)
        if byte_at(text, at) < _SPACE:
            return 0, 0, INVALID


def _digits_end(text: Bytes, at: int) -> int:
    while True:
        run = trailing_zeros(bytes_below(text, at, _ZERO) | ~bytes_below(text, at, _NINE + 1))
        at += run
        if run < 64:
            return at


def _escape(text: Bytes, at: int) -> tuple[int, int]:
    """Return the character that a backslash begins, or a negative number, and the escape's end."""
    character = _ESCAPED[byte_at(text, at + 1)]
    if character:
        return character, at + 2
    high = _code_unit(text, at)
    if not 0xD800 <= high < 0xE000:
        return high, at + 6
    low = _code_unit(text, at + 6)
    if high < 0xDC00 <= low < 0xE000:
        return 0x10000 + (high - 0xD800 << 10) + low - 0xDC00, at + 12
    return INVALID, at


def _code_unit(text: Bytes, at: int) -> int:
    r"""Read \u00e9. Anything else gives a negative number."""
    unit = 0 if byte_at(text, at) == _BACKSLASH and byte_at(text, at + 1) == _U else INVALID
    for place in range(at + 2, at + 6):
        unit = unit << 4 | HEX[byte_at(text, place)]
    return unit


def put_utf8(text: Bytes, to: int, character: int) -> int:
    """Write a character, and return where the next goes."""
    more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)
    store8(text, to, (0xFF80 >> more if more else 0) | character >> 6 * more)
    for place in range(1, more + 1):
        store8(text, to + place, 0x80 | character >> 6 * (more - place) & 0x3F)
    return to + more + 1
