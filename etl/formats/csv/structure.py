"""Work out how a file is laid out from its first bytes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, zip_longest

from etl.formats.csv import head as heads
from etl.formats.csv.head import Row, ends_in_delimiter, fold
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord, Scan
from etl.formats.csv.syntax import Syntax
from etl.formats.decoding import undecodable

# Among equals the earlier wins: commas also appear in numbers and prose.
DELIMITERS = ("\x01", "\t", ";", ",", "|")
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?(?:\r\n|\r|\n)')


@dataclass(frozen=True)
class Expected:
    """Names that the file should hold. If `complete`, it holds no others."""

    names: tuple[str, ...] = ()
    complete: bool = False


@dataclass(frozen=True)
class Structure:
    r"""How one file is laid out.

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
    subheader_rows: int = 0

    @property
    def width(self) -> int:
        """How many fields a row has, with the empty one after a `trailing` delimiter."""
        return len(self.names) + self.trailing

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}


def sniff(
    head: bytes, start: int, complete: bool, options: CsvOptions, expected: Expected
) -> Structure | None:
    """Find the structure of the text from `start` in a file's `head`, or None if it has no row."""
    delimiters = (options.delimiter,) if options.delimiter else DELIMITERS
    if hint := options.skip_rows is None and _EXCEL_HINT.match(head, start):
        delimiters = (options.delimiter or hint[1].decode(),)
    skip = 1 if hint else options.skip_rows or 0
    if options.names:
        expected = Expected(options.names, True)

    def rows_of(syntax: Syntax) -> list[Row]:
        return heads.split_rows(head, start, skip, syntax, complete, options)

    candidates = (_candidate(each, head, options) for each in delimiters)
    tried = {syntax: rows_of(syntax) for syntax in candidates}
    for syntax in sorted(tried, key=lambda each: _score(tried[each], expected), reverse=True):
        if unload := _as_unload(rows_of, syntax, options, expected):
            return unload
        rows = tried[syntax]
        width = heads.usual_width(rows)[1]
        padded = width > 1 and next(row for row in rows if len(row.cells) == width).spaced
        if padded and options.header is not False and not options.written:
            syntax = replace(syntax, padded=True)
            rows = rows_of(syntax)
        structure = _lay_out(head, rows, syntax, options, expected) if rows else None
        # A file of one column says nothing about its delimiter.
        if syntax.delimiter == b"," or (structure and (structure.names[1:] or structure.trailing)):
            break
    if structure is None:
        return None
    by_hand = hint or structure.title_rows or (syntax.delimiter == b";" and not options.delimiter)
    empty = bool(by_hand if options.empty_rows is None else options.empty_rows == "skip")
    titles = structure.title_rows + (options.skip_rows or 0)
    return replace(structure, skip_empty=empty and len(structure.names) > 1, title_rows=titles)


def _candidate(delimiter: str, head: bytes, options: CsvOptions) -> Syntax:
    quote, escape = (options.quote or "").encode(), (options.escape or "").encode()
    syntax = Syntax(delimiter.encode(), quote, escape)
    if not escape:
        return syntax
    # Sqoop and Informix escape LF but not CR, which is then data.
    scan = Scan(head, syntax)
    ends = scan.unquoted(ord("\n"))
    return replace(syntax, lf_only=bool((scan.bytes[ends - 1] != ord("\r")).any()))


def _score(rows: Sequence[Row], expected: Expected) -> tuple[bool, float]:
    """Rank a delimiter by whether it shows the expected names, then by how even the rows are."""
    table = [row for row in rows if not row.blank]
    if not table:
        return False, 0
    return heads.holds_names(table[0], expected.names), heads.usual_width(table)[0] / len(table)


def _as_unload(
    rows_of: Callable[[Syntax], list[Row]],
    syntax: Syntax,
    options: CsvOptions,
    expected: Expected,
) -> Structure | None:
    if not syntax.escape or options.header:
        return None
    bare = replace(syntax, quote=b"")
    rows = [row for row in rows_of(bare) if not row.blank]
    if not rows or heads.holds_names(rows[0], expected.names):
        return None
    names, trailing = _without_header(rows, bare, expected)
    if not trailing:
        return None
    top = rows[0]
    return Structure(bare, names, top.start, False, True, unload=True, title_rows=top.number)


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
    head: bytes, rows: list[Row], syntax: Syntax, options: CsvOptions, expected: Expected
) -> Structure | None:
    if options.written:
        body = rows[0].end if options.header else 0
        return Structure(syntax, expected.names, body, bool(options.header))
    table = list(dropwhile(lambda row: row.blank, rows))
    titles = 0
    if options.header is not False:
        if not table:
            return None
        named = heads.holds_names(table[0], expected.names)
        if options.skip_rows is None and not (named and (expected.complete or table[0].filled > 1)):
            titles = heads.count_title_rows(table, expected.names, options.header_rows)
    table, height = table[titles:], options.header_rows + (options.skip_after_header or 0)
    filled = [row for row in table if not row.blank]
    if not (_has_header(filled, expected) if options.header is None else options.header):
        names, trailing = _without_header(filled, syntax, expected)
        return Structure(replace(syntax, padded=False), names, rows[0].start, False, trailing)

    header, below = table[: options.header_rows], [row for row in table[height:] if not row.blank]
    if len(table) < height:
        return None
    _check_header(head[header[0].start : header[-1].end], header[0].start, syntax)
    if options.skip_after_header is None and below[1:]:
        heads.refuse_subheader(header, below[0], below[1:])
    cells = _joined(header)
    if cells[1:] and not cells[-1] and ends_in_delimiter([*header, *below], len(cells) - 1):
        cells, trailing = cells[:-1], True
    else:
        trailing = ends_in_delimiter(below, len(cells))
    structure = Structure(
        syntax, _name(cells, expected.names), table[height - 1].end, True, trailing
    )
    return replace(structure, title_rows=titles, subheader_rows=height - len(header))


def _has_header(table: Sequence[Row], expected: Expected) -> bool:
    first, *below = table
    if heads.holds_names(first, expected.names):
        return True
    if expected.complete and len(expected.names) == len(first.cells):
        names, values, _ = heads.compare(first, below)
        return names > values
    if (header := heads.is_header(first, below)) is None:
        raise BadRecord(
            first.start,
            "the row may hold the names of the columns, or values. "
            "Pass header=True if it holds the names, or header=False if it is data.",
        )
    return header


def _joined(header: Sequence[Row]) -> list[str]:
    """Join each column's cells. A merged cell is saved in the first column that it spans."""
    above: tuple[str, ...] = ()
    names = []
    for cells in zip_longest(*(row.cells for row in header), fillvalue=""):
        top = next((index for index, cell in enumerate(cells) if cell), 0)
        above = above[:top] + cells[top:]
        names.append(" ".join(filter(None, above)))
    return names


def _check_header(line: bytes, offset: int, syntax: Syntax) -> None:
    try:
        line.decode()
    except UnicodeDecodeError as error:
        raise BadRecord(offset, undecodable(error, "utf-8")) from None
    if b"\0" in line:
        raise BadRecord(offset, 'the header holds NUL. Pass encoding=, such as "utf-16-le".')
    scan = Scan(line, syntax)
    if scan.unfinished or len(scan.early_closes):
        raise BadRecord(
            offset, "a quote in the header is not closed. Correct it, or pass quote=None."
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
