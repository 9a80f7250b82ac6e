"""A folder as a `Sink`: tasks stage files beside it, and the commit renames them into place."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from etl.counters import MAP_INPUT_RECORDS
from etl.errors import EtlError, UsageError
from etl.incremental import Destination
from etl.result import Result
from etl.sink import Sink
from etl.sinks.folder import guards, publish
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import check_outside_tables
from etl.sinks.folder.fence import Fence
from etl.sinks.folder.journal import find_saved
from etl.sinks.folder.parts import Piece, PieceWriter
from etl.sinks.folder.prepare import Preparation, check_schema
from etl.sinks.folder.rejects import all_rejected
from etl.sinks.folder.resume import Resume
from etl.sinks.folder.target import Target
from etl.storage.base import WritableStore
from etl.storage.manifest import BOOKMARKS
from etl.storage.staging import PIECES
from etl.write_job import WriteJob


class FolderSink(Sink[list[Piece]]):
    """One write of a folder of parts, or of a single file."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._fence, self._resume = Fence(target.store, target.path, target.trial), Resume(target)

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
        if self._target.trial:
            self._fence.abandon(keep_staging=False)
        else:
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
        check_schema(self._target, job.schema)
        staging = self._fence.claim_unless_refused(lambda: check(self._destination("")))
        return self._destination(f"{(self._resume.saved or staging).folder}/{PIECES}")

    def _destination(self, pieces: str) -> Destination:
        store, path, base = self._target.store, self._target.path, self._check_target().base
        record = base.record if base else None
        return Destination(
            url=self.describe(),
            mode=self._target.mode,
            merge=self._target.merge,
            has_rows=bool(base and base.has_rows),
            bookmarks=base.bookmarks if base else (),
            last_sources=tuple(record.job["sources"]) if record else (),
            schema=base.schema if base else None,
            last_merge=record.merge if record else None,
            open=functools.partial(_open, store, f"{path}/{BOOKMARKS}"),
            create=functools.partial(_create, store, pieces, path if base else None),
        )

    def begin(self, job: WriteJob) -> None:
        store, path, target = self._target.store, self._target.path, self._target
        check_schema(self._target, job.schema)
        self._header = self._resume.plan(job.checkpoints)
        self._note.name_after_plans()
        staging = self._fence.claim_unless_refused(self._check_target)
        found = self._check_target()
        self._resume.start_staging(staging)
        if found.status:
            guards.prepare_to_change(staging, target, found.status, found.contents)
        if self._note.name in found.contents.history and not target.trial:
            self._note.remove()  # The same job runs once more, so that run is over.
        job.check_workers(functools.partial(guards.check_visible, store, staging.folder, path))
        self._resume.open_journal(job.checkpoints, staging, self._header)

        pieces = staging.path(PIECES)
        job.save_rejects(functools.partial(_create, store, pieces, None))
        output = target.existing_folder(found.status)
        writer = PieceWriter(target.format, store, pieces, target.partition_by, output)
        self._preparation = Preparation(job, target, found.base, writer, *job.last_stage())
        self._write = self._preparation.task_writer()

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        return self._write(batches)

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        self._resume.close_journal()
        rejects, rows_read = self._job.rejects(), self._job.result().counters[MAP_INPUT_RECORDS]
        if self._target.mode == "overwrite" and rejects and not rows_read:
            self._resume.give_up()
            raise all_rejected(self._fence.claim(), rejects[0])
        pieces = [piece for receipt in receipts for piece in receipt]
        try:
            self._staged = self._preparation.finish(self._header, pieces)
        except UsageError:
            self._resume.give_up()
            raise
        return self._staged.summary

    def commit(self, receipts: list[list[Piece]]) -> Result:
        assert not self._target.trial, "a trial is abandoned before its commit"
        return publish.publish(self._fence.claim(), self._target, self._staged, self._note)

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

    def _check_target(self) -> guards.Found:
        return guards.check_target(self._target, self._job)


def _open(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _create(store: WritableStore, folder: str, output: str | None, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}", output)
