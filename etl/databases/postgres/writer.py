"""Write to PostgreSQL. No setting or lock outlasts its transaction, so a pooler may be between."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

import pyarrow as pa

from etl.databases.database import Database
from etl.databases.own_tables import number_for
from etl.databases.postgres import loading, targets
from etl.databases.postgres.encoding import EncodedCopy
from etl.databases.postgres.flavour import Postgres
from etl.databases.postgres.syntax import text
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Place, UpdatingFrom
from etl.errors import UsageError

_SCHEMA = """
SELECT coalesce((SELECT nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n
                 ON n.oid = relnamespace WHERE c.oid = to_regclass({})), current_schema())::text
"""
_INDEXES = """
SELECT indexrelid::regclass::text, indisprimary FROM pg_catalog.pg_index
WHERE indrelid = {}::regclass
"""
_IS_UNIQUE = "SELECT indisunique FROM pg_catalog.pg_index WHERE indexrelid = {}::regclass"
# Version 18 names the constraint of each NOT NULL column after its table.
_NOT_NULLS = """
SELECT conname::text FROM pg_catalog.pg_constraint WHERE conrelid = {}::regclass AND contype = 'n'
"""


class PostgresWriter(UpdatingFrom):
    names_culprits = True
    has_named_locks = True
    longest_name = 63
    insert_words = "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE"

    @classmethod
    def adapt(cls, database: Database) -> Database:
        if isinstance(database.transport, EncodedCopy):
            raise UsageError(
                f"Cannot write to {database.address} with client_encoding: text is sent as UTF-8, "
                "which the server converts. Take that setting out of the URL."
            )
        return database

    def begin(self) -> None:
        # A stricter level would not see what another job committed while this one waited.
        self.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        self.run(cast(Postgres, self.database.flavour).settings(lock_timeout="0"))

    def hold(self, number: int) -> None:
        self.begin()
        self.run(f"SELECT pg_advisory_xact_lock({number})::text")

    def is_held(self, number: int) -> bool:
        return not self.run(f"SELECT pg_try_advisory_xact_lock_shared({number})").scalar()

    def take_turn(self, schema: str | None, name: str) -> None:
        self.run(f"SELECT pg_advisory_xact_lock({number_for([schema, name])})::text")

    def locate(self, table: str) -> tuple[str | None, str]:
        schema, name = super().locate(table)
        return schema or self.run(_SCHEMA.format(text(self.quote(name)))).scalar(), name

    def may_change(self, schema: str | None, name: str) -> bool:
        table = text(self.qualify(schema, name))
        rights = (
            f"has_table_privilege({table}, '{each}')" for each in ("SELECT", "INSERT", "DELETE")
        )
        return bool(self.run(f"SELECT {' AND '.join(rights)}").scalar())

    def describe(self, schema: str | None, name: str) -> TargetTable:
        return targets.describe(self.catalogue, schema, name)

    def sql_type(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        return targets.sql_type(type_)

    def adopt(self, column: TargetColumn) -> str | None:
        types = (self.like(column), column.sql_type)
        tests = (f"CAST(NULL AS {column.sql_type}){each}" for each in (column.collation, ""))
        tried = zip(types, tests, strict=True)
        return next((each for each, test in tried if self.accepts(f"SELECT {test} LIMIT 0")), None)

    @contextmanager
    def deferring_keys(self, tables: Sequence[Place]) -> Iterator[None]:
        self.run("SET CONSTRAINTS ALL DEFERRED")  # It concerns those that are DEFERRABLE.
        yield

    def exactly(self, expression: str) -> str:
        return f'({expression}::text COLLATE "C")'

    def drop_staged(self, schema: str | None, name: str) -> None:
        self.run("SET LOCAL lock_timeout = '5s'")
        super().drop_staged(schema, name)

    def create_staging(self, table: str, types: Mapping[str, str], key: str, lasting: bool) -> None:
        # An unlogged table is quicker, and no replica hears of it. A crash empties it, which the
        # commit notices.
        kind = "TABLE" if lasting else "UNLOGGED TABLE"
        self.run(
            f"CREATE {kind} {table} ({self.definitions(types)}) WITH (autovacuum_enabled = off)"
        )

    def load(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        loading.load(self, table, columns, arrays)

    def defer_flush(self) -> None:
        self.run("SET LOCAL synchronous_commit = off")

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        # With statistics the server mostly joins by hashing. But where it expects few rows and
        # meets many, it would scan this table for each of them.
        table, columns = self.qualify(schema, name), self.listed(each.name for each in key)
        self.run(f"CREATE INDEX ON {table} ({columns})")
        self.run(f"ANALYZE {table} ({columns})")

    def finish(self, table: str, dropped: str, key: Sequence[str], indexed: bool) -> None:
        for index, _ in self.run(_INDEXES.format(text(table))).all() if indexed else ():
            if not self.run(_IS_UNIQUE.format(text(index))).scalar():  # That is from a column type.
                self.run(f"DROP INDEX {index}")
        super().finish(table, dropped, key, indexed)
        self.run(f"ALTER TABLE {table} RESET (autovacuum_enabled)")

    def rename(self, schema: str | None, old: str, new: str) -> None:
        super().rename(schema, old, new)
        table, key = self.qualify(schema, new), f"{new}_pkey"
        is_taken = f"SELECT to_regclass({text(self.qualify(schema, key))}) IS NOT NULL"
        for index, is_primary in self.run(_INDEXES.format(text(table))).all():
            if is_primary and not self.run(is_taken).scalar():
                self.run(f"ALTER INDEX {index} RENAME TO {self.quote(key)}")
        for number, name in enumerate(self.run(_NOT_NULLS.format(text(table))).scalars().all(), 1):
            renaming = f"{self.quote(name)} TO {self.quote(f'not_null_{number}')}"
            self.run(f"ALTER TABLE {table} RENAME CONSTRAINT {renaming}")


WRITER = PostgresWriter
