"""The local disk, or any filesystem mounted on it."""

import ctypes
import errno
import io
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from etl.errors import EtlError
from etl.storage import posix_acl
from etl.storage.access import Access
from etl.storage.base import (
    MissingPathError,
    PathExistsError,
    Status,
    WritableStore,
    temporary_path,
)

BLOCK_SIZE = 32 * 2**20  # What Hadoop's local filesystem reports.

_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_SYNC_FILE_RANGE_WRITE = 2
_WRITE_BEHIND_BYTES = 2 << 20
_libc = ctypes.CDLL(None, use_errno=True)
_renameat2 = getattr(_libc, "renameat2", None)
_sync_file_range = getattr(_libc, "sync_file_range", None)


@dataclass(frozen=True)
class LocalStore(WritableStore):
    """Files of this machine. On a cluster, every worker must see them under the same paths."""

    def url(self, path: str) -> str:
        return path

    def identify(self, path: str) -> tuple[str, str]:
        return "file", os.path.realpath(path)

    def stat(self, path: str) -> Status | None:
        with suppress(MissingPathError), _faults("look at", path):
            found = os.stat(path)
            if stat.S_ISFIFO(found.st_mode) or stat.S_ISCHR(found.st_mode):
                # Its size is 0, so it would pass for an empty file.
                raise EtlError(f"{path} is a pipe or a device. Name a file or a folder.")
            return _status(path, found)
        return None

    def listdir(self, path: str) -> list[Status]:
        statuses = []
        with _faults("list", path), ExitStack() as stack:
            # By descriptor, or the files of a folder that is renamed just now would seem gone.
            stack.callback(os.close, folder := os.open(path, os.O_RDONLY | os.O_DIRECTORY))
            for entry in stack.enter_context(os.scandir(folder)):
                # A broken link is listed, so that reading it fails instead of losing its rows.
                with suppress(FileNotFoundError):
                    child = os.path.join(path, entry.name)
                    broken = entry.is_symlink() and not os.path.exists(child)
                    statuses.append(_status(child, entry.stat(follow_symlinks=not broken)))
        return sorted(statuses, key=lambda status: status.path)

    def open(self, path: str) -> BinaryIO:
        with _faults("read", path):
            return io.BufferedReader(_File(path, "r"))

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        first = temporary_path(inherit_from) if inherit_from else path
        with _faults("create", first):
            file = _File(first, "x")
        if inherit_from:
            try:
                self.rename(first, path)
            except BaseException:
                file.close()
                self.delete(first)
                raise
            file.name = path
        return io.BufferedWriter(file)

    def mkdir(self, path: str) -> None:
        with _faults("make the folder", path):
            try:
                os.mkdir(path)
            except OSError:
                if not os.path.isdir(path):
                    raise

    def rename(self, source: str, target: str) -> None:
        with _faults("move", f"{source} to {target}"):
            _rename_unless_taken(source, target)

    def replace(self, source: str, target: str) -> None:
        with _faults("move", f"{source} to {target}"):
            os.replace(source, target)

    def delete(self, path: str) -> bool:
        deleted = False
        with _faults("delete", path):
            while os.path.lexists(path):
                try:
                    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
                    deleted = True
                except OSError as error:
                    # Another process may be deleting here too, or a late task still writing.
                    if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                        raise
        return deleted

    def delete_if_empty(self, path: str) -> None:
        with suppress(MissingPathError, PathExistsError), _faults("delete", path):
            os.rmdir(path)

    def access(self, path: str) -> Access:
        with _faults("look at", path):
            found = os.stat(path)
            has_acl = posix_acl.ATTRIBUTE in _attribute_names(path)
            acl = posix_acl.decode(os.getxattr(path, posix_acl.ATTRIBUTE)) if has_acl else ()
        return Access(str(found.st_uid), str(found.st_gid), stat.S_IMODE(found.st_mode), acl)

    def set_access(self, path: str, access: Access) -> None:
        with _faults("set the permissions of", path):
            for owner, group in ((-1, int(access.group)), (int(access.owner), -1)):
                with suppress(OSError):
                    os.chown(path, owner, group)
            if access.acl:
                os.setxattr(path, posix_acl.ATTRIBUTE, posix_acl.encode(access))
            elif posix_acl.ATTRIBUTE in _attribute_names(path):
                os.removexattr(path, posix_acl.ATTRIBUTE)
            # Some mounted filesystems give all files one mode, and refuse any chmod.
            if stat.S_IMODE(os.stat(path).st_mode) != access.mode:
                os.chmod(path, access.mode)

    def copy_attributes(self, source: str, target: str) -> None:
        with _faults("copy the extended attributes of", source):
            for name in _attribute_names(source):
                # An SELinux label says who may read. The kernel's other attributes describe bytes.
                if name.startswith(("user.", "trusted.", "security.selinux")):
                    with suppress(PermissionError):
                        os.setxattr(target, name, os.getxattr(source, name))


def _attribute_names(path: str) -> list[str]:
    try:
        return os.listxattr(path) if hasattr(os, "listxattr") else []  # It is Linux's alone.
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


class _File(io.FileIO):
    """A file whose faults are `EtlError`s, and which is on the disk once closed."""

    _unsent = 0

    def readinto(self, buffer: Any) -> int:
        with _faults("read", str(self.name)):
            return super().readinto(buffer) or 0

    def readall(self) -> bytes:
        with _faults("read", str(self.name)):
            return super().readall()

    def write(self, data: Any) -> int:
        with _faults("write", str(self.name)):
            written = super().write(data)
        self._unsent += written
        if _sync_file_range and self._unsent >= _WRITE_BEHIND_BYTES:
            # The disk works while more rows are made, so that `close` has little to wait for.
            self._unsent, whole_file = 0, ctypes.c_int64(0)
            _sync_file_range(self.fileno(), whole_file, whole_file, _SYNC_FILE_RANGE_WRITE)
        return written

    def close(self) -> None:
        if self.closed:
            return
        with _faults("write", str(self.name)):
            try:
                if self.writable():
                    os.fsync(self.fileno())
            finally:
                super().close()


def _status(path: str, found: os.stat_result) -> Status:
    is_dir = stat.S_ISDIR(found.st_mode)
    version = f"{found.st_mtime_ns}-{found.st_ino}"
    return Status(path, is_dir, 0 if is_dir else found.st_size, version, BLOCK_SIZE)


def _rename_unless_taken(source: str, target: str) -> None:
    """Rename without replacing: `os.rename` would overwrite a file or an empty folder."""
    if _renameat2:
        old, new = os.fsencode(source), os.fsencode(target)
        if _renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_NOREPLACE) == 0:
            return
    # Either the kernel refused, and the calls below say why, or it lacks the flag (NFS, macOS).
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(source, target)


@contextmanager
def _faults(verb: str, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot {verb} {what}: {error.strerror or error}."
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            raise MissingPathError(message) from None
        if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
            raise PathExistsError(message) from None
        raise EtlError(message) from None
