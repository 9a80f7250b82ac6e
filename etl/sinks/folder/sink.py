"""A folder as a `Sink`: tasks stage files beside it, and the commit renames them into place."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import pyarrow as pa

from etl.counters import MAP_INPUT_RECORDS
from etl.errors import EtlError, UsageError
from etl.incremental import Destination
from etl.ops.merge import ROWS_INSERTED
from etl.result import Result
from etl.sink import Sink
from etl.sinks.folder import assemble, guards, merge, publish
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import check_outside_tables
from etl.sinks.folder.existing import Base
from etl.sinks.folder.fence import Fence
from etl.sinks.folder.journal import find_saved
from etl.sinks.folder.merge_inputs import stage_new_rows
from etl.sinks.folder.partitioning import file_schema
from etl.sinks.folder.parts import Piece, PieceWriter
from etl.sinks.folder.publish import Staged
from etl.sinks.folder.rejects import all_rejected
from etl.sinks.folder.resume import Resume
from etl.sinks.folder.target import Target
from etl.storage.base import WritableStore
from etl.storage.manifest import BOOKMARKS
from etl.storage.staging import PIECES
from etl.write_job import WriteJob

_WritePieces = Callable[[Iterator[pa.Table]], list[Piece]]


class FolderSink(Sink[list[Piece]]):
    """One write of a folder of parts, or of a single file."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._fence, self._resume = Fence(target.store, target.path), Resume(target)

    def __getstate__(self) -> dict[str, Any]:
        return {"_target": self._target, "_write": self._write}

    def describe(self) -> str:
        return self._target.url

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        self._job = job
        try:
            with self._fence.explained():
                yield self._look_back()
        except BaseException:
            self._fence.abandon(keep_staging=self._resume.is_possible)
            raise
        self._clear_up()

    def _look_back(self) -> Result | None:
        """Check the mode. To resume, find what an earlier run left, or what it has published."""
        target, fence = self._target, self._fence
        if not target.resume:
            guards.check_mode(target)
        self._note = note = CommitNote(target, self._job.checkpoints)
        if target.resume:
            fence.claim_unless_refused(lambda: note.any_is_there() or guards.check_mode(target))
        if target.mode != "error":
            check_outside_tables(target.store, target.path)
        if not target.resume:
            return None
        if earlier := note.load():
            fence.claim().start()
            return earlier
        guards.check_mode(target)
        if self._job.checkpoints.resumable:
            self._resume.saved = find_saved(target, fence.claim().earlier)
        return None

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks behind the fence, so that no other job moves them."""
        self._check_schema()
        staging = self._fence.claim_unless_refused(lambda: check(self._destination("")))
        return self._destination(f"{(self._resume.saved or staging).folder}/{PIECES}")

    def _destination(self, pieces: str) -> Destination:
        store, path, base = self._target.store, self._target.path, self._check_target().base
        last_job = base.record.job if base and base.record else {"sources": [], "counters": {}}
        return Destination(
            url=self.describe(),
            mode=self._target.mode,
            key=self._target.key,
            has_rows=bool(base and base.has_rows),
            bookmarks=base.bookmarks if base else (),
            last_sources=tuple(last_job["sources"]),
            was_merged=ROWS_INSERTED in last_job["counters"],
            open=functools.partial(_open, store, f"{path}/{BOOKMARKS}"),
            create=functools.partial(_create, store, pieces, path if base else None),
        )

    def begin(self, job: WriteJob) -> None:
        store, path, target = self._target.store, self._target.path, self._target
        self._check_schema()
        self._header = self._resume.plan(job.checkpoints)
        self._note.name_after_plans()
        staging = self._fence.claim_unless_refused(self._check_target)
        found = self._check_target()
        self._resume.start_staging(staging)
        if found.status:
            guards.prepare_to_change(staging, target, found.status, found.contents)
        if self._note.name in found.contents.history:
            self._note.remove()  # The same job runs once more, so that run is over.
        job.check_workers(functools.partial(guards.check_visible, store, staging.folder, path))
        self._resume.open_journal(job.checkpoints, staging, self._header)

        pieces = staging.path(PIECES)
        job.save_rejects(functools.partial(_create, store, pieces, None))
        output = target.existing_folder(found.status)
        self._writer = PieceWriter(target.format, store, pieces, target.partition_by, output)
        self._base = found.base
        tasks, self._reduces = job.last_stage()
        self._joined = target.joined and (tasks > 1 or not target.single_file) and not target.key
        self._write = self._task_writer()

    def _task_writer(self) -> _WritePieces:
        writer, key = self._writer, self._target.key
        write: _WritePieces = functools.partial(writer.write, joined=self._joined)
        if key:
            write = functools.partial(stage_new_rows, writer.store, writer.folder, key)
        if self._base:
            shape = replace(self._base, files=(), record=None)  # Tasks need no more of it.
            write = functools.partial(_fitted, shape, write)
        return write

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        return self._write(batches)

    def commit(self, receipts: list[list[Piece]]) -> Result:
        self._resume.close_journal()
        staging, target = self._fence.claim(), self._target
        staged = self._staged([piece for receipt in receipts for piece in receipt])
        rejects = self._job.rejects()
        rows_read = staged.summary.counters[MAP_INPUT_RECORDS]
        if target.mode == "overwrite" and rejects and not rows_read:
            self._resume.give_up()
            raise all_rejected(staging, rejects[0])
        if target.key:
            try:
                staged = merge.merge(staged, target, self._writer)
            except UsageError:
                self._resume.give_up()
                raise
        return publish.publish(staging, target, staged, self._note)

    def _staged(self, pieces: list[Piece]) -> Staged:
        job, base, summary = self._job, self._base, self._job.result()
        schema = job.schema if base is None or base.schema is None else base.schema
        if self._joined:
            pieces = assemble.join(job, self._writer, pieces, self._target.parts or 1, schema)
        rows_read = summary.counters[MAP_INPUT_RECORDS]
        if base and job.watermarks and not self._target.key and not rows_read:
            pieces = []  # No row was read, though a groupby without keys makes a row of nothing.
        # An empty output's schema may be a function's guess, so the first rows replace its parts.
        rewrites = bool(base and base.schema is None and base.record and not base.has_rows)
        rewrites &= any(piece.rows for piece in pieces)
        letter = "r" if self._reduces else "m"
        return Staged(
            job, self._header, base, schema, pieces, letter, summary, job.watermarks, rewrites
        )

    def abort(self) -> None:
        """What is staged may serve a resume, so `around_write` decides whether it goes."""
        self._resume.close_journal()

    def _clear_up(self) -> None:
        """The note goes last, as only then is the job over."""
        try:
            self._fence.claim().release()
        except EtlError:  # The next job clears what is left.
            if not self._target.resume:
                return
        try:
            self._note.remove()
        except EtlError as error:
            # A scheduled job always resumes, so its next run would take itself for done.
            if self._target.resume:
                raise EtlError(
                    f"The rows are published, but the job could not end. {error} Run it again "
                    "with resume=True, which will not write them twice."
                ) from None

    def _check_schema(self) -> None:
        if (schema := self._job.schema) is not None:
            self._target.format.check(file_schema(schema, self._target.partition_by))
        if self._target.key:
            merge.check(self._target, schema)

    def _check_target(self) -> guards.Found:
        return guards.check_target(self._target, self._job)


def _fitted(base: Base, write: _WritePieces, tables: Iterator[pa.Table]) -> list[Piece]:
    return write(map(base.fit, tables))


def _open(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _create(store: WritableStore, folder: str, output: str | None, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}", output)
