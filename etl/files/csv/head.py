"""The first rows of a file, and what they say about a title and a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest

import numpy as np

from etl.files.csv.options import CsvOptions
from etl.files.csv.records import Scan
from etl.files.csv.syntax import Syntax

_MOST_ROWS = 100
_MOST_HEADINGS = 2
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
    null: Sequence[str]

    @cached_property
    def kinds(self) -> list[str | None]:
        """Roughly what each cell holds, or None if nothing."""
        return [
            None if not cell or field.decode(errors="replace") in self.null else _kind(cell)
            for field, cell in zip(self.fields, self.cells, strict=True)
        ]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def blank(self) -> bool:
        return self.cells == [""] and not self.fields[0].strip()


def split_rows(
    head: bytes, start: int, syntax: Syntax, complete: bool, options: CsvOptions
) -> list[Row]:
    """Cut the first records from `start` into fields. Unless `complete`, the file goes on."""
    data, skip = head[start:], options.skip_rows or 0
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
        rows.append(Row(start + first, start + int(ends[index]), fields, cells, options.null))
    return rows


def _kind(cell: str) -> str | None:
    return match.lastgroup if (match := _KINDS.fullmatch(cell)) else "text"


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


def votes(row: Row, below: Sequence[Row]) -> tuple[int, int]:
    """Count the cells that look like a name over values, and those that look like a value."""
    names = values = years = 0
    for own, *others in zip_longest(row.kinds, *(each.kinds for each in below)):
        kinds = Counter(filter(None, others))
        if own == "year" and kinds["number"] and not kinds["year"]:
            years += 1
        elif own:
            kinds["number"] += kinds.pop("year", 0)
            own = "number" if own == "year" else own
            usual = kinds.most_common(1)[0][0] if kinds.total() else own
            names += usual not in ("text", own)
            values += own != "text" and (usual == own or kinds[own] > 0)
    return (names + years, values) if years > 1 or names else (names, values + years)


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Whether a first row holds names, or None if in doubt. A row of nothing but text does."""
    names, values = votes(row, below)
    numbered = len(row.cells) > 1 and row.cells == list(map(str, range(len(row.cells))))
    if _is_text_and_years(row):
        return _years_are_names(row, below)
    return numbered or not values or names > values


def _is_text_and_years(row: Row) -> bool:
    return "year" in row.kinds and set(row.kinds) <= {"year", "text", None}


def _years_are_names(row: Row, below: Sequence[Row]) -> bool | None:
    """Tell `country,2024` over amounts from `Ann,1990` over other years of birth."""
    years, columns, names, lower = [], [], 0, False
    for i, (cell, own) in enumerate(zip(row.cells, row.kinds, strict=True)):
        filled = [each for each in below if i < len(each.cells) and each.kinds[i]]
        kinds = Counter(each.kinds[i] for each in filled)
        if own == "year":
            years.append(int(cell))
            columns += [kinds] if kinds else []
        elif own and kinds:
            lower |= cell.islower() and all(each.cells[i][0].isupper() for each in filled)
            names += kinds.most_common(1)[0][0] != "text"
    labelled = lower or names > 0
    in_a_row = {b - a for a, b in pairwise(years)} in ({1}, {-1})
    if not columns:
        return None if in_a_row else labelled
    if names > len(years) or not any(kinds["year"] or kinds["number"] for kinds in columns):
        return True
    of_years = [kinds["year"] > kinds["number"] for kinds in columns]
    if any(of_years):
        # Two years in a row may well be a start and an end.
        return None if labelled or (in_a_row and (years[2:] or not all(of_years))) else False
    apart = len(set(years)) == len(years) > 1 and not any(kinds["year"] for kinds in columns)
    if labelled or in_a_row or apart:
        return True
    # A table of years begins with its labels, and a file without a header with its key.
    return False if row.kinds[0] == "year" and not years[1:] else None


def ends_in_delimiter(rows: Sequence[Row], width: int) -> bool:
    """Whether most rows have one field more than `width`, and that is always empty."""
    longer = [row for row in rows if len(row.fields) == width + 1]
    return 2 * len(longer) > len(rows) and not any(row.fields[-1] for row in longer)


def count_title_rows(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """Count the rows above the header that are no part of the table: none, if in doubt."""
    width = usual_width(rows)[1]
    widths = (width, width - ends_in_delimiter(rows, width - 1))
    half = max(2, *(row.filled for row in rows)) / 2
    index = next((i for i, r in enumerate(rows) if r.filled > half and len(r.cells) in widths), 0)
    above, row = rows[:index], rows[index]
    below = [each for each in rows[index + 1 :] if not each.blank]
    if holds_names(row, expected) and not any(holds_names(each, expected) for each in above):
        return index
    tabular = 2 * sum(len(each.cells) in widths for each in below) > len(below)
    unnamed_index = len(rows[0].cells) == width and not rows[0].cells[0] and all(rows[0].cells[1:])
    if not above or not tabular or unnamed_index:
        return 0
    names, values = votes(row, below)
    if _is_text_and_years(row) and is_header(row, below) is not False:
        values = 0
    heading = index <= _MOST_HEADINGS and all(each.filled < 2 for each in above)
    # "Full name" above "Smith, John" is no title.
    prose = any(field.startswith(b" ") for field in row.fields)
    set_apart = not above[-1].filled or (heading and " " in above[0].cells[0] and not prose)
    return index if not values and (names or set_apart) else 0
