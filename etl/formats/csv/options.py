"""The options of `read_csv` that say how a file is written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from etl.errors import UsageError
from etl.formats.decoding import check_encoding

_MOST_HEADER_ROWS = 40
_SYMBOL = re.compile(r"[^\d\s.,+-][^\d,+-]*")


@dataclass(frozen=True)
class CsvOptions:
    """Checked options. None stands for "find out", except that `quote` and `escape` are off.

    If `written`, the files are one of this package's outputs, and nothing needs tidying.
    """

    delimiter: str | None = None
    header: bool | None = None
    names: tuple[str, ...] | None = None
    header_rows: int = 1
    skip_rows: int | None = None
    skip_after_header: int | None = None
    skip_footer: int | None = None
    empty_rows: str | None = None
    quote: str | None = None
    escape: str | None = None
    null: tuple[str, ...] = ("",)
    decimal: str | None = None
    currency: str | None = None
    dayfirst: bool | None = None
    earliest_year: int | None = None
    encoding: str = "utf-8"
    written: bool = False

    @classmethod
    def of(
        cls, header: bool | Sequence[str] | None, null: str | Sequence[str] | None, **others: Any
    ) -> "CsvOptions":
        """Check the arguments of `read_csv`. The `others` are named as the fields are."""
        given = cls(**others)
        quote, escape, currency = given.quote or None, given.escape or None, given.currency
        _check_marks({"delimiter": given.delimiter, "quote": quote, "escape": escape})
        names = None
        if header is not None and not isinstance(header, bool):
            names = _texts(header)
            if not names or len(set(names)) < len(names):
                raise UsageError(
                    "header= takes True, False, or a list of distinct names for a file without "
                    f"a header, not {header!r}. To pass over rows, use skip_rows=."
                )
        if null is None:
            null = ["", f"{escape}N"] if escape else [""]
        markers = _texts([null] if isinstance(null, str) else null)
        if markers is None:
            raise UsageError(f'null= takes text or a list, such as ["", "n/a"], not {null!r}.')
        _check_number("header_rows", given.header_rows or 0, 1, _MOST_HEADER_ROWS)
        _check_number("skip_after_header", given.skip_after_header, 0, _MOST_HEADER_ROWS)
        _check_number("skip_rows", given.skip_rows, 0)
        _check_number("skip_footer", given.skip_footer, 0)
        _check_number("earliest_year", given.earliest_year, 1000, 9900)
        if given.header_rows > 1 or given.skip_after_header:
            if header not in (None, True):
                raise UsageError(
                    "header_rows= and skip_after_header= need a file with a header. To pass over "
                    "rows at the top of one without, use skip_rows=."
                )
            header = True
        if currency is not None and not (isinstance(currency, str) and _SYMBOL.fullmatch(currency)):
            raise UsageError(f'currency= takes a symbol, such as "$" or "EUR", not {currency!r}.')
        if given.empty_rows not in (None, "keep", "skip"):
            raise UsageError(f'empty_rows= takes "keep" or "skip", not {given.empty_rows!r}.')
        if given.decimal not in (None, ".", ","):
            raise UsageError(f'decimal= takes "." or ",", not {given.decimal!r}.')
        return replace(
            given,
            header=None if header is None else header is True,
            names=names,
            quote=quote,
            # Some tools call doubling a quote escaping it. Doubled quotes are always understood.
            escape=None if escape == quote else escape,
            null=markers,
            encoding=check_encoding(given.encoding),
        )

    def as_written(self, recorded: Mapping[str, Any]) -> "CsvOptions":
        """Fill in what the user left open from the writer's options in a manifest."""
        rearranged = self.names or self.skip_rows or self.skip_after_header or self.header_rows > 1
        as_is = self.header in (None, recorded["header"]) and not rearranged
        return replace(
            self,
            delimiter=self.delimiter or recorded["delimiter"],
            header=recorded["header"] if as_is else self.header,
            empty_rows=self.empty_rows or "keep",
            null=(recorded["null"],) if self.null == ("",) else self.null,
            written=as_is,
        )


def _texts(values: object) -> tuple[str, ...] | None:
    if isinstance(values, list | tuple | set) and all(isinstance(each, str) for each in values):
        return tuple(sorted(values) if isinstance(values, set) else values)
    return None


def _check_number(name: str, number: object, least: int, most: int | None = None) -> None:
    if number is None or (type(number) is int and least <= number <= (most or number)):
        return
    span = f"from {least} to {most}" if most else f"from {least}"
    raise UsageError(f"{name}= takes a whole number {span}, not {number!r}.")


def _check_marks(marks: dict[str, str | None]) -> None:
    for name, mark in marks.items():
        if mark is None:
            continue
        if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()) or mark in "\0\r\n":
            raise UsageError(
                f"{name}= takes one ASCII character other than NUL or a line end, not {mark!r}."
            )
        if name != "delimiter" and mark == marks["delimiter"]:
            raise UsageError(f"delimiter= and {name}= cannot both be {mark!r}.")
