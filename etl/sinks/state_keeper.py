"""Keep incremental state for a user's sink, which stores it as bytes.

The bytes are a zip archive of `state.json` and the files of its bookmarks. Those files are held in
memory, since the workers and the client may share no storage but the sink's own.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pyarrow as pa

from etl import attempt
from etl.errors import EtlError
from etl.incremental import Bookmark, Destination, advanced, files_of
from etl.result import Result
from etl.sink import R, Sink, StatefulSink
from etl.write_job import WriteJob

_VERSION = 1
_INDEX = "state.json"


class StateKeeper(Sink[R]):
    """Stands in front of a `StatefulSink` for one write."""

    _job: WriteJob

    def __init__(self, sink: StatefulSink[R]) -> None:
        self._sink = sink
        self._state: _State | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return StateKeeper, (self._sink,)

    def describe(self) -> str:
        return self._sink.describe()

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        self._job = job
        try:
            with self._sink.around_write(job) as earlier:
                yield earlier
        except EtlError as error:
            if "mode=" in str(error):  # Incremental sources word their advice for a folder.
                error.add_note(
                    "Your own sink has no mode= and cannot merge. To import afresh, empty it and "
                    "have its `load_state` return None."
                )
            raise

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        state = self._loaded()
        return Destination(
            url=self.describe(),
            mode="append",
            has_rows=state.has_rows,
            bookmarks=state.bookmarks,
            last_sources=(),
            open=state.open,
            create=_Attachment,
        )

    def begin(self, job: WriteJob) -> None:
        self._loaded()
        self._sink.begin(job)

    def write(self, batches: Iterator[pa.Table]) -> R:
        return self._sink.write(batches)

    def before_commit(self, receipts: list[R]) -> Result | None:
        return self._sink.before_commit(receipts)

    def commit(self, receipts: list[R]) -> Result | None:
        job, before = self._job, self._loaded()
        bookmarks = advanced(before.bookmarks, job.watermarks)
        has_rows = before.has_rows or job.result().rows > 0
        after = _State(has_rows, bookmarks, {**before.files, **job.attachments})
        return self._sink.commit(receipts, after.encode())

    def abort(self) -> None:
        self._sink.abort()

    def _loaded(self) -> "_State":
        self._state = self._state or _State.decode(self._sink.load_state(), self.describe())
        return self._state


@dataclass(frozen=True)
class _State:
    has_rows: bool = False
    bookmarks: tuple[Bookmark, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _State, ()  # Only the client opens the files.

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self.files[name])

    def encode(self) -> bytes:
        bookmarks = list(map(dataclasses.asdict, self.bookmarks))
        index = {"version": _VERSION, "has_rows": self.has_rows, "bookmarks": bookmarks}
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            # A bare ZipInfo has a fixed date, so that an unchanged state gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index), zipfile.ZIP_DEFLATED)
            for name in sorted(files_of(self.bookmarks)):
                archive.writestr(zipfile.ZipInfo(name), self.files[name])
        return content.getvalue()

    @classmethod
    def decode(cls, content: bytes | None, sink: str) -> "_State":
        if content is None:
            return cls()
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            index = json.loads(files.pop(_INDEX))
        except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
            raise EtlError(
                f"The state of {sink} is damaged ({error!r}). Its `load_state` must return the "
                "very bytes that its last `commit` was given, or None before the first."
            ) from None
        if index["version"] > _VERSION:
            raise EtlError(f"A later release wrote the state of {sink}. Upgrade dask-etl.")
        saved = (Bookmark(each["state"], tuple(each["files"])) for each in index["bookmarks"])
        return cls(index["has_rows"], tuple(saved), files)


class _Attachment(io.BytesIO):
    """A file that goes to the client with its task's receipt."""

    def __init__(self, name: str) -> None:
        self._name, self._attachments = name, attempt.current().attachments

    def close(self) -> None:
        if not self.closed:
            self._attachments[self._name] = self.getvalue()
        super().close()
