"""A new file on HDFS as an ordinary binary stream."""

import io
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

from hdfs_native import Client, WriteOptions

from etl.errors import EtlError
from etl.storage.hdfs.connection import DATANODE_SECONDS, Connection, in_background

WRITE_SIZE = 2**20
CLOSE_PAUSES = (0.02, 0.02, 0.04, 0.08, 0.16)


class Writer(io.RawIOBase):
    """A new file. After a fault it takes nothing more, and closing it fails too."""

    def __init__(self, connection: Connection, path: str, url: str) -> None:
        self._connection, self._path, self._doing = connection, path, f"write {url}"
        self._written = 0
        self._fault: EtlError | None = None
        self._file: Any = None
        cluster = connection.cluster
        options = WriteOptions(
            block_size=cluster.number("dfs.blocksize"),
            replication=cluster.number("dfs.replication"),
            permission=cluster.permission(0o666),
            overwrite=False,
            create_parent=False,
        )
        # The inner writer, since the outer one would try to close again when it is collected.
        self._file = connection.call(f"create {url}", lambda c: c.inner.create(path, options))

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = bytes(data[:WRITE_SIZE])  # The client copies anything but bytes one by one.
        self._run(partial(self._file.write, piece))
        self._written += len(piece)
        return len(piece)

    def close(self) -> None:
        try:
            if self._file is not None:
                self._run(partial(self._complete, self._file))
        finally:
            self._file = None
            super().close()

    def _run(self, action: Callable[[], object]) -> None:
        if self._fault:
            raise self._fault
        try:
            self._connection.run(self._doing, action, DATANODE_SECONDS)
        except EtlError as error:
            self._fault = error
            raise

    def _complete(self, file: Any) -> None:
        """Close the file, without the client's nap.

        If the NameNode hears of the close before a DataNode has reported the last block, it says
        "not yet", and the client sleeps for half a second. The report is there within moments, and
        giving up the lease then closes the file just the same.
        """
        closing = in_background(file.close)
        for pause in CLOSE_PAUSES:
            if wait([closing], pause).done:
                break
            with suppress(EtlError):
                if self._connection.call(self._doing, self._release):
                    return
        closing.result()

    def _release(self, client: Client) -> bool:
        def whole() -> bool:
            # The last block counts only once every DataNode has stored it and the close was sent.
            return client.get_file_info(self._path).length == self._written

        return self._written > 0 and whole() and client.recover_lease(self._path) and whole()
