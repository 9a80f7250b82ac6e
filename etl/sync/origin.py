"""The database of a run: its tables as of one moment, under one cap on connections and on rows."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from etl.databases.database import Database
from etl.databases.idle import IdleConnections
from etl.databases.syntax import enclose
from etl.dataset import Dataset
from etl.dataset.dataset import query_of
from etl.dataset.readers.sql import read_sql
from etl.errors import UsageError
from etl.sources.sql.snapshot import Listed, Snapshot, open_snapshot
from etl.sources.sql.source import SqlSource
from etl.sources.sql.throttle import rate_limits

SMALL = 100_000
"""A table with at most so many rows is read with one statement, into one file."""
ONE_STATEMENT = {"splits": 1, "max_connections": 1}


@dataclass(frozen=True)
class Origin:
    """The `tables` of a `schema`. Their jobs may have so many `connections` open between them."""

    snapshot: Snapshot
    schema: str | None
    tables: list[str]
    connections: int

    def views(self) -> set[str]:
        with self.snapshot.catalogue() as catalogue:
            return set(catalogue.tables(self.schema)).difference(self.tables)

    def hold(self, table: str) -> None:
        """Keep a table as it is in the snapshot, until the run ends."""
        self.snapshot.lock(self.schema, table)

    def look_up(self, table: str, **options: Any) -> SqlSource:
        """Ask the catalogue about a table. Reads with these options then need not ask again."""
        (source,) = query_of(self.read(table, **options)).sources
        assert isinstance(source, SqlSource)
        source = replace(source, request=replace(source.request, place=(self.schema, table)))
        self.snapshot.remember(source := source.as_looked_up())
        return source

    def read(self, table: str, **options: Any) -> Dataset:
        """As `read_sql`."""
        if not self.schema:
            return read_sql(self.snapshot, Listed(table), **options)
        schema, name = (quoted_if_needed(each) for each in (self.schema, table))
        return read_sql(self.snapshot, f"{schema}.{name}", **options)


def quoted_if_needed(name: str, *, always: bool = False) -> str:
    """Write a name for a table argument. Quotes also make its letter case count."""
    return enclose(name, '"') if always or re.search('[."`]', name) else name


def is_small(source: SqlSource) -> bool:
    """Look, since statistics can be a day old. A filter is left out, as it could need a scan."""
    return not source.ask(lambda scan: scan.relation.definition or scan.has_more_than(SMALL))


@contextmanager
def open_origin(
    database: Database,
    schema: str | None,
    max_connections: int,
    max_rows_per_second: float | None,
    *,
    on_cluster: bool,
) -> Iterator[Origin]:
    """List a schema's tables, and hold what their jobs share."""
    if database.flavour.snapshots and max_connections < 2:
        raise UsageError(
            "max_connections must be at least 2 for this database, since one connection holds the "
            "snapshot from which all tables are read."
        )
    with open_snapshot(database) as snapshot, closing(IdleConnections(database.transport)) as idle:
        # Connections that idle here would come on top of those of a cluster's workers.
        database = replace(database, idle=None if on_cluster else idle)
        snapshot = replace(snapshot, database=database, limits=rate_limits(max_rows_per_second))
        exact, tables = snapshot.list_tables(schema)
        yield Origin(snapshot, exact, tables, max_connections - snapshot.is_held)
