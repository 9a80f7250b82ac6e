"""A job that writes: stage every task's rows, then publish them all at once."""

import contextlib
import functools
import posixpath
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from etl.counters import BYTES_WRITTEN, RESUMED_TASKS
from etl.engine import assemble, resume
from etl.engine.connect import current_executor
from etl.engine.job import FinalError, Job, on_best_guess, open_job, settle
from etl.engine.journal import Journal, Saved
from etl.engine.part import Receipt
from etl.engine.query import Query, known_schema, push_down
from etl.engine.result import Result
from etl.errors import EtlError
from etl.output import commit, existing
from etl.output.existing import Base
from etl.output.formats import Format
from etl.output.formats.partitioning import file_schema
from etl.output.parts import Piece, write_pieces
from etl.output.rejects import RejectFile
from etl.output.staging import Stage, repair
from etl.output.target import Target
from etl.steps.chain import function_steps
from etl.storage import resolve_writable
from etl.storage.base import WritableStore
from etl.storage.manifest import FileEntry, Manifest
from etl.storage.staging import JOURNAL, PIECES


def write(query: Query, target: Target, format: Format) -> Result:
    """Run a query into a target. Unless this returns, the target is as it was."""
    store, path = resolve_writable(target.path, target.storage_options)
    # The real path, so that a link to the output stays a link and every spelling meets one fence.
    run = _Run(store, store.identify(path)[1], target, format)
    try:
        result = run.execute(query)
    except BaseException:
        run.abandon()
        raise
    with contextlib.suppress(EtlError):  # the job is done, and the next one clears what is left
        run.claim().release()
    return replace(result, seconds=time.time() - run.started)


