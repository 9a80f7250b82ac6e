"""The rows that a job reads, and the questions that planning asks about them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from etl.cached import cached_property
from etl.databases.catalogue import Catalogue
from etl.databases.database import Database
from etl.databases.model import Bound, Column, Select, Size
from etl.databases.syntax import Syntax
from etl.sources.sql.layout import Layout

# Each page runs a view or query anew, so these could give a row to two pages or to none. The
# first are meant to differ between runs. The others differ only if no order settles their rows.
_VOLATILE = re.compile(
    r"(?i)\b(rand|random\w*|newid|nextval|uuid(_short|_generate_v[14]\w*|_?v[47])?|gen_random_\w+"
    r"|sys_guid|clock_timestamp)\s*\(|@\S+\s*:="
)
_UNREPEATABLE = re.compile(
    r"(?i)\b(limit\s+\S|fetch\s+(first|next)|(top|first|skip)\s*\(?\d|tablesample|using\s+sample"
    r"|distinct\s+on|rownum\b|(row_number|ntile)\s*\()"
)
CLOCK = re.compile(
    r"(?i)\b(now|current_(date|time|timestamp)|localtime(stamp)?|sys(date|timestamp))\b"
    r"|\b(age|getdate|cur(date|time)|utc_\w+|(statement|transaction|unix)_timestamp)\s*\("
)


def _first_word(pattern: re.Pattern[str], texts: Iterable[str]) -> str | None:
    found = next(filter(None, map(pattern.search, texts)), None)
    return found and (re.split(r"\W", found[0])[0].upper() or "a user variable")


@dataclass(frozen=True)
class Scan(Layout):
    """A layout on an open connection."""

    database: Database
    connection: sa.Connection
    in_snapshot: bool
    readers: int
    """How many pages may be read at once, and at least as many as by default."""

    @property
    def sql(self) -> Syntax:
        return self.database.sql

    @property
    def catalogue(self) -> Catalogue:
        return self.database.catalogue(self.connection)

    def run(self, select: Select) -> Sequence[Sequence[Any]]:
        """Run a statement with a small result."""
        return self.connection.exec_driver_sql(self.sql.render(select)).fetchall()

    def count(self, *conditions: str) -> int:
        """Count the rows that also meet `conditions`."""
        where = (*self.where, *conditions)
        return int(self.run(replace(self.rows, columns=("COUNT(*)",), where=where))[0][0])

    def has_more_than(self, rows: int) -> bool:
        """Tell whether the relation is that large before any filter, and read no further."""
        return bool(self.run(Select(self.relation.sql, ("1",), offset=rows, limit=1)))

    def repeats(self, names: Sequence[str]) -> bool:
        """Tell whether two rows have the same values in some columns."""
        quoted = tuple(map(self.sql.quote, dict.fromkeys(names)))
        rows = self.sql.render(replace(self.rows, columns=quoted))
        groups = self.sql.subquery(f"{rows} GROUP BY {', '.join(quoted)} HAVING COUNT(*) > 1")
        return bool(self.run(Select(groups, ("COUNT(*)",)))[0][0])

    @cached_property
    def total(self) -> int:
        """The exact number of rows."""
        return self.count()

    @cached_property
    def size(self) -> Size:
        """What the statistics say of the table, before any filter."""
        return Size() if self.relation.definition else self.catalogue.size(self.relation)

    @property
    def _definitions(self) -> tuple[str, ...]:
        return (self.relation.definition, *self.relation.nested)

    @property
    def volatile(self) -> str | None:
        """The cause, if any, for which two runs are meant to give other rows or values."""
        return self.relation.volatile or _first_word(_VOLATILE, (*self._definitions, *self.where))

    @property
    def unrepeatable(self) -> str | None:
        """The cause, if any, for which two runs may differ, unless the user knows better."""
        # In a filter the clock does no harm, but a key made from it would move between pages.
        selected = (re.split(r"(?i)\bwhere\b", text)[0] for text in self._definitions)
        return (
            self.relation.unrepeatable
            or _first_word(_UNREPEATABLE, (*self._definitions, *self.where))
            or _first_word(CLOCK, selected)
        )

    @property
    def countable(self) -> bool:
        """Whether `total` must equal what the pages return, whatever others write."""
        moving = self.volatile or _first_word(CLOCK, (*self._definitions, *self.where))
        return self.in_snapshot and not (moving or self.relation.outside_snapshot)

    @property
    def filters_by_row_alone(self) -> bool:
        """Whether a row that has not changed will pass the filters later if it does now."""
        return self.countable and not re.search(r"(?i)\b(select|table)\b", " ".join(self.where))

    def names(self, columns: Sequence[Column]) -> tuple[str, ...]:
        """Quote the names of columns."""
        return tuple(self.sql.quote(column.name) for column in columns)

    def compare(self, key: Sequence[Column], operator: str, bound: Bound) -> str:
        """Write `key < bound`, `key > bound` or `key >= bound`, in the order of ORDER BY.

        A bound that is shorter than the key is compared with its leading columns.
        """
        names = [c.operand.format(self.sql.quote(c.name)) for c in key[: len(bound)]]
        if len(names) > 1 and self.sql.row_values:
            return f"({', '.join(names)}) {operator} ({', '.join(bound)})"
        sql = f"{names[-1]} {operator} {bound[-1]}"
        strict = operator[0]
        for name, value in zip(names[-2::-1], bound[-2::-1], strict=True):
            sql = f"{name} {strict}= {value} AND ({name} {strict} {value} OR {sql})"
        return sql

    def has_null(self, key: Sequence[Column]) -> str:
        """Write the test for a NULL anywhere in the key, whatever the catalogue says of it."""
        return " OR ".join(map(self.sql.is_null, self.names(key)))

    def not_null(self, key: Sequence[Column]) -> tuple[str, ...]:
        """Write the tests that leave out every row with a NULL in the key."""
        return tuple(f"{name} IS NOT NULL" for name in self.names(key))

    def count_nulls(self, key: Sequence[Column]) -> int:
        """Count the rows with a NULL in the key. Every row has a physical address."""
        return 0 if key[0] is self.relation.address else self.count(f"({self.has_null(key)})")
