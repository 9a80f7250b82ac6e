"""Read the pieces of which binary files are made: counted bytes, varints and sync markers."""

from typing import Any, BinaryIO

import numpy as np

from etl.kernels import kernel
from etl.kernels.instructions import copy
from etl.values.arrays import Vector, offsets_of

MARKER_BYTES = 16
_SEARCH_BYTES = 128 << 10


class Cursor:
    """A place in a file of a known size, so that a damaged length never leads to a huge read."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self.size = stream, size
        self.seek(0)

    def seek(self, at: int) -> None:
        self.at = self._stream.seek(at)

    def take(self, count: int) -> bytes:
        """Read exactly so many bytes."""
        if not 0 <= count <= self.size - self.at or len(data := self._stream.read(count)) < count:
            raise EOFError(f"it lacks the {count:,} bytes that should follow byte {self.at:,}")
        self.at += count
        return data

    def varint(self) -> int:
        """Read an unsigned integer of seven bits a byte, the lowest first."""
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise OSError(f"a number before byte {self.at:,} has no end")

    def pass_marker(self, marker: bytes) -> None:
        """Read the sync marker that must come next."""
        if self.take(MARKER_BYTES) != marker:
            raise OSError(f"the sync marker at byte {self.at - MARKER_BYTES:,} is wrong")

    def find_marker(self, marker: bytes, start: int, end: int) -> bool:
        """Move past the first sync marker that begins in a range, and say whether there is one."""
        for at in range(start, end, _SEARCH_BYTES):
            self.seek(at)
            reach = min(at + _SEARCH_BYTES, end) + MARKER_BYTES - 1
            if (found := self.take(min(reach, self.size) - at).find(marker)) >= 0:
                self.seek(at + found + MARKER_BYTES)
                return True
        return False


def to_varint(value: int) -> bytes:
    """Undo `Cursor.varint`."""
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def signed(zigzag: Any) -> Any:
    """Undo the zigzag code, which counts 0, -1, 1, -2."""
    return (zigzag >> 1) ^ -(zigzag & 1)


def gather(data: Vector, starts: Vector, ends: Vector) -> tuple[Vector, Vector]:
    """Lay ranges that lie within some bytes end to end. Return the offsets and the new bytes."""
    offsets = offsets_of(ends - starts)
    content = np.empty(offsets[-1], np.uint8)
    _copy_ranges(data, np.ascontiguousarray(starts, np.int64), offsets, content)
    return offsets, content


@kernel
def _copy_ranges(data: Vector, starts: Vector, offsets: Vector, content: Vector) -> None:
    for row in range(len(starts)):
        copy(content, offsets[row], data, starts[row], offsets[row + 1] - offsets[row])
