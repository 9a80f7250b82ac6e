"""A job that writes: stage every task's rows, then publish them all at once."""

import contextlib
import functools
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from etl.counters import MAP_INPUT_RECORDS, RESUMED_TASKS
from etl.engine import assemble, finished, merge, publish, resume
from etl.engine.guesses import run_on_guess, settle
from etl.engine.journal import Journal, Saved
from etl.engine.plan import bookmarks, identity
from etl.engine.plan.query import Query, known_schema, push_down
from etl.engine.publish import Staged
from etl.engine.run.calls import Executor
from etl.engine.run.connect import current_executor
from etl.engine.run.job import Job, open_job
from etl.engine.run.part import Receipt
from etl.errors import EtlError, UsageError
from etl.formats.base import Format
from etl.ops.steps.chain import function_steps
from etl.result import Result
from etl.sinks.folder import commit, contents, existing, permissions
from etl.sinks.folder.contents import Contents
from etl.sinks.folder.existing import Base
from etl.sinks.folder.partitioning import file_schema
from etl.sinks.folder.parts import Piece, write_pieces
from etl.sinks.folder.rejects import RejectFile, first_rejected
from etl.sinks.folder.staging import Stage, repair
from etl.sinks.folder.target import Target
from etl.storage import resolve_writable
from etl.storage.base import MissingPathError, Status, WritableStore
from etl.storage.staging import JOURNAL, PIECES, staging_root
from etl.values.schema import empty_table

_Consumer = Callable[[Iterator[pa.Table]], list[Piece]]


def write(query: Query, target: Target, format: Format) -> Result:
    """Run a query into a target. All of its rows are published, or none."""
    store, path = resolve_writable(target.path, target.storage_options)
    # The real path, so that a link to the output stays a link and every spelling meets one fence.
    run = _Run(store, store.identify(path)[1], target, format)
    try:
        with run.fenced():
            result = run.execute(query)
    except BaseException:
        run.abandon()
        raise
    run.finish()
    return replace(result, seconds=time.time() - run.started)


