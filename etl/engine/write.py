"""Run a query into a sink: begin, write in each task, and then commit or abort."""

import functools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from etl.attempt import Attempt
from etl.counters import BYTES_WRITTEN, MAP_INPUT_RECORDS, MAP_OUTPUT_RECORDS, RESUMED_TASKS
from etl.engine import bookmarks
from etl.engine.checkpoints import JobCheckpoints
from etl.engine.guesses import run_on_guess
from etl.engine.job import Job, open_job
from etl.engine.job_log import JobLog
from etl.engine.plan import checked_loads
from etl.engine.plan.grouped import Grouped
from etl.engine.plan.query import Query
from etl.engine.plan.scan import Scan
from etl.engine.run.connect import current_executor
from etl.engine.run.executor import Executor
from etl.engine.run.partition import Receipt
from etl.engine.run.writing import require_picklable, write_all
from etl.engine.shuffle.spool import temporary_folder
from etl.incremental import Destination, Watermark
from etl.ops.aggregate import Grouping
from etl.result import Result, TaskRun
from etl.sink import Sink
from etl.source import Source
from etl.write_job import CreateFile

T = TypeVar("T")

_STAGE = "write"
_KEY_BYTES = 12 << 20  # for a reducer; sorting bare keys takes many times their size


def write(query: Query, sink: Sink[Any]) -> Result:
    """Publish all of a query's rows, or none."""
    with staged(query, sink) as job:
        result = job.commit()
    return replace(result, seconds=job.seconds)


@contextmanager
def staged(
    query: Query, sink: Sink[Any], executor: Executor | None = None
) -> Iterator["StagedWrite"]:
    """Do all of a write but its commit, which the block may call, at any time and on any thread.

    A block that ends in any other way abandons the write. The sink hears of that as of a failure,
    so it may keep the staged work for a resume.
    """
    job = _Write(query, sink, executor)
    job.log.started(job.sources)
    with job.log.on_failure(), suppress(_AbandonedError), sink.around_write(job) as earlier:
        held = StagedWrite(job, earlier if isinstance(earlier, Result) else None)
        with job.aborting():
            if held.result:
                job.log.found_published()
            elif job.has_no_columns():
                held.result = job.nothing()
            else:
                held.preview = job.stage()
            yield held
            if held.result is None:
                raise _AbandonedError
    if held.result:
        job.log.committed(replace(held.result, seconds=held.seconds))
        for source in job.sources:
            source.committed()


def _follow(query: Query, destination: Destination) -> Query:
    checked_loads.require_unique_across_runs(query, destination)
    return bookmarks.follow(query, destination)


class _AbandonedError(Exception):
    """Tells a sink that its staged rows are not to be committed."""


@dataclass
class StagedWrite:
    """A write that lacks only its commit. It has a `result` once any run has committed it."""

    _job: "_Write"
    result: Result | None
    preview: Result | None = None
    """What the commit would do."""

    @property
    def seconds(self) -> float:
        return time.time() - self._job.started

    def commit(self) -> Result:
        self.result = self.result or self._job.commit()
        return self.result


