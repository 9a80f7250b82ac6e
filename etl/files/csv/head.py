"""The first rows of a file, and what they say about a title and a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from etl.files.csv.records import Scan, Syntax

_MOST_ROWS = 100
_KINDS = re.compile(
    r"(?P<year>(?:19|20)\d\d)"
    r"|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ T]\d.*)?)"
    r"|(?P<number>[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?)"
    r"|(?P<boolean>true|false)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    """A record in the head of a file: its range, its fields as written, and their trimmed text."""

    start: int
    end: int
    fields: list[bytes]
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def blank(self) -> bool:
        return self.cells == [""] and not self.fields[0].strip()


def split_rows(head: bytes, start: int, syntax: Syntax, complete: bool, skip: int = 0) -> list[Row]:
    """Cut the first records from `start` into fields. Unless `complete`, the file goes on."""
    data = head[start:]
    scan = Scan(data, syntax)
    starts, stops = scan.records
    ends = np.append(starts[1:], len(data))
    delimiters = scan.unquoted(syntax.delimiter[0])
    rows = []
    for index in range(skip, min(len(starts) - (not complete), skip + _MOST_ROWS)):
        first, stop = int(starts[index]), int(stops[index])
        cuts = delimiters[slice(*np.searchsorted(delimiters, [first, stop]))].tolist()
        fields = [data[a + 1 : b] for a, b in zip([first - 1, *cuts], [*cuts, stop], strict=True)]
        cells = [_unquote(field.strip(), syntax) for field in fields]
        rows.append(Row(start + first, start + int(ends[index]), fields, cells))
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


def _kind(cell: str) -> str | None:
    match = _KINDS.fullmatch(cell)
    return match.lastgroup if match else "text" if cell else None


def votes(row: Row, below: Sequence[Row]) -> tuple[int, int]:
    """Count the cells that look like a name over values, and those that look like a value."""
    names = values = years = 0
    for cell, *others in zip_longest(row.cells, *(each.cells for each in below), fillvalue=""):
        own, kinds = _kind(cell), Counter(filter(None, map(_kind, others)))
        if own == "year" and kinds and not kinds["year"]:
            years += 1
        elif own:
            kinds["number"] += kinds.pop("year", 0)
            own = "number" if own == "year" else own
            usual = kinds.most_common(1)[0][0] if kinds.total() else own
            names += usual not in ("text", own)
            values += own != "text" and (usual == own or kinds[own] > 0)
    return (names + years, values) if years > 1 or names else (names, values + years)


def is_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row holds names. A row of nothing but text is taken to."""
    names, values = votes(row, below)
    numbered = len(row.cells) > 1 and row.cells == list(map(str, range(len(row.cells))))
    return numbered or not values or names > values


def count_title_rows(rows: Sequence[Row]) -> int:
    """Count the rows above the header that are no part of the table: none, if in doubt."""
    width = usual_width(rows)[1]
    most = max(row.filled for row in rows)
    for index, row in enumerate(rows):
        ends_early = len(row.cells) == width - 1 == row.filled
        if row.filled > max(1, most / 2) and (len(row.cells) == width or ends_early):
            above, below = rows[:index], [each for each in rows[index + 1 :] if not each.blank]
            if not above or not is_header(row, below) or len(set(row.cells) - {""}) < row.filled:
                return 0
            names, values = votes(row, below)
            heading = all(each.filled < 2 for each in above) and " " in above[0].cells[0]
            return index if not values and (names or heading or not above[-1].filled) else 0
    return 0
