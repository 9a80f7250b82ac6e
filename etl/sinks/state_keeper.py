"""Keep incremental state for a user's sink, which stores it as bytes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.incremental import Destination, advanced
from etl.result import Result
from etl.sink import R, Sink, StatefulSink
from etl.sinks.state import Attachment, State
from etl.write_job import WriteJob

_REMEDY = (
    "Its `load_state` must return the very bytes that its last `commit` was given, or None before "
    "the first."
)


class StateKeeper(Sink[R]):
    """Stands in front of a `StatefulSink` for one write."""

    _job: WriteJob

    def __init__(self, sink: StatefulSink[R]) -> None:
        self._sink = sink
        self._state: State | None = None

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
            create=Attachment,
        )

    def begin(self, job: WriteJob) -> None:
        self._loaded()
        self._sink.begin(job)
        self.max_tasks = self._sink.max_tasks

    def write(self, batches: Iterator[pa.Table]) -> R:
        return self._sink.write(batches)

    def before_commit(self, receipts: list[R]) -> Result | None:
        return self._sink.before_commit(receipts)

    def commit(self, receipts: list[R]) -> Result | None:
        job, before = self._job, self._loaded()
        bookmarks = advanced(before.bookmarks, job.watermarks)
        has_rows = before.has_rows or job.result().rows > 0
        after = State(has_rows, bookmarks, {**before.files, **job.attachments})
        return self._sink.commit(receipts, after.encode())

    def abort(self) -> None:
        self._sink.abort()

    def _loaded(self) -> "State":
        self._state = self._state or State.decode(self._sink.load_state(), self.describe(), _REMEDY)
        return self._state
