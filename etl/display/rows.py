"""Some rows as a table, with every column and its type."""

import shutil
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import pyarrow as pa

from etl.display.card import CELL, NO_MATHJAX, RULE
from etl.errors import plural
from etl.values.preview import NULL, previews, quoted_if_unclear
from etl.values.spelling import is_number

_LONGEST_VALUE = 2000
_GAP = "  "
_FAINT = "opacity:.6;font-weight:normal"


@dataclass(frozen=True)
class _Column:
    """Its `cells` are a name, a type and then the values."""

    cells: list[str]
    numeric: bool

    @property
    def width(self) -> int:
        return max(map(_width, self.cells))

    def padded(self) -> list[str]:
        width = self.width
        gaps = ((cell, " " * (width - _width(cell))) for cell in self.cells)
        name, kind, *values = (gap + cell if self.numeric else cell + gap for cell, gap in gaps)
        return [name, kind, "-" * width, *values]

    def html(self, row: int) -> str:
        cell, tag = self.cells[row], "th" if row < 2 else "td"
        style = f"{CELL}{'right' if self.numeric else 'left'};white-space:pre"
        if row == 1:
            style += f";{_FAINT};border-bottom:{RULE}"
        elif cell == NULL:
            style += f";{_FAINT};font-style:italic"
        return f'<{tag} style="{style}">{escape(cell, quote=False)}</{tag}>'


def draw(table: pa.Table, footer: str) -> None:
    """Show a table in the notebook that is running, or else print it."""
    columns = [
        _Column(
            [
                *map(quoted_if_unclear, [field.name, str(field.type)]),
                *previews(own, _LONGEST_VALUE),
            ],
            is_number(field.type),
        )
        for field, own in zip(table.schema, table.columns, strict=True)
    ]
    footer = f"{footer}, {plural(len(columns), 'column')}"
    ipython = sys.modules.get("IPython")  # If it is running, it has been imported.
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        forms = {"text/plain": _text(columns, footer), "text/html": _html(columns, footer)}
        sys.modules["IPython.display"].display(forms, raw=True)
        return
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    encoding = sys.stdout.encoding or "utf-8"
    print(_text(columns, footer, room).encode(encoding, "backslashreplace").decode(encoding))


def _text(columns: list[_Column], footer: str, room: int = sys.maxsize) -> str:
    blocks = (
        zip(*(each.padded() for each in some), strict=True) for some in _blocks(columns, room)
    )
    tables = ("\n".join(_GAP.join(row).rstrip() for row in rows) for rows in blocks)
    return "\n\n".join([*tables, footer])


def _blocks(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    """Share out the columns, so that those which a terminal has no room for come further down."""
    block: list[_Column] = []
    used = 0
    for column in columns:
        if block and used + column.width > room:
            yield block
            block, used = [], 0
        block.append(column)
        used += column.width + len(_GAP)
    if block:
        yield block


def _html(columns: list[_Column], footer: str) -> str:
    rows = "".join(
        f'<tr style="background:none">{"".join(each.html(row) for each in columns)}</tr>'
        for row in range(len(columns[0].cells) if columns else 0)
    )
    return (
        f'<div class="{NO_MATHJAX}"><div style="overflow-x:auto">'
        f'<table style="margin:0;border-collapse:collapse;table-layout:auto">{rows}</table></div>'
        f'<div style="{_FAINT}">{footer}</div></div>'
    )


def _width(text: str) -> int:
    """Count the places that a terminal gives to text."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)
