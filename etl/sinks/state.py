"""Incremental state as bytes, for a sink that is not a folder.

The bytes are a zip archive of `state.json` and the files of its bookmarks. Those files are held in
memory, since the workers and the client may share no storage but the sink's own.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from etl import attempt
from etl.errors import EtlError
from etl.incremental import Bookmark, Merge, files_of

_VERSION = 1
_INDEX = "state.json"


@dataclass(frozen=True)
class State:
    """After a merge, `merge` has its options, and if it deletes, `rows` the number that it left."""

    has_rows: bool = False
    bookmarks: tuple[Bookmark, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    merge: Merge | None = None
    rows: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return State, ()  # Only the client opens the files.

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self.files[name])

    def encode(self) -> bytes:
        bookmarks = list(map(dataclasses.asdict, self.bookmarks))
        index = {"version": _VERSION, "has_rows": self.has_rows, "bookmarks": bookmarks}
        if self.merge:
            index |= {"merge": dataclasses.asdict(self.merge), "rows": self.rows}
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            # A bare ZipInfo has a fixed date, so that an unchanged state gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index), zipfile.ZIP_DEFLATED)
            for name in sorted(files_of(self.bookmarks)):
                archive.writestr(zipfile.ZipInfo(name), self.files[name])
        return content.getvalue()

    @classmethod
    def decode(cls, content: bytes | None, sink: str, remedy: str) -> "State":
        if content is None:
            return cls()
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            index = json.loads(files.pop(_INDEX))
        except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
            raise EtlError(f"The state of {sink} is damaged ({error!r}). {remedy}") from None
        if index["version"] > _VERSION:
            raise EtlError(f"A later release wrote the state of {sink}. Upgrade dask-etl.")
        saved = (Bookmark(each["state"], tuple(each["files"])) for each in index["bookmarks"])
        merge = (last := index.get("merge")) and Merge(tuple(last["key"]), last["deletes"])
        return cls(index["has_rows"], tuple(saved), files, merge, index.get("rows"))


class Attachment(io.BytesIO):
    """A file that goes to the client with its task's receipt."""

    def __init__(self, name: str) -> None:
        self._name, self._attachments = name, attempt.current().attachments

    def close(self) -> None:
        if not self.closed:
            self._attachments[self._name] = self.getvalue()
        super().close()
