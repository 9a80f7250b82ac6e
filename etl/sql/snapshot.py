"""One moment of a database, shared by the jobs that read several of its tables."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace

import sqlalchemy as sa

from etl.errors import UsageError, unknown
from etl.sql import reflection
from etl.sql.dialect import Dialect
from etl.sql.dialects import dialect_for
from etl.sql.jdbc.address import Jars
from etl.sql.model import Select
from etl.sql.source import SNAPSHOT, SqlSource, hold_snapshot

# A partition's rows are read with its parent's.
_POSTGRES_TABLES = """
SELECT relname::text FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname = COALESCE(:schema, current_schema())
"""


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `etl.snapshot` yields. `read_sql` takes it in place of a URL."""

    dialect: Dialect
    _holder: sa.Connection | None
    _name: str | None

    def __repr__(self) -> str:
        return f"Snapshot({self.dialect.address})"

    def tables(self, schema: str | None = None) -> list[str]:
        """List the tables of a schema, or of the default one, without views and partitions.

        Examples
        --------
        >>> with etl.snapshot("sqlite:///shop.db") as shop:
        ...     shop.tables()
        ['orders']
        """
        self._require_open()
        dialect = self.dialect
        if self._holder:
            with dialect.errors(), self._holder.begin_nested():
                schema = schema and _exact_schema(self._holder, schema)
                found = self._holder.execute(sa.text(_POSTGRES_TABLES), {"schema": schema})
                names = sorted(found.scalars())
                for name in names:
                    _lock(dialect, self._holder, dialect.qualify(schema, name))
                return names
        with dialect.connect() as connection:
            schema = schema and _exact_schema(connection, schema)
            return [
                name
                for name in sorted(dialect.tables(connection, schema))
                if not dialect.describe_table(connection, schema, name).definition
            ]

    def share(self, source: SqlSource) -> SqlSource:
        """Return a source as it reads in this snapshot."""
        self._require_open()
        if not self._name:
            return source
        options = {each.name: getattr(source, each.name) for each in fields(source)}
        return _Shared(**{**options, "snapshot": self._name})

    def _require_open(self) -> None:
        if self._holder and self._holder.closed:
            raise UsageError("This snapshot has ended. Use it inside its `with` block.")


class _Shared(SqlSource):
    """Plans on a connection of its own, since a failed statement would end the snapshot's."""

    @contextmanager
    def session(self) -> Iterator[SqlSource]:
        assert self.snapshot
        if self.max_connections == 1:
            yield replace(self, known=self.layout, promise=SNAPSHOT)
            return
        connection = self.dialect.open(self.snapshot)
        try:
            yield self.within(connection, self.snapshot)
        finally:
            self.dialect.close(connection)

    @property
    def max_tasks(self) -> int:
        return max(1, self.max_connections - 1)


def _exact_schema(connection: sa.Connection, schema: str) -> str:
    known = sa.inspect(connection).get_schema_names()
    if (found := reflection.match(schema, known)) is None:
        raise UsageError(unknown("schema", schema, known))
    return found


def _lock(dialect: Dialect, holder: sa.Connection, table: str) -> None:
    """Keep TRUNCATE and rewrites, which no snapshot hides, away until the snapshot ends."""
    # A table that this user may not read fails later, and only if a job asks for it.
    with suppress(sa.exc.ProgrammingError), holder.begin_nested():
        holder.exec_driver_sql(dialect.render(Select(table, ("1",), limit=0)))


@contextmanager
def snapshot(
    url: str | sa.URL | sa.Engine,
    *,
    user: str | None = None,
    password: str | None = None,
    jars: Jars | None = None,
    driver: str | None = None,
) -> Iterator[Snapshot]:
    """Read several tables as of one moment, so that their rows agree with each other.

    On PostgreSQL, one connection holds the snapshot until the block ends, so run the jobs inside
    it. Other databases cannot share a snapshot, and there it stands only for the URL.

    Parameters
    ----------
    url, user, password, jars, driver
        As for `read_sql`.

    Examples
    --------
    >>> with etl.snapshot("sqlite:///shop.db") as shop:
    ...     for table in shop.tables():
    ...         print(table, etl.read_sql(shop, table).write_parquet(f"shop/{table}").rows)
    orders 100
    """
    dialect = dialect_for(
        url.url if isinstance(url, sa.Engine) else url, user, password, jars, driver
    )
    if not dialect.snapshots:
        yield Snapshot(dialect, None, None)
        return
    with hold_snapshot(dialect) as (connection, name):
        yield Snapshot(dialect, connection, name)