@dataclass
class _Run:
    """One run of a write.

    `output` is the folder from which new files inherit, where there is one. `note` is the name
    under which `resume` would find this job finished.
    """

    store: WritableStore
    path: str
    target: Target
    format: Format
    started: float = field(default_factory=time.time)
    steps: str = ""
    recipe: finished.Recipe | None = None
    stage: Stage | None = None
    saved: Saved | None = None
    journal: Journal | None = None
    output: str | None = None
    note: str | None = None

    def claim(self) -> Stage:
        self.stage = self.stage or Stage.claim(self.store, self.path)
        return self.stage

    def _claim_unless_refused(self, check: Callable[[], object]) -> Stage:
        """Check first, as a job that is refused should not fence out another.

        That other job may be committing just now, so a refusal counts only if it is seen twice.
        """
        if self.stage is None and self.store.stat(staging_root(self.path)):
            with contextlib.suppress(MissingPathError):
                try:
                    check()
                except EtlError:
                    check()
        return self.claim()

    def execute(self, query: Query) -> Result:
        store, path, target = self.store, self.path, self.target
        if target.resume:
            self._claim_unless_refused(
                lambda: finished.any_note(store, path) or existing.check_mode(store, path, target)
            )
        else:
            existing.check_mode(store, path, target)
        if target.mode != "error":
            contents.check_outside_tables(store, path)
        self.steps = identity.of_steps(query)
        self.recipe = finished.Recipe.of(query, self.steps, target, self.format)
        if target.resume:
            if outcome := self._finished():
                self.claim().start()
                return publish.result(self.claim(), target, outcome)
            existing.check_mode(store, path, target)
            if query.map_only:
                self.saved = resume.find(store, path, target, self.claim().earlier)
        executor = current_executor()
        if self.saved and not self.saved.header["guessing"]:
            query = settle(push_down(query), executor)

        def attempt(query: Query) -> Staged:
            if (schema := known_schema(query)) is not None:
                self.format.check(file_schema(schema, self.target.partition_by))
            if self.target.mode == "merge":
                merge.check(self.format, self.target.key, schema)
            if bookmarks.is_incremental(query):
                query = self._follow(query)
            with self.fenced(), open_job(query, executor) as job:
                return self._stage_rows(job)

        staged = run_on_guess(query, executor, attempt)
        if target.mode == "overwrite":
            self._check_some_accepted(staged)
        if target.mode == "merge":
            try:
                staged = self._merge(staged, executor)
            except UsageError:
                self.journal = None  # No resume could get past it.
                raise
        return publish.publish(self.claim(), target, self.format, staged, self.note)

    def _finished(self) -> finished.Outcome | None:
        """Return what this very job published, if it then died before it could say so."""
        if self.recipe is None or not finished.any_note(self.store, self.path):
            return None
        self.note = self.recipe.present_note_name()
        return finished.load(self.store, f"{self.path}/{self.note}")

    def finish(self) -> None:
        """Clear up after the commit. The note goes last, as only then is the job over."""
        try:
            self.claim().release()
        except EtlError:  # The next job clears what is left.
            if not self.target.resume:
                return
        try:
            if self.note:
                self.store.delete(f"{self.path}/{self.note}")
        except EtlError as error:
            # A scheduled job always resumes, so its next run would take itself for done.
            if self.target.resume:
                raise EtlError(
                    f"The rows are published, but the job could not end. {error} Run it again "
                    "with resume=True, which will not write them twice."
                ) from None

    def abandon(self) -> None:
        """Put back what a commit set aside. Keep the staging only if a resume could use it."""
        if self.stage is None:
            return
        with contextlib.suppress(EtlError):  # what cannot be done now, the next write does
            repair(self.store, self.path, self.stage.folder)
            if not (self.journal and self.journal.used):
                self.stage.release()
                self.stage.remove_parents()

    def _prepare(self, job: Job) -> tuple[Stage, Base | None, dict[str, Any]]:
        """Plan, check the target, and make the staging ready. Return the journal's header too."""
        store, path, query = self.store, self.path, job.query
        marks = {}
        if query.map_only:
            marks = resume.fingerprint(query, self.steps, self.target, self.format)
        if self.saved:
            with _final():
                resume.restore(job, self.saved, marks)
        job.plan()
        header = self.saved.header if self.saved else resume.header(job, marks)
        self.note = self.recipe.note_name(header["plans"]) if self.recipe else None
        with _final():
            stage = self._claim_unless_refused(lambda: self._check_target(query))
            status, found, base = self._check_target(query)
            if self.journal:  # the first try ran on a wrong guess
                store.delete(stage.path(JOURNAL))
            stage.start(self.saved.folder if self.saved else None)
            if status:
                self._prepare_to_change(stage, status, found)
            job.runner.check_workers(functools.partial(_check_visible, store, stage.folder, path))
        return stage, base, header

    def _prepare_to_change(self, stage: Stage, status: Status, found: Contents) -> None:
        """Make sure that nothing of a target that exists will be lost or laid open."""
        store, path, target = self.store, self.path, self.target
        permissions.guard_staging(stage, status, found.folders)
        changed = () if target.mode == "append" else found.folders
        commit.rehearse(stage, status, changed, single_file=target.single_file)
        if target.mode == "overwrite":
            existing.check_replaceable(store, path, found, single_file=target.single_file)
        store.place_like(stage.path(PIECES), path)
        if status.is_dir and not target.single_file:
            self.output = path
        if self.note in found.history:  # The same job is to run once more, so that run is over.
            store.delete(f"{path}/{self.note}")

    def _check_target(self, query: Query) -> tuple[Status | None, Contents, Base | None]:
        """Raise unless the job may write. Return what is there, and what the job builds on."""
        store, path, target = self.store, self.path, self.target
        status = existing.check_mode(store, path, target)
        if status is None:
            return None, Contents(), None
        if target.mode == "overwrite":
            inputs = (each for source in query.sources for each in source.inputs())
            existing.check_not_input(store, path, inputs)
            return status, contents.survey(store, path) if status.is_dir else Contents(), None
        found = contents.survey(store, path, appending=True)
        base = existing.find_base(store, path, found, self.format, target.partition_by)
        if target.mode == "merge":
            existing.check_whole(base, found)
        return status, found, base.for_functions() if known_schema(query) is None else base

    def _check_some_accepted(self, staged: Staged) -> None:
        """Raise rather than replace an output by nothing because all input was unreadable."""
        saved = [each.rejects for _, _, each in staged.job.runner.finished if each.rejects]
        if saved and not staged.counters[MAP_INPUT_RECORDS]:
            first = first_rejected(self.store, self.claim().path(f"{PIECES}/{saved[0]}"))
            self.journal = None  # Nothing of this run is worth resuming.
            raise EtlError(
                f'Will not overwrite {self.store.url(self.path)}: on_error="skip" rejected every '
                f"record of the input. The first was {first} Check the input and the reader's "
                "options. To see all the rejected records, write to a new path without mode=."
            )

    def _follow(self, query: Query) -> Query:
        """Narrow incremental sources, behind the fence so that no other job moves the bookmarks."""

        def narrowed(folder: str) -> Query:
            _, _, base = self._check_target(query)
            return bookmarks.follow(query, self.store, self.path, self.target, base, folder)

        stage = self._claim_unless_refused(lambda: narrowed(""))
        return narrowed(f"{self.saved.folder if self.saved else stage.folder}/{PIECES}")

    def _stage_rows(self, job: Job) -> Staged:
        stage, base, header = self._prepare(job)
        saved, self.saved = self.saved, None
        store, target, folder = self.store, self.target, stage.path(PIECES)
        job.runner.rejects = RejectFile(store, folder)
        parts = job.parts()
        merging = target.mode == "merge"
        joined = target.joined and (len(parts) > 1 or not target.single_file) and not merging
        consume = (
            functools.partial(merge.stage, store, folder, target.key)
            if merging
            else self._writer(joined)
        )
        if base:
            shape = replace(base, files=(), record=None)  # all that tasks need of it
            consume = functools.partial(_fitted, shape, consume)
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
        pieces = self._pieces(job, receipts, schema, joined)
        letter = "r" if all(part.reduces for part in parts) else "m"
        counters = job.counters("write")
        if done:
            counters[RESUMED_TASKS] = len(done)
        progress = bookmarks.progress(job)
        if base and progress and not merging and not counters[MAP_INPUT_RECORDS]:
            pieces = []  # No row was read, though a groupby without keys makes a row of nothing.
        # The parts of an output without rows may have the schema that a function's guess gave.
        rewrites = bool(base and base.schema is None and base.record and not base.has_rows)
        rewrites &= any(piece.rows for piece in pieces)
        return Staged(job, header, base, schema, pieces, letter, counters, progress, [], rewrites)

    def _merge(self, staged: Staged, executor: Executor) -> Staged:
        """Rewrite the output with the new rows, unless that would change nothing."""
        target, base, schema = self.target, staged.base, staged.schema
        new = merge.NewRows(self.store, self.claim().path(PIECES), staged.pieces, schema)
        query, progress = merge.prepare(new, base, target, self.format, staged.progress)
        counters = staged.counters.copy()
        counters.update(dict.fromkeys(merge.COUNTERS, 0))
        staged = replace(staged, counters=counters, progress=progress)
        if query is None:
            if base:
                return staged
            return replace(staged, pieces=self._writer(False)(iter([empty_table(schema)])))
        with open_job(settle(query, executor), executor) as job:
            job.plan()
            receipts = job.runner.run("write", job.parts(), self._writer(target.joined))
            job.check()
            pieces = self._pieces(job, receipts, schema, target.joined)
        counted = job.counters("write")
        if not new.plan() and not any(counted[name] for name in merge.COUNTERS):
            return staged
        counters.update({name: counted[name] for name in merge.COUNTERS})
        merged = replace(staged, pieces=pieces, letter="r", rewrites=True)
        return replace(merged, later_tasks=job.timeline())

    def _writer(self, joined: bool) -> _Consumer:
        folder, partition_by = self.claim().path(PIECES), self.target.partition_by
        return functools.partial(
            _write_rows, self.format, self.store, folder, self.output, partition_by, joined
        )

    def _pieces(
        self, job: Job, receipts: Sequence[Receipt], schema: pa.Schema, joined: bool
    ) -> list[Piece]:
        pieces = [piece for receipt in receipts for piece in receipt.value]
        # A function that gave no rows has never shown its partition columns.
        if not joined or (self.target.partition_by and not pieces):
            return pieces
        target, folder = self.target, self.claim().path(PIECES)
        columns = file_schema(schema, target.partition_by)
        return assemble.join(
            job.runner, pieces, target, self.format, self.store, folder, columns, self.output
        )

    @contextlib.contextmanager
    def fenced(self) -> Iterator[None]:
        """Blame a fault on the later job that took the staging away, if there is one."""
        try:
            yield
        except EtlError:
            with _final():
                if self.stage:
                    self.stage.check_held()
            raise


@contextlib.contextmanager
def _final() -> Iterator[None]:
    try:
        yield
    except EtlError as error:
        raise EtlError(str(error)) from None


def _write_rows(
    format: Format,
    store: WritableStore,
    folder: str,
    output: str | None,
    partition_by: tuple[str, ...],
    joined: bool,
    tables: Iterator[pa.Table],
) -> list[Piece]:
    stem = uuid.uuid4().hex  # each try has its own files, and only the receipt's are published
    return write_pieces(
        tables, format, store, folder, stem, partition_by=partition_by, joined=joined, output=output
    )


def _fitted(base: Base, consume: _Consumer, tables: Iterator[pa.Table]) -> list[Piece]:
    return consume(map(base.fit, tables))


def _check_visible(store: WritableStore, folder: str, path: str) -> None:
    if store.stat(folder) is None:
        raise EtlError(
            f"it cannot see the folder of {store.url(path)}, which the client sees. On a cluster, "
            "write to hdfs:// or to a filesystem that every worker mounts at the same path."
        )
