"""Order rows by keys of any length, a few bytes at a time.

NumPy sorts plain 64-bit words far faster than anything compares text. So in each round, the rows
that still tie skip the bytes that they share, and are sorted by a word that holds their next ones.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import copy, leading_zeros, load64, swap_bytes, trailing_zeros
from etl.ops.sort.packing import codes
from etl.values.arrays import Vector, is_bytes, offsets_and_bytes, present

_ALL_EQUAL = -1
_NOT_ENDED = np.uint64(1 << 63)  # A key that has ended comes before any byte, even zero.
_LEAST_KEY_BITS = 9  # `_NOT_ENDED` and one byte, with which each round splits every tie


class _Key(NamedTuple):
    """Each row's key is so many bytes of `content`."""

    content: Vector
    starts: Vector
    lengths: Vector
    descending: int


class _Ties(NamedTuple):
    """Stretches of the order whose rows agree in the earlier keys, and in `depths` bytes of one."""

    firsts: Vector
    sizes: Vector
    depths: Vector

    def only(self, chosen: Vector | slice) -> "_Ties":
        return _Ties(self.firsts[chosen], self.sizes[chosen], self.depths[chosen])


def order_by_prefixes(columns: Sequence[pa.Array], descending: Sequence[bool]) -> Vector:
    """Return the row numbers in a stable order, with NULL last. Columns hold integers or bytes."""
    order = np.arange(len(columns[0]))
    ties = _Ties(np.array([0]), np.array([len(order)]), np.array([0]))
    ties = ties.only(ties.sizes > 1)
    for column, down in zip(columns, descending, strict=True):
        if not len(ties.sizes):
            break
        for key in _keys(column, down):
            ties = _sort_ties(key, order, ties)
    return order


def _keys(column: pa.Array, descending: bool) -> Iterator[_Key]:
    """Spell a column as bytes, after a key that tells where it is NULL."""
    valid = present(column)
    if column.null_count:
        yield _of_words((~valid).astype(np.uint64))
    if is_bytes(column.type):
        offsets, content = offsets_and_bytes(column)
        offsets = offsets.astype(np.int64, copy=False)
        yield _Key(content, offsets[:-1], np.diff(offsets) * valid, descending)
    else:
        yield _of_words(codes(column, descending))


def _of_words(words: Vector) -> _Key:
    """Spell unsigned integers with their highest byte first, but for those that none needs."""
    width = (int(words.max(initial=0)).bit_length() + 7) // 8
    starts = np.arange(8 - width, 8 * len(words) + 8 - width, 8)
    return _Key(words.byteswap().view(np.uint8), starts, np.full(len(words), width), False)


def _sort_ties(key: _Key, order: Vector, ties: _Ties) -> _Ties:
    """Sort each tie's rows by a key, in place. Return the ties that it leaves."""
    left, waiting = [], [ties]
    while waiting:
        ties = waiting.pop()
        _skip_shared(key, order, ties)
        left.append(ties.only(ties.depths == _ALL_EQUAL))
        ties = ties.only(ties.depths != _ALL_EQUAL)
        if not len(ties.sizes):
            continue
        # A word holds the number of a tie, the key's next bits, and the row's place in the tie.
        place_bits = int(ties.sizes.max()).bit_length()
        most = 1 << 64 - _LEAST_KEY_BITS - place_bits
        if len(ties.sizes) > most:
            waiting.append(ties.only(slice(most, None)))
            ties = ties.only(slice(most))
        key_bits = 64 - (len(ties.sizes) - 1).bit_length() - place_bits
        words = np.empty(ties.sizes.sum(), np.uint64)
        has_more = _pack(key, order, ties, key_bits, place_bits, words)
        words.sort()
        smaller = _Ties(*np.empty((3, len(words) // 2), np.int64))
        count = _unpack(words, place_bits, order, ties, smaller)
        (waiting if has_more else left).append(smaller.only(slice(count)))
    firsts, sizes, depths = map(np.concatenate, zip(*left, strict=True))
    return _Ties(firsts, sizes, np.zeros_like(depths))


def _bytes_from(key: _Key, row: int, depth: int) -> np.uint64:
    """Return 8 bytes of a key as a number. Those beyond its end are zero."""
    at, left = key.starts[row] + depth, key.lengths[row] - depth
    word = np.uint64(0)
    if left > 0 and at + 8 <= len(key.content):
        spare = np.uint64(8 * max(8 - left, 0))
        word = swap_bytes(load64(key.content, at)) >> spare << spare
    else:
        for i in range(min(left, 8)):
            word |= np.uint64(key.content[at + i]) << np.uint64(56 - 8 * i)
    return word


def _shared_depth(key: _Key, rows: Vector, depth: int) -> int:
    """Count the bytes with which the keys of some rows all begin, or return `_ALL_EQUAL`."""
    shortest = longest = key.lengths[rows[0]]
    while True:
        first, differing = _bytes_from(key, rows[0], depth), np.uint64(0)
        for row in rows:
            differing |= first ^ _bytes_from(key, row, depth)
            shortest, longest = min(shortest, key.lengths[row]), max(longest, key.lengths[row])
            if differing >> np.uint64(56):
                return depth
        depth = min(depth + leading_zeros(differing) // 8, shortest)
        if differing or depth == shortest:
            return _ALL_EQUAL if depth == longest else depth


@kernel
def _skip_shared(key: _Key, order: Vector, ties: _Ties) -> None:
    for tie in range(len(ties.sizes)):
        rows = order[ties.firsts[tie] : ties.firsts[tie] + ties.sizes[tie]]
        ties.depths[tie] = _shared_depth(key, rows, ties.depths[tie])


@kernel
def _pack(
    key: _Key, order: Vector, ties: _Ties, key_bits: int, place_bits: int, words: Vector
) -> int:
    """Fill in the words. Tell whether keys may differ where their words agree."""
    at, has_more, whole_bytes = 0, False, (key_bits - 1) // 8
    for tie in range(len(ties.sizes)):
        first, depth = ties.firsts[tie], ties.depths[tie]
        for place in range(ties.sizes[tie]):
            row = order[first + place]
            bits, left = _bytes_from(key, row, depth), key.lengths[row] - depth
            # A zero byte at the end of a key looks like the padding of a shorter one.
            has_more |= left > min(whole_bytes, 8 - trailing_zeros(bits) // 8)
            bits = bits >> np.uint64(1) | (_NOT_ENDED if left else np.uint64(0))
            if key.descending:
                bits = ~bits
            word = np.uint64(tie) << np.uint64(key_bits) | bits >> np.uint64(64 - key_bits)
            words[at] = word << np.uint64(place_bits) | np.uint64(place)
            at += 1
    return has_more


@kernel
def _unpack(words: Vector, place_bits: int, order: Vector, ties: _Ties, smaller: _Ties) -> int:
    """Put each tie's rows in the order of their words. List and count the ties that are left."""
    shift, at, count = np.uint64(place_bits), 0, 0
    for tie in range(len(ties.sizes)):
        first, size, start = ties.firsts[tie], ties.sizes[tie], 0
        for place in range(size):
            word = words[at + place]
            # The row waits in place of its word, since the old order is still being read.
            words[at + place] = order[first + (np.int64(word) & (1 << place_bits) - 1)]
            if place + 1 == size or words[at + place + 1] >> shift != word >> shift:
                if place > start:
                    smaller.firsts[count], smaller.sizes[count] = first + start, place + 1 - start
                    smaller.depths[count] = ties.depths[tie]
                    count += 1
                start = place + 1
        copy(order, 8 * first, words, 8 * at, 8 * size)
        at += size
    return count
