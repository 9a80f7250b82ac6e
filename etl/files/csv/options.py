"""The options of `read_csv` that say how a file is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from etl.errors import UsageError
from etl.files.stream import check_encoding


@dataclass(frozen=True)
class CsvOptions:
    """Checked options. None stands for "find out", except that `quote` and `escape` are off.

    If `written`, the files are one of this package's outputs, and nothing needs tidying.
    """

    delimiter: str | None
    header: bool | None
    names: tuple[str, ...] | None
    skip_rows: int | None
    empty_rows: str | None
    quote: str | None
    escape: str | None
    null: tuple[str, ...]
    decimal: str | None
    dayfirst: bool | None
    encoding: str
    written: bool = False

    @classmethod
    def of(
        cls,
        *,
        delimiter: str | None,
        header: bool | Sequence[str] | None,
        skip_rows: int | None,
        empty_rows: str | None,
        quote: str | None,
        escape: str | None,
        null: str | Sequence[str] | None,
        decimal: str | None,
        dayfirst: bool | None,
        encoding: str,
    ) -> "CsvOptions":
        """Check the arguments of `read_csv` and fill in the defaults."""
        _check_marks({"delimiter": delimiter, "quote": quote or None, "escape": escape or None})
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
        if skip_rows is not None and not (isinstance(skip_rows, int) and skip_rows >= 0):
            raise UsageError(f"skip_rows= takes a number of rows from 0, not {skip_rows!r}.")
        if empty_rows not in (None, "keep", "skip"):
            raise UsageError(f'empty_rows= takes "keep" or "skip", not {empty_rows!r}.')
        if decimal not in (None, ".", ","):
            raise UsageError(f'decimal= takes "." or ",", not {decimal!r}.')
        return cls(
            delimiter=delimiter,
            header=None if header is None else header is True,
            names=names,
            skip_rows=skip_rows,
            empty_rows=empty_rows,
            quote=quote or None,
            # Some tools call doubling a quote escaping it. Doubled quotes are always understood.
            escape=None if escape == quote else escape or None,
            null=markers,
            decimal=decimal,
            dayfirst=dayfirst,
            encoding=check_encoding(encoding),
        )

    def as_written(self, recorded: Mapping[str, Any]) -> "CsvOptions":
        """Fill in what the user left open from the writer's options in a manifest."""
        as_is = self.header in (None, recorded["header"]) and not (self.names or self.skip_rows)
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
