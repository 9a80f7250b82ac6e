"""Find and describe Informix's tables, which may have an owner and be in another database."""

from collections.abc import Sequence
from dataclasses import replace

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.informix import syntax, types
from etl.databases.informix.system_tables import SystemTables, Table
from etl.databases.jdbc.dbapi import Cursor
from etl.databases.jdbc.kinds import Field
from etl.databases.model import Column, Relation, Select, Size
from etl.databases.transport import is_refused
from etl.errors import UsageError, unknown

_NO_TABLE = -206


class InformixCatalogue(Catalogue):
    sql: syntax.InformixSyntax

    def schemas(self) -> list[str]:
        return SystemTables(self.connection).owners()

    def tables(self, schema: str | None) -> list[str]:
        tables = SystemTables.of(self.connection, schema).tables()
        return sorted({each.name for each in tables if not each.system})

    def locate(self, table: str) -> tuple[str | None, str]:
        if found := self.search(table):
            return found
        database, owner, _ = syntax.readings(table)[0]
        prefix = f"{database}:" if database else ""
        known = [
            f"{prefix}{each.owner}.{each.name}" if owner else prefix + each.name
            for each in SystemTables(self.connection, database).tables()
            if not each.system
        ]
        raise UsageError(f"{self.sql.address}: {unknown('table', table, known)}")

    def search(self, table: str) -> tuple[str | None, str] | None:
        """As `locate`, but return None if there is no such table."""
        for database, owner, name in syntax.readings(table):
            if found := self._find(SystemTables(self.connection, database, owner), name):
                prefix = f"{database}:" if database else ""
                if not owner and self._needs_no_owner(prefix, found.name):
                    return prefix or None, found.name
                return prefix + found.owner, found.name
        return None

    def find_exactly(self, schema: str | None, name: str) -> Table | None:
        """Find the table that a statement with this very name would reach."""
        system = SystemTables.of(self.connection, schema)
        found = next((each for each in system.find(name) if each.name == name), None)
        is_reached = found and (system.owner or self._needs_no_owner(schema or "", name))
        return found if is_reached else None

    def _find(self, system: SystemTables, name: str) -> Table | None:
        if len(found := system.find(name)) > 1:
            owners = ", ".join(sorted(f"{each.owner}.{each.name}" for each in found))
            raise UsageError(f'{self.sql.address} has several tables "{name}". Choose: {owners}.')
        return found[0] if found else None

    def _needs_no_owner(self, prefix: str, name: str) -> bool:
        """In an ANSI database a bare name means the user's own table."""
        nothing = Select(self.sql.qualify(prefix, name), ("1",), limit=0)
        return not is_refused(self.connection, self.sql.render(nothing), _NO_TABLE)

    def _base(self, schema: str | None, name: str) -> tuple[SystemTables, Table | None]:
        system = SystemTables.of(self.connection, schema)
        found = self._find(system, name)
        return system, found and system.base(found)

    def describe_table(self, schema: str | None, name: str) -> Relation:
        sql = self.sql.qualify(schema, name)
        system, table = self._base(schema, name)
        if table is None:
            relation = Relation(sql, self.header(sql), definition="a synonym")
        else:
            columns = system.columns(table)
            indexes = tuple(system.indexes(table, columns))
            definition = system.definition(table) if table.kind == "V" else ""
            relation = Relation(sql, tuple(columns.values()), indexes, definition)
        if any(self.sql.is_ambiguous(column.name) for column in relation.columns):
            sql += " q"
        usable = (
            column
            if self.sql.delimited or syntax.is_plain(column.name)
            else replace(column, bound=None)
            for column in relation.columns
        )
        return replace(relation, sql=sql, columns=tuple(usable), name=(schema, name))

    def size(self, relation: Relation) -> Size:
        table = self._base(*relation.name)[1]
        return table.size if table else Size()

    def header(self, source: str) -> tuple[Column, ...]:
        with self.select_nothing(source) as result:
            cursor: object = result.cursor
            if isinstance(cursor, Cursor):  # Only JDBC gives the types by Informix's own names.
                return tuple(map(_column, cursor.fields))
            return reflection.described(result.cursor.description)

    def examine(self, relation: Relation, where: Sequence[str]) -> Relation:
        """Say so if reads are dirty. A statement reaches only databases that are logged alike."""
        if not self.connection.info.get("unlogged"):
            return relation
        note = (
            "The database is unlogged, so it has only dirty reads: a row may be read while a "
            "statement that changes it is still running."
        )
        return replace(relation, consistency="dirty reads", notes=(*relation.notes, note))


def _column(field: Field) -> Column:
    declared = field.type_name.lower()
    if field.kind == "decimal":
        declared = types.number("decimal", field.precision, field.scale)
    return types.column(field.name, declared, True, field.precision)
