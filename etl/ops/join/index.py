"""Find the rows that have a key. DuckDB's own join would build its table anew for each batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.groups import Groups
from etl.ops.aggregate.hash_table import NONE
from etl.ops.aggregate.numbering import Numbering
from etl.values.arrays import Vector, offsets_of, present, to_arrow, to_integers

_MOST_PLACES = 1 << 24
_PLACES_PER_KEY = 128
_SAMPLE_ROWS = 4096
_DENSE = 4  # With so few places for each key, any number of them takes less than a hash table.


class KeyIndex:
    """Numbers the distinct keys of some rows, given as `key_arrays`, and lists the rows of each.

    Where no key occurs twice, its number is that of its row. `NONE` stands for no key or no row,
    and picks the extra last item of the arrays here.
    """

    def __init__(self, keys: Sequence[pa.Array]) -> None:
        self._first, self.numbers = _numbered(keys[0])
        self.count = len(self._first)
        # Each further column is numbered alone, and then together with those before it.
        self._further: list[tuple[_Finder, _Finder]] = []
        for key in keys[1:]:
            alone, numbers = _numbered(key)
            together, self.numbers = _numbered(_paired(self.numbers, numbers, len(alone)))
            self._further.append((alone, together))
            self.count = len(together)
        if self.count < len(self.numbers):
            groups = Groups(self.numbers, self.count)
            self._rows = np.append(groups.order(), NONE)
            self._starts = offsets_of(groups.sizes)
            self._sizes = np.append(groups.sizes, 0)

    def find(self, keys: Sequence[pa.Array]) -> Vector:
        """Give the number of each of other keys, or `NONE`. A key with a NULL has none."""
        numbers = _found(self._first, keys[0])
        for key, (alone, together) in zip(keys[1:], self._further, strict=True):
            numbers = together.find(_paired(numbers, _found(alone, key), len(alone)))
        return numbers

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
                yield some, numbers.take(some)
            return
        sizes = self._sizes.take(numbers)
        bounds = offsets_of(sizes if padded is None else sizes + padded)
        for start in range(0, bounds[-1], most):
            end = min(start + most, bounds[-1])
            first, last = np.searchsorted(bounds, [start, end - 1], side="right") - 1
            repeats = np.diff(bounds[first : last + 2].clip(start, end))
            some = np.repeat(np.arange(first, last + 1), repeats)
            firsts = self._starts.take(numbers.take(some))
            yield some, self._rows.take(firsts + np.arange(start, end) - bounds.take(some))


class _Range:
    """Integers that lie close together, as most keys do, are places in an array.

    As in a `Numbering`, values that are all distinct get the numbers of their rows.
    """

    def __init__(self, low: int, places: Vector, count: int) -> None:
        self._low, self._places, self._count = low, places, count

    def __len__(self) -> int:
        return self._count

    @classmethod
    def of(cls, key: pa.Array) -> "tuple[_Range, Vector] | None":
        if not pa.types.is_integer(key.type) or len(key) >= 2**31:
            return None
        values = to_integers(key)
        known = values[present(key)] if key.null_count else values
        low, high = (int(known.min()), int(known.max())) if len(known) else (0, 0)
        sparse = min(_MOST_PLACES, _PLACES_PER_KEY * (len(known) + 1024))
        if high - low >= max(sparse, _DENSE * len(known)):
            return None
        # After the values' places comes one more: first for NULL, then for any value outside.
        places = np.full(high - low + 2, NONE, np.int32)
        own = np.subtract(values, low, dtype=np.int64)
        if key.null_count:
            own[~present(key)] = high - low + 1
        places[own] = numbers = np.arange(len(key), dtype=np.int32)
        if (count := int(np.count_nonzero(places != NONE))) < len(key):
            chosen = places.take(own)  # One row of each value has won its place.
            places[own] = numbers = (np.cumsum(chosen == numbers, dtype=np.int32) - 1).take(chosen)
        places[-1] = NONE
        return cls(low, places, count), numbers

    def find(self, key: pa.Array) -> Vector:
        # Without a sign, a value below the range is as far off as one above it.
        distances = np.subtract(to_integers(key), self._low, dtype=np.int64).view(np.uint64)
        np.minimum(distances, len(self._places) - 1, out=distances)
        return self._places.take(distances.view(np.int64))


_Finder = _Range | Numbering


def _numbered(key: pa.Array) -> tuple[_Finder, Vector]:
    """Return what finds a column's values, and the number of each row's."""
    if dense := _Range.of(key):
        return dense
    sample = key[:_SAMPLE_ROWS]
    # The held side's keys are mostly unique. A table that is made for them all need not grow.
    numbering = Numbering(key.type, len(key) if len(sample.unique()) == len(sample) else 0)
    return numbering, numbering.numbers(key)


def _found(finder: _Finder, key: pa.Array) -> Vector:
    numbers = finder.find(key)
    return np.where(present(key), numbers, NONE) if key.null_count else numbers


def _paired(outer: Vector, inner: Vector, count: int) -> pa.Array:
    """Make one number of two, of which the inner is below `count`. Either's `NONE` stays."""
    pairs = np.multiply(outer, count, dtype=np.int64) + inner
    return to_arrow(np.where((outer | inner) < 0, NONE, pairs))
