"""The kinds of JDBC value: how each is taken from a result, and what it is in Python and Arrow."""

import datetime
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from etl.databases import reflection


@dataclass(frozen=True)
class Getter:
    """A method of `ResultSet`, and the methods that turn its value into exact text, in order.

    `modern` is a method of the `java.time` class to ask for first. Those classes involve no
    default zone and no Julian calendar, but many drivers do not offer them.
    """

    method: str = "getString"
    steps: tuple[str, ...] = ()
    modern: str | None = None


@dataclass(frozen=True)
class Nanoseconds:
    """A time or timestamp with more digits than Python's classes hold."""

    text: str


def _moment(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: Nanoseconds(text) if re.search(r"\.\d{7}", text) else parse(text)


@dataclass(frozen=True)
class Kind:
    """`python` makes a value of the text. `arrow` is None where the precision decides."""

    codes: tuple[int, ...]
    """Those of java.sql.Types."""
    getter: Getter
    python: Callable[[Any], Any]
    arrow: pa.DataType | None


_TEXT = Getter()
_BOOLEAN = Getter("getBoolean", ("java.lang.String.valueOf(boolean)",))
# As a double, a float is the very number that the database compares a literal with.
_FLOAT = Getter("getFloat", ("java.lang.String.valueOf(double)",))
_DOUBLE = replace(_FLOAT, method="getDouble")
_DECIMAL = Getter("getBigDecimal", ("java.math.BigDecimal.toPlainString()",))
_DATE = Getter("getDate", ("java.sql.Date.toString()",), "java.time.LocalDate.toString()")
# java.sql.Time would drop the fraction of a second.
_TIME = Getter(modern="java.time.LocalTime.toString()")
_TIMESTAMP = Getter(
    "getTimestamp", ("java.sql.Timestamp.toLocalDateTime()",), "java.time.LocalDateTime.toString()"
)
_INSTANT = Getter(
    "getTimestamp", ("java.sql.Timestamp.toInstant()",), "java.time.OffsetDateTime.toInstant()"
)
_DATETIME = _moment(datetime.datetime.fromisoformat)

# Oracle adds the codes 100, 101, -101 and -102, and SQL Server -155.
KINDS = {
    "text": Kind((), _TEXT, str, pa.string()),
    "binary": Kind((-2, -3, -4, 2004), Getter("getBytes"), bytes, pa.binary()),
    "smallint": Kind((-6, 5), _TEXT, int, pa.int16()),
    "integer": Kind((4,), _TEXT, int, pa.int32()),
    "bigint": Kind((-5,), _TEXT, int, pa.int64()),
    "boolean": Kind((16,), _BOOLEAN, lambda text: text[0] in "t1", pa.bool_()),
    "real": Kind((7, 100), _FLOAT, float, pa.float32()),
    "double": Kind((6, 8, 101), _DOUBLE, float, pa.float64()),
    "decimal": Kind((2, 3), _DECIMAL, Decimal, None),
    "date": Kind((91,), _DATE, datetime.date.fromisoformat, pa.date32()),
    "time": Kind((92,), _TIME, _moment(datetime.time.fromisoformat), pa.time64("us")),
    "timestamp": Kind((93,), _TIMESTAMP, _DATETIME, pa.timestamp("us")),
    "instant": Kind((2014, -101, -102, -155), _INSTANT, _DATETIME, pa.timestamp("us", "UTC")),
}

GETTERS: Mapping[str, Getter] = {name: kind.getter for name, kind in KINDS.items()}
SERVER_TEXT: Mapping[str, Getter] = dict.fromkeys(KINDS, _TEXT) | {"binary": GETTERS["binary"]}
"""For drivers whose `getString` hands over what the server sent, which loses nothing."""

_BY_CODE = {code: name for name, kind in KINDS.items() for code in kind.codes}
_BIT = -7
# CHAR, VARCHAR, NCHAR and NVARCHAR. Large objects cannot be sorted.
_SORTABLE_TEXT = (1, 12, -15, -9)
_UNSIGNED = {"smallint": pa.uint16(), "integer": pa.uint32(), "bigint": pa.uint64()}


@dataclass(frozen=True)
class Field:
    """A column of a result, as the driver describes it."""

    name: str
    code: int
    type_name: str
    precision: int
    scale: int
    nullable: bool

    @property
    def kind(self) -> str:
        """The key in `KINDS`."""
        if self.code == _BIT:
            return "boolean" if self.precision <= 1 else "text"
        # Some drivers give these the code of a type that holds less, or something else.
        name = self.type_name.lower()
        if name == "timestamptz":
            return "instant"
        return "text" if name in ("uuid", "timetz") else _BY_CODE.get(self.code, "text")

    @property
    def arrow(self) -> pa.DataType:
        """The Arrow type that holds the column's values."""
        name = self.type_name.lower()
        if self.kind in _UNSIGNED and re.search(r"unsigned|^u\w*int", name):
            return _UNSIGNED[self.kind]
        if self.kind != "decimal":
            return KINDS[self.kind].arrow
        # Oracle gives a floating NUMBER the scale -127.
        floating = name == "decfloat" or self.scale == -127
        return reflection.decimal(self.precision, None if floating else self.scale)

    @property
    def sortable(self) -> bool:
        """Whether the column sorts as it compares, so that it can be a key."""
        if self.kind == "text":
            name = self.type_name.lower()
            return self.code in _SORTABLE_TEXT and not re.search("enum|json|xml|text|set", name)
        return self.kind not in ("binary", "boolean", "instant")
