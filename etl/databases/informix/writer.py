"""Write to Informix, through JDBC or ODBC."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import pyarrow as pa

from etl.databases.generic import read_back
from etl.databases.generic.vendors import Vendor
from etl.databases.generic.writer import GenericWriter, python_rows
from etl.databases.informix import syntax, targets, types
from etl.databases.informix.catalogue import InformixCatalogue
from etl.databases.informix.system_tables import SystemTables
from etl.databases.jdbc import binding
from etl.databases.model import Column
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.transport import error_code, raw
from etl.errors import UsageError

# A duplicate in an index or a constraint, NULL, CHECK, and foreign keys from either side.
_VIOLATIONS = (-239, -268, -346, -391, -530, -691, -692, -703)
# The code of java.sql.Types with which NULL is sent. That of VARCHAR does for the others.
_NULL_CODES = {"text": -1, "byte": -4, "blob": 2004, "clob": 2005, "boolean": 16}
_VARCHAR = 12


class InformixWriter(GenericWriter):
    # MODIFY would drop a column's default and constraints, so no column is widened.
    vendor = Vendor(
        exact="OCTET_LENGTH({})", booleans=("'f'", "'t'"), transactional_ddl=True, finite=True
    )
    type_choice = targets.NEW_TYPES
    longest_name = 128

    @property
    def catalogue(self) -> InformixCatalogue:
        return cast(InformixCatalogue, super().catalogue)

    @property
    def _is_jdbc(self) -> bool:
        return self.connection.dialect.driver == "jdbc"

    def set_up(self) -> None:
        self.database.flavour.begin(self.connection, None)
        if self.connection.info["unlogged"]:
            self.refuse(
                "the database is unlogged and has no transactions",
                " Its administrator can turn logging on, with ondblog or ontape.",
            )
        if not self._is_jdbc:
            raw(self.connection).autocommit = False

    def is_violation(self, error: BaseException) -> bool:
        return error_code(error) in _VIOLATIONS

    def quote(self, name: str) -> str:
        if self.catalogue.sql.is_ambiguous(name):
            raise UsageError(
                f'The name "{name}" is a keyword of Informix, and needs quotes to be written to. '
                "Set DELIMIDENT=y in the URL, or rename the column."
            )
        return super().quote(name)

    def check_name(self, name: str) -> None:
        super().check_name(name)
        self.quote(name)

    def locate(self, table: str) -> tuple[str | None, str]:
        database, owner, name = syntax.readings(table)[0]
        if database:
            raise UsageError(
                f"Cannot write to {table}: Informix runs CREATE and MERGE only in the database of "
                f'the connection. Name "{database}" in the URL, and not before the table.'
            )
        if not (found := self.catalogue.search(table)):
            # As the server would, since without DELIMIDENT a name has no other case.
            return owner, name if self.catalogue.sql.delimited else name.lower()
        # The staging is then the user's own. Only in an ANSI database can that matter.
        is_plain = self.catalogue.find_exactly(None, found[1]) == self.catalogue.find_exactly(
            *found
        )
        return (None, found[1]) if is_plain else found

    def exists(self, schema: str | None, name: str) -> bool:
        return self.catalogue.find_exactly(schema, name) is not None

    def reflect(self, schema: str | None, name: str) -> TargetTable:
        found = self.catalogue.find_exactly(schema, name)
        assert found
        system = SystemTables.of(self.connection, schema)
        return targets.describe(system, self.catalogue.sql, found, schema)

    def like(self, column: TargetColumn) -> str:
        return targets.UNNUMBERED.get(column.sql_type) or super().like(column)

    def as_read(self, column: TargetColumn) -> Column:
        length = re.fullmatch(r"\w*char\((\d+)\)", column.sql_type)
        return types.column(column.name, column.sql_type, True, int(length[1]) if length else 0)

    def create(self, table: str, types: Mapping[str, str], key: Sequence[str] = ()) -> None:
        # With the default, which is to lock pages, no reader could see the last committed rows.
        self.run(f"CREATE TABLE {table} ({self.definitions(types, key)}) LOCK MODE ROW")

    def send(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        link, insert = raw(self.connection), self.insertion(table, columns)
        arrays = list(map(types.spell, arrays, (each.sql_type for each in columns)))
        if self._is_jdbc:
            binding.execute(link, insert, list(map(_setter, columns, arrays)), arrays)
            return
        for rows in python_rows(arrays):
            link.cursor().executemany(insert, rows)

    def insert_new(
        self, table: str, names: Sequence[str], staging: str, which: str, match: str, part: str
    ) -> int:
        # An INSERT must not select from its own table.
        source = f"(SELECT * FROM {staging} etl_new WHERE {which})" if which != "1 = 1" else staging
        adding = f"INSERT ({self.listed(names)}) VALUES ({self.listed(names, 'etl_new')})"
        return self.change(
            f"MERGE INTO {table} t USING {source} etl_new ON {match} WHEN NOT MATCHED THEN {adding}"
        )

    def update(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        # A subquery cannot give a TEXT or a BYTE.
        return self.merge_matched(table, names, staging, condition)


def _setter(column: TargetColumn, values: pa.Array) -> binding.Setter:
    code = _NULL_CODES.get(column.sql_type, _VARCHAR)
    setter = binding.setter_for(values.type, column.base == read_back.FLOATING, code)
    return replace(setter, modern=None)  # IBM's driver does not know `java.time`.


WRITER = InformixWriter
