"""Stage every table, and only then publish them."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from etl import log
from etl.attempt import Attempt
from etl.counters import RESUMED_TASKS
from etl.databases.address import blanked
from etl.databases.cancel import in_threads
from etl.dataset.dataset import query_of
from etl.engine.run.executor import Executor
from etl.engine.write import StagedWrite, staged
from etl.errors import (
    CannotResumeError,
    EtlError,
    SchemaMismatchError,
    UsageError,
    add_details,
    plural,
)
from etl.result import Result
from etl.sources.sql.source import KEY_RANGES
from etl.sync.load import Load
from etl.sync.origin import Origin
from etl.sync.output import Note
from etl.sync.report import Status, SyncError, SyncResult, SyncUsageError, TableOutcome

_log = logging.getLogger("etl.sync")

_COMMITS_AT_ONCE = 8  # Each waits for a disk or a NameNode.
_FAILURES_SHOWN = 20


@dataclass(eq=False)
class _Job:
    """One table on its way through a run. `held` keeps its write open."""

    name: str
    prepare: Callable[[], Load]
    held: ExitStack = field(default_factory=ExitStack)
    status: Status = "skipped"
    action: str | None = None
    result: Result | None = None
    error: Exception | None = None
    load: Load = field(init=False)
    write: StagedWrite = field(init=False)


@dataclass(eq=False, repr=False)
class Run:
    """One run over some tables of an origin. `secrets` are kept out of its errors."""

    origin: Origin
    executor: Executor
    note: Note
    keep_going: bool = False
    resume: bool = False
    dry_run: bool = False
    secrets: Sequence[str] = ()
    _has_failed: bool = False

    def of(self, tables: Mapping[str, Callable[[], Load]]) -> SyncResult:
        """Run the tables, each with the function that prepares its load. Raise if any fails."""
        started, jobs = time.time(), [_Job(*each) for each in tables.items()]

        def result() -> SyncResult:
            return SyncResult({j.name: self._outcome(j) for j in jobs}, time.time() - started)

        try:
            with Attempt(reserve=self.executor.reserve).active():
                self._run(jobs)
            if failed := [job for job in jobs if job.error]:
                raise self._failure(failed, result())
        except BaseException as error:
            published = sum(job.status == "published" for job in jobs)
            if 0 < published < len(jobs) and not isinstance(error, SyncError):
                error.add_note(
                    f"{published:,} of {len(jobs):,} tables are published. To finish this run, "
                    "start it again with --resume."
                )
            add_details(error, tables={n: t.facts() for n, t in result().tables.items()})
            raise
        return result()

    def _run(self, jobs: list[_Job]) -> None:
        written_once = self.note.load() if self.resume else set()
        if not (self.resume or self.dry_run):
            self.note.remove()
        self._each(jobs, lambda job: self.origin.hold(job.name), 1, unless_failed=False)
        self._each(jobs, self._prepare, self.origin.connections, unless_failed=False)
        for job in jobs:
            if job.name in written_once and not (job.error or job.load.repeatable):
                job.status = "published"
        with self._published([job for job in jobs if job.status != "published"]) as published:
            if written := {job.name for job in published if not job.load.repeatable}:
                self.note.save(written_once := written_once | written)
        self._follow_up(published)
        if written_once and not (self._has_failed or self.dry_run):
            self.note.remove()

    @contextmanager
    def _published(self, jobs: list[_Job]) -> Iterator[list[_Job]]:
        """Stage and commit. Until the block has ended well, a resume knows what was committed."""
        with ExitStack() as stack:
            for job in jobs:
                stack.push(job.held)
            ready = [job for job in jobs if not job.error]
            self._each([j for j in ready if j.load.is_small], self._stage, self.origin.connections)
            self._each([j for j in ready if not j.load.is_small], self._stage, 1)
            # Once one table is published, the failure of another holds back no more.
            if not (self.dry_run or self._must_stop):
                self._each(jobs, self._commit, _COMMITS_AT_ONCE, unless_failed=False)
            yield [job for job in jobs if job.status == "published"]
            self._each(jobs, lambda job: None, _COMMITS_AT_ONCE, unless_failed=False, hold=False)

    def _follow_up(self, published: list[_Job]) -> None:
        """Run the loads that others ask for, and take what has changed since a resumed one read."""
        later = {}
        for job in published:
            resumed = job.result and job.result.counters[RESUMED_TASKS]
            # A load that kept none of its pages has still stopped at their saved mark.
            if self.resume and job.result and self.origin.snapshot.is_held:
                resumed = resumed or job.result.consistency == KEY_RANGES
            if job.load.then or (resumed and job.load.incremental):
                later[job] = _Job(job.name, job.load.then or job.prepare)
        second, jobs = replace(self, resume=False, keep_going=True), list(later.values())
        second._each(jobs, second._prepare, self.origin.connections)
        with second._published(jobs):
            self._has_failed |= second._has_failed
        for job, then in later.items():
            job.error = then.error
            if job.result and then.result and not job.load.then:
                job.result.counters.update(then.result.counters)
                job.result = replace(job.result, consistency=then.result.consistency)

    @property
    def _must_stop(self) -> bool:
        return self._has_failed and not (self.keep_going or self.dry_run)

    def _each(
        self,
        jobs: Sequence[_Job],
        step: Callable[[_Job], object],
        threads: int,
        *,
        unless_failed: bool = True,
        hold: bool = True,
    ) -> None:
        """Take the tables that have not failed through a step. A failure abandons that write."""

        def attempt(job: _Job) -> None:
            if job.error or (unless_failed and self._must_stop):
                return
            try:
                with job.held.pop_all() as held:
                    step(job)
                    if hold:
                        job.held.push(held.pop_all())
            except Exception as error:
                job.error, self._has_failed = error, True
                self._report(job)

        in_threads(attempt, jobs, threads)

    def _prepare(self, job: _Job) -> None:
        job.load = job.prepare()
        job.action = job.load.action

    def _stage(self, job: _Job) -> None:
        # A small table is quickly read again, and is then as new as the others.
        is_worth_keeping = job.load.resumable and not (job.load.is_small and job.load.repeatable)
        resume = self.resume and is_worth_keeping and not self.dry_run
        try:
            self._stage_once(job, resume)
        except CannotResumeError:
            self._stage_once(job, resume=False)
        except SchemaMismatchError as error:
            if job.load.advice:
                error.add_note(job.load.advice)
            raise
        job.status = "planned" if self.dry_run else "staged"
        self._report(job)

    def _stage_once(self, job: _Job, resume: bool) -> None:
        load = job.load
        with ExitStack() as stack:
            write = staged(query_of(load.dataset), load.sink(resume), self.executor)
            job.write = stack.enter_context(write)
            if preview := job.write.preview:
                preview = load.review(preview) if load.review else preview
                job.result = replace(preview, seconds=job.write.seconds)
            if not self.dry_run:
                job.held.push(stack.pop_all())

    def _commit(self, job: _Job) -> None:
        started, seconds = time.time(), job.result.seconds if job.result else 0.0
        result = job.write.commit()
        job.result = replace(result, seconds=seconds + time.time() - started)
        job.status = "published"
        self._report(job)

    def _outcome(self, job: _Job) -> TableOutcome:
        if job.error is None:
            return TableOutcome(job.status, job.action, job.result)
        kind = "" if isinstance(job.error, EtlError) else f"{type(job.error).__name__}: "
        message = "\n".join([f"{kind}{job.error}", *getattr(job.error, "__notes__", ())])
        result = job.result if job.status == "published" else None
        return TableOutcome("failed", job.action, result, blanked(message, self.secrets))

    def _report(self, job: _Job) -> None:
        if _log.isEnabledFor(logging.INFO):
            outcome = self._outcome(job)
            facts: dict[str, Any] = log.cleaned({"table": job.name, "rows": 0} | outcome.facts())
            detail = facts.get("error") or plural(facts["rows"], "row")
            extra = {"event": "table", "facts": facts, **facts}
            _log.info("%s: %s. %s", job.name, outcome.status, detail, extra=extra)

    def _failure(self, failed: list[_Job], result: SyncResult) -> SyncError:
        published = sum(each.status == "published" for each in result.tables.values())
        title = f"{len(failed):,} of {plural(len(result.tables), 'table')}"
        if self.dry_run:
            lines = [f"{title} would fail."]
        elif published:
            lines = [f"{title} failed, and {published:,} published."]
        else:
            others = f" and {len(failed) - 1:,} more" if failed[1:] else ""
            lines = [f'Stopped at table "{failed[0].name}"{others}. Nothing was published.']
        for job in failed[:_FAILURES_SHOWN]:
            lines.append(f'Table "{job.name}": {result.tables[job.name].error}')
        if more := [job.name for job in failed[_FAILURES_SHOWN:]]:
            lines.append(f"These failed too: {', '.join(more)}.")
        if not self.dry_run and len(failed) < len(result.tables):
            or_else = "" if published else " To publish the other tables now, add --keep-going."
            lines.append(f"Mend that, and run again with --resume to finish this run.{or_else}")
        is_usage = all(isinstance(job.error, UsageError) for job in failed)
        kind = SyncUsageError if is_usage and not self.keep_going and not published else SyncError
        error = kind("\n".join(lines))
        error.result = result
        error.__cause__ = next((j.error for j in failed if not isinstance(j.error, EtlError)), None)
        return error
