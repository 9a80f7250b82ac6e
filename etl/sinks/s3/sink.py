"""S3 as a `Sink`: tasks leave their uploads open, and the commit completes them."""

import contextlib
import functools
import logging
import posixpath
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace

from etl import log
from etl.errors import EtlError, OvertakenError
from etl.incremental import Destination, Incremental
from etl.result import Result
from etl.sinks.files.parts import Piece
from etl.sinks.files.prepare import check_schema
from etl.sinks.files.scratch import creator
from etl.sinks.folder import guards
from etl.sinks.folder.commit_note import could_not_end
from etl.sinks.folder.contents import check_outside_tables
from etl.sinks.folder.fence import job_name
from etl.sinks.folder.path_sink import PathSink
from etl.sinks.owner import EXCLUSIVE, VISITOR, Owner
from etl.sinks.s3.commit import Commit
from etl.sinks.s3.note import S3CommitNote
from etl.sinks.s3.pieces import S3PieceWriter
from etl.sinks.s3.run import Run, lost
from etl.sinks.s3.run_store import RunStore
from etl.sinks.s3.sweep import Sweep
from etl.sinks.s3.target import S3Target
from etl.storage.base import MissingPathError
from etl.storage.s3.snapshot import Snapshot
from etl.storage.s3.store import S3Store
from etl.storage.stash import Stash
from etl.write_job import WriteJob


class S3Sink(PathSink[S3Target]):
    """One write of a folder of parts, or of a single file."""

    _stash: Stash | None = None

    @contextlib.contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        target, self._job, self._loads = self._target, job, []
        self._run = run = Run(target, job_name(target, job))
        try:
            run.start(single_file=target.single_file)
            Sweep(target, run, is_ending=False).clear(self._is_twin)
            with self._explained():
                yield self._look_first()
        except BaseException:
            with contextlib.suppress(EtlError):  # What cannot be done now, the next write does.
                self._end()
            raise
        self._clear_up()

    def _is_twin(self, other: Owner) -> bool:
        """Whether a run is one that this one resumes. Both would add the same rows."""
        return self._target.resume and self._target.may_overlap and other.job == self._run.owner.job

    def _is_beaten(self, other: Owner) -> bool:
        """Whether an earlier run has lost, as this one has committed."""
        jobs = (self._run.owner.job, other.job)
        return self._run.has_committed and EXCLUSIVE in jobs and VISITOR not in jobs

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Blame a missing upload or file on the job that cleared it away, if there is one."""
        try:
            yield
        except EtlError as error:
            is_plain = isinstance(error, OvertakenError) or self._run.bid_on
            if isinstance(error, MissingPathError) or not (is_plain or self._run.has_committed):
                self._run.check_live()
            raise

    def _look_first(self) -> Result | None:
        """Check the target. To resume, find what an earlier run of the job has published."""
        self._first = Snapshot(self._target.store, self._target.path)
        target = self._target.as_in(self._first)
        self._note = S3CommitNote(target, self._job.checkpoints, self._run)
        if target.resume and (earlier := self._note.load()):
            return earlier
        status = guards.check_mode(target)
        if status and status.is_dir == target.single_file:
            there, new = ("folder", "file") if status.is_dir else ("file", "folder")
            raise EtlError(
                f"Will not overwrite {target.url}: it is a {there}, and on S3 a {new} cannot take "
                "its place in one step. Remove it, or choose another path."
            )
        if target.mode != "error":
            check_outside_tables(target.store, target.path)
        self._found = guards.check_target(target, self._job)
        if target.mode == "overwrite":
            guards.check_replaceable(target, self._found.contents)
        return None

    def _look_again(self) -> guards.Found:
        target = self._target
        return guards.check_target(target.as_in(Snapshot(target.store, target.path)), self._job)

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Read the bookmarks. The commit makes sure that no other job has moved them."""
        check_schema(self._target, job.schema)
        self._loads = [each for each in job.sources if isinstance(each, Incremental)]
        store, base = self._target.store, self._for_job(self._found).base
        return self._destination(base, store, creator(store, self._run.scratch))

    def begin(self, job: WriteJob) -> None:
        target, run, base = self._target, self._run, self._for_job(self._found).base
        check_schema(target, job.schema)
        self._header = job.checkpoints.header() | {"id": uuid.uuid4().hex}
        self._note.name_after_plans()
        if not target.trial:
            self._note.remove()  # If the same job runs once more, its earlier run is over.
        job.check_workers(functools.partial(_check_visible, target.store, run.record))
        job.save_rejects(creator(target.store, run.scratch))
        run.has_written = True
        self._stash = Stash(job.local_folder) if job.local_folder else None
        letter = "r" if target.key or job.last_stage()[1] else "m"
        self._writer = S3PieceWriter(
            target.format,
            store=RunStore.of(target.store, target.path, run.scratch, self._stash),
            folder=run.scratch,
            partition_by=target.partition_by,
            path=target.path,
            run=run.id,
            stem=f"part-{letter}-{base.next_number if base else 0:05d}",
            is_single_file=target.single_file,
            is_trial=target.trial,
        )
        # Earlier rows that are written again, for a new schema, sort before those of the tasks.
        self._prepare_tasks(base, replace(self._writer, stage=1))
        self._preparation = replace(self._preparation, writer=self._writer)

    def _check_not_overtaken(self, pieces: list[Piece]) -> None:
        target = self._target
        if (
            not target.may_overlap
            and Snapshot(target.store, target.path).record != self._first.record
        ):
            raise lost(target.url) from None
        super()._check_not_overtaken(pieces)

    def commit(self, receipts: list[list[Piece]]) -> Result:
        assert not self._target.trial, "a trial is abandoned before its commit"
        run, first = self._run, self._first
        twins = {other for other, owner in run.earlier.items() if self._is_twin(owner)}
        twins.difference_update(first.record.commits if first.record else ())
        commit = Commit(self._target, run, self._staged, self._writer, self._note, first, twins)
        return commit.publish()

    def _end(self) -> None:
        try:
            Sweep(self._target, self._run, is_ending=True).clear(self._is_beaten)
        finally:
            self._run.stop()
            if self._stash:
                self._stash.clear()

    def _clear_up(self) -> None:
        """The note goes last, as only then is the job over."""
        try:
            self._end()
        except EtlError as error:
            message = f"{self._target.url}: The next write will finish clearing up. {error}"
            log.event("not_cleared", message, level=logging.WARNING, path=self._target.url)
        try:
            if self._note.is_published:
                self._note.remove()
        except EtlError as error:
            if self._target.resume:
                raise could_not_end(error) from None


def _check_visible(store: S3Store, record: str) -> None:
    if store.stat(record) is None:
        raise EtlError(
            f"it cannot see {store.url(posixpath.dirname(record))}, which the client sees. Give "
            'the workers the same S3, by "endpoint_url" in storage_options.'
        )
