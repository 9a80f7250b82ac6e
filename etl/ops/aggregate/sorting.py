"""Group by sorting hashes. For many distinct keys that misses the cache less than a table."""

import numpy as np

from etl.values.arrays import Vector

_ODD = 0x9E3779B97F4A7C15


def group_rows(words: Vector) -> tuple[Vector, Vector]:
    """Number the distinct rows of a matrix. Return each row's number, and a row for each number."""
    shift = len(words).bit_length()
    hashes = _hash(words) >> shift << shift
    hashes |= np.arange(len(words), dtype=np.uint64)
    hashes.sort()
    order = (hashes & (1 << shift) - 1).view(np.int64)
    hashes >>= shift
    starts = _differs_from_previous(words.take(order, axis=0))
    collided = hashes[1:][starts[1:] & (hashes[1:] == hashes[:-1])]
    if len(collided):
        mixed = np.flatnonzero(np.isin(hashes, collided))
        order[mixed] = order[mixed][np.lexsort([*words[order[mixed]].T, hashes[mixed]])]
        starts[mixed] = _differs_from_previous(words[order[mixed]])
    numbers = np.cumsum(starts)
    numbers -= 1
    ids = np.empty(len(words), np.int64)
    ids[order] = numbers
    return ids, order.take(np.flatnonzero(starts))


def _hash(words: Vector) -> Vector:
    hashes: Vector = words[:, 0] * _ODD
    for column in words.T[1:]:
        hashes ^= hashes >> 32
        hashes += column
        hashes *= _ODD
    return hashes


def _differs_from_previous(words: Vector) -> Vector:
    differs = np.zeros(len(words), bool)
    differs[:1] = True
    for column in words.T:
        differs[1:] |= column[1:] != column[:-1]
    return differs
