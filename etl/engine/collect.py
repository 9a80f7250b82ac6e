"""The ways out that bring rows to the client, or hand them to Dask."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed

from etl.counters import input_notes
from etl.engine.guesses import run_on_guess, settle
from etl.engine.job import open_job
from etl.engine.plan.counting import NO_COLUMN, for_count
from etl.engine.plan.frame import INCREMENTAL_STAGE, as_dask
from etl.engine.plan.limited import run_first
from etl.engine.plan.query import Query
from etl.engine.plan.sorted import for_first
from etl.engine.run.connect import current_executor
from etl.engine.run.executor import Executor
from etl.engine.run.partition import Receipt
from etl.engine.run.runner import Consume, Runner
from etl.ops.steps.frames import to_frame
from etl.ops.steps.functions import FunctionStep, Unify
from etl.ops.steps.step import Demand, TypedStep
from etl.ops.steps.take import Take
from etl.values.schema import empty_table, is_vague

_log = logging.getLogger("etl")


def to_arrow(query: Query) -> pa.Table:
    return pa.concat_tables(r.value for r in _run_whole(query, "collect", pa.concat_tables))


def count(query: Query) -> int:
    return sum(receipt.rows for receipt in _run_whole(query, "count", _drain, counts=True))


def _run_whole(query: Query, name: str, consume: Consume, counts: bool = False) -> list[Receipt]:
    executor = current_executor()

    def run(query: Query) -> list[Receipt]:
        with open_job(for_count(query) if counts else query, executor) as job:
            receipts = job.run(name, consume)
        for note in input_notes(job.counters(name)):
            _log.info("%s", note)
        return receipts

    return run_on_guess(query, executor, run, NO_COLUMN if counts else None)


def head(query: Query, n: int) -> pa.Table:
    executor = current_executor()
    return run_on_guess(
        for_first(query, n), executor, lambda query: _first_rows(query, executor, n)
    )


def _first_rows(query: Query, executor: Executor, n: int) -> pa.Table:
    """Take a quick look: unlike a limit, it holds no snapshot and confirms no guess."""
    with open_job(query, executor, whole=not query.map_only) as job:
        receipts = run_first(job.runner, "head", job.partitions(), n, _to_client)[1]
    tables = [receipt.value for receipt in receipts if receipt.rows]
    return Take(n).apply(pa.concat_tables(tables or [receipts[0].value]))


def pin(query: Query, executor: Executor) -> tuple[Query, pa.Schema]:
    """Return a query's schema, and the query with nothing left to guess or infer.

    A function without `schema=` is run until every column of its output has shown a type.
    """
    pinned = _pin_steps(settle(query, executor), executor)
    return pinned, pinned.schema()


def _pin_steps(query: Query, executor: Executor) -> Query:
    def sampled(query: Query) -> pa.Schema:
        return _first_rows(query.pushed_down().then(_OnceTyped()), executor, 1).schema

    pinned = Query(query.node.with_inputs(lambda each: _pin_steps(each, executor)))
    if pinned.schema() is None:
        pinned = pinned.then(Unify(schema=sampled(pinned)))
    for step in query.steps:
        if isinstance(step, FunctionStep) and step.schema is None:
            step = replace(step, schema=sampled(pinned.then(step)))
        pinned = pinned.then(step)
    return pinned


def to_delayed(query: Query) -> list[Delayed]:
    return _delay(query, pa.concat_tables)[0]


def to_dask(query: Query) -> Any:
    return as_dask(*_delay(query, _as_frame))


def _delay(query: Query, consume: Consume) -> tuple[list[Delayed], pa.Schema]:
    pinned, schema = pin(query, current_executor())
    runner = Runner(None)
    unchecked = pinned.with_sources(lambda source: source.without_check())
    partitions = unchecked.pushed_down().partitions(runner)
    stage = INCREMENTAL_STAGE if query.node.is_incremental else "table"
    return [runner.delay(stage, each, consume) for each in partitions], schema


def _as_frame(tables: Iterator[pa.Table]) -> Any:
    return to_frame(pa.concat_tables(tables))


def _drain(tables: Iterator[pa.Table]) -> None:
    for _ in tables:
        pass


def _to_client(tables: Iterator[pa.Table]) -> pa.Table:
    return pa.concat_tables(map(_copy, tables))


class _OnceTyped(TypedStep):
    """Drop the rows that come while a column has yet to show its type."""

    def describe(self) -> str:
        return "schema"

    def apply(self, table: pa.Table) -> pa.Table:
        return empty_table(table.schema) if is_vague(table.schema) else table

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        return self, demand


def _copy(table: pa.Table) -> pa.Table:
    """Free a slice from its parent, which would otherwise be kept and pickled with it."""
    columns = [
        pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)
