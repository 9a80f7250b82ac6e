"""The first rows of a file, and what they say about a title and a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest

import numpy as np

from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord, Scan
from etl.formats.csv.syntax import Syntax

_MOST_ROWS = 100
_MOST_TITLES = 10
_REMARK = re.compile(r"#.|\D[^:]*:( |$)")
_NUMBERS = {"year", "whole", "fraction"}
_ALIKE: dict[str | None, set[str]] = {"whole": {"whole", "year"}, "fraction": _NUMBERS}
_KINDS = re.compile(
    r"(?P<year>(?:19|20)\d\d)|(?P<whole>[-+]?\d+)"
    r"|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ T]\d.*)?)"
    r"|(?P<fraction>[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?)|(?P<amount>-?[$€£¥][\d.,]+)"
    r"|(?P<boolean>true|false)|n/?a|nan|null|none|\\N|-|(?P<text>.+)|",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Row:
    """A record in the head of a file: its place, its fields as written, and their trimmed text."""

    number: int
    start: int
    end: int
    fields: list[bytes]
    cells: list[str]
    null: Sequence[str]

    @cached_property
    def kinds(self) -> list[str | None]:
        """Roughly what each cell holds, or None if its value is missing."""
        matches = (_KINDS.fullmatch("" if cell in self.null else cell) for cell in self.cells)
        return [match.lastgroup if match else None for match in matches]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def blank(self) -> bool:
        return self.cells == [""] and not self.fields[0].strip()

    @property
    def remark(self) -> bool:
        """Whether it is a comment, or a label with its value, such as "Exported:,2024-01-31"."""
        return self.filled < 3 and sum(bool(_REMARK.match(cell)) for cell in self.cells) == 1

    @property
    def spaced(self) -> bool:
        """Whether a space and more text follow each delimiter."""
        return all(field.startswith(b" ") and field.strip() for field in self.fields[1:])

    @property
    def counting(self) -> int:
        """How many whole numbers it holds, if they count up or down by one."""
        numbers = [int(cell) for cell in self.cells if cell.isdecimal() and len(cell) < 5]
        return len(numbers) * ({b - a for a, b in pairwise(numbers)} in ({1}, {-1}))


def split_rows(
    head: bytes, start: int, skip: int, syntax: Syntax, complete: bool, options: CsvOptions
) -> list[Row]:
    """Cut the first records from `start` into fields. Unless `complete`, the file goes on."""
    data = head[start:]
    scan = Scan(data, syntax)
    starts, stops = scan.records
    ends = np.append(starts[1:], len(data))
    delimiters = scan.unquoted(syntax.delimiter[0])
    count = len(starts) - (not complete)
    if complete and options.skip_footer:
        count = min(count, max(count - options.skip_footer, skip + options.header_rows))
    # Of the blank lines at the top, of which there may be any number, the first and last will do.
    top = max(skip + 1, int(starts.searchsorted(len(data) - len(data.lstrip(b" \r\n")))) - 1)
    rows = []
    for index in [skip, *range(top, min(count, top + _MOST_ROWS - 1))][: max(count - skip, 0)]:
        first, stop, end = int(starts[index]), int(stops[index]), int(ends[index])
        cuts = delimiters[slice(*np.searchsorted(delimiters, [first, stop]))].tolist()
        fields = [data[a + 1 : b] for a, b in zip([first - 1, *cuts], [*cuts, stop], strict=True)]
        cells = [_unquote(field.strip(), syntax) for field in fields]
        rows.append(Row(index, start + first, start + end, fields, cells, options.null))
    return rows


def _unquote(field: bytes, syntax: Syntax) -> str:
    quote = syntax.quote
    if quote and field.startswith(quote) and field.endswith(quote):
        field = field[1:-1].replace(quote * 2, quote)
    if syntax.escape and syntax.escape in field:
        field = re.sub(re.escape(syntax.escape) + b"(.)", rb"\1", field, flags=re.DOTALL)
    return field.decode(errors="replace").strip()


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return how many rows have the commonest number of fields above one, and that number."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def fold(name: str) -> str:
    """Reduce a column name to what stays the same from file to file."""
    return name.strip().casefold()


def holds_names(row: Row, names: Sequence[str]) -> bool:
    """Whether a row holds at least half of the names that are expected."""
    cells = set(map(fold, row.cells))
    return bool(names) and 2 * sum(fold(name) in cells for name in names) >= len(names)


def ends_in_delimiter(rows: Sequence[Row], width: int) -> bool:
    """Whether most rows have one field more than `width`, and that is always empty."""
    longer = [row for row in rows if len(row.fields) == width + 1]
    return 2 * len(longer) > len(rows) and not any(row.fields[-1] for row in longer)


def compare(row: Row, below: Sequence[Row]) -> tuple[int, int, int]:
    """Count the cells that are names over values, values like those below, and other values."""
    names = alike = unlike = 0
    for own, *others in zip_longest(row.kinds, *(each.kinds for each in below)):
        kinds = Counter(filter(None, others))
        like = sum(n for kind, n in kinds.items() if kind in _ALIKE.get(own, [own]))
        if own == "text" or (own in ("date", "year") and kinds and not like):
            names += 4 * like < kinds.total() and not (own == "year" and kinds.keys() & _NUMBERS)
        if own and own != "text":
            fits = 2 * like > kinds.total() if own == "year" else like > 0
            alike, unlike = alike + fits, unlike + (not fits and bool(kinds))
    return names, alike, unlike


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether a first row holds names, or None if in doubt."""
    names, alike, unlike = compare(row, below)
    years = {cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == "year"}
    if years and below and row.cells[0].islower():
        names += all(each.cells[0][:1].isupper() for each in below)
    counting = 0 if below and below[0].counting else row.counting
    series = unlike and (len(years) > 1 or counting > 2)
    if set(row.kinds) <= {"text", None} or names > alike or (series and not alike):
        return True
    numbered = row.cells[:2] in (["", "0"], ["0", "1"]) and counting >= len(row.cells[1:]) - 1
    if names or numbered or (counting > 2 - bool(years and not below) and row.kinds[0] == "text"):
        return None
    # A table of years begins with its labels, and a file without a header with its key.
    odd = unlike and not alike and row.kinds[0] != "year"
    return None if odd and (years or counting or below[2:]) else False


