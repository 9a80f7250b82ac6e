"""Which reducer a key goes to: the same in every process, whatever type holds the value."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.ops.aggregate.keys import comparable, distinct_sorted
from etl.values.arrays import Vector, is_bytes, offsets_and_bytes, present, to_flags, to_numpy
from etl.values.times import TICKS_PER_SECOND, to_ticks

_BLOCK = 1 << 16
_SKETCH = 256
_PRIME = 2**31 - 1
_INVERSE_OF_31 = pow(31, -1, 1 << 32)


def buckets(keys: Sequence[pa.ChunkedArray], count: int) -> Vector:
    """Return a number below `count` for each row. One text key goes where Hadoop sends it."""
    columns = [comparable(key) for key in keys]
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # NULL hashes to 0 in every type, that of a column with nothing but NULLs too.
        if column.null_count < len(column):
            hashes = _hash(column) * present(column)
            if len(columns) == 1 and is_bytes(column.type):
                return np.asarray((hashes & 0x7FFFFFFF) % count, np.int64)
            mixed += hashes
        mixed = mix(mixed)
    return (mixed % count).astype(np.int64)


def sketch(keys: Sequence[pa.ChunkedArray]) -> Vector:
    """Return the least few hashes of distinct keys, from which `estimate` counts a union."""
    hashes = mix(buckets(keys, 2**31).view(np.uint64))
    return np.partition(hashes, _SKETCH)[:_SKETCH].copy() if len(hashes) > _SKETCH else hashes


def estimate(sketches: Sequence[Vector]) -> float:
    """Count the distinct keys behind some sketches, to about a tenth."""
    least = distinct_sorted(np.concatenate(sketches))[:_SKETCH]
    return len(least) if len(least) < _SKETCH else (_SKETCH - 1) * 2**64 / float(least[-1])


def mix(bits: Vector) -> Vector:
    """Scramble bits as SplitMix64 does, so that keys with a pattern still spread evenly."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray(bits ^ bits >> 31)


def _hash(column: pa.Array) -> Vector:
    kind = column.type
    if is_bytes(kind) or pa.types.is_fixed_size_binary(kind):
        return _hadoop_hash(column if is_bytes(kind) else column.cast(pa.large_binary()))
    if pa.types.is_boolean(kind):
        return to_flags(column).astype(np.uint64)
    if pa.types.is_temporal(kind) and kind.byte_width <= 8:
        nanoseconds = 10**9 // TICKS_PER_SECOND[getattr(kind, "unit", "ns")]
        return to_ticks(column).astype(np.uint64) * nanoseconds
    if pa.types.is_interval(kind):
        return to_numpy(column, np.uint64)[::2]
    return _residue(column).astype(np.uint64)


def _residue(column: pa.Array) -> Vector:
    """Reduce numbers modulo a prime, so that 5, 5.0 and the decimal 5.00 agree."""
    kind = column.type
    if pa.types.is_decimal(kind):
        limbs = to_numpy(column, np.uint32).reshape(len(column), -1)
        digits = limbs[:, -1].astype(np.int32).astype(np.int64)
        for limb in limbs.T[-2::-1]:
            digits = digits * (2**32 % _PRIME) + limb
        return digits % _PRIME * pow(10, -kind.scale, _PRIME) % _PRIME
    if pa.types.is_integer(kind):
        wide = "uint64" if kind == pa.uint64() else "int64"
        return to_numpy(column.cast(wide), wide) % _PRIME
    floats = to_numpy(column.cast(pa.float64()), np.float64)
    with np.errstate(invalid="ignore"):
        integers = floats.astype(np.int64)
    return np.where(integers == floats, integers, floats.view(np.int64)) % _PRIME


def _hadoop_hash(column: pa.Array) -> Vector:
    """Compute `Text.hashCode`: from 1, h = 31 * h + byte for each signed byte, in 32 bits.

    31 has an inverse modulo 2^32. With byte i weighted by 31^-(i+1), the hash of a value is
    therefore a difference of two running sums, scaled back by 31^end.
    """
    offsets, content = offsets_and_bytes(column)
    hashes = np.empty(len(column), np.uint32)
    starts = np.searchsorted(offsets, range(0, len(content), _BLOCK))
    cuts = distinct_sorted(np.array([0, *starts, len(column)]))
    longest = int(np.diff(offsets[cuts]).max())
    up, down = _powers(31, longest), _powers(_INVERSE_OF_31, longest)
    sums = np.zeros(longest + 1, np.uint32)
    for first, last in pairwise(cuts):
        signed = content[offsets[first] : offsets[last]].view(np.int8)
        weighted = signed.astype(np.uint32) * down[1 : len(signed) + 1]
        np.cumsum(weighted, out=sums[1 : len(signed) + 1])
        bounds = offsets[first : last + 1] - offsets[first]
        hashes[first:last] = (np.diff(sums[bounds]) + down[bounds[:-1]]) * up[bounds[1:]]
    return hashes


def _powers(base: int, highest: int) -> Vector:
    factors = np.full(highest + 1, base, np.uint32)
    factors[0] = 1
    return np.cumprod(factors, dtype=np.uint32)
