"""Find the rows that have a key. DuckDB's own join would build its table anew for each batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.keys import factorize
from etl.ops.join.keys import hashes
from etl.values.arrays import Vector, is_true, offsets_of, present, to_arrow, to_integers

NONE = -1
"""In place of the number of a key or a row. It picks the extra last item of the arrays here."""

_MOST_PLACES = 1 << 24
_PLACES_PER_KEY = 128


class KeyIndex:
    """Numbers the distinct keys of some rows, given as `key_arrays`, and lists the rows of each."""

    def __init__(self, keys: Sequence[pa.Array]) -> None:
        groups, distinct = factorize(keys)
        self.numbers = groups.ids
        self.count = groups.length
        self._rows = np.append(groups.order(), NONE)
        self._starts = offsets_of(groups.sizes)
        self._sizes = np.append(groups.sizes, 0)
        self.find = (_Range.of(distinct) or _HashTable(distinct)).find
        """Gives the number of each of other keys, or `NONE`."""

    def no_key_flagged(self) -> Vector:
        """Return a flag for each key, and a last one for `NONE`, so that `find` can set them."""
        return np.zeros(self.count + 1, bool)

    def pairs(
        self, numbers: Vector, padded: Vector | None, most: int
    ) -> Iterator[tuple[Vector, Vector]]:
        """Yield positions in `numbers` and the rows that match there, `most` at a time, in order.

        A position that is flagged in `padded` has no match, and comes once, with `NONE`.
        """
        if self.count == len(self.numbers):
            positions = np.flatnonzero(numbers >= 0 if padded is None else (numbers >= 0) | padded)
            for start in range(0, len(positions), most):
                some = positions[start : start + most]
                yield some, self._rows.take(numbers.take(some))
            return
        sizes = self._sizes.take(numbers)
        bounds = offsets_of(sizes if padded is None else sizes + padded)
        for start in range(0, bounds[-1], most):
            pairs = np.arange(start, min(start + most, bounds[-1]))
            some = np.searchsorted(bounds, pairs, side="right") - 1
            firsts = self._starts.take(numbers.take(some))
            yield some, self._rows.take(firsts + pairs - bounds.take(some))


class _Range:
    """Integers that lie close together, as most keys do, are places in an array."""

    def __init__(self, low: int, places: Vector) -> None:
        self._low, self._places = low, places

    @classmethod
    def of(cls, keys: Sequence[pa.Array]) -> "_Range | None":
        if len(keys) > 1 or not pa.types.is_integer(keys[0].type):
            return None
        numbers = np.flatnonzero(present(keys[0]))
        values = to_integers(keys[0]).take(numbers).astype(np.int64)
        low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
        if high - low >= min(_MOST_PLACES, _PLACES_PER_KEY * (len(values) + 1024)):
            return None
        places = np.full(high - low + 2, NONE, np.int32)
        places[values - low] = numbers
        return cls(low, places)

    def find(self, keys: Sequence[pa.Array]) -> Vector:
        (key,) = keys
        # Without a sign, a value below the range is as far off as one above it.
        distances = np.subtract(to_integers(key), self._low, dtype=np.int64).view(np.uint64)
        np.minimum(distances, len(self._places) - 1, out=distances)
        numbers = self._places.take(distances.view(np.int64))
        return np.where(present(key), numbers, NONE) if key.null_count else numbers


class _HashTable:
    """Each slot starts a chain of keys. All rows go down their chains together, a link a time."""

    def __init__(self, keys: Sequence[pa.Array]) -> None:
        self._keys, self._hashes = keys, hashes(keys)
        bits = len(self._hashes).bit_length() + 1
        self._shift = np.uint64(64 - bits)  # The low bits have chosen the reducer.
        slots = (self._hashes >> self._shift).view(np.int64)
        order = Groups(slots, 1 << bits).order()
        slots = slots.take(order)
        follows = np.flatnonzero(slots[1:] == slots[:-1])
        self._next = np.full(len(order), NONE, np.int32)
        self._next[order[follows]] = order[follows + 1]
        self._first = np.full(1 << bits, NONE, np.int32)
        self._first[np.delete(slots, follows + 1)] = np.delete(order, follows + 1)

    def find(self, keys: Sequence[pa.Array]) -> Vector:
        wanted = hashes(keys)
        links = self._first.take((wanted >> self._shift).view(np.int64))
        numbers, rows = np.full(len(wanted), NONE, np.int32), np.arange(len(wanted))
        while len(going := np.flatnonzero(links >= 0)):
            rows, links = rows.take(going), links.take(going)
            same = np.flatnonzero(self._hashes.take(links) == wanted.take(rows))
            for own, other in zip(self._keys, keys, strict=True):
                pair = own.take(to_arrow(links.take(same))), other.take(to_arrow(rows.take(same)))
                same = same[is_true(pc.equal(*pair))]
            numbers[rows.take(same)] = links.take(same)
            links = self._next.take(links)
            links[same] = NONE
        return numbers
