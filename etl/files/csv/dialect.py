"""Work out how a file is laid out from its first bytes."""

import dataclasses
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from etl.files.csv import head as heads
from etl.files.csv.head import Row, ends_in_delimiter, fold
from etl.files.csv.options import CsvOptions
from etl.files.csv.records import Flaw, Scan
from etl.files.csv.syntax import Syntax
from etl.files.stream import undecodable

# Among equals the earlier wins: commas also appear in numbers and prose.
_DELIMITERS = ("\x01", "\t", ";", ",", "|")
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?(?:\r\n|\r|\n)')


@dataclass(frozen=True)
class Expected:
    """Names that the file should hold. If `complete`, it holds no others."""

    names: tuple[str, ...] = ()
    complete: bool = False


@dataclass(frozen=True)
class Dialect:
    r"""The layout of one file.

    Attributes
    ----------
    names
        The columns, in the file's order.
    body
        The offset of the first record after the header.
    trailing
        Whether each row ends with a delimiter.
    unload
        Whether this is Informix's UNLOAD format, in which ``\ `` is the empty string.
    skip_empty
        Whether a row of nothing but delimiters is left out, rather than read as NULLs.
    """

    syntax: Syntax
    names: tuple[str, ...]
    body: int
    header: bool
    trailing: bool = False
    unload: bool = False
    skip_empty: bool = False
    title_rows: int = 0

    def notes(self) -> list[str]:
        """Say how the file is read."""
        delimiter = self.syntax.delimiter.decode()
        header = "the names are in a header" if self.header else "there is no header"
        extras = {
            f"{self.title_rows} row(s) above the table are passed over.": self.title_rows,
            "A space after a delimiter is dropped.": self.syntax.padded,
            "Each row ends with a delimiter.": self.trailing,
            "The format is Informix UNLOAD: quotes are ordinary characters.": self.unload,
            'Rows of bare delimiters are left out (see empty_rows="keep").': self.skip_empty,
        }
        first = f"The delimiter is {delimiter!r}, and {header}."
        return [first, *(note for note, applies in extras.items() if applies)]


def sniff(head: bytes, complete: bool, options: CsvOptions, expected: Expected) -> Dialect | None:
    """Find a file's layout from its `head`. Return None if that holds no whole row."""
    start = len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0
    delimiters = (options.delimiter,) if options.delimiter else _DELIMITERS
    if options.skip_rows is None and (hint := _EXCEL_HINT.match(head, start)):
        start, delimiters = hint.end(), (options.delimiter or hint[1].decode(),)
    if options.names:
        expected = Expected(options.names, True)

    def rows_of(syntax: Syntax) -> list[Row]:
        return heads.split_rows(head, start, syntax, complete, options)

    candidates = (_candidate(each, head, options) for each in delimiters)
    tried = {syntax: rows_of(syntax) for syntax in candidates}
    for syntax in sorted(tried, key=lambda each: _score(tried[each], expected), reverse=True):
        if unload := _as_unload(rows_of, syntax, options, expected):
            return unload
        rows = tried[syntax]
        if options.header is not False and not options.written and _is_padded(rows):
            syntax = dataclasses.replace(syntax, padded=True)
            rows = rows_of(syntax)
        dialect = _lay_out(head, rows, syntax, options, expected)
        # A file of one column says nothing about its delimiter.
        if dialect and (dialect.names[1:] or dialect.trailing):
            break
        if len(delimiters) == 1 or syntax.delimiter == b",":
            break
    if dialect is None:
        return None
    by_hand = start or dialect.title_rows or (syntax.delimiter == b";" and not options.delimiter)
    skip = bool(by_hand) if options.empty_rows is None else options.empty_rows == "skip"
    return dataclasses.replace(dialect, skip_empty=skip and len(dialect.names) > 1)


def _candidate(delimiter: str, head: bytes, options: CsvOptions) -> Syntax:
    quote, escape = (options.quote or "").encode(), (options.escape or "").encode()
    syntax = Syntax(delimiter.encode(), quote, escape)
    if not escape:
        return syntax
    # Sqoop and Informix escape LF but not CR, which is then data.
    scan = Scan(head, syntax)
    ends = scan.unquoted(ord("\n"))
    return dataclasses.replace(syntax, lf_only=bool((scan.bytes[ends - 1] != ord("\r")).any()))


def _score(rows: Sequence[Row], expected: Expected) -> tuple[bool, float]:
    """Rank a delimiter by whether it shows the expected names, then by how even the rows are."""
    table = [row for row in rows if not row.blank]
    if not table:
        return False, 0
    return heads.holds_names(table[0], expected.names), heads.usual_width(table)[0] / len(table)


