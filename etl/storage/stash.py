"""Many temporary files in one on the local disk. It has no name, so a killed job leaves nothing."""

import io
import os
import shutil
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, cast

from etl.errors import EtlError
from etl.storage.ranges import open_ranges


@dataclass
class _Extents:
    """Where a file's bytes are: those from `starts[i]` on lie at `offsets[i]` in the stash."""

    starts: list[int] = field(default_factory=lambda: [0])
    offsets: list[int] = field(default_factory=list)


class Stash:
    """Threads share it. It `has_room` until it takes up half of what was free on its disk."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._files: dict[str, _Extents] = {}
        self._lock = threading.Lock()
        self._used = self._room = 0
        self._disk: BinaryIO | None = None
        with suppress(OSError):  # A container may have no folder to write to.
            self._disk = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._disk.close)
            self._room = shutil.disk_usage(self._folder).free // 2

    def __contains__(self, name: str) -> bool:
        return name in self._files

    @property
    def has_room(self) -> bool:
        return self._used < self._room

    def size(self, name: str) -> int:
        return self._files[name].starts[-1]

    def create(self, name: str) -> BinaryIO:
        self._files[name] = extents = _Extents()
        return cast(BinaryIO, _Writer(partial(self._append, extents)))

    def open(self, name: str) -> BinaryIO:
        return open_ranges(name, self.size(name), partial(self.read, name))

    def read(self, name: str, start: int, length: int) -> bytes:
        assert self._disk
        extents, pieces = self._files[name], []
        at, end = bisect_right(extents.starts, start) - 1, start + length
        while start < end:
            stop = min(end, extents.starts[at + 1])
            offset = extents.offsets[at] + start - extents.starts[at]
            pieces.append(os.pread(self._disk.fileno(), stop - start, offset))
            start, at = stop, at + 1
        return b"".join(pieces)

    def clear(self) -> None:
        """Free the space. The file stays open, as the tasks of a failed job may still write."""
        if self._disk:
            self._disk.truncate(0)

    def _append(self, extents: _Extents, data: memoryview) -> None:
        assert self._disk
        with self._lock:
            offset = self._used
            self._used += data.nbytes
        extents.offsets.append(offset)
        extents.starts.append(extents.starts[-1] + data.nbytes)
        try:
            while data:
                written = os.pwrite(self._disk.fileno(), data, offset)
                data, offset = data[written:], offset + written
        except OSError as error:
            raise EtlError(
                f"Cannot write temporary rows to {self._folder}: {error.strerror}. Set "
                "DASK_TEMPORARY_DIRECTORY to a folder with more room."
            ) from None


class _Writer(io.RawIOBase):
    def __init__(self, append: Callable[[memoryview], None]) -> None:
        self._append, self._size = append, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if size := (view := memoryview(data)).nbytes:
            self._append(view.cast("B"))
            self._size += size
        return size
