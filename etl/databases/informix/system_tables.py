"""Tables, columns, indexes and sizes from Informix's system catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.informix import syntax, types
from etl.databases.informix.types import InformixColumn
from etl.databases.model import Index, Size

_FIRST_USER_TABLE = 100
_HIDDEN = 1
_PARTS = ", ".join(f"i.part{place}" for place in range(1, 17))

# `{at}` names the database and the catalogue's owner, whom an ANSI database insists on.
_TABLES = (
    "SELECT tabid, owner, tabname, tabtype, nrows, rowsize FROM {at}.systables "
    "WHERE tabtype IN ('T', 'V', 'E', 'P', 'S')"
)
_SYNONYM = "SELECT btabid FROM {at}.syssyntable WHERE tabid = {tabid}"
_COLUMNS = (
    "SELECT c.colno, c.colname, c.coltype, c.collength, c.colattr, x.name FROM {at}.syscolumns c "
    "LEFT JOIN {at}.sysxtdtypes x ON x.extended_id = c.extended_id "
    "WHERE c.tabid = {tabid} ORDER BY c.colno"
)
# A disabled index neither serves a range nor keeps values unique.
_INDEXES = (
    f"SELECT k.constrtype, i.idxtype, {_PARTS} FROM {{at}}.sysindexes i "
    "LEFT JOIN {at}.sysconstraints k "
    "ON k.tabid = i.tabid AND k.idxname = i.idxname AND k.constrtype = 'P' "
    "WHERE i.tabid = {tabid} AND NOT EXISTS (SELECT 1 FROM {at}.sysobjstate s WHERE "
    "s.tabid = i.tabid AND s.objtype = 'I' AND s.name = i.idxname AND s.state = 'D') "
    "ORDER BY i.idxname"
)
_RAW = 16
_FLAGS = "SELECT flags FROM {at}.systables WHERE tabid = {tabid}"
# The state F is filtering without an error, which only moves a row to the violations table.
_FILTERING = "SELECT name FROM {at}.sysobjstate WHERE tabid = {tabid} AND state = 'F'"
_REFERENCES = (
    "SELECT k.tabid, r.constrid, r.primary FROM {at}.sysreferences r, {at}.sysconstraints k "
    "WHERE k.constrid = r.constrid AND r.ptabid = {tabid} ORDER BY r.constrid"
)
_CONSTRAINED = (
    f"SELECT {_PARTS} FROM {{at}}.sysconstraints k, {{at}}.sysindexes i "
    "WHERE k.tabid = {tabid} AND i.tabid = k.tabid AND i.idxname = k.idxname"
)
_VIEW = "SELECT viewtext FROM {at}.sysviews WHERE tabid = {tabid} ORDER BY seqno"


@dataclass(frozen=True)
class Table:
    """A row of systables. `kind` is T, V for a view, E if external, or P or S for a synonym."""

    tabid: int
    owner: str
    name: str
    kind: str
    size: Size

    @property
    def system(self) -> bool:
        """Whether it belongs to the catalogue."""
        return self.tabid < _FIRST_USER_TABLE


@dataclass(frozen=True)
class SystemTables:
    """Those of the connection's database, or of another, as "name" or "name@server".

    With an `owner`, only that owner's tables are listed and found.
    """

    connection: sa.Connection
    database: str | None = None
    owner: str | None = None

    @classmethod
    def of(cls, connection: sa.Connection, schema: str | None) -> Self:
        """Return those of a schema's database and owner."""
        return cls(connection, *syntax.split_schema(schema))

    def _ask(self, template: str, tabid: int = 0, more: str = "") -> Sequence[Any]:
        at = f"{self.database}:'informix'" if self.database else "'informix'"
        return self.connection.exec_driver_sql(template.format(at=at, tabid=tabid) + more).all()

    def tables(self) -> list[Table]:
        """List the tables, views and synonyms."""
        return _owned(self._tables(""), self.owner)

    def owners(self) -> list[str]:
        return sorted({each.owner for each in self.tables()})

    def find(self, name: str) -> list[Table]:
        """List the tables that a name may mean. Only an ANSI database can have several."""
        spellings = filter(None, map(syntax.constant, dict.fromkeys([name, name.lower(), ""])))
        found = _owned(self._tables(f" AND tabname IN ({', '.join(spellings)})"), self.owner)
        found = [each for each in found if each.name == name] or found
        return (_owned(found, self._user()) or found) if len(found) > 1 else found

    def _tables(self, condition: str) -> list[Table]:
        found = []
        for tabid, owner, name, kind, estimate, width in self._ask(_TABLES, more=condition):
            rows = int(estimate or 0)
            size = Size(rows, rows * (width or 0))
            found.append(Table(tabid, owner.rstrip(), name.rstrip(), kind, size))
        return found

    def base(self, table: Table) -> Table | None:
        """Follow a synonym. None stands for a table in another database."""
        if table.kind not in "PS":
            return table
        ((tabid,),) = self._ask(_SYNONYM, table.tabid)
        return self.base(self._tables(f" AND tabid = {tabid}")[0]) if tabid else None

    def columns(self, table: Table) -> dict[int, InformixColumn]:
        """Describe the columns that `SELECT *` gives, by their numbers."""
        found = {}
        for number, name, code, length, attributes, extended in self._ask(_COLUMNS, table.tabid):
            declared = types.declaration(code, length, extended and extended.rstrip())
            nullable = not code & types.NOT_NULL or table.kind != "T"
            # The upper byte of a VARCHAR's length is its reserved size.
            most = length & (0xFF if declared in ("varchar", "nvarchar") else 0xFFFF)
            column = types.column(name.rstrip(), declared, nullable, most)
            if not (attributes or 0) & _HIDDEN:
                # A distinct type cannot be compared with a literal.
                found[number] = replace(column, bound=None) if code & types.DISTINCT else column
        return found

    def indexes(self, table: Table, columns: dict[int, InformixColumn]) -> list[Index]:
        """List the indexes, the primary key first."""
        found = []
        for primary, kind, *parts in self._ask(_INDEXES, table.tabid):
            # A negative number stands for a descending column.
            numbers = [abs(part) for part in parts if part]
            if numbers and all(number in columns for number in numbers):
                names = [columns[number].name for number in numbers]
                found.append(Index(tuple(names), kind == "U", bool(primary)))
        return sorted(found, key=lambda index: (not index.primary, len(index.columns)))

    def is_raw(self, table: Table) -> bool:
        """Tell whether a table's changes are not logged."""
        return any((flags or 0) & _RAW for (flags,) in self._ask(_FLAGS, table.tabid))

    def is_filtering(self, table: Table) -> bool:
        """Tell whether a row that breaks a constraint may be left out without an error."""
        return bool(self._ask(_FILTERING, table.tabid))

    def references(self, table: Table) -> list[tuple[Table, tuple[str, ...], tuple[str, ...]]]:
        """List the tables that refer to one, each with its columns and those of the key."""
        found = []
        for tabid, foreign, key in self._ask(_REFERENCES, table.tabid):
            (child,) = self._tables(f" AND tabid = {tabid}")
            found.append((child, self._constrained(child, foreign), self._constrained(table, key)))
        return found

    def _constrained(self, table: Table, constraint: int) -> tuple[str, ...]:
        (parts,) = self._ask(_CONSTRAINED, table.tabid, f" AND k.constrid = {constraint}")
        columns = self.columns(table)
        return tuple(columns[abs(part)].name for part in parts if part)

    def definition(self, view: Table) -> str:
        """Return the text of a view, which is kept in pieces of a fixed length."""
        return "".join(piece for (piece,) in self._ask(_VIEW, view.tabid)).strip() or "a view"

    def _user(self) -> str:
        """Return the name that the session runs under."""
        ((name,),) = self._ask("SELECT USER FROM {at}.systables WHERE tabid = 1")
        return str(name).rstrip()


def _owned(tables: Sequence[Table], owner: str | None) -> list[Table]:
    found = owner and reflection.match(owner, (each.owner for each in tables))
    return [each for each in tables if not owner or each.owner == found]
