"""Decode the blocks of a bzip2 file one by one, so that a split can begin at any of them.

A file is a run of streams: a header, blocks, and an end that holds a CRC of the blocks' CRCs.
Blocks and ends begin with a 48-bit marker, at any bit. The same bits may occur by chance inside a
block, so a marker counts only if what follows it decodes and has the right CRC.
"""

import bz2
import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Any, BinaryIO

import numpy as np

from etl.attempt import report
from etl.spreading import spread

LOST_BLOCK = "a stream lacks a block, or has a wrong CRC"

_BLOCK, _END = 0x314159265359, 0x177245385090
_MARKER_BITS, _CRC_BITS = 48, 32
_WINDOW = 7  # The bytes that a marker may touch.
_HEADER = re.compile(rb"BZh[1-9]")
_HEADER_BITS = 32

_READ = 1 << 18
_MOST_CHANCE_MARKERS = 32  # in one block; on average there is one in 16 TiB
_LONGEST_GAP = 64 << 20  # A block takes under 3 MiB, but zeros may pad a stream.


class Blocks:
    """The text of the blocks that begin from byte `start` up to `end`, and then of the later ones.

    `size` is that of the former, from the moment that one of the latter has been given out. The
    CRCs of streams that reach beyond the range are reported, for `damaged_file`.
    """

    def __init__(self, stream: BinaryIO, path: str = "", start: int = 0, end: int | None = None):
        self._stream, self._path, self._start = stream, path, start
        self._end_bit = np.inf if end is None else 8 * end
        self.size: int | None = None

    def chunks(self, least: int) -> Generator[bytes, None, None]:
        """Yield the text: so many bytes or more at a time, and past the range block by block."""
        held: list[bytes] = []
        size, given, crcs = 0, 0, _Crcs(began=not self._start)
        with closing(_decoded(self._segments())) as decoded:
            for segment, text in decoded:
                if self.size is None:
                    if segment.marker == _BLOCK and segment.start >= self._end_bit:
                        self._finish(size, crcs)
                    else:
                        size += len(text)
                        crcs.add(segment)
                held.append(text)
                if self.size is not None or size - given >= least:
                    chunk, held, given = b"".join(held), [], size
                    yield chunk
        if self.size is None:
            self._finish(size, crcs)
        yield b"".join(held)

    def _finish(self, size: int, crcs: "_Crcs") -> None:
        self.size = size
        if runs := crcs.unchecked():
            report({"bzip2": self._path, "runs": runs})

    def _segments(self) -> Iterator["_Segment"]:
        """Return the segments from the range's first block on, or none if it has no block.

        A damaged block is passed over here, like a chance marker. It is the range before that
        notices, since each decodes the block that follows its own.
        """
        self._stream.seek(self._start)
        if not self._start:
            header = self._stream.read(_HEADER_BITS // 8)
            first = next(segments := _segments(self._stream, len(header)), None)
            if not (_HEADER.fullmatch(header) and first and first.start == _HEADER_BITS):
                raise OSError("it does not begin with a stream")
            return chain([first], segments)
        segments = _segments(self._stream, self._start)
        while (first := next(segments, None)) and first.start < self._end_bit:
            segments, following = tee(segments)
            if first.marker == _BLOCK and (_decode(first) or _extended(first, following)):
                return chain([first], segments)
        return iter(())


def is_finding(finding: Any) -> bool:
    """Whether `Blocks` has reported this."""
    return isinstance(finding, dict) and "bzip2" in finding


def damaged_file(findings: Iterable[Any]) -> str | None:
    """Follow streams from range to range, and name a file in which one lacks a block."""
    total = 0
    for finding in findings:
        for blocks, crc, stated in finding["runs"]:
            total = _rotated(total, blocks) ^ crc
            if stated is not None:
                if total != stated:
                    return str(finding["bzip2"])
                total = 0
    return None


@dataclass(frozen=True)
class _Segment:
    """A file's bits from a marker at `start` up to the next marker or, if `last`, the end."""

    start: int
    end: int
    bits: int
    last: bool

    def field(self, at: int, length: int) -> int:
        """Return some bits, or -1 if they lie beyond the end."""
        after = self.end - self.start - at - length
        return -1 if after < 0 else self.bits >> after & ((1 << length) - 1)

    @property
    def marker(self) -> int:
        return self.field(0, _MARKER_BITS)

    @property
    def crc(self) -> int:
        return self.field(_MARKER_BITS, _CRC_BITS)

    def joined(self, later: "_Segment") -> "_Segment":
        bits = self.bits << (later.end - later.start) | later.bits
        return _Segment(self.start, later.end, bits, later.last)


class _Crcs:
    """Checks the streams that a range holds whole, and sums up its share of the others."""

    def __init__(self, began: bool) -> None:
        self._began = began
        self._blocks = self._crc = 0
        self._first: list[list[int | None]] = []

    def add(self, segment: _Segment) -> None:
        if segment.marker == _BLOCK:
            self._blocks, self._crc = self._blocks + 1, _rotated(self._crc, 1) ^ segment.crc
            return
        if not self._began:
            self._first = [[self._blocks, self._crc, segment.crc]]
        elif self._crc != segment.crc:
            raise OSError(LOST_BLOCK)
        self._began, self._blocks, self._crc = True, 0, 0

    def unchecked(self) -> list[list[int | None]]:
        """List the number of blocks, their CRC, and the stream's if it ends with them."""
        return self._first + ([[self._blocks, self._crc, None]] if self._blocks else [])


def _rotated(crc: int, places: int) -> int:
    places %= _CRC_BITS
    return (crc << places | crc >> (_CRC_BITS - places)) & 0xFFFFFFFF


def _decoded(segments: Iterator[_Segment]) -> Generator[tuple[_Segment, bytes], None, None]:
    """Yield each block with its text, and each end of a stream with none. No bit is left out."""
    with closing(spread(lambda each: [(each, _decode(each))], segments)) as tried:
        for segment, text in tried:
            if text is not None:
                yield segment, text
            elif found := _extended(segment, (later for later, _ in tried)):
                yield found
            else:
                raise OSError(f"what begins at byte {segment.start // 8} does not decode")


def _extended(segment: _Segment, following: Iterator[_Segment]) -> tuple[_Segment, bytes] | None:
    """Decode a segment together with those after it, whose markers then stand there by chance."""
    for later in islice(following, _MOST_CHANCE_MARKERS):
        if (text := _decode(segment := segment.joined(later))) is not None:
            return segment, text
    return None


def _decode(segment: _Segment) -> bytes | None:
    """Return the text, unless a segment is neither exactly one block nor the end of a stream."""
    if segment.crc < 0:
        return None
    length = segment.end - segment.start
    if segment.marker == _END:
        size = (length - _MARKER_BITS - _CRC_BITS) // 8
        after = segment.field(length - 8 * size, 8 * size).to_bytes(size).lstrip(b"\0")
        fits = not after if segment.last else segment.end % 8 == 0 and _HEADER.fullmatch(after)
        return b"" if fits else None
    if segment.last:
        return None
    # The library gets the block as a stream of its own, whose CRC is then the block's.
    bits = segment.bits << (_MARKER_BITS + _CRC_BITS) | _END << _CRC_BITS | segment.crc
    length += _MARKER_BITS + _CRC_BITS
    decoder = bz2.BZ2Decompressor()
    try:
        text = decoder.decompress(b"BZh9" + (bits << -length % 8).to_bytes((length + 7) // 8))
    except OSError:
        return None
    return text if decoder.eof and not decoder.unused_data else None


def _segments(stream: BinaryIO, offset: int) -> Iterator[_Segment]:
    """Cut a file at all that looks like a marker, from the `offset` at which the stream stands."""
    held, start = b"", -1

    def segment(end: int, last: bool) -> _Segment:
        bits = int.from_bytes(held[start // 8 - offset : (end + 7) // 8 - offset]) >> -end % 8
        return _Segment(start, end, bits & ((1 << (end - start)) - 1), last)

    while chunk := stream.read(max(_READ, len(held))):
        searched = max(len(held) - _WINDOW, 0)
        held += chunk
        for found in _markers(held[searched:]):
            if (bit := 8 * (offset + searched) + found) > start:
                if start >= 0:
                    yield segment(bit, last=False)
                start = bit
        used = start // 8 - offset if start >= 0 else max(len(held) - _WINDOW, 0)
        held, offset = held[used:], offset + used
        if len(held) > _LONGEST_GAP:
            raise OSError(f"no block follows the one at byte {offset}")
    if start >= 0:
        yield segment(8 * (offset + len(held)), last=True)


def _clues() -> dict[int, list[tuple[int, int, int]]]:
    """Map two bytes of a marker to the marker, their place in its window, and its first bit there.

    The second to fourth byte of a window are all marker, and two of them make an aligned pair.
    """
    clues = defaultdict(list)
    for marker in (_BLOCK, _END):
        for shift in range(8):
            window = (marker << (8 - shift)).to_bytes(_WINDOW)
            for at in (1, 2):
                clues[int.from_bytes(window[at : at + 2], "little")].append((marker, at, shift))
    return clues


_CLUES = _clues()
_IS_CLUE = np.zeros(1 << 16, np.bool_)
_IS_CLUE[list(_CLUES)] = True


def _markers(data: bytes) -> list[int]:
    """Find the first bit of each whole marker. About one pair of bytes in 2,000 needs a look."""
    pairs, found = np.frombuffer(data, "<u2", len(data) // 2), []
    for index in np.flatnonzero(_IS_CLUE.take(pairs)).tolist():
        for marker, at, shift in _CLUES[int(pairs[index])]:
            first = 2 * index - at
            window = data[first : first + _WINDOW] if first >= 0 else b""
            after = 8 * len(window) - shift - _MARKER_BITS
            if after >= 0 and int.from_bytes(window) >> after & ((1 << _MARKER_BITS) - 1) == marker:
                found.append(8 * first + shift)
    return sorted(found)
