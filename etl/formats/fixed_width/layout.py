"""The options of `read_fixed_width` that say where the fields lie."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from etl.errors import UsageError, require_known

# In these, the bytes that a character takes depend on its neighbours.
_CONTEXTUAL = re.compile(r"iso2022|utf-7|^hz|2004|0213|hkscs")


@dataclass(frozen=True)
class Layout:
    """The fields of a record, in order. Without `lines`, nothing stands between two records."""

    names: tuple[str, ...]
    widths: tuple[int, ...]
    in_bytes: bool
    lines: bool
    pad: bool

    @classmethod
    def of(
        cls, widths: Mapping[str, int], unit: str | None, lines: bool, pad: bool, encoding: str
    ) -> "Layout":
        """Check the arguments of `read_fixed_width`."""
        fields = widths.items() if isinstance(widths, Mapping) else ()
        if not fields or not all(n and isinstance(n, str) and _is_width(w) for n, w in fields):
            raise UsageError(
                "widths= takes each column's name and its width from 1, in order, such as "
                f'{{"name": 8, "qty": 4}}, not {widths!r}.'
            )
        unit = unit or ("characters" if lines else "bytes")
        require_known("unit", [unit], ["characters", "bytes"])
        if not lines and (unit != "bytes" or pad):
            raise UsageError(
                "With lines=False all records have the same number of bytes. "
                "Leave out unit= and pad=."
            )
        if unit == "bytes" and _CONTEXTUAL.search(encoding):
            raise UsageError(
                f"Widths cannot count bytes of {encoding}, in which a character's size depends on "
                "its neighbours."
            )
        return cls(tuple(widths), tuple(widths.values()), unit == "bytes", bool(lines), bool(pad))

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def unit(self) -> str:
        return "byte" if self.in_bytes else "character"


def _is_width(width: object) -> bool:
    return type(width) is int and 0 < width < 1 << 31
