"""Read at any place in bytes that can only be made in order, by keeping them on the local disk."""

import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import BinaryIO

from etl.errors import EtlError
from etl.formats.stream import CHUNK


class UnpackedCopy:
    """A nameless temporary file that grows as far as it is read, and goes with its last user."""

    def __init__(
        self, open_source: Callable[[], AbstractContextManager[BinaryIO]], url: str
    ) -> None:
        self._open_source, self._url = open_source, url
        self._lock, self._size = threading.Lock(), 0
        self._source: BinaryIO | None = None
        self._reading, kept = ExitStack(), ExitStack()
        self._file = kept.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        kept.push(self._reading)
        weakref.finalize(self, kept.close)

    def read(self, start: int, length: int) -> bytes:
        """Return bytes of the source, which are fewer only at its end."""
        with self._lock:
            try:
                self._fill(start + length)
            except BaseException:  # The next try begins again.
                self._source, self._size = None, 0
                self._reading.close()
                raise
            self._file.seek(start)
            return self._file.read(length)

    def _fill(self, size: int) -> None:
        if self._source is None:
            self._source = self._reading.enter_context(self._open_source())
        while self._size < size and (piece := self._source.read(CHUNK)):
            try:
                self._file.seek(self._size)
                self._file.write(piece)
                self._file.flush()
            except OSError as error:
                raise EtlError(
                    f"Cannot unpack {self._url} into {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with room for it."
                ) from None
            self._size += len(piece)
