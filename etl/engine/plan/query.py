"""A dataset's recipe as a tree, and what can be worked out from it without running it."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.engine.plan.frames import Frame
from etl.errors import ColumnTypeError, EtlError, MissingColumnError
from etl.incremental import Incremental
from etl.ops.aggregate import Grouping
from etl.ops.steps.chain import Step, output_schema
from etl.ops.steps.expressions import Filter, Select
from etl.ops.steps.functions import FunctionStep
from etl.source import Guess, GuessingSource, Source
from etl.values.schema import widen


@dataclass(frozen=True, eq=False)
class Grouped:
    """The reducers' side of a groupby."""

    query: "Query"
    grouping: Grouping

    def describe(self) -> str:
        return self.grouping.describe()


@dataclass(frozen=True, eq=False)
class Concat:
    """Several queries, one after another."""

    queries: tuple["Query", ...]

    def describe(self) -> str:
        return f"concat of {len(self.queries)} datasets"


@dataclass(frozen=True, eq=False)
class Query:
    """Where rows come from, and the steps that follow in the same tasks."""

    origin: Source[Any] | Grouped | Concat | Frame
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Query":
        return Query(self.origin, (*self.steps, *steps))

    @property
    def inputs(self) -> tuple["Query", ...]:
        if isinstance(self.origin, Grouped):
            return (self.origin.query,)
        return self.origin.queries if isinstance(self.origin, Concat) else ()

    def with_inputs(self, change: Callable[["Query"], "Query"]) -> "Query":
        if isinstance(self.origin, Grouped):
            return Query(replace(self.origin, query=change(self.origin.query)), self.steps)
        if isinstance(self.origin, Concat):
            return Query(Concat(tuple(map(change, self.origin.queries))), self.steps)
        return self

    def with_sources(self, change: Callable[[Source[Any]], Source[Any]]) -> "Query":
        if isinstance(self.origin, Source):
            return Query(change(self.origin), self.steps)
        return self.with_inputs(lambda query: query.with_sources(change))

    def walk(self) -> Iterator["Query"]:
        """Yield this query after those that feed it, in source order."""
        for query in self.inputs:
            yield from query.walk()
        yield self

    @property
    def sources(self) -> list[Source[Any]]:
        return [query.origin for query in self.walk() if isinstance(query.origin, Source)]

    @property
    def guessing_sources(self) -> list[GuessingSource[Any]]:
        return [each for each in self.sources if isinstance(each, GuessingSource) and each.guess]

    @property
    def guess(self) -> Guess:
        """All that the sources have taken from samples."""
        guesses = (source.guess for source in self.guessing_sources)
        return functools.reduce(operator.or_, guesses, Guess.NOTHING)

    @property
    def is_incremental(self) -> bool:
        """Whether any of the rows come from an incremental source, be it through Dask."""
        return any(
            isinstance(origin, Incremental) or (isinstance(origin, Frame) and origin.is_incremental)
            for origin in (query.origin for query in self.walk())
        )

    @property
    def map_only(self) -> bool:
        """Whether each task reads a source's splits and needs no other task."""
        return all(isinstance(query.origin, Source | Concat) for query in self.walk())


def known_schema(query: Query) -> pa.Schema | None:
    """Check what can be checked, and return the schema unless a user's function decides it."""
    origin = query.origin
    inputs = [known_schema(each) for each in query.inputs]
    if isinstance(origin, Source | Frame):
        schema = origin.schema
    elif isinstance(origin, Concat):
        schema = concat_schema(inputs)
    else:
        schema = inputs[0] and origin.grouping.output_schema(inputs[0])
    for step in query.steps:
        schema = output_schema(step, schema)
    return schema


def concat_schema(schemas: list[pa.Schema | None]) -> pa.Schema | None:
    """Return the schema of a concatenation, or name the column that does not fit."""
    known = [(i, schema) for i, schema in enumerate(schemas, 1) if schema is not None]
    if not known:
        return None
    first, whole = known[0]
    for i, schema in known[1:]:
        if odd := [
            n for n in whole.names + schema.names if (n in whole.names) != (n in schema.names)
        ]:
            has, lacks = (first, i) if odd[0] in whole.names else (i, first)
            raise MissingColumnError(
                f'Cannot concat: dataset {has} has a column "{odd[0]}", and dataset {lacks} has '
                "not. Add it with with_columns, or leave it out with select."
            )
        try:
            whole = widen(whole, schema)
        except EtlError as error:
            raise ColumnTypeError(
                f"Cannot concat dataset {i} to those before it. {error} "
                "Cast it to one type first, with with_columns."
            ) from None
    return whole if len(known) == len(schemas) else None


def push_down(query: Query, wanted: set[str] | None = None) -> Query:
    """Tell each source which of its columns and rows can matter. None stands for all columns."""
    origin = query.origin
    if isinstance(origin, Grouped):
        columns = origin.grouping.columns
        return query.with_inputs(lambda q: push_down(q, None if columns is None else set(columns)))
    if not isinstance(origin, Source):
        return query.with_inputs(push_down)

    leading = []
    schema = origin.schema
    for step in query.steps:
        if isinstance(step, FunctionStep):  # it may look at any column
            wanted = None
            break
        leading.append((step, schema))
        schema = output_schema(step, schema)
    needed = set(schema.names) if wanted is None else wanted
    for each, before in reversed(leading):
        needed = each.needs(needed, before)
    names = [name for name in origin.schema.names if name in needed] or origin.schema.names[:1]

    predicates = []
    for each, _ in leading:
        if not isinstance(each, Filter | Select):  # a later filter may mean a computed column
            break
        if isinstance(each, Filter):
            predicates.append(each.predicate)
    predicate = functools.reduce(operator.and_, predicates) if predicates else None
    pruned = names if len(names) < len(origin.schema) else None
    if pruned is None and predicate is None:
        return query
    return Query(origin.push_down(pruned, predicate), query.steps)
