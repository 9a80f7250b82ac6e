"""The DuckDB that works inside tasks: one thread for each, UTC, and no way to files or networks."""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@functools.cache
def _database() -> "DuckDBPyConnection":
    import duckdb  # It is slow to import, and jobs without SQL do not need it.

    database = duckdb.connect(
        config={
            "threads": 1,
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "ieee_floating_point_ops": False,  # Or else a division by zero gives infinity.
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    database.execute("SET GLOBAL lock_configuration = true")
    return database


@contextlib.contextmanager
def _cursor(tables: dict[str, pa.Table]) -> Iterator["DuckDBPyConnection"]:
    with _database().cursor() as cursor:
        for name, table in tables.items():
            # Given the table itself, DuckDB would hand its filters back to Arrow.
            cursor.register(name, table.__arrow_c_stream__())
        yield cursor


def run(sql: str, **tables: pa.Table) -> pa.Table:
    """Run one query over Arrow tables, on the calling thread."""
    with _cursor(tables) as cursor:
        return cursor.sql(sql).to_arrow_table()


def result_types(sql: str, **tables: pa.Table) -> list[Any]:
    """Return DuckDB's own types of a query's columns, without running it."""
    with _cursor(tables) as cursor:
        return list(cursor.sql(sql).types)


def fetch(sql: str, *parameters: str) -> list[tuple[Any, ...]]:
    """Run a query that reads no table, and return its rows."""
    with _cursor({}) as cursor:
        return cursor.execute(sql, parameters).fetchall()


def failure() -> type[Exception]:
    """Return the base of DuckDB's errors, for an `except` clause."""
    import duckdb

    return duckdb.Error


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
