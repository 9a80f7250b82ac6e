"""Decode a stream of unsigned integers in either of ORC's run-length encodings."""

from collections.abc import Iterator

import numpy as np

from etl.kernels import kernel
from etl.kernels.instructions import load_big64
from etl.values.arrays import Vector
from etl.values.batches import BATCH_ROWS

_LONGEST_RUN = 512
_SLACK = 8192  # More than the bytes of any run, so that only the start of each needs a check.
_SHORT_REPEAT, _DIRECT, _PATCHED_BASE = range(3)


class Runs:
    """Hands out a stream's values in order, so that only a batch of them is in memory."""

    def __init__(self, data: bytes, version: int) -> None:
        self._data = np.frombuffer(data + bytes(_SLACK), np.uint8)
        self._version, self._at = version, 0
        self._left = np.empty(0, np.int64)

    def take(self, count: int) -> Vector:
        values = np.empty(count + _LONGEST_RUN, np.int64)
        values[: len(self._left)] = self._left
        self._at, done = _decode(self._data, self._at, self._version, values, len(self._left))
        if done < count:
            raise OSError("a stream of integers is shorter than its column")
        self._left = values[count:done]
        return values[:count]

    def batches(self) -> Iterator[Vector]:
        """Yield all the values of a whole stream, whose length is not known."""
        while self._at < len(self._data) - _SLACK:
            values = np.empty(BATCH_ROWS + _LONGEST_RUN, np.int64)
            self._at, done = _decode(self._data, self._at, self._version, values, 0)
            if done < 0:
                raise OSError("a stream of integers is damaged")
            yield values[:done]


@kernel
def _decode(data: Vector, at: int, version: int, values: Vector, done: int) -> tuple[int, int]:
    """Decode whole runs while there is room for any. After damage, the count returned is -1."""
    end = len(data) - _SLACK
    while done < len(values) - _LONGEST_RUN and at < end:
        run = values[done:]
        at, count = _first_version(data, at, run) if version == 1 else _run(data, at, run)
        if at > end or count < 0:
            return at, -1
        done += count
    return at, done


def _first_version(data: Vector, at: int, run: Vector) -> tuple[int, int]:
    header = _byte(data, at)
    if header < 128:
        step = (_byte(data, at + 1) ^ 128) - 128
        first, at = _varint(data, at + 2)
        for index in range(header + 3):
            run[index] = first + index * step
        return at, header + 3
    at += 1
    for index in range(256 - header):
        run[index], at = _varint(data, at)
    return at, 256 - header


def _run(data: Vector, at: int, run: Vector) -> tuple[int, int]:
    header = _byte(data, at)
    kind, code = header >> 6, header >> 1 & 31
    if kind == _SHORT_REPEAT:
        size, count = (header >> 3) + 1, (header & 7) + 3
        for index in range(count):
            run[index] = _bits(data, at + 1, 0, 8 * size)
        return at + 1 + size, count
    width, count = _width(code), ((header & 1) << 8 | _byte(data, at + 1)) + 1
    if kind == _DIRECT:
        return _unpack(data, at + 2, width, run, 0, count), count
    if kind == _PATCHED_BASE:
        return _patched(data, at + 2, width, run, count)
    run[0], at = _varint(data, at + 2)
    zigzag, at = _varint(data, at)
    step = (zigzag >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(zigzag & 1)
    if code:  # The steps after the first are stored, without their sign.
        at = _unpack(data, at, width, run, 2, max(count, 2))
    for index in range(1, count):
        if code and index > 1:
            run[index] = run[index - 1] + (-run[index] if step < 0 else run[index])
        else:
            run[index] = run[index - 1] + step
    return at, count


def _patched(data: Vector, at: int, width: int, run: Vector, count: int) -> tuple[int, int]:
    """Decode values above a base, of which a few get their high bits from a list of patches."""
    base_size, patch_width = (_byte(data, at) >> 5) + 1, _width(_byte(data, at) & 31)
    gap_width, patches = (_byte(data, at + 1) >> 5) + 1, _byte(data, at + 1) & 31
    base, sign = _bits(data, at + 2, 0, 8 * base_size), 1 << (8 * base_size - 1)
    base = -(base & ~sign) if base & sign else base
    at = _unpack(data, at + 2 + base_size, width, run, 0, count)
    if patch_width + gap_width > 64:
        return at, -1
    code = 0
    while _width(code) < patch_width + gap_width:
        code += 1
    index = 0
    for patch in range(patches):
        entry = _bits(data, at, patch, _width(code))
        index += entry >> patch_width & ((1 << gap_width) - 1)
        if index >= count:
            return at, -1
        run[index] |= (entry & ((1 << patch_width) - 1)) << width
    for index in range(count):
        run[index] += base
    return at + (patches * _width(code) + 7) // 8, count


def _width(code: int) -> int:
    """Count the bits that a width's code stands for: 1 to 24, then 26 to 32, then 40 to 64."""
    return code + 1 if code < 24 else 2 * code - 22 if code < 28 else 8 * code - 184


def _unpack(data: Vector, at: int, width: int, run: Vector, first: int, end: int) -> int:
    for index in range(end - first):
        run[first + index] = _bits(data, at, index, width)
    return at + ((end - first) * width + 7) // 8


def _bits(data: Vector, at: int, index: int, width: int) -> int:
    """Read one of the big-endian integers of a width that are packed from `at` on."""
    bit = index * width
    word = np.uint64(load_big64(data, at + (bit >> 3)) << (bit & 7))
    return np.int64(word >> np.uint64(64 - width))  # type: ignore[return-value]


def _varint(data: Vector, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = _byte(data, at), at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value, at


def _byte(data: Vector, at: int) -> int:
    return np.int64(data[at])  # type: ignore[return-value]
