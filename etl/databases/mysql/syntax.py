"""How the SQL of MySQL and MariaDB is written."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.databases.model import Column, Select, ServerHash, Size
from etl.databases.syntax import Syntax, enclose

AS_DOUBLE = "{0} * 1e0"
"""A FLOAT is written with six digits unless it is first made a DOUBLE."""
DOUBLE_AS_TEXT = "TRIM(TRAILING '.0' FROM /*!50708 CAST( */ {0} /*!50708 AS JSON) */)"
"""MySQL's cast to text drops digits to fit 22 characters. MariaDB has no need, and skips these."""


class MySqlSyntax(Syntax):
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
    comment = r"(?:#|--(?=\s|$))[^\n]*|/\*.*?\*/"

    def quote(self, name: str) -> str:
        # Each version reserves more words, and a name such as 1e5 reads as a number.
        return enclose(name, "`")

    def literal(self, value: Any) -> str | None:
        return value.decode() if isinstance(value, bytes) else value

    def is_null(self, expression: str) -> str:
        # IS NULL can also be true of the date 0000-00-00.
        return f"{expression} <=> NULL"

    def compare(self, column: Column, operator: str, value: Any) -> str:
        if isinstance(value, datetime.datetime):
            value = value.replace(tzinfo=None)  # The session is in UTC.
        return super().compare(column, operator, value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        # Collations tie "a" with "A", and a sort looks at only the start of a long value.
        long = pa.types.is_string(column.type) or pa.types.is_binary(column.type)
        if not long:
            return [name]
        # A vector has no order at all.
        return [*([name] if column.bound else []), f"SHA2({name}, 256)"]

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        return rows.narrowed(f"RAND(0) < {fraction:.12f}")

    def row_hash(self, columns: Sequence[Column]) -> ServerHash:
        def term(column: Column) -> str:
            value = column.fetch.format(self.quote(column.name))
            if pa.types.is_timestamp(column.type):
                value = f"CAST({value} AS DATETIME(6))"
            if pa.types.is_string(column.type):
                value = f"CAST(CONVERT({value} USING utf8mb4) AS BINARY)"
            elif not pa.types.is_binary(column.type):
                return f"IFNULL({value}, '')" if column.nullable else value
            short = f"IF(LENGTH({value}) > 255, SHA2({value}, 256), {value})"
            return f"IFNULL(LENGTH({value}), ''), {short}"

        text = f"CONCAT_WS(',', {', '.join(map(term, columns))})"
        # Two CRCs, one from each end. MD5 would take several times as long as the scan.
        sql = f"(CRC32({text}) << 32 | CRC32(REVERSE({text})))"
        return ServerHash("mysql", sql, pa.uint64(), too_large="Raise max_allowed_packet.")

    def unparsed(self, column: Column) -> Column:
        if column.fetch == AS_DOUBLE:
            return replace(column, fetch=DOUBLE_AS_TEXT.format(AS_DOUBLE))
        if pa.types.is_string(column.type):
            # MariaDB's text may hold surrogates, which drivers refuse or replace.
            fetch = f"CONVERT(CONVERT({column.fetch} USING utf8mb4) USING binary)"
            return replace(column, type=pa.binary(), fetch=fetch)
        # Drivers turn a zero date into None, and misread negative times.
        exact = pa.types.is_integer(column.type) or pa.types.is_binary(column.type)
        return column if exact else replace(column, fetch=f"CAST({column.fetch} AS CHAR)")