class _Write:
    """One write, which is also the `WriteJob` that its sink sees."""

    _job: Job
    _receipts: list[Receipt]
    _values: list[Any]
    _has_begun = False

    def __init__(self, query: Query, sink: Sink[Any], executor: Executor | None) -> None:
        self.started = time.time()
        self._query, self._sink, self._given_executor = query, sink, executor
        self._name = sink.describe()  # Asked now, as it must not fail after the commit.
        self.log = JobLog(self._name)
        self._later_tasks: list[TaskRun] = []
        self.checkpoints = JobCheckpoints(query)
        self.schema: pa.Schema | None = None
        self.watermarks: Sequence[Watermark] = ()
        self.attachments: Mapping[str, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as None, so that a sink can keep its job and still be sent to the workers."""
        return type(None), ()

    def has_no_columns(self) -> bool:
        """Narrow the sources that follow first, and tell whether a new output has to wait."""
        if not any(map(bookmarks.follows_first, self.sources)):
            return False
        follow = functools.partial(bookmarks.follow_first, self._query)
        destination = self._sink.as_destination(self, follow)
        self._query = follow(destination)
        return destination.mode in ("append", "merge") and bookmarks.awaits_first_row(self._query)

    def nothing(self) -> Result:
        checked_loads.judge_no_rows(self._query)
        waiting = next(filter(bookmarks.follows_first, self.sources))
        logging.getLogger("etl").warning(
            "Nothing was written to %s: %s has no rows yet.", self._name, waiting.describe()
        )
        counters = Counter({MAP_INPUT_RECORDS: 0, MAP_OUTPUT_RECORDS: 0})
        return Result(self._name, rows=0, bytes=0, files=[], counters=counters)

    def stage(self) -> Result:
        self._executor = self._given_executor or current_executor()
        run_on_guess(self._query, self._executor, self._stage_rows, log=self.log)
        self._values = [receipt.value for receipt in self._receipts]
        return self._summed_up(self._sink.before_commit(self._values))

    def commit(self) -> Result:
        own = self._sink.commit(self._values)
        self._has_begun = False  # Nothing is left to abort.
        return self._summed_up(own)

    def _summed_up(self, own: Result | None) -> Result:
        result = own if isinstance(own, Result) else self.result()
        return replace(result, tasks=self._job.timeline() + self._later_tasks)

    def _stage_rows(self, query: Query) -> None:
        self._query, self.schema = query, query.schema()
        if query.node.is_incremental:
            follow = functools.partial(_follow, query)
            query = follow(self._sink.as_destination(self, follow))
        with self.aborting(), open_job(query, self._executor, log=self.log) as job:
            self._job, self._query, checkpoints = job, job.query, self.checkpoints
            checkpoints.start(job)
            self._has_begun = True
            self._sink.begin(self)
            if self._executor.client:
                require_picklable(self._sink, self._name)
            consume = functools.partial(write_all, self._sink)
            job.limit_tasks(self._sink.max_tasks)
            self._receipts = job.run(_STAGE, consume, checkpoints.done, checkpoints.on_receipt)
            self._query, self.schema = job.query, self._receipts[0].schema
            if query.node.is_incremental:
                self._take_watermarks()

    def _take_watermarks(self) -> None:
        with Attempt().active() as attempt:  # A source may attach files here, as in its tasks.
            self.watermarks = bookmarks.watermarks(self._job)
        for _, _, receipt in self._job.runner.finished:
            attempt.attachments |= receipt.attachments
        self.attachments = attempt.attachments

    @contextmanager
    def aborting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            has_begun, self._has_begun = self._has_begun, False
            try:
                if has_begun:
                    self._sink.abort()
            except Exception as second:
                error.add_note(f"Then {self._name} failed to abort: {second!r}")
            raise

    # What `WriteJob` promises.

    @property
    def sources(self) -> Sequence[Source[Any]]:
        return self._query.sources

    def result(self) -> Result:
        counters = self._job.counters(_STAGE)
        if self.checkpoints.done:
            counters[RESUMED_TASKS] = len(self.checkpoints.done)
        values = tuple(each.last_value for each in self.watermarks)
        return Result(
            path=self._name,
            rows=sum(receipt.rows for receipt in self._receipts),
            bytes=counters[BYTES_WRITTEN],
            files=[],
            counters=counters,
            consistency=self._job.consistency,
            last_value=values[0] if len(values) == 1 else values or None,
            tasks=self._job.timeline(),
        )

    def is_busy(self) -> bool:
        return bookmarks.is_busy(self._job)

    def last_stage(self) -> tuple[int, bool]:
        partitions = self._job.partitions()
        return len(partitions), all(each.reduces for each in partitions)

    def save_rejects(self, create: CreateFile) -> None:
        self._job.runner.create_rejects = create

    def rejects(self, *, of_whole_source: bool = False) -> list[str]:
        tasks = [(each.scan_id, receipt) for _, each, receipt in self._job.runner.finished]
        gave_rows = {scan for scan, receipt in tasks if receipt.counters.get(MAP_INPUT_RECORDS)}
        own = (receipt for scan, receipt in tasks if not (of_whole_source and scan in gave_rows))
        return [receipt.rejects for receipt in own if receipt.rejects]

    @property
    def local_folder(self) -> str | None:
        return temporary_folder() if self._executor.client is None else None

    def check_workers(self, probe: Callable[[], object]) -> None:
        self._executor.check_workers(probe)

    def map(self, name: str, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        return self._job.runner.map(name, function, items)

    def reduce(
        self,
        source: Source[Any],
        key: Sequence[str],
        function: Callable[[Iterator[pa.Table]], T],
    ) -> tuple[list[T], Counter[str]]:
        keys = Query(Scan(source))
        query = Query(Grouped(Grouping.gathering(key), _KEY_BYTES, inputs=(keys,)))
        with open_job(query, self._executor, log=self.log) as job:
            receipts = job.run(_STAGE, function)
        self._later_tasks += job.timeline()
        return [receipt.value for receipt in receipts], job.counters(_STAGE)
