"""One moment of a database, shared by the jobs that read several of its tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.cancel import cancellable
from etl.databases.catalogue import Catalogue
from etl.databases.database import Database, database_for
from etl.databases.jdbc.address import Jars
from etl.databases.model import Select
from etl.databases.own_tables import is_own
from etl.errors import UsageError, unknown
from etl.pacing import RateLimit
from etl.sources.sql.layout import Layout, Request
from etl.sources.sql.source import SqlSource, hold_snapshot


class Listed(str):
    """A name as `Snapshot.tables` gave it, which stands for that table's share of the rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `etl.snapshot` yields. `read_sql` takes it in place of a URL."""

    database: Database
    _holder: sa.Connection | None = None
    _name: str | None = None
    _shares: dict[tuple[str | None, str], str | None] = field(default_factory=dict)
    """For each table that was listed, the condition that leaves out its children's rows."""
    _layouts: dict[Request, Layout] = field(default_factory=dict)
    limits: tuple[RateLimit, ...] = ()
    """The limits that all reads in this snapshot share."""

    def __repr__(self) -> str:
        return f"Snapshot({self.database.address})"

    def tables(self, schema: str | None = None) -> list[str]:
        """List the tables of a schema, or of the default one, without views and partitions.

        The staging and state tables of `write_sql` are left out.
        Reading them all gives each row once. So under a name from this list, or as ``schema.name``
        if `schema` is given, a parent of ``INHERITS`` comes without its listed children's rows.

        Examples
        --------
        >>> with etl.snapshot("sqlite:///shop.db") as shop:
        ...     shop.tables()
        ['orders']
        """
        exact, names = self.list_tables(schema)
        for name in names:
            self.lock(exact, name)
        return list(map(Listed, names))

    @property
    def is_held(self) -> bool:
        """Whether a connection holds one moment for all reads."""
        return self._holder is not None

    @contextmanager
    def catalogue(self) -> Iterator[Catalogue]:
        """Hold the catalogue as of this moment."""
        self._require_open()
        database, holder = self.database, self._holder
        if holder is None:
            with database.connect() as connection:
                yield database.catalogue(connection)
        else:
            with database.errors(), holder.begin_nested():
                yield database.catalogue(holder)

    def list_tables(self, schema: str | None) -> tuple[str | None, list[str]]:
        """Return the schema's exact name and its tables, and lock none of them."""
        with self.catalogue() as catalogue:
            exact = None
            if schema and not (exact := reflection.match(schema, known := catalogue.schemas())):
                raise UsageError(unknown("schema", schema, known))
            found = {n: s for n, s in catalogue.distinct_tables(exact).items() if not is_own(n)}
        self._shares.update({(exact, name): share for name, share in found.items()})
        return exact, sorted(found)

    def lock(self, schema: str | None, table: str) -> None:
        """Keep TRUNCATE and rewrites, which no snapshot hides, away until the snapshot ends."""
        if holder := self._holder:
            sql = self.database.sql
            statement = sql.render(Select(sql.qualify(schema, table), ("1",), limit=0))

            def take() -> None:
                # A table that this user may not read fails later, and only if a job asks for it.
                with suppress(sa.exc.ProgrammingError), holder.begin_nested():
                    holder.exec_driver_sql(statement)

            cancellable(self.database, holder, take)

    def remember(self, source: SqlSource) -> None:
        """Give a source's layout to later reads of the same request."""
        self._layouts[source.request] = source.layout

    def share(self, source: SqlSource) -> SqlSource:
        """Return a source as it reads in this snapshot."""
        self._require_open()
        request, limits = source.request, (*source.limits, *self.limits)
        if request.table and (share := self._share_of(request.table)):
            where = f"({request.where}\n) AND {share}" if request.where else share
            request = replace(request, where=where)
        known = self._layouts.get(request) if self._layouts else None
        return replace(source, request=request, snapshot=self._name, looked_up=known, limits=limits)

    def _share_of(self, table: str) -> str | None:
        if isinstance(table, Listed):
            return self._shares.get((None, table))
        schema, name = reflection.readings(table)[-1]
        schema = schema and reflection.match(schema, filter(None, (s for s, _ in self._shares)))
        return self._shares.get((schema, name)) if schema else None

    def _require_open(self) -> None:
        if self._holder and self._holder.closed:
            raise UsageError("This snapshot has ended. Use it inside its `with` block.")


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
    with open_snapshot(database_for(url, user, password, jars, driver)) as opened:
        yield opened


@contextmanager
def open_snapshot(database: Database) -> Iterator[Snapshot]:
    with ExitStack() as stack:
        # The holder reads no rows, and must be able to lock the tables that have policies.
        held = database.flavour.snapshots and hold_snapshot(database.with_row_security(True), stack)
        yield Snapshot(database, *held) if held else Snapshot(database)
