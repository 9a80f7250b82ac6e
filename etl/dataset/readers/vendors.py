"""Read the files that vendors send: workbooks, JSON arrays and fixed-width records."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Unpack

from etl.dataset import Dataset
from etl.dataset.readers.any_format import read_files
from etl.errors import UsageError
from etl.formats.csv.options import CsvOptions
from etl.formats.decoding import check_encoding
from etl.formats.excel.reader import ExcelReader
from etl.formats.fixed_width.layout import Layout
from etl.formats.fixed_width.reader import FixedWidthReader
from etl.formats.json_array.reader import JsonArrayReader
from etl.formats.options import FileArguments, Paths
from etl.values.schema import SchemaLike


def read_excel(
    paths: Paths,
    *,
    sheet: str | int | None = None,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    header: bool | Sequence[str] | None = None,
    header_rows: int = 1,
    skip_rows: int | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    empty_rows: Literal["keep", "skip"] = "skip",
    null: str | Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    currency: str | None = None,
    dayfirst: bool | None = None,
    earliest_year: int | None = None,
    **options: Unpack[FileArguments],
) -> Dataset:
    """Read one sheet of each xlsx or xls workbook, with the rules of `read_csv`.

    A title above the header is passed over. Dates are dates, and a code in a format such as
    00000 keeps its zeros. No format rounds a number.

    Parameters
    ----------
    sheet
        The sheet's name, or its place from 0. By default the first that is not hidden.
    empty_rows
        Whether to "skip" a row without values, or "keep" it as NULLs.
    decimal, currency, dayfirst, earliest_year
        As for `read_csv`. They are for numbers and dates that were typed as text.
    paths, columns, schema, header, header_rows, skip_rows, skip_after_header, skip_footer, null
        As for `read_csv`.
    **options
        As for `read_text`, without `compression`.

    Examples
    --------
    >>> _ = etl.read_csv("sales.csv").write_excel("report.xlsx", sheet="Sales")
    >>> etl.read_excel("report.xlsx", sheet="Sales").to_arrow().to_pylist()[0]
    {'region': 'north', 'item': 'pen', 'qty': 2, 'price': 1.5}
    """

    if not (sheet is None or isinstance(sheet, str) or (type(sheet) is int and sheet >= 0)):
        raise UsageError(f"sheet= takes one sheet's name, or its place from 0, not {sheet!r}.")
    if "compression" in options:
        raise UsageError("A workbook is compressed inside. Leave out compression=.")
    rules = CsvOptions.of(
        header,
        null,
        delimiter=",",
        quote='"',
        header_rows=header_rows,
        skip_rows=skip_rows,
        skip_after_header=skip_after_header,
        skip_footer=skip_footer,
        empty_rows=empty_rows or "skip",
        decimal=decimal,
        currency=currency,
        dayfirst=dayfirst,
        earliest_year=earliest_year,
    )
    reader = partial(ExcelReader, options=rules, sheet=sheet)
    return read_files(reader, paths, options, columns, schema)


def read_json(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    encoding: str = "utf-8",
    **options: Unpack[FileArguments],
) -> Dataset:
    """Read files that each hold one JSON array of objects, of any size, a batch at a time.

    Parameters
    ----------
    paths, columns, schema, encoding, **options
        As for `read_jsonl`, whose types and rules for bad records apply to each item.

    Examples
    --------
    >>> with open("events.json", "w") as file:
    ...     print('[{"id": 1},', '{"id": 2, "tags": ["new"]}]', sep="\\n", file=file)
    >>> etl.read_json("events.json").to_arrow().to_pylist()
    [{'id': 1, 'tags': None}, {'id': 2, 'tags': ['new']}]
    """

    reader = partial(JsonArrayReader, encoding=check_encoding(encoding))
    return read_files(reader, paths, options, columns, schema)


def read_fixed_width(
    paths: Paths,
    widths: Mapping[str, int],
    *,
    unit: Literal["characters", "bytes"] | None = None,
    lines: bool = True,
    pad: bool = False,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    null: str | Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    currency: str | None = None,
    dayfirst: bool | None = None,
    earliest_year: int | None = None,
    encoding: str = "utf-8",
    **options: Unpack[FileArguments],
) -> Dataset:
    """Read records whose fields have fixed widths, in parallel, with the types of `read_csv`.

    The spaces around a value are dropped, and a blank field is NULL.

    Parameters
    ----------
    widths
        The name and width of every field, in order.
    unit
        Whether the widths count "characters", the default, or "bytes" of the file's encoding.
    lines
        False for files without line ends, in which each record follows the last. The widths
        then count bytes.
    pad
        Take whatever a short line lacks for blank. By default that holds only for the last field.
    skip_rows, skip_footer
        How many lines to pass over at the top of each file, and at its end. By default, only a
        header that holds the columns' names.
    paths, columns, schema, null, decimal, currency, dayfirst, earliest_year, encoding, **options
        As for `read_csv`.

    Examples
    --------
    >>> with open("stock.txt", "w") as file:
    ...     print("pen     007  12", "ink     120   3", sep="\\n", file=file)
    >>> stock = etl.read_fixed_width("stock.txt", widths={"item": 8, "shelf": 3, "qty": 4})
    >>> stock.to_arrow().to_pylist()[0]
    {'item': 'pen', 'shelf': '007', 'qty': 12}
    """

    spelling = {"decimal": decimal, "currency": currency, "dayfirst": dayfirst}
    skipping = {"skip_rows": skip_rows, "skip_footer": skip_footer}
    rules = CsvOptions.of(
        False, null, **spelling, **skipping, earliest_year=earliest_year, encoding=encoding
    )
    layout = Layout.of(widths, unit, lines, pad, rules.encoding)
    reader = partial(FixedWidthReader, options=rules, layout=layout)
    return read_files(reader, paths, options, columns, schema)