def refuse_subheader(header: Sequence[Row], row: Row, below: Sequence[Row]) -> None:
    """Raise `BadRecord` if the row under a header holds units or more names, to all appearances."""
    names, alike, _ = compare(row, below)
    gaps = sum(bool(b and not a) for a, b in zip(header[-1].cells[1:], row.cells[1:], strict=False))
    keyless = not row.kinds[0] and all(each.kinds[0] for each in below)
    evident = names + gaps > 1 or (keyless and (names or gaps or "-" in row.cells[1:]))
    if evident and not alike and len(row.cells) == len(below[0].cells):
        last = row
        for index, more in enumerate(below[:3]):  # A survey's export may have a third such row.
            names, alike, _ = compare(more, below[index + 1 :])
            if alike or not names:
                break
            last = more
        raise BadRecord(
            row.start,
            "the row under the header seems to hold units or more names. Pass skip_after_header="
            f"{last.number - header[-1].number} to pass over it, header_rows="
            f"{last.number - header[0].number + 1} to add it to the names, or skip_after_header=0 "
            "if it is data.",
        )


def count_title_rows(rows: Sequence[Row], expected: Sequence[str], header_rows: int) -> int:
    """Count the rows above the header. Raise `BadRecord` if they might belong to a table."""
    width = usual_width(rows)[1]
    width -= ends_in_delimiter(rows, width - 1)
    wide = [len(row.cells) >= width for row in rows]
    half = max(2, *(row.filled for row in rows)) / 2
    top = next((i for i, r in enumerate(rows) if wide[i] and r.filled > half and not r.remark), 0)
    fuller = (i for i, row in enumerate(rows) if row.kinds.count("text") > rows[top].filled)
    top = next((i for i in fuller if i > top and not rows[i - 1].filled), top)
    header, below = rows[top], [row for row in rows[top + 1 :] if not row.blank]
    for _ in range(header_rows - 1):
        top -= top > 0 and wide[top - 1] and rows[top - 1].filled > 0
    known, last = holds_names(header, expected), rows[top - 1]
    apart = not last.filled or (last.cells[0].startswith("#") and not wide[top - 1])
    tabular = 2 * sum(len(row.cells) >= width for row in below) + apart > len(below)
    if not top or not (known or (tabular and is_header(header, below) is not False)):
        return 0
    named = known or compare(header, below)[0] > 0
    # A full row, or one that begins with a value, may belong to the table that it touches.
    caption = not wide[top - 1] or (last.kinds[0] == "text" and last.filled < header.filled)
    if (apart and not header.spaced) or (named and (apart or (caption and last.cells[0]))):
        lines = [(r, wide[i]) for i, r in enumerate(rows[:top]) if r.filled and not r.remark]
        prose = all(row.filled == 1 or (row.spaced and not is_wide) for row, is_wide in lines)
        table = lines[_MOST_TITLES:] or (lines[1:] and holds_names(header, lines[0][0].cells[:1]))
        if prose and not table:
            return top
    # A sparse row may be a header or data, and "tags" above "a;b" heads a single column.
    if not named and (wide[0] or (not rows[0].cells[1:] and rows[0].cells[0].isidentifier())):
        return 0
    upper = f", header_rows={top + 1} if they are part of the header" * wide[0]
    raise BadRecord(
        rows[top].start,
        f"the row has {len(header.cells)} fields and looks like a header, but the {top} row(s) "
        f"above it may be part of a table. Pass skip_rows={rows[top].number} if they are a title"
        f"{upper}, or skip_rows=0 if the table begins with them. Two tables need two files.",
    )
