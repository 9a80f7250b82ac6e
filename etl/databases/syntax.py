"""How a database's SQL is written."""

import datetime
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.model import Bound, Column, Select, ServerHash, Size

# Reserved words that a dialect leaves without quotes.
_UNQUOTED = {
    "duckdb": """
        anti asof at by collation columns concurrently generated glob map positional semi
        struct tablesample try_cast tuple unpack
    """,
}


@dataclass(frozen=True)
class Syntax:
    """Writes names, literals and statements. A vendor's subclass overrides what differs."""

    address: Address
    alchemy: Callable[[], sa.Dialect]
    """Returns the SQLAlchemy dialect that writes the user's own statements."""

    quoted: ClassVar[str] = (
        r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|`[^`]*`"""
        r"|(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)"
    )
    """The pattern of a string or a quoted name. E'...' and $$...$$ have one meaning or none."""
    comment: ClassVar[str] = r"--[^\n]*|/\*.*?\*/"
    """The pattern of a comment."""
    row_values: ClassVar[bool] = False
    """Whether `(a, b) < (1, 2)` is understood, and served by an index."""
    several_distincts: ClassVar[bool] = True
    """Whether one statement may hold more than one `COUNT(DISTINCT ...)`."""
    subquery_fence: ClassVar[str] = ""
    """What to add to a subquery, so that the server computes each of its columns only once."""

    def quote(self, name: str) -> str:
        """Quote an identifier where it needs it."""
        return self._single_percents(self.alchemy().identifier_preparer.quote(name))

    def qualify(self, schema: str | None, name: str) -> str:
        """Write a table's full name."""
        return f"{self.quote(schema)}.{self.quote(name)}" if schema else self.quote(name)

    def subquery(self, query: str) -> str:
        """Write a query so that it can follow FROM, even if it ends in a comment."""
        return f"({query}\n) q" if "--" in query or "#" in query else f"({query}) q"

    def compile(self, statement: sa.ClauseElement) -> str:
        """Turn a SQLAlchemy statement into text, with its parameters as literals."""
        options = {"literal_binds": True}
        compiled = statement.compile(dialect=self.alchemy(), compile_kwargs=options)
        return self._single_percents(str(compiled))

    def _single_percents(self, sql: str) -> str:
        # Statements run without parameters, so the driver does not undo SQLAlchemy's doubling.
        doubled = self.alchemy().paramstyle in ("format", "pyformat")
        return sql.replace("%%", "%") if doubled else sql

    def render(self, select: Select) -> str:
        """Write a statement, with the database's own words for offset and limit."""
        return select.standard_sql()

    def literal(self, value: Any) -> str | None:
        """Write what `Column.bound` selected as an exact literal, or None if there is none."""
        return self.constant(value)

    def constant(self, value: Any) -> str | None:
        """Write a Python value as an exact literal, or None if there is none."""
        if isinstance(value, float | Decimal) and not math.isfinite(value):
            return None
        if isinstance(value, Decimal):
            return format(value, "f")
        if isinstance(value, uuid.UUID):
            value = str(value)
        if isinstance(value, str | int | float | datetime.date | datetime.time):
            return self.compile(sa.literal(value))
        return None

    def is_null(self, expression: str) -> str:
        """Write the test for NULL."""
        return f"{expression} IS NULL"

    def compare(self, column: Column, operator: str, value: Any) -> str:
        """Write a comparison of a column with a Python value."""
        return f"{self.quote(column.name)} {operator} {self.constant(value)}"

    def sort_terms(self, column: Column) -> Sequence[str]:
        """Write ORDER BY terms under which only identical values of the column tie."""
        return [self.quote(column.name)]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        """Narrow `rows` to about `fraction` of them, at random, or return None if it cannot."""
        return None

    def address_bounds(self, size: Size, pages: int) -> list[Bound] | None:
        """Cut the physical addresses into ranges, if they are known without a scan.

        Such addresses change when a row is updated, so they are used only within a snapshot.
        """
        return None

    def row_hash(self, columns: Sequence[Column]) -> ServerHash | None:
        """Write a hash of some columns, or return None to have the client hash them."""
        return None

    def unparsed(self, column: Column) -> Column:
        """Return the column to select through a driver that would change values by parsing them."""
        return column


class AlchemySyntax(Syntax):
    """The SQL of any database, as its SQLAlchemy dialect writes it."""

    def quote(self, name: str) -> str:
        is_reserved = name in _UNQUOTED.get(self.address.scheme, "").split()
        return enclose(name, '"') if is_reserved else super().quote(name)

    def render(self, select: Select) -> str:
        source = sa.table(sa.quoted_name(select.source, quote=False))
        statement: sa.ClauseElement = (
            sa.select(*map(sa.literal_column, select.columns))
            .select_from(source)
            .where(*map(sa.literal_column, select.where))
            .order_by(*map(sa.literal_column, select.order))
            .offset(select.offset or None)
            .limit(select.limit)
        )
        return self.compile(statement)


def enclose(text: str, mark: str = "'") -> str:
    """Write a string or a name between two marks, doubling those inside it."""
    return mark + text.replace(mark, mark * 2) + mark


def float_literal(value: float) -> str:
    """Write a finite float. Without an exponent it would be a decimal."""
    return repr(value) if "e" in repr(value) else f"{value!r}e0"
