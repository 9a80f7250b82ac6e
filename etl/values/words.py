"""Cut text into words. Arrow's own splitting is several times slower, and keeps the empty ones."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.kernels import kernel
from etl.kernels.instructions import bytes_equal, copy, count_ones, load64, trailing_zeros
from etl.values.arrays import Vector, from_offsets, offsets_and_bytes
from etl.values.strings import fill

_NOT_IN_TEXT = b"\xff"  # UTF-8 has no such byte, so it can stand for a separator of several.
_SHORT = 16
_ONE = np.uint64(1)


def split(texts: pa.Array, separators: str, *, with_rows: bool) -> tuple[pa.Array, Vector]:
    """Return the words of `string` or `large_string` values and, if asked, the row of each."""
    kind, texts = texts.type, fill(texts, "")
    marks = bytes(ord(each) for each in separators if each.isascii())
    if wide := [each.encode() for each in separators if not each.isascii()]:
        marks, texts = marks + _NOT_IN_TEXT, texts.cast(pa.large_binary())
        for each in wide:
            texts = pc.replace_substring(texts, each, _NOT_IN_TEXT)
    bounds, content = offsets_and_bytes(texts)
    # Both have a bit for each byte, and `stops` has room to be read a whole word from any.
    starts, stops = np.zeros((2, len(content) // 64 + 2), np.uint64)
    count = _mark(content, bounds, np.frombuffer(marks, np.uint8), starts, stops, _last(content))
    words, offsets = np.empty(len(content) + _SHORT, np.uint8), np.empty(count + 1, bounds.dtype)
    places = np.empty(count * with_rows, np.int64)
    _gather(content, starts, stops, words, offsets, places)
    if with_rows:
        places = np.repeat(np.arange(len(texts)), np.diff(places.searchsorted(bounds)))
    return from_offsets(kind, offsets, words[: offsets[-1]]), places


def _last(content: Vector) -> Vector:
    """Copy the bytes that fill no whole block of 64, so that they can be read as one."""
    block, rest = np.zeros(64, np.uint8), len(content) % 64
    block[:rest] = content[len(content) - rest :]
    return block


@kernel
def _mark(
    content: Vector, bounds: Vector, marks: Vector, starts: Vector, stops: Vector, last: Vector
) -> int:
    """Flag the bytes at which a word starts, and those at which one stops. Count the words."""
    for bound in bounds:  # Values follow each other without a separator.
        stops[np.uint64(bound >> 6)] |= _ONE << np.uint64(bound & 63)
    count, after_gap, whole_blocks = 0, _ONE, len(content) // 64
    for block in range(whole_blocks + 1):
        if block < whole_blocks:
            gaps = _gaps(content, 64 * block, marks)
        else:
            gaps = _gaps(last, 0, marks) | ~np.uint64(0) << np.uint64(len(content) % 64)
        starts[block] = ~gaps & (gaps << _ONE | after_gap | stops[block])
        stops[block] |= gaps
        count += count_ones(starts[block])
        after_gap = gaps >> np.uint64(63)
    return count


def _gaps(content: Vector, at: int, marks: Vector) -> Any:
    gaps = np.uint64(0)
    for mark in marks:
        gaps |= bytes_equal(content, at, mark)
    return gaps


@kernel
def _gather(
    content: Vector, starts: Vector, stops: Vector, words: Vector, offsets: Vector, places: Vector
) -> None:
    """Copy the words end to end. Note where each was, if there is room for that in `places`."""
    offsets[0] = size = count = 0
    for block in range(len(starts)):
        bits = starts[block]
        while bits:
            start = 64 * block + trailing_zeros(bits)
            bits &= bits - _ONE
            length = _next_stop(stops, start + 1) - start
            # A copy of a constant length needs no loop, and the next word overwrites the excess.
            has_room = start + _SHORT <= len(content)
            if has_room:
                copy(words, size, content, start, _SHORT)
            if length > _SHORT * has_room:
                copy(words, size, content, start, length)
            if len(places):
                places[np.uint64(count)] = start
            size, count = size + length, count + 1
            offsets[np.uint64(count)] = size


def _next_stop(stops: Vector, at: int) -> Any:
    """There always is one, since the end of the text is flagged."""
    while True:
        bits = load64(stops, at >> 3) >> np.uint64(at & 7)
        if bits:
            return at + trailing_zeros(bits)
        at += 56
