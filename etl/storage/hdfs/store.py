"""HDFS through hdfs-native's `Client`. Its fsspec layer would cut paths at "#", "?" and ";"."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, TypeVar

from hdfs_native import Client, FileStatus

from etl.errors import EtlError
from etl.storage.base import Block, MissingPathError, PathExistsError, Status, WritableStore
from etl.storage.hdfs.connection import DATANODE_SECONDS, connection, in_background
from etl.storage.hdfs.settings import Cluster
from etl.storage.hdfs.writer import WRITE_SIZE, Writer
from etl.storage.ranges import open_ranges

LISTING_PAGE = 1000  # What a NameNode sends at a time, so the time limit holds for each page.

T = TypeVar("T")


@dataclass(frozen=True)
class HdfsStore(WritableStore):
    """One HDFS, used as one user."""

    cluster: Cluster

    def url(self, path: str) -> str:
        return f"hdfs://{self.cluster.address}{path}"

    def identify(self, path: str) -> tuple[str, str]:
        return f"hdfs://{self.cluster.identity()}", path

    def stat(self, path: str) -> Status | None:
        try:
            return _status(path, self._call("look at", path, lambda c: c.get_file_info(path)))
        except MissingPathError:
            return None

    def listdir(self, path: str) -> list[Status]:
        entries = self._call("list", path, lambda client: client.list_status(path))
        statuses: list[Status] = []
        while page := self._call("list", path, lambda _: list(islice(entries, LISTING_PAGE))):
            statuses += [_status(entry.path, entry) for entry in page]
            if len(page) < LISTING_PAGE:
                break
        if statuses and statuses[0].path == path:
            raise MissingPathError(f"Cannot list {self.url(path)}: it is a file, not a folder.")
        return sorted(statuses, key=lambda status: status.path)

    def open(self, path: str) -> BinaryIO:
        url = self.url(path)
        status = self._call("read", path, lambda client: client.get_file_info(path))
        if status.isdir:  # The client would say that there is no such file.
            raise EtlError(f"Cannot read {url}: it is a folder.")
        file = self._call("read", path, lambda client: client.read(path))
        if len(file) < status.length:  # The client would leave out the last block.
            raise EtlError(
                f"Cannot read {url}: it is still being written. Leave it out or wait; if its "
                "writer is gone, close it with `hdfs debug recoverLease -path`."
            )

        def fetch(start: int, length: int) -> bytes:
            reading = in_background(lambda: file.read_range(start, length))
            return connection(self.cluster).finish(f"read {url}", reading, DATANODE_SECONDS)

        return open_ranges(url, len(file), fetch)

    def blocks(self, status: Status) -> list[Block]:
        from etl.storage.hdfs import webhdfs  # Spares a job that only writes the HTTP modules.

        return webhdfs.blocks(self.cluster, status.path) if status.size else []

    @property
    def locality_note(self) -> str | None:
        from etl.storage.hdfs import webhdfs

        return webhdfs.note(self.cluster)

    def create(self, path: str) -> BinaryIO:
        return io.BufferedWriter(Writer(connection(self.cluster), path, self.url(path)), WRITE_SIZE)

    def mkdir(self, path: str) -> None:
        if path != "/":
            mode = self.cluster.permission(0o777)
            self._call("make the folder", path, lambda c: c.mkdirs(path, mode, create_parent=False))

    def rename(self, source: str, target: str) -> None:
        self._move(source, target, overwrite=False)

    def replace(self, source: str, target: str) -> None:
        self._move(source, target, overwrite=True)

    def delete(self, path: str) -> None:
        with suppress(MissingPathError):
            self._call("delete", path, lambda client: client.delete(path, recursive=True))

    def delete_if_empty(self, path: str) -> None:
        if (status := self.stat(path)) and status.is_dir:
            with suppress(PathExistsError):
                self._call("delete", path, lambda client: client.delete(path, recursive=False))

    def _move(self, source: str, target: str, overwrite: bool) -> None:
        verb = f"move {self.url(source)} to"
        self._call(verb, target, lambda client: client.rename(source, target, overwrite))

    def _call(self, verb: str, path: str, action: Callable[[Client], T]) -> T:
        return connection(self.cluster).call(f"{verb} {self.url(path)}", action)


def _status(path: str, found: FileStatus) -> Status:
    version = f"{found.modification_time}-{found.length}"
    return Status(path, found.isdir, found.length, version, found.blocksize or 0)
