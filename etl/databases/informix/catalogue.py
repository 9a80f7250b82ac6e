"""Find and describe Informix's tables, which may have an owner and be in another database."""

from dataclasses import replace

import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.informix import syntax, types
from etl.databases.informix.system_tables import SystemTables, Table, error_code
from etl.databases.jdbc.dbapi import Cursor
from etl.databases.jdbc.kinds import Field
from etl.databases.model import Column, Relation, Size
from etl.errors import UsageError, unknown

_NO_TABLE = -206


class InformixCatalogue(Catalogue):
    sql: syntax.InformixSyntax

    def schemas(self) -> list[str]:
        return SystemTables(self.connection).owners()

    def tables(self, schema: str | None) -> list[str]:
        system, owner = SystemTables.of(self.connection, schema)
        return sorted({each.name for each in system.tables(owner) if not each.system})

    def locate(self, table: str) -> tuple[str | None, str]:
        readings = syntax.readings(table)
        for database, owner, name in readings:
            system = SystemTables(self.connection, database)
            if found := self._find(system, owner, name):
                prefix = f"{database}:" if database else ""
                if not owner and self._needs_no_owner(prefix, found.name):
                    return prefix or None, found.name
                return prefix + found.owner, found.name
        database, owner, _ = readings[0]
        prefix = f"{database}:" if database else ""
        known = [
            f"{prefix}{each.owner}.{each.name}" if owner else prefix + each.name
            for each in SystemTables(self.connection, database).tables()
            if not each.system
        ]
        raise UsageError(f"{self.sql.address}: {unknown('table', table, known)}")

    def _find(self, system: SystemTables, owner: str | None, name: str) -> Table | None:
        if len(found := system.find(owner, name)) > 1:
            owners = ", ".join(sorted(f"{each.owner}.{each.name}" for each in found))
            raise UsageError(f'{self.sql.address} has several tables "{name}". Choose: {owners}.')
        return found[0] if found else None

    def _needs_no_owner(self, prefix: str, name: str) -> bool:
        """In an ANSI database a bare name means the user's own table."""
        try:
            self.select_nothing(self.sql.qualify(prefix, name), "1").all()
        except sa.exc.DBAPIError as error:
            if error_code(error) != _NO_TABLE:
                raise
            return False
        return True

    def _base(self, schema: str | None, name: str) -> tuple[SystemTables, Table | None]:
        system, owner = SystemTables.of(self.connection, schema)
        found = self._find(system, owner, name)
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
        relation = replace(relation, sql=sql, columns=tuple(usable), name=(schema, name))
        return self._with_isolation(relation)

    def describe_query(self, query: str) -> Relation:
        return self._with_isolation(super().describe_query(query))

    def size(self, relation: Relation) -> Size:
        table = self._base(*relation.name)[1]
        return table.size if table else Size()

    def header(self, source: str) -> tuple[Column, ...]:
        with self.select_nothing(source) as result:
            cursor: object = result.cursor
            if isinstance(cursor, Cursor):  # Only JDBC gives the types by Informix's own names.
                return tuple(map(_column, cursor.fields))
            return reflection.described(result.cursor.description)

    def _with_isolation(self, relation: Relation) -> Relation:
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
