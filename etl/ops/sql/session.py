"""The DuckDB that works inside tasks: one thread for each, UTC, and no way to files or networks."""

import functools
from typing import TYPE_CHECKING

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
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    database.execute("SET GLOBAL lock_configuration = true")
    return database


def run(sql: str, **tables: pa.Table) -> pa.Table:
    """Run one query over Arrow tables, on the calling thread."""
    with _database().cursor() as cursor:
        for name, table in tables.items():
            # Given the table itself, DuckDB would hand its filters back to Arrow.
            cursor.register(name, table.__arrow_c_stream__())
        return cursor.sql(sql).to_arrow_table()
