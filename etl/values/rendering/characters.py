"""Find and replace the few characters that mean something in a format."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import (
    bytes_below,
    bytes_equal,
    compare,
    copy,
    store64,
    trailing_zeros,
)
from etl.values.arrays import Vector, from_offsets, offsets_and_bytes, present, to_arrow
from etl.values.rendering.digits import scratch
from etl.values.strings import texts

_BLOCK = 64
_CHARACTER, _SIZE, _REPLACEMENT, _NEW_SIZE = range(4)


class _Wanted(NamedTuple):
    """Characters to look for. Each starts with one of `firsts`, or with a byte under `below`."""

    firsts: Vector
    below: int
    table: Vector
    """A row for each character: its bytes as a word, their number, and those of its replacement."""


@functools.lru_cache(maxsize=256)
def _wanted(replacements: tuple[tuple[str, str], ...]) -> _Wanted:
    def described(text: str) -> tuple[int, int]:
        word = text.encode().ljust(8, b"\0")
        return int.from_bytes(word, "little", signed=True), len(text.encode())

    firsts = {character.encode()[0] for character, _ in replacements}
    below = next(byte for byte in range(256) if byte not in firsts)
    table = np.array([(*described(old), *described(new)) for old, new in replacements], np.int64)
    return _Wanted(
        np.array([b for b in firsts if b > below], np.uint8), below, table.reshape(-1, 4)
    )


def contains(array: pa.Array, characters: Iterable[str]) -> pa.Array | None:
    """Mark the values that hold any of the characters, or return None if none does."""
    flags = flag_holding(array, characters)
    return to_arrow(flags) if flags.any() and (flags := flags & present(array)).any() else None


def flag_holding(array: pa.Array, characters: Iterable[str]) -> Vector:
    """Flag the values that hold any of the characters. A NULL's flag means nothing."""
    flags = np.zeros(len(array), bool)
    if wanted := tuple((character, "") for character in characters):
        _flag_holding(*offsets_and_bytes(array), _wanted(wanted), flags.view(np.uint8))
    return flags


def flag_doubtful(array: pa.Array, words: tuple[str, ...]) -> Vector:
    """Flag the values that equal one of the words, or that start or end with a space."""
    flags = np.zeros(len(array), bool)
    _flag_doubtful(*offsets_and_bytes(array), *_vocabulary(words), flags.view(np.uint8))
    return flags


@functools.lru_cache(maxsize=256)
def _vocabulary(words: tuple[str, ...]) -> tuple[Vector, Vector, Vector]:
    """Return the words' offsets and bytes, and for each byte the longest that starts with it."""
    longest = np.zeros(256, np.int64)
    for word in sorted(map(str.encode, filter(None, words)), key=len):
        longest[word[0]] = len(word)
    return *offsets_and_bytes(texts(words)), longest


def replace(array: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    """Replace characters, each with a longer text of up to 8 bytes."""
    if not replacements:
        return array
    offsets, content = offsets_and_bytes(array)
    wanted, new_offsets = _wanted(tuple(replacements.items())), np.empty_like(offsets)
    room = 2 * len(content)
    while (
        size := _replace(offsets, content, wanted, new_offsets, new := scratch(room + 8))
    ) > room:
        room = size
    if size == len(content):
        return array
    if size >= 1 << 31:
        raise pa.ArrowCapacityError("Escaped text would take more than 2 GiB.")
    valid = present(array) if array.null_count else None
    return from_offsets(pa.string(), new_offsets, new[:size], valid)


@kernel
def _flag_holding(offsets: Vector, content: Vector, wanted: _Wanted, flags: Vector) -> None:
    row, (at, _) = 0, _next(content, 0, wanted)
    while at < len(content):
        while offsets[row + 1] <= at:  # The last offset is the end of the content.
            row += 1
        flags[row] = 1
        at, _ = _next(content, offsets[row + 1], wanted)


@kernel
def _flag_doubtful(
    offsets: Vector, content: Vector, bounds: Vector, words: Vector, longest: Vector, flags: Vector
) -> None:
    for row in range(len(flags)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if size > 0:
            flags[row] = (content[start] == 0x20) | (content[start + size - 1] == 0x20)
        if size == 0 or 0 < size <= longest[content[start]]:
            for word in range(len(bounds) - 1):
                if bounds[word + 1] - bounds[word] == size:
                    flags[row] |= compare(content, start, words, bounds[word], size) == 0


@kernel
def _replace(
    offsets: Vector, content: Vector, wanted: _Wanted, new_offsets: Vector, new: Vector
) -> int:
    """Return the new size. The text is written only if it differs, and as far as there is room."""
    row = done = growth = 0
    while True:
        at, which = _next(content, done, wanted)
        if at == len(content) and done == 0:
            return at
        while row < len(offsets) and offsets[row] <= at:
            new_offsets[row] = offsets[row] + growth
            row += 1
        fits = at + growth + 8 <= len(new)
        if fits:
            copy(new, done + growth, content, done, at - done)
        if at == len(content):
            return at + growth
        character = wanted.table[which]
        if fits:
            store64(new, at + growth, character[_REPLACEMENT])
        growth += character[_NEW_SIZE] - character[_SIZE]
        done = at + character[_SIZE]


def _next(content: Vector, at: int, wanted: _Wanted) -> tuple[int, int]:
    """Return the place of the next wanted character, or the end, and its row in the table."""
    while at < len(content):
        if at + _BLOCK <= len(content):
            found = bytes_below(content, at, wanted.below)
            for first in wanted.firsts:
                found |= bytes_equal(content, at, first)
            if not found:
                at += _BLOCK
                continue
            at += trailing_zeros(found)
        for which in range(len(wanted.table)):
            if _stands_at(content, at, wanted.table[which]):
                return at, which
        at += 1
    return len(content), 0


def _stands_at(content: Vector, at: int, character: Vector) -> bool:
    matched, most = 0, min(character[_SIZE], len(content) - at)
    while matched < most and content[at + matched] == character[_CHARACTER] >> 8 * matched & 0xFF:
        matched += 1
    return bool(matched == character[_SIZE])
