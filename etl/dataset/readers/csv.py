"""Read CSV and other delimited text."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, Unpack

from etl.dataset import Dataset
from etl.dataset.readers.any_format import read_files
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.reader import CsvReader
from etl.formats.options import FileArguments, Paths
from etl.values.schema import SchemaLike


def read_csv(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    delimiter: str | None = None,
    header: bool | Sequence[str] | None = None,
    header_rows: int = 1,
    skip_rows: int | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    empty_rows: Literal["keep", "skip"] | None = None,
    quote: str | None = '"',
    escape: str | None = None,
    null: str | Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    currency: str | None = None,
    dayfirst: bool | None = None,
    earliest_year: int | None = None,
    encoding: str = "utf-8",
    **options: Unpack[FileArguments],
) -> Dataset:
    r"""Read CSV files in parallel, with the same rows and types at any split size.

    The delimiter, the header and the types are found out, and `plan().notes` shows them.
    A column gets a type only if every value in the whole input fits it without losing a digit.

    Parameters
    ----------
    paths
        One or several files, folders, globs or URLs.
    columns
        The columns to read, in this order. By default, all.
    schema
        A `pyarrow.Schema`, or a dict with the types of some columns. These are not inferred.
    delimiter
        One character. By default a comma, semicolon, tab, ``|`` or Hive's ``\x01``.
    header
        Whether the first row holds the names, or a list of names for a file without a header.
    header_rows
        How many rows the header has. A column's name is its cells, joined by spaces.
    skip_rows
        How many rows to pass over at the top of each file. By default, those of a title.
    skip_after_header, skip_footer
        How many rows to pass over below each file's header, and at its end. By default none,
        and a row that looks like units or a total is an error; 0 says that it is data.
    empty_rows
        Whether to "keep" a row of bare delimiters as NULLs, or "skip" it. By default it is
        skipped only in a file that a spreadsheet seems to have saved.
    quote
        The character that encloses a field, or None.
    escape
        The character that makes the next one ordinary, as in Sqoop's and Informix's files.
    null
        The unquoted text, or texts, that mean NULL. By default the empty field, and with
        `escape` also ``\N``.
    decimal
        The decimal mark. The other of "." and "," may then separate thousands.
    currency
        A symbol or code, such as "$" or "EUR", to drop from before or after numbers.
    dayfirst
        Whether 01/02/2024 is in February. By default, as the column's other dates show.
    earliest_year
        The first of the hundred years in which two-digit years fall, such as 1950.
    encoding
        The encoding of files that have no byte order mark.
    **options
        `split_size`, `min_split_size`, `max_split_size`, `recursive`, `storage_options`,
        `compression`, `on_error`, `max_record_size`, `with_path`, `incremental`, `on_change` and
        `loaded`, as for `read_text`.

    Examples
    --------
    >>> etl.read_csv("sales.csv").schema
    region: string
    item: string
    qty: int64
    price: double
    >>> sales = etl.read_csv("sales.csv", columns=["price"], schema={"price": pa.decimal128(9, 2)})
    >>> sales.to_arrow().to_pylist()[0]
    {'price': Decimal('1.50')}
    """
    csv = CsvOptions.of(
        delimiter=delimiter,
        header=header,
        header_rows=header_rows,
        skip_rows=skip_rows,
        skip_after_header=skip_after_header,
        skip_footer=skip_footer,
        empty_rows=empty_rows,
        quote=quote,
        escape=escape,
        null=null,
        decimal=decimal,
        currency=currency,
        dayfirst=dayfirst,
        earliest_year=earliest_year,
        encoding=encoding,
    )
    return read_files(partial(CsvReader, options=csv), paths, options, columns, schema)
