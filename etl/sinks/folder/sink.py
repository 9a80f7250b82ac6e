"""A folder as a `Sink`: tasks stage files beside it, and the commit renames them into place."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import pyarrow as pa

from etl.errors import CheckError, EtlError, OvertakenError, TooManyDeletesError, UsageError
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sink import Sink
from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.base import Base
from etl.sinks.files.compaction import compacted_by
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.prepare import Preparation, check_schema
from etl.sinks.files.staged import Staged
from etl.sinks.folder import commit, guards, publish
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import Contents, check_outside_tables
from etl.sinks.folder.fence import Fence
from etl.sinks.folder.journal import find_saved
from etl.sinks.folder.rebase import rebased
from etl.sinks.folder.rejects import all_rejected
from etl.sinks.folder.resume import Resume
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.sinks.folder.undo import folders_of
from etl.source import Source
from etl.storage.base import Status, WritableStore
from etl.storage.manifest import BOOKMARKS
from etl.storage.staging import PIECES
from etl.write_job import WriteJob


class FolderSink(Sink[list[Piece]]):
    """One write of a folder of parts, or of a single file."""

    _fence: Fence
    _found: guards.Found | None
    _loads: list[Incremental[Any]]

    def __init__(self, target: FolderTarget) -> None:
        self._target = target

    def __getstate__(self) -> dict[str, Any]:
        return {"_target": self._target, "_write": self._write, "_backfilled": self._backfilled}

    def describe(self) -> str:
        return self._target.url

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        self._job, self._found, self._loads = job, None, []
        self._fence, self._resume = Fence.of(self._target, job), Resume(self._target)
        try:
            with self._fence.explained():
                yield self._look_back()
        except BaseException as error:
            if isinstance(error, CheckError):  # The next run has to read the mended input.
                self._resume.give_up()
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
            fence.look(lambda: check_outside_tables(target.store, target.path))
        if target.resume:
            if earlier := fence.look(note.load):
                fence.claim().start()
                return earlier
            guards.check_mode(target)
            if self._job.checkpoints.resumable:
                self._resume.saved = fence.look(lambda: find_saved(target, fence.claim().earlier))
        if target.mode == "overwrite_partitions":
            # Before the source's snapshot, or it would replace rows that came later unnoticed.
            self._found = fence.look(self._check_target)
        return None

    def _claim(self) -> tuple[Staging, guards.Found]:
        """Look at the target once. The commit then finds out what has changed since."""
        staging = self._fence.claim_unless_refused(self._check_target)
        self._found = self._found or self._fence.look(self._check_target)
        found = self._for_job(self._found)
        self._resume.build_on(found.base, self._job, self._loads)
        return staging, found

    def _check_target(self) -> guards.Found:
        return guards.check_target(self._target, self._job)

    def _for_job(self, found: guards.Found) -> guards.Found:
        is_guessing = self._job.schema is None
        return (
            replace(found, base=found.base.for_functions()) if found.base and is_guessing else found
        )

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks. The commit makes sure that no other job has moved them."""
        check_schema(self._target, job.schema)
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]

        def check_early() -> None:
            found = self._for_job(self._check_target())
            check(self._destination(found.base, ""))

        self._fence.claim_unless_refused(check_early)
        staging, found = self._claim()
        folder = (self._resume.saved or staging).folder
        return self._destination(found.base, f"{folder}/{PIECES}")

    def _destination(self, base: Base | None, pieces: str) -> Destination:
        store, path = self._target.waiting_store, self._target.path
        record = base.record if base else None
        return Destination(
            url=self.describe(),
            mode=self._target.mode,
            merge=self._target.merge,
            has_rows=bool(base and base.has_rows),
            bookmarks=base.bookmarks if base else (),
            last_sources=tuple(record.job["sources"]) if record else (),
            last_merge=record.merge if record else None,
            open=functools.partial(_open, store, f"{path}/{BOOKMARKS}"),
            create=functools.partial(_create, store, pieces, path if base else None),
            is_read_by=functools.partial(_is_read_by, self._target),
        )

    def begin(self, job: WriteJob) -> None:
        store, path, target = self._target.store, self._target.path, self._target
        check_schema(self._target, job.schema)
        if target.resume:
            self._claim()  # Whether the saved plan serves depends on what the output is now.
        self._header = self._resume.plan(job.checkpoints)
        self._note.name_after_plans()
        staging, found = self._claim()
        self._resume.start_staging(staging)
        if found.status:
            self._fence.look(functools.partial(self._prepare, found.status, found.contents))
        job.check_workers(functools.partial(guards.check_visible, store, staging.folder, path))
        if not (target.trial or compacted_by(job)):  # Nothing resumes these.
            self._resume.open_journal(job.checkpoints, staging, self._header)

        pieces, output = staging.path(PIECES), target.existing_folder(found.status)
        job.save_rejects(functools.partial(_create, store, pieces, None))
        store = target.waiting_store
        writer = PieceWriter(target.format, store, pieces, target.partition_by, output)
        self._preparation = Preparation(job, target, found.base, writer, *job.last_stage())
        self._write = self._preparation.task_writer()
        self._backfilled = found.base and Backfilled.find(job, target, found.base, self._loads)

    def _prepare(self, status: Status, contents: Contents) -> None:
        guards.prepare_to_change(self._fence.claim(), self._target, status, contents)
        if self._note.name in contents.history and not self._target.trial:
            self._note.remove()  # The same job runs once more, so that run is over.

    def write(self, batches: Iterator[pa.Table]) -> list[Piece]:
        return self._write(self._backfilled.checked(batches) if self._backfilled else batches)

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        self._resume.close_journal()
        if self._target.mode == "overwrite" and (
            rejects := self._job.rejects(of_whole_source=True)
        ):
            self._resume.give_up()
            raise all_rejected(self._fence.claim(), rejects[0])
        pieces = [piece for receipt in receipts for piece in receipt]
        try:
            staged = self._preparation.finish(self._header, pieces)
        except (TooManyDeletesError, UsageError):
            self._resume.give_up()
            raise
        except EtlError:
            self._check_not_overtaken(pieces)
            raise
        own = staged.pieces if any(piece.buckets for piece in pieces) else pieces
        partitions = frozenset(piece.folder for piece in own if piece.rows)
        self._staged = replace(staged, partitions=partitions, loads=self._loads)
        if self._target.may_overlap and (folders := folders_of(staged.removed)):
            self._fence.look(lambda: commit.check_movable(self._fence.claim(), folders))
        return replace(staged.summary, rows=staged.rows)

    def _check_not_overtaken(self, pieces: list[Piece]) -> None:
        """Blame a fault in rewriting the output on another job, if one has replaced its parts."""
        job, base = self._job, self._preparation.base
        if not (base and self._target.may_overlap):
            return
        folders = frozenset(piece.folder for piece in pieces)
        if any(piece.buckets for piece in pieces):  # These may hold rows of any partition.
            folders = frozenset(folders_of(base.paths))
        staged = Staged(job, self._header, base, base.schema, [], "m", job.result(), (), base.paths)
        found = self._fence.look(self._check_target)
        with self._giving_up_if_overtaken():
            rebased(replace(staged, partitions=folders), self._target, found)

    @contextmanager
    def _giving_up_if_overtaken(self) -> Iterator[None]:
        try:
            yield
        except OvertakenError:
            self._resume.give_up()
            raise

    def commit(self, receipts: list[list[Piece]]) -> Result:
        assert not self._target.trial, "a trial is abandoned before its commit"
        with self._giving_up_if_overtaken():
            return publish.publish(self._fence.claim(), self._target, self._staged, self._note)

    def abort(self) -> None:
        """What is staged may serve a resume, so `around_write` decides whether it goes."""
        self._resume.close_journal()

    def _clear_up(self) -> None:
        """The note goes last, as only then is the job over."""
        try:
            self._fence.release()
        except EtlError:  # The next job clears what is left.
            if not self._target.resume:
                return
        try:
            if self._note.is_published and not self._note.remove():
                self._fence.look(self._note.remove)
        except EtlError as error:
            # A scheduled job always resumes, so its next run would take itself for done.
            if self._target.resume:
                raise EtlError(
                    f"The rows are published, but the job could not end. {error} Run it again "
                    "with resume=True, which will not write them twice."
                ) from None


def _is_read_by(target: FolderTarget, source: Source[Any]) -> bool:
    return bool(guards.own_inputs(target, source))


def _open(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _create(store: WritableStore, folder: str, output: str | None, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}", output)
