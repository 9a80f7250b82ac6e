"""Run a job on what its sources guess from a sample, and once more if that proves wrong."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import pyarrow as pa

from etl.engine.job_log import JobLog
from etl.engine.plan.query import Query
from etl.engine.plan.scan import size_of
from etl.engine.run.executor import Executor
from etl.engine.run.runner import Runner
from etl.errors import (
    CheckError,
    ColumnTypeError,
    MissingColumnError,
    SchemaMismatchError,
    WrongGuessError,
)
from etl.ops.steps.step import Demand
from etl.source import Guess, GuessingSource, Source

T = TypeVar("T")

_QUICK_TO_SETTLE = 1 << 30  # bytes

# A step may refuse a guessed schema before the source has met the row that disproves it. Users'
# functions say so with Python's own exceptions for a missing key or a wrong type.
_REFUSALS = {
    Guess.COLUMNS: (SchemaMismatchError, MissingColumnError, KeyError),
    Guess.TYPES: (
        SchemaMismatchError,
        ColumnTypeError,
        TypeError,
        AttributeError,
        NotImplementedError,
    ),
}


def run_on_guess(
    query: Query,
    executor: Executor,
    run: Callable[[Query], T],
    demand: Demand | None = None,
    *,
    log: JobLog | None = None,
) -> T:
    """Call `run` on the query with `demand` pushed down, and again only after a wrong guess."""
    log = log or JobLog()
    try:
        query = query.pushed_down(demand)
        return run(query)
    except WrongGuessError as error:
        log.guessed_wrong(error)
        settled = settle(query, executor, log)
    except CheckError as breach:
        if not (breach.may_rest_on_guess and query.guess):
            raise
        log.guessed_wrong(breach)
        settled = settle(query, executor, log)
        if Guess.RECORDS not in query.guess and _schemas(settled) == _schemas(query):
            raise
    except sum(_REFUSALS.values(), ()) as refusal:
        if not _is_worth_settling(query, refusal):
            raise
        log.guessed_wrong(refusal)
        settled = settle(query, executor, log)
        if _schemas(settled) == _schemas(query):
            raise
    return run(settled.pushed_down(demand))


def settle(query: Query, executor: Executor, log: JobLog | None = None) -> Query:
    """Replace each source that guesses by one that has seen its whole input."""
    parallel_map = functools.partial(Runner(executor, log).map, "inspect")

    def settled(source: Source[Any]) -> Source[Any]:
        if isinstance(source, GuessingSource) and source.guess:
            return source.settle(parallel_map)
        return source

    return query.with_sources(settled)


def _schemas(query: Query) -> list[pa.Schema]:
    return [each.schema for each in query.sources]


def _is_worth_settling(query: Query, refusal: Exception) -> bool:
    """Whether what was refused is a guess, and looking at the whole input is worth the wait."""
    if not any(isinstance(refusal, _REFUSALS.get(guess, ())) for guess in query.guess):
        return False
    # A step's refusal is more often a mistake in the step, which should not wait for a long scan.
    size = sum(size_of(split) for source in query.guessing_sources for split in source.plan())
    if size <= _QUICK_TO_SETTLE or isinstance(refusal, SchemaMismatchError):
        return True
    refusal.add_note("Types were inferred from a sample. If one is wrong, pass schema=.")
    return False
