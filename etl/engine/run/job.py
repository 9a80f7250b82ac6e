"""One run of a query: open its sources, build its parts, and check what they report."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from etl.attempt import on_cluster
from etl.counters import MAP_INPUT_RECORDS, MAP_OUTPUT_RECORDS, REDUCE_OUTPUT_RECORDS
from etl.engine.plan.frames import Frame
from etl.engine.plan.query import Concat, Grouped, Query, concat_schema, known_schema, push_down
from etl.engine.plan.reading import Reading, size_of
from etl.engine.run.calls import Executor
from etl.engine.run.part import Part
from etl.engine.run.runner import Runner
from etl.engine.run.termination import clean_up_on_sigterm
from etl.engine.shuffle.exchange import exchange
from etl.errors import EtlError, UsageError
from etl.ops.steps.functions import Unify
from etl.result import TaskRun
from etl.source import Source

T = TypeVar("T")

_QUICK_TO_SETTLE = 1 << 30  # bytes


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


def settle(query: Query, executor: Executor) -> Query:
    """Replace each source that guesses by one that has seen its whole input."""
    parallel_map = functools.partial(Runner(executor).map, "inspect")
    return query.with_sources(lambda s: s.settle(parallel_map) if s.provisional else s)


class FinalError(EtlError):
    """A fault that no source's guess can have caused."""


def on_best_guess(
    query: Query, executor: Executor, run: Callable[[Query], T], wanted: set[str] | None = None
) -> T:
    """Run on what the sources guess from a sample. If that fails, run on the settled truth."""
    guessing = any(source.provisional for source in query.sources)
    try:
        query = push_down(query, wanted)
        return run(query)
    except Exception as error:
        if isinstance(error, FinalError):
            raise
        # Asked again, since the files may have grown past the sample before the job began.
        if not (guessing or any(source.provisional for source in query.sources)):
            raise
        if not _worth_settling(query, error):
            error.add_note("Types were inferred from a sample. If one is wrong, pass schema=.")
            raise
        failure = error
    settled = settle(query, executor)
    if not any(map(_differ, query.sources, settled.sources)) and _is_own(failure):
        raise failure
    return run(push_down(settled, wanted))


def _is_own(error: Exception) -> bool:
    """Whether an error comes from the job's own steps, not from reading its sources."""
    return isinstance(error, UsageError) or not isinstance(error, EtlError)


def _worth_settling(query: Query, error: Exception) -> bool:
    """A mistake in a step is seldom the guess's fault, and should not wait for a long scan."""
    if not _is_own(error):
        return True
    guessing = (source for source in query.sources if source.provisional)
    return sum(size_of(split) for s in guessing for split in s.plan()) <= _QUICK_TO_SETTLE


def _differ(guess: Source[Any], truth: Source[Any]) -> bool:
    return not guess.schema.equals(truth.schema) or guess.identity() != truth.identity()
