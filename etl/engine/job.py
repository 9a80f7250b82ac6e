"""One run of a query: open its sources, run its stages, and sum up what their tasks report."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from etl.attempt import on_cluster
from etl.counters import (
    MAP_INPUT_RECORDS,
    MAP_OUTPUT_RECORDS,
    REDUCE_OUTPUT_RECORDS,
    REJECTED_RECORDS,
)
from etl.engine.job_log import JobLog
from etl.engine.plan.query import Query
from etl.engine.run.executor import Executor
from etl.engine.run.partition import Cap, Partition, Receipt
from etl.engine.run.runner import Consume, OnReceipt, Runner
from etl.engine.run.termination import clean_up_on_sigterm
from etl.incremental import Incremental
from etl.log import logger
from etl.result import TaskRun


class Job:
    """A query whose sources are open, with the runner for its stages."""

    def __init__(self, query: Query, runner: Runner) -> None:
        self.query = query
        self.runner = runner
        self._partitions: list[Partition] | None = None

    def partitions(self) -> list[Partition]:
        """Return the partitions of the last stage. The first call runs the stages before it."""
        if self._partitions is None:
            # A source that cannot be planned fails here, before any stage runs.
            for scan in self.query.node.scans:
                self.runner.log.planned(scan.source, scan.splits)
            self._partitions = self.query.partitions(self.runner)
        return self._partitions

    def limit_tasks(self, most: int | None) -> None:
        """Let at most so many tasks of the last stage run at once, within their sources' limits."""
        if most is not None:
            partitions = self.partitions()
            size = min([most, *(each.cap.size for each in partitions if each.cap)])
            cap = Cap(f"etl-{self.runner.job}", size)
            self._partitions = [replace(each, cap=cap) for each in partitions]

    def run(
        self,
        name: str,
        consume: Consume,
        done: Mapping[int, Receipt] | None = None,
        on_receipt: OnReceipt | None = None,
    ) -> list[Receipt]:
        """Run every stage. `consume` takes the rows of each task of the last one."""
        partitions = self.partitions()
        receipts = self.runner.run(name, partitions, consume, done=done, on_receipt=on_receipt)
        self._partitions = None  # They hold on to all that was shuffled.
        self.runner.confirm()
        if not self.runner.create_rejects and (skipped := self.counters(name)[REJECTED_RECORDS]):
            logger.warning("Skipped %s bad records. A write to a folder saves them there.", skipped)
        return receipts

    def counters(self, last_stage: str) -> Counter[str]:
        total = Counter({MAP_INPUT_RECORDS: 0, MAP_OUTPUT_RECORDS: 0})
        for stage, partition, receipt in self.runner.finished:
            total.update(receipt.counters)
            if stage == last_stage:
                name = REDUCE_OUTPUT_RECORDS if partition.reduces else MAP_OUTPUT_RECORDS
                total[name] += receipt.rows
        return total

    def timeline(self) -> list[TaskRun]:
        return [
            TaskRun(stage, each.label, receipt.worker, receipt.start, receipt.stop, receipt.rows)
            for stage, each, receipt in self.runner.finished
            if receipt.worker
        ]

    @property
    def consistency(self) -> str | None:
        kinds = dict.fromkeys(source.consistency for source in self.query.sources)
        return "; ".join(kind for kind in kinds if kind) or None


@contextlib.contextmanager
def open_job(
    query: Query, executor: Executor, *, whole: bool = True, log: JobLog | None = None
) -> Iterator[Job]:
    """Hold the sources' sessions while a job runs. One that reads a few rows needs none."""
    query.schema()
    with clean_up_on_sigterm(), contextlib.ExitStack() as stack:
        stack.callback(on_cluster.reset, on_cluster.set(executor.client is not None))
        opened = _in_sessions(query, stack) if whole else query
        for source in opened.sources:
            executor.check_workers(source.probe)
        yield Job(opened, Runner(executor, log))


def _in_sessions(query: Query, stack: contextlib.ExitStack) -> Query:
    """Incremental sources begin first, so that a lookup table is no older than their new rows."""
    sources = query.sources
    order = sorted(range(len(sources)), key=lambda i: not isinstance(sources[i], Incremental))
    opened = {i: stack.enter_context(sources[i].session()) for i in order}
    places = iter(range(len(sources)))
    return query.with_sources(lambda _: opened[next(places)])
