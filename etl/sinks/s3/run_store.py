"""The bucket as one run writes to it."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Self

from etl.storage.base import Status
from etl.storage.local import BLOCK_SIZE
from etl.storage.s3.names import upload_note
from etl.storage.s3.store import S3Store
from etl.storage.s3.upload import OpenUpload
from etl.storage.stash import Stash

_WAITING_BYTES = 128 << 20
"""So much of small parts may wait in the stash. Other tools see a mix while the commit sends it."""


@dataclass(frozen=True)
class RunStore(S3Store):
    """If all tasks run in this process, the files of `scratch` stay in a `stash` while they fit."""

    output: str
    scratch: str
    stash: Stash | None = field(compare=False)
    _waiting: list[int] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, store: S3Store, output: str, scratch: str, stash: Stash | None) -> Self:
        return cls(store.scheme, store.bucket, store.settings, output, scratch, stash)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunStore, (self.scheme, self.bucket, self.settings, self.output, self.scratch, None)

    def start_upload(self, path: str, metadata: Mapping[str, str]) -> OpenUpload:
        """Note an upload whose path does not tell its run, or no sweep would dare to drop it."""
        upload = super().start_upload(path, metadata)
        if not path.startswith((f"{self.output}/", f"{self.scratch}/")):
            self.put(f"{self.scratch}/{upload_note(upload.id)}", b"")
        return upload

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        if self.stash and self.stash.has_room and posixpath.dirname(path) == self.scratch:
            return self.stash.create(path)
        return super().create(path)

    def put_small_part(self, path: str, content: bytearray) -> None:
        if not self.stash or sum(self._waiting) + len(content) > _WAITING_BYTES:
            self.put(path, content)
            return
        self._waiting.append(len(content))
        with self.create(path) as stream:
            stream.write(content)

    def is_stashed(self, path: str) -> bool:
        return self._stash_of(path) is not None

    def stat(self, path: str) -> Status | None:
        if stash := self._stash_of(path):
            return Status(path, False, stash.size(path), "", BLOCK_SIZE)
        return super().stat(path)

    def open(self, path: str) -> BinaryIO:
        stash = self._stash_of(path)
        return stash.open(path) if stash else super().open(path)

    def read(self, path: str) -> bytes | None:
        stash = self._stash_of(path)
        return stash.read(path, 0, stash.size(path)) if stash else super().read(path)

    def copy(self, source: str, target: str) -> None:
        if self.is_stashed(source):
            self.put(target, self.read(source) or b"")
        else:
            super().copy(source, target)

    def _stash_of(self, path: str) -> Stash | None:
        return self.stash if self.stash and path in self.stash else None
