"""How Informix's SQL is written. A schema is "owner", "database:" or "database:owner"."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from etl.databases.informix import settings, types
from etl.databases.model import Column, Select
from etl.databases.reflection import unquote
from etl.databases.syntax import Syntax, enclose, float_literal
from etl.errors import UsageError

# In a select list these words are a function or begin a clause, even if a column has the name.
# `SELECT user FROM t` gives the login name in every row.
_KEYWORDS = """
    all and as case cast current current_role current_user datetime dbservername default_role
    distinct first from group having interval into limit middle not null or order select sitename
    skip sysdate today union unique units user where
"""
KEYWORDS = frozenset(_KEYWORDS.split())

_PART = r"\"(?:[^\"]|\"\")+\"|'(?:[^']|'')+'|[^.:\"']+"
_TABLE = re.compile(rf"(?:(\w+(?:@\w+)?):)?(?:({_PART})\.)?({_PART})")


class InformixSyntax(Syntax):
    several_distincts = False

    @property
    def delimited(self) -> bool:
        """Whether DELIMIDENT is on. If it is not, double quotes make a string."""
        return settings.is_delimited(self.address.url)

    def is_ambiguous(self, name: str) -> bool:
        """Whether a column of this name would be taken for a keyword."""
        return name in KEYWORDS and not self.delimited

    def quote(self, name: str) -> str:
        # A table with such a column has the alias q, as every subquery has.
        return f"q.{name}" if self.is_ambiguous(name) else self._identifier(name)

    def _identifier(self, name: str) -> str:
        if is_plain(name) and not (self.delimited and name in KEYWORDS):
            return name
        if not self.delimited:
            raise UsageError(
                f'The name "{name}" needs quotes, which Informix takes for a string unless the '
                "URL sets DELIMIDENT=y. Add that setting, or rename it with AS in a query."
            )
        return enclose(name, '"')

    def qualify(self, schema: str | None, name: str) -> str:
        database, owner = split_schema(schema)
        # Without quotes, an ANSI database would put the owner in upper case.
        parts = (database and f"{database}:", owner and f"{enclose(owner)}.")
        return "".join(filter(None, parts)) + self._identifier(name)

    def render(self, select: Select) -> str:
        if select.limit == 0:  # FIRST 0 is an error.
            select = select.narrowed("1 = 0")
        skip = f" SKIP {select.offset}" if select.offset else ""
        first = f" FIRST {select.limit}" if select.limit else ""
        sql = replace(select, offset=0, limit=None).standard_sql()
        return sql.replace("SELECT", f"SELECT{skip}{first}", 1)

    def constant(self, value: Any) -> str | None:
        return constant(value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        base = column.base if isinstance(column, types.InformixColumn) else ""
        if base in types.LARGE_OBJECTS:
            raise UsageError(
                "Offset pages need a unique key, or else an order on every column, and "
                f"{name} is a {base.upper()}, which has none. Leave paging out."
            )
        # Comparisons ignore blanks at the end, so "a" would tie with "a ".
        return [name, f"OCTET_LENGTH({name})"] if base.endswith("varchar") else [name]


def split_schema(schema: str | None) -> tuple[str | None, str | None]:
    """Return the database and the owner."""
    database, _, owner = (schema or "").rpartition(":")
    return database or None, owner or None


def is_plain(name: str) -> bool:
    """Whether the server reads a name as it is, without quotes."""
    return bool(re.fullmatch(r"[^\W\d][\w$]*", name)) and name == name.lower()


def readings(table: str) -> list[tuple[str | None, str | None, str]]:
    """List the (database, owner, name) that a table argument may mean, the likeliest first."""
    found: list[tuple[str | None, str | None, str]] = []
    if parts := _TABLE.fullmatch(table):
        owner, name = (part and unquote(part, "\"'") for part in parts.group(2, 3))
        found.append((parts[1], owner, name))
    return list(dict.fromkeys([*found, (None, None, table)]))


def constant(value: Any) -> str | None:
    """Write a literal that no DBDATE, GL_DATE or locale changes, or None if there is none."""
    match value:
        case bool():
            return "'t'" if value else "'f'"
        case int():
            return str(value)
        case Decimal() if value.is_finite():
            return format(value, "f")
        case float() if math.isfinite(value):
            return float_literal(value)
        # A literal cannot hold a line break, and U+FFFD stands for bytes that were not decoded.
        case str() if not {"\n", "\r", "\0", "\ufffd"}.intersection(value):
            return enclose(value)
        case datetime.datetime(tzinfo=None):
            return _moment(value, "YEAR")
        case datetime.time(tzinfo=None):
            return _moment(value, "HOUR")
        case datetime.date() if not isinstance(value, datetime.datetime):
            return f"MDY({value.month}, {value.day}, {value.year})"
    return None


def _moment(value: datetime.datetime | datetime.time, first: str) -> str | None:
    if not value.microsecond:
        return f"DATETIME({value}) {first} TO SECOND"
    # A fraction has at most five digits.
    return None if value.microsecond % 10 else f"DATETIME({str(value)[:-1]}) {first} TO FRACTION(5)"
