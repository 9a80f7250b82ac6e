"""SQLite's SQL, transactions and errors."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.flavour import Flavour
from etl.databases.model import Column, Relation, Select, Size
from etl.databases.sqlite.catalogue import SqliteCatalogue
from etl.databases.syntax import Syntax, enclose
from etl.databases.transport import raw


def in_full(expression: str, type_: pa.DataType) -> str:
    """SQLite compares a time as its text, which may have a "T", or end after any of its parts."""
    zeros = "0000-00-00 " * pa.types.is_timestamp(type_) + "00:00:00.000000"
    return f"(replace({expression}, 'T', ' ') || substr('{zeros}', length({expression}) + 1))"


class SqliteSyntax(Syntax):
    row_values = True

    def literal(self, value: Any) -> str | None:
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        if isinstance(value, str):
            return None if "\0" in value else enclose(value)
        return repr(value) if math.isfinite(value) else None

    def compare(self, column: Column, operator: str, value: Any) -> str:
        if not pa.types.is_timestamp(column.type):
            return super().compare(column, operator, value)
        text = value.isoformat(" ", "microseconds")
        return f"{in_full(self.quote(column.name), column.type)} {operator} '{text}'"

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        if pa.types.is_string(column.type):
            return [f"{name} COLLATE BINARY", f"typeof({name})"]
        return [name]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        return rows.narrowed(f"(random() & {2**40 - 1}) < {fraction * 2**40:.0f}")


class Sqlite(Flavour):
    syntax = SqliteSyntax
    catalogue = SqliteCatalogue
    statement_snapshots = True

    def reset(self, connection: sa.Connection, snapshot: str | None) -> None:
        raw(connection).rollback()

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        connection.exec_driver_sql("BEGIN")
        return True

    def is_transient(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
