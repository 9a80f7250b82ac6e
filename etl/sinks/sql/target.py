"""Which table a job writes, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import sqlalchemy as sa

from etl.databases.database import Database, database_for
from etl.databases.target_table import TargetTable
from etl.databases.writer import Writer
from etl.databases.writing import for_writing, writing
from etl.errors import EtlError, UsageError, require_known
from etl.incremental import Deletes, Merge
from etl.sinks.changes import SchemaChange, check_options
from etl.sinks.sql.options import SqlArguments, SqlMode
from etl.sources.sql.source import DEFAULT_CONNECTIONS
from etl.values.schema import as_names


@dataclass(frozen=True)
class Found:
    """A target's exact schema and name, and the table if there is one.

    `home` is the schema of the staging tables and the state.
    """

    schema: str | None
    name: str
    home: str | None
    table: TargetTable | None


@dataclass(frozen=True)
class SqlTarget:
    """The checked arguments of a write.

    A `trial` is staged and never committed, and leaves all else in the database alone. The commit
    of a write that is part of a `run` notes that the run has written the table.
    """

    database: Database
    table: str
    mode: SqlMode = "error"
    key: tuple[str, ...] = ()
    deletes: Deletes = "keep"
    max_deletes: float | None = None
    schema_change: SchemaChange = "error"
    column_types: Mapping[str, str] = field(default_factory=dict)
    staging_schema: str | None = None
    allow_emptied: bool = False
    max_connections: int = DEFAULT_CONNECTIONS
    trial: bool = False
    run: str | None = None

    @classmethod
    def of(cls, url: str | sa.URL | sa.Engine, table: str, arguments: SqlArguments) -> "SqlTarget":
        if not (isinstance(table, str) and table):
            raise UsageError('Name the table to write, as in write_sql(url, "orders").')
        require_known("option", arguments, SqlArguments.__annotations__)
        given: dict[str, Any] = {k: v for k, v in arguments.items() if v is not None}
        login = (given.pop(name, None) for name in ("user", "password", "jars", "driver"))
        database = for_writing(database_for(url, *login))
        given["key"] = as_names(given.get("key"))
        return cls(database, table, **given).seeing_what_it_needs()

    def seeing_what_it_needs(self) -> "SqlTarget":
        """Only an append has no need to see the rows that a policy hides."""
        return replace(self, database=self.database.with_row_security(self.mode == "append"))

    def __post_init__(self) -> None:
        require_known("mode", [self.mode], get_args(SqlMode))
        check_options(self.mode, self.deletes, self.max_deletes, self.schema_change)
        if self.matches_rows and not self.key:
            raise UsageError(f'mode="{self.mode}" needs key=, which says which rows match.')
        if len(set(self.key)) < len(self.key):
            raise UsageError(f"key= names a column twice: {', '.join(self.key)}.")
        if self.schema_change == "evolve" and self.mode == "error":
            raise UsageError(
                'schema_change="evolve" is for a table that may exist, which mode="error" refuses. '
                "Leave it out, or choose another mode."
            )
        if not (isinstance(self.max_connections, int) and self.max_connections >= 1):
            raise UsageError(
                f"max_connections= must be a whole number from 1, not {self.max_connections!r}."
            )
        types = self.column_types
        if not (isinstance(types, Mapping) and all(isinstance(t, str) for t in types.values())):
            raise UsageError('column_types= takes SQL types by column, as in {"code": "CHAR(3)"}.')

    def __str__(self) -> str:
        return f"{self.table} in {self.database.address}"

    @property
    def matches_rows(self) -> bool:
        return self.mode in ("merge", "update")

    @property
    def merge(self) -> Merge | None:
        return Merge(self.key, self.deletes) if self.mode == "merge" else None

    def existing(self) -> TargetTable | None:
        """Describe the table, if there is one."""
        with writing(self.database) as writer, writer.transaction():
            return self.find(writer).table

    def find(self, writer: Writer) -> Found:
        schema, name = writer.locate(self.table)
        home = writer.locate_schema(self.staging_schema) if self.staging_schema else schema
        found = Found(schema, name, home, None)
        if not writer.exists(schema, name):
            writer.check_name(name)
            return found
        return replace(found, table=writer.describe(schema, name))

    def check(self, found: Found) -> None:
        """Raise if the mode does not allow for what is there."""
        if found.table and found.table.refusal:
            raise UsageError(f"Cannot write to {self}: {found.table.refusal}.")
        if found.table and self.mode == "error":
            raise EtlError(
                f'{self} exists already. Choose another name, or pass mode="overwrite" to replace '
                'its rows, mode="append" to add to them, or mode="merge" and key=.'
            )
        if not found.table and self.mode == "update":
            raise EtlError(f'There is no table {self} to update. To make it, pass mode="merge".')