def _is_padded(rows: Sequence[Row]) -> bool:
    first = next((row for row in rows if len(row.fields) > 1), None)
    return first is not None and all(
        field.startswith(b" ") and field.strip() for field in first.fields[1:]
    )


def _as_unload(
    rows_of: Callable[[Syntax], list[Row]],
    syntax: Syntax,
    options: CsvOptions,
    expected: Expected,
) -> Dialect | None:
    if not syntax.escape or options.header:
        return None
    bare = dataclasses.replace(syntax, quote=b"")
    rows = [row for row in rows_of(bare) if not row.blank]
    if not rows or heads.holds_names(rows[0], expected.names):
        return None
    names, trailing = _without_header(rows, bare, expected)
    if not trailing:
        return None
    return Dialect(bare, names, rows[0].start, header=False, trailing=True, unload=True)


def _without_header(
    rows: Sequence[Row], syntax: Syntax, expected: Expected
) -> tuple[tuple[str, ...], bool]:
    """Name the columns by position, and say whether rows end with a delimiter."""
    names = expected.names
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 1
    if expected.complete or not all(re.fullmatch(r"column_\d+", name) for name in names):
        if ends_in_delimiter(rows, len(names)):
            return names, True
        if expected.complete or len(names) == width:
            return names, False
    trailing = width > 1 and syntax.delimiter == b"|" and ends_in_delimiter(rows, width - 1)
    return _name([""] * (width - trailing), ()), trailing


def _lay_out(
    head: bytes,
    rows: list[Row],
    syntax: Syntax,
    options: CsvOptions,
    expected: Expected,
) -> Dialect | None:
    if not rows:
        return None
    if options.written:
        body = rows[0].end if options.header else 0
        return Dialect(syntax, expected.names, body, bool(options.header))
    top = next((index for index, row in enumerate(rows) if not row.blank), len(rows))
    table = rows[top:]
    header, titles = options.header, 0
    if header is not False:
        if not table:
            return None
        named = heads.holds_names(table[0], expected.names)
        if options.skip_rows is None and not (named and (expected.complete or table[0].filled > 1)):
            titles = heads.count_title_rows(table, expected.names)
    table = [row for row in table[titles:] if not row.blank]
    if header is None:
        header = _has_header(table, expected)
    if not header:
        names, trailing = _without_header(table, syntax, expected)
        return Dialect(
            dataclasses.replace(syntax, padded=False),
            names,
            rows[0].start,
            False,
            trailing,
        )

    first, *below = table
    _check_header(head[first.start : first.end], first.start, syntax)
    cells = first.cells
    if cells[1:] and not first.fields[-1] and ends_in_delimiter(table, len(cells) - 1):
        cells, trailing = cells[:-1], True
    else:
        trailing = ends_in_delimiter(below, len(cells))
    names = _name(cells, expected.names)
    return Dialect(syntax, names, first.end, True, trailing, title_rows=titles)


def _has_header(table: Sequence[Row], expected: Expected) -> bool:
    first, *below = table
    if heads.holds_names(first, expected.names):
        return True
    if expected.complete and len(expected.names) == len(first.cells):
        names, values = heads.votes(first, below)
        return names > values
    header = heads.is_header(first, below)
    if header is None:
        year = first.cells[first.kinds.index("year")]
        raise Flaw(
            first.start,
            f'"{year}" may be the name of a column or a value. '
            "Pass header=True if this row holds the names, or header=False if it is data.",
        )
    return header


def _check_header(line: bytes, offset: int, syntax: Syntax) -> None:
    try:
        line.decode()
    except UnicodeDecodeError as error:
        raise Flaw(offset, undecodable(error, "utf-8")) from None
    if b"\0" in line:
        raise Flaw(offset, 'the header holds NUL. Pass encoding=, such as "utf-16-le".')
    scan = Scan(line, syntax)
    if scan.unfinished or len(scan.strays):
        raise Flaw(
            offset,
            "a quote in the header is not closed. Correct it, or pass quote=None.",
        )


def _name(cells: Sequence[str], expected: Sequence[str]) -> tuple[str, ...]:
    """Make distinct names, spelled as expected where only letter case or spaces differ."""
    absent = set(expected).difference(cells)
    spelling = {fold(name): name for name in expected if name in absent}
    taken, wanted = set(cells), set(expected)
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell if cell in wanted else spelling.pop(fold(cell), cell or f"column_{position}")
        stem, number = name, 1
        while name in names or (name != cell and name in taken):
            name = f"{stem}_{(number := number + 1)}"
        names[name] = None
    return tuple(names)
