"""How to talk to SQLite."""

import functools
import math
import os
import re
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.dialect import Dialect, standard_sql
from etl.databases.model import Batches, Column, Relation, Select, Size
from etl.databases.sqlite import catalogue, reader
from etl.errors import EtlError, UsageError

_LOCK_SECONDS = 5
# SQLite refuses an expression more than 1,000 levels deep.
_COLUMNS_PER_SCAN = 200


class Sqlite(Dialect):
    """A SQLite file, opened read-only."""

    row_values = True
    statement_snapshots = True

    def __init__(self, address: Address, *, row_security: bool = False) -> None:
        url = address.url
        name = url.database or ":memory:"
        if name.startswith("file:") and "uri" in url.query:
            name = unquote(name.removeprefix("file:"))
        if name == ":memory:" or url.query.get("mode") == "memory":
            raise UsageError(
                "An in-memory SQLite database cannot be read by other connections. "
                "Name a file, as in sqlite:///path/to/file.db."
            )
        # Workers may run in other folders.
        super().__init__(
            Address(url.set(database=os.path.abspath(name))), row_security=row_security
        )

    @property
    def path(self) -> Path:
        """The database file."""
        return Path(str(self.address.url.database))

    def create_engine(self) -> sa.Engine:
        query = self.address.url.query
        options = "".join(f"&{key}={query[key]}" for key in ("immutable", "vfs") if key in query)
        connect = functools.partial(
            sqlite3.connect,
            f"{self.path.as_uri()}?mode=ro{options}",
            uri=True,
            timeout=float(str(query.get("timeout", _LOCK_SECONDS))),
            check_same_thread=False,
        )
        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)

    def probe(self) -> None:
        if not self.path.is_file():
            raise EtlError(
                f"There is no SQLite file {self.path}. Three slashes start a relative path "
                "(sqlite:///shop.db), and four an absolute one. Every worker must see the file."
            )

    def files(self) -> list[str]:
        return [str(self.path)]

    def open(self, snapshot: str | None = None) -> sa.Connection:
        self.probe()
        return super().open(snapshot)

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        connection.exec_driver_sql("BEGIN")
        return True

    def explain(self, error: BaseException) -> str:
        message = super().explain(error)
        if found := re.search(r"(?s)Could not decode to UTF-8 column '(.*?)' with text", message):
            advice = f'Pass schema={{"{found[1]}": pa.binary()}} to read it as bytes.'
            return f"{message[:200]}\n{advice}"
        return message

    def is_transient(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        return catalogue.table(connection, "main", name, self.quote(name))

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        # Only a view gives a query's declared types. A temporary one is not in the file.
        connection.exec_driver_sql(f"CREATE TEMP VIEW etl_query AS {query}")
        view = catalogue.table(connection, "temp", "etl_query", self.subquery(query))
        return replace(view, definition=query)

    def refine(
        self, connection: sa.Connection, rows: Select, columns: Sequence[Column]
    ) -> Sequence[Column]:
        refined: list[Column] = []
        for start in range(0, len(columns), _COLUMNS_PER_SCAN):
            refined += self._widen(connection, rows, columns[start : start + _COLUMNS_PER_SCAN])
        return refined

    def _widen(
        self, connection: sa.Connection, rows: Select, columns: Sequence[Column]
    ) -> Sequence[Column]:
        """Scan for a value that its column's type cannot hold, and if there is one, for all."""
        names = [self.quote(column.name) for column in columns]
        tests = [catalogue.fits(name, c.type) for name, c in zip(names, columns, strict=True)]
        misfit = replace(
            rows, columns=("1",), where=(*rows.where, f"({' AND '.join(tests)}) IS NOT 1"), limit=1
        )
        if not connection.exec_driver_sql(self.render(misfit)).first():
            return [replace(c, type=pa.string()) if c.type == pa.null() else c for c in columns]
        survey = [f"max({test} IS NOT 1)" for test in tests]
        survey += [f"group_concat(DISTINCT {catalogue.storage_class(name)})" for name in names]
        found = connection.exec_driver_sql(self.render(replace(rows, columns=tuple(survey)))).one()
        return [
            replace(
                column,
                type=catalogue.widen([int(k) for k in kinds or "" if k != ","]),
                comparable=False,
            )
            if misfits or column.type == pa.null()
            else column
            for column, misfits, kinds in zip(columns, found, found[len(columns) :], strict=False)
        ]

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        if pa.types.is_binary(wanted):
            return replace(column, type=wanted, fetch="CAST({0} AS BLOB)", comparable=False)
        return super().retype(column, wanted)

    def render(self, select: Select) -> str:
        return standard_sql(select)

    def literal(self, value: Any) -> str | None:
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        if isinstance(value, str):
            return None if "\0" in value else "'" + value.replace("'", "''") + "'"
        return repr(value) if math.isfinite(value) else None

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        if pa.types.is_string(column.type):
            return [f"{name} COLLATE BINARY", f"typeof({name})"]
        return [name]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        return replace(
            rows, where=(*rows.where, f"(random() & {2**40 - 1}) < {fraction * 2**40:.0f}")
        )

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        return reader.read(connection.connection.cursor(), self.statement(rows, columns), columns)
