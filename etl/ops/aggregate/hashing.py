"""Which reducer a key goes to: the same in every process, whatever type holds the value."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import load8, load32
from etl.ops.aggregate.keys import comparable, distinct_sorted
from etl.values.arrays import Vector, is_bytes, offsets_and_bytes, present, to_flags, to_numpy
from etl.values.times import TICKS_PER_SECOND, to_ticks

_BLOCK = 1 << 15  # rows, which stay in the cache through all the steps
_SKETCH = 256
_PRIME = 2**31 - 1


def buckets(keys: Sequence[pa.ChunkedArray], count: int) -> Vector:
    """Return a number below `count` for each row. One text key goes where Hadoop sends it."""
    found = np.empty(len(keys[0]), np.int64)
    for start in range(0, len(found), _BLOCK):
        block = [comparable(key[start : start + _BLOCK]) for key in keys]
        found[start : start + _BLOCK] = _buckets(block, int(count))
    return found


def _buckets(columns: Sequence[pa.Array], count: int) -> Vector:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # NULL hashes to 0 in every type, that of a column with nothing but NULLs too.
        if column.null_count < len(column):
            hashes = _hash(column) * present(column)
            if len(columns) == 1 and is_bytes(column.type):
                return _remainder(hashes & 0x7FFFFFFF, count)
            mixed += hashes
        mixed = mix(mixed)
    return _remainder(mixed, count)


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


def _remainder(numbers: Vector, divisor: int) -> Vector:
    """NumPy divides by a constant several times faster than it computes `%`."""
    multiples = numbers // divisor
    multiples *= divisor
    return np.asarray(np.subtract(numbers, multiples, out=multiples))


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
        return _remainder(to_numpy(column.cast(wide), wide), _PRIME)
    floats = to_numpy(column.cast(pa.float64()), np.float64)
    with np.errstate(invalid="ignore"):
        integers = floats.astype(np.int64)
    return np.where(integers == floats, integers, floats.view(np.int64)) % _PRIME


def _hadoop_hash(column: pa.Array) -> Vector:
    hashes = np.empty(len(column), np.uint32)
    _hash_texts(*offsets_and_bytes(column), hashes)
    return hashes


@kernel
def _hash_texts(offsets: Vector, content: Vector, hashes: Vector) -> None:
    """Compute `Text.hashCode`: from 1, h = 31 * h + byte for each signed byte, in 32 bits."""
    for row in range(len(hashes)):
        code, at, end = 1, np.int64(offsets[row]), offsets[row + 1]
        while at + 4 <= end:  # Four bytes are weighed side by side, and then wait for `code` once.
            word = load32(content, at)
            first, second = np.int8(word), np.int8(word >> np.uint64(8))
            third, fourth = np.int8(word >> np.uint64(16)), np.int8(word >> np.uint64(24))
            code = np.uint32(code) * 923521 + (first * 29791 + second * 961 + third * 31 + fourth)
            at += 4
        for last in range(at, end):
            code = np.uint32(code) * 31 + np.int8(load8(content, last))
        hashes[row] = code
