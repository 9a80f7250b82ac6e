"""How to talk to Informix."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.dialect import CONNECT_SECONDS, Dialect, standard_sql
from etl.databases.informix import opaque, syntax, types, urls
from etl.databases.informix.alchemy import JdbcCursor, JdbcDialect
from etl.databases.informix.catalogue import Catalogue, Table
from etl.databases.jdbc.dialect import Jdbc
from etl.databases.model import Batches, Column, Relation, Select, Size
from etl.errors import EtlError, UsageError, unknown

LOCK_SECONDS = 30

_NO_TABLE, _NO_TRANSACTIONS = -206, -256
# Rows or tables that others have locked, a deadlock, a lock time-out, and a lost connection.
_TRANSIENT = {-107, -113, -143, -144, -154, -233, -243, -244, -245, -246, -25580, -25582}
_LOCALE = (
    "Set DB_LOCALE in the URL to the database's locale, such as zh_CN.GB18030-2000. To find it, "
    "connect to sysmaster and read sysdbslocale."
)
_ADVICE = {
    -528: "Pass fewer columns=, since a row of a result may have only 32 kB.",
    -761: "INFORMIXSERVER in the URL must be the server's DBSERVERNAME or one of its aliases.",
    **dict.fromkeys((-23101, -23103, -23104, -23197, -79783), _LOCALE),
}


class Informix(Dialect):
    """Informix 11.50 or later.

    What `Dialect` calls a schema is here "owner", "database:" or "database:owner".
    """

    several_distincts = False

    @property
    def delimited(self) -> bool:
        """Whether DELIMIDENT is on. If it is not, double quotes make a string."""
        return urls.is_delimited(self.address.url)

    def code(self, error: BaseException) -> int:
        """Return the number that Informix gave an error, or 0."""
        cause = getattr(error, "orig", error)
        # ODBC puts it at the end of the message.
        found = re.search(r"\((-\d+)\)", str(cause))
        return int(getattr(cause, "code", 0) or (found[1] if found else 0))

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        run = connection.exec_driver_sql
        run(f"SET LOCK MODE TO WAIT {LOCK_SECONDS}")
        try:
            # By default an ANSI database would lock every row that a page reads.
            run("SET ISOLATION TO COMMITTED READ LAST COMMITTED")
        except sa.exc.DBAPIError as error:
            if self.code(error) != _NO_TRANSACTIONS:  # An unlogged database has only one level.
                raise
            connection.info["unlogged"] = True
        probe = "SELECT \"tabid\" FROM 'informix'.systables WHERE tabid = 1"
        if self.delimited and run(probe).scalar() != 1:
            raise EtlError(
                f"{self.address}: the URL sets DELIMIDENT, but the server still takes a name in "
                "double quotes for a string. Write it as DELIMIDENT=y."
            )

    def explain(self, error: BaseException) -> str:
        return f"{super().explain(error)} {_ADVICE.get(self.code(error), '')}".strip()

    def is_transient(self, error: BaseException) -> bool:
        return self.code(error) in _TRANSIENT or super().is_transient(error)

    # The catalogue

    def schemas(self, connection: sa.Connection) -> list[str]:
        return sorted({each.owner for each in Catalogue(connection).tables()})

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        database, owner = _parts(schema)
        found = Catalogue(connection, database).tables()
        return sorted({each.name for each in _owned(found, owner) if not each.system})

    def locate(self, connection: sa.Connection, table: str) -> tuple[str | None, str]:
        readings = syntax.readings(table)
        for database, owner, name in readings:
            catalogue = Catalogue(connection, database)
            if found := self._find(catalogue, owner, name):
                prefix = f"{database}:" if database else ""
                if not owner and self._needs_no_owner(connection, prefix, found.name):
                    return prefix or None, found.name
                return prefix + found.owner, found.name
        database, owner, _ = readings[0]
        prefix = f"{database}:" if database else ""
        known = [
            f"{prefix}{each.owner}.{each.name}" if owner else prefix + each.name
            for each in Catalogue(connection, database).tables()
            if not each.system
        ]
        raise UsageError(f"{self.address}: {unknown('table', table, known)}")

    def _find(self, catalogue: Catalogue, owner: str | None, name: str) -> Table | None:
        found = _owned(catalogue.tables(name), owner)
        found = [each for each in found if each.name == name] or found
        if len(found) > 1:
            # Only in an ANSI database can several owners have a table of one name.
            owners = ", ".join(sorted(f"{each.owner}.{each.name}" for each in found))
            if not (found := _owned(found, catalogue.user())):
                raise UsageError(f'{self.address} has several tables "{name}". Choose: {owners}.')
        return found[0] if found else None

    def _needs_no_owner(self, connection: sa.Connection, prefix: str, name: str) -> bool:
        """In an ANSI database a bare name means the user's own table."""
        nothing = Select(self.qualify(prefix, name), ("1",), ("1 = 0",))
        try:
            connection.exec_driver_sql(self.render(nothing)).all()
        except sa.exc.DBAPIError as error:
            if self.code(error) != _NO_TABLE:
                raise
            return False
        return True

    def _base(
        self, connection: sa.Connection, schema: str | None, name: str
    ) -> tuple[Catalogue, Table | None]:
        database, owner = _parts(schema)
        catalogue = Catalogue(connection, database)
        found = self._find(catalogue, owner, name)
        return catalogue, found and catalogue.base(found)

    def describe_table(self, connection: sa.Connection, schema: str | None, name: str) -> Relation:
        sql = self.qualify(schema, name)
        catalogue, table = self._base(connection, schema, name)
        if table is None:
            relation = Relation(sql, self.header(connection, sql), definition="a synonym")
        else:
            columns = catalogue.columns(table)
            indexes = tuple(catalogue.indexes(table, columns))
            definition = catalogue.definition(table) if table.kind == "V" else ""
            relation = Relation(sql, tuple(columns.values()), indexes, definition)
        if any(self._is_ambiguous(column.name) for column in relation.columns):
            sql += " q"
        usable = (
            column
            if self.delimited or syntax.is_plain(column.name)
            else replace(column, bound=None)
            for column in relation.columns
        )
        relation = replace(relation, sql=sql, columns=tuple(usable), name=(schema, name))
        return _with_isolation(connection, relation)

    def describe_query(self, connection: sa.Connection, query: str) -> Relation:
        return _with_isolation(connection, super().describe_query(connection, query))

    def size(self, connection: sa.Connection, relation: Relation) -> Size:
        table = None if relation.definition else self._base(connection, *relation.name)[1]
        return table.size if table else Size()

    # Writing SQL

    def _is_ambiguous(self, name: str) -> bool:
        return name in syntax.KEYWORDS and not self.delimited

    def quote(self, name: str) -> str:
        # A table with such a column has the alias q, as every subquery has.
        return f"q.{name}" if self._is_ambiguous(name) else self._identifier(name)

    def _identifier(self, name: str) -> str:
        if syntax.is_plain(name) and not (self.delimited and name in syntax.KEYWORDS):
            return name
        if not self.delimited:
            raise UsageError(
                f'The name "{name}" needs quotes, which Informix takes for a string unless the '
                "URL sets DELIMIDENT=y. Add that setting, or rename it with AS in a query."
            )
        return '"' + name.replace('"', '""') + '"'

    def qualify(self, schema: str | None, name: str) -> str:
        database, owner = _parts(schema)
        # Without quotes, an ANSI database would put the owner in upper case.
        parts = (database and f"{database}:", owner and f"{syntax.text(owner)}.")
        return "".join(filter(None, parts)) + self._identifier(name)

    def render(self, select: Select) -> str:
        if select.limit == 0:  # FIRST 0 is an error.
            select = replace(select, where=(*select.where, "1 = 0"), limit=None)
        skip = f" SKIP {select.offset}" if select.offset else ""
        first = f" FIRST {select.limit}" if select.limit else ""
        sql = standard_sql(replace(select, offset=0, limit=None))
        return sql.replace("SELECT", f"SELECT{skip}{first}", 1)

    def constant(self, value: Any) -> str | None:
        return syntax.constant(value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        base = column.base if isinstance(column, types.InformixColumn) else ""
        if base in ("text", "byte", "clob", "blob"):
            raise UsageError(
                "Offset pages need a unique key, or else an order on every column, and "
                f"{name} is a {base.upper()}, which has none. Leave paging out."
            )
        # Comparisons ignore blanks at the end, so "a" would tie with "a ".
        return [name, f"OCTET_LENGTH({name})"] if base.endswith("varchar") else [name]

    def read(
        self,
        connection: sa.Connection,
        rows: Select,
        columns: Sequence[Column],
        fetch_size: int | None,
    ) -> Batches:
        casts = opaque.Casts(columns)
        with closing(super().read(connection, rows, casts.selected(), fetch_size)) as batches:
            for arrays in batches:
                yield list(map(types.finish, casts.whole(arrays), columns))


class JdbcInformix(Informix, Jdbc):
    """Informix on IBM's JDBC driver."""

    cursors = JdbcCursor
    alchemy = JdbcDialect

    def create_engine(self) -> sa.Engine:
        engine = super().create_engine()
        cast(JdbcDialect, engine.dialect).delimident = self.delimited
        return engine

    def header(self, connection: sa.Connection, source: str) -> tuple[Column, ...]:
        columns = []
        for field in self.fields(connection, source):
            declared = field.type_name.lower()
            if field.kind == "decimal":
                declared = types.number("decimal", field.precision, field.scale)
            columns.append(types.column(field.name, declared, True, field.precision))
        return tuple(columns)


class OdbcInformix(Informix):
    """Informix on pyodbc and the ODBC driver of IBM's Client SDK."""

    def connect_args(self, url: sa.URL) -> dict[str, Any]:
        return {"timeout": CONNECT_SECONDS}


def _with_isolation(connection: sa.Connection, relation: Relation) -> Relation:
    """Say so if reads are dirty. One statement reaches only databases that are logged alike."""
    if not connection.info.get("unlogged"):
        return relation
    note = (
        "The database is unlogged, so it has only dirty reads: a row may be read while a "
        "statement that changes it is still running."
    )
    return replace(relation, consistency="dirty reads", notes=(*relation.notes, note))


def _parts(schema: str | None) -> tuple[str | None, str | None]:
    database, _, owner = (schema or "").rpartition(":")
    return database or None, owner or None


def _owned(tables: Sequence[Table], owner: str | None) -> list[Table]:
    found = owner and reflection.match(owner, (each.owner for each in tables))
    return [each for each in tables if not owner or each.owner == found]
