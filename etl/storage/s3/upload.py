"""A new object as a binary stream. Its parts are sent while the next are being written."""

import io
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from etl.errors import EtlError
from etl.storage.base import MissingPathError

if TYPE_CHECKING:
    from etl.storage.s3.store import S3Store

T = TypeVar("T")
Tag = Mapping[str, str]

PART_BYTES = 5 << 20
"""The least that S3 takes. It takes 10,000 parts, so they double in size after each 900."""
_PARTS_OF_ONE_SIZE = 900
_PARTS_UNDER_WAY = 16  # in the whole process


@dataclass(frozen=True)
class OpenUpload:
    """Bytes that S3 holds for `path`, and shows to nobody until the upload is completed."""

    path: str
    id: str
    tags: tuple[Tag, ...] = ()


class Senders:
    """Threads that send bytes. A writer waits for a free one, which bounds the memory."""

    def __init__(self) -> None:
        self.start()
        os.register_at_fork(after_in_child=self.start)

    def start(self) -> None:
        self._pool = ThreadPoolExecutor(_PARTS_UNDER_WAY, "etl-upload")
        self._free = threading.Semaphore(_PARTS_UNDER_WAY)

    def submit(self, send: Callable[..., T], *arguments: Any) -> Future[T]:
        self._free.acquire()
        future = self._pool.submit(send, *arguments)
        future.add_done_callback(lambda _: self._free.release())
        return future


_senders = Senders()


class Upload(io.RawIOBase):
    """Closing it publishes the object, unless an exception is passing or a write has failed."""

    def __init__(
        self, store: "S3Store", path: str, metadata: Mapping[str, str] | None = None
    ) -> None:
        self._store, self._path, self._metadata = store, path, dict(metadata or {})
        self._buffer = bytearray()
        self._size = 0
        self._upload: OpenUpload | None = None
        self._parts: list[Future[Tag]] = []
        self._fault: BaseException | None = None
        self._handled_at_start = sys.exception()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to closed file")
        rest = memoryview(data)
        size = rest.nbytes
        rest = rest.cast("B") if size else rest
        try:
            self._check()
            while rest.nbytes:
                full = PART_BYTES << len(self._parts) // _PARTS_OF_ONE_SIZE
                room = full - len(self._buffer)
                self._buffer += rest[:room]
                rest = rest[room:]
                if len(self._buffer) == full:
                    self._send()
        except BaseException as error:
            self._fault = error
            raise
        self._size += size
        return size

    def close(self) -> None:
        # A codec or a Parquet writer closes its stream as an exception leaves its own block.
        if sys.exception() in (None, self._handled_at_start):
            self._publish()
        elif not self.closed:
            self._fault = self._fault or sys.exception()
            self.abort()

    def _publish(self) -> None:
        if self.closed:
            return
        if not self._parts:
            self._store.put(self._path, self.take())
            return
        upload = self.leave_open()
        try:
            self._store.complete(upload)
        except MissingPathError:  # A try whose answer was lost may have completed it.
            if not self._store.has(self._path, self._size):
                raise
        except BaseException:
            with suppress(EtlError):
                self._store.abort(upload)
            raise

    def take(self) -> bytearray:
        """End a stream of under `PART_BYTES`, of which nothing has been sent, and return it."""
        assert not self._parts
        try:
            self._check()
            return self._buffer
        finally:
            self.abort()

    def leave_open(self) -> OpenUpload:
        """End the stream without publishing it. Any process can do that later."""
        try:
            self._check()
            if self._buffer or not self._parts:
                self._send()
            tags = tuple(part.result() for part in self._parts)
            assert self._upload
            upload, self._upload = self._upload, None
            return OpenUpload(upload.path, upload.id, tags)
        finally:
            self.abort()

    def abort(self) -> None:
        """End the stream, and drop whatever it has not handed on."""
        upload, self._upload, self._buffer = self._upload, None, bytearray()
        super().close()
        if upload:
            wait([part for part in self._parts if not part.cancel()])
            with suppress(EtlError):
                self._store.abort(upload)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.abort()
        else:
            self._publish()
            self._check()  # It may have been dropped for an exception that the block then caught.

    def __del__(self) -> None:
        """Publish nothing. Other streams close themselves when they are dropped."""

    def _send(self) -> None:
        self._upload = self._upload or self._store.start_upload(self._path, self._metadata)
        part, self._buffer = self._buffer, bytearray()
        number = len(self._parts) + 1
        self._parts.append(_senders.submit(self._store.send_part, self._upload, number, part))
        self._parts[-1].add_done_callback(self._note_fault)

    def _note_fault(self, part: Future[Tag]) -> None:
        if not part.cancelled():
            self._fault = self._fault or part.exception()

    def _check(self) -> None:
        if isinstance(self._fault, EtlError):
            raise type(self._fault)(str(self._fault))
        if self._fault:
            raise EtlError(f"Cannot write {self._store.url(self._path)}: a write was cut off.")
