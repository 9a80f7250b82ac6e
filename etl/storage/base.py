"""The few filesystem operations that reading and committing rest on."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import BinaryIO

from etl.errors import EtlError
from etl.storage.access import Access

TEMPORARY_PREFIX = ".etl-new-"
"""Starts the name of an empty file or folder that is made in one place and moved at once."""


class MissingPathError(EtlError):
    """A path, or the folder that should hold it, does not exist."""


class OpenFileError(EtlError):
    """A file cannot be read, as its writer has not closed it."""


class PathExistsError(EtlError):
    """A path that was to be made exists already."""


@dataclass(frozen=True)
class Status:
    """A file or folder. `version` changes when a file is rewritten, even at the same size."""

    path: str
    is_dir: bool
    size: int
    version: str
    block_size: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Block:
    """A byte range of a file, and the hosts that store it."""

    start: int
    length: int
    hosts: tuple[str, ...]


class Store(ABC):
    """A filesystem. Paths are absolute, separated by "/", and never parsed as URLs or globs.

    A store is small, picklable, hashable and safe to share between threads, and its repr holds no
    secret. Every fault, in its streams too, is an `EtlError` that names the path; one that may
    pass is a `TransientError`.
    """

    @abstractmethod
    def url(self, path: str) -> str:
        """Return the path as a user would write it, without secrets."""

    @abstractmethod
    def identify(self, path: str) -> tuple[str, str]:
        """Return a filesystem id and a real path, equal for all spellings of one place."""

    @abstractmethod
    def stat(self, path: str) -> Status | None:
        """Describe a path, following links. Return None if nothing is there."""

    @abstractmethod
    def listdir(self, path: str) -> list[Status]:
        """Describe what a folder holds, sorted by name."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for reading. The stream can seek, and `read(n)` is short only at the end."""

    def read(self, path: str) -> bytes | None:
        """Return the whole of a small file, or None if there is none."""
        if self.stat(path) is None:
            return None
        with self.open(path) as stream:
            return stream.read()

    def splittable(self, path: str) -> bool:
        """Whether a file can be read from the middle without reading all that comes before."""
        return True

    def blocks(self, status: Status) -> list[Block]:
        """Say where a file's bytes are stored. Empty where that is unknown."""
        return []

    @property
    def locality_note(self) -> str | None:
        """Why `blocks` is empty on a store that does have blocks, and how to get them."""
        return None


class OutputStore(Store):
    """A store that takes new files, but may have neither real folders nor a rename, as S3."""

    @abstractmethod
    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        """Open a new file for writing. It is durable once closed. Use it in a `with` block.

        With `inherit_from`, the file is made in that folder and moved to `path` while it is still
        empty. It so gets the group, ACL and erasure coding that the folder gives its own files.
        """

    @abstractmethod
    def delete(self, path: str) -> bool:
        """Remove a file, or a folder with all it holds. Return False if the path was missing."""


class WritableStore(OutputStore):
    """A filesystem with atomic rename.

    Nothing here makes a missing parent folder unless told to. A job whose staging folder was
    taken away therefore cannot write or publish anything more.
    """

    @abstractmethod
    def mkdir(self, path: str) -> None:
        """Make a folder unless it exists."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Move a file or folder in one step. Raise `PathExistsError` if `target` exists."""

    @abstractmethod
    def replace(self, source: str, target: str) -> None:
        """Move a file in one step, over any file at `target`."""

    @abstractmethod
    def delete_if_empty(self, path: str) -> None:
        """Remove a folder only if nothing is in it. A missing or filled folder is no error."""

    @abstractmethod
    def access(self, path: str) -> Access:
        """Say who may use a file or folder."""

    @abstractmethod
    def set_access(self, path: str, access: Access) -> None:
        """Set the mode and the access ACL, and the owner and group where this user may."""

    @abstractmethod
    def copy_attributes(self, source: str, target: str) -> None:
        """Give a new file the extended attributes and storage policy of the one it replaces."""

    def inherit_storage_policy(self, folder: str, model: str) -> None:
        """Have new files in `folder` stored on the kind of disk that `model` asks for."""

    def why_unmovable(self, folder: str) -> str | None:
        """Say why a folder's files could not be moved away and back, and what to do about it."""
        return None


def temporary_path(folder: str) -> str:
    """Return a new, hidden path in a folder, for something that is moved on at once."""
    return f"{folder}/{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
