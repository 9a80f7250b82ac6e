"""A seekable stream over any way to fetch a range of bytes."""

import io
import os
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from etl.errors import EtlError, TransientError

FIRST_FETCH = 2**16
LARGEST_FETCH = 4 * 2**20


def open_ranges(url: str, size: int, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    """Read a file through `fetch(start, length)`, which is never asked to pass the end."""
    return io.BufferedReader(_Reader(url, size, fetch))


class _Reader(io.RawIOBase):
    """Fetches more at a time the longer it is read in order, so a peek costs little."""

    def __init__(self, url: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._url, self._size, self._fetch = url, size, fetch
        self._position = 0
        self._fetched, self._fetched_at = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise EtlError(f"Cannot read {self._url}: position {position} is before its start.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        skip = self._position - self._fetched_at
        if not 0 <= skip < len(self._fetched):
            ahead = 2 * skip if skip == len(self._fetched) else 0
            self._refill(min(max(len(buffer), ahead, FIRST_FETCH), LARGEST_FETCH))
            skip = 0
        piece = self._fetched[skip : skip + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self.read, LARGEST_FETCH), b""))

    def _refill(self, length: int) -> None:
        length = min(length, self._size - self._position)
        data = self._fetch(self._position, length)
        if len(data) < length:
            raise TransientError(f"Cannot read {self._url}: it ends before its stated size.")
        self._fetched, self._fetched_at = memoryview(data), self._position
