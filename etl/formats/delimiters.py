"""Find the ends of records in undecoded bytes."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from etl.values.arrays import Positions

_LF, _CR = 10, 13
_WINDOW = 1 << 12
_UNITS = {"utf-16-le": "<u2", "utf-16-be": ">u2", "utf-32-le": "<u4", "utf-32-be": ">u4"}
_UNAMBIGUOUS = ("utf-8", "utf-16", "utf-32-", "ascii", "iso8859", "cp125", "koi8", "mac-")
_MULTIBYTE = ("gb", "big5", "cp932", "cp949", "cp950", "euc_", "shift_jis")
_LOWEST_TRAIL_BYTE = "0"


def can_find_undecoded(delimiter: str | None, encoding: str) -> bool:
    """Whether a delimiter's bytes can never be part of other characters."""
    if encoding.startswith(_MULTIBYTE):
        return max(delimiter or "\r") < _LOWEST_TRAIL_BYTE
    return encoding.startswith(_UNAMBIGUOUS)


@dataclass(frozen=True)
class Delimiter:
    """A record delimiter in one encoding. Without a pattern it is LF, CRLF or CR."""

    pattern: bytes | None
    unit: np.dtype[np.unsignedinteger]

    @classmethod
    def of(cls, delimiter: str | None, encoding: str) -> "Delimiter":
        pattern = None if delimiter is None else delimiter.encode(encoding)
        return cls(pattern, np.dtype(_UNITS.get(encoding, "u1")))

    @property
    def size(self) -> int:
        """The most bytes that it takes."""
        return len(self.pattern) if self.pattern else 2 * self.unit.itemsize

    @property
    def ends(self) -> bytes:
        """Bytes of which each delimiter holds one."""
        return bytes([max(self.pattern)]) if self.pattern else b"\n\r"

    @property
    def needs_context(self) -> bool:
        """Whether finding it takes the bytes before, or their number: as for "||", or in UTF-16."""
        pattern = self.pattern or b""
        overlaps = any(pattern.startswith(pattern[at:]) for at in range(1, len(pattern)))
        return overlaps or self.unit.itemsize > 1

    def find(self, data: bytes, final: bool) -> tuple[Positions, Positions]:
        """Return where each delimiter begins and ends. `final` says that no data follows."""
        width = self.unit.itemsize
        units = np.frombuffer(data, self.unit, len(data) // width)
        if self.pattern:
            begins = _without_overlaps(self._occurrences(data), self.size)
            return begins, begins + self.size
        if b"\r" not in data:
            marks = np.flatnonzero(units == _LF) * width
            return marks, marks + width
        marks = np.flatnonzero((units == _LF) | (units == _CR))
        kinds = units[marks]
        pairs = np.flatnonzero((kinds[:-1] == _CR) & (kinds[1:] == _LF) & (np.diff(marks) == 1))
        begins, ends = np.delete(marks, pairs + 1), np.delete(marks, pairs) + 1
        if not final and len(units) and units[-1] == _CR:
            begins, ends = begins[:-1], ends[:-1]
        return begins * width, ends * width

    def before(self, stream: BinaryIO, start: int) -> int:
        """Find a position from which `find` sees, as an unsplit read would, all past `start`.

        With a delimiter such as "||", that is before any run of bars that `start` falls in.
        """
        width = self.unit.itemsize
        position = start - start % width
        if not self.pattern:
            return position
        position = max(0, position - self.size + width)
        while position:
            base = max(0, position - _WINDOW * self.size)
            stream.seek(base)
            found = self._occurrences(stream.read(position - base + self.size - width)) + base
            gaps = np.flatnonzero(np.diff(found, append=position) >= self.size)
            run = found[gaps[-1] + 1 :] if len(gaps) else found
            if not len(run):
                break
            position = int(run[0])
        return position

    def _occurrences(self, data: bytes) -> Positions:
        pattern = np.frombuffer(self.pattern or b"", self.unit)
        units = np.frombuffer(data, self.unit, len(data) // self.unit.itemsize)
        found = np.flatnonzero(units[: max(0, len(units) - len(pattern) + 1)] == pattern[0])
        for index in range(1, len(pattern)):
            found = found[units[found + index] == pattern[index]]
        return found * self.unit.itemsize


def _without_overlaps(found: Positions, size: int) -> Positions:
    """Keep the occurrences that a search from left to right would."""
    dropped, last, previous = [], 0, -1
    for index in np.flatnonzero(np.diff(found) < size).tolist():
        if index != previous:
            last = found[index]
        if found[index + 1] - last < size:
            dropped.append(index + 1)
        else:
            last = found[index + 1]
        previous = index + 1
    return np.delete(found, dropped) if dropped else found