@dataclass
class _Run:
    store: WritableStore
    path: str
    target: Target
    format: Format
    started: float = field(default_factory=time.time)
    stage: Stage | None = None
    saved: Saved | None = None
    journal: Journal | None = None

    def claim(self) -> Stage:
        self.stage = self.stage or Stage.claim(self.store, self.path)
        return self.stage

    def execute(self, query: Query) -> Result:
        if self.target.resume and (record := resume.published(self.store, self.path)):
            self.claim().start()
            mine = record.files[len(record.files) - record.job["files"] :]
            return self._result(mine, Counter(record.job["counters"]), record.job["consistency"])
        existing.check_mode(self.store, self.path, self.target)
        executor = current_executor()
        if self.target.resume and query.map_only:
            self.saved = resume.find(self.store, self.claim().earlier)
        if self.saved and not self.saved.header["guessing"]:
            query = settle(push_down(query), executor)

        def attempt(query: Query) -> _Staged:
            if (schema := known_schema(query)) is not None:
                self.format.check(file_schema(schema, self.target.partition_by))
            with open_job(query, executor) as job:
                try:
                    return self._stage_rows(job)
                except EtlError:
                    with _final():
                        if self.stage:
                            self.stage.check_held()
                    raise

        return self._publish(on_best_guess(query, executor, attempt))

    def abandon(self) -> None:
        """Put back what a commit set aside. Keep the staging only if a resume could use it."""
        if self.stage is None:
            return
        with contextlib.suppress(EtlError):  # what cannot be done now, the next write does
            repair(self.store, self.path, self.stage.folder)
            if not (self.journal and self.journal.used):
                self.stage.release()

    def _prepare(self, job: Job) -> tuple[Stage, Base | None, dict[str, Any]]:
        """Plan, check the target, and make the staging ready. Return the journal's header too."""
        store, path, target = self.store, self.path, self.target
        marks = resume.fingerprint(job.query, target, self.format) if job.query.map_only else {}
        if self.saved:
            with _final():
                resume.restore(job, self.saved, marks)
        job.plan()
        with _final():
            if store.stat(path):  # a job that is refused should not fence out another
                self._check_target(job)
            stage = self.claim()
            base = self._check_target(job)
            if self.journal:  # the first try ran on a wrong guess
                store.delete(stage.path(JOURNAL))
            stage.start(self.saved.folder if self.saved else None)
            job.runner.check_workers(functools.partial(_check_visible, store, stage.folder, path))
        return stage, base, self.saved.header if self.saved else resume.header(job, marks)

    def _check_target(self, job: Job) -> Base | None:
        store, path, target = self.store, self.path, self.target
        status = existing.check_mode(store, path, target)
        if status and target.mode == "overwrite":
            inputs = (each for reading in job.readings for each in reading.source.inputs())
            existing.check_not_input(store, path, inputs)
            if status.is_dir:
                existing.job_files(store, path)
        elif status:
            return existing.find_base(store, path, self.format, target.partition_by)
        return None

    def _stage_rows(self, job: Job) -> "_Staged":
        stage, base, header = self._prepare(job)
        saved, self.saved = self.saved, None
        store, target, folder = self.store, self.target, stage.path(PIECES)
        job.runner.rejects = RejectFile(store, folder)
        parts = job.parts()
        joined = target.joined and (len(parts) > 1 or not target.single_file)
        shape = base and replace(base, files=(), record=None)  # all that tasks need of it
        consume = functools.partial(
            _write_rows, self.format, store, folder, target.partition_by, joined, shape
        )
        steps = [function_steps(part.steps) for part in parts]
        done = {i: saved.receipt(i, steps[i]) for i in saved.entries} if saved else {}
        self.journal = journal = Journal(store, stage.folder, None if saved else header)

        def save(index: int, receipt: Receipt) -> None:
            if job.query.map_only:
                journal.add(index, steps[index], receipt)

        with contextlib.closing(journal):
            receipts = job.runner.run("write", parts, consume, done=done, on_receipt=save)
        job.check()

        schema = receipts[0].schema if base is None or base.schema is None else base.schema
        pieces = [piece for receipt in receipts for piece in receipt.value]
        if joined:
            columns = file_schema(schema, target.partition_by)
            pieces = assemble.join(job.runner, pieces, target, self.format, store, folder, columns)
        letter = "r" if all(part.reduces for part in parts) else "m"
        return _Staged(job, header, base, schema, pieces, letter, len(done))

    def _publish(self, staged: "_Staged") -> Result:
        stage, job, base, target = self.claim(), staged.job, staged.base, self.target
        pieces = [piece for piece in staged.pieces if piece.rows or base is None]
        first = base.next_number if base else 0
        names = assemble.part_names(pieces, staged.letter, first, self.format.suffix)
        files = tuple(FileEntry(names[p.name], p.rows, p.bytes, p.checksum) for p in pieces)
        counters = job.counters("write")
        counters[BYTES_WRITTEN] = sum(piece.bytes for piece in pieces)
        if staged.resumed:
            counters[RESUMED_TASKS] = staged.resumed
        about = {
            "id": staged.header["id"],
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "sources": [reading.source.describe() for reading in job.readings],
            "plans": staged.header["plans"],
            "consistency": job.consistency,
            "counters": counters,
            "files": len(files),
        }
        earlier = base.files if base else ()
        record = Manifest(
            self.format.record(), staged.schema, target.partition_by, earlier + files, about
        )
        try:
            rejected = self._commit(stage, staged, names, record)
        except EtlError:
            stage.check_held()
            raise
        result = self._result(files, counters, job.consistency)
        return replace(result, rejected=rejected, tasks=job.timeline())

    def _commit(
        self, stage: Stage, staged: "_Staged", names: dict[str, str], record: Manifest
    ) -> str | None:
        """Publish, and return the URL of the rejected records, if there are any."""
        store, base, overwrite = self.store, staged.base, self.target.mode == "overwrite"
        saved = [r.rejects for _, _, r in staged.job.runner.finished if r.rejects]
        rejects = assemble.gather_rejects(store, stage.path(PIECES), saved)
        if self.target.single_file:
            parent, name = posixpath.split(self.path)
            beside = posixpath.join(parent, f"_{name}.rejected.jsonl")
            if rejects:
                store.replace(stage.path(f"{PIECES}/{rejects}"), beside)
            commit.publish_file(stage, *names, overwrite=overwrite)
            if overwrite and not rejects:
                store.delete(beside)
            return rejects and store.url(beside)
        if rejects:
            names = {**names, rejects: f"_rejected-{base.next_number if base else 0:05d}.jsonl"}
        if base is None:
            commit.publish_folder(stage, names, record, overwrite=overwrite)
        elif names:
            commit.extend_folder(stage, names, record)
        return rejects and store.url(f"{self.path}/{names[rejects]}")

    def _result(
        self, files: Sequence[FileEntry], counters: Counter[str], consistency: str | None
    ) -> Result:
        single = self.target.single_file
        return Result(
            path=self.store.url(self.path),
            rows=sum(entry.rows or 0 for entry in files),
            bytes=sum(entry.bytes for entry in files),
            files=[self.store.url(self.path if single else f"{self.path}/{e.path}") for e in files],
            counters=counters,
            seconds=0.0,
            consistency=consistency,
        )


@dataclass(frozen=True)
class _Staged:
    """A job whose rows are all in the staging folder."""

    job: Job
    header: dict[str, Any]
    base: Base | None
    schema: pa.Schema
    pieces: list[Piece]
    letter: str
    resumed: int


@contextlib.contextmanager
def _final() -> Iterator[None]:
    try:
        yield
    except EtlError as error:
        raise FinalError(str(error)) from None


def _write_rows(
    format: Format,
    store: WritableStore,
    folder: str,
    partition_by: tuple[str, ...],
    joined: bool,
    base: Base | None,
    tables: Iterator[pa.Table],
) -> list[Piece]:
    tables = map(base.fit, tables) if base else tables
    stem = uuid.uuid4().hex  # each try has its own files, and only the receipt's are published
    return write_pieces(
        tables, format, store, folder, stem, partition_by=partition_by, joined=joined
    )


def _check_visible(store: WritableStore, folder: str, path: str) -> None:
    if store.stat(folder) is None:
        raise EtlError(
            f"it cannot see the folder of {store.url(path)}, which the client sees. On a cluster, "
            "write to hdfs:// or to a filesystem that every worker mounts at the same path."
        )
