"""The few shapes that the pictures are made of."""

from collections.abc import Iterable
from html import escape

from etl.display.card import one_line

WIDTH = 720

# Mid-tones that stand out on white and on black.
BLUE, ORANGE = "#4c8dd6", "#e8833a"
PALETTE = (BLUE, "#4fae8b", "#a77fd3", "#c9a227", "#d6688f", "#8a9199")


def picture(height: float, about: str, shapes: Iterable[str]) -> str:
    return (
        f'<svg viewBox="0 0 {WIDTH} {height:.0f}" width="100%" role="img" font-size="11" '
        f'aria-label="{escape(about)}" fill="currentColor" style="display:block;margin-top:10px">'
        f"{''.join(shapes)}</svg>"
    )


def box(x: float, y: float, width: float, height: float, colour: str, tip: str = "") -> str:
    title = f"<title>{escape(one_line(tip))}</title>" if tip else ""
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{max(width, 0.8):.1f}" '
        f'height="{max(height, 0.8):.1f}" fill="{colour}">{title}</rect>'
    )


def label(x: float, y: float, text: str, anchor: str = "start", most: int = 120) -> str:
    """Write text; of a long one, the end, which tells paths and addresses apart."""
    text = one_line(text)
    text = text if len(text) <= most else f"...{text[3 - most :]}"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def rule(x1: float, x2: float, y: float) -> str:
    return (
        f'<line x1="{x1:.1f}" x2="{x2:.1f}" y1="{y:.1f}" y2="{y:.1f}" stroke="currentColor" '
        'stroke-dasharray="3 3" opacity=".6"/>'
    )


def legend(x: float, y: float, colours: dict[str, str]) -> list[str]:
    shapes = []
    for name, colour in colours.items():
        shapes += [box(x, y - 9, 10, 10, colour), label(x + 14, y, name, most=16)]
        x += 28 + 6 * min(len(name), 16)
    return shapes
