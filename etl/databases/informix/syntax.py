"""How Informix writes names and literals."""

import datetime
import math
import re
from decimal import Decimal
from typing import Any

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


def is_plain(name: str) -> bool:
    """Whether the server reads a name as it is, without quotes."""
    return bool(re.fullmatch(r"[^\W\d][\w$]*", name)) and name == name.lower()


def is_on(setting: object) -> bool:
    """Whether a value of DELIMIDENT turns it on."""
    return str(setting).lower() in ("y", "yes", "1", "true", "on")


def text(value: str) -> str:
    """Write a string. Single quotes mean the same whether or not DELIMIDENT is on."""
    return "'" + value.replace("'", "''") + "'"


def readings(table: str) -> list[tuple[str | None, str | None, str]]:
    """List the (database, owner, name) that a table argument may mean, the likeliest first."""
    found: list[tuple[str | None, str | None, str]] = []
    if parts := _TABLE.fullmatch(table):
        found.append((parts[1], parts[2] and _unquote(parts[2]), _unquote(parts[3])))
    return list(dict.fromkeys([*found, (None, None, table)]))


def _unquote(part: str) -> str:
    return part[1:-1].replace(part[0] * 2, part[0]) if part[0] in "\"'" else part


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
            return repr(value) if "e" in repr(value) else f"{value!r}e0"
        # A literal cannot hold a line break, and U+FFFD stands for bytes that were not decoded.
        case str() if not {"\n", "\r", "\0", "\ufffd"}.intersection(value):
            return text(value)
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
