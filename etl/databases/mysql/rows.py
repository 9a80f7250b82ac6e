"""Receive the rows of a prepared statement, and find the values in them.

A packet is three bytes of length and a sequence number, and then its content. That of a row is a
zero, a bit for each NULL, and the other values: numbers of a fixed width, and the rest after their
length.
"""

import socket
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from etl.databases.fields import LARGEST_BUFFER, NULL, Fields, Spans, row_buffer
from etl.databases.waiting import Incoming
from etl.errors import EtlError
from etl.kernels import kernel
from etl.kernels.instructions import load32, load64
from etl.values.arrays import Vector
from etl.values.plain import PADDING, byte_at

# Why the kernel has returned.
_FULL, _STARVED, _CONTINUED, _NO_ROW, _MALFORMED = range(5)

_HEADER_BYTES = 4
_LONGEST_PACKET = 0xFFFFFF  # One of this length is continued in the next.
_END, _ERROR = 0xFE, 0xFF
_UNUSED_BITS = 2  # at the start of the NULLs
# A length's first byte is the length, or says that two, three or eight bytes hold it.
_TWO_BYTES, _THREE_BYTES = 0xFC, 0xFD
_CONNECTION_LOST = "The server closed the connection before the last row."


class ServerError(Exception):
    """An error in place of a row. Like a driver's, its arguments are a code and a message."""


class Packets:
    """The bytes of a result. `data[:filled]` have come, and the next packet is at `place`."""

    def __init__(self, first: bytes, source: socket.socket, size: int) -> None:
        self._receive, self._incoming, self._size = (
            source.recv_into,
            Incoming(source.fileno()),
            size,
        )
        self._data = row_buffer(max(size, len(first)))
        self._place, self._filled = 0, len(first)
        self._data[: len(first)] = np.frombuffer(first, np.uint8)

    def rows(self, widths: Vector, spans: Spans) -> Iterator[list[Fields]]:
        """Yield batches, each good until the next. A width is 0 if values say their own."""
        rows = joined = 0
        while True:
            known = self._data, self._place, self._filled, joined
            state, rows, self._place = _take_rows(*known, widths, spans, rows)
            joined = 0
            if state == _MALFORMED:
                raise EtlError("A row from the server does not have the columns of its result.")
            if state == _NO_ROW:
                self._require_end()
            elif state == _STARVED and self._filled < len(self._data) - PADDING:
                self._fill(self._filled + 1)
                continue
            if rows:
                yield spans.fields(self._data, rows)
            if state == _NO_ROW:
                return
            rows = 0
            self._move_up()
            if state == _CONTINUED:
                joined = self._join()
            elif state == _STARVED:
                self._fill(_HEADER_BYTES)
                self._fill(_HEADER_BYTES + self._length_at(0))

    def _length_at(self, place: int) -> int:
        return int.from_bytes(self._data[place : place + 3].tobytes(), "little")

    def _require_end(self) -> None:
        """Raise the error that has come in place of a row, unless it is the end that has."""
        packet = self._data[self._place + _HEADER_BYTES :][: self._length_at(self._place)].tobytes()
        if packet[0] == _ERROR:
            # The code, then "#" and five characters of SQLSTATE, then the message.
            code = int.from_bytes(packet[1:3], "little")
            raise ServerError(code, packet[9:].decode(errors="replace"))

    def _move_up(self) -> None:
        """Drop the rows that are done with, and the room that a large one needed."""
        rest = self._data[self._place : self._filled]
        if len(rest) <= self._size < len(self._data) - PADDING:
            self._data = row_buffer(self._size)
        self._data[: len(rest)] = rest
        self._place, self._filled = 0, len(rest)

    def _join(self) -> int:
        """Receive a row of several packets, remove its inner headers, and return its length."""
        end, length = _HEADER_BYTES + _LONGEST_PACKET, _LONGEST_PACKET
        while length == _LONGEST_PACKET:
            self._fill(end + _HEADER_BYTES)
            length, rest = self._length_at(end), self._data[end + _HEADER_BYTES : self._filled]
            self._filled -= _HEADER_BYTES
            self._data[end : self._filled] = rest
            end += length
        self._fill(end)
        return end - _HEADER_BYTES

    def _fill(self, needed: int) -> None:
        """Wait for `needed` bytes in all, and take as many more as have come and fit a batch."""
        if needed > len(self._data) - PADDING:
            larger = row_buffer(max(needed, min(2 * len(self._data), LARGEST_BUFFER)))
            larger[: self._filled] = self._data[: self._filled]
            self._data = larger
        room = self._data[:-PADDING][: needed + self._size].data
        while self._filled < needed:
            self._incoming.let_gather()
            if not (count := self._receive(room[self._filled :])):
                raise ConnectionError(_CONNECTION_LOST)
            self._filled += count
        # TLS gives one record at a time. A server may hang up once it has sent the last row.
        with suppress(OSError):
            while self._filled < len(room) and self._incoming.has_bytes():
                if not (count := self._receive(room[self._filled :])):
                    break
                self._filled += count


@kernel
def _take_rows(
    data: Vector, place: int, filled: int, joined: int, widths: Vector, spans: Spans, rows: int
) -> tuple[int, int, int]:
    """Add the whole rows in `data[place:filled]`. Return a state, and `rows` and `place`.

    If the first row is several packets joined, `joined` is its length.
    """
    while rows < spans.starts.shape[1]:
        at = place + _HEADER_BYTES
        length: int = joined or np.int64(load32(data, place)) & _LONGEST_PACKET  # type: ignore[assignment]
        if at <= filled and length == _LONGEST_PACKET and not joined:
            return _CONTINUED, rows, place
        if at + length > filled:
            return _STARVED, rows, place
        if length and byte_at(data, at) >= _END:
            return _NO_ROW, rows, place
        if not _find_values(data, at, at + length, widths, spans, rows):
            return _MALFORMED, rows, place
        rows, place, joined = rows + 1, at + length, 0
    return _FULL, rows, place


def _find_values(data: Vector, at: int, stop: int, widths: Vector, spans: Spans, row: int) -> bool:
    """Note where a row's values lie, and tell whether they fill `data[at:stop]` exactly."""
    nulls = at + 1
    at = nulls + ((len(widths) + _UNUSED_BITS + 7) >> 3)
    for column in range(len(widths)):
        if at > stop:
            return False
        bit, length = column + _UNUSED_BITS, widths[column]
        if byte_at(data, nulls + (bit >> 3)) >> (bit & 7) & 1:
            length = NULL
        elif not length:
            length, at = _length(data, at)
        spans.starts[column, row], spans.lengths[column, row] = at, length
        at += max(length, 0)
    return at == stop


def _length(data: Vector, at: int) -> tuple[int, int]:
    """Return the length that precedes a value, and where the value begins."""
    first = byte_at(data, at)
    if first < _TWO_BYTES:
        return first, at + 1
    width = 2 if first == _TWO_BYTES else 3 if first == _THREE_BYTES else 8
    spare = 64 - 8 * width
    length = min(load64(data, at + 1) << spare >> spare, np.uint64(LARGEST_BUFFER))
    return np.int64(length), at + 1 + width  # type: ignore[return-value]
