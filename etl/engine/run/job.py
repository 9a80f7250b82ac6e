"""One run of a query: open its sources, build its parts, and check what they report."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from etl.attempt import on_cluster
from etl.counters import MAP_INPUT_RECORDS, MAP_OUTPUT_RECORDS, REDUCE_OUTPUT_RECORDS
from etl.engine.plan.frames import Frame
from etl.engine.plan.query import Concat, Grouped, Query, concat_schema, known_schema
from etl.engine.plan.reading import Reading
from etl.engine.run.calls import Executor
from etl.engine.run.part import Part
from etl.engine.run.runner import Runner
from etl.engine.run.termination import clean_up_on_sigterm
from etl.engine.shuffle.exchange import exchange
from etl.ops.steps.functions import Unify
from etl.result import TaskRun
from etl.source import Source


class Job:
    """A query whose sources are open, with the runner for its stages."""

    def __init__(self, query: Query, runner: Runner) -> None:
        self.query = query
        self.runner = runner
        self.readings = [Reading(source) for source in query.sources]
        self._concats: list[list[Unify]] = []

    def plan(self) -> None:
        """Plan every source, and make sure that the workers can read it."""
        for reading in self.readings:
            _ = reading.splits
            self.runner.check_workers(reading.source.probe)

    def parts(self) -> list[Part]:
        """Return the parts of the last stage. The stages before it run now, unless lazy."""
        return self._parts(self.query, iter(enumerate(self.readings)))

    def _parts(self, query: Query, readings: Iterator[tuple[int, Reading]]) -> list[Part]:
        origin, steps = query.origin, query.steps
        inputs = self._watched(query.inputs) if isinstance(origin, Concat) else query.inputs
        parts = [part for each in inputs for part in self._parts(each, readings)]
        if isinstance(origin, Source):
            number, reading = next(readings)
            parts = reading.parts(number)
        elif isinstance(origin, Grouped):
            reducers = exchange(origin.grouping, parts, self.runner)
            parts = [replace(part, reduces=True) for part in reducers]
        elif isinstance(origin, Concat | Frame):
            parts = origin.parts() if isinstance(origin, Frame) else parts
            steps = (Unify(schema=known_schema(Query(origin))), *steps)
        return [replace(part, steps=(*part.steps, *steps)) for part in parts] if steps else parts

    def _watched(self, queries: Sequence[Query]) -> Sequence[Query]:
        """End each input of a concat with a step that learns its columns, if they are unknown."""
        ends = [Unify(schema=known_schema(query)) for query in queries]
        self._concats.append(ends)
        return [query.then(end) for query, end in zip(queries, ends, strict=True)]

    def check(self) -> None:
        """Let each source confirm, from its tasks' findings, that it was read whole and once."""
        findings: defaultdict[int, list[Any]] = defaultdict(list)
        for _, part, receipt in self.runner.finished:
            if part.origin:
                findings[part.origin[0]] += receipt.findings
        for number, reading in enumerate(self.readings):
            reading.source.check(reading.splits, findings[number])
        for ends in self._concats:
            concat_schema([end.schema or self.runner.schema_after(end) for end in ends])

    def counters(self, last_stage: str) -> Counter[str]:
        total = Counter({MAP_INPUT_RECORDS: 0, MAP_OUTPUT_RECORDS: 0})
        for stage, part, receipt in self.runner.finished:
            total.update(receipt.counters)
            if stage == last_stage:
                total[REDUCE_OUTPUT_RECORDS if part.reduces else MAP_OUTPUT_RECORDS] += receipt.rows
        return total

    def timeline(self) -> list[TaskRun]:
        return [
            TaskRun(stage, part.label, receipt.worker, receipt.start, receipt.stop, receipt.rows)
            for stage, part, receipt in self.runner.finished
            if receipt.worker
        ]

    @property
    def consistency(self) -> str | None:
        kinds = dict.fromkeys(reading.source.consistency for reading in self.readings)
        return "; ".join(kind for kind in kinds if kind) or None


@contextlib.contextmanager
def open_job(query: Query, executor: Executor, *, whole: bool = True) -> Iterator[Job]:
    """Hold the sources' sessions while a job runs. One that reads a few rows needs none."""
    known_schema(query)
    runner = Runner(executor)
    with clean_up_on_sigterm(), runner.cleanup:
        runner.cleanup.callback(on_cluster.reset, on_cluster.set(executor.client is not None))
        if whole:
            query = query.with_sources(lambda s: runner.cleanup.enter_context(s.session()))
        yield Job(query, runner)
