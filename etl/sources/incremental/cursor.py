"""The column that grows, and conditions on it. The database does every comparison."""

import contextlib
import datetime as dt
import struct
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from etl.databases.model import Column, Select
from etl.databases.syntax import Syntax
from etl.errors import EtlError, UsageError
from etl.sources.incremental.options import Lookback
from etl.sources.sql.scan import Scan


@dataclass(frozen=True)
class Mark:
    """A value of the cursor: as an exact literal, and as a user would write it."""

    sql: str
    text: str


@dataclass(frozen=True)
class Floor:
    """What `last_value` and `include_last` say."""

    text: str
    included: bool


@dataclass(frozen=True)
class Cursor:
    """A cursor column in one database."""

    sql: Syntax
    column: Column

    def __post_init__(self) -> None:
        if self.column.bound is None or pa.types.is_boolean(self.column.type):
            raise UsageError(
                f'"{self.column.name}" cannot be the cursor: its type has no order to follow. '
                "Name a column that grows with each new row, such as an id or a time."
            )

    @property
    def name(self) -> str:
        """The quoted name."""
        return self.sql.quote(self.column.name)

    @property
    def is_null(self) -> str:
        return self.sql.is_null(self.name)

    def or_null(self, condition: str) -> str:
        """Let NULL through as well. A column may hold it although the catalogue says NOT NULL."""
        return f"({condition} OR {self.is_null})"

    def above(self, mark: Mark | None) -> str:
        """Write the test for a value past the mark. With `up_to`, it covers every row once."""
        return f"{self.name} > {mark.sql}" if mark else f"NOT ({self.is_null})"

    def up_to(self, mark: Mark | None) -> str:
        return self.or_null(f"{self.name} <= {mark.sql}") if mark else self.is_null

    def highest(self, scan: Scan) -> Mark | None:
        """Find the highest value in a scan."""
        where, order = (*scan.where, self.above(None)), (f"{self.name} DESC",)
        top = replace(scan.rows, columns=(self.name,), where=where, order=order, limit=1)
        columns = (f"{str(self.column.bound).format(self.name)} AS etl_bound", self.name)
        for bound, value in scan.run(Select(self.sql.subquery(self.sql.render(top)), columns)):
            if bound is None or (sql := scan.database.literal(bound)) is None:
                raise EtlError(
                    f'The highest "{self.column.name}" is {value!r}, which cannot serve as a mark. '
                    "Correct that row, or leave it out with where=."
                )
            return Mark(sql, str(value))
        return None

    def over(self, floor: Floor) -> str:
        """Write the test for a value that the floor lets through."""
        try:
            value = self._parse(floor.text)
            if pa.types.is_float32(self.column.type):  # Its 0.1 is not the double 0.1.
                (value,) = struct.unpack("<f", struct.pack("<f", value))
        except (ValueError, ArithmeticError):
            raise UsageError(
                f'last_value "{floor.text}" is not a value of "{self.column.name}", which is '
                f"{self.column.type}. Write a number in plain digits, and a time as "
                "2024-01-31 23:59:59, with a zone only if the column has one."
            ) from None
        return self.sql.compare(self.column, ">=" if floor.included else ">", value)

    def within(self, lookback: Lookback, mark: Mark | None) -> tuple[str, ...]:
        """Write the test for a value at most `lookback` below the mark, if there is one."""
        kind, timed = self.column.type, isinstance(lookback, dt.timedelta)
        if timed != self._is_moment and not pa.types.is_string(kind):
            wanted = "a number" if timed else "a datetime.timedelta"
            raise UsageError(f'"{self.column.name}" is {kind}, so lookback= takes {wanted}.')
        if mark is None:
            return ()
        try:
            low = self._before(mark.text, lookback)
        except OverflowError:
            return ()
        except (ValueError, ArithmeticError):
            raise UsageError(
                f'lookback= cannot be taken from "{mark.text}", the highest "{self.column.name}" '
                "so far. Leave lookback out."
            ) from None
        return (self.or_null(self.sql.compare(self.column, ">=", low)),)

    def value(self, text: str) -> Any:
        """Return a value as Python has it, or its text where Python has none, as for infinity."""
        with contextlib.suppress(ValueError, ArithmeticError):
            return self._parse(text)
        return text

    @property
    def _is_moment(self) -> bool:
        return bool(pa.types.is_timestamp(self.column.type) or pa.types.is_date(self.column.type))

    def _before(self, text: str, lookback: Lookback) -> Any:
        if not isinstance(lookback, dt.timedelta):
            return Decimal(text) - Decimal(str(lookback))
        if self._is_moment:
            return self._parse(text) - lookback
        # Times kept as ISO text: the bound must be spelt as they are.
        low = dt.datetime.fromisoformat(text).replace(tzinfo=None, microsecond=0) - lookback
        return low.isoformat(text[10], "minutes") if text[10:] else low.date().isoformat()

    def _parse(self, text: str) -> Any:
        kind, types = self.column.type, pa.types
        if self._is_moment:
            moment, zoned = dt.datetime.fromisoformat(text.strip()), getattr(kind, "tz", None)
            if zoned:
                return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
            if moment.tzinfo:
                raise ValueError(text)
            return moment.date() if types.is_date(kind) and moment.time() == dt.time() else moment
        if types.is_integer(kind) or types.is_decimal(kind) or types.is_floating(kind):
            if not (number := Decimal(text)).is_finite():
                raise ValueError(text)
            if types.is_floating(kind):
                return float(number)
            return int(number) if types.is_integer(kind) and number == int(number) else number
        return dt.time.fromisoformat(text) if types.is_time(kind) else text


@dataclass(frozen=True)
class NoCursor(Cursor):
    """Stands for a cursor that is NULL in every row, so that all are found by their tokens."""

    column: Column = field(default=Column("", pa.null(), bound=""))

    @property
    def is_null(self) -> str:
        return "1 = 1"

    def highest(self, scan: Scan) -> None:
        return None
