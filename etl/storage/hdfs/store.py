"""HDFS through hdfs-native's `Client`. Its fsspec layer would cut paths at "#", "?" and ";"."""

import io
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import BinaryIO, Literal, TypeVar, get_args

from hdfs_native import AclEntry, Client, FileStatus

from etl.errors import EtlError, TransientError
from etl.storage.access import Access, Grant
from etl.storage.base import (
    Block,
    MissingPathError,
    OpenFileError,
    PathExistsError,
    Status,
    WritableStore,
)
from etl.storage.hdfs import webhdfs
from etl.storage.hdfs.background import in_background
from etl.storage.hdfs.connection import DATANODE_SECONDS, connection
from etl.storage.hdfs.settings import NameService
from etl.storage.hdfs.writer import WRITE_SIZE, Writer
from etl.storage.ranges import open_ranges

LISTING_PAGE = 1000  # What a NameNode sends at a time, so the time limit holds for each page.
POLICY_SECONDS = 0.5  # How long a job waits for WebHDFS before it starts to write.

T = TypeVar("T")
_Action = Literal["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"]
_BITS: tuple[_Action, ...] = get_args(_Action)


@dataclass(frozen=True)
class HdfsStore(WritableStore):
    """One HDFS, used as one user."""

    service: NameService

    def url(self, path: str) -> str:
        return f"hdfs://{self.service.address}{path}"

    def identify(self, path: str) -> tuple[str, str]:
        return f"hdfs://{self.service.identity()}", path

    def stat(self, path: str) -> Status | None:
        with suppress(MissingPathError):
            return _status(path, self._call("look at", path, lambda c: c.get_file_info(path)))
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
        # The client would leave out the last block.
        if len(file) < status.length or self._has_uncounted_block(path, status):
            raise OpenFileError(
                f"Cannot read {url}: it is still being written. Leave it out or wait; if its "
                "writer is gone, close it with `hdfs debug recoverLease -path`."
            )

        def fetch(start: int, length: int) -> bytes:
            reading = in_background(lambda: file.read_range(start, length))
            return connection(self.service).finish(f"read {url}", reading, DATANODE_SECONDS)

        return open_ranges(url, len(file), fetch)

    def _has_uncounted_block(self, path: str, status: FileStatus) -> bool:
        """Whether a file goes on past its length, as it does when its writer only flushes."""
        if status.blocksize and status.length % status.blocksize:
            return False  # The NameNode counts some bytes in the last block.
        return webhdfs.has_open_block(self.service, path)

    def blocks(self, status: Status) -> list[Block]:
        return webhdfs.blocks(self.service, status.path) if status.size else []

    @property
    def locality_note(self) -> str | None:
        return webhdfs.note(self.service)

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        writer = Writer(connection(self.service), path, self.url(path), inherit_from)
        return io.BufferedWriter(writer, WRITE_SIZE)

    def mkdir(self, path: str) -> None:
        if path != "/":
            mode = self.service.permission(0o777)
            self._call("make the folder", path, lambda c: c.mkdirs(path, mode, create_parent=False))

    def rename(self, source: str, target: str) -> None:
        self._move(source, target, overwrite=False)

    def replace(self, source: str, target: str) -> None:
        self._move(source, target, overwrite=True)

    def delete(self, path: str) -> bool:
        with suppress(MissingPathError):
            return self._call("delete", path, lambda client: client.delete(path, recursive=True))
        return False

    def delete_if_empty(self, path: str) -> None:
        if (status := self.stat(path)) and status.is_dir:
            with suppress(PathExistsError, MissingPathError):
                self._delete_folder(path)

    def _delete_folder(self, path: str) -> None:
        try:
            self._call("delete", path, lambda client: client.delete(path, recursive=False))
        except EtlError:
            # HDFS refuses another user's files in it before it says that it is not empty.
            if not self.listdir(path):
                raise

    def access(self, path: str) -> Access:
        found = self._call("look at", path, lambda client: client.get_file_info(path))
        try:
            acl = _grants(self._call("look at", path, lambda c: c.get_acl_status(path)).entries)
        except EtlError as error:
            if "dfs.namenode.acls.enabled" not in str(error):
                raise
            acl = ()
        return Access(found.owner, found.group, found.permission & 0o1777, acl)

    def set_access(self, path: str, access: Access) -> None:
        change = partial(self._call, "set the permissions of", path)
        now = self.access(path)
        if access.acl or now.acl:
            change(lambda client: client.set_acl(path, _acl_entries(access)))
        change(lambda client: client.set_permission(path, access.mode))
        if access.group != now.group:
            _if_allowed(lambda: change(lambda client: client.set_owner(path, group=access.group)))
        if access.owner != now.owner:
            _if_allowed(lambda: change(lambda client: client.set_owner(path, owner=access.owner)))

    def copy_attributes(self, source: str, target: str) -> None:
        webhdfs.copy_storage_policy(self.service, source, target)
        webhdfs.copy_extended_attributes(self.service, source, target)

    def inherit_storage_policy(self, folder: str, model: str) -> None:
        copying = in_background(lambda: webhdfs.copy_storage_policy(self.service, model, folder))
        wait([copying], POLICY_SECONDS)

    def why_unmovable(self, folder: str) -> str | None:
        # HDFS answers with an error for a folder that cannot have snapshots.
        if _if_allowed(lambda: self.listdir(f"{folder}/.snapshot")):
            return (
                "it has snapshots, and HDFS does not move such a folder. Write to a folder inside "
                "it, or take the snapshots of its parent instead."
            )
        used = _if_allowed(
            lambda: self._call("look at", folder, lambda c: c.get_content_summary(folder))
        )
        if used and used.space_consumed > used.space_quota:  # "No quota" is the largest number.
            return "it is over its space quota. Have the quota raised, or remove some files."
        return None

    def _move(self, source: str, target: str, overwrite: bool) -> None:
        verb = f"move {self.url(source)} to"
        self._call(verb, target, lambda client: client.rename(source, target, overwrite))

    def _call(self, verb: str, path: str, action: Callable[[Client], T]) -> T:
        return connection(self.service).call(f"{verb} {self.url(path)}", action)


def _if_allowed(action: Callable[[], T]) -> T | None:
    """Return None if the NameNode refuses. A fault that may pass is no refusal."""
    try:
        return action()
    except TransientError:
        raise
    except EtlError:
        return None


def _status(path: str, found: FileStatus) -> Status:
    version = f"{found.modification_time}-{found.length}"
    return Status(path, found.isdir, found.length, version, found.blocksize or 0)


def _grants(entries: Iterable[AclEntry]) -> tuple[Grant, ...]:
    """Return the access entries of an ACL status, which leaves out those that the mode shows."""
    return tuple(
        Grant("user" if each.type == "user" else "group", each.name, _BITS.index(each.permissions))
        for each in entries
        if each.scope == "access"
    )


def _acl_entries(access: Access) -> list[AclEntry]:
    """Return a whole access ACL. Setting it leaves a folder's default ACL as it is."""
    owner, group, others = (_BITS[access.mode >> shift & 0o7] for shift in (6, 3, 0))
    return [
        AclEntry("user", "access", owner),
        AclEntry("mask" if access.acl else "group", "access", group),
        AclEntry("other", "access", others),
        *(AclEntry(kind, "access", _BITS[bits], name) for kind, name, bits in access.acl),
    ]
