"""A new file on HDFS as an ordinary binary stream."""

import io
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

from hdfs_native import Client, WriteOptions

from etl.errors import EtlError, TransientError
from etl.storage.base import temporary_path
from etl.storage.hdfs.background import in_background
from etl.storage.hdfs.connection import DATANODE_SECONDS, Connection

WRITE_SIZE = 2**20
REPLAY_SIZE = 4 * 2**20
MOST_RESTARTS = 20
CLOSE_PAUSES = (0.015, 0.015, 0.03, 0.06, 0.12)


class Writer(io.RawIOBase):
    """After a fault it takes nothing more, and closing it fails too."""

    def __init__(
        self, connection: Connection, path: str, url: str, inherit_from: str | None = None
    ) -> None:
        self._inherit_from = inherit_from
        self._connection, self._path, self._doing = connection, path, f"write {url}"
        self._written = 0
        self._sent: list[bytes] = []
        self._fault: EtlError | None = None
        self._file: Any = None
        self._create(overwrite=False)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = bytes(data[:WRITE_SIZE])  # The client copies anything but bytes one by one.
        self._perform(lambda: self._file.write(piece))
        self._written += len(piece)
        self._sent = [*self._sent, piece] if self._written <= REPLAY_SIZE else []
        return len(piece)

    def close(self) -> None:
        try:
            if self._file is not None:
                self._perform(self._complete)
        finally:
            self._file = None
            super().close()

    def _create(self, overwrite: bool) -> None:
        service = self._connection.service
        options = WriteOptions(
            block_size=service.number("dfs.blocksize"),
            replication=service.number("dfs.replication"),
            permission=service.permission(0o666),
            overwrite=overwrite,
            create_parent=False,
        )
        # Not the asynchronous client, which deadlocks with the GIL held when a NameNode hangs up.
        # The inner writer, since the outer one would try to close again when it is collected.
        # `inner` is not documented, so pyproject.toml caps the version.
        first = temporary_path(self._inherit_from) if self._inherit_from else self._path
        call = partial(self._connection.call, self._doing)
        file = call(lambda client: client.inner.create(first, options))
        if self._inherit_from:
            try:  # The NameNode knows an open file by its id, so it can be moved.
                call(lambda client: client.rename(first, self._path, overwrite))
            except BaseException:
                with suppress(EtlError):
                    call(lambda client: client.delete(first))
                raise
        self._file = file

    def _perform(self, step: Callable[[], object]) -> None:
        if self._fault:
            # A new error each time: a buffer's close would chain one object to itself.
            raise type(self._fault)(str(self._fault))
        try:
            self._retry(step)
        except EtlError as error:
            self._fault = error
            raise

    def _retry(self, step: Callable[[], object]) -> None:
        """Take a step, and while the file is short, start it again if a DataNode fails.

        A NameNode offers a lost DataNode for minutes, and the client does not ask for another.
        """
        replay: list[Callable[[], object]] = []
        for starts_left in reversed(range(MOST_RESTARTS)):
            try:
                for each in (*replay, step):
                    self._connection.run(self._doing, each, DATANODE_SECONDS)
                return
            except TransientError:
                if not starts_left or self._written > REPLAY_SIZE:
                    raise
            self._create(overwrite=True)
            replay = [partial(self._file.write, piece) for piece in self._sent]

    def _complete(self) -> None:
        """Close the file, without the client's half-second sleep.

        If the NameNode hears of the close before a DataNode has reported the last block, it says
        "not yet", and the client sleeps for half a second. The report is there within moments, and
        giving up the lease then closes the file just the same.
        """
        closing = in_background(self._file.close)
        for pause in CLOSE_PAUSES:
            if wait([closing], pause).done:
                break
            with suppress(EtlError):
                if self._written and self._connection.call(self._doing, self._release):
                    return
        closing.result()

    def _release(self, client: Client) -> bool:
        # Unlike the file's status, a reader counts only blocks that are committed and reported.
        return len(client.read(self._path)) == self._written and client.recover_lease(self._path)
