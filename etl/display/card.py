"""One description of a thing, shown as text in a terminal and as HTML in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypeVar

T = TypeVar("T")

_LONGEST_CELL = 400

# Text takes the page's colour, and lines are half-transparent grey, so any theme will do.
RULE = "1px solid rgba(128,128,128,.35)"
CELL = "padding:2px 14px 2px 0;vertical-align:top;background:none;text-align:"

NO_MATHJAX = "tex2jax_ignore mathjax_ignore"
"""The classes that keep MathJax from reading a "$" in users' text as a formula."""


@dataclass(frozen=True)
class Grid:
    """A table. Whole numbers are grouped and set to the right; a row of None marks a gap."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any] | None]

    def cells(self) -> list[list[str]]:
        gap = ["..."] + [""] * (len(self.header) - 1)
        body = [gap if row is None else [one_line(value) for value in row] for row in self.rows]
        return [list(self.header), *body]

    def numeric(self) -> list[bool]:
        rows = [row for row in self.rows if row is not None]
        return [any(isinstance(row[i], int) for row in rows) for i in range(len(self.header))]

    def text(self) -> str:
        cells = self.cells()
        widths = [max(len(row[i]) for row in cells) for i in range(len(self.header))]
        forms = [f"{'<>'[right]}{w}" for right, w in zip(self.numeric(), widths, strict=True)]
        return "\n".join(
            "".join(f"  {cell:{form}}" for cell, form in zip(row, forms, strict=True)).rstrip()
            for row in cells
        )

    def html(self) -> str:
        sides = ["right" if numeric else "left" for numeric in self.numeric()]

        def line(row: list[str], tag: str, style: str) -> str:
            cells = (
                f'<{tag} style="{CELL}{side};{style}">{escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f'<tr style="background:none">{"".join(cells)}</tr>'

        head, *body = self.cells()
        lines = [line(head, "th", f"border-bottom:{RULE}"), *(line(r, "td", "") for r in body)]
        return f'<table style="margin:8px 0 0;border-collapse:collapse">{"".join(lines)}</table>'


@dataclass(frozen=True)
class Card:
    """A title, lines of prose, pictures (SVG, for HTML only) and tables."""

    title: str
    lines: Sequence[str] = ()
    pictures: Sequence[str] = ()
    grids: Sequence[Grid] = ()

    def text(self) -> str:
        lines = (f"  {' ' * _indent(line)}{one_line(line)}" for line in self.lines)
        top = "\n".join([one_line(self.title), *lines])
        return "\n\n".join([top, *(grid.text() for grid in self.grids)])

    def html(self) -> str:
        lines = "".join(map(_html_line, self.lines))
        grids = "".join(f"<div>{grid.html()}</div>" for grid in self.grids)
        return (
            f'<div class="{NO_MATHJAX}" style="max-width:760px;padding:10px 14px;'
            f'border:{RULE};border-radius:6px;line-height:1.5;overflow-wrap:anywhere">'
            f"<div><b>{escape(one_line(self.title))}</b></div>{lines}{''.join(self.pictures)}"
            f'<div style="display:flex;flex-wrap:wrap;column-gap:24px">{grids}</div></div>'
        )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _html_line(line: str) -> str:
    style = f' style="margin-left:{indent}ch"' if (indent := _indent(line)) else ""
    return f"<div{style}>{escape(one_line(line))}</div>"


def ends(items: Sequence[T], most: int) -> list[T | None]:
    """Return at most so many items: the first ones, None for a gap, and the last two."""
    return list(items) if len(items) <= most else [*items[: most - 3], None, *items[-2:]]


def size(count: float) -> str:
    """Spell a number of bytes."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:,.0f} B" if unit == "B" else f"{count:,.1f} {unit}"


def one_line(value: Any) -> str:
    """Return one short line, in which no control character can steer a terminal."""
    if value is None or isinstance(value, int):
        return "" if value is None else f"{value:,}"
    text = " ".join(str(value).split())
    if len(text) > _LONGEST_CELL:
        text = f"{text[: _LONGEST_CELL // 2]} ... {text[-_LONGEST_CELL // 2 :]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
