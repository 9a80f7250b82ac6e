"""Iceberg's partition transforms, a column at a time, and how `partition_by` spells them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.errors import UsageError
from etl.values.arrays import present, to_arrow
from etl.values.spelling import is_moment
from etl.values.times import has_ticks, to_ticks

CALENDAR_UNITS = {"year": "Y", "month": "M", "day": "D", "hour": "h"}
"""The NumPy unit in which each transform counts from 1970."""

_SIZED = ("bucket", "truncate")
_CALL = re.compile(r"\s*(\w+)\s*\((.*)\)\s*", re.DOTALL)
_SIZE_FIRST = re.compile(r"\s*(?P<size>\d+)\s*,(?P<column>.+)", re.DOTALL)
_SIZE_LAST = re.compile(r"(?P<column>.+),\s*(?P<size>\d+)\s*", re.DOTALL)
_STORED = re.compile(r"(\w+)(?:\[(\d+)\])?")
_CHOICES = (
    'Name a column, or one of "year(c)", "month(c)", "day(c)", "hour(c)", "bucket(16, c)" and '
    '"truncate(4, c)".'
)


@dataclass(frozen=True)
class Transform:
    """How a column's value becomes a partition's. `size` is a number of buckets, or a width."""

    name: str = "identity"
    size: int = 0

    @classmethod
    def stored_as(cls, text: str) -> "Transform | None":
        """Undo `str`, unless the transform is unknown."""
        found = _STORED.fullmatch(text)
        if not found or found[1] not in ("identity", "void", *CALENDAR_UNITS, *_SIZED):
            return None
        return cls(found[1], int(found[2] or 0))

    def __str__(self) -> str:
        return f"{self.name}[{self.size}]" if self.size else self.name

    def spelt(self, column: str) -> str:
        """Spell a term of `partition_by`."""
        if self.name == "identity":
            return column
        return f"{self.name}({self.size}, {column})" if self.size else f"{self.name}({column})"

    def field_name(self, column: str) -> str:
        """Name a partition field as Spark does."""
        suffix = {"identity": "", "truncate": "_trunc"}.get(self.name, f"_{self.name}")
        return column + suffix

    def takes(self, type_: pa.DataType) -> bool:
        """Whether the transform is defined for one of Iceberg's types."""
        types = pa.types
        if self.name in CALENDAR_UNITS:
            return bool(types.is_timestamp(type_) if self.name == "hour" else is_moment(type_))
        if self.name == "truncate":
            numeric = types.is_integer(type_) or types.is_decimal(type_)
            return numeric or type_ in (pa.string(), pa.binary())
        if self.name == "bucket" and (types.is_floating(type_) or types.is_boolean(type_)):
            return False
        return not types.is_nested(type_)

    def __call__(self, values: pa.Array) -> pa.Array:
        """Return the values as a manifest holds them: times as integers, and UUIDs as bytes."""
        if self.name == "void":
            return pa.nulls(len(values), pa.int32())
        values = getattr(values, "storage", values)
        if unit := CALENDAR_UNITS.get(self.name):
            own = "M8[D]" if pa.types.is_date(values.type) else "M8[us]"
            moments = to_ticks(values).astype(np.int64, copy=False).view(own)
            return to_arrow(moments.astype(f"M8[{unit}]").view(np.int64), present(values))
        if has_ticks(values.type):
            values = to_arrow(to_ticks(values), present(values))
        if self.name == "identity":
            return values
        from pyiceberg_core import transform

        return getattr(transform, self.name)(values, self.size)


def parse_term(term: str, columns: Sequence[str] = ()) -> tuple[Transform, str]:
    """Read a term of `partition_by`, such as "bucket(16, id)", unless a column has that name."""
    if term in columns or not (call := _CALL.fullmatch(term)):
        return Transform(), term
    name, inside = call[1].lower().removesuffix("s"), call[2]  # Spark also says days(placed).
    if name in (*CALENDAR_UNITS, "identity"):
        return Transform(name), inside.strip()
    sized = _SIZE_FIRST.fullmatch(inside) or _SIZE_LAST.fullmatch(inside)
    if name in _SIZED and sized and 0 < int(sized["size"]) < 2**31:
        return Transform(name, int(sized["size"])), sized["column"].strip()
    raise UsageError(f'Cannot partition by "{term}". {_CHOICES}')
