"""A folder as a `Sink`: tasks stage files beside it, and the commit renames them into place."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from etl.errors import CheckError, EtlError, OvertakenError
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sinks.files.base import Base
from etl.sinks.files.compaction import compacted_by
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.prepare import check_schema
from etl.sinks.files.scratch import check_visible, creator
from etl.sinks.folder import commit, guards, publish
from etl.sinks.folder.commit_note import CommitNote, could_not_end
from etl.sinks.folder.contents import Contents, check_outside_tables
from etl.sinks.folder.fence import Fence
from etl.sinks.folder.journal import find_saved
from etl.sinks.folder.path_sink import PathSink
from etl.sinks.folder.resume import Resume
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.sinks.folder.undo import folders_of
from etl.storage.base import Status
from etl.storage.staging import PIECES
from etl.write_job import WriteJob


class FolderSink(PathSink[FolderTarget]):
    """One write of a folder of parts, or of a single file."""

    _fence: Fence
    _found: guards.Found | None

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

    def _look_again(self) -> guards.Found:
        return self._fence.look(self._check_target)

    def _give_up(self) -> None:
        self._resume.give_up()

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks. The commit makes sure that no other job has moved them."""
        check_schema(self._target, job.schema)
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]

        def check_early() -> None:
            found = self._for_job(self._check_target())
            check(self._destination_in(found.base, ""))

        self._fence.claim_unless_refused(check_early)
        staging, found = self._claim()
        folder = (self._resume.saved or staging).folder
        return self._destination_in(found.base, f"{folder}/{PIECES}")

    def _destination_in(self, base: Base | None, pieces: str) -> Destination:
        store, output = self._target.waiting_store, self._target.path if base else None
        return self._destination(base, store, creator(store, pieces, output))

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
        job.check_workers(functools.partial(check_visible, store, staging.folder, path))
        if not (target.trial or compacted_by(job)):  # Nothing resumes these.
            self._resume.open_journal(job.checkpoints, staging, self._header)

        pieces, output = staging.path(PIECES), target.existing_folder(found.status)
        job.save_rejects(creator(store, pieces))
        store = target.waiting_store
        writer = PieceWriter(target.format, store, pieces, target.partition_by, output)
        self._prepare_tasks(found.base, writer)

    def _prepare(self, status: Status, contents: Contents) -> None:
        guards.prepare_to_change(self._fence.claim(), self._target, status, contents)
        if self._note.name in contents.history and not self._target.trial:
            self._note.remove()  # The same job runs once more, so that run is over.

    def before_commit(self, receipts: list[list[Piece]]) -> Result:
        self._resume.close_journal()
        with self._giving_up_if_overtaken():
            preview = super().before_commit(receipts)
        if self._target.may_overlap and (folders := folders_of(self._staged.removed)):
            self._fence.look(lambda: commit.check_movable(self._fence.claim(), folders))
        return preview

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
            if self._target.resume:
                raise could_not_end(error) from None
