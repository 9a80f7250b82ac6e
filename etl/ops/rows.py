"""Whole rows as the runs of a shuffle. Every column comes back with its exact type."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from etl.ops.aggregate.combiner import concat, windows
from etl.ops.run import Run
from etl.ops.sort.order import Keys
from etl.values.schema import conform, empty_table, viewless
from etl.values.taking import take_rows


def to_runs(tables: Iterable[pa.Table]) -> Iterator[Run]:
    """Turn a task's tables into at least one run, in types that Arrow can filter and take."""
    schema, count = pa.schema([]), 0

    def filled() -> Iterator[pa.Table]:
        nonlocal schema
        for table in tables:
            schema = table.schema
            if len(table):
                yield _stored(table)

    for count, table in enumerate(windows(filled()), 1):  # noqa: B007
        yield Run(schema, table)
    if not count:
        yield Run(schema, None)


def join_runs(runs: Iterable[Run]) -> Run:
    """Make one run of one or more. Those with rows have one schema, as the runner sees to."""
    every = list(runs)
    if filled := [run for run in every if run.table is not None]:
        is_held = all(run.is_held for run in filled)
        return Run(filled[0].source, concat([run.table for run in filled]), is_held)
    return max(every, key=lambda run: len(run.source))


def table_of(run: Run) -> pa.Table:
    """Return a run's rows as they are stored, even if it has none."""
    return _stored(empty_table(run.source)) if run.table is None else run.table


def in_order(run: Run, keys_of: Callable[[pa.Table], Keys]) -> Run:
    """Sort a run by itself, while its rows are still in the processor's cache."""
    if run.table is None or not len(run.table):
        return run
    order = keys_of(run.table).order()
    return run if (order[1:] > order[:-1]).all() else Run(run.source, take_rows(run.table, order))


def restored(run: Run) -> pa.Table:
    """Return a run's rows with the types that they came in."""
    return conform(table_of(run), run.source)


def _stored(table: pa.Table) -> pa.Table:
    """Decode dictionaries, which each share would carry whole, unless their order matters."""
    fields = [
        field.with_type(field.type.value_type)
        if pa.types.is_dictionary(field.type) and not field.type.ordered
        else field
        for field in table.schema
    ]
    return viewless(conform(table, pa.schema(fields, table.schema.metadata)))
